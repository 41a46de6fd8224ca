//! Which fields of the input a module can read, found by following the input's address through its code.
//!
//! A local that may hold a field is only ever looked into by a constant name, copied, tested for being defined, or
//! passed on to another function. After any other use the whole field counts as read.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};

use wasmparser::{KnownCustom, Name, Operator, Parser, Payload, TypeRef};

use crate::input::Reads;

/// A loop can make a path longer for ever.
const MAX_DEPTH: usize = 8;
const MAX_FACTS: usize = 20_000;

/// A local of a function may hold the field at this path.
type Fact = (u32, u32, Vec<String>);

#[derive(Default)]
pub struct Code<'m> {
    pub names: HashMap<u32, &'m str>,
    pub bodies: HashMap<u32, wasmparser::FunctionBody<'m>>,
    parameters: Vec<usize>,
    eval: Option<u32>,
}

/// `None` where the module is not laid out as OPA's are. `constant` reads a string of the module.
pub fn of_module(module: &[u8], mut constant: impl FnMut(i32) -> Option<String>) -> Option<Reads> {
    let code = Code::parse(module)?;
    let (eval, get_member) = (code.eval?, code.function("opa_value_get")?);
    let mut listings = HashMap::from([(eval, code.listing(eval)?)]);
    let mut pending: Vec<Fact> = vec![(eval, input_local(listings.get(&eval)?)?, Vec::new())];
    let (mut known, mut reads) = (HashSet::new(), Reads::default());
    while let Some(fact) = pending.pop() {
        if !known.insert(fact.clone()) {
            continue;
        }
        let (function, local, path) = fact;
        if known.len() > MAX_FACTS {
            return None;
        }
        let listing = match listings.entry(function) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(code.listing(function)?),
        };
        let mut whole = path.len() > MAX_DEPTH;
        for mut after in uses(listing, local).take_while(|_| path.len() <= MAX_DEPTH) {
            while let [Operator::LocalTee { local_index }, rest @ ..] = after {
                pending.push((function, *local_index, path.clone()));
                after = rest;
            }
            match after {
                [Operator::I32Eqz | Operator::Drop, ..] => {}
                [Operator::I32Const { value: 0 }, Operator::I32Ne | Operator::I32Eq, ..] => {}
                [Operator::LocalSet { local_index }, ..] => {
                    pending.push((function, *local_index, path.clone()))
                }
                [
                    Operator::I32Const { value },
                    Operator::Call { function_index },
                    Operator::LocalTee { local_index } | Operator::LocalSet { local_index },
                    ..,
                ] if *function_index == get_member
                    && let Some(name) = constant(*value) =>
                {
                    pending.push((function, *local_index, [path.as_slice(), &[name]].concat()))
                }
                _ => match code.parameter(after) {
                    Some((callee, parameter)) => pending.push((callee, parameter, path.clone())),
                    None => whole = true,
                },
            }
        }
        reads.add(&path, whole);
    }
    Some(reads)
}

/// What follows each instruction that leaves the local's value on the stack.
fn uses<'l, 'm>(listing: &'l [Operator<'m>], local: u32) -> impl Iterator<Item = &'l [Operator<'m>]> {
    (0..listing.len()).filter_map(move |at| match listing.get(at..)? {
        [Operator::LocalGet { local_index } | Operator::LocalTee { local_index }, after @ ..] => {
            (*local_index == local).then_some(after)
        }
        _ => None,
    })
}

/// The input is the first word of `eval`'s context, which must be used for nothing but its words.
fn input_local(eval: &[Operator<'_>]) -> Option<u32> {
    let mut found = Vec::new();
    for after in uses(eval, 0) {
        match after {
            [Operator::I32Load { memarg }, Operator::LocalSet { local_index }, ..] if memarg.offset == 0 => {
                found.push(*local_index)
            }
            [Operator::I32Load { memarg }, ..] if memarg.offset >= 4 => {}
            [Operator::LocalGet { .. }, Operator::I32Store { .. }, ..] => {}
            _ => return None,
        }
    }
    <[u32; 1]>::try_from(found).ok().map(|[local]| local)
}

impl<'m> Code<'m> {
    pub fn parse(module: &'m [u8]) -> Option<Self> {
        let (mut code, mut signatures, mut imported) = (Self::default(), Vec::new(), 0);
        for payload in Parser::new(0).parse_all(module) {
            match payload.ok()? {
                Payload::TypeSection(types) => {
                    for signature in types.into_iter_err_on_gc_types() {
                        signatures.push(signature.ok()?.params().len());
                    }
                }
                Payload::ImportSection(imports) => {
                    for import in imports.into_imports() {
                        if let TypeRef::Func(signature) = import.ok()?.ty {
                            code.parameters.push(*signatures.get(signature as usize)?);
                            imported += 1;
                        }
                    }
                }
                Payload::FunctionSection(functions) => {
                    for signature in functions {
                        code.parameters.push(*signatures.get(signature.ok()? as usize)?);
                    }
                }
                Payload::ExportSection(exports) => {
                    code.eval =
                        exports.into_iter().flatten().find(|export| export.name == "eval").map(|it| it.index)
                }
                Payload::CodeSectionEntry(body) => {
                    code.bodies.insert(imported + code.bodies.len() as u32, body);
                }
                Payload::CustomSection(section) if let KnownCustom::Name(names) = section.as_known() => {
                    for names in names {
                        if let Name::Function(functions) = names.ok()? {
                            code.names.extend(functions.into_iter().flatten().map(|it| (it.index, it.name)));
                        }
                    }
                }
                _ => {}
            }
        }
        Some(code)
    }

    pub fn function(&self, name: &str) -> Option<u32> {
        self.names.iter().find_map(|(index, known)| (*known == name).then_some(*index))
    }

    fn listing(&self, function: u32) -> Option<Vec<Operator<'m>>> {
        self.bodies.get(&function)?.get_operators_reader().ok()?.into_iter().collect::<Result<_, _>>().ok()
    }

    /// The function and parameter that the value on the stack goes to, if only plain arguments come after it.
    fn parameter(&self, after: &[Operator<'_>]) -> Option<(u32, u32)> {
        let is_plain =
            |each: &&Operator<'_>| matches!(each, Operator::LocalGet { .. } | Operator::I32Const { .. });
        let later = after.iter().take_while(is_plain).count();
        let Operator::Call { function_index: callee } = after.get(later)? else { return None };
        let position = self.parameters.get(*callee as usize)?.checked_sub(later + 1)?;
        self.bodies.contains_key(callee).then_some((*callee, position as u32))
    }
}
