//! A copy of a module that stops where one of its own built-ins fails. OPA's would go on as if it were undefined.

use std::collections::HashMap;

use wasm_encoder::{CodeSection, Encode, Instruction, MemArg, RawSection};
use wasmparser::{FunctionBody, Operator, Parser, Payload};

use super::reads::Code;

/// What `opa_abort` is given in place of a message.
pub const FAILED: i32 = 0;

/// How the names of the built-ins start that give no value only on an error.
const FALLIBLE: [&str; 17] = [
    "builtin_",
    "opa_agg_",
    "opa_arith_",
    "opa_array_",
    "opa_base64_",
    "opa_bits_",
    "opa_cidr_",
    "opa_glob_",
    "opa_json_marshal",
    "opa_json_unmarshal",
    "opa_numbers_",
    "opa_regex_",
    "opa_set_diff",
    "opa_set_intersection",
    "opa_set_union",
    "opa_sets_",
    "opa_strings_",
];
/// The first byte of an array is 5, and of a set 7.
const ARRAY_OR_SET: [Instruction<'static>; 5] = [
    Instruction::I32Load8U(MemArg { offset: 0, align: 0, memory_index: 0 }),
    Instruction::I32Const(2),
    Instruction::I32Or,
    Instruction::I32Const(7),
    Instruction::I32Eq,
];

/// `None` where the module does not name its functions.
pub fn copy(module: &[u8]) -> Option<Vec<u8>> {
    let code = Code::parse(module)?;
    let abort = code.function("opa_abort")?;
    let (mut output, mut bodies) = (wasm_encoder::Module::new(), code.bodies.iter().collect::<Vec<_>>());
    bodies.sort_by_key(|(index, _)| **index);
    for payload in Parser::new(0).parse_all(module) {
        let payload = payload.ok()?;
        if let Payload::CodeSectionStart { .. } = payload {
            let mut section = CodeSection::new();
            for (index, body) in &bodies {
                // The runtime's own code tests results too, for its own reasons.
                let name = code.names.get(index).copied().unwrap_or_default();
                let is_policy = name == "eval" || name.contains(".data.");
                section.raw(&if is_policy {
                    check(module, body, &code.names, abort)?
                } else {
                    body.as_bytes().into()
                });
            }
            output.section(&section);
        } else if let Some((id, range)) = payload.as_section() {
            output.section(&RawSection { id, data: module.get(range)? });
        }
    }
    Some(output.finish())
}

/// OPA ends each call with `local.tee; i32.eqz; br_if`. The check goes in before the `br_if`.
fn check(module: &[u8], body: &FunctionBody<'_>, names: &HashMap<u32, &str>, abort: u32) -> Option<Vec<u8>> {
    let listing: Vec<_> =
        body.get_operators_reader().ok()?.into_iter_with_offsets().collect::<Result<_, _>>().ok()?;
    let (mut output, mut copied) = (Vec::new(), body.range().start);
    for window in listing.windows(5) {
        let [
            (argument, _),
            (Operator::Call { function_index }, _),
            (Operator::LocalTee { local_index }, _),
            (Operator::I32Eqz, _),
            (Operator::BrIf { .. }, at),
        ] = window
        else {
            continue;
        };
        let name = *names.get(function_index)?;
        if name != "opa_to_number" && !FALLIBLE.iter().any(|start| name.starts_with(start)) {
            continue;
        }
        let mut stop = vec![Instruction::If(wasm_encoder::BlockType::Empty)];
        // An empty collection has no greatest element, and that is no error.
        if let ("opa_agg_max" | "opa_agg_min", Operator::LocalGet { local_index }) = (name, argument) {
            stop.push(Instruction::LocalGet(*local_index));
            stop.extend(ARRAY_OR_SET);
            stop.push(Instruction::BrIf(0));
        }
        stop.extend([Instruction::I32Const(FAILED), Instruction::Call(abort), Instruction::End]);
        stop.extend([Instruction::LocalGet(*local_index), Instruction::I32Eqz]);
        output.extend(module.get(copied..*at)?);
        stop.iter().for_each(|instruction| instruction.encode(&mut output));
        copied = *at;
    }
    output.extend(module.get(copied..body.range().end)?);
    Some(output)
}
