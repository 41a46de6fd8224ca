//! Rego source, evaluated by Regorus.

mod calls;
mod edit;
mod negation;
mod quick;
mod reach;
mod syntax;
mod walk;

use std::num::{NonZeroU32, NonZeroUsize};
use std::sync::{Arc, LazyLock};

use regex::Regex;
use regorus::unstable::{Module, Ref};
use regorus::utils::limits::ExecutionTimerConfig;
use regorus::{Engine, PolicyLengthConfig, Value};
use serde::Deserialize;
use tidegate_engine::rego::{Answer, Entrypoint, Input};

use crate::builtins::{self, Builtin};
use crate::input::Reads;
use crate::pool::Pool;
use crate::{LoadError, limits};
use quick::Quick;

#[derive(Deserialize)]
pub struct SourceFile {
    pub name: String,
    pub text: String,
}

pub struct Sources {
    engine: Engine,
    rules: Vec<reach::RuleUses>,
}

pub struct SourceEntrypoint {
    sources: Arc<Sources>,
    prepared: Engine,
    idle: Pool<Engine>,
    rule: String,
    reads: Reads,
    quick: Option<Quick>,
}

fn new_engine() -> Engine {
    let mut engine = Engine::new();
    // The size of a bundle is limited where it is read.
    engine.set_policy_length_config(PolicyLengthConfig {
        max_col: NonZeroU32::MAX,
        max_file_bytes: NonZeroUsize::MAX,
        max_lines: NonZeroUsize::MAX,
    });
    engine
}

/// Regorus gives its errors as text: the place, the quoted line, then the message.
fn locate(error: &anyhow::Error) -> LoadError {
    static LOCATED: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(r"(?s)--> ([^\n]*):(\d+):\d+\n.*?\nerror: ([^\n]*)").ok());
    let text = error.to_string();
    let found = LOCATED.as_ref().and_then(|located| located.captures_iter(&text).last());
    match found.map(|found| found.extract()) {
        Some((_, [file, line, message])) => LoadError {
            place: Some((file.into(), line.parse().unwrap_or(0))),
            ..LoadError::new(message.replace(syntax::KEYWORD_PREFIX, ""))
        },
        None => LoadError::new(text.trim()),
    }
}

/// Regorus would accept these imports, and then misread what they allow.
fn refuse_new_keywords(module: &Module) -> Result<(), LoadError> {
    let is_new = |path: &[String]| matches!(path, [root, _, word] if root == "future" && matches!(word.as_str(), "not" | "and" | "or"));
    match module.imports.iter().find(|import| is_new(&walk::leading_names(&import.refr))) {
        Some(import) => Err(reach::at(&import.span, "this keyword is supported only in Wasm bundles")),
        None => Ok(()),
    }
}

fn parse(name: &str, text: &str, v0: bool) -> Result<Ref<Module>, LoadError> {
    let mut trial = new_engine();
    trial.set_rego_v0(v0);
    trial.add_policy(name.into(), text.into()).map_err(|error| locate(&error))?;
    trial.get_modules().first().cloned().ok_or_else(|| LoadError::new("the file is empty"))
}

/// Adds a file in whichever version of Rego it parses as. No text parses as both with different meanings.
fn add_file(engine: &mut Engine, SourceFile { name, text }: &SourceFile) -> Result<(), LoadError> {
    let (mut text, only_v1) = syntax::rewrite(text).map_err(|line| LoadError {
        place: Some((name.clone(), line)),
        ..LoadError::new("a template string is not closed, or nests too deeply")
    })?;
    let (v0, mut module) = match parse(name, &text, false) {
        Ok(module) => (false, module),
        Err(as_v1) if only_v1 => return Err(as_v1),
        // The version that read further is the one that was meant.
        Err(as_v1) => (
            true,
            parse(name, &text, true)
                .map_err(|as_v0| if as_v0.place > as_v1.place { as_v0 } else { as_v1 })?,
        ),
    };
    refuse_new_keywords(&module)?;
    while let edits = negation::edits(&text, &module)
        && !edits.is_empty()
    {
        text = edit::apply(&text, edits);
        module = parse(name, &text, v0)?;
    }
    engine.set_rego_v0(v0);
    let text = edit::apply(&text, calls::edits(&text, &module));
    engine.add_policy(name.clone(), text).map(drop).map_err(|error| locate(&error))
}

impl Sources {
    pub fn parse(files: Vec<SourceFile>, data: &str) -> Result<Self, LoadError> {
        let mut engine = new_engine();
        engine.set_strict_builtin_errors(false);
        // Gathered and thrown away, because what a policy prints could be a record's contents.
        engine.set_gather_prints(true);
        engine.set_execution_timer_config(ExecutionTimerConfig {
            limit: limits::TIME,
            check_interval: NonZeroU32::MIN.saturating_add(63),
        });
        files.iter().try_for_each(|file| add_file(&mut engine, file))?;
        for own @ (name, arity, _) in builtins::own() {
            for name in [name.into(), format!("{}{name}", calls::OPERATOR_PREFIX)] {
                let call = move |arguments: Vec<Value>| Builtin::Own(own).call(&arguments);
                engine.add_extension(name, arity, Box::new(call)).map_err(|error| locate(&error))?;
            }
        }
        engine.add_data_json(data).map_err(|error| locate(&error))?;
        let rules = engine.get_modules().iter().flat_map(|module| reach::uses(module)).collect();
        Ok(Self { engine, rules })
    }

