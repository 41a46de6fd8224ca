//! One walk down a part, with all its masks at once. It goes on into JSON in strings, and into Protobuf's `Any`.

mod direct;
mod inner;
mod replay;
mod unlisted;
mod wrappers;

use std::ops::Range;
use std::sync::Arc;

use bumpalo::collections::Vec as ArenaVec;

use super::envelope::{self, Zone};
use super::methods::{Leaf, Prepared};
use super::place::{Place, fingerprint};
use super::trail::{Key, Role, Trail};
use super::{Mask, MaskResult, Selector, Step, Surroundings};
use crate::document::json::{begins_like_json, may_hold_fields};
use crate::document::{ANY, Data, Document, Edit, Field, Replacement, Typed};
use crate::limits::MAX_MASK_WORK;
use crate::record::Part;
use crate::shape::{Fit, Masking};
use crate::watch::Watch;
use inner::Holder;
pub use replay::{Effect, Hit, can_replay};

pub struct Walked<'a> {
    pub edits: &'a [Edit<'a>],
    /// Why `otherwise` blocks the record. The edits still make it fit for the quarantine.
    pub blocked: Option<String>,
}

/// The edits that `masks`, in order of precedence, make to one part. An error is the first failure's reason.
#[inline]
pub fn edits<'a>(
    masks: &'a [Arc<Mask>],
    part: Part,
    document: &'a Document<'a>,
    surroundings: &Surroundings<'a>,
    results: &mut [MaskResult],
    watch: &mut Watch,
    fit: Option<&mut Fit<'_>>,
) -> Result<Walked<'a>, String> {
    let fit = fit.filter(|fit| {
        !matches!(fit.masking, Masking::Unusual)
            && replay::starts_as_usual(masks, document, surroundings, watch)
    });
    if let Some(fit @ &mut Fit { masking: Masking::Known { reached, masked }, .. }) = fit {
        return match replay::replay(masks, document, surroundings, results, fit.hits(), reached, masked) {
            Some(edits) => Ok(Walked { edits, blocked: None }),
            None => walked(masks, part, document, surroundings, results, watch, None),
        };
    }
    walked(masks, part, document, surroundings, results, watch, fit)
}

/// With a `learner`, that shape learns what the walk does.
#[inline(never)]
fn walked<'a>(
    masks: &'a [Arc<Mask>],
    part: Part,
    document: &'a Document<'a>,
    surroundings: &Surroundings<'a>,
    results: &mut [MaskResult],
    watch: &mut Watch,
    learner: Option<&mut Fit<'_>>,
) -> Result<Walked<'a>, String> {
    let mut walker = Walker::new(masks, part, *surroundings, watch, false);
    let edits = match learner {
        Some(fit) => {
            walker.trace =
                surroundings.arena.alloc_slice_fill_copy(document.root().nodes().len(), Effect::NONE);
            let edits = walker.walk(document);
            fit.learn(document.root(), if walker.failure.is_none() { walker.trace } else { &[] });
            edits
        }
        None => walker.go_direct(document).unwrap_or_else(|| walker.walk(document)),
    };
    for ((mask, state), result) in masks.iter().zip(&*walker.states).zip(results) {
        let is_absent = state.is_blind || (mask.required && !state.reached);
        *result = if is_absent { MaskResult::Failed } else { state.result };
        if is_absent && walker.failure.is_none() {
            walker.failure = Some(mask.reason(mask.absence(document)));
        }
    }
    walker.failure.map_or(Ok(Walked { edits, blocked: walker.blocked }), Err)
}

/// Tells the watch of what the masks let through.
pub fn look<'a>(
    masks: &'a [Arc<Mask>],
    part: Part,
    document: &'a Document<'a>,
    surroundings: Surroundings<'a>,
    watch: &mut Watch,
) {
    Walker::new(masks, part, surroundings, watch, true).walk(document);
}

