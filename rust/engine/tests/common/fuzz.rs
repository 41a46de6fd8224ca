//! What must hold of any input to our parsers. The fuzzer in rust/fuzz and tests/fuzzed.rs share it.

use std::sync::{Arc, LazyLock};

use bumpalo::Bump;
use serde_json::{Value, json};
use tidegate_engine::cel::{self, Environment, Program};
use tidegate_engine::document::{Document, Field, SchemaSource, WriterSchema, json};
use tidegate_engine::engine::Engine;
use tidegate_engine::mask::Path;
use tidegate_engine::plan::{Explain, Plan, Scratch};
use tidegate_engine::record::Record;
use tidegate_engine::schema::Resolver;
use tidegate_engine::spec::RegoSpec;
use tidegate_engine::verdict::Outcome;

const AVRO: &str = r#"{"type": "record", "name": "Node", "fields": [
    {"name": "secret", "type": ["null", "string"]},
    {"name": "at", "type": {"type": "long", "logicalType": "timestamp-micros"}},
    {"name": "price", "type": {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2}},
    {"name": "children", "type": {"type": "array", "items": "Node"}},
    {"name": "named", "type": {"type": "map", "values": ["float", "Node"]}}]}"#;
const PLAIN_PROTO: &str = r#"syntax = "proto3"; import "google/protobuf/timestamp.proto";
    message Node { optional string secret = 1; repeated Node children = 2; google.protobuf.Timestamp at = 3;
    oneof either { sint64 number = 4; Node other = 5; } }"#;
const RICH_PROTO: &str = r#"syntax = "proto2"; import "google/protobuf/struct.proto";
    message Node { optional string secret = 1; map<string, Node> named = 2; repeated fixed32 numbers = 3 [packed = true];
    optional group Inner = 4 { optional Node node = 5; } optional google.protobuf.Value any = 6; }"#;

/// The first byte picks the parser.
pub fn check(input: &[u8]) {
    static MASKED: LazyLock<[(Arc<WriterSchema>, Arc<Plan>); 3]> = LazyLock::new(|| {
        [("AVRO", AVRO), ("PROTOBUF", PLAIN_PROTO), ("PROTOBUF", RICH_PROTO)].map(|(kind, text)| {
            let schema = Arc::new(compile(kind, text).unwrap());
            (schema.clone(), masking_plan(Some(schema)))
        })
    });
    let Some((choice, bytes)) = input.split_first() else { return };
    let text = String::from_utf8_lossy(bytes);
    match choice % 8 {
        0 => json_is_read_as_serde_reads_it(bytes),
        1 => expression(&text),
        2 => assert!(
            Path::parse(&text).err().and_then(|error| error.span).is_none_or(|span| span.end <= text.len())
        ),
        3 => drop(cel::re2::compile_within(&text, 64 * 1024)),
        4 => drop(compile("AVRO", &text)),
        other => masked_records_decode_without_their_secrets(&MASKED[usize::from(other) - 5], bytes),
    }
}

fn compile(kind: &str, text: &str) -> Result<WriterSchema, String> {
    let source = json!({"kind": kind, "text": text, "references": [], "tags": {}, "message": null});
    WriterSchema::compile(&serde_json::from_value::<SchemaSource>(source).unwrap())
}

fn masking_plan(schema: Option<Arc<WriterSchema>>) -> Arc<Plan> {
    let mask = json!({"path": "..secret", "with": "constant", "value": "x".repeat(130)});
    let spec = json!({"rules": [], "policies": [], "masking": [{"name": "m", "masks": [mask]}]});
    let resolver: Resolver = Arc::new(|_| Err("no files".into()));
    let engine =
        Engine::compile(serde_json::from_value(spec).unwrap(), RegoSpec::default(), &resolver).unwrap();
    let plan = json!({"policies": [], "masking": ["m"], "format": "auto", "key_format": "auto", "keep_marks": false});
    engine.plan(serde_json::from_value(plan).unwrap(), [schema, None]).unwrap().into()
}

fn secrets(root: Field<'_>) -> Vec<Value> {
    let named = root.subtree().filter(|field| field.name() == "secret");
    named.map(|field| serde_json::to_value(field).unwrap()).filter(|value| !value.is_null()).collect()
}

fn masked_records_decode_without_their_secrets(
    (schema, plan): &(Arc<WriterSchema>, Arc<Plan>),
    bytes: &[u8],
) {
    let record = Record { value: Some(bytes), ..Record::default() };
    let mut scratch = Scratch::default();
    let verdict = plan.evaluate(&record, &None, Explain::All, &mut scratch);
    if verdict.outcome == Outcome::Forward {
        let arena = Bump::new();
        let masked = verdict.value.of(record.value, &scratch.output).unwrap();
        let document = Document::with_schema(schema, masked, None, &arena, Vec::new()).unwrap();
        assert!(secrets(document.root()).iter().all(|secret| *secret == "x".repeat(130)));
    }
}

fn json_is_read_as_serde_reads_it(bytes: &[u8]) {
    static PLAN: LazyLock<Arc<Plan>> = LazyLock::new(|| masking_plan(None));
    let (arena, mut nodes) = (Bump::new(), Vec::new());
    match (json::decode(bytes, &arena, &mut nodes), serde_json::from_slice::<Value>(bytes)) {
        (Ok(()), Ok(expected)) => {
            // serde_json reads -0 as a double.
            let is_comparable = !bytes.windows(2).any(|pair| pair == b"-0");
            assert!(!is_comparable || serde_json::to_value(Field::root(&nodes)).unwrap() == expected);
            let record = Record { value: Some(bytes), ..Record::default() };
            let mut scratch = Scratch::default();
            let verdict = PLAN.evaluate(&record, &None, Explain::All, &mut scratch);
            serde_json::from_slice::<Value>(verdict.value.of(record.value, &scratch.output).unwrap())
                .unwrap();
        }
        (Ok(()), Err(error)) => {
            assert!(["out of range", "recursion"].iter().any(|it| error.to_string().contains(it)))
        }
        (Err(_), expected) => assert!(expected.is_err()),
    }
}

fn expression(source: &str) {
    let environment = Environment { variables: &["x"], container: "", checked: false };
    match Program::compile(source, &environment) {
        Ok(program) => {
            let (arena, mut slots) = (Bump::new(), vec![Ok(cel::Value::String("é1")); program.slots()]);
            drop(program.evaluate(&mut slots, &arena, 0).map_err(|fault| fault.describe(source)));
        }
        Err(error) => assert!(error.span.is_none_or(|span| span.start <= source.len())),
    }
}
