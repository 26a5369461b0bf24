import java.nio.file.Path;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.springframework.context.annotation.AnnotationConfigApplicationContext;
import org.springframework.kafka.annotation.BackOff;
import org.springframework.kafka.annotation.EnableKafka;
import org.springframework.kafka.annotation.KafkaListener;
import org.springframework.kafka.annotation.RetryableTopic;
import org.springframework.kafka.config.ConcurrentKafkaListenerContainerFactory;
import org.springframework.kafka.core.KafkaTemplate;
import org.springframework.scheduling.concurrent.ThreadPoolTaskScheduler;

/** PickyListener behind `@RetryableTopic`: a failed order goes to TOPIC-retry-1000, TOPIC-retry-2000 and TOPIC-dlt. */
@EnableKafka
public class RetryingListener {
    private static Path folder;

    /** Takes the brokers, the topic, and a folder of the group's name. */
    public static void main(String[] args) throws InterruptedException {
        folder = Path.of(args[2]);
        System.setProperty("orders.topic", args[1]);
        System.setProperty("orders.group", folder.getFileName().toString());
        ConcurrentKafkaListenerContainerFactory<byte[], byte[]> containers = new ConcurrentKafkaListenerContainerFactory<>();
        containers.setConsumerFactory(PickyListener.consumers(args[0]));
        containers.getContainerProperties().setPollTimeout(100);
        AnnotationConfigApplicationContext context = new AnnotationConfigApplicationContext();
        context.registerBean("kafkaListenerContainerFactory", ConcurrentKafkaListenerContainerFactory.class, () -> containers);
        context.registerBean("kafkaTemplate", KafkaTemplate.class, () -> PickyListener.template(args[0]));
        context.registerBean(ThreadPoolTaskScheduler.class);
        context.register(RetryingListener.class);
        context.refresh();
        Thread.currentThread().join();
    }

    @RetryableTopic(attempts = "3", backOff = @BackOff(delay = 1000, multiplier = 2), autoCreateTopics = "false")
    @KafkaListener(topics = "${orders.topic}", groupId = "${orders.group}")
    public void listen(ConsumerRecord<byte[], byte[]> record) {
        Orders.process(record.value(), folder);
    }
}
