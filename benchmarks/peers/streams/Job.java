import com.alibaba.fastjson2.JSON;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.ByteBuffer;
import java.util.HashMap;
import java.util.Map;
import java.util.Properties;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StoreQueryParameters;
import org.apache.kafka.streams.Topology;
import org.apache.kafka.streams.state.QueryableStoreTypes;
import org.apache.kafka.streams.state.RocksDBConfigSetter;
import org.apache.kafka.streams.state.Stores;
import org.rocksdb.BlockBasedTableConfig;
import org.rocksdb.Cache;
import org.rocksdb.CompressionType;
import org.rocksdb.LRUCache;
import org.rocksdb.Options;

/**
 * The Kafka Streams peer: Job SERVERS DECISIONS LABELS FOLDER.
 *
 * <p>Each line of its input is a number of events. Once it has stored that many, it prints its counts.
 */
public final class Job {
  private static final int COMMIT_MS = 1_000;

  public static void main(String[] args) throws Exception {
    var rows = Stores.keyValueStoreBuilder(
        Stores.persistentKeyValueStore("rows"), Serdes.Bytes(), Serdes.ByteArray());
    var counts = Stores.keyValueStoreBuilder(
        Stores.persistentKeyValueStore("counts"), Serdes.Integer(), Serdes.ByteArray());
    // Both topics are keyed by id and partitioned alike, so nothing is repartitioned.
    Topology topology = new Topology()
        .addSource("events", Serdes.ByteArray().deserializer(), Serdes.ByteArray().deserializer(),
            args[1], args[2])
        .addProcessor("join", Joiner::new, "events")
        // No cache for rows: an id is written once in a commit, and a cache measured far slower.
        .addStateStore(rows, "join")
        .addStateStore(counts.withCachingEnabled(), "join");
    try (var streams = new KafkaStreams(topology, settings(args[0], args[1] + "-job", args[3]))) {
      streams.start();
      var input = new BufferedReader(new InputStreamReader(System.in));
      for (String line; (line = input.readLine()) != null; ) {
        while (Joiner.STORED_EVENTS.sum() < Long.parseLong(line)) {
          if (streams.state() == KafkaStreams.State.ERROR) {
            throw new IllegalStateException("the job failed");
          }
          Thread.sleep(100);
        }
        System.out.println(JSON.toJSONString(totals(streams)));
      }
    }
  }

  private static Properties settings(String servers, String name, String folder) {
    Properties settings = new Properties();
    settings.put("bootstrap.servers", servers);
    settings.put("application.id", name);
    settings.put("state.dir", folder);
    settings.put("processing.guarantee", "exactly_once_v2");
    // As seldom as leaves its counts about as fresh as a worker's.
    settings.put("commit.interval.ms", COMMIT_MS);
    settings.put("statestore.cache.max.bytes", 256 << 20);
    settings.put("rocksdb.config.setter", Tuning.class);
    settings.put("enable.metrics.push", false);
    settings.put("buffered.records.per.partition", 50_000);
    settings.put("consumer.max.poll.records", 10_000);
    settings.put("consumer.max.partition.fetch.bytes", 4 << 20);
    settings.put("consumer.receive.buffer.bytes", 1 << 20);
    settings.put("producer.batch.size", 256 << 10);
    settings.put("producer.buffer.memory", 128 << 20);
    settings.put("producer.transaction.timeout.ms", 60_000);
    // Back-dated records would otherwise be deleted at once, or roll a segment each.
    settings.put("topic.retention.ms", -1);
    return settings;
  }

  /** By segment: decisions, then tn, fp, fn and tp; and under `features`, every feature count. */
  private static Map<String, long[]> totals(KafkaStreams streams) {
    Map<String, long[]> totals = new HashMap<>(Map.of("features", new long[1]));
    var query = StoreQueryParameters.fromNameAndType(
        "counts", QueryableStoreTypes.<Integer, byte[]>keyValueStore());
    try (var entries = streams.store(query).all()) {
      entries.forEachRemaining(entry -> {
        var cells = ByteBuffer.wrap(entry.value).asIntBuffer();
        for (int cell = 0; cell < cells.limit(); cell++) {
          if (cells.get(cell) == 0) {
            continue;
          }
          if (entry.key % 2 == Joiner.FEATURES) {
            totals.get("features")[0] += cells.get(cell);
          } else {
            String segment = Events.SEGMENTS.get(cell / Joiner.OUTCOME_CELLS);
            int outcome = Math.max(0, cell % Joiner.OUTCOME_CELLS / Joiner.BINS - 1);
            totals.computeIfAbsent(segment, unused -> new long[5])[outcome] += cells.get(cell);
          }
        }
      });
    }
    return totals;
  }

  /** For point reads by a random id: Streams' own Bloom filter stays, and all else fits memory. */
  public static final class Tuning implements RocksDBConfigSetter {
    private static final Cache BLOCKS = new LRUCache(1L << 30);

    @Override
    public void setConfig(String store, Options options, Map<String, Object> settings) {
      var table = (BlockBasedTableConfig) options.tableFormatConfig();
      options.setTableFormatConfig(table.setBlockCache(BLOCKS));
      options.setCompressionType(CompressionType.NO_COMPRESSION);
      options.setWriteBufferSize(8 << 20);
      options.setMemtablePrefixBloomSizeRatio(0.1).setMemtableWholeKeyFiltering(true);
    }

    @Override
    public void close(String store, Options options) {}
  }
}
