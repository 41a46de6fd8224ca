package tidegate.bench;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.core.JsonPointer;
import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import java.security.GeneralSecurityException;
import java.util.ArrayList;
import java.util.HexFormat;
import java.util.List;
import java.util.function.UnaryOperator;
import javax.crypto.Mac;
import javax.crypto.spec.SecretKeySpec;

/** The mask methods that the reference policy uses, on dotted paths to strings. For one thread. */
final class Masks {
    private record Mask(JsonPointer parent, String field, UnaryOperator<String> method) {}

    private final List<Mask> masks = new ArrayList<>();

    void add(JsonNode spec) throws GeneralSecurityException {
        JsonPointer path = JsonPointer.compile("/" + spec.get("path").asText().replace('.', '/'));
        masks.add(new Mask(path.head(), path.last().getMatchingProperty(), method(spec)));
    }

    void applyTo(JsonNode document) {
        for (Mask mask : masks) {
            if (document.at(mask.parent) instanceof ObjectNode parent && parent.hasNonNull(mask.field)) {
                parent.put(mask.field, mask.method.apply(parent.get(mask.field).asText()));
            }
        }
    }

    private static UnaryOperator<String> method(JsonNode spec) throws GeneralSecurityException {
        switch (spec.get("with").asText()) {
            case "redact":
                return text -> "****";
            case "hash":
                Mac mac = Mac.getInstance("HmacSHA256");
                mac.init(new SecretKeySpec(System.getenv("TIDEGATE_HASH_KEY").getBytes(UTF_8), "HmacSHA256"));
                return text -> HexFormat.of().formatHex(mac.doFinal(text.getBytes(UTF_8)));
            case "partial":
                int keepLast = spec.get("keepLast").asInt();
                return text -> {
                    int hidden = text.length() > keepLast ? text.length() - keepLast : text.length();
                    return "*".repeat(hidden) + text.substring(hidden);
                };
            default:
                throw new IllegalArgumentException("no such mask method here: " + spec);
        }
    }
}
