import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.Map;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;
import org.springframework.kafka.core.DefaultKafkaConsumerFactory;
import org.springframework.kafka.core.DefaultKafkaProducerFactory;
import org.springframework.kafka.core.KafkaTemplate;
import org.springframework.kafka.listener.ContainerProperties;
import org.springframework.kafka.listener.DeadLetterPublishingRecoverer;
import org.springframework.kafka.listener.DefaultErrorHandler;
import org.springframework.kafka.listener.KafkaMessageListenerContainer;
import org.springframework.kafka.listener.MessageListener;
import org.springframework.util.backoff.FixedBackOff;

/** Spring listeners with the blocking `DeadLetterPublishingRecoverer`, which parks on TOPIC-dlt. */
public class PickyListener {
    /** Takes the brokers, the topic, and for each group a folder of its name. A file `stopped` there stops that group. */
    public static void main(String[] args) throws InterruptedException {
        Map<Path, KafkaMessageListenerContainer<byte[], byte[]>> containers = new HashMap<>();
        for (int i = 2; i < args.length; i++) {
            containers.put(Path.of(args[i]), container(args[0], args[1], Path.of(args[i])));
        }
        while (true) {
            containers.forEach(PickyListener::startOrStop);
            Thread.sleep(50);
        }
    }

    private static void startOrStop(Path folder, KafkaMessageListenerContainer<byte[], byte[]> container) {
        if (Files.exists(folder.resolve("stopped"))) {
            container.stop();
        } else {
            container.start();
        }
    }

    private static KafkaMessageListenerContainer<byte[], byte[]> container(String brokers, String topic, Path folder) {
        ContainerProperties properties = new ContainerProperties(topic);
        properties.setGroupId(folder.getFileName().toString());
        properties.setMessageListener((MessageListener<byte[], byte[]>) record -> Orders.process(record.value(), folder));
        KafkaMessageListenerContainer<byte[], byte[]> container = new KafkaMessageListenerContainer<>(consumers(brokers), properties);
        container.setCommonErrorHandler(new DefaultErrorHandler(new DeadLetterPublishingRecoverer(template(brokers)), new FixedBackOff(0, 0)));
        return container;
    }

    static DefaultKafkaConsumerFactory<byte[], byte[]> consumers(String brokers) {
        Map<String, Object> settings = Map.of("bootstrap.servers", brokers, "auto.offset.reset", "earliest", "fetch.max.wait.ms", 50);
        return new DefaultKafkaConsumerFactory<>(settings, new ByteArrayDeserializer(), new ByteArrayDeserializer());
    }

    static KafkaTemplate<byte[], byte[]> template(String brokers) {
        Map<String, Object> settings = Map.of("bootstrap.servers", brokers);
        return new KafkaTemplate<>(new DefaultKafkaProducerFactory<>(settings, new ByteArraySerializer(), new ByteArraySerializer()));
    }
}
