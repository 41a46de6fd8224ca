//! Where a walk stands, and how that is said without the record's contents.

use std::fmt::Write;

use super::envelope::Zone;
use crate::document::{Data, Typed};

const MAX_NAME_BYTES: usize = 64;
const MAX_NAME_DIGITS: usize = 4;
const MAX_LABEL_BYTES: usize = 200;

#[derive(Clone, Copy)]
pub struct Place<'p> {
    pub typed: Typed<'p>,
    pub up: Option<&'p Place<'p>>,
    pub zone: Zone,
    /// A mask replaces something above, so the walk only counts.
    pub muted: bool,
    /// The policy spells out a way further down from the parent.
    pub below_anchor: bool,
    /// It adds no step to a path: it is what a string or an `Any` holds.
    pub is_inner: bool,
    /// Of the names down to here, while a `keep` applies.
    pub fingerprint: u64,
}

impl<'p> Place<'p> {
    pub fn root(typed: Typed<'p>) -> Self {
        Self {
            typed,
            up: None,
            zone: Zone::Plain,
            muted: false,
            below_anchor: true,
            is_inner: false,
            fingerprint: 0,
        }
    }

    /// The outermost field on the way here that the policy says nothing more of.
    pub fn first_unlisted(&self) -> &Self {
        let mut outwards = std::iter::successors(Some(self), |place| place.up);
        outwards.find(|place| place.below_anchor).unwrap_or(self)
    }

    /// As a policy would write it. A name that may be data is `*`.
    pub fn label(&self) -> String {
        let mut label = String::new();
        self.write(&mut label);
        label.strip_prefix('.').map_or_else(|| format!("${label}"), String::from)
    }

    fn write(&self, label: &mut String) {
        let Some(parent) = self.up.filter(|_| !matches!(self.zone, Zone::Row | Zone::Changes | Zone::Patch))
        else {
            return;
        };
        parent.write(label);
        let (name, holder) = (self.typed.field.name(), parent.typed);
        let _ = match holder.field.data() {
            _ if self.is_inner || label.len() > MAX_LABEL_BYTES => Ok(()),
            Data::Array { .. } => write!(label, "[*]"),
            _ if holder.is_map() || !is_a_name(name) => write!(label, ".*"),
            _ if name.contains('.') && parent.zone != Zone::Changes => write!(label, "['{name}']"),
            _ => write!(label, ".{name}"),
        };
    }
}

pub fn fingerprint(parent: u64, name: &str) -> u64 {
    name.bytes().chain([0]).fold(parent, |hash, byte| {
        (hash.rotate_left(5) ^ u64::from(byte)).wrapping_mul(0x517c_c1b7_2722_0a95)
    })
}

/// Whether it reads as something that a programmer chose.
fn is_a_name(name: &str) -> bool {
    (1..=MAX_NAME_BYTES).contains(&name.len())
        && name.bytes().filter(u8::is_ascii_digit).count() <= MAX_NAME_DIGITS
        && name.chars().all(|character| character.is_alphanumeric() || "_-$.".contains(character))
}
