import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** Appends each order's id to a file, and throws while a file with the order's fault's name exists. */
public class Orders {
    private static final Pattern ORDER = Pattern.compile("\\{\"id\":(\\d+),\"fault\":\"(\\w+)\".*");

    static void process(byte[] value, Path folder) {
        Matcher order = ORDER.matcher(new String(value, StandardCharsets.ISO_8859_1));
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
