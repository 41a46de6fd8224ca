import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.Map;
import org.apache.kafka.connect.data.ConnectSchema;
import org.apache.kafka.connect.data.SchemaAndValue;
import org.apache.kafka.connect.json.JsonConverter;

/** Reads each line with Kafka's JsonConverter, and prints what it read as Connect's JSON again. */
public class ReadConnectJson {
    public static void main(String[] arguments) throws Exception {
        var lines = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line; (line = lines.readLine()) != null; ) {
            var converter = new JsonConverter();
            boolean hasSchema = line.startsWith("{\"schema\"");
            converter.configure(Map.of("schemas.enable", hasSchema, "replace.null.with.default", false), false);
            SchemaAndValue read = converter.toConnectData("t", line.getBytes(StandardCharsets.UTF_8));
            if (hasSchema) {
                ConnectSchema.validateValue(read.schema(), read.value());
            }
            System.out.write(converter.fromConnectData("t", read.schema(), read.value()));
            System.out.println();
        }
    }
}
