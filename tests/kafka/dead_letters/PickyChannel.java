import jakarta.enterprise.context.ApplicationScoped;
import jakarta.enterprise.inject.se.SeContainerInitializer;
import java.nio.file.Path;
import java.util.Map;
import java.util.concurrent.CompletionStage;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.eclipse.microprofile.config.ConfigProvider;
import org.eclipse.microprofile.reactive.messaging.Incoming;
import org.eclipse.microprofile.reactive.messaging.Message;

/** A SmallRye channel on Weld, whose failure strategy parks on TOPIC-dlt. */
@ApplicationScoped
public class PickyChannel {
    private static Path folder;

    /** Takes the brokers, the topic, and a folder of the group's name. */
    public static void main(String[] args) throws InterruptedException {
        folder = Path.of(args[2]);
        Map<String, String> settings = Map.of(
                "connector", "smallrye-kafka",
                "bootstrap.servers", args[0],
                "topic", args[1],
                "group.id", folder.getFileName().toString(),
                "auto.offset.reset", "earliest",
                "auto.commit.interval.ms", "200",
                "key.deserializer", ByteArrayDeserializer.class.getName(),
                "value.deserializer", ByteArrayDeserializer.class.getName(),
                "failure-strategy", "dead-letter-queue",
                "dead-letter-queue.topic", args[1] + "-dlt");
        settings.forEach((name, value) -> System.setProperty("mp.messaging.incoming.orders." + name, value));
        // Weld starts its extensions in no set order, and one of them expects the configuration to exist.
        ConfigProvider.getConfig();
        SeContainerInitializer.newInstance().addBeanClasses(PickyChannel.class).initialize();
        Thread.currentThread().join();
    }

    /** Weld calls this by reflection, so an exception that was thrown would reach the park only as its wrappers. */
    @Incoming("orders")
    public CompletionStage<Void> consume(Message<byte[]> message) {
        try {
            Orders.process(message.getPayload(), folder);
            return message.ack();
        } catch (IllegalStateException | IllegalArgumentException error) {
            return message.nack(error);
        }
    }
}
