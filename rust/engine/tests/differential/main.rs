//! The differential fuzzer: a shape must never change a verdict, a byte or a count.
//!
//! Each seed makes up a type, policies for it, and records that fit it or nearly do. `make fuzz-shapes` runs it for long.
#![cfg(test)]

#[path = "../common/paths.rs"]
mod paths;
mod policies;
mod records;

use std::sync::Arc;
use std::time::{Duration, Instant};

use fastrand::Rng;
use records::Type;
use serde_json::{Value, json};
use tidegate_engine::document::WriterSchema;

const RECORDS: u64 = 200;
const FORMATS: u64 = 6;

fn compile(kind: &str, text: &str, rule_set: &Value) -> Option<Arc<WriterSchema>> {
    let source = json!({"kind": kind, "text": text, "references": [], "tags": {}, "message": null, "rule_set": rule_set});
    Some(WriterSchema::compile(&serde_json::from_value(source).unwrap()).unwrap().into())
}

/// Gives how many records fitted a shape.
fn compare(seed: u64) -> u64 {
    let random = &mut Rng::with_seed(seed);
    let row = Type::record(random, 0);
    let is_event = random.u8(..4) == 0;
    let root = if is_event { Type::change_event(&row) } else { row.clone() };
    let rule_set = policies::rule_set(&root, random);
    let compile = |kind, text: &str| compile(kind, text, &rule_set);
    let (schemas, encode): (_, fn(&Type, &mut Rng, &mut Vec<u8>)) = match seed % FORMATS {
        0 => (std::array::repeat(compile("AVRO", &root.avro_schema(&mut 0).to_string())), Type::avro),
        1 => (std::array::repeat(compile("PROTOBUF", &root.protobuf_schema(""))), Type::protobuf),
        // A field that holds a tree of values keeps the whole schema from the decoder that takes one pass.
        2 => {
            let texts = ["", "google.protobuf.Struct unused = 99;"].map(|extra| root.protobuf_schema(extra));
            (texts.map(|text| compile("PROTOBUF", &text)), Type::protobuf)
        }
        3 => (
            std::array::repeat(compile("JSON", &policies::whole_schema(&root, random).to_string())),
            Type::json,
        ),
        _ => ([None, None], Type::json),
    };
    let rules: Vec<_> = (0..random.usize(..4)).map(|_| policies::rule(&root, random)).collect();
    let masking: Vec<_> = (0..random.usize(..3)).map(|_| policies::masking(&row, is_event, random)).collect();
    let reader = schemas[1].clone().filter(|_| seed % FORMATS == 2);
    let Ok(mut both) = paths::Both::new(&rules, &masking, schemas, &paths::no_files()) else { return 0 };
    both.reader = reader;
    let mut records = vec![Vec::new(); RECORDS as usize];
    for record in &mut records {
        encode(&root, random, record);
        if random.u8(..10) == 0 {
            records::damage(record, random);
        }
    }
    // The size of a batch decides how far decoding runs ahead of judging.
    for batch in records.chunks(random.usize(1..12)) {
        both.judge_all(batch);
    }
    both.fitted()
}

#[test]
fn both_paths_agree() {
    for format in 0..FORMATS {
        let fitted: u64 = (0..250).map(|seed| compare(seed * FORMATS + format)).sum();
        assert!(fitted > 250 * RECORDS / 4, "only {fitted} records of format {format} took the fast path");
    }
}

#[test]
fn a_shape_that_starts_anew_forgets_the_records_that_were_decoded_before() {
    let rule = json!({"type": "Cel", "expression": "value.a == 1"});
    let mut both = paths::Both::new(&[rule], &[], [None, None], &paths::no_files()).unwrap();
    for round in 0..12 {
        let names: Vec<_> = (0..300).map(|number| format!(r#""{round}.{number}":0"#)).collect();
        // Whichever comes first in the new shape gets the place that the other had.
        let (usual, swapped) = (r#"{"a":1,"b":2}"#, r#"{"b":2,"a":1}"#);
        let filler = format!("{{{}}}", names.join(","));
        both.judge_all(&[usual, &filler, swapped, usual]);
    }
    assert!(both.fitted() > 12);
}

#[test]
#[ignore = "it runs for FUZZ_SECONDS"]
fn both_paths_agree_on_new_seeds() {
    let time = Duration::from_secs(std::env::var("FUZZ_SECONDS").unwrap().parse().unwrap());
    let (start, mut records, mut fitted) = (Instant::now(), 0, 0);
    while start.elapsed() < time {
        let seed = fastrand::u64(..);
        fitted +=
            std::panic::catch_unwind(|| compare(seed)).unwrap_or_else(|_| panic!("with the seed {seed}"));
        records += RECORDS;
    }
    println!("no finding in at most {records} records, of which {fitted} fitted a shape");
}