/// What one mask has come to in this record.
#[derive(Clone, Copy)]
struct State<'a> {
    result: MaskResult,
    reached: bool,
    /// It goes by a tag, and the record has no schema.
    is_blind: bool,
    prepared: Option<Prepared<'a>>,
}

impl State<'_> {
    const NEW: Self = Self { result: MaskResult::Unmatched, reached: false, is_blind: false, prepared: None };
}

struct Walker<'a, 'w> {
    masks: &'a [Arc<Mask>],
    part: Part,
    surroundings: Surroundings<'a>,
    watch: &'w mut Watch,
    /// It makes no edits, and visits every field that passes.
    looks: bool,
    states: &'a mut [State<'a>],
    /// Those of the field at hand come last, after those of each field above it.
    trails: ArenaVec<'a, Trail<'a>>,
    /// A trail for each mask that goes by a tag.
    by_tag: ArenaVec<'a, (&'a str, Trail<'a>)>,
    has_keep: bool,
    /// How many leaves have passed or met a mask, and how many could not take `otherwise`.
    listed: usize,
    misfits: usize,
    layers: usize,
    /// Of the inner documents that are open.
    fields: usize,
    work: usize,
    failure: Option<String>,
    blocked: Option<String>,
    /// An effect for each node, while a shape is learning.
    trace: &'a mut [Effect],
}

/// The part's own document, or one inside it.
struct Layer<'a, 'd> {
    edits: ArenaVec<'d, Edit<'d>>,
    /// The tagged fields that are still ahead.
    tagged: &'d [(Field<'d>, Trail<'a>)],
    /// It is a text that `scrub` covers, so numbers and names count as text too.
    is_scrubbed: bool,
    /// The first edit that a Connect type refuses: its position, its mask's, and the field.
    misfit: Option<(usize, u32, String)>,
}

/// What the trails at one field come to.
#[derive(Default)]
struct Survey<'a> {
    winner: Option<Trail<'a>>,
    otherwise: Option<Trail<'a>>,
    /// A mask that could meet something further down.
    seeker: Option<Trail<'a>>,
    goes_on: bool,
    is_anchored: bool,
    /// `keep` names this very field, or an earlier route has masked it.
    is_vouched: bool,
}

/// What is special about a child.
#[derive(Default)]
struct Way<'d> {
    zone: Zone,
    /// It is the bytes of an `Any` with this type.
    type_url: Option<&'d str>,
    /// It has its edit already.
    is_replaced: bool,
}

impl<'a, 'w> Walker<'a, 'w> {
    #[inline(always)]
    fn new(
        masks: &'a [Arc<Mask>],
        part: Part,
        surroundings: Surroundings<'a>,
        watch: &'w mut Watch,
        looks: bool,
    ) -> Self {
        let arena = surroundings.arena;
        Self {
            masks,
            part,
            surroundings,
            watch,
            looks,
            states: arena.alloc_slice_fill_copy(masks.len(), State::NEW),
            trails: ArenaVec::new_in(arena),
            by_tag: ArenaVec::new_in(arena),
            has_keep: false,
            listed: 0,
            misfits: 0,
            layers: 0,
            fields: 0,
            work: 0,
            failure: None,
            blocked: None,
            trace: &mut [],
        }
    }

    fn start(&mut self, mask: &'a Mask, position: usize, role: Role) {
        let trail = Trail { steps: &[], mask, position: position as u32, role, named: true, specific: false };
        match &mask.selector {
            Selector::Path(path) => self.trails.push(Trail { steps: path.steps(), ..trail }),
            Selector::Tag(tag) => self.by_tag.push((tag, Trail { specific: true, ..trail })),
            Selector::Unlisted { keep, .. } => {
                self.trails.extend(keep.iter().map(|path| Trail {
                    steps: path.steps(),
                    role: Role::Keeps,
                    ..trail
                }));
                if role == Role::Masks {
                    self.trails.push(Trail { role: Role::Otherwise, ..trail });
                    self.has_keep = true;
                }
            }
        }
    }

