import java.io.BufferedInputStream;
import java.io.DataInputStream;
import java.io.File;
import java.io.FileInputStream;
import java.util.HashMap;
import java.util.Map;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/**
 * Fills the input topics: Load SERVERS BATCH_BYTES PER_SECOND FILE TOPIC...
 *
 * <p>A record in the file is four longs (its topic's number, its time in milliseconds, and the
 * lengths of its key and value) and then those two.
 *
 * <p>Nothing shows until standard input ends. With a pace of 0, the whole file is written first, in
 * one transaction: a contender then meets its backlog at a known moment, on a quiet machine.
 */
public final class Load {
  private static final int HEAD_BYTES = 4 * Long.BYTES, PACED_TOGETHER = 256;

  public static void main(String[] args) throws Exception {
    long perSecond = Long.parseLong(args[2]);
    Map<String, Object> settings = new HashMap<>(Map.of(
        "bootstrap.servers", args[0],
        "transaction.timeout.ms", 900_000,
        "compression.type", "lz4",
        "batch.size", Integer.parseInt(args[1]),
        "linger.ms", 50));
    if (perSecond == 0) {
      settings.put("transactional.id", args[4] + "-load");
    }
    var bytes = new ByteArraySerializer();
    try (var producer = new KafkaProducer<>(settings, bytes, bytes)) {
      if (perSecond == 0) {
        producer.initTransactions();
        producer.beginTransaction();
        send(producer, args, perSecond);
        awaitTheWord();
        producer.commitTransaction();
      } else {
        awaitTheWord();
        send(producer, args, perSecond);
      }
    }
  }

  private static void awaitTheWord() throws Exception {
    System.out.println("ready");
    System.in.readAllBytes();
  }

  private static void send(KafkaProducer<byte[], byte[]> producer, String[] args, long perSecond)
      throws Exception {
    long left = new File(args[3]).length(), began = System.currentTimeMillis();
    try (var file = new DataInputStream(new BufferedInputStream(new FileInputStream(args[3]), 1 << 20))) {
      for (long sent = 0; left > 0; sent++) {
        if (perSecond > 0 && sent % PACED_TOGETHER == 0) {
          Thread.sleep(Math.max(0, began + 1000 * sent / perSecond - System.currentTimeMillis()));
        }
        String topic = args[4 + (int) file.readLong()];
        long time = file.readLong();
        byte[] key = new byte[(int) file.readLong()], value = new byte[(int) file.readLong()];
        file.readFully(key);
        file.readFully(value);
        producer.send(new ProducerRecord<>(topic, null, time, key, value));
        left -= HEAD_BYTES + key.length + value.length;
      }
    }
    producer.flush();
  }
}
