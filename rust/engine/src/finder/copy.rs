//! A record as JSON, without what it says of other people.

use std::collections::{BTreeMap, BTreeSet};

use bumpalo::Bump;
use serde::Serialize;

use super::{Finder, Place, Role, Shape};
use crate::document::{Data, Document, Field};
use crate::identifier;
use crate::parts::Parts;
use crate::record::Part;
use crate::vault::encrypted_for;

/// What a leaf is. Where several places reach one, the first of these stands.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Mark {
    Own,
    Other,
    Foreign,
    Encrypted,
    Personal,
}

#[derive(Default, Serialize)]
pub struct Copied {
    /// An object of `key`, `value` and `headers`, as text so that no number is rounded.
    json: String,
    /// The paths of what was left out.
    withheld: BTreeSet<String>,
    /// The encrypted leaves as they stand in `json`, each with whether it is bytes.
    encrypted: Vec<(String, bool)>,
    /// The numbers of the places that the record has.
    met: BTreeSet<usize>,
}

pub struct Marked<'a> {
    shape: &'a Shape,
    parts: &'a Parts<'a>,
    arena: &'a Bump,
    /// By part and order, with the leaf's text.
    marks: BTreeMap<(Part, isize), (Mark, &'a Place, &'a [u8])>,
    /// The key names the person and nobody else, whether or not it is declared an identifier.
    own_key: bool,
    met: BTreeSet<usize>,
}

impl<'a> Marked<'a> {
    pub fn new(finder: &Finder, shape: &'a Shape, parts: &'a Parts<'a>, arena: &'a Bump) -> Self {
        let mut marked =
            Self { shape, parts, arena, marks: BTreeMap::new(), own_key: false, met: BTreeSet::new() };
        for place in &shape.places {
            let Ok(document) = parts.get(place.part) else { continue };
            identifier::leaves(&place.path, document, arena, |leaf| {
                let text = document.text_of(leaf, arena);
                marked.met.insert(place.number);
                let mark = match place.role {
                    _ if text.is_empty() => return,
                    Role::Subject | Role::Ambiguous
                        if finder.is_subject((place.part, place.texts.as_deref()), document, leaf, arena) =>
                    {
                        Mark::Own
                    }
                    Role::Subject | Role::Ambiguous => Mark::Other,
                    Role::Foreign => Mark::Foreign,
                    Role::Encrypted if encrypted_for(text).is_some() => Mark::Encrypted,
                    Role::Claimed | Role::Encrypted | Role::Sealed | Role::Personal => Mark::Personal,
                };
                let known = marked.marks.entry((place.part, leaf.order())).or_insert((mark, place, text));
                if (mark, place.person.is_none()) < (known.0, known.1.person.is_none()) {
                    *known = (mark, place, text);
                }
            });
        }
        marked.own_key = parts.get(Part::Key).is_ok_and(|key| {
            let has = |mark| marked.has(mark, &[Part::Key]);
            !has(Mark::Other)
                && (has(Mark::Own) || finder.is_subject((Part::Key, None), key, key.root(), arena))
        });
        marked
    }

    /// The identifiers that are not the person's.
    fn other_identifiers(&self) -> impl Iterator<Item = (&'a Place, &'a [u8])> {
        let others = self.marks.values().filter(|(mark, ..)| matches!(mark, Mark::Other | Mark::Foreign));
        others.map(|(_, place, text)| (*place, *text))
    }

    pub fn others(&self) -> Vec<(usize, String)> {
        let bare =
            |place: &Place, text| String::from_utf8_lossy(identifier::unquoted(place.part, text)).into();
        self.other_identifiers().map(|(place, text)| (place.number, bare(place, text))).collect()
    }

    /// Whether one of the record's people is the subject. None where it stands for others too, as in an array.
    fn is_subject(&self, person: &str) -> Option<bool> {
        let theirs = || self.marks.values().filter(|(_, place, _)| place.person.as_deref() == Some(person));
        let has = |wanted| theirs().any(|(mark, ..)| *mark == wanted);
        (!(has(Mark::Own) && has(Mark::Other))).then(|| has(Mark::Own))
    }

    /// One key for all of a record's fields says nothing of whose they are.
    fn has_a_key_for_each(&self) -> bool {
        self.marks.values().filter_map(|(.., text)| encrypted_for(text)).collect::<BTreeSet<_>>().len() > 1
    }

    fn below(&self, part: Part, field: Field<'_>) -> impl Iterator<Item = Mark> {
        let end = field.order() + field.node().size as isize;
        self.marks.range((part, field.order())..(part, end)).map(|(_, (mark, ..))| *mark)
    }