    #[inline(never)]
    fn walk(&mut self, document: &'a Document<'a>) -> &'a [Edit<'a>] {
        let (Surroundings { passed, arena, .. }, mut from_row) = (self.surroundings, None);
        self.trails.reserve(2 * self.masks.len() + 8);
        for (position, mask) in self.masks.iter().enumerate() {
            let is_off = mask.is_off(self.surroundings);
            self.start(mask, position, if is_off { Role::Passes } else { Role::Masks });
            self.state(position as u32, |state| *state = State { reached: is_off, ..State::NEW });
            from_row = from_row.or(mask.from_row.then_some(position as u32));
        }
        let mut is_event = from_row.is_some();
        if self.has_keep || self.looks {
            for (position, mask) in (self.masks.len()..)
                .zip(passed)
                .filter(|(_, mask)| mask.part == self.part)
                .collect::<Vec<_>>()
            {
                self.start(mask, position, Role::Passed);
                is_event |= mask.from_row;
            }
        }
        let mut layer = self.layer(document, false);
        if !self.by_tag.is_empty() && document.may_hold_any() {
            self.trails.extend(self.by_tag.iter().map(|(_, trail)| Trail { role: Role::Seeks, ..*trail }));
        }
        let payload = Typed::root(document).payload(arena);
        let typed = payload.unwrap_or(Typed::root(document));
        let mut place = Place::root(typed);
        let from = payload.map_or(0, |payload| self.start_at_payload(payload.field));
        if is_event && envelope::is_event(place.typed.field) {
            place.zone = Zone::Event;
        } else if let Some(position) = from_row.filter(|_| place.typed.field.data() != Data::Null) {
            self.fail(position, "it is no Debezium change event");
        }
        self.visit(&mut layer, &place, typed, from, None);
        // An envelope is nothing without its payload.
        let is_whole = |edit: &&mut Edit<'_>| edit.field.order() == place.typed.field.order();
        if let Some(edit) = layer
            .edits
            .first_mut()
            .filter(is_whole)
            .filter(|it| matches!(it.replacement, Replacement::Remove))
        {
            edit.field = document.root();
        }
        self.finish(layer)
    }

    #[inline]
    fn finish<'d>(&mut self, layer: Layer<'a, 'd>) -> &'d [Edit<'d>] {
        if let Some((_, position, field)) = layer.misfit {
            self.fail_to_fit(position, &field);
        }
        layer.edits.into_bump_slice()
    }

    #[inline]
    fn layer<'d>(&mut self, document: &'d Document<'d>, is_scrubbed: bool) -> Layer<'a, 'd>
    where
        'a: 'd,
    {
        let arena = self.surroundings.arena;
        let mut tagged = ArenaVec::new_in(arena);
        for at in 0..self.by_tag.len() {
            let Some(&(tag, trail)) = self.by_tag.get(at) else { break };
            let mut found = ArenaVec::new_in(arena);
            if !document.find_tagged(tag, &mut found) && self.layers == 0 && trail.role == Role::Masks {
                self.state(trail.position, |state| state.is_blind = true);
            }
            tagged.extend(found.into_iter().map(|field| (field, trail)));
        }
        if self.by_tag.len() > 1 {
            tagged.sort_by_key(|(field, _)| field.order());
        }
        let mut edits = ArenaVec::with_capacity_in(self.masks.len() + 4, arena);
        if self.has_keep && document.has_unknown_fields() {
            edits.push(Edit { field: document.root(), replacement: Replacement::Known, mask: 0 });
        }
        Layer { edits, tagged: tagged.into_bump_slice(), is_scrubbed, misfit: None }
    }

    #[inline(always)]
    fn state(&mut self, position: u32, change: impl FnOnce(&mut State<'a>)) {
        self.states.get_mut(position as usize).map(change);
    }

    /// Always true. The walk goes on, so that the other masks are still counted.
    #[cold]
    fn fail(&mut self, position: u32, cause: impl std::fmt::Display) -> bool {
        if let Some(mask) = self.masks.get(position as usize).filter(|_| self.failure.is_none()) {
            self.failure = Some(mask.reason(cause));
            self.state(position, |state| state.result = MaskResult::Failed);
        }
        true
    }

    #[cold]
    fn fail_to_fit(&mut self, position: u32, field: &str) -> bool {
        let method = self.masks.get(position as usize).map_or("", |mask| mask.method_name);
        self.fail(position, format_args!("{field} cannot hold the result of {method}"))
    }

    fn own_trails(&mut self, from: usize) -> impl Iterator<Item = &mut Trail<'a>> {
        self.trails.iter_mut().skip(from)
    }

    /// The trails from `from` on are at this field. `place` has `typed` too, but for a shorter time.
    fn visit<'d>(
        &mut self,
        layer: &mut Layer<'a, 'd>,
        place: &Place<'_>,
        typed: Typed<'d>,
        from: usize,
        type_url: Option<&'d str>,
    ) where
        'a: 'd,
    {
        while let Some(((_, trail), later)) =
            layer.tagged.split_first().filter(|(it, _)| it.0.order() == typed.field.order())
        {
            self.trails.push(*trail);
            layer.tagged = later;
        }
        if self.has_keep {
            self.settle_keep(place, from);
        }
        // A row's string and an `Any`'s bytes stand for what they hold.
        let is_certain = type_url.is_some()
            || (place.zone != Zone::Plain && matches!(typed.field.data(), Data::String(_)));
        let survey = self.survey(layer, place, from, is_certain || typed.field.is_container());
        if !typed.field.is_container() {
            let leaf = Holder { typed, data: typed.data(self.surroundings.arena), type_url, is_certain };
            return self.leaf(layer, place, leaf, from, &survey);
        }
        let muted = place.muted || survey.winner.is_some();
        if let Some(winner) = survey.winner {
            if !place.muted {
                self.listed += 1;
                self.apply(layer, typed, typed.field.data(), winner.position);
            }
            // What is left of the walk only counts the masks below.
            let is_done = |trail: &&mut Trail<'_>| {
                trail.role != Role::Masks || (trail.steps.is_empty() && trail.mask.row.replaces_whole)
            };
            self.own_trails(from).filter(is_done).for_each(|trail| trail.role = Role::Spent);
        } else if envelope::is_unavailable(typed.field)
            && survey.otherwise.is_none_or(|it| !it.mask.row.replaces_whole)
        {
            // What is below it goes unvisited, so the trace would be wrong.
            self.trace = &mut [];
            layer.tagged =
                layer.tagged.split_at(layer.tagged.partition_point(|(it, _)| typed.field.contains(*it))).1;
            return;
        }
        let before = (layer.edits.len(), self.listed, self.misfits);
        self.descend(layer, &Place { muted, ..*place }, typed, from, &survey);
        // Where a schema needs an unlisted leaf, what holds it can go instead.
        if let Some(otherwise) =
            survey.otherwise.filter(|_| self.misfits > before.2 && self.listed == before.1)
            && otherwise.mask.typical().is_some_and(|it| typed.can_lose(it, self.surroundings.arena))
        {
            layer.edits.truncate(before.0);
            layer.misfit.take_if(|(at, ..)| *at >= before.0);
            self.misfits = before.2;
            self.unusual(typed.field);
            self.apply(layer, typed, typed.field.data(), otherwise.position);
        }
    }

    #[inline(always)]
    fn survey(
        &mut self,
        layer: &Layer<'a, '_>,
        place: &Place<'_>,
        from: usize,
        is_holder: bool,
    ) -> Survey<'a> {
        let (field, mut survey, mut is_listed) = (place.typed.field, Survey::default(), false);
        let mut effect = Effect::NONE;
        let first = |best: Option<Trail<'a>>, trail: Trail<'a>| {
            Some(best.filter(|it| it.position <= trail.position).unwrap_or(trail))
        };
        for trail in self.trails.iter_mut().skip(from).filter(|trail| trail.role != Role::Spent) {
            if !trail.has_arrived(place) {
                survey.goes_on = true;
                survey.is_anchored |= trail.is_anchored();
                if trail.role == Role::Masks && survey.seeker.is_none_or(|seeker| !seeker.names_way_in()) {
                    survey.seeker = Some(*trail);
                }
                continue;
            }
            match trail.role {
                Role::Masks => {
                    let row = trail.mask.row;
                    let meets = field.data() != Data::Null
                        && (row.replaces_whole || !is_holder)
                        && (!row.for_text
                            || layer.is_scrubbed
                            || place
                                .typed
                                .data(self.surroundings.arena)
                                .as_bytes()
                                .is_some_and(|it| str::from_utf8(it).is_ok()));
                    if let Some(state) = self.states.get_mut(trail.position as usize) {
                        state.reached = true;
                        state.result =
                            state.result.max(if meets { MaskResult::Masked } else { MaskResult::Unmatched });
                    }
                    let bit = 1_u64.unbounded_shl(trail.position);
                    (effect.reached, effect.masked) =
                        (effect.reached | bit, effect.masked | if meets { bit } else { 0 });
                    // Bytes may or may not be text.
                    effect.flags |= if row.for_text && matches!(field.data(), Data::Bytes(_)) {
                        Effect::UNUSUAL
                    } else {
                        0
                    };
                    is_listed |=
                        (meets || field.data() == Data::Null) && (trail.specific || !trail.mask.reveals);
                    survey.winner = if meets { first(survey.winner, *trail) } else { survey.winner };
                }
                Role::Otherwise => survey.otherwise = first(survey.otherwise, *trail),
                Role::Seeks | Role::Spent => {}
                Role::Keeps | Role::Passed | Role::Passes => {
                    survey.is_vouched |=
                        trail.role == Role::Passed || (trail.role == Role::Keeps && trail.named);
                    let names_elements = trail.named && matches!(field.data(), Data::Array { .. });
                    if !self.looks && !names_elements {
                        trail.role = Role::Spent;
                    }
                }
            }
        }
        self.note(field, |own| *own = Effect { flags: own.flags | effect.flags, ..effect });
        survey.otherwise = survey.otherwise.filter(|_| !is_listed);
        survey
    }

    #[inline(always)]
    fn descend<'d>(
        &mut self,
        layer: &mut Layer<'a, 'd>,
        place: &Place<'_>,
        typed: Typed<'d>,
        from: usize,
        survey: &Survey<'a>,
    ) where
        'a: 'd,
    {
        let (document, end) = (typed.document, self.trails.len());
        if document.has_unknown_fields() && !self.has_keep && !place.muted {
            let covers = |trail: &&Trail<'_>| trail.role == Role::Masks && trail.has_arrived(place);
            let mask = self.trails.iter().skip(from).find(covers).map(|trail| trail.position as usize);
            layer.edits.extend(mask.map(|mask| Edit {
                field: typed.field,
                replacement: Replacement::Known,
                mask,
            }));
        }
        let is_array = matches!(typed.field.data(), Data::Array { .. });
        let is_any = !is_array && document.may_hold_any() && document.message_name(typed.field) == Some(ANY);
        let packed = if is_any { self.packed(place, typed, from, survey) } else { None };
        let has_aliases = document.has_aliases();
        // Most trails wait for one name, and its length rules most members out.
        let mut lengths =
            if is_array || has_aliases || is_any || place.zone != Zone::Plain { u64::MAX } else { 0 };
        for trail in self.trails.iter().skip(from).filter(|trail| trail.role != Role::Spent) {
            lengths |=
                if let [Step::Name(name), ..] = trail.steps { 1 << (name.len() % 64) } else { u64::MAX };
        }
        let hides_names = !is_array && !place.muted && (layer.is_scrubbed || survey.otherwise.is_some());
        for (position, child) in typed.field.children().enumerate() {
            let (name, mut way) = (child.name(), Way::default());
            if lengths >> (name.len() % 64) & 1 == 1 {
                let aliases = if has_aliases { document.aliases(child) } else { &[] };
                let key = if is_array { Key::Element(position) } else { Key::Member { name, aliases } };
                match (packed, place.zone) {
                    (Some(type_url), _) => way = self.follow_into_any(from..end, key, type_url),
                    (_, Zone::Plain | Zone::Row) => self.follow(from..end, key, |_| true),
                    _ => way = self.follow_in_event(layer, place, child, from..end, key),
                }
            }
            let is_wanted = self.trails.len() > end
                || (self.looks && !place.muted)
                || layer.tagged.first().is_some_and(|(tagged, _)| child.contains(*tagged));
            if !is_wanted {
                continue;
            }
            let typed = typed.child(child);
            let mut below = Place {
                typed,
                up: Some(place),
                zone: way.zone,
                muted: place.muted || way.is_replaced,
                below_anchor: survey.is_anchored || place.zone != Zone::Plain || place.up.is_none(),
                is_inner: way.type_url.is_some(),
                fingerprint: if self.has_keep { fingerprint(place.fingerprint, name) } else { 0 },
            };
            if (hides_names || self.looks) && !below.muted && self.hide_name(layer, &below, child, end) {
                below.muted = true;
                self.unusual(child);
            }
            self.visit(layer, &below, typed, end, way.type_url);
            self.trails.truncate(end);
        }
    }

    #[inline(always)]
    fn follow(&mut self, own: Range<usize>, key: Key<'_>, wanted: impl Fn(&Trail<'a>) -> bool) {
        let start = self.trails.len();
        for at in own {
            let Some(&trail) = self.trails.get(at).filter(|trail| wanted(trail)) else { continue };
            trail.follow(key, |next| {
                if !next.repeats(self.trails.get(start..).unwrap_or_default()) {
                    self.trails.push(next);
                }
            });
        }
    }

    /// The same trails, for what a field holds.
    fn carry(&mut self, own: Range<usize>, wanted: impl Fn(&Trail<'a>) -> bool) {
        for at in own {
            let trail =
                self.trails.get(at).filter(|trail| trail.role != Role::Spent && wanted(trail)).copied();
            self.trails.extend(trail);
        }
    }

    #[inline(always)]
    fn leaf<'d>(
        &mut self,
        layer: &mut Layer<'a, 'd>,
        place: &Place<'_>,
        leaf: Holder<'d>,
        from: usize,
        survey: &Survey<'a>,
    ) where
        'a: 'd,
    {
        let (Holder { typed, data, .. }, bytes) = (leaf, leaf.data.as_bytes().unwrap_or_default());
        let may_enter = survey.goes_on || self.looks || survey.winner.is_some_and(|it| it.mask.row.for_text);
        self.note(typed.field, |effect| {
            effect.flags |= if may_enter { Effect::ENTERS } else { 0 }
                | if leaf.is_certain { Effect::UNUSUAL } else { 0 };
            // This text says nothing of the next.
            effect.flags |= if may_enter && may_hold_fields(bytes) { Effect::UNKNOWN } else { 0 };
        });
        if leaf.is_certain || (may_enter && begins_like_json(bytes) && !envelope::is_unavailable(typed.field))
        {
            if self.enter(layer, place, leaf, from, survey) {
                return;
            }
        } else if let Some(seeker) = survey
            .seeker
            .filter(|it| place.up.is_none() && it.names_way_in() && bytes.starts_with(b"Struct{"))
        {
            self.fail(
                seeker.position,
                "it is a Struct as text, which has no fields; write it with JsonConverter",
            );
        }
        if place.muted {
            return;
        }
        match (survey.otherwise, survey.winner) {
            // It stands where something listed could be.
            (Some(_), _) if survey.is_anchored && matches!(data, Data::Null) => {}
            (Some(_), _) => self.hide_unlisted(layer, place, typed, from),
            (None, Some(winner)) => {
                self.listed += 1;
                self.scrub_and_apply(layer, typed, data, winner, from);
            }
            (None, None) if self.looks && !survey.is_vouched => match data {
                Data::String(_) | Data::Bytes(_) => {
                    self.report(place, str::from_utf8(bytes).unwrap_or_default(), typed.field.name())
                }
                Data::Int(number) => {
                    self.report(place, itoa::Buffer::new().format(number), typed.field.name())
                }
                _ => {}
            },
            (None, None) => {}
        }
    }

    fn report(&mut self, place: &Place<'_>, text: &str, name: &str) {
        self.watch.read(self.part, text, name, || place.label());
    }

    /// A winner that leaves free text must not show what a `scrub` on the same field would hide.
    #[inline(always)]
    fn scrub_and_apply<'d>(
        &mut self,
        layer: &mut Layer<'a, 'd>,
        typed: Typed<'d>,
        mut data: Data<'d>,
        winner: Trail<'a>,
        from: usize,
    ) where
        'a: 'd,
    {
        let (mut change, earlier, mut has_scrubs) = (None, layer.edits.len(), false);
        if winner.mask.reveals && !self.looks && winner.mask.method.leaves_free_text() {
            let scrubs = |trail: &&Trail<'_>| {
                let meets = trail.role == Role::Masks && trail.steps.is_empty() && trail.mask.row.for_text;
                meets && trail.position != winner.position
            };
            for trail in self.trails.iter().skip(from).filter(scrubs) {
                has_scrubs = true;
                let leaf = Leaf { typed: &typed, data, prepared: Ok(&[]), surroundings: &self.surroundings };
                if let Ok(Some(scrubbed)) = trail.mask.method.apply(&leaf) {
                    (data, change) = (scrubbed.as_data(), Some(scrubbed));
                }
            }
        }
        if has_scrubs {
            self.unusual(typed.field);
        }
        self.apply(layer, typed, data, winner.position);
        if let Some(scrubbed) = change.filter(|_| layer.edits.len() == earlier) {
            self.put(layer, typed, scrubbed, winner.position, 0);
        }
    }

    #[inline(always)]
    fn apply<'d>(&mut self, layer: &mut Layer<'a, 'd>, typed: Typed<'d>, data: Data<'d>, position: u32)
    where
        'a: 'd,
    {
        let Some(mask) = self.masks.get(position as usize) else { return };
        self.note(typed.field, |effect| effect.applies = Some(position as u8));
        if self.looks
            || self.failure.is_some()
            || (!mask.row.replaces_whole && envelope::is_unavailable(typed.field))
        {
            return;
        }
        let Some(state) = self.states.get_mut(position as usize) else { return };
        let prepared = *state.prepared.get_or_insert_with(|| mask.method.prepare(self.surroundings));
        match mask.method.apply(&Leaf { typed: &typed, data, prepared, surroundings: &self.surroundings }) {
            Ok(Some(replacement)) => self.put(layer, typed, replacement, position, mask.row.cost),
            Ok(None) => {}
            Err(cause) => _ = self.fail(position, cause),
        }
    }

    #[inline(always)]
    fn put<'d>(
        &mut self,
        layer: &mut Layer<'a, 'd>,
        typed: Typed<'d>,
        replacement: Replacement<'d>,
        position: u32,
        cost: usize,
    ) where
        'a: 'd,
    {
        self.work += cost + replacement.size();
        match typed.fit(replacement, self.surroundings.arena) {
            _ if self.work > MAX_MASK_WORK => _ = self.fail(position, "the masks ran past their cost budget"),
            Ok(Some(replacement)) => {
                layer.edits.push(Edit { field: typed.field, replacement, mask: position as usize })
            }
            Ok(None) => {}
            Err(field) => _ = self.fail_to_fit(position, &field),
        }
    }
}
