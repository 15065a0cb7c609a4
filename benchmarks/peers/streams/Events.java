import com.alibaba.fastjson2.JSONReader;
import com.alibaba.fastjson2.util.Fnv;
import java.nio.ByteBuffer;
import java.time.Instant;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** The benchmark's JSON, read by a streaming parser straight into a packed row. */
final class Events {
  static final List<String> SEGMENTS =
      List.of("region=eu", "region=us", "region=apac", "product=card", "product=wallet",
          "channel=web", "channel=app", "all");
  static final int SEGMENT_FIELDS = 3, FEATURES = 12;
  // Places in a row. A label that comes before its decision is a row that is not DECIDED.
  static final int DECIDED = 0, LABEL = 1, ALERT = 2, SEGMENT = 3, TIME = 6, LABEL_TIME = 14,
      SCORE = 22, FEATURE = 30, ROW_BYTES = FEATURE + 4 * FEATURES;
  static final byte UNLABELLED = 0;

  private static final long TS = hash("ts"), SCORE_NAME = hash("score"), ACTION = hash("action"),
      SEGMENTS_NAME = hash("segments"), FEATURES_NAME = hash("features"),
      LABEL_NAME = hash("label"), ALLOW = hash("allow");
  private static final Map<Long, Integer> SEGMENT_CODES = new HashMap<>();
  private static final Map<Long, Integer> FEATURE_CODES = new HashMap<>();

  static {
    for (int code = 0; code < SEGMENTS.size() - 1; code++) {
      SEGMENT_CODES.put(hash(SEGMENTS.get(code).split("=")[1]), code);
    }
    for (int code = 0; code < FEATURES; code++) {
      FEATURE_CODES.put(hash("f" + code), code);
    }
  }

  /** The id is not read: it is the record's key. */
  static ByteBuffer parse(byte[] json) {
    ByteBuffer row = ByteBuffer.allocate(ROW_BYTES);
    long time = 0;
    try (JSONReader reader = JSONReader.of(json)) {
      reader.nextIfObjectStart();
      while (!reader.nextIfObjectEnd()) {
        long name = reader.readFieldNameHashCode();
        if (name == TS) {
          Instant instant = reader.readInstant();
          time = instant.getEpochSecond() * 1_000_000 + instant.getNano() / 1_000;
        } else if (name == SCORE_NAME) {
          row.put(DECIDED, (byte) 1).putDouble(SCORE, reader.readDoubleValue());
        } else if (name == ACTION) {
          row.put(ALERT, (byte) (reader.readValueHashCode() == ALLOW ? 0 : 1));
        } else if (name == LABEL_NAME) {
          row.put(LABEL, (byte) (1 + reader.readInt32Value()));
        } else if (name == SEGMENTS_NAME) {
          reader.nextIfObjectStart();
          for (int field = 0; !reader.nextIfObjectEnd(); field++) {
            reader.readFieldNameHashCode();
            row.put(SEGMENT + field, SEGMENT_CODES.get(reader.readValueHashCode()).byteValue());
          }
        } else if (name == FEATURES_NAME) {
          reader.nextIfObjectStart();
          while (!reader.nextIfObjectEnd()) {
            int code = FEATURE_CODES.get(reader.readFieldNameHashCode());
            row.putFloat(FEATURE + 4 * code, (float) reader.readDoubleValue());
          }
        } else {
          reader.skipValue();
        }
      }
    }
    return row.putLong(row.get(DECIDED) == 1 ? TIME : LABEL_TIME, time);
  }

  /** A UUID's text as its 16 bytes, which keeps RocksDB's keys short. */
  static byte[] packId(byte[] text) {
    byte[] id = new byte[16];
    int digits = 0;
    for (byte character : text) {
      if (character != '-') {
        int at = digits++ / 2;
        id[at] = (byte) (id[at] << 4 | Character.digit(character, 16));
      }
    }
    return id;
  }

  private static long hash(String text) {
    return Fnv.hashCode64(text);
  }
}
