import java.util.Map;
import java.util.Set;
import org.apache.kafka.common.errors.PolicyViolationException;
import org.apache.kafka.server.policy.AlterConfigPolicy;
import org.apache.kafka.server.policy.CreateTopicPolicy;

/** Limits like those that Confluent Cloud puts on a topic's settings. */
public class CloudPolicy implements CreateTopicPolicy, AlterConfigPolicy {
    private static final Map<String, Long> LEAST =
            Map.of("segment.bytes", 50L << 20, "segment.ms", 14_400_000L, "max.compaction.lag.ms", 21_600_000L);
    private static final Map<String, Long> MOST =
            Map.of("max.message.bytes", 8L << 20, "segment.bytes", 1L << 30, "delete.retention.ms", 60_566_400_000L);
    private static final Set<String> FREE = Set.of(
            "cleanup.policy", "retention.ms", "retention.bytes", "min.compaction.lag.ms", "min.insync.replicas",
            "message.timestamp.type", "message.timestamp.before.max.ms", "message.timestamp.after.max.ms");

    @Override
    public void validate(CreateTopicPolicy.RequestMetadata request) {
        String topic = request.topic();
        Map<String, String> settings = request.configs();
        check(topic, settings);
        // Stricter platforms.
        if (topic.startsWith("strict.") && settings.containsKey("max.compaction.lag.ms")) {
            throw new PolicyViolationException("Not allowed.");
        }
        if (topic.startsWith("strict.") && "-1".equals(settings.get("retention.ms"))) {
            throw new PolicyViolationException("Retention must have a limit.");
        }
    }

    @Override
    public void validate(AlterConfigPolicy.RequestMetadata request) {
        check(request.resource().name(), request.configs());
    }

    private static void check(String topic, Map<String, String> settings) {
        // Kafka's own topics, and those that stand for another cluster's.
        if (topic.startsWith("__") || topic.endsWith(".exempt")) {
            return;
        }
        settings.forEach((name, value) -> {
            boolean allowed = FREE.contains(name)
                    || (LEAST.containsKey(name) || MOST.containsKey(name))
                            && Long.parseLong(value) >= LEAST.getOrDefault(name, 0L)
                            && Long.parseLong(value) <= MOST.getOrDefault(name, Long.MAX_VALUE);
            if (!allowed) {
                throw new PolicyViolationException("The value " + value + " is not allowed for " + name + ".");
            }
        });
    }

    @Override
    public void configure(Map<String, ?> settings) {}

    @Override
    public void close() {}
}
