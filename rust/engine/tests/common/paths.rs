//! One set of policies on two paths: with shapes, and with the reference alone.
#![allow(dead_code, reason = "each test uses a part")]

use std::sync::Arc;

use bumpalo::Bump;
use serde_json::{Value, json};
use tidegate_engine::document::{Document, WriterSchema};
use tidegate_engine::engine::Engine;
use tidegate_engine::plan::{Explain, Plan, Scratch};
use tidegate_engine::record::Record;
use tidegate_engine::schema::Resolver;
use tidegate_engine::spec::RegoSpec;
use tidegate_engine::verdict::{Change, Verdict};

pub struct Both {
    paths: [(Plan, Scratch); 2],
    spec: Value,
    /// Two Protobuf writers may order fields in their own ways, so their bytes are compared as this reads them.
    pub reader: Option<Arc<WriterSchema>>,
}

pub fn no_files() -> Resolver {
    Arc::new(|_| Err("no files".into()))
}

impl Both {
    /// Each rule has a policy of its own that marks, or that blocks if the rule has a message.
    pub fn new(
        rules: &[Value],
        masking: &[Value],
        schemas: [Option<Arc<WriterSchema>>; 2],
        resolver: &Resolver,
    ) -> Result<Self, String> {
        let named = |all: &[Value]| -> Vec<Value> {
            let mut all = all.to_vec();
            all.iter_mut()
                .enumerate()
                .for_each(|(position, each)| each["name"] = format!("n{position}").into());
            all
        };
        let names = |all: &[Value]| -> Vec<Value> { all.iter().map(|each| each["name"].clone()).collect() };
        let (rules, masking) = (named(rules), named(masking));
        let policy = |rule: &Value| {
            let (name, block) = (&rule["name"], rule["message"].is_string());
            json!({"name": name, "rules": [name], "report": true, "mark": true, "block": block})
        };
        let policies: Vec<_> = rules.iter().map(policy).collect();
        let spec = json!({"rules": rules, "policies": policies, "masking": masking});
        let engine =
            Engine::compile(serde_json::from_value(spec.clone()).unwrap(), RegoSpec::default(), resolver)
                .or(Err("it does not compile"))?;
        let mut paths = schemas.map(|schema| {
            let plan = json!({
                "policies": names(&rules), "masking": names(&masking), "keep_marks": false,
                "format": if schema.is_some() { "auto" } else { "json" }, "key_format": "auto",
            });
            (engine.plan(serde_json::from_value(plan).unwrap(), [schema, None]).unwrap(), Scratch::default())
        });
        paths[1].1.shapes.is_off = true;
        Ok(Self { paths, spec, reader: None })
    }

    /// Panics unless both give the same verdict, bytes and counts.
    pub fn judge(&mut self, value: &[u8]) -> Verdict {
        let record = Record { value: Some(value), ..Record::default() };
        let [shaped, reference] = self.paths.each_mut().map(|(plan, scratch)| {
            scratch.output.clear();
            let mut verdict = plan.evaluate(&record, &None, Explain::All, scratch);
            let mut output =
                verdict.value.of(record.value, &scratch.output).map(|it| it.escape_ascii().to_string());
            if let (Some(reader), Change::To(range)) = (&self.reader, verdict.value.clone()) {
                let arena = Bump::new();
                let document =
                    Document::with_schema(reader, &scratch.output[range], None, &arena, Vec::new()).unwrap();
                (output, verdict.value) = (Some(json!(document.root()).to_string()), Change::To(0..0));
            }
            (verdict, output, scratch.mask_results.clone())
        });
        assert_eq!(shaped, reference, "of {} under {}", value.escape_ascii(), self.spec);
        assert!(!shaped.0.obstacles.iter().any(|it| it.contains("a bug")), "{}", value.escape_ascii());
        shaped.0
    }

    pub fn fitted(&self) -> u64 {
        self.paths[0].1.shapes.fitted
    }
}
