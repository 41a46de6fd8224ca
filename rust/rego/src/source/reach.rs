//! What an entrypoint depends on: its rules, the built-ins that they call, and the input that they read.

use std::collections::{HashMap, HashSet};

use regorus::unstable::{Expr, Module, Ref, Rule, Span};

use super::calls::OPERATOR_PREFIX;
use super::syntax::KEYWORD_PREFIX;
use super::walk::{self, Node};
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
    computed_parameter: bool,
    /// Regorus leaves out the empty objects above `default a.b.f(_)`.
    loses_parents: bool,
    references: Vec<Reference>,
    calls: Vec<Call>,
}

impl RuleUses {
    pub fn is_in(&self, file: &str) -> bool {
        self.span.source.file() == file
    }
}

struct Reference {
    /// From `data` or `input` on.
    path: Path,
    /// No variable of the rule has that name.
    certain: bool,
}

struct Call {
    written: String,
    path: Path,
    arguments: usize,
    span: Span,
}

pub fn at(span: &Span, message: impl Into<String>) -> LoadError {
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
        let (declared, mut references, mut calls) = (walk::declared(rule), Vec::new(), Vec::new());
        walk::rule(rule, &mut |node| {
            let Node::Expression(expression) = node else { return true };
            if let Expr::Call { fcn, params, span, .. } = expression {
                let names = walk::leading_names(fcn);
                let (written, path) = (names.join("."), resolve(&names));
                calls.push(Call { written, path, arguments: params.len(), span: span.clone() });
            }
            let Some(names) = walk::names(expression) else { return true };
            let certain = !names.first().is_some_and(|root| declared.contains(root));
            references.push(Reference { path: resolve(&names), certain });
            false
        });
        let (head, parameters) = (walk::head(rule), walk::parameters(rule));
        let is_call = |each: &Ref<Expr>| matches!(**each, Expr::Call { .. });
        RuleUses {
            path: [package.clone(), walk::leading_names(head)].concat(),
            exact: walk::names(head).is_some(),
            arity: parameters.map(<[_]>::len),
            computed_parameter: parameters.unwrap_or_default().iter().any(is_call),
            loses_parents: matches!(rule, Rule::Default { args, .. } if !args.is_empty())
                && walk::leading_names(head).len() > 1,
            span: rule.span().clone(),
            references,
            calls,
        }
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
        refuse_merged(rules, path)?;
        for (rule, reached) in rules.iter().zip(&mut reached) {
            refuse_renamed(rule, path)?;
            if rule.loses_parents && rule.path.len() > path.len() && rule.path.starts_with(path) {
                return Err(at(&rule.span, "the objects that hold a default function cannot be read"));
            }
            if !overlap(&rule.path, path) || std::mem::replace(reached, true) {
                continue;
            }
            if rule.computed_parameter {
                return Err(at(
                    &rule.span,
                    "a call or template string as a function's parameter is not supported",
                ));
            }
            pending.extend(rule.references.iter().map(|reference| reference.path.as_slice()));
            for call in &rule.calls {
                check(call, rules)?;
                pending.push(&call.path);
            }
        }
    }
    refuse_recursion(
        rules.iter().zip(reached).filter_map(|(rule, reached)| reached.then_some(rule)).collect(),
    )?;
    Ok(reads)
}

/// Takes away the rules that need none of those that are left, then those that none needs. The rest are in a cycle.
fn refuse_recursion(rules: Vec<&RuleUses>) -> Result<(), LoadError> {
    let needs = |rule: &RuleUses, other: &RuleUses| match other.arity {
        Some(_) => rule.calls.iter().any(|call| call.path == other.path),
        None => {
            rule.references.iter().any(|reference| reference.certain && overlap(&reference.path, &other.path))
        }
    };
    let mut edges = Vec::new();
    for (from, rule) in rules.iter().enumerate() {
        edges.extend(
            rules.iter().enumerate().filter(|(_, other)| needs(rule, other)).map(|(to, _)| (from, to)),
        );
    }
    loop {
        let (needing, needed): (HashSet<_>, HashSet<_>) = edges.iter().copied().unzip();
        if edges.extract_if(.., |(from, to)| !needed.contains(from) || !needing.contains(to)).count() == 0 {
            let rule = edges.first().and_then(|(from, _)| rules.get(*from));
            return rule.map_or(Ok(()), |rule| Err(at(&rule.span, "this rule is recursive")));
        }
    }
}

/// With `p[q].r` beside `p.b.r`, Regorus would answer a reference to `p.b.r` from the second alone.
fn refuse_merged(rules: &[RuleUses], path: &[String]) -> Result<(), LoadError> {
    let above: Vec<_> = rules.iter().filter(|rule| path.starts_with(&rule.path)).collect();
    match above.iter().find(|rule| above.iter().any(|other| other.path.len() > rule.path.len())) {
        Some(rule) => {
            Err(at(&rule.span, "a part of this rule that another rule also defines cannot be used by itself"))
        }
        None => Ok(()),
    }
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
