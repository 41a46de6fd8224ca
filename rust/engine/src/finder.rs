//! Finding one person's records.

mod copy;

use std::collections::{BTreeMap, HashSet};

use bumpalo::Bump;
use serde::{Deserialize, Serialize};

use crate::document::framing::{KEY_HEADER, SchemaId};
use crate::document::{Data, Document, Field, Format, Schemas};
use crate::identifier;
use crate::mask::Path;
use crate::outputs::SOURCE_TOPIC_HEADER;
use crate::parts::{Encoding, Needs, Parts, Spares, undecodable};
use crate::record::{Part, Record};
use crate::spec::LocalSchemas;
use copy::{Copied, Marked};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FinderSpec {
    /// The identifier and its hashed forms.
    texts: Vec<String>,
    /// A record has the first shape whose headers it carries, and in whose offsets it lies.
    shapes: Vec<ShapeSpec>,
    /// Whether a finding comes with a copy to hand over.
    copies: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ShapeSpec {
    headers: Vec<(String, String)>,
    /// Each a partition, its first offset and its end. Where they are left out, all offsets.
    #[serde(default)]
    offsets: Option<Vec<(i32, i64, i64)>>,
    /// Of values and keys. The first pair that can read a record is used.
    formats: Vec<[Format; 2]>,
    places: Vec<(Part, String, Role)>,
    /// For each place, which of the texts name the person there. Where it is left out, all do.
    #[serde(default)]
    texts: Vec<Vec<String>>,
    /// For each place, which of the record's people it is about, if that is known.
    #[serde(default)]
    people: Vec<Option<String>>,
    /// The record can be about someone whose identifier it has lost.
    #[serde(default)]
    names_hidden: bool,
    /// The identifier could be in any field.
    everywhere: bool,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Role {
    /// An identifier of the kind that is looked for.
    Subject,
    /// The same, where the person's text can also be someone else's token, or the reverse.
    Ambiguous,
    /// An identifier of another kind.
    Foreign,
    /// The same, of a kind that is said to be the person's own.
    Claimed,
    Encrypted,
    /// Encrypted under a key that everyone shares.
    Sealed,
    Personal,
}

impl Role {
    fn identifies(self) -> bool {
        matches!(self, Self::Subject | Self::Ambiguous)
    }
}

struct Place {
    /// Among the places of all shapes.
    number: usize,
    part: Part,
    label: String,
    path: Path,
    role: Role,
    texts: Option<Vec<String>>,
    person: Option<String>,
}

struct Shape {
    headers: Vec<(String, String)>,
    offsets: Option<Vec<(i32, i64, i64)>>,
    names_hidden: bool,
    encodings: Vec<[Encoding; 2]>,
    places: Vec<Place>,
    everywhere: bool,
    needs: Needs,
}

pub struct Finder {
    texts: Vec<String>,
    /// The texts that are numbers, which spare writing every other number out.
    numbers: Vec<f64>,
    keys: HashSet<Vec<u8>>,
    shapes: Vec<Shape>,
    is_quarantine: bool,
    copies: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Kind {
    Certain,
    /// A field that is not known to be an identifier has the text, or an ambiguous one does.
    Uncertain,
    /// Only its key is one of those asked for.
    Key,
}

#[derive(Serialize)]
struct Finding {
    kind: Kind,
    partition: i32,
    offset: i64,
    timestamp: i64,
    tombstone: bool,
    /// It names someone else too, or its key does, and that key is not the person's own identifier.
    shared: bool,
    /// The other identifiers in it, each with the number of its place.
    others: Vec<(usize, String)>,
    /// In hex, as is the header that names its schema.
    key: Option<String>,
    key_schema: Option<String>,
    copy: Option<Copied>,
}

#[derive(Default, Serialize)]
pub struct Findings {
    found: Vec<Finding>,
    undecodable: usize,
    /// The partition, offset and reason of the first of those.
    first_undecodable: Option<(i32, i64, String)>,
    /// For each partition, the offset after the last of them.
    undecodable_ends: BTreeMap<i32, i64>,
}

impl Findings {
    fn note_undecodable(&mut self, record: &Record<'_>, reason: impl FnOnce() -> String) {
        self.undecodable += 1;
        self.undecodable_ends.insert(record.partition, record.offset + 1);
        self.first_undecodable.get_or_insert_with(|| (record.partition, record.offset, reason()));
    }
}

#[derive(Default)]
pub struct Scratch {
    arena: Bump,
    spares: Spares,
}

impl Shape {
    fn compile(
        spec: ShapeSpec,
        schemas: &mut impl Iterator<Item = LocalSchemas>,
        numbers: &mut impl Iterator<Item = usize>,
    ) -> Result<Self, String> {
        let (mut texts, mut people) = (spec.texts.into_iter(), spec.people.into_iter());
        let places = spec.places.into_iter().zip(numbers).map(|((part, label, role), number)| {
            let path = Path::parse(&label).map_err(|_| format!("\"{label}\" is not a path"))?;
            Ok(Place {
                number,
                part,
                label,
                path,
                role,
                texts: texts.next(),
                person: people.next().flatten(),
            })
        });
        let places: Vec<_> = places.collect::<Result<_, String>>()?;
        let identifies = |part| places.iter().any(|place| place.part == part && place.role.identifies());
        let encodings = spec.formats.into_iter().zip(schemas).map(|([value, key], [of_value, of_key])| {
            [
                Encoding { format: value, local_schema: of_value },
                Encoding { format: key, local_schema: of_key },
            ]
        });
        Ok(Self {
            headers: spec.headers,
            offsets: spec.offsets,
            names_hidden: spec.names_hidden,
            encodings: encodings.collect(),
            everywhere: spec.everywhere,
            needs: Needs::of(|part| spec.everywhere || identifies(part)),
            places,
        })
    }

    #[inline]
    fn encodings_of(&self, record: &Record<'_>, schemas: &Schemas, arena: &Bump) -> Option<&[Encoding; 2]> {
        let reads = |encodings: &&[Encoding; 2]| {
            let parts = Parts::decode(record, self.needs, encodings, schemas, arena, &mut Spares::default());
            Part::ALL.into_iter().all(|part| !self.needs.has(part) || parts.get(part).is_ok())
        };
        (self.encodings.len() > 1)
            .then(|| self.encodings.iter().find(reads))
            .flatten()
            .or(self.encodings.first())
    }
}

impl Finder {
    /// `schemas` has an entry for each pair of formats.
    pub fn compile(spec: FinderSpec, schemas: Vec<LocalSchemas>, keys: Vec<Vec<u8>>) -> Result<Self, String> {
        let (mut schemas, mut numbers) = (schemas.into_iter(), 0..);
        let shapes = spec.shapes.into_iter().map(|spec| Shape::compile(spec, &mut schemas, &mut numbers));
        let shapes: Vec<_> = shapes.collect::<Result<_, _>>()?;
        Ok(Self {
            is_quarantine: shapes.iter().any(|shape| !shape.headers.is_empty()),
            numbers: spec.texts.iter().filter_map(|text| text.parse().ok()).collect(),
            texts: spec.texts,
            keys: keys.into_iter().collect(),
            shapes,
            copies: spec.copies,
        })
    }

    fn shape_of(&self, record: &Record<'_>) -> Option<&Shape> {
        let carries = |(name, value): &(String, String)| {
            let last = record.headers.iter().rfind(|header| header.name == name);
            last.is_some_and(|header| header.value == Some(value.as_bytes()))
        };
        let holds = |&(partition, first, end): &(i32, i64, i64)| {
            partition == record.partition && (first..end).contains(&record.offset)
        };
        self.shapes.iter().find(|shape| {
            shape.headers.iter().all(carries)
                && shape.offsets.as_ref().is_none_or(|spans| spans.iter().any(holds))
        })
    }

    /// The topic whose subjects give a record's ids their meaning. In a quarantine, that is the record's source.
    #[inline]
    pub fn origin<'a>(&self, record: &Record<'a>) -> &'a str {
        let named = self.is_quarantine.then(|| {
            let last = record.headers.iter().rfind(|header| header.name == SOURCE_TOPIC_HEADER)?;
            str::from_utf8(last.value?).ok()
        });
        named.flatten().unwrap_or(record.topic)
    }

    pub fn schema_ids(&self, record: &Record<'_>) -> impl Iterator<Item = (Part, SchemaId)> {
        let encodings = self.shape_of(record).into_iter().flat_map(|shape| &shape.encodings);
        encodings
            .flat_map(|both| [Part::Value, Part::Key].into_iter().zip(both))
            .filter_map(|(part, encoding)| Some((part, encoding.schema_id(record, part)?)))
    }

    #[inline]
    fn is_subject<'a>(
        &self,
        (part, texts): (Part, Option<&[String]>),
        document: &'a Document<'a>,
        leaf: Field<'a>,
        arena: &'a Bump,
    ) -> bool {
        let could_be = match leaf.data() {
            Data::Int(number) => self.numbers.contains(&(number as f64)),
            Data::Double(number) => self.numbers.contains(&number),
            _ => true,
        };
        could_be && {
            let text = document.text_of(leaf, arena);
            let bare = identifier::unquoted(part, text);
            texts.unwrap_or(&self.texts).iter().any(|own| own.as_bytes() == text || own.as_bytes() == bare)
        }
    }

    fn recognise<'a>(&self, shape: &Shape, parts: &'a Parts<'a>, arena: &'a Bump) -> Option<Kind> {
        let (mut certain, mut ambiguous) = (false, false);
        for place in shape.places.iter().filter(|place| place.role.identifies()) {
            if let Ok(document) = parts.get(place.part) {
                let found = if place.role == Role::Subject { &mut certain } else { &mut ambiguous };
                identifier::leaves(&place.path, document, arena, |leaf| {
                    *found |= self.is_subject((place.part, place.texts.as_deref()), document, leaf, arena);
                });
            }
        }
        let anywhere = |part| {
            parts.get(part).is_ok_and(|document| {
                // Tidegate's own headers hold offsets, which look like identifiers.
                document
                    .root()
                    .subtree()
                    .filter(|leaf| leaf.has_text())
                    .filter(|leaf| part != Part::Headers || !leaf.name().starts_with("tidegate."))
                    .any(|leaf| self.is_subject((part, None), document, leaf, arena))
            })
        };
        if certain {
            return Some(Kind::Certain);
        }
        (ambiguous || shape.everywhere && Part::ALL.into_iter().any(anywhere)).then_some(Kind::Uncertain)
    }

    pub fn examine(&self, record: &Record<'_>, schemas: &Schemas, scratch: &mut Scratch, out: &mut Findings) {
        let Scratch { arena, spares } = scratch;
        arena.reset();
        let shape = self.shape_of(record);
        let Some((shape, encodings)) =
            shape.and_then(|shape| Some((shape, shape.encodings_of(record, schemas, arena)?)))
        else {
            return out
                .note_undecodable(record, || "it comes from a route or source that is not known".into());
        };
        let mut needs = shape.needs;
        let mut parts = Parts::decode(record, needs, encodings, schemas, arena, spares);
        let keyed = || record.key.is_some_and(|key| self.keys.contains(key)).then_some(Kind::Key);
        if let Some(kind) = self.recognise(shape, &parts, arena).or_else(keyed) {
            let all = Needs::of(|_| true);
            parts = Parts::decode(record, all, encodings, schemas, arena, spares);
            let marked = Marked::new(self, shape, &parts, arena);
            let copy = (self.copies && kind == Kind::Certain).then(|| marked.copy());
            if copy.is_some() {
                needs = all;
            }
            let key_schema = record.headers.iter().rfind(|header| header.name == KEY_HEADER);
            out.found.push(Finding {
                kind,
                partition: record.partition,
                offset: record.offset,
                timestamp: record.timestamp,
                tombstone: record.value.is_none(),
                shared: kind == Kind::Certain && marked.is_shared(),
                others: marked.others(),
                key: record.key.map(const_hex::encode),
                key_schema: key_schema.and_then(|header| header.value).map(const_hex::encode),
                copy,
            });
        }
        let mut needed = Part::ALL.into_iter().filter(|part| needs.has(*part));
        if let Some((part, cause)) = needed.find_map(|part| Some((part, parts.get(part).err()?))) {
            out.note_undecodable(record, || undecodable(part, cause));
        }
        parts.recycle(spares);
    }
}
