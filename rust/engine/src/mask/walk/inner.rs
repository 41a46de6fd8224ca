//! Other encodings inside a field: JSON in a string or in bytes, and the message in a Protobuf `Any`.

use std::ops::Range;

use super::{Layer, Survey, Walker, Way};
use crate::document::{Data, Document, Replacement, Typed, Undecodable, Unfit};
use crate::limits::{MAX_FIELDS, MAX_LAYERS};
use crate::mask::Step;
use crate::mask::envelope::Zone;
use crate::mask::place::Place;
use crate::mask::trail::{Key, Role, Trail};

/// A leaf that may hold a document.
#[derive(Clone, Copy)]
pub struct Holder<'d> {
    pub typed: Typed<'d>,
    pub data: Data<'d>,
    /// Of the `Any` whose bytes it is.
    pub type_url: Option<&'d str>,
    /// It stands for what it holds, as a row's string and an `Any`'s bytes do.
    pub is_certain: bool,
}

impl<'a> Walker<'a, '_> {
    /// Whether the leaf is dealt with. If not, it is only text.
    #[inline(never)]
    pub(super) fn enter<'d>(
        &mut self,
        layer: &mut Layer<'a, 'd>,
        place: &Place<'_>,
        holder: Holder<'d>,
        from: usize,
        survey: &Survey<'a>,
    ) -> bool
    where
        'a: 'd,
    {
        let muted = place.muted || survey.winner.is_some_and(|winner| !winner.mask.reveals);
        if muted && survey.seeker.is_none() {
            return false;
        }
        let document = match self.open(holder) {
            Ok(document) => document,
            Err(cause) => return !muted && self.refuse(place, holder, from, survey, &cause),
        };
        let scrubs = survey.winner.is_some_and(|winner| winner.mask.row.for_text);
        let (end, listed, size) = (self.trails.len(), self.listed, document.root().node().size as usize);
        self.carry(from..end, |trail| match trail.role {
            _ if !trail.has_arrived(place) => true,
            Role::Otherwise => !muted && survey.otherwise.is_some(),
            Role::Masks => !muted && (holder.is_certain || (scrubs && trail.mask.row.for_text)),
            Role::Seeks => holder.type_url.is_some(),
            _ => true,
        });
        (self.layers, self.fields) = (self.layers + 1, self.fields + size);
        let mut inner = self.layer(&document, scrubs);
        let typed = Typed::unpacked(&document);
        let root = Place { typed, up: Some(place), muted, below_anchor: false, is_inner: true, ..*place };
        self.visit(&mut inner, &root, typed, end, None);
        (self.layers, self.fields) = (self.layers - 1, self.fields - size);
        self.trails.truncate(end);
        // Even the names in an unlisted string stay hidden, unless the policy knows of something in it.
        if muted || (survey.otherwise.is_some() && !holder.is_certain && self.listed == listed) {
            return false;
        }
        let (edits, arena) = (self.finish(inner), self.surroundings.arena);
        let (mut data, mut change) = (holder.data, None);
        if let Some(first) = edits.first().filter(|_| !self.looks) {
            let mut bytes = Vec::new();
            let replacement = match document.rewrite(edits, &mut bytes) {
                Ok(true) => match (str::from_utf8(&bytes), data) {
                    (Ok(text), Data::String(_)) => Replacement::Text(arena.alloc_str(text)),
                    _ => Replacement::Bytes(arena.alloc_slice_copy(&bytes)),
                },
                Ok(false) => Replacement::Remove,
                Err(Unfit::Field { mask, field }) => return self.fail_to_fit(mask as u32, &field),
                Err(Unfit::Rejected(why)) => return self.fail(first.mask as u32, why),
            };
            data = replacement.as_data();
            change = Some((replacement, first.mask as u32));
        }
        match (survey.winner.filter(|_| !scrubs && data != Data::Null), change) {
            // What it leaves of the text must not be what another mask hides.
            (Some(winner), _) => self.scrub_and_apply(layer, holder.typed, data, winner, from),
            (None, Some((replacement, position))) => self.put(layer, holder.typed, replacement, position, 0),
            (None, None) => {}
        }
        true
    }

    fn open<'d>(&self, holder: Holder<'d>) -> Result<Document<'d>, Undecodable>
    where
        'a: 'd,
    {
        let (bytes, arena) = (holder.data.as_bytes().unwrap_or_default(), self.surroundings.arena);
        if self.layers == MAX_LAYERS {
            return Err(Undecodable::Other(
                format!("it lies inside more than {MAX_LAYERS} encodings").into(),
            ));
        }
        let packed = holder.type_url.and_then(|url| holder.typed.document.unpack(url, bytes, arena));
        let document = packed.unwrap_or_else(|| Document::inner(bytes, arena))?;
        let fits = self.fields + document.root().node().size as usize <= MAX_FIELDS;
        if fits { Ok(document) } else { Err(Undecodable::TooWide) }
    }

    /// Fails a mask that has to look inside, and gives whether there is one.
    fn refuse(
        &mut self,
        place: &Place<'_>,
        holder: Holder<'_>,
        from: usize,
        survey: &Survey<'a>,
        cause: &Undecodable,
    ) -> bool {
        let (is_text, is_hidden) =
            (matches!(cause, Undecodable::Malformed { .. }), survey.otherwise.is_some());
        let blamed = self.trails.iter().skip(from).find(|trail| match trail.role {
            Role::Masks | Role::Otherwise if place.zone != Zone::Plain => true,
            Role::Masks if trail.names_way_in() => true,
            Role::Masks | Role::Seeks if holder.is_certain => !is_hidden,
            Role::Masks => !is_text && !is_hidden && !trail.steps.is_empty(),
            _ => false,
        });
        let blamed = blamed.map(|trail| trail.position);
        blamed.is_some_and(|position| {
            self.fail(position, format_args!("what {} holds cannot be decoded: {cause}", place.label()))
        })
    }

    /// The type URL of an `Any` whose type the schema has. With another type, what could reach into it fails.
    pub(super) fn packed<'d>(
        &mut self,
        place: &Place<'_>,
        typed: Typed<'d>,
        from: usize,
        survey: &Survey<'a>,
    ) -> Option<&'d str> {
        let Data::String(type_url) = typed.field.member("type_url")?.data() else { return None };
        if typed.document.has_type(type_url) {
            return Some(type_url);
        }
        let own =
            || self.trails.iter().skip(from).filter(|trail| matches!(trail.role, Role::Masks | Role::Seeks));
        let ends_at = |trail: &Trail<'_>, name: &str| matches!(trail.steps, [Step::Name(own)] if own == name);
        let hides = |trail: &&Trail<'_>| {
            trail.role == Role::Masks
                && !trail.mask.reveals
                && (trail.steps.is_empty() || ends_at(trail, "value"))
        };
        let is_empty = typed.field.children().all(|child| !child.is_named("value") || child.node().unset);
        let is_safe = place.muted
            || is_empty
            || survey.is_vouched
            || survey.otherwise.is_some()
            || own().any(|it| hides(&it));
        if let Some(trail) = own().find(|trail| !is_safe && !ends_at(trail, "type_url")) {
            self.fail(
                trail.position,
                format_args!("{} is an Any of a type that the schema lacks", place.label()),
            );
        }
        None
    }

    pub(super) fn follow_into_any<'d>(
        &mut self,
        own: Range<usize>,
        key: Key<'_>,
        type_url: &'d str,
    ) -> Way<'d> {
        // The two fields of an `Any` can still be masked by name. Otherwise the URL stays, so that it can be unpacked.
        self.follow(own.clone(), key, |trail| {
            trail.role == Role::Masks && matches!(trail.steps, [Step::Name(_)])
        });
        if !matches!(key, Key::Member { name: "value", .. }) {
            return Way::default();
        }
        self.carry(own, |_| true);
        Way { type_url: Some(type_url), ..Way::default() }
    }
}
