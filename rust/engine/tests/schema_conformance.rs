//! The JSON Schema Test Suite's required cases, an outside suite, read through the index and through a shape.
#![cfg(test)]

mod common;
#[path = "common/paths.rs"]
mod paths;

use std::sync::Arc;

use bumpalo::Bump;
use serde_json::{Value, json};
use tidegate_engine::document::{Field, json};
use tidegate_engine::schema::{Resolver, Schema};

fn run(folder: &str, draft: &str, expected_cases: usize) {
    let Some(testdata) = common::testdata() else { return };
    let read = |path: &std::path::Path| -> Result<Value, String> {
        serde_json::from_slice(&std::fs::read(path).map_err(|error| error.to_string())?)
            .map_err(|error| error.to_string())
    };
    let remotes = testdata.join("json-schema/remotes");
    let resolver: Resolver =
        Arc::new(move |uri| read(&remotes.join(uri.trim_start_matches("http://localhost:1234/"))));
    let (mut cases, mut failures) = (0, Vec::new());
    for entry in std::fs::read_dir(testdata.join("json-schema").join(folder)).unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            continue;
        }
        for group in read(&path).unwrap().as_array_mut().unwrap() {
            if let Some(schema) = group["schema"].as_object_mut() {
                schema.entry("$schema").or_insert(draft.into());
            }
            let schema =
                Schema::compile(&group["schema"], "file:///policies/rule.yaml", false, resolver.clone())
                    .map_err(|error| error.message);
            let rule = json!({
                "type": "JsonSchema", "schema": group["schema"].to_string(),
                "base_uri": "file:///policies/rule.yaml", "assert_formats": false,
            });
            let mut both = paths::Both::new(&[rule], &[], [None, None], &resolver).unwrap();
            for case in group["tests"].as_array().unwrap() {
                let (text, arena, mut nodes) = (case["data"].to_string(), Bump::new(), Vec::new());
                json::decode(text.as_bytes(), &arena, &mut nodes).unwrap();
                let valid = schema.as_ref().map(|schema| schema.accepts(Field::root(&nodes)).unwrap());
                // The first time teaches the shape.
                for _ in 0..2 {
                    assert_eq!(both.judge(text.as_bytes()).violations.is_empty(), case["valid"], "{text}");
                }
                if valid.ok() != case["valid"].as_bool() {
                    failures.push(format!(
                        "{}: {} / {}: {valid:?}",
                        path.display(),
                        group["description"],
                        case["description"]
                    ));
                }
                cases += 1;
            }
        }
    }
    assert_eq!(failures, [""; 0]);
    assert_eq!(cases, expected_cases);
}

#[test]
fn draft_7() {
    run("draft7", "http://json-schema.org/draft-07/schema#", 927);
}

#[test]
fn draft_2020_12() {
    run("draft2020-12", "https://json-schema.org/draft/2020-12/schema", 1299);
}
