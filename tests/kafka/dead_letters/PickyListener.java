import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
import java.util.HashMap;
import java.util.Map;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.apache.kafka.clients.consumer.ConsumerRecord;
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

/** A listener that appends each order's id to a file, and throws while a file with the order's fault's name exists. */
public class PickyListener {
    private static final Pattern ORDER = Pattern.compile("\\{\"id\":(\\d+),\"fault\":\"(\\w+)\".*");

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
        properties.setMessageListener((MessageListener<byte[], byte[]>) record -> process(record, folder));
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

    static void process(ConsumerRecord<byte[], byte[]> record, Path folder) {
        Matcher order = ORDER.matcher(new String(record.value(), StandardCharsets.ISO_8859_1));
        if (!order.matches()) {
            throw new IllegalArgumentException("not an order");
        }
        if (Files.exists(folder.resolve(order.group(2)))) {
            throw new IllegalStateException("order " + order.group(1) + " hit " + order.group(2));
        }
        try {
            Files.writeString(folder.resolve("done"), order.group(1) + "\n", StandardOpenOption.APPEND);
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
    }
}
