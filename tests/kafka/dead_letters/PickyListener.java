import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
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

    /** Takes the brokers, the topic, the group and the folder. */
    public static void main(String[] args) throws InterruptedException {
        Map<String, Object> settings = Map.of("bootstrap.servers", args[0], "auto.offset.reset", "earliest", "fetch.max.wait.ms", 50);
        ContainerProperties properties = new ContainerProperties(args[1]);
        properties.setGroupId(args[2]);
        properties.setMessageListener((MessageListener<byte[], byte[]>) record -> process(record, Path.of(args[3])));
        KafkaMessageListenerContainer<byte[], byte[]> container = new KafkaMessageListenerContainer<>(
            new DefaultKafkaConsumerFactory<>(settings, new ByteArrayDeserializer(), new ByteArrayDeserializer()), properties);
        KafkaTemplate<byte[], byte[]> template = new KafkaTemplate<>(
            new DefaultKafkaProducerFactory<>(settings, new ByteArraySerializer(), new ByteArraySerializer()));
        container.setCommonErrorHandler(new DefaultErrorHandler(new DeadLetterPublishingRecoverer(template), new FixedBackOff(0, 0)));
        container.start();
        Thread.currentThread().join();
    }

    private static void process(ConsumerRecord<byte[], byte[]> record, Path folder) {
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
