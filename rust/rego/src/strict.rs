//! Entrypoints for which a built-in's error is an error. Elsewhere it only leaves its expression undefined.

use std::cell::Cell;

use regorus::Value;
use tidegate_engine::rego::{Answer, Entrypoint, Input};

thread_local! {
    /// The first built-in that failed. Regorus swallows errors inside functions, so they cannot carry this.
    static FAILED: Cell<Option<&'static str>> = const { Cell::new(None) };
}

pub struct Strict(pub Box<dyn Entrypoint>);

/// Takes note of a call that gave no value.
pub fn undefined(builtin: &'static str, arguments: &[Value]) {
    let is_answer = match (builtin, arguments) {
        ("uuid.parse", [Value::String(_)]) | ("max" | "min", [Value::Array(_) | Value::Set(_)]) => true,
        _ => matches!(builtin, "json.patch" | "internal.iterable"),
    };
    if !is_answer {
        FAILED.set(FAILED.get().or(Some(builtin)));
    }
}

impl Entrypoint for Strict {
    fn may_read(&self, member: &str) -> bool {
        self.0.may_read(member)
    }

    fn ask(&self, input: Input<'_>) -> Result<Answer, String> {
        FAILED.set(None);
        let answer = self.0.ask(input)?;
        FAILED.take().map_or(Ok(answer), |builtin| Err(format!("the built-in \"{builtin}\" failed")))
    }
}
