//! What an entrypoint depends on: its rules, the built-ins that they call, and the input that they read.

use std::collections::HashMap;

use regorus::unstable::{Expr, Module, Rule, RuleHead, Span};

use super::arithmetic::OPERATOR_PREFIX;
use super::syntax::KEYWORD_PREFIX;
use super::walk;
use crate::input::Reads;
use crate::{LoadError, builtins};

type Path = Vec<String>;

pub struct RuleUses {
    /// From `data` on, up to the first step that is not a name.
    pub path: Path,
    /// The path is its whole name.
    pub exact: bool,
    pub arity: Option<usize>,
    span: Span,
    /// Each from `data` or `input` on.
    references: Vec<Path>,
    calls: Vec<Call>,
}

impl RuleUses {
    pub fn is_in(&self, file: &str) -> bool {
        self.span.source.file() == file
    }
}

struct Call {
    written: String,
    path: Path,
    arguments: usize,
    span: Span,
}

fn at(span: &Span, message: impl Into<String>) -> LoadError {
    LoadError { place: Some((span.source.file().clone(), span.line)), ..LoadError::new(message) }
}

pub fn overlap(one: &[String], other: &[String]) -> bool {
    one.iter().zip(other).all(|(one, other)| one == other)
}

pub fn uses(module: &Module) -> Vec<RuleUses> {
    let package = [vec!["data".into()], walk::leading_names(&module.package.refr)].concat();
    let mut roots: HashMap<String, Path> =
        ["data", "input"].map(|root| (root.into(), vec![root.into()])).into();
    for import in &module.imports {
        let path = walk::leading_names(&import.refr);
        if let (Some("data" | "input"), Some(last)) = (path.first().map(String::as_str), path.last()) {
            roots.insert(import.r#as.as_ref().map_or(last.as_str(), Span::text).into(), path.clone());
        }
    }
    // A local variable passes for a rule of its name, which at worst adds a dependency.
    let resolve = |names: &[String]| match names
        .split_first()
        .and_then(|(root, rest)| Some((roots.get(root)?, rest)))
    {
        Some((root, rest)) => [root, rest].concat(),
        None => [&package, names].concat(),
    };
    let of_rule = |rule: &Rule| {
        let (mut references, mut calls) = (Vec::new(), Vec::new());
        walk::rule(rule, &mut |expression| {
            if let Expr::Call { fcn, params, span, .. } = expression {
                let names = walk::leading_names(fcn);
                let (written, path) = (names.join("."), resolve(&names));
                calls.push(Call { written, path, arguments: params.len(), span: span.clone() });
            }
            walk::names(expression).map(|names| references.push(resolve(&names))).is_none()
        });
        let arity = match rule {
            Rule::Spec { head: RuleHead::Func { args, .. }, .. } => Some(args.len()),
            Rule::Default { args, .. } if !args.is_empty() => Some(args.len()),
            _ => None,
        };
        let head = walk::head(rule);
        let (path, exact) =
            ([package.clone(), walk::leading_names(head)].concat(), walk::names(head).is_some());
        RuleUses { path, exact, arity, span: rule.span().clone(), references, calls }
    };
    module.policy.iter().map(|rule| of_rule(rule)).collect()
}

/// Refuses what the entrypoint needs and cannot have. Rules that it never reaches may call anything.
pub fn follow(rules: &[RuleUses], entrypoint: &[String]) -> Result<Reads, LoadError> {
    let (mut reads, mut reached, mut pending) =
        (Reads::default(), vec![false; rules.len()], vec![entrypoint]);
    while let Some(path) = pending.pop() {
        if let Some((root, below)) = path.split_first()
            && root == "input"
        {
            reads.add(below, true);
        }
        for (rule, reached) in rules.iter().zip(&mut reached) {
            refuse_renamed(rule, path)?;
            if !overlap(&rule.path, path) || std::mem::replace(reached, true) {
                continue;
            }
            pending.extend(rule.references.iter().map(Vec::as_slice));
            for call in &rule.calls {
                check(call, rules)?;
                pending.push(&call.path);
            }
        }
    }
    Ok(reads)
}

/// A rule that starts with a keyword runs under another name, which must not be seen from outside its package.
fn refuse_renamed(rule: &RuleUses, path: &[String]) -> Result<(), LoadError> {
    let Some(renamed) = rule.path.iter().position(|name| name.starts_with(KEYWORD_PREFIX)) else {
        return Ok(());
    };
    let written: Path = rule.path.iter().map(|name| name.replace(KEYWORD_PREFIX, "")).collect();
    if overlap(&written, path) && path.get(renamed) != rule.path.get(renamed) {
        return Err(at(
            &rule.span,
            "a name that starts with a keyword can only be used by that name, in its package",
        ));
    }
    Ok(())
}

fn check(call: &Call, rules: &[RuleUses]) -> Result<(), LoadError> {
    let name = call.written.trim_start_matches(OPERATOR_PREFIX);
    let arity = match rules.iter().find(|rule| rule.path == call.path) {
        Some(rule) => rule.arity.unwrap_or(0),
        None if name == "print" => return Ok(()),
        None => {
            builtins::find(name).map_err(|why| at(&call.span, why).suggest(name, builtins::names()))?.arity()
        }
    };
    // One more argument takes the result.
    if call.arguments != arity && call.arguments != arity + 1 {
        return Err(at(&call.span, format!("\"{name}\" takes {arity} arguments, not {}", call.arguments)));
    }
    Ok(())
}
