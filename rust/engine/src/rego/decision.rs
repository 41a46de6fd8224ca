//! The masks and decisions that Rego rules answer with.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;

use crate::mask::{self, Leaves, Mask};
use crate::record::Part;
use crate::spec::{Envelope, MaskSpec, MaskingSpec, Otherwise};

pub const NOT_MASKS: &str = "masks are an object of paths and their replacements, or a list of masks";
pub const NOT_A_DECISION: &str = "a decision is an object with at most a boolean \"drop\", \"masks\", \"keep\", \"otherwise\" and \"envelope\"";
const MALFORMED: &str = "a mask is malformed";

pub struct Decision {
    pub drop: bool,
    pub masks: Vec<Arc<Mask>>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Written {
    drop: bool,
    masks: Option<Value>,
    keep: Option<Vec<String>>,
    otherwise: Option<Otherwise>,
    envelope: Option<Envelope>,
}

impl Decision {
    /// The name of its masks in reasons and counts. Their paths may come from the record.
    pub const LABEL: &str = "decision";

    /// An error quotes nothing of the answer, which may hold the record's contents.
    pub(super) fn parse(policy: &str, json: &str, hash_key: Option<&[u8]>) -> Result<Self, String> {
        let written: Written =
            json.starts_with('{').then(|| serde_json::from_str(json).ok()).flatten().ok_or(NOT_A_DECISION)?;
        let drop = written.drop;
        let masks =
            if drop { Vec::new() } else { compile(policy, written, hash_key).map_err(|fault| fault.kind)? };
        let masks = masks.into_iter().map(|mut mask| {
            mask.label = Self::LABEL.into();
            Arc::new(mask)
        });
        Ok(Self { drop, masks: masks.collect() })
    }
}

pub(super) fn fixed_masks(
    policy: &str,
    json: &str,
    hash_key: Option<&[u8]>,
) -> Result<Vec<Arc<Mask>>, String> {
    let masks = Some(serde_json::from_str(json).map_err(|error| error.to_string())?);
    let masks = compile(policy, Written { masks, ..Written::default() }, hash_key)
        .map_err(|Fault { kind, detail }| format!("{kind}{detail}"))?;
    Ok(masks.into_iter().map(Arc::new).collect())
}

struct Fault {
    kind: &'static str,
    detail: String,
}

fn fault(kind: &'static str, detail: impl std::fmt::Display) -> Fault {
    Fault { kind, detail: format!(": {detail}") }
}

fn compile(policy: &str, written: Written, hash_key: Option<&[u8]>) -> Result<Vec<Mask>, Fault> {
    let Written { masks, keep, otherwise, envelope, .. } = written;
    let constant = |(path, value)| {
        let options = [("value".to_owned(), value)].into_iter().collect();
        MaskSpec { path: Some(path), with: "constant".into(), options, ..MaskSpec::default() }
    };
    let masks: Vec<MaskSpec> = match masks {
        None => Vec::new(),
        Some(Value::Array(masks)) => {
            masks.into_iter().map(|mask| listed(mask, hash_key)).collect::<Result<_, _>>()?
        }
        Some(Value::Object(masks)) => masks.into_iter().map(constant).collect(),
        Some(_) => return Err(Fault { kind: NOT_MASKS, detail: String::new() }),
    };
    // An undefined `keep` drops out of a comprehension, and would leave nothing hidden.
    if otherwise.is_some() && keep.is_none() {
        return Err(fault("\"otherwise\" needs \"keep\"", "it is absent"));
    }
    let selectors: Vec<_> =
        masks.iter().map(|mask| mask.path.clone().or(mask.tag.clone()).unwrap_or_default()).collect();
    let spec =
        MaskingSpec { name: policy.into(), masks, keep, otherwise: otherwise.unwrap_or_default(), envelope };
    let masks = mask::compile(spec).map_err(|faults| match faults.first() {
        Some(mask::Fault { location, diagnostic }) => {
            let selector =
                location.get(1).and_then(|at| selectors.get(at.as_u64()? as usize)).map_or("", |it| it);
            match location.last().and_then(Value::as_str) {
                Some("path") | None => {
                    fault("a mask has a bad path", format_args!("\"{selector}\": {}", diagnostic.message))
                }
                Some(mask::Fault::KEY) => fault("a hash mask needs TIDEGATE_HASH_KEY", selector),
                Some(_) => fault(MALFORMED, &diagnostic.message),
            }
        }
        None => fault(MALFORMED, ""),
    })?;
    match masks.iter().find(|mask| mask.reads(Part::Key) || mask.reads(Part::Headers)) {
        Some(mask) => Err(fault("a mask from Rego may read only the value", &mask.label)),
        None => Ok(masks),
    }
}

fn listed(mask: Value, hash_key: Option<&[u8]>) -> Result<MaskSpec, Fault> {
    if let Some(name) = ["in", "key"].into_iter().find(|name| mask.get(name).is_some()) {
        return Err(fault(MALFORMED, format_args!("unknown field `{name}`")));
    }
    let mask = MaskSpec::deserialize(mask).map_err(|error| fault(MALFORMED, error))?;
    // Erasure must know of each person's key before a record comes.
    if !mask::METHODS.iter().any(|row| row.name == mask.with && row.leaves != Leaves::Ciphertext) {
        return Err(fault("a mask has an unknown method", mask.with));
    }
    Ok(MaskSpec { key: hash_key.map(Vec::from), ..mask })
}
