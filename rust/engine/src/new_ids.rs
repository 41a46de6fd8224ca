//! The schema ids that forwarded records carry in place of their own.

use std::collections::BTreeMap;

use crate::document::Undecodable;
use crate::document::framing::{Framing, SchemaId, header_of};
use crate::plan::Plan;
use crate::record::{Part, Record};
use crate::verdict::{Change, Outcome, Verdict};

/// Those of one source topic.
#[derive(Clone)]
pub struct NewIds {
    /// Each id's counterpart, or why it has none. A number's is a number, so no record grows.
    pub ids: BTreeMap<(Part, SchemaId), Result<SchemaId, String>>,
    /// The source's ids mean nothing to the destination's readers, so only these may pass.
    pub only: bool,
}

/// The framing of a record's value and key, each with its new id.
#[derive(Default)]
pub struct Renumbering<'a>([Option<(Framing<'a>, SchemaId)>; 2]);

const PARTS: [Part; 2] = [Part::Value, Part::Key];

impl NewIds {
    /// Blocks a record whose id has no counterpart. That must come before it is dispatched and counted.
    #[inline]
    pub fn look_up<'a>(&self, plan: &Plan, record: &Record<'a>, verdict: &mut Verdict) -> Renumbering<'a> {
        let mut found = Renumbering::default();
        for ((part, encoding), slot) in PARTS.into_iter().zip(&plan.encodings).zip(&mut found.0) {
            if verdict.outcome == Outcome::Block || !verdict.keeps(record, part) {
                continue;
            }
            let has_header =
                || record.headers.iter().any(|it| it.name == header_of(part) && it.value.is_some());
            let cause = match encoding.framing(record, part) {
                Ok(Some(framing)) => match self.ids.get(&(part, framing.id)) {
                    Some(Ok(id)) => {
                        *slot = Some((framing, *id));
                        continue;
                    }
                    Some(Err(cause)) => cause,
                    None if self.only => "its schema has not been registered there",
                    None => continue,
                },
                Ok(None) if self.only && has_header() => {
                    "it has a schema id header, which its format does not read"
                }
                Err(cause) if self.only => cause,
                Ok(None) | Err(_) => continue,
            };
            if verdict.outcome == Outcome::Drop {
                // No record went out under this key, so there is nothing for a tombstone to delete.
                verdict.leave_out(part);
            } else {
                let mut cause = Undecodable::Other(cause.to_owned().into());
                encoding.name_framing(record, part, &mut cause);
                verdict.block(format!("the {part} has no schema id for the destination: {cause}"));
            }
        }
        found
    }
}

impl Renumbering<'_> {
    /// Only for a record that goes to the destination, since the quarantine keeps the source's ids.
    #[inline]
    pub fn apply(self, record: &Record<'_>, output: &mut Vec<u8>, verdict: &mut Verdict) {
        for (part, found) in PARTS.into_iter().zip(self.0) {
            let Some((framing, id)) = found else { continue };
            if framing.in_header {
                if id != framing.id
                    || record.headers.iter().filter(|it| it.name == header_of(part)).count() > 1
                {
                    // Clients disagree on which of several counts, so they all get the one that was read.
                    let indexes = framing.rest.source.get(framing.rest.at..).unwrap_or_default();
                    for header in
                        verdict.headers_mut(record).iter_mut().filter(|it| it.name == header_of(part))
                    {
                        header.value = Some(id.followed_by(indexes));
                    }
                }
            } else if let (SchemaId::Number(number), true) = (id, id != framing.id) {
                let change = if part == Part::Key { &mut verdict.key } else { &mut verdict.value };
                if *change == Change::Same {
                    // The producer sends a value from here, in place of the copy that it would have made.
                    let start = output.len();
                    output.extend_from_slice(framing.rest.source);
                    *change = Change::To(start..output.len());
                }
                if let Change::To(range) = change
                    && let Some(place) = output.get_mut(range.start + 1..range.start + 5)
                {
                    place.copy_from_slice(&number.to_be_bytes());
                }
            }
        }
    }
}

impl Plan {
    /// Whether each value that it forwards meets the conditions in its schema's `ruleSet`.
    pub fn upholds_schema_rules(&self) -> bool {
        let blocking = self.policies.iter().filter(|policy| policy.block);
        blocking.flat_map(|policy| &policy.rules).any(|rule| rule.enforces_contracts())
            && !self.masks.iter().any(|mask| mask.part == Part::Value)
            && self.deciders().next().is_none()
    }
}
