//! A syntax tree into the tree that is evaluated: names resolved, macros expanded, regexes built.

use std::collections::BTreeSet;
use std::ops::Range;

use bumpalo::Bump;

use super::Environment;
use super::budget::Budget;
use super::eval::{Expr, Item, Loop, LoopKind, Op};
use super::fault::Span;
use super::functions::{self, Function, Style};
use super::parser::{Call, Element, Form, Operator, Syntax};
use super::re2;
use super::value::{Literal, Type, Value};
use crate::diagnostic::Diagnostic;

const MACROS: [&str; 14] = [
    "has",
    "all",
    "exists",
    "exists_one",
    "existsOne",
    "map",
    "filter",
    "transformList",
    "transformMap",
    "optMap",
    "optFlatMap",
    "or",
    "orValue",
    "cel.bind",
];

pub struct Compiler<'s, 'e> {
    environment: &'e Environment<'e>,
    /// The variables of enclosing macros, each with whether it holds data from the record.
    locals: Vec<(&'s str, bool)>,
    /// Both only rise, so a difference says what one subtree holds.
    record_reads: usize,
    nodes: usize,
    pub slots: usize,
    pub used: Vec<bool>,
    pub calls_time_functions: bool,
    /// The dotted field paths that the expression selects from a variable.
    pub selections: BTreeSet<String>,
}

type Compiled<T> = Result<T, Diagnostic>;

impl<'s, 'e> Compiler<'s, 'e> {
    pub fn new(environment: &'e Environment<'e>) -> Self {
        let slots = environment.variables.len();
        Self {
            environment,
            locals: Vec::new(),
            record_reads: 0,
            nodes: 0,
            slots,
            used: vec![false; slots],
            calls_time_functions: false,
            selections: BTreeSet::new(),
        }
    }

    pub fn compile(&mut self, syntax: &Syntax<'s>) -> Compiled<Expr> {
        self.nodes += 1;
        Ok(Expr { op: self.op(syntax)?, span: span_of(&syntax.span) })
    }

    fn boxed(&mut self, syntax: &Syntax<'s>) -> Compiled<Box<Expr>> {
        self.compile(syntax).map(Box::new)
    }

    fn pair(&mut self, left: &Syntax<'s>, right: &Syntax<'s>) -> Compiled<Box<[Expr; 2]>> {
        Ok(Box::new([self.compile(left)?, self.compile(right)?]))
    }

    fn item(&mut self, element: &Element<'s>) -> Compiled<Item> {
        Ok(Item { value: self.compile(&element.value)?, optional: element.optional })
    }

    /// Also says whether what was compiled reads the record.
    fn tracking<T>(&mut self, compile: impl FnOnce(&mut Self) -> Compiled<T>) -> Compiled<(T, bool)> {
        let before = self.record_reads;
        Ok((compile(self)?, self.record_reads > before))
    }

    fn undeclared(&self, diagnostic: Diagnostic) -> Compiled<Op> {
        if self.environment.checked { Err(diagnostic) } else { Ok(Op::Undeclared) }
    }

