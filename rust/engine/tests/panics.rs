//! A panic costs one record.
#![cfg(test)]

use std::sync::Arc;

use serde_json::json;
use tidegate_engine::engine::Engine;
use tidegate_engine::plan::{Explain, Scratch};
use tidegate_engine::record::Record;
use tidegate_engine::rego::{Answer, Entrypoint, Input, InputShape, Question, RegoPolicy};
use tidegate_engine::schema::Resolver;
use tidegate_engine::spec::RegoSpec;
use tidegate_engine::verdict::{Change, Outcome};

/// Stands in for a bug in a library.
struct PanicsOnTopicBad;

impl Entrypoint for PanicsOnTopicBad {
    fn may_read(&self, _: &str) -> bool {
        true
    }

    fn ask(&self, input: Input<'_>) -> Result<Answer, String> {
        assert!(!matches!(input, Input::Object([(_, Input::Text("bad")), ..])));
        Ok(Answer::Bool(false))
    }
}

#[test]
fn the_record_is_blocked_with_no_part_and_the_next_one_passes() {
    let filter = Question::new("filter", Box::new(PanicsOnTopicBad), InputShape::Record);
    let policy = RegoPolicy::new("p", Some(filter), None, None, None).unwrap();
    let rego = RegoSpec { policies: [("p".into(), Arc::new(policy))].into(), ..RegoSpec::default() };
    let resolver: Resolver = Arc::new(|_| Err(String::new()));
    let spec = serde_json::from_value(json!({"rules": [], "policies": [], "masking": []})).unwrap();
    let plan = json!({
        "policies": [], "masking": [], "rego": ["p"], "format": "json", "key_format": "auto", "keep_marks": false,
    });
    let engine = Engine::compile(spec, rego, &resolver).unwrap();
    let plan = Arc::new(engine.plan(serde_json::from_value(plan).unwrap(), [None, None]).unwrap());
    let mut scratch = Scratch::default();
    let [bad, good] = ["bad", "good"].map(|topic| {
        let record = Record { topic, key: Some(b"1"), value: Some(b"{}"), ..Record::default() };
        plan.evaluate(&record, &None, Explain::All, &mut scratch)
    });
    assert_eq!((bad.outcome, bad.key, bad.value), (Outcome::Block, Change::Null, Change::Null));
    assert_eq!((good.outcome, good.value), (Outcome::Forward, Change::Same));
}
