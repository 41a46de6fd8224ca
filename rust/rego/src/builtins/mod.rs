//! The built-in functions of both evaluators: Regorus's, and ours where it has none or answers unlike OPA.

mod collections;
mod crypto;
mod format;
mod glob;
mod net;
mod operators;
mod quantities;
mod regex;
mod schemas;
mod text;
mod urlquery;

use std::sync::LazyLock;

use regorus::Value;
use regorus::unstable::{BUILTINS, BuiltinFcn, Expr, Ref, Source, Span, must_cache};

use crate::{limits, strict};

/// Why a built-in gave no value.
pub enum Failure {
    /// As OPA has it for arguments that a built-in cannot take.
    Undefined,
    /// The evaluation ends. But for a limit, its words are our own and safe to show.
    Fatal(anyhow::Error),
}

impl From<anyhow::Error> for Failure {
    fn from(error: anyhow::Error) -> Self {
        if limits::passed(&error).is_some() { Self::Fatal(error) } else { Self::Undefined }
    }
}

type Outcome<T = Value> = Result<T, Failure>;
type Own = (&'static str, u8, fn(&[Value]) -> Outcome);

#[derive(Clone, Copy)]
pub enum Builtin {
    Own(Own),
    Library(&'static str, BuiltinFcn),
}

pub fn own() -> impl Iterator<Item = Own> {
    let all = [
        collections::ALL,
        crypto::ALL,
        format::ALL,
        glob::ALL,
        net::ALL,
        operators::ALL,
        quantities::ALL,
        regex::ALL,
        schemas::ALL,
        text::ALL,
        urlquery::ALL,
    ];
    all.into_iter().flatten().copied()
}

pub fn names() -> impl Iterator<Item = &'static str> {
    own().map(|(name, ..)| name).chain(BUILTINS.keys().copied())
}

/// An error says why a policy that calls it is refused.
pub fn find(name: &str) -> Result<Builtin, String> {
    if matches!(name, "http.send" | "net.lookup_ip_addr") {
        return Err(format!("the built-in \"{name}\" needs the network, which policies cannot use"));
    }
    // Regorus's `yaml.marshal` quotes unlike OPA's.
    let library = || {
        let (name, function) = BUILTINS.get_key_value(name).filter(|_| name != "yaml.marshal")?;
        Some(Builtin::Library(name, *function))
    };
    (own().find(|(known, ..)| *known == name).map(Builtin::Own).or_else(library))
        .ok_or_else(|| format!("there is no function or supported built-in \"{name}\""))
}

impl Builtin {
    pub fn arity(self) -> usize {
        let (Self::Own((_, arity, _)) | Self::Library(_, (_, arity))) = self;
        arity.into()
    }

    /// Regorus runs `walk` and `trace` in its own way, and keeps the time and random values for an evaluation.
    pub fn is_plain(self) -> bool {
        !matches!(self, Self::Library(name, _) if matches!(name, "walk" | "trace") || must_cache(name).is_some())
    }

    pub fn call(self, arguments: &[Value]) -> anyhow::Result<Value> {
        let (name, outcome) = match self {
            Self::Own((name, _, function)) => (name, function(arguments)),
            Self::Library(name, function) => (name, call_library(function, arguments)),
        };
        match outcome {
            Ok(Value::Undefined) | Err(Failure::Undefined) => {
                strict::undefined(name, arguments);
                Ok(Value::Undefined)
            }
            Ok(value) => Ok(value),
            Err(Failure::Fatal(error)) => Err(error),
        }
    }
}

fn call_library((function, _): BuiltinFcn, arguments: &[Value]) -> Outcome {
    /// Regorus wants the expression of each argument, for error messages that we discard.
    static PLACEHOLDERS: LazyLock<Vec<Ref<Expr>>> = LazyLock::new(|| {
        let source = Source::from_contents(String::new(), "_".into());
        let span = source.map(|source| Span { source, line: 1, col: 1, start: 0, end: 1 });
        let null = span.map(|span| Ref::new(Expr::Null { span, value: Value::Null, eidx: 0 }));
        null.map(|null| vec![null; 8]).unwrap_or_default()
    });
    let (first, expressions) = defined(PLACEHOLDERS.first().zip(PLACEHOLDERS.get(..arguments.len())))?;
    Ok(function(first.span(), expressions, arguments, false)?)
}

fn library(name: &str, arguments: &[Value]) -> Outcome {
    call_library(*defined(BUILTINS.get(name))?, arguments)
}

fn defined<T>(value: Option<T>) -> Outcome<T> {
    value.ok_or(Failure::Undefined)
}

fn values<const N: usize>(arguments: &[Value]) -> Outcome<&[Value; N]> {
    defined(arguments.first_chunk())
}

fn string(value: &Value) -> Outcome<&str> {
    if let Value::String(text) = value { Ok(text) } else { Err(Failure::Undefined) }
}

/// The first `N` arguments, which must be strings.
fn strings<const N: usize>(arguments: &[Value]) -> Outcome<[&str; N]> {
    let mut texts = [""; N];
    for (text, argument) in texts.iter_mut().zip(values::<N>(arguments)?) {
        *text = string(argument)?;
    }
    Ok(texts)
}

/// The elements of an array or a set.
fn elements(collection: &Value) -> Outcome<Vec<&Value>> {
    match collection {
        Value::Array(array) => Ok(array.iter().collect()),
        Value::Set(set) => Ok(set.iter_sorted().collect()),
        _ => Err(Failure::Undefined),
    }
}

/// What `some key, value in collection` goes through.
fn entries(collection: &Value) -> Vec<(Value, &Value)> {
    match collection {
        Value::Array(array) => array.iter().enumerate().map(|(at, each)| (at.into(), each)).collect(),
        Value::Set(set) => set.iter().map(|each| (each.clone(), each)).collect(),
        Value::Object(object) => object.iter().map(|(key, each)| (key.clone(), each)).collect(),
        _ => Vec::new(),
    }
}