    fn op(&mut self, syntax: &Syntax<'s>) -> Compiled<Op> {
        if let Some(op) = syntax.qualified_name().and_then(|(name, rooted)| self.resolve(&name, rooted)) {
            return Ok(op);
        }
        Ok(match &syntax.form {
            Form::Literal(literal) => Op::Literal(literal.clone()),
            Form::Name { name, .. } => {
                let known = self
                    .environment
                    .variables
                    .iter()
                    .copied()
                    .chain(self.locals.iter().map(|(name, _)| *name));
                let unknown = Diagnostic::at(syntax.span.clone(), format!("unknown variable \"{name}\""));
                self.undeclared(
                    unknown.hint(format!("a field of the record is value.{name}")).suggest(name, known),
                )?
            }
            Form::Select { target, field, optional } => {
                let target = self.boxed(target)?;
                let path = match &target.op {
                    Op::Slot(slot) if !optional => Some((*slot, Vec::new())),
                    Op::Path { slot, fields, .. } if !optional => Some((*slot, fields.to_vec())),
                    _ => None,
                };
                let select = Op::Select { target, field: (*field).into(), optional: *optional };
                let Some((slot, mut fields)) = path else { return Ok(select) };
                fields.push((*field).into());
                Op::Path {
                    slot,
                    fields: fields.into(),
                    stepwise: Box::new(Expr { op: select, span: span_of(&syntax.span) }),
                }
            }
            Form::Index { target, index, optional } => {
                Op::Index { operands: self.pair(target, index)?, optional: *optional }
            }
            Form::Call(call) => self.call(call)?,
            Form::List(elements) => {
                Op::List(elements.iter().map(|element| self.item(element)).collect::<Compiled<_>>()?)
            }
            Form::Map(entries) => Op::Map(
                entries
                    .iter()
                    .map(|(key, element)| Ok((self.compile(key)?, self.item(element)?)))
                    .collect::<Compiled<_>>()?,
            ),
            Form::Message { name, fields } => self.message(name, fields, syntax.span.clone())?,
            Form::Not(operand) => Op::Not(self.boxed(operand)?),
            Form::Negate(operand) => Op::Negate(self.boxed(operand)?),
            Form::Binary(operator, operands) => {
                let [left, right] = &**operands;
                if let (Operator::In, Some(set)) = (operator, string_set(right)) {
                    return Ok(Op::InSet { target: self.boxed(left)?, set });
                }
                let (operands, from_record) = self.tracking(|compiler| compiler.pair(left, right))?;
                match *operator {
                    Operator::Compare(comparison) => Op::Compare(comparison, operands),
                    Operator::In => Op::In(operands),
                    Operator::Arithmetic(operator) => Op::Arithmetic { operator, operands, from_record },
                }
            }
            Form::Logic { stop_at, terms } => Op::Logic {
                stop_at: *stop_at,
                terms: terms.iter().map(|term| self.compile(term)).collect::<Compiled<_>>()?,
            },
            Form::Conditional(parts) => {
                let [condition, then, otherwise] = &**parts;
                Op::Conditional(Box::new([
                    self.compile(condition)?,
                    self.compile(then)?,
                    self.compile(otherwise)?,
                ]))
            }
        })
    }

    /// `name` under each enclosing part of the container, innermost first.
    fn candidates(&self, name: &str, rooted: bool) -> Vec<String> {
        let mut scope = if rooted { "" } else { self.environment.container };
        let mut candidates = Vec::new();
        while !scope.is_empty() {
            candidates.push(format!("{scope}.{name}"));
            scope = scope.rsplit_once('.').map_or("", |(outer, _)| outer);
        }
        candidates.push(name.into());
        candidates
    }

    fn resolve(&mut self, name: &str, rooted: bool) -> Option<Op> {
        let variables = self.environment.variables;
        let first = name.split('.').next().filter(|_| !rooted);
        if let Some((position, (_, from_record))) =
            self.locals.iter().enumerate().rfind(|(_, (local, _))| Some(*local) == first)
        {
            self.record_reads += usize::from(*from_record);
            return (first == Some(name)).then_some(Op::Slot(variables.len() + position));
        }
        self.selections.insert(name.into());
        self.candidates(name, rooted).iter().find_map(|candidate| {
            if let Some(slot) = variables.iter().position(|variable| variable == candidate) {
                self.record_reads += 1;
                *self.used.get_mut(slot)? = true;
                return Some(Op::Slot(slot));
            }
            let null = (candidate == "google.protobuf.NullValue.NULL_VALUE").then_some(Value::Int(0));
            Type::named(candidate).map(Value::Type).or(null).map(|value| Op::Literal(Literal::Scalar(value)))
        })
    }

