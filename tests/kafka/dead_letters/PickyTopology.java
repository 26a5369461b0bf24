import java.nio.file.Path;
import java.util.Properties;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.errors.LogAndContinueProcessingExceptionHandler;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.Repartitioned;

/** A Kafka Streams application that parks on TOPIC-dlt. */
public class PickyTopology {
    /**
     * Takes the brokers, the topic, a folder of the application's id, and the group protocol. With `repartition` after
     * those, orders fail only once they have been through the topic ID-orders-repartition.
     */
    public static void main(String[] args) {
        Path folder = Path.of(args[2]);
        StreamsBuilder builder = new StreamsBuilder();
        KStream<byte[], byte[]> orders = builder.stream(args[1], Consumed.with(Serdes.ByteArray(), Serdes.ByteArray()));
        if (args.length > 4) {
            orders = orders.repartition(Repartitioned.with(Serdes.ByteArray(), Serdes.ByteArray()).withName("orders"));
        }
        orders.foreach((key, value) -> Orders.process(value, folder));

        Properties settings = new Properties();
        settings.put("bootstrap.servers", args[0]);
        settings.put("application.id", folder.getFileName().toString());
        settings.put("group.protocol", args[3]);
        settings.put("state.dir", folder.resolve("state").toString());
        settings.put("commit.interval.ms", 200);
        settings.put("repartition.purge.interval.ms", 200);
        settings.put("processing.exception.handler", LogAndContinueProcessingExceptionHandler.class);
        settings.put("errors.dead.letter.queue.topic.name", args[1] + "-dlt");
        new KafkaStreams(builder.build(), settings).start();
    }
}
