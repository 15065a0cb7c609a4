import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.atomic.LongAdder;
import org.apache.kafka.common.utils.Bytes;
import org.apache.kafka.streams.processor.PunctuationType;
import org.apache.kafka.streams.processor.api.Processor;
import org.apache.kafka.streams.processor.api.ProcessorContext;
import org.apache.kafka.streams.processor.api.Record;
import org.apache.kafka.streams.state.KeyValueStore;

/**
 * De-duplicates and joins with one read and one write per event, and counts in heap arrays.
 *
 * <p>The arrays reach their store once a second. That is far cheaper than a store update per count,
 * though a crash could lose the last second's counts.
 */
final class Joiner implements Processor<byte[], byte[], Void, Void> {
  static final LongAdder STORED_EVENTS = new LongAdder();
  // Per hour and segment, outcomes are by label (none, 0, 1), alert and score bin.
  static final int BINS = 64, OUTCOME_CELLS = 3 * 2 * BINS, FEATURE_CELLS = Events.FEATURES * BINS;
  static final int OUTCOMES = 0, FEATURES = 1;
  private static final int SEGMENTS = Events.SEGMENTS.size(), ALL = SEGMENTS - 1;
  private static final long HOUR = 3_600_000_000L;

  private final Map<Integer, int[]> changed = new HashMap<>();
  private KeyValueStore<Bytes, byte[]> rows;
  private KeyValueStore<Integer, byte[]> counts;
  private long events;

  @Override
  public void init(ProcessorContext<Void, Void> context) {
    rows = context.getStateStore("rows");
    counts = context.getStateStore("counts");
    context.schedule(Duration.ofSeconds(1), PunctuationType.WALL_CLOCK_TIME, now -> store());
  }

  @Override
  public void process(Record<byte[], byte[]> record) {
    events++;
    Bytes id = Bytes.wrap(Events.packId(record.key()));
    ByteBuffer event = Events.parse(record.value());
    byte[] stored = rows.get(id);
    ByteBuffer old = stored == null ? null : ByteBuffer.wrap(stored.clone());
    ByteBuffer row = old == null ? event : isDecided(event) ? decide(old, event) : label(old, event);
    if (row == null) {
      return;
    }
    if (row == event && isDecided(row)) {
      countDecision(row, 1);
    }
    countLabel(row, 1);
    rows.put(id, row.array());
  }

  /** The earliest decision stands, then the highest score. Null if nothing changes. */
  private ByteBuffer decide(ByteBuffer old, ByteBuffer decision) {
    if (isDecided(old)) {
      long later = decision.getLong(Events.TIME) - old.getLong(Events.TIME);
      boolean higher = decision.getDouble(Events.SCORE) > old.getDouble(Events.SCORE);
      if (later > 0 || (later == 0 && !higher)) {
        return null;
      }
      countDecision(old, -1);
      countLabel(old, -1);
    }
    return withLabel(decision, old);
  }

  /** The latest label stands, and a positive wins a tie. Null if nothing changes. */
  private ByteBuffer label(ByteBuffer old, ByteBuffer label) {
    long later = label.getLong(Events.LABEL_TIME) - old.getLong(Events.LABEL_TIME);
    if (later < 0 || (later == 0 && label.get(Events.LABEL) <= old.get(Events.LABEL))) {
      return null;
    }
    countLabel(old, -1);
    return withLabel(old, label);
  }

  private static ByteBuffer withLabel(ByteBuffer row, ByteBuffer label) {
    row.put(Events.LABEL, label.get(Events.LABEL));
    return row.putLong(Events.LABEL_TIME, label.getLong(Events.LABEL_TIME));
  }

  private static boolean isDecided(ByteBuffer row) {
    return row.get(Events.DECIDED) == 1;
  }

  private void countDecision(ByteBuffer row, int sign) {
    countOutcome(row, Events.UNLABELLED, sign);
    int[] cells = cells(row, FEATURES, FEATURE_CELLS);
    for (int feature = 0; feature < Events.FEATURES; feature++) {
      float value = row.getFloat(Events.FEATURE + 4 * feature);
      add(cells, row, FEATURE_CELLS, feature * BINS + bin(4 * value), sign);
    }
  }

  private void countLabel(ByteBuffer row, int sign) {
    if (isDecided(row) && row.get(Events.LABEL) != Events.UNLABELLED) {
      countOutcome(row, row.get(Events.LABEL), sign);
    }
  }

  private void countOutcome(ByteBuffer row, int label, int sign) {
    double score = row.getDouble(Events.SCORE);
    int cell = (2 * label + row.get(Events.ALERT)) * BINS + bin(2 * Math.log(score / (1 - score)));
    add(cells(row, OUTCOMES, OUTCOME_CELLS), row, OUTCOME_CELLS, cell, sign);
  }

  private static int bin(double value) {
    return (int) Math.max(0, Math.min(BINS - 1, value + BINS / 2));
  }

  private static void add(int[] cells, ByteBuffer row, int width, int cell, int sign) {
    cells[ALL * width + cell] += sign;
    for (int field = 0; field < Events.SEGMENT_FIELDS; field++) {
      cells[row.get(Events.SEGMENT + field) * width + cell] += sign;
    }
  }

  private int[] cells(ByteBuffer row, int kind, int width) {
    int key = 2 * (int) (row.getLong(Events.TIME) / HOUR) + kind;
    return changed.computeIfAbsent(key, unused -> new int[SEGMENTS * width]);
  }

  private void store() {
    changed.forEach((key, cells) -> {
      byte[] stored = counts.get(key);
      ByteBuffer sums = ByteBuffer.wrap(stored == null ? new byte[4 * cells.length] : stored.clone());
      for (int cell = 0; cell < cells.length; cell++) {
        sums.putInt(4 * cell, sums.getInt(4 * cell) + cells[cell]);
      }
      counts.put(key, sums.array());
    });
    changed.clear();
    STORED_EVENTS.add(events);
    events = 0;
  }
}
