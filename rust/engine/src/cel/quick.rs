//! The usual rule, with no values, frames or budget: tests of fields against literals, joined and looped over.
//!
//! It answers only where every field is there and has the usual type. Anything else is left to `eval`.

use std::cmp::Ordering;

use regex_automata::dfa::dense::{self, DFA};
use regex_automata::dfa::{Automaton, StartKind};
use regex_automata::util::primitives::StateID;
use regex_automata::util::start;

use super::eval::{Expr, LoopKind, Op};
use super::operators::Comparison;
use super::value::{Literal, Value};
use crate::document::{Data, Field, same_name};
use crate::limits::{BASE_STEPS, STEPS_PER_RECORD_BYTE};

const MAX_DFA_BYTES: usize = 64 * 1024;
/// More than `eval` can charge for one step of a path or one test, for each field of the record and each 8 of its bytes.
const STEPS_PER_PART: u64 = 4;

pub struct Quick {
    root: Term,
    /// The names of each field of the value that it reads.
    pub paths: Vec<Box<[Box<str>]>>,
    parts: u64,
}

enum Term {
    Test(Operand, Test),
    Not(Box<Term>),
    Logic { stop_at: bool, terms: Box<[Term]> },
    Loop { stop_at: bool, range: Operand, body: Box<Term> },
}

enum Operand {
    /// A position in `paths`.
    OfValue(usize),
    /// Names from the element of the innermost loop.
    OfElement(Box<[Box<str>]>),
}

enum Test {
    Compare(Comparison, Literal),
    Size(Comparison, i64),
    Matches(Box<DFA<Vec<u32>>>, StateID),
    InSet(Box<[Box<str>]>),
    Has(Box<str>),
    IsTrue,
}

impl Quick {
    /// `value` is the slot of the record's value.
    pub fn of(expression: &Expr, value: usize) -> Option<Self> {
        let mut quick =
            Self { root: Term::Logic { stop_at: true, terms: [].into() }, paths: Vec::new(), parts: 0 };
        quick.root = quick.term(expression, value, false)?;
        Some(quick)
    }

    /// Only the variable in `slot` may be read, so that nested loops still meet each field once.
    fn term(&mut self, expression: &Expr, slot: usize, in_loop: bool) -> Option<Term> {
        self.parts += 3;
        let (target, test) = match &expression.op {
            Op::Not(operand) => return Some(Term::Not(self.term(operand, slot, in_loop)?.into())),
            Op::Logic { stop_at, terms } => {
                let terms = terms.iter().map(|term| self.term(term, slot, in_loop)).collect::<Option<_>>()?;
                return Some(Term::Logic { stop_at: *stop_at, terms });
            }
            Op::Loop(body)
                if matches!(body.kind, LoopKind::All | LoopKind::Exists) && !body.two_variables =>
            {
                let (range, stop_at) =
                    (self.operand(&body.range, slot, in_loop)?, body.kind == LoopKind::Exists);
                let body = self.term(body.condition.as_ref()?, body.slot, true)?.into();
                return Some(Term::Loop { stop_at, range, body });
            }
            Op::Compare(comparison, operands) => match &**operands {
                [
                    Expr { op: Op::Call { function, arguments, .. }, .. },
                    Expr { op: Op::Literal(Literal::Scalar(Value::Int(size))), .. },
                ] if function.name == "size" => (arguments.first()?, Test::Size(*comparison, *size)),
                [target, Expr { op: Op::Literal(literal), .. }] => {
                    (target, Test::Compare(*comparison, literal.clone()))
                }
                _ => return None,
            },
            Op::Matches { target, regex } => (&**target, automaton(regex.as_str())?),
            Op::InSet { target, set } if set.len() <= 16 => {
                (&**target, Test::InSet(set.iter().cloned().collect()))
            }
            Op::Has { target, field } => (&**target, Test::Has(field.clone())),
            _ => (expression, Test::IsTrue),
        };
        Some(Term::Test(self.operand(target, slot, in_loop)?, test))
    }

    fn operand(&mut self, expression: &Expr, wanted: usize, in_loop: bool) -> Option<Operand> {
        let names = match &expression.op {
            Op::Slot(slot) if *slot == wanted => [].into(),
            Op::Path { slot, fields, .. } if *slot == wanted => fields.clone(),
            _ => return None,
        };
        self.parts += names.len() as u64;
        if in_loop {
            return Some(Operand::OfElement(names));
        }
        self.paths.push(names);
        Some(Operand::OfValue(self.paths.len() - 1))
    }

    /// `find` gives the field at one of `paths`. There is no answer where `eval` might run out of budget.
    #[inline]
    pub fn test<'a>(
        &self,
        root: Field<'a>,
        bytes: usize,
        find: &impl Fn(usize) -> Option<Field<'a>>,
    ) -> Option<bool> {
        let most = self.parts * STEPS_PER_PART * (u64::from(root.node().size) + bytes as u64 / 8);
        (most <= BASE_STEPS + STEPS_PER_RECORD_BYTE * bytes as u64).then_some(())?;
        self.root.test(root, find)
    }
}

