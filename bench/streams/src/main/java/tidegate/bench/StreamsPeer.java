package tidegate.bench;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.json.JsonMapper;
import java.io.BufferedReader;
import java.io.File;
import java.io.IOException;
import java.io.InputStreamReader;
import java.util.Optional;
import java.util.Properties;
import java.util.Set;
import org.apache.kafka.common.serialization.Serde;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Produced;

/**
 * Runs one job after another, so that every turn has the code that the JIT compiled in the earlier ones. A line of
 * JSON on standard input starts a job, the next line stops it, and a line on standard output says that it has stopped.
 */
public final class StreamsPeer {
    public static void main(String[] arguments) throws IOException {
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        for (String line = input.readLine(); line != null; line = input.readLine()) {
            try (KafkaStreams streams = create(new JsonMapper().readTree(line))) {
                streams.setUncaughtExceptionHandler(failure -> {
                    failure.printStackTrace();
                    Runtime.getRuntime().halt(1);
                    return null;
                });
                streams.start();
                input.readLine();
            }
            System.out.println("stopped");
        }
    }

    private static KafkaStreams create(JsonNode job) {
        File policy = new File(job.get("policy").asText());
        Serde<Enforce.Output> output = Serdes.serdeFrom((topic, each) -> each.value(), (topic, bytes) -> null);
        StreamsBuilder builder = new StreamsBuilder();
        builder.stream(job.get("source").asText(), Consumed.with(Serdes.ByteArray(), Serdes.ByteArray()))
                .processValues(() -> new Enforce(policy))
                .to(job.get("destination").asText(), Produced.with(Serdes.ByteArray(), output,
                        (topic, key, each, partitions) -> Optional.of(Set.of(each.partition()))));
        Properties settings = new Properties();
        job.get("settings").properties().forEach(each -> settings.put(each.getKey(), each.getValue().asText()));
        return new KafkaStreams(builder.build(), settings);
    }
}
