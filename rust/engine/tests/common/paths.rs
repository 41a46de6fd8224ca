//! One set of policies on two paths: with shapes, and with the reference alone.
#![allow(dead_code, reason = "each test uses a part")]

use std::ops::ControlFlow;
use std::sync::Arc;

use bumpalo::Bump;
use serde_json::{Value, json};
use tidegate_engine::document::{Document, WriterSchema};
use tidegate_engine::engine::Engine;
use tidegate_engine::plan::{Explain, Plan, Scratch};
use tidegate_engine::record::Record;
use tidegate_engine::schema::Resolver;
use tidegate_engine::spec::RegoSpec;
use tidegate_engine::stages;
use tidegate_engine::verdict::{Change, Verdict};

pub struct Both {
    paths: [(Arc<Plan>, Scratch); 2],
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
            let plan = engine.plan(serde_json::from_value(plan).unwrap(), [schema, None]).unwrap();
            (Arc::new(plan), Scratch::default())
        });
        paths[1].1.shapes.is_off = true;
        Ok(Self { paths, spec, reader: None })
    }

    pub fn judge(&mut self, value: &[u8]) -> Verdict {
        self.judge_all(&[value]).remove(0)
    }

    /// Panics unless both give the same verdicts, bytes and counts.
    pub fn judge_all(&mut self, values: &[impl AsRef<[u8]>]) -> Vec<Verdict> {
        let [shaped, reference] = self.paths.each_mut().map(|(plan, scratch)| {
            let mut all = Vec::new();
            let records = values
                .iter()
                .map(|it| (&*plan, &None, Record { value: Some(it.as_ref()), ..Record::default() }));
            stages::for_each(
                records,
                |record, _| record,
                scratch,
                |pending, scratch| {
                    let mut verdict = Verdict::default();
                    scratch.output.clear();
                    pending.judge(Explain::All, scratch, &mut verdict);
                    let bytes = verdict.value.of(pending.record.value, &scratch.output);
                    let mut output = bytes.map(|it| it.escape_ascii().to_string());
                    if let (Some(reader), Some(bytes), Change::To(_)) = (&self.reader, bytes, &verdict.value)
                    {
                        let arena = Bump::new();
                        let document =
                            Document::with_schema(reader, bytes, None, &arena, Vec::new()).unwrap();
                        (output, verdict.value) =
                            (Some(json!(document.root()).to_string()), Change::To(0..0));
                    }
                    all.push((verdict, output, scratch.mask_results.clone()));
                    ControlFlow::Continue(())
                },
            );
            assert_eq!(all.len(), values.len());
            all
        });
        for ((own, expected), value) in shaped.iter().zip(&reference).zip(values) {
            let value = value.as_ref().escape_ascii();
            assert_eq!(own, expected, "of {value} under {}", self.spec);
            assert!(!own.0.obstacles.iter().any(|it| it.contains("a bug")), "{value}");
        }
        shaped.into_iter().map(|(verdict, ..)| verdict).collect()
    }

    pub fn fitted(&self) -> u64 {
        self.paths[0].1.shapes.fitted
    }
}