fn automaton(pattern: &str) -> Option<Test> {
    let limit = Some(MAX_DFA_BYTES);
    let config = dense::Config::new().start_kind(StartKind::Unanchored).accelerate(false);
    let config = config.dfa_size_limit(limit).determinize_size_limit(limit);
    // `\B` can match inside a character, which only the whole engine knows to pass over.
    let dfa =
        dense::Builder::new().configure(config).build(pattern).ok().filter(|_| !pattern.contains(r"\B"))?;
    let start = dfa.start_state(&start::Config::new()).ok()?;
    Some(Test::Matches(dfa.into(), start))
}

#[inline(never)]
fn matches(dfa: &DFA<Vec<u32>>, mut state: StateID, text: &str) -> bool {
    let mut bytes = text.bytes();
    // Most bytes leave the state as it is. Written so, each need not wait for the one before.
    while let Some(next) = bytes.by_ref().map(|byte| dfa.next_state(state, byte)).find(|next| *next != state)
    {
        state = next;
        if dfa.is_special_state(state) && (dfa.is_match_state(state) || dfa.is_dead_state(state)) {
            return dfa.is_match_state(state);
        }
    }
    dfa.is_match_state(dfa.next_eoi_state(state))
}

impl Operand {
    #[inline(always)]
    fn find<'a>(&self, element: Field<'a>, find: &impl Fn(usize) -> Option<Field<'a>>) -> Option<Field<'a>> {
        match self {
            Self::OfValue(path) => find(*path),
            Self::OfElement(names) => names.iter().try_fold(element, |field, name| member(field, name)?),
        }
    }
}

/// `None` for what is no object.
#[inline(always)]
fn member<'a>(object: Field<'a>, name: &str) -> Option<Option<Field<'a>>> {
    matches!(object.node().data, Data::Object { .. }).then(|| object.member(name))
}

impl Term {
    #[inline(always)]
    fn test<'a>(&self, element: Field<'a>, find: &impl Fn(usize) -> Option<Field<'a>>) -> Option<bool> {
        match self {
            Self::Test(operand, test) => test.of(operand.find(element, find)?),
            _ => self.test_parts(element, find),
        }
    }

    fn test_parts<'a>(&self, element: Field<'a>, find: &impl Fn(usize) -> Option<Field<'a>>) -> Option<bool> {
        match self {
            Self::Test(..) => self.test(element, find),
            Self::Not(operand) => operand.test(element, find).map(|holds| !holds),
            Self::Logic { stop_at, terms } => {
                for term in terms {
                    if term.test(element, find)? == *stop_at {
                        return Some(*stop_at);
                    }
                }
                Some(!stop_at)
            }
            Self::Loop { stop_at, range, body } => {
                let array = range.find(element, find).filter(|it| matches!(it.data(), Data::Array { .. }))?;
                for element in array.children() {
                    if body.test(element, find)? == *stop_at {
                        return Some(*stop_at);
                    }
                }
                Some(!stop_at)
            }
        }
    }
}

impl Test {
    #[inline(always)]
    fn of(&self, field: Field<'_>) -> Option<bool> {
        match (self, &field.node().data) {
            (Self::Compare(comparison, literal), data) => {
                let is_equality = matches!(comparison, Comparison::Equal | Comparison::NotEqual);
                Some(comparison.holds(match (data, literal) {
                    (Data::Int(own), Literal::Scalar(Value::Int(other))) => own.cmp(other),
                    (Data::Int(own), Literal::Scalar(Value::Double(other))) => {
                        (*own as f64).partial_cmp(other)?
                    }
                    (Data::Double(own), Literal::Scalar(other @ (Value::Int(_) | Value::Double(_)))) => {
                        own.partial_cmp(&other.as_double()?)?
                    }
                    (Data::String(own), Literal::String(other)) => (*own).cmp(other),
                    (Data::Bool(own), Literal::Scalar(Value::Bool(other))) => own.cmp(other),
                    (Data::Null, Literal::Scalar(Value::Null)) if is_equality => Ordering::Equal,
                    (_, Literal::Scalar(Value::Null)) if is_equality => Ordering::Less,
                    _ => return None,
                }))
            }
            (Self::Size(comparison, size), Data::String(text)) => {
                Some(comparison.holds((text.chars().count() as i64).cmp(size)))
            }
            (Self::Size(comparison, size), Data::Array { len } | Data::Object { len }) => {
                Some(comparison.holds(i64::from(*len).cmp(size)))
            }
            (Self::Matches(dfa, start), Data::String(text)) => Some(matches(dfa, *start, text)),
            (Self::InSet(set), Data::String(text)) => Some(set.iter().any(|each| same_name(each, text))),
            (Self::IsTrue, Data::Bool(flag)) => Some(*flag),
            (Self::Has(name), _) => Some(member(field, name)?.is_some_and(|member| !member.node().unset)),
            _ => None,
        }
    }
}
