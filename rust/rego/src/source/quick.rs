//! The usual filter, with no interpreter: rules without loops, made of paths, comparisons and built-ins.
//!
//! Any other entrypoint, and any evaluation that fails, is left to Regorus, which stays the reference.

use std::collections::{BTreeSet, HashSet};

use regorus::Value;
use regorus::unstable::{AssignOp, BoolOp, Expr, Literal, Module, Query, Ref, Rule, RuleHead};

use super::calls::OPERATOR_PREFIX;
use super::reach::{RuleUses, overlap};
use super::walk;
use crate::builtins::{self, Builtin};

/// Regorus looks at its clock about once in so many steps, so no more than this may go without one.
const MAX_TERMS: usize = 128;

pub struct Quick {
    default: Value,
    definitions: Vec<Body>,
}

struct Body {
    statements: Vec<Statement>,
    result: Term,
}

enum Statement {
    Holds(Term),
    Fails(Term),
    /// Its value becomes the next variable.
    Binds(Term),
}

enum Term {
    Constant(Value),
    /// A variable by its position, and names below it. The first is `input`.
    Path(usize, Vec<Value>),
    Rule(Quick),
    Compare(BoolOp, Box<[Term; 2]>),
    Call(Builtin, Vec<Term>),
    /// Without a loop it has one element or none. A negation is rewritten as one.
    Comprehension(Box<Body>),
}

struct Compiler<'s> {
    rules: Vec<((&'s Module, &'s Rule), &'s RuleUses)>,
    data: &'s Value,
    terms: usize,
}

#[derive(Clone)]
struct Scope<'s> {
    package: &'s [String],
    /// Anywhere in the rule.
    declared: &'s HashSet<String>,
    variables: Vec<&'s str>,
}

impl Quick {
    /// `uses` has an entry for each rule of the modules, in their order. `path` starts at `data`.
    pub fn of(modules: &[Ref<Module>], uses: &[RuleUses], data: &Value, path: &[String]) -> Option<Self> {
        let rules = modules.iter().flat_map(|module| module.policy.iter().map(|rule| (&**module, &**rule)));
        Compiler { rules: rules.zip(uses).collect(), data, terms: 0 }.rule(path, 1)
    }

    /// `None` after a failure or a conflict.
    pub fn evaluate(&self, variables: &mut Vec<Value>) -> Option<Value> {
        let mut found = Value::Undefined;
        for definition in &self.definitions {
            match definition.evaluate(variables)? {
                Value::Undefined => {}
                value if found == Value::Undefined => found = value,
                value => (value == found).then_some(())?,
            }
        }
        Some(if found == Value::Undefined { self.default.clone() } else { found })
    }
}

