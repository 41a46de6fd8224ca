//! Masked fields spliced into Protobuf bytes, with the lengths around them fixed.

use std::cmp::Reverse;
use std::ops::Range;

use super::SIZED;
use super::decode::{Layout, Origin, Role};
use super::schema::Schema;
use crate::document::wire::{Reader, put_varint};
use crate::document::{Edit, Replacement, Unfit};

struct Splice {
    old: Range<u32>,
    /// A range of the new bytes.
    new: Range<usize>,
    frame: u32,
}

/// Stretches of a record, in order, with none inside another.
struct Spans(Vec<Range<u32>>);

impl Spans {
    fn new(spans: impl IntoIterator<Item = Range<u32>>) -> Self {
        let mut spans: Vec<_> = spans.into_iter().collect();
        spans.sort_unstable_by_key(|span| (span.start, Reverse(span.end)));
        spans.dedup_by(|inner, outer| inner.end <= outer.end);
        Self(spans)
    }

    fn has(&self, at: u32) -> bool {
        self.0.get(self.0.partition_point(|span| span.end <= at)).is_some_and(|span| span.contains(&at))
    }
}

impl Schema {
    pub fn rewrite(
        &self,
        source: &[u8],
        layout: &Layout<'_>,
        edits: &[Edit<'_>],
        output: &mut Vec<u8>,
    ) -> Result<(), Unfit> {
        let (mut splices, mut fresh) = (Vec::with_capacity(edits.len() * 2 + 4), Vec::with_capacity(256));
        let mut known_only = Vec::new();
        for edit in edits {
            let origin = layout.origins.get(edit.field.node().detail as usize);
            let origin = origin.ok_or_else(|| Unfit::field(edit.mask, "$ (message)".into()))?;
            match edit.replacement {
                Replacement::Known => {
                    known_only.extend(origin.entries.iter().map(|entry| entry.lead..entry.end))
                }
                _ => self.splice(edit, origin, layout, &mut splices, &mut fresh)?,
            }
        }
        if !known_only.is_empty() {
            let (wanted, replaced) =
                (Spans::new(known_only), Spans::new(splices.iter().map(|it| it.old.clone())));
            let unknown =
                layout.unknown.iter().filter(|entry| wanted.has(entry.lead) && !replaced.has(entry.lead));
            splices.extend(unknown.map(|entry| Splice {
                old: entry.lead..entry.end,
                new: 0..0,
                frame: entry.frame,
            }));
        }
        // A map's entry that holds its value twice is removed twice.
        splices.dedup_by(|one, other| !one.old.is_empty() && one.old == other.old);
        let mut growth = vec![0_i64; layout.frames.len()];
        let mut grow = |frame: u32, by: i64| {
            growth.get_mut(frame as usize).map_or(0, |total| {
                *total += by;
                *total
            })
        };
        for splice in &splices {
            grow(splice.frame, splice.new.len() as i64 - splice.old.len() as i64);
        }
        // A frame comes after the one that holds it, so its growth is known before that one's.
        for (id, frame) in layout.frames.iter().enumerate().skip(1).rev() {
            let mut grown = grow(id as u32, 0);
            if grown != 0 && frame.wire == SIZED {
                let start = fresh.len();
                put_varint(&mut fresh, (i64::from(frame.stop - frame.start) + grown) as u64);
                grown += (fresh.len() - start) as i64 - i64::from(frame.start - frame.after_tag);
                splices.push(Splice {
                    old: frame.after_tag..frame.start,
                    new: start..fresh.len(),
                    frame: frame.frame,
                });
            }
            grow(frame.frame, grown);
        }
        // Where frames end together, what is added to the inner one goes first.
        splices.sort_by_key(|splice| (splice.old.start, splice.old.end, Reverse(splice.frame)));
        let mut copied = 0;
        for splice in splices {
            output.extend_from_slice(source.get(copied..splice.old.start as usize).unwrap_or_default());
            output.extend_from_slice(fresh.get(splice.new).unwrap_or_default());
            copied = splice.old.end as usize;
        }
        output.extend_from_slice(source.get(copied..).unwrap_or_default());
        Ok(())
    }

    fn splice(
        &self,
        edit: &Edit<'_>,
        origin: &Origin<'_>,
        layout: &Layout<'_>,
        splices: &mut Vec<Splice>,
        fresh: &mut Vec<u8>,
    ) -> Result<(), Unfit> {
        let frame = layout.frames.get(origin.frame as usize).copied().unwrap_or_default();
        if matches!(edit.replacement, Replacement::Remove) && origin.role == Role::MapValue {
            splices.push(Splice { old: frame.lead..frame.end, new: 0..0, frame: frame.frame });
            return Ok(());
        }
        let mut start = fresh.len();
        self.put_edit(
            edit,
            self.slots.get(origin.slot as usize),
            layout.message,
            origin.role != Role::Field,
            fresh,
        )?;
        if origin.role == Role::PackedElement {
            let mut past_tag = Reader { source: fresh, at: start };
            past_tag.varint();
            start = past_tag.at;
        }
        let new = start..fresh.len();
        let Some((last, earlier)) = origin.entries.split_last() else {
            splices.push(Splice { old: frame.stop..frame.stop, new, frame: origin.frame });
            return Ok(());
        };
        splices.extend(earlier.iter().map(|entry| Splice {
            old: entry.lead..entry.end,
            new: 0..0,
            frame: entry.frame,
        }));
        splices.push(Splice { old: last.lead..last.end, new, frame: last.frame });
        Ok(())
    }
}
