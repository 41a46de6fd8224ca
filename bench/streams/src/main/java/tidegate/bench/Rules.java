package tidegate.bench;

import com.fasterxml.jackson.databind.JsonNode;
import com.google.common.collect.ImmutableList;
import com.google.common.collect.ImmutableMap;
import com.networknt.schema.OutputFormat;
import com.networknt.schema.Schema;
import com.networknt.schema.SchemaRegistry;
import com.networknt.schema.SpecificationVersion;
import dev.cel.common.CelException;
import dev.cel.common.CelOptions;
import dev.cel.common.types.SimpleType;
import dev.cel.common.values.NullValue;
import dev.cel.compiler.CelCompiler;
import dev.cel.compiler.CelCompilerFactory;
import dev.cel.parser.CelStandardMacro;
import dev.cel.runtime.CelRuntime;
import dev.cel.runtime.CelRuntimeFactory;
import dev.cel.runtime.CelVariableResolver;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.function.BiPredicate;

/** A policy's CEL and JSON Schema rules, compiled once. */
final class Rules {
    private record Rule(String name, BiPredicate<JsonNode, CelVariableResolver> holds) {}

    private static final CelOptions OPTIONS =
            CelOptions.current().enableHeterogeneousNumericComparisons(true).build();

    private final List<Rule> rules = new ArrayList<>();
    private final CelCompiler compiler = CelCompilerFactory.standardCelCompilerBuilder()
            .setOptions(OPTIONS)
            .setStandardMacros(CelStandardMacro.STANDARD_MACROS)
            .addVar("value", SimpleType.DYN)
            .build();
    // The planner compiles a constant regex once.
    private final CelRuntime runtime = CelRuntimeFactory.plannerRuntimeBuilder().setOptions(OPTIONS).build();

    void add(String name, JsonNode spec) throws CelException {
        if (spec.has("schema")) {
            Schema schema = SchemaRegistry.withDefaultDialect(SpecificationVersion.DRAFT_2020_12)
                    .getSchema(spec.get("schema"));
            schema.initializeValidators();
            rules.add(new Rule(name, (document, variables) -> schema.validate(document, OutputFormat.BOOLEAN)));
        } else {
            CelRuntime.Program program =
                    runtime.createProgram(compiler.compile(spec.get("celExpression").asText()).getAst());
            rules.add(new Rule(name, (document, variables) -> holds(program, variables)));
        }
    }

    List<String> violatedBy(JsonNode document) {
        Optional<Object> value = Optional.of(celValue(document));
        CelVariableResolver variables = name -> name.equals("value") ? value : Optional.empty();
        List<String> violated = new ArrayList<>();
        for (Rule rule : rules) {
            if (!rule.holds.test(document, variables)) {
                violated.add(rule.name);
            }
        }
        return violated;
    }

    private static boolean holds(CelRuntime.Program program, CelVariableResolver variables) {
        try {
            return Boolean.TRUE.equals(program.eval(variables));
        } catch (CelException failure) {
            return false;
        }
    }

    /** Cheaper than parsing the record a second time, or than ObjectMapper.convertValue. */
    private static Object celValue(JsonNode node) {
        switch (node.getNodeType()) {
            case OBJECT:
                ImmutableMap.Builder<String, Object> members = ImmutableMap.builderWithExpectedSize(node.size());
                node.properties().forEach(member -> members.put(member.getKey(), celValue(member.getValue())));
                return members.buildOrThrow();
            case ARRAY:
                ImmutableList.Builder<Object> elements = ImmutableList.builderWithExpectedSize(node.size());
                node.forEach(element -> elements.add(celValue(element)));
                return elements.build();
            case STRING:
                return node.textValue();
            case NUMBER:
                return node.isIntegralNumber() ? (Object) node.longValue() : (Object) node.doubleValue();
            case BOOLEAN:
                return node.booleanValue();
            default:
                return NullValue.NULL_VALUE;
        }
    }
}
