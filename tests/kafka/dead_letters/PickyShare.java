import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.AlterConfigOp;
import org.apache.kafka.clients.admin.ConfigEntry;
import org.apache.kafka.clients.consumer.AcknowledgeType;
import org.apache.kafka.clients.consumer.KafkaShareConsumer;
import org.apache.kafka.common.config.ConfigResource;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;

/** A member of a share group, for which the broker parks on dlq.TOPIC. */
public class PickyShare {
    /** Takes the brokers, the topic, a folder of the group's name, and whether parks get a copy of the key and the value. */
    public static void main(String[] args) throws Exception {
        Path folder = Path.of(args[2]);
        String group = folder.getFileName().toString();
        try (Admin admin = Admin.create(Map.of("bootstrap.servers", args[0]))) {
            List<AlterConfigOp> changes = List.of(
                    set("share.auto.offset.reset", "earliest"),
                    set("errors.deadletterqueue.topic.name", "dlq." + args[1]),
                    set("errors.deadletterqueue.copy.record.enable", args[3]));
            admin.incrementalAlterConfigs(Map.of(new ConfigResource(ConfigResource.Type.GROUP, group), changes)).all().get();
        }
        Map<String, Object> settings =
                Map.of("bootstrap.servers", args[0], "group.id", group, "share.acknowledgement.mode", "explicit");
        try (var consumer = new KafkaShareConsumer<>(settings, new ByteArrayDeserializer(), new ByteArrayDeserializer())) {
            consumer.subscribe(List.of(args[1]));
            while (true) {
                consumer.poll(Duration.ofMillis(100)).forEach(record -> consumer.acknowledge(record, process(record.value(), folder)));
                consumer.commitSync();
            }
        }
    }

    /** An order that is over its quota is released, until the broker gives up on it. Any other failure is a rejection. */
    private static AcknowledgeType process(byte[] value, Path folder) {
        try {
            Orders.process(value, folder);
            return AcknowledgeType.ACCEPT;
        } catch (IllegalStateException | IllegalArgumentException error) {
            return error.getMessage().endsWith("quota") ? AcknowledgeType.RELEASE : AcknowledgeType.REJECT;
        }
    }

    private static AlterConfigOp set(String name, String value) {
        return new AlterConfigOp(new ConfigEntry(name, value), AlterConfigOp.OpType.SET);
    }
}
