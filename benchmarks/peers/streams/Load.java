import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Map;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/**
 * Fills the input topics: Load SERVERS BATCH_BYTES FILE. A line is a topic's number among the
 * further arguments, a time in milliseconds, a key and a value, with a tab between each.
 *
 * <p>It is all one transaction, committed at the end of standard input. So a contender meets the
 * whole backlog at a known moment, and has the machine to itself.
 */
public final class Load {
  public static void main(String[] args) throws Exception {
    Map<String, Object> settings = Map.of(
        "bootstrap.servers", args[0],
        "transactional.id", args[3] + "-load",
        "transaction.timeout.ms", 900_000,
        "compression.type", "lz4",
        "batch.size", Integer.parseInt(args[1]),
        "linger.ms", 50);
    var bytes = new ByteArraySerializer();
    try (var producer = new KafkaProducer<>(settings, bytes, bytes);
        var lines = Files.newBufferedReader(Path.of(args[2]), StandardCharsets.ISO_8859_1)) {
      producer.initTransactions();
      producer.beginTransaction();
      for (String line; (line = lines.readLine()) != null; ) {
        String[] parts = line.split("\t", 4);
        String topic = args[3 + Integer.parseInt(parts[0])];
        producer.send(new ProducerRecord<>(
            topic, null, Long.parseLong(parts[1]), raw(parts[2]), raw(parts[3])));
      }
      producer.flush();
      System.out.println("written");
      System.in.readAllBytes();
      producer.commitTransaction();
    }
  }

  private static byte[] raw(String text) {
    return text.getBytes(StandardCharsets.ISO_8859_1);
  }
}