    pub fn entrypoint(self: &Arc<Self>, name: &str, strict: bool) -> Result<SourceEntrypoint, LoadError> {
        let path: Vec<String> = ["data"].into_iter().chain(name.split('/')).map(String::from).collect();
        let documents = || self.rules.iter().filter(|rule| rule.arity.is_none());
        if !documents()
            .any(|rule| rule.path.starts_with(&path) || (!rule.exact && path.starts_with(&rule.path)))
        {
            let known: Vec<_> =
                documents().map(|rule| rule.path.get(1..).unwrap_or_default().join("/")).collect();
            return Err(LoadError::no_entrypoint(name, known.iter().map(String::as_str), "rule"));
        }
        let reads = reach::follow(&self.rules, &path)?;
        let mut prepared = self.engine.clone();
        let data = prepared.get_data();
        // Which built-in fails first depends on the order that Regorus gives the statements.
        let quick = Quick::of(prepared.get_modules(), &self.rules, &data, &path).filter(|_| !strict);
        if strict {
            // Only through an extension is the failure of one of Regorus's built-ins seen.
            for name in builtins::names() {
                if let Ok(builtin @ Builtin::Library(_, (_, arity))) = builtins::find(name)
                    && builtin.is_plain()
                {
                    let call = Box::new(move |arguments: Vec<Value>| builtin.call(&arguments));
                    prepared.add_extension(name.into(), arity, call).map_err(|error| locate(&error))?;
                }
            }
        }
        let mut named = self.rules.iter().filter(|rule| reach::overlap(&rule.path, &path));
        let is_word = |name: &String| name.chars().all(|each| each.is_ascii_alphanumeric() || each == '_');
        let rule = if named.all(|rule| rule.exact && rule.path == path) && path.iter().all(is_word) {
            path.join(".")
        } else {
            // Regorus asks rules only, so a package or a part of a rule gets one.
            let steps: String =
                name.split('/').map(|step| format!("[{}]", serde_json::Value::from(step))).collect();
            let text = format!("package __entrypoint\nresult := data{steps}");
            add_file(&mut prepared, &SourceFile { name: name.into(), text })?;
            "data.__entrypoint.result".into()
        };
        prepared.compile_with_entrypoint(&rule.as_str().into()).map_err(|error| locate(&error))?;
        Ok(SourceEntrypoint {
            sources: self.clone(),
            idle: Pool::of(prepared.clone()),
            prepared,
            rule,
            reads,
            quick,
        })
    }
}

fn answer(value: Value) -> anyhow::Result<Answer> {
    match value {
        Value::Undefined => Ok(Answer::Undefined),
        Value::Bool(flag) => Ok(Answer::Bool(flag)),
        other => other.to_json_str_compact().map(Answer::Json),
    }
}

impl SourceEntrypoint {
    fn evaluate(&self, input: Value) -> anyhow::Result<Answer> {
        if let Some(quick) = &self.quick
            && let Some(answer) =
                limits::contained(|| quick.evaluate(&mut vec![input.clone()]).map(answer).transpose())?
        {
            return Ok(answer);
        }
        let mut engine = self.idle.take().unwrap_or_else(|| Box::new(self.prepared.clone()));
        engine.set_input(input);
        let answer = limits::contained(|| answer(engine.eval_rule(self.rule.clone())?))?;
        engine.take_prints()?;
        // Only after a success: an error can leave it halfway through a `with`.
        self.idle.give_back(engine);
        Ok(answer)
    }

    /// Regorus's own message can quote values, so only its kind and place are kept.
    fn describe(&self, error: &anyhow::Error) -> String {
        if let Some(limit) = limits::passed(error) {
            return limit.into();
        }
        let (LoadError { place, .. }, text) = (locate(error), error.to_string());
        let conflict = ["conflict", "multiple", limits::CONFLICT].iter().any(|word| text.contains(word));
        let cause = if conflict { limits::CONFLICT } else { "the evaluation failed" };
        match place.filter(|(file, _)| self.sources.rules.iter().any(|rule| rule.is_in(file))) {
            Some((file, line)) => format!("{cause}, at {file}:{line}"),
            None => cause.into(),
        }
    }
}

impl Entrypoint for SourceEntrypoint {
    fn may_read(&self, member: &str) -> bool {
        self.reads.member(member).is_some()
    }

    fn ask(&self, input: Input<'_>) -> Result<Answer, String> {
        let attempt = || limits::with_stack(|| self.evaluate(self.reads.to_value(input)));
        // A paused process or another thread's evaluation can use a limit up, so it takes two to blame the record.
        (attempt().or_else(|error| if limits::passed(&error).is_some() { attempt() } else { Err(error) }))
            .map_err(|error| self.describe(&error))
    }
}