    /// Compiles the inside of a macro, giving it the slot of its first variable.
    fn scoped<T>(
        &mut self,
        variables: &[Syntax<'s>],
        from_record: bool,
        compile: impl FnOnce(&mut Self, usize) -> Compiled<T>,
    ) -> Compiled<T> {
        let outer = self.locals.len();
        for variable in variables {
            let Form::Name { name, rooted: false } = variable.form else {
                return Err(Diagnostic::at(variable.span.clone(), "expected the name of a variable"));
            };
            self.locals.push((name, from_record));
        }
        let first_slot = self.environment.variables.len() + outer;
        self.slots = self.slots.max(first_slot + variables.len());
        let compiled = compile(self, first_slot);
        self.locals.truncate(outer);
        compiled
    }

    fn binding(
        &mut self,
        variable: &Syntax<'s>,
        bound: &Syntax<'s>,
        body: &Syntax<'s>,
    ) -> Compiled<(usize, Box<[Expr; 2]>)> {
        let (bound, from_record) = self.tracking(|compiler| compiler.compile(bound))?;
        self.scoped(std::slice::from_ref(variable), from_record, |compiler, slot| {
            Ok((slot, Box::new([bound, compiler.compile(body)?])))
        })
    }

    fn call(&mut self, call: &Call<'s>) -> Compiled<Op> {
        let namespace = call.target.as_ref().and_then(|target| target.qualified_name()).map(|(name, _)| name);
        let is_namespace = |name: &String| {
            matches!(name.as_str(), "math" | "strings" | "base64" | "optional" | "cel" | "decimals")
                && !self.locals.iter().any(|(local, _)| local == name)
        };
        let (name, target) = match namespace.filter(is_namespace) {
            Some(namespace) => (format!("{namespace}.{}", call.name), None),
            None => (call.name.to_owned(), call.target.as_deref()),
        };
        let error = |message: String| Diagnostic::at(call.name_span.clone(), message);
        if let Some(op) = self.expand_macro(&name, target, &call.arguments)? {
            return Ok(op);
        }
        let Some(function) = functions::all().find(|function| function.name == name) else {
            if MACROS.contains(&name.as_str()) {
                return self.undeclared(error(format!("\"{name}\" does not take these arguments")));
            }
            let known = functions::all().map(|function| function.name).chain(MACROS);
            return self.undeclared(error(format!("unknown function \"{name}\"")).suggest(&name, known));
        };
        let arguments: Vec<&Syntax<'s>> = target.into_iter().chain(&call.arguments).collect();
        match (function.style, target) {
            (Style::Global, Some(_)) => {
                self.undeclared(error(format!("\"{name}\" is called as {name}(x), not as x.{name}()")))
            }
            (Style::Method, None) => {
                self.undeclared(error(format!("\"{name}\" is called as x.{name}(), not as {name}(x)")))
            }
            _ if !function.arity.contains(&arguments.len()) => {
                self.undeclared(error(format!("\"{name}\" does not take {} arguments", call.arguments.len())))
            }
            _ => self.function_call(function, &arguments),
        }
    }

    fn function_call(&mut self, function: &'static Function, arguments: &[&Syntax<'s>]) -> Compiled<Op> {
        self.calls_time_functions |= function.is_for_times();
        let literal = arguments.last().and_then(|last| Some((string_literal(last)?, last.span.clone())));
        match (function.name, arguments, literal) {
            ("matches", [target, _], Some((pattern, span))) => {
                let regex = re2::compile(pattern)
                    .map_err(|cause| Diagnostic::at(span, format!("invalid regular expression: {cause}")))?;
                Ok(Op::Matches { target: self.boxed(target)?, regex })
            }
            ("timestamp" | "duration", [_], Some((text, span))) => {
                let arena = Bump::new();
                match function.apply(&mut [Value::String(text)], false, &mut Budget::for_record(&arena, 0)) {
                    Ok(Value::Timestamp(instant)) => {
                        Ok(Op::Literal(Literal::Scalar(Value::Timestamp(instant))))
                    }
                    Ok(Value::Duration(nanos)) => Ok(Op::Literal(Literal::Scalar(Value::Duration(nanos)))),
                    _ => {
                        let example =
                            if function.name == "duration" { "1h30m" } else { "2026-01-31T12:00:00Z" };
                        Err(Diagnostic::at(span, format!("invalid {}", function.name))
                            .hint(format!("write it like \"{example}\"")))
                    }
                }
            }
            _ => {
                let (arguments, from_record) = self.tracking(|compiler| {
                    arguments.iter().map(|argument| compiler.compile(argument)).collect()
                })?;
                Ok(Op::Call { function, arguments, from_record })
            }
        }
    }