impl Compiler<'_> {
    /// `depth` is how many variables there are where it is used.
    fn rule(&mut self, path: &[String], depth: usize) -> Option<Quick> {
        let mut stored = path.iter().skip(1).scan(self.data, |above, name| {
            let is_open = matches!(above, Value::Object(_) | Value::Undefined);
            *above = member(above, &name.as_str().into());
            Some(is_open.then_some(*above))
        });
        stored.try_fold(self.data, |_, below| below).filter(|own| **own == Value::Undefined)?;
        let named: Vec<_> = self.rules.iter().filter(|(_, it)| overlap(&it.path, path)).copied().collect();
        let (mut default, mut definitions) = (None, Vec::new());
        for &((module, rule), uses) in &named {
            let package = [vec!["data".into()], walk::leading_names(&module.package.refr)].concat();
            let has_aliases = module.imports.iter().any(|import| {
                !matches!(
                    walk::leading_names(&import.refr).first().map(String::as_str),
                    Some("rego" | "future")
                )
            });
            (uses.exact && uses.path == path && uses.arity.is_none() && !has_aliases).then_some(())?;
            let scope =
                Scope { package: &package, declared: &walk::declared(rule), variables: vec![""; depth] };
            match rule {
                Rule::Default { value, .. } if default.is_none() => default = Some(constant(value)?),
                Rule::Spec { head: RuleHead::Compr { assign, .. }, bodies, .. } => {
                    let query = match bodies.as_slice() {
                        [] => None,
                        [only] if only.assign.is_none() => Some(&*only.query),
                        _ => return None,
                    };
                    definitions.push(self.body(query, assign.as_ref().map(|it| &*it.value), scope)?);
                }
                _ => return None,
            }
        }
        (!named.is_empty()).then(|| Quick { default: default.unwrap_or(Value::Undefined), definitions })
    }

    fn body<'e>(
        &mut self,
        query: Option<&'e Query>,
        result: Option<&Expr>,
        mut scope: Scope<'e>,
    ) -> Option<Body> {
        let mut statements = Vec::new();
        for statement in query.iter().flat_map(|query| &query.stmts) {
            statements.push(match &statement.literal {
                _ if !statement.with_mods.is_empty() => return None,
                Literal::NotExpr { expr, .. } => Statement::Fails(self.term(expr, &scope)?),
                Literal::Expr { expr, .. } => match &**expr {
                    Expr::AssignExpr { op: AssignOp::ColEq, lhs, rhs, .. } => {
                        let (Expr::Var { span, .. }, value) = (&**lhs, self.term(rhs, &scope)?) else {
                            return None;
                        };
                        let is_taken = matches!(span.text(), "_" | "input" | "data");
                        (!is_taken && !scope.variables.contains(&span.text())).then_some(())?;
                        scope.variables.push(span.text());
                        Statement::Binds(value)
                    }
                    other => Statement::Holds(self.term(other, &scope)?),
                },
                _ => return None,
            });
        }
        let result = result.map_or(Some(Term::Constant(true.into())), |result| self.term(result, &scope))?;
        Some(Body { statements, result })
    }

    fn term(&mut self, expression: &Expr, scope: &Scope<'_>) -> Option<Term> {
        self.terms += 1;
        (self.terms <= MAX_TERMS).then_some(())?;
        Some(match expression {
            Expr::BoolExpr { op, lhs, rhs, .. } => {
                Term::Compare(op.clone(), [self.term(lhs, scope)?, self.term(rhs, scope)?].into())
            }
            Expr::Call { fcn, params, .. } => {
                let names = walk::names(fcn).filter(|names| self.is_free(names, scope))?;
                let builtin = builtins::find(names.join(".").trim_start_matches(OPERATOR_PREFIX)).ok()?;
                (builtin.is_plain() && builtin.arity() == params.len()).then_some(())?;
                Term::Call(builtin, params.iter().map(|each| self.term(each, scope)).collect::<Option<_>>()?)
            }
            Expr::ArrayCompr { term, query, .. } => {
                Term::Comprehension(self.body(Some(query), Some(term), scope.clone())?.into())
            }
            _ if let Some(names) = walk::names(expression) => {
                let (root, below) = names.split_first()?;
                let path =
                    |variable| Term::Path(variable, below.iter().map(|it| it.as_str().into()).collect());
                match scope.variables.iter().position(|name| name == root) {
                    Some(variable) => path(variable),
                    None if root == "input" => self.is_free(&names, scope).then(|| path(0))?,
                    None if root == "data" || !below.is_empty() || scope.declared.contains(root) => {
                        return None;
                    }
                    None => Term::Rule(self.rule(&[scope.package, &names].concat(), scope.variables.len())?),
                }
            }
            _ => Term::Constant(constant(expression)?),
        })
    }

    /// Whether the first of the names is no variable's and no rule's.
    fn is_free(&self, names: &[String], scope: &Scope<'_>) -> bool {
        let path: Vec<_> = scope.package.iter().chain(names.first()).cloned().collect();
        names.first().is_some_and(|root| !scope.declared.contains(root))
            && !self.rules.iter().any(|(_, rule)| overlap(&rule.path, &path))
    }
}

fn constant(expression: &Expr) -> Option<Value> {
    let all = |items: &[Ref<Expr>]| items.iter().map(|item| constant(item)).collect::<Option<Vec<_>>>();
    match expression {
        Expr::String { value, .. }
        | Expr::RawString { value, .. }
        | Expr::Number { value, .. }
        | Expr::Bool { value, .. }
        | Expr::Null { value, .. } => Some(value.clone()),
        Expr::Array { items, .. } => Some(all(items)?.into()),
        Expr::Set { items, .. } => Some(all(items)?.into_iter().collect::<BTreeSet<_>>().into()),
        _ => None,
    }
}

/// Undefined for what it lacks.
fn member<'v>(value: &'v Value, name: &Value) -> &'v Value {
    &value[name]
}

impl Body {
    fn evaluate(&self, variables: &mut Vec<Value>) -> Option<Value> {
        let (outer, mut holds) = (variables.len(), true);
        for statement in &self.statements {
            let (Statement::Holds(term) | Statement::Fails(term) | Statement::Binds(term)) = statement;
            let value = term.evaluate(variables)?;
            let is_true = !matches!(value, Value::Undefined | Value::Bool(false));
            match statement {
                Statement::Holds(_) => holds = is_true,
                Statement::Fails(_) => holds = !is_true,
                Statement::Binds(_) => {
                    holds = value != Value::Undefined;
                    variables.push(value);
                }
            }
            if !holds {
                break;
            }
        }
        let result = if holds { self.result.evaluate(variables)? } else { Value::Undefined };
        variables.truncate(outer);
        Some(result)
    }
}

