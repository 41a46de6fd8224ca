//! `encrypt`: a field under the key of the person whom the record names, or else under its keyspace's one key.

use bumpalo::collections::Vec as ArenaVec;

use super::{Built, Fault, Leaf, Masked, Method};
use crate::document::{Data, Document, Field, Replacement};
use crate::identifier;
use crate::mask::{Path, Surroundings, envelope};
use crate::record::Part;
use crate::spec::MaskSpec;
use crate::vault::Keyspace;

struct Encrypt {
    subject: Option<Subject>,
    keyspace: Keyspace,
}

struct Subject {
    path: Path,
    part: Part,
    /// The path starts at a change event's row.
    from_row: bool,
}

pub fn build(spec: &MaskSpec, from_row: bool) -> Built {
    let written: Option<String> = spec.option("subject")?;
    let part = spec.option("subjectIn")?.unwrap_or(Part::Value);
    let path = written.as_ref().map(|written| Path::parse_for(written, part)).transpose();
    let path =
        path.map_err(|error| Fault::of("path", format!("its subject is no path: {}", error.message)))?;
    let subject = path.map(|path| Subject { path, part, from_row: from_row && part == Part::Value });
    let name = spec.option("keyspace")?.or(written).unwrap_or_else(|| "default".into());
    Ok(Box::new(Encrypt { keyspace: Keyspace::new(&name, subject.is_some()), subject }))
}

impl Method for Encrypt {
    fn apply<'a>(&'a self, leaf: &Leaf<'a, '_>) -> Masked<'a> {
        let Surroundings { parts, keyring, arena, .. } = *leaf.surroundings;
        let is_null = |value: &Document<'_>| matches!(value.root().data(), Data::Null);
        if self.reads(Part::Value) && parts.get(Part::Value).is_ok_and(is_null) {
            // A tombstone names nobody, and must still go through.
            return Ok(Some(Replacement::Remove));
        }
        let keyring = keyring.ok_or("no vault was given to keep people's keys")?;
        let encrypt = |plain| keyring.encrypt(&self.keyspace, leaf.prepared?, plain, arena);
        Ok(Some(match leaf.data {
            Data::String(text) => Replacement::Text(encrypt(text.as_bytes())?),
            Data::Bytes(bytes) => Replacement::Bytes(encrypt(bytes)?.as_bytes()),
            _ => return Err("only strings and bytes can be encrypted"),
        }))
    }

    fn reads(&self, part: Part) -> bool {
        self.subject.as_ref().is_some_and(|subject| subject.part == part)
    }

    /// The subject's text.
    fn prepare<'a>(
        &self,
        Surroundings { parts, arena, .. }: Surroundings<'a>,
    ) -> Result<&'a [u8], &'static str> {
        let Some(Subject { path, part, from_row }) = &self.subject else { return Ok(b"") };
        let document = parts.get(*part).or(Err("the part with its subject cannot be decoded"))?;
        let mut texts = ArenaVec::new_in(arena);
        let mut note = |document: &Document<'_>, leaf: Field<'_>| {
            texts.push(&*arena.alloc_slice_copy(identifier::unquoted(*part, document.text_of(leaf, arena))));
        };
        if *from_row {
            envelope::rows(document, arena, |holder, row| {
                identifier::leaves_below(path, row, arena, |leaf| note(holder, leaf));
            });
        } else {
            identifier::leaves(path, document, arena, |leaf| note(document, leaf));
        }
        let first = *texts.first().filter(|text| !text.is_empty()).ok_or("its subject is absent or empty")?;
        if texts.iter().all(|other| *other == first) {
            Ok(first)
        } else {
            Err("its subject names several people")
        }
    }
}
