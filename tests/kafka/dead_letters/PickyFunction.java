import java.nio.file.Path;
import java.util.function.Consumer;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.EnableAutoConfiguration;
import org.springframework.context.annotation.Bean;

/** A Spring Cloud Stream function with `enableDlq`, which parks on error.TOPIC.GROUP. */
@EnableAutoConfiguration
public class PickyFunction {
    private static Path folder;

    /** Takes the brokers, the topic, and a folder of the group's name. */
    public static void main(String[] args) {
        folder = Path.of(args[2]);
        SpringApplication.run(PickyFunction.class,
                "--spring.cloud.stream.kafka.binder.brokers=" + args[0],
                "--spring.cloud.stream.bindings.orders-in-0.destination=" + args[1],
                "--spring.cloud.stream.bindings.orders-in-0.group=" + folder.getFileName(),
                "--spring.cloud.stream.bindings.orders-in-0.content-type=application/octet-stream",
                "--spring.cloud.stream.bindings.orders-in-0.consumer.max-attempts=1",
                "--spring.cloud.stream.kafka.bindings.orders-in-0.consumer.enable-dlq=true");
    }

    @Bean
    public Consumer<byte[]> orders() {
        return value -> Orders.process(value, folder);
    }
}
