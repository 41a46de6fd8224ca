package tidegate.bench;

import com.fasterxml.jackson.core.StreamReadFeature;
import com.fasterxml.jackson.core.StreamWriteFeature;
import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.json.JsonMapper;
import com.fasterxml.jackson.dataformat.yaml.YAMLMapper;
import dev.cel.common.CelException;
import java.io.File;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.security.GeneralSecurityException;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.kafka.streams.processor.api.ContextualFixedKeyProcessor;
import org.apache.kafka.streams.processor.api.FixedKeyRecord;

/** Checks, marks and masks each record as the policy file says. */
final class Enforce extends ContextualFixedKeyProcessor<byte[], byte[], Enforce.Output> {
    /** A partitioner sees only the key and the value, so the value carries the source's partition. */
    record Output(int partition, byte[] value) {}

    private static final String MARKS_HEADER = "conduktor.dataquality.violations";
    private static final JsonMapper JSON = JsonMapper.builder()
            .enable(StreamReadFeature.USE_FAST_DOUBLE_PARSER)
            .enable(StreamWriteFeature.USE_FAST_DOUBLE_WRITER)
            .build();

    private final Rules rules = new Rules();
    private final Masks masks = new Masks();
    private String policy;

    Enforce(File policyFile) {
        try {
            load(policyFile);
        } catch (IOException | CelException | GeneralSecurityException failure) {
            throw new IllegalArgumentException(policyFile.toString(), failure);
        }
    }

    private void load(File policyFile) throws IOException, CelException, GeneralSecurityException {
        Map<String, JsonNode> specs = new HashMap<>();
        List<JsonNode> resources =
                new YAMLMapper().readerFor(JsonNode.class).<JsonNode>readValues(policyFile).readAll();
        for (JsonNode resource : resources) {
            String name = resource.at("/metadata/name").asText();
            specs.put(name, resource.get("spec"));
            if (resource.get("kind").asText().equals("DataQualityPolicy")) {
                policy = name;
            }
            for (JsonNode mask : resource.at("/spec/masks")) {
                masks.add(mask);
            }
        }
        for (JsonNode rule : specs.get(policy).get("rules")) {
            rules.add(rule.asText(), specs.get(rule.asText()));
        }
    }

    @Override
    public void process(FixedKeyRecord<byte[], byte[]> record) {
        try {
            JsonNode document = JSON.readTree(record.value());
            List<String> violated = rules.violatedBy(document);
            if (!violated.isEmpty()) {
                record.headers().add(MARKS_HEADER, JSON.writeValueAsBytes(Map.of(policy, violated)));
            }
            masks.applyTo(document);
            int partition = context().recordMetadata().orElseThrow().partition();
            context().forward(record.withValue(new Output(partition, JSON.writeValueAsBytes(document))));
        } catch (IOException failure) {
            throw new UncheckedIOException(failure);
        }
    }
}
