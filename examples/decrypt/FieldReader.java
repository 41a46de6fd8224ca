import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.File;
import java.io.IOException;
import java.security.GeneralSecurityException;
import java.util.Arrays;
import java.util.Base64;
import java.util.HashMap;
import java.util.HashSet;
import java.util.HexFormat;
import java.util.Map;
import java.util.Set;
import javax.crypto.Cipher;
import javax.crypto.Mac;
import javax.crypto.spec.GCMParameterSpec;
import javax.crypto.spec.SecretKeySpec;

/**
 * Decrypts the fields of one keyspace, as docs/key-formats.md describes. It needs Java 17 and Jackson.
 *
 * <p>Give it the records of the keychain topic and of the keys topic, read committed, and keep giving it new ones. It
 * holds its keyspace's wrapped keys in memory, and is for one thread.
 */
public final class FieldReader {
    /** The person was erased, so the field can never be read. */
    public static final class Erased extends GeneralSecurityException {}

    /** The key is another keyspace's, or the topics have not been read far enough. */
    public static final class UnknownKey extends GeneralSecurityException {}

    private record Wrapped(int generation, String keyspace, byte[] key) {}

    private static final ObjectMapper JSON = new ObjectMapper();
    private static final HexFormat HEX = HexFormat.of();
    private static final Base64.Decoder BASE64 = Base64.getUrlDecoder();
    private static final String PREFIX = "tg1:";
    private static final int PERSON = 16, HEADER = 20, NONCE = 12, TAG = 16;

    private final byte[] readerKey;
    private final String ownRecord;
    private final Map<Integer, byte[]> wrappingKeys = new HashMap<>();
    // By person, and then by serial.
    private final Map<String, Map<String, Wrapped>> keys = new HashMap<>();
    private final Set<String> erased = new HashSet<>();
    private String keyspace;

    /** Takes what `tidegate keys grant` printed. */
    public FieldReader(String readerKey) throws GeneralSecurityException {
        this.readerKey = HEX.parseHex(readerKey.strip());
        Mac mac = Mac.getInstance("HmacSHA256");
        mac.init(new SecretKeySpec(this.readerKey, "HmacSHA256"));
        ownRecord = "reader/" + HEX.formatHex(mac.doFinal("tidegate reader".getBytes(UTF_8)), 0, 16);
    }

    /** Takes a record of the keychain topic. */
    public void acceptKeychain(String name, String value) throws IOException, GeneralSecurityException {
        if (!name.equals(ownRecord)) return;
        wrappingKeys.clear();
        if (value == null) return;
        JsonNode grant = parse(value, 1);
        keyspace = grant.get("keyspace").asText();
        for (var each : grant.get("keys").properties()) {
            byte[] key = open(readerKey, BASE64.decode(each.getValue().asText()), keyspace.getBytes(UTF_8));
            wrappingKeys.put(Integer.parseInt(each.getKey()), key);
        }
    }

    /** Takes a record of the keys topic. A tombstone needs nothing, as a newer copy or an erasure came before it. */
    public void acceptKey(String name, String value) throws IOException {
        if (value == null) return;
        String[] parts = name.split("/");
        JsonNode record = parse(value, parts.length == 3 ? 2 : 1);
        if (parts.length == 1) {
            erased.add(name);
            keys.remove(name);
        } else if (parts.length == 3 && !erased.contains(parts[0])) {
            byte[] key = BASE64.decode(record.get("wrapped").asText());
            var wrapped = new Wrapped(Integer.parseInt(parts[2]), record.get("keyspace").asText(), key);
            if (keyspace != null && !keyspace.equals(wrapped.keyspace)) return;
            keys.computeIfAbsent(parts[0], person -> new HashMap<>())
                .merge(parts[1], wrapped, (known, next) -> next.generation >= known.generation ? next : known);
        }
    }

    /** Throws IllegalArgumentException or AEADBadTagException for what the mask did not write. */
    public byte[] decrypt(String field) throws GeneralSecurityException {
        byte[] bytes = field.startsWith(PREFIX) ? BASE64.decode(field.substring(PREFIX.length())) : new byte[0];
        if (bytes.length < HEADER + NONCE + TAG) throw new IllegalArgumentException("not an encrypted field");
        String person = HEX.formatHex(bytes, 0, PERSON);
        if (erased.contains(person)) throw new Erased();
        Wrapped wrapped = keys.getOrDefault(person, Map.of()).get(HEX.formatHex(bytes, PERSON, HEADER));
        if (wrapped == null || !wrapped.keyspace.equals(keyspace) || !wrappingKeys.containsKey(wrapped.generation)) {
            throw new UnknownKey();
        }
        byte[] header = Arrays.copyOf(bytes, HEADER);
        byte[] key = open(wrappingKeys.get(wrapped.generation), wrapped.key, header);
        return open(key, Arrays.copyOfRange(bytes, HEADER, bytes.length), header);
    }

    private static JsonNode parse(String value, int version) throws IOException {
        JsonNode record = JSON.readTree(value);
        if (record.path("version").asInt() != version) throw new IOException("a record is of an unknown version");
        return record;
    }

    private static byte[] open(byte[] key, byte[] sealed, byte[] associated) throws GeneralSecurityException {
        Cipher cipher = Cipher.getInstance("AES/GCM/NoPadding");
        cipher.init(Cipher.DECRYPT_MODE, new SecretKeySpec(key, "AES"), new GCMParameterSpec(8 * TAG, sealed, 0, NONCE));
        cipher.updateAAD(associated);
        return cipher.doFinal(sealed, NONCE, sealed.length - NONCE);
    }

    /** Tries every reader of vectors.json on every field, and exits 1 if a result is not the expected one. */
    public static void main(String[] arguments) throws Exception {
        JsonNode vectors = JSON.readTree(new File(arguments[0]));
        int tried = 0, wrong = 0;
        for (JsonNode given : vectors.get("readers")) {
            var reader = new FieldReader(given.get("key").asText());
            for (JsonNode record : vectors.get("keychain")) {
                reader.acceptKeychain(record.get("key").asText(), record.get("value").textValue());
            }
            for (JsonNode record : vectors.get("keys")) {
                reader.acceptKey(record.get("key").asText(), record.get("value").textValue());
            }
            for (JsonNode field : vectors.get("fields")) {
                String name = given.get("name").asText(), found = reader.result(field.get("text").asText());
                tried++;
                if (!found.equals(field.get("results").get(name).asText())) {
                    wrong++;
                    System.out.printf("%s, for %s: %s%n", field.get("about").asText(), name, found);
                }
            }
        }
        System.out.printf("%d of %d results are as expected%n", tried - wrong, tried);
        System.exit(wrong == 0 ? 0 : 1);
    }

    private String result(String field) {
        try {
            return HEX.formatHex(decrypt(field));
        } catch (Erased expected) {
            return "erased";
        } catch (UnknownKey expected) {
            return "unknown key";
        } catch (GeneralSecurityException | IllegalArgumentException expected) {
            return "malformed";
        }
    }
}
