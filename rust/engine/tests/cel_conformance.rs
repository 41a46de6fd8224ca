//! Google's CEL conformance cases, an outside suite. docs/cel.md lists the misses.
#![cfg(test)]

mod common;
#[path = "common/paths.rs"]
mod paths;

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use bumpalo::Bump;
use serde_json::{Value as Json, json};
use tidegate_engine::cel::{Environment, Program, Type, Value};

/// Extensions that Tidegate does not offer.
const LEFT_OUT: [&str; 2] = ["block_ext", "network_ext"];
/// Both expect a backslash that their literal does not hold.
const MISSES: [&str; 2] = [
    "parse/bytes_literals/triple_single_quoted_unescaped_punctuation",
    "parse/bytes_literals/triple_double_quoted_unescaped_punctuation",
];

fn items<'j>(json: &'j Json, name: &str) -> &'j [Json] {
    json[name].as_array().map_or(&[], Vec::as_slice)
}

fn evaluate<'a>(source: &str, arena: &'a Bump) -> Value<'a> {
    let program = Box::leak(Box::new(
        Program::compile(source, &Environment { variables: &[], container: "", checked: true }).unwrap(),
    ));
    program.evaluate(&mut [], arena, 0).unwrap()
}

fn plain<'a>(json: &Json, arena: &'a Bump) -> Value<'a> {
    match json {
        Json::Null => Value::Null,
        Json::Bool(flag) => Value::Bool(*flag),
        Json::Number(number) => Value::Double(number.as_f64().unwrap()),
        Json::String(text) => Value::String(arena.alloc_str(text)),
        Json::Array(list) => {
            Value::List(arena.alloc_slice_fill_iter(list.iter().map(|item| plain(item, arena))))
        }
        Json::Object(map) => Value::Map(arena.alloc_slice_fill_iter(
            map.iter().map(|(key, item)| (Value::String(arena.alloc_str(key)), plain(item, arena))),
        )),
    }
}

/// Reads a `cel.expr.Value` in its JSON form.
fn read<'a>(json: &Json, arena: &'a Bump) -> Value<'a> {
    let (kind, content) = json.as_object().unwrap().iter().next().unwrap();
    let text = content.as_str().map_or_else(|| content.to_string(), String::from);
    match kind.as_str() {
        "nullValue" => Value::Null,
        "boolValue" | "stringValue" => plain(content, arena),
        "int64Value" | "int32Value" => Value::Int(text.parse().unwrap()),
        "uint64Value" | "uint32Value" => Value::Uint(text.parse().unwrap()),
        "doubleValue" | "floatValue" => Value::Double(text.parse().unwrap()),
        "bytesValue" => Value::Bytes(arena.alloc_slice_copy(&BASE64_STANDARD.decode(text).unwrap())),
        "typeValue" => Value::Type(Type::named(&text).unwrap()),
        "listValue" => Value::List(
            arena.alloc_slice_fill_iter(items(content, "values").iter().map(|item| read(item, arena))),
        ),
        "mapValue" => Value::Map(
            arena.alloc_slice_fill_iter(
                items(content, "entries")
                    .iter()
                    .map(|entry| (read(&entry["key"], arena), read(&entry["value"], arena))),
            ),
        ),
        "objectValue" => match content["@type"].as_str().unwrap().rsplit('.').next().unwrap() {
            name @ ("Timestamp" | "Duration") => {
                evaluate(&format!("{}({})", name.to_lowercase(), content["value"]), arena)
            }
            "Value" | "Struct" | "ListValue" => plain(&content["value"], arena),
            wrapper => {
                read(&json!({ wrapper.to_lowercase().replace("value", "Value"): content["value"] }), arena)
            }
        },
        other => panic!("unknown kind {other}"),
    }
}

/// Exact in type, with map order ignored and NaN equal to itself.
fn canonical(value: Value<'_>) -> String {
    match value {
        Value::List(list) => format!("{:?}", list.iter().map(|item| canonical(*item)).collect::<Vec<_>>()),
        Value::Map(map) => format!(
            "{:?}",
            map.iter().map(|(key, item)| (canonical(*key), canonical(*item))).collect::<BTreeMap<_, _>>()
        ),
        scalar => format!("{scalar:?}"),
    }
}

fn run(case: &Json) -> Result<(), String> {
    let arena = Bump::new();
    let bindings = case["bindings"].as_object().cloned().unwrap_or_default();
    let variables: Vec<&str> = bindings.keys().map(String::as_str).collect();
    let environment = Environment {
        variables: &variables,
        container: case["container"].as_str().unwrap_or(""),
        checked: case["disable_check"] != true,
    };
    let actual = Program::compile(case["expr"].as_str().unwrap(), &environment)
        .map_err(|error| error.message)
        .and_then(|program| {
            let mut slots: Vec<_> = bindings.values().map(|binding| Ok(read(binding, &arena))).collect();
            slots.resize(program.slots(), Ok(Value::Null));
            program
                .evaluate(&mut slots, &arena, 0)
                .map(canonical)
                .map_err(|fault| fault.describe(program.source()))
        });
    let expected = case.get("value").map(|value| canonical(read(value, &arena)));
    if actual.as_ref().ok() == expected.as_ref() {
        Ok(())
    } else {
        Err(format!("{}: expected {expected:?}, got {actual:?}", case["expr"]))
    }
}

#[test]
fn every_case_passes_but_the_listed_misses() {
    let Some(testdata) = common::testdata() else { return };
    let cases = std::fs::read_to_string(testdata.join("cel/cases.jsonl")).unwrap();
    let mut passed = BTreeMap::<String, usize>::new();
    let mut missed = Vec::new();
    for case in cases.lines().map(|line| serde_json::from_str::<Json>(line).unwrap()) {
        let [file, section, name, group] =
            ["file", "section", "name", "group"].map(|field| case[field].as_str().unwrap());
        if LEFT_OUT.contains(&file) {
            continue;
        }
        match run(&case) {
            Ok(()) => *passed.entry(group.into()).or_default() += 1,
            Err(why) => {
                eprintln!("{file}/{section}/{name} {why}");
                missed.push(format!("{file}/{section}/{name}"));
            }
        }
    }
    assert_eq!(missed, MISSES);
    assert_eq!(passed, [("core".into(), 1216), ("ext".into(), 529)].into());
}

/// A shape answers only tests of fields, which few cases have. So the first literal of each case becomes a field.
#[test]
fn a_shape_agrees_where_a_literal_is_read_from_the_record() {
    let Some(testdata) = common::testdata() else { return };
    let cases = std::fs::read_to_string(testdata.join("cel/cases.jsonl")).unwrap();
    let mut compared = 0;
    for case in cases.lines().map(|line| serde_json::from_str::<Json>(line).unwrap()) {
        let source = case["expr"].as_str().unwrap();
        let as_json = source.replace('\'', "\"");
        let Some((literal, rest)) = (1..source.len()).rev().find_map(|end| {
            Some((serde_json::from_str::<Json>(as_json.get(..end)?).ok()?, source.get(end..)?))
        }) else {
            continue;
        };
        let rule = json!({"type": "Cel", "expression": format!("value.x {rest}")});
        let Ok(mut both) = paths::Both::new(&[rule], &[], [None, None], &paths::no_files()) else { continue };
        let record = json!({"x": literal}).to_string();
        assert_eq!(both.judge(record.as_bytes()), both.judge(record.as_bytes()));
        compared += both.fitted();
    }
    assert!(compared > 300, "{compared}");
}
