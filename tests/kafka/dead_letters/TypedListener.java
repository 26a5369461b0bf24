import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Map;
import com.fasterxml.jackson.databind.ObjectMapper;
import org.apache.kafka.common.errors.SerializationException;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.Deserializer;
import org.springframework.kafka.core.DefaultKafkaConsumerFactory;
import org.springframework.kafka.listener.ContainerProperties;
import org.springframework.kafka.listener.KafkaMessageListenerContainer;
import org.springframework.kafka.listener.MessageListener;

/** A Spring listener without `ErrorHandlingDeserializer`. A record that is no order stops its partition for good. */
public class TypedListener {
    public record Order(int id, String fault) {}

    /** Takes the brokers, the topic, and a folder of the group's name. A file `stopped` there stops the group. */
    public static void main(String[] args) throws InterruptedException {
        Path folder = Path.of(args[2]);
        ContainerProperties properties = new ContainerProperties(args[1]);
        properties.setGroupId(folder.getFileName().toString());
        properties.setMessageListener((MessageListener<byte[], Order>) record -> process(record.value(), folder));
        Map<String, Object> settings = Map.of("bootstrap.servers", args[0], "auto.offset.reset", "earliest", "fetch.max.wait.ms", 50);
        var consumers = new DefaultKafkaConsumerFactory<>(settings, new ByteArrayDeserializer(), orders());
        var container = new KafkaMessageListenerContainer<>(consumers, properties);
        while (true) {
            if (Files.exists(folder.resolve("stopped"))) {
                container.stop();
            } else {
                container.start();
            }
            Thread.sleep(50);
        }
    }

    private static void process(Order order, Path folder) {
        String json = "{\"id\":" + order.id() + ",\"fault\":\"" + order.fault() + "\"}";
        Orders.process(json.getBytes(StandardCharsets.UTF_8), folder);
    }

    private static Deserializer<Order> orders() {
        ObjectMapper mapper = new ObjectMapper();
        return (topic, bytes) -> {
            try {
                return mapper.readValue(bytes, Order.class);
            } catch (IOException error) {
                // Spring tries again at once, which would take a core and fill the log.
                java.util.concurrent.locks.LockSupport.parkNanos(200_000_000);
                throw new SerializationException(error);
            }
        };
    }
}