impl Term {
    fn evaluate(&self, variables: &mut Vec<Value>) -> Option<Value> {
        Some(match self {
            Self::Constant(value) => value.clone(),
            Self::Path(variable, names) => names.iter().fold(variables.get(*variable)?, member).clone(),
            Self::Rule(rule) => rule.evaluate(variables)?,
            Self::Compare(comparison, operands) => {
                let [left, right] = &**operands;
                match (left.evaluate(variables)?, right.evaluate(variables)?) {
                    (Value::Undefined, _) | (_, Value::Undefined) => Value::Undefined,
                    (left, right) => Value::Bool(match comparison {
                        BoolOp::Eq => left == right,
                        BoolOp::Ne => left != right,
                        BoolOp::Lt => left < right,
                        BoolOp::Le => left <= right,
                        BoolOp::Gt => left > right,
                        BoolOp::Ge => left >= right,
                    }),
                }
            }
            Self::Call(builtin, arguments) => {
                let values = arguments.iter().map(|it| it.evaluate(variables)).collect::<Option<Vec<_>>>()?;
                if values.contains(&Value::Undefined) {
                    return Some(Value::Undefined);
                }
                let value = builtin.call(&values).ok()?;
                regorus::check_global_memory_limit().ok().map(|()| value)?
            }
            Self::Comprehension(body) => match body.evaluate(variables)? {
                Value::Undefined => Value::new_array(),
                element => vec![element].into(),
            },
        })
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use fastrand::Rng;
    use regorus::Value;

    use crate::source::{SourceFile, Sources};

    const VALUES: [&str; 12] =
        ["null", "true", "false", "0", "1", "1.0", "2.5", "\"\"", "\"a\"", "\"a\\tb\"", "[]", "[1, \"a\"]"];
    const NAMES: [&str; 9] =
        ["input.a", "input.b", "input.a.b", "input[\"b\"].a", "input", "x", "x.a", "y", "other"];

    fn term(rng: &mut Rng, depth: usize) -> String {
        match rng.usize(if depth == 0 { 0..5 } else { 0..12 }) {
            0 | 1 => rng.choice(VALUES).unwrap().into(),
            2..=4 => {
                let most = if rng.bool() { 5 } else { NAMES.len() };
                NAMES[rng.usize(..most)].into()
            }
            5..=7 => {
                let operator = rng.choice(["==", "!=", "<", "<=", ">", ">=", "+", "/", "in"]).unwrap();
                format!("({} {operator} {})", term(rng, depth - 1), term(rng, depth - 1))
            }
            8 => {
                format!("{}({})", rng.choice(["count", "is_string", "lower"]).unwrap(), term(rng, depth - 1))
            }
            9 => format!("regex.match(`^a`, {})", term(rng, depth - 1)),
            10 => format!("({} in {{1, \"a\", null}})", term(rng, depth - 1)),
            _ => format!("[{} | {}]", term(rng, 0), body(rng, depth - 1)),
        }
    }

    fn body(rng: &mut Rng, depth: usize) -> String {
        let statement = |_| {
            let start = rng.choice(["", "", "", "not ", "not ", "x := ", "y := "]).unwrap();
            format!("{start}{}", term(rng, depth))
        };
        (0..2).take(1 + depth % 2).map(statement).collect::<Vec<_>>().join("; ")
    }

    fn rule(rng: &mut Rng, name: &str) -> String {
        let depth = rng.usize(..4);
        match rng.usize(..8) {
            0 => format!("default {name} := {}\n", rng.choice(VALUES).unwrap()),
            1 => format!("{name} := {}\n", term(rng, 1)),
            2 => format!("{name} := {} if {{ {} }}\n", term(rng, 0), body(rng, depth)),
            _ => format!("{name} if {{ {} }}\n", body(rng, depth)),
        }
    }

    fn input(rng: &mut Rng, depth: usize) -> String {
        match rng.usize(..3) + depth {
            ..=1 => rng.choice(VALUES).unwrap().into(),
            _ => {
                let members =
                    ["a", "b"].map(|name| format!("\"{name}\": {}", input(rng, depth.saturating_sub(2))));
                format!("{{{}}}", members[..rng.usize(1..=2)].join(","))
            }
        }
    }

    #[test]
    fn it_gives_the_answers_of_regorus() {
        let (rng, mut defined) = (&mut Rng::with_seed(7), 0);
        for _ in 0..6000 {
            let mut text = String::from("package p\n");
            for name in ["filter", "other", "filter", "other"].into_iter().take(rng.usize(1..=4)) {
                text += &rule(rng, name);
            }
            let rare = ["count(_) := 7", "x := 1", "lower.a := 1", "filter.a := 1", "import input.a as y"];
            text += rare.get(rng.usize(..40)).unwrap_or(&"");
            let data = [r#"{"p": {"other": true}}"#, r#"{"p": 1}"#].get(rng.usize(..30)).unwrap_or(&"{}");
            let files = vec![SourceFile { name: "p.rego".into(), text: text.clone() }];
            let loaded =
                Sources::parse(files, data).and_then(|it| Arc::new(it).entrypoint("p/filter", false));
            let Ok(mut entrypoint) = loaded else { continue };
            let Some(quick) = entrypoint.quick.take() else { continue };
            for _ in 0..12 {
                let input = Value::from_json_str(&input(rng, 2)).unwrap();
                let Some(own) = quick.evaluate(&mut vec![input.clone()]) else { continue };
                defined += usize::from(own != Value::Undefined);
                let expected = entrypoint.evaluate(input.clone()).ok();
                assert_eq!(crate::source::answer(own).ok(), expected, "{text}\non {input} with {data}");
            }
        }
        assert!(defined > 5000, "only {defined} answers were defined");
    }
}
