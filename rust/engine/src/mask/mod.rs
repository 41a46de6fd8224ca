//! Masks: which field gets which replacement.

mod method;
mod path;

use std::sync::Arc;

use bumpalo::Bump;
use bumpalo::collections::Vec as ArenaVec;
use hmac::{Hmac, KeyInit};

pub use method::Method;
pub use path::{Path, Step};

use crate::diagnostic::Diagnostic;
use crate::document::{Data, Document, Edit, Field};
use crate::record::Part;
use crate::spec::{MaskSpec, MethodSpec};

pub struct Mask {
    pub policy: String,
    /// As the policy writes it, for reasons and counts.
    pub label: String,
    pub method_name: &'static str,
    pub part: Part,
    pub method: Method,
    path: Path,
    required: bool,
}

/// What a mask did to one record.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum MaskResult {
    /// The record is a tombstone, and the mask is for values.
    Skipped,
    Masked,
    Unmatched,
    Failed,
}

impl Mask {
    pub fn compile(policy: &str, spec: MaskSpec) -> Result<Self, Diagnostic> {
        let mut path = Path::parse(&spec.path)?;
        if spec.part == Part::Headers {
            match path.steps() {
                [] => path = Path::parse("*")?,
                [Step::Name(_) | Step::Every] | [Step::Anywhere, Step::Name(_) | Step::Every] => {}
                _ => {
                    let error = Diagnostic::at(
                        0..spec.path.len(),
                        "a header's path is its name; headers do not nest",
                    );
                    return Err(error.hint(format!("for a name with dots, write \"['{}']\"", spec.path)));
                }
            }
        }
        let (method_name, method) = match spec.method {
            MethodSpec::Remove => ("remove", Method::Remove),
            MethodSpec::Nullify => ("nullify", Method::Nullify),
            MethodSpec::Constant { value } => ("constant", Method::Constant(value.into())),
            MethodSpec::Redact => ("redact", Method::Redact),
            MethodSpec::Email => ("email", Method::Email),
            MethodSpec::Partial { keep_first, keep_last } => {
                ("partial", Method::Partial { keep_first, keep_last })
            }
            MethodSpec::Hash { key, as_long } => {
                let keyed =
                    Box::new(Hmac::new_from_slice(&key).map_err(|error| Diagnostic::new(error.to_string()))?);
                ("hash", Method::Hash { keyed, as_long })
            }
        };
        Ok(Self {
            policy: policy.into(),
            label: spec.path,
            method_name,
            part: spec.part,
            method,
            path,
            required: spec.required,
        })
    }

    pub fn reason(&self, cause: impl std::fmt::Display) -> String {
        format!("policy \"{}\", mask \"{}\" on the {}: {cause}", self.policy, self.label, self.part)
    }
}

/// The edits that `masks`, in order of precedence, make to one part. A required path that is absent is marked `Failed`.
pub fn edits<'a>(
    masks: &'a [Arc<Mask>],
    document: &'a Document<'a>,
    arena: &'a Bump,
    results: &mut [MaskResult],
) -> ArenaVec<'a, Edit<'a>> {
    let mut claims: ArenaVec<'a, (Field<'a>, usize, &'a Method)> =
        ArenaVec::with_capacity_in(masks.len(), arena);
    for (position, (mask, result)) in masks.iter().zip(results).enumerate() {
        let mut reached = mask.path.find(document.root(), arena);
        let before = claims.len();
        let is_present = |field: &Field<'_>| !matches!(field.data(), Data::Null);
        let claim = |field| (field, position, &mask.method);
        reached.dedup_by(|inner, outer| outer.contains(*inner));
        for &field in &reached {
            if mask.method.replaces_whole() {
                claims.extend(Some(field).filter(is_present).map(claim));
            } else {
                claims.extend(
                    field.subtree().filter(|leaf| !leaf.is_container() && is_present(leaf)).map(claim),
                );
            }
        }
        *result = match (claims.len() > before, mask.required && reached.is_empty()) {
            (true, _) => MaskResult::Masked,
            (false, true) => MaskResult::Failed,
            (false, false) => MaskResult::Unmatched,
        };
    }
    claims.sort_unstable_by_key(|(field, position, _)| (field.order(), *position));
    claims.dedup_by(|(inner, ..), (outer, ..)| outer.contains(*inner));
    let edits = claims.iter().map(|&(field, mask, method)| Edit {
        field,
        mask,
        replacement: method.apply(field, document, arena),
    });
    ArenaVec::from_iter_in(edits, arena)
}