    fn expand_macro(
        &mut self,
        name: &str,
        target: Option<&Syntax<'s>>,
        arguments: &[Syntax<'s>],
    ) -> Compiled<Option<Op>> {
        use LoopKind::{All, Exists, ExistsOne, ToList, ToMap};
        let (range, kind, variables, condition, transform) = match (name, target, arguments) {
            ("has", None, [Syntax { form: Form::Select { target, field, optional: false }, .. }]) => {
                return Ok(Some(Op::Has { target: self.boxed(target)?, field: (*field).into() }));
            }
            ("cel.bind", None, [variable, bound, body]) => {
                return self
                    .binding(variable, bound, body)
                    .map(|(slot, operands)| Some(Op::Bind { slot, operands }));
            }
            ("optMap" | "optFlatMap", Some(target), [variable, body]) => {
                let flat = name == "optFlatMap";
                return self
                    .binding(variable, target, body)
                    .map(|(slot, operands)| Some(Op::OptionalMap { slot, operands, flat }));
            }
            ("or" | "orValue", Some(target), [fallback]) => {
                return Ok(Some(Op::OptionalOr {
                    operands: self.pair(target, fallback)?,
                    unwrap: name == "orValue",
                }));
            }
            ("all", Some(range), [_, test] | [_, _, test]) => {
                (range, All, arguments.len() - 1, Some(test), None)
            }
            ("exists", Some(range), [_, test] | [_, _, test]) => {
                (range, Exists, arguments.len() - 1, Some(test), None)
            }
            ("exists_one" | "existsOne", Some(range), [_, test] | [_, _, test]) => {
                (range, ExistsOne, arguments.len() - 1, Some(test), None)
            }
            ("filter", Some(range), [_, test]) => (range, ToList, 1, Some(test), None),
            ("map", Some(range), [_, result]) => (range, ToList, 1, None, Some(result)),
            ("map", Some(range), [_, test, result]) => (range, ToList, 1, Some(test), Some(result)),
            ("transformList", Some(range), [_, _, test @ .., result]) if test.len() < 2 => {
                (range, ToList, 2, test.first(), Some(result))
            }
            ("transformMap", Some(range), [_, _, test @ .., result]) if test.len() < 2 => {
                (range, ToMap, 2, test.first(), Some(result))
            }
            _ => return Ok(None),
        };
        let (range, from_record) = self.tracking(|compiler| compiler.compile(range))?;
        self.scoped(arguments.split_at(variables).0, from_record, |compiler, slot| {
            let before = compiler.nodes;
            let condition = condition.map(|syntax| compiler.compile(syntax)).transpose()?;
            let transform = transform.map(|syntax| compiler.compile(syntax)).transpose()?;
            let steps = compiler.nodes - before;
            Ok(Some(Op::Loop(Box::new(Loop {
                kind,
                range,
                slot,
                two_variables: variables == 2,
                condition,
                transform,
                steps,
            }))))
        })
    }

    /// A well-known message is a call of its constructor on a map of its fields.
    fn message(&mut self, name: &str, fields: &[(&'s str, Syntax<'s>)], span: Range<usize>) -> Compiled<Op> {
        let Some((function, known_fields)) =
            self.candidates(name, false).iter().find_map(|name| functions::constructor(name))
        else {
            return self.undeclared(Diagnostic::at(span, format!("unknown message type \"{name}\"")));
        };
        let mut entries = Vec::new();
        for (field, value) in fields {
            if !known_fields.contains(field) {
                return Err(Diagnostic::at(span, format!("{name} has no field \"{field}\""))
                    .suggest(field, known_fields.iter().copied()));
            }
            let value = self.compile(value)?;
            entries.push((
                Expr { op: Op::Literal(Literal::String((*field).into())), span: value.span },
                Item { value, optional: false },
            ));
        }
        let fields = Expr { op: Op::Map(entries.into()), span: span_of(&span) };
        Ok(Op::Call { function, arguments: Box::new([fields]), from_record: false })
    }
}

fn span_of(range: &Range<usize>) -> Span {
    Span { start: range.start as u32, end: range.end as u32 }
}

fn string_literal<'t>(syntax: &'t Syntax<'_>) -> Option<&'t str> {
    if let Form::Literal(Literal::String(text)) = &syntax.form { Some(text) } else { None }
}

fn string_set(syntax: &Syntax<'_>) -> Option<BTreeSet<Box<str>>> {
    let Form::List(elements) = &syntax.form else { return None };
    elements
        .iter()
        .map(|element| string_literal(&element.value).filter(|_| !element.optional).map(Box::from))
        .collect()
}
