import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
import java.util.Collection;
import java.util.List;
import java.util.Map;
import org.apache.kafka.common.config.ConfigDef;
import org.apache.kafka.connect.connector.Task;
import org.apache.kafka.connect.sink.SinkConnector;
import org.apache.kafka.connect.sink.SinkRecord;
import org.apache.kafka.connect.sink.SinkTask;

/** A sink that appends each order's id to a file, and reports an order as errant while a file with its fault's name exists. */
public class PickySink extends SinkConnector {
    private Map<String, String> settings;

    @Override public String version() { return "1"; }
    @Override public void start(Map<String, String> settings) { this.settings = settings; }
    @Override public Class<? extends Task> taskClass() { return PickyTask.class; }
    @Override public List<Map<String, String>> taskConfigs(int most) { return List.of(settings); }
    @Override public void stop() {}
    @Override public ConfigDef config() { return new ConfigDef(); }

    public static class PickyTask extends SinkTask {
        private Path folder;

        @Override public String version() { return "1"; }
        @Override public void start(Map<String, String> settings) { folder = Path.of(settings.get("folder")); }
        @Override public void stop() {}

        @Override
        public void put(Collection<SinkRecord> records) {
            for (SinkRecord record : records) {
                Map<?, ?> order = (Map<?, ?>) record.value();
                if (Files.exists(folder.resolve(String.valueOf(order.get("fault"))))) {
                    Exception error = new IllegalStateException("order " + order.get("id") + " hit " + order.get("fault"));
                    context.errantRecordReporter().report(record, error);
                } else {
                    append(order.get("id") + "\n");
                }
            }
        }

        private void append(String line) {
            try {
                Files.writeString(folder.resolve("done"), line, StandardOpenOption.APPEND);
            } catch (IOException error) {
                throw new UncheckedIOException(error);
            }
        }
    }
}
