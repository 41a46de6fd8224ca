//! Masks applied to the parts of one record, and written into its verdict.

use std::sync::Arc;

use crate::document::{Document, Edit, Replacement, Unfit, framing};
use crate::mask::{self, Mask, MaskResult, Surroundings, Walked};
use crate::parts::undecodable;
use crate::record::{Part, Record};
use crate::shape::Fit;
use crate::verdict::{Change, Verdict};
use crate::watch::Watch;

/// What masks write to, beside the verdict.
pub struct Sinks<'s, 'f> {
    pub output: &'s mut Vec<u8>,
    pub watch: &'s mut Watch,
    /// The value's shape, if its masks are those that the shape knows.
    pub fit: Option<&'s mut Fit<'f>>,
}

/// `masks` come by rank, and `results` has a place for each. A part that cannot be masked is left out.
#[inline]
pub fn apply<'a>(
    masks: &'a [Arc<Mask>],
    surroundings: Surroundings<'a>,
    mut later_results: &mut [MaskResult],
    sinks: &mut Sinks<'_, '_>,
    verdict: &mut Verdict,
) {
    for masks in masks.chunk_by(|one, next| one.part == next.part) {
        let Some((results, first)) = later_results.split_off_mut(..masks.len()).zip(masks.first()) else {
            continue;
        };
        let part = first.part;
        if part == Part::Value && surroundings.record.value.is_none() {
            continue;
        }
        let masked = match surroundings.parts.get(part) {
            Ok(document) => mask_part(masks, document, surroundings, results, sinks, verdict),
            Err(cause) => {
                results.fill(MaskResult::Failed);
                Err(first.reason(undecodable(part, cause)))
            }
        };
        if let Err(reason) = masked {
            verdict.block(reason);
            verdict.leave_out(part);
        }
    }
}

/// Tells the watch what personal data the masks let through. `surroundings` has every part decoded.
pub fn look<'a>(masks: &'a [Arc<Mask>], surroundings: Surroundings<'a>, watch: &mut Watch) {
    let record = surroundings.record;
    for (part, bytes) in [(Part::Value, record.value), (Part::Key, record.key), (Part::Headers, None)] {
        match surroundings.parts.get(part) {
            Ok(document) => mask::look(of_part(masks, part), part, document, surroundings, watch),
            // Nothing tells an earlier mask's result from the rest of such a part.
            Err(_) if surroundings.passed.iter().any(|mask| mask.part == part) => {}
            Err(_) => {
                watch.read(part, &String::from_utf8_lossy(bytes.unwrap_or_default()), "", || "$".into())
            }
        }
    }
}

pub fn of_part(masks: &[Arc<Mask>], part: Part) -> &[Arc<Mask>] {
    masks
        .chunk_by(|one, next| one.part == next.part)
        .find(|own| own.iter().any(|mask| mask.part == part))
        .unwrap_or_default()
}

#[inline]
fn mask_part<'a>(
    masks: &'a [Arc<Mask>],
    document: &'a Document<'a>,
    surroundings: Surroundings<'a>,
    results: &mut [MaskResult],
    sinks: &mut Sinks<'_, '_>,
    verdict: &mut Verdict,
) -> Result<(), String> {
    let Some(first) = masks.first() else { return Ok(()) };
    let fit = sinks.fit.as_deref_mut().filter(|_| first.part == Part::Value);
    let Walked { edits, blocked } =
        mask::edits(masks, first.part, document, &surroundings, results, sinks.watch, fit)?;
    blocked.into_iter().for_each(|reason| verdict.block(reason));
    if edits.is_empty() {
        return Ok(());
    }
    let change = match first.part {
        Part::Value => &mut verdict.value,
        Part::Key => &mut verdict.key,
        Part::Headers => {
            mask_headers(edits, surroundings.record, verdict);
            return Ok(());
        }
    };
    let start = sinks.output.len();
    let is_left = document.rewrite(edits, sinks.output).map_err(|unfit| match unfit {
        Unfit::Field { mask, field } => {
            results.iter_mut().skip(mask).take(1).for_each(|result| *result = MaskResult::Failed);
            let mask = masks.get(mask).unwrap_or(first);
            mask.reason(format_args!("{field} cannot hold the result of {}", mask.method_name))
        }
        Unfit::Rejected(why) => {
            results
                .iter_mut()
                .filter(|result| **result == MaskResult::Masked)
                .for_each(|result| *result = MaskResult::Failed);
            format!("the schema of the {} cannot hold the result of its masks: {why}", first.part)
        }
    })?;
    *change = if is_left { Change::To(start..sinks.output.len()) } else { Change::Null };
    Ok(())
}

fn mask_headers(edits: &[Edit<'_>], record: &Record<'_>, verdict: &mut Verdict) {
    let mut edits = edits.iter().peekable();
    let mut positions = 0..;
    verdict.headers_mut(record).retain_mut(|header| {
        let position = positions.next();
        let Some(edit) = edits.next_if(|edit| Some(edit.field.node().detail) == position) else {
            return true;
        };
        // A mask on every header must leave the record readable.
        if framing::HEADERS.contains(&header.name.as_str()) {
            return true;
        }
        header.value = (!matches!(edit.replacement, Replacement::Null)).then(|| edit.bare_bytes());
        !matches!(edit.replacement, Replacement::Remove)
    });
}
