//! The masks and decisions that Rego rules answer with.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;

use crate::mask::Mask;
use crate::record::Part;
use crate::spec::{MaskSpec, MethodSpec};

pub const NOT_MASKS: &str = "masks are an object of paths and their replacements, or a list of masks";
pub const NOT_A_DECISION: &str = "a decision is an object with at most a boolean \"drop\" and \"masks\"";

pub struct Decision {
    pub drop: bool,
    pub masks: Vec<Arc<Mask>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    #[serde(default)]
    drop: bool,
    masks: Option<Value>,
}

/// As a MaskingPolicy writes it.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct WrittenMask {
    path: Option<String>,
    tag: Option<String>,
    with: String,
    #[serde(default)]
    required: bool,
    #[serde(default)]
    value: Value,
    #[serde(default)]
    keep_first: usize,
    #[serde(default)]
    keep_last: usize,
    r#as: Option<HashForm>,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum HashForm {
    Hex,
    Long,
}

impl Decision {
    /// The name of its masks in reasons and counts. Their paths may come from the record.
    pub const LABEL: &str = "decision";

    /// An error quotes nothing of the answer, which may hold the record's contents.
    pub(super) fn parse(policy: &str, json: &str, hash_key: Option<&[u8]>) -> Result<Self, String> {
        let written: Written =
            json.starts_with('{').then(|| serde_json::from_str(json).ok()).flatten().ok_or(NOT_A_DECISION)?;
        let masks = match written.masks {
            Some(masks) if !written.drop => compile(policy, masks, hash_key).map_err(|fault| fault.kind)?,
            _ => Vec::new(),
        };
        let masks = masks.into_iter().map(|mut mask| {
            mask.label = Self::LABEL.into();
            Arc::new(mask)
        });
        Ok(Self { drop: written.drop, masks: masks.collect() })
    }
}

pub(super) fn fixed_masks(
    policy: &str,
    json: &str,
    hash_key: Option<&[u8]>,
) -> Result<Vec<Arc<Mask>>, String> {
    let masks = serde_json::from_str(json).map_err(|error| error.to_string())?;
    let masks =
        compile(policy, masks, hash_key).map_err(|Fault { kind, detail }| format!("{kind}{detail}"))?;
    Ok(masks.into_iter().map(Arc::new).collect())
}

struct Fault {
    kind: &'static str,
    detail: String,
}

fn fault(kind: &'static str, detail: impl std::fmt::Display) -> Fault {
    Fault { kind, detail: format!(": {detail}") }
}

fn compile(policy: &str, masks: Value, hash_key: Option<&[u8]>) -> Result<Vec<Mask>, Fault> {
    let specs: Result<Vec<MaskSpec>, Fault> = match masks {
        Value::Array(masks) => masks.into_iter().map(|mask| listed(mask, hash_key)).collect(),
        Value::Object(masks) => Ok(masks
            .into_iter()
            .map(|(selector, value)| MaskSpec {
                selector,
                by_tag: false,
                part: Part::Value,
                required: false,
                method: MethodSpec::Constant { value },
            })
            .collect()),
        _ => Err(Fault { kind: NOT_MASKS, detail: String::new() }),
    };
    let compile = |spec: MaskSpec| {
        let path = spec.selector.clone();
        Mask::compile(policy, spec)
            .map_err(|error| fault("a mask has a bad path", format_args!("\"{path}\": {}", error.message)))
    };
    specs?.into_iter().map(compile).collect()
}

fn listed(mask: Value, hash_key: Option<&[u8]>) -> Result<MaskSpec, Fault> {
    let mask = WrittenMask::deserialize(mask).map_err(|error| fault("a mask is malformed", error))?;
    let by_tag = mask.tag.is_some();
    let selector = mask.path.xor(mask.tag).ok_or_else(|| fault("a mask is malformed", "give path or tag"))?;
    let method = match mask.with.as_str() {
        "constant" => MethodSpec::Constant { value: mask.value },
        "redact" => MethodSpec::Redact,
        "partial" => MethodSpec::Partial { keep_first: mask.keep_first, keep_last: mask.keep_last },
        "email" => MethodSpec::Email,
        "nullify" => MethodSpec::Nullify,
        "remove" => MethodSpec::Remove,
        "hash" => MethodSpec::Hash {
            key: hash_key.ok_or_else(|| fault("a hash mask needs TIDEGATE_HASH_KEY", &selector))?.into(),
            as_long: mask.r#as == Some(HashForm::Long),
        },
        other => return Err(fault("a mask has an unknown method", other)),
    };
    Ok(MaskSpec { selector, by_tag, part: Part::Value, required: mask.required, method })
}