    fn has(&self, wanted: Mark, parts: &[Part]) -> bool {
        self.marks.iter().any(|((part, _), (mark, ..))| *mark == wanted && parts.contains(part))
    }

    /// A tombstone cannot be undone, so here a key that only looks like the identifier is not enough.
    pub fn is_shared(&self) -> bool {
        let named = self.has(Mark::Other, &Part::ALL) || self.has(Mark::Foreign, &[Part::Key]);
        named && !(self.own_key && self.has(Mark::Own, &[Part::Key]))
    }

    pub fn copy(&self) -> Copied {
        let mut copy = Copied { met: self.met.clone(), ..Copied::default() };
        // Someone whose identifier is missing can have their other fields here all the same.
        let identifiers = self.shape.places.iter().filter(|place| place.role.identifies());
        let mut people = identifiers.filter_map(|place| place.person.as_deref());
        let own = !self.shape.names_hidden
            && self.other_identifiers().next().is_none()
            && people.all(|person| self.is_subject(person) == Some(true));
        for (opening, part) in [("{", Part::Key), (",", Part::Value), (",", Part::Headers)] {
            copy.json += &format!("{opening}\"{part}\":");
            match self.parts.get(part) {
                Ok(document) => self.write(part, document, document.root(), own, &mut copy),
                Err(_) => copy.json += "\"[unreadable]\"",
            }
        }
        copy.json.push('}');
        copy
    }

    /// `own` says whether the personal fields here are the person's.
    fn write(&self, part: Part, document: &'a Document<'a>, field: Field<'a>, own: bool, copy: &mut Copied) {
        if !field.is_container() {
            return self.write_leaf(part, document, field, own, copy);
        }
        let is_object = matches!(field.data(), Data::Object { .. });
        copy.json.push(if is_object { '{' } else { '[' });
        for (position, child) in field.children().enumerate() {
            if position > 0 {
                copy.json.push(',');
            }
            if is_object {
                copy.json += &format!("{}:", serde_json::Value::from(child.name()));
            }
            // An object that names only one person is about that person.
            let has = |mark| child.is_container() && self.below(part, child).any(|found| found == mark);
            let own = match (has(Mark::Own), has(Mark::Other)) {
                (true, true) => own,
                (true, false) => true,
                (false, other) => own && !other && !has(Mark::Foreign),
            };
            self.write(part, document, child, own, copy);
        }
        copy.json.push(if is_object { '}' } else { ']' });
    }

    fn write_leaf(
        &self,
        part: Part,
        document: &'a Document<'a>,
        leaf: Field<'a>,
        own: bool,
        copy: &mut Copied,
    ) {
        let withheld = match self.marks.get(&(part, leaf.order())) {
            Some((Mark::Own, ..)) => None,
            Some((mark @ (Mark::Encrypted | Mark::Personal), place, _)) => {
                let declared = place.person.as_deref().and_then(|person| self.is_subject(person));
                // Only the person's own key will open a ciphertext.
                let by_key = || *mark == Mark::Encrypted && self.has_a_key_for_each();
                let claimed = || place.role == Role::Claimed && self.other_identifiers().next().is_none();
                (!declared.unwrap_or_else(|| own || by_key() || claimed())).then_some(place.label.as_str())
            }
            Some((_, place, _)) => Some(place.label.as_str()),
            // Keys and headers often repeat an identifier with no schema to say so.
            None if part != Part::Value && !(part == Part::Key && self.own_key) => {
                let text = document.text_of(leaf, self.arena);
                let repeats = |other: &[u8]| text.windows(other.len()).any(|window| window == other);
                self.other_identifiers().any(|(_, other)| repeats(other)).then_some("$")
            }
            None => None,
        };
        if let Some(path) = withheld {
            copy.withheld.insert(format!("{part}:{path}"));
            return copy.json += "\"[withheld]\"";
        }
        let exact = matches!(leaf.data(), Data::Double(_)).then(|| document.exact_number(leaf)).flatten();
        let text = exact.unwrap_or_else(|| serde_json::to_string(&leaf).unwrap_or_else(|_| "null".into()));
        copy.json += &text;
        if let Some((_, place, sealed)) = self.marks.get(&(part, leaf.order()))
            && matches!(place.role, Role::Encrypted | Role::Sealed)
            && encrypted_for(sealed).is_some()
        {
            copy.encrypted.push((text, matches!(leaf.data(), Data::Bytes(_))));
        }
    }
}
