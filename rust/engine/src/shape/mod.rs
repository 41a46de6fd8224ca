//! What the records of a topic have in common, learnt from the records, so that each stage need not find it out again.
//!
//! A shape is a tree of places. A place is one path of names, with all the elements of an array as one. Whatever
//! depends only on the path is worked out once for each place. A shape answers only where it is sure, and leaves every
//! other record to the reference: the plain decoders, the `jsonschema` crate, CEL's evaluator and the masks' walk.

mod fit;
mod json;
mod locate;
mod place;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bumpalo::Bump;

pub(crate) use fit::{Fit, Masking};
use place::{Place, PlaceId, ROOT};

use crate::document::{Field, Spare, WriterSchema};
use crate::mask::{Effect, Hit};
use crate::parts::{Decoded, Source};
use crate::plan::Plan;

/// Of one shape, and of all the shapes of one thread. A place takes about 400 bytes.
const MAX_PLACES: usize = 2048;
const MAX_PLACES_IN_ALL: usize = 48 * 1024;
/// Once so many records have found no room, all is forgotten, since some shapes may be those of earlier plans.
const MAX_TURNED_AWAY: usize = 1_000_000;
/// A record that fits earns `GAIN`, one that has to be learnt costs `LOSS`, and one that is left alone earns 1. So where
/// nothing repeats, one record in `LOSS` is tried.
const GAIN: i32 = 32;
const LOSS: i32 = 128;
const MAX_CREDIT: i32 = 64 * LOSS;

/// A plan's id, the address of a writer's schema or 0, and a Protobuf message.
type Key = (u64, usize, usize);

#[derive(Default)]
pub struct Shapes {
    /// Sends every record to the reference, for the tests that compare the two.
    pub is_off: bool,
    /// How many records have fitted a shape.
    pub fitted: u64,
    all: Vec<Shape>,
    positions: HashMap<Key, usize>,
    latest: (Key, usize),
    places: usize,
    turned_away: usize,
}

/// The shape whose places a value's nodes have.
#[derive(Clone, Copy)]
pub(crate) struct Fitted {
    position: usize,
    life: u64,
}

pub(crate) struct Shape {
    places: Vec<Place>,
    /// No other list of places has had it.
    life: u64,
    /// It keeps the address in the key from being used again.
    _schema: Option<Arc<WriterSchema>>,
    credit: i32,
    /// Tells one object from the next, to notice a repeated name.
    serial: u64,
    /// The place of each path that the plan's quick rules read, or 0 where there is not exactly one.
    paths: Vec<PlaceId>,
    /// What the masks' walk does, by the number that a place gives for a kind of data.
    effects: Vec<Effect>,
    /// The fields of the latest record that masks replace.
    hits: Vec<Hit>,
    /// How many places there were when `paths` was made.
    settled: usize,
}

impl Shapes {
    /// Gives the shape if the value fits it. `decoded` may get the value even if it does not.
    #[inline]
    pub(crate) fn decode<'a>(
        &mut self,
        plan: &Plan,
        source: &Source<'a>,
        arena: &'a Bump,
        spare: &mut Spare,
        decoded: &mut Option<Decoded<'a>>,
    ) -> Option<Fitted> {
        (!self.is_off).then_some(())?;
        let text = source.json();
        let message = match text {
            Some(_) => 0,
            None => decoded.insert(source.decode(arena, spare.take())).as_ref().ok()?.ordered_message()?,
        };
        let position = self.find(plan, source.schema, message)?;
        let shape = self.all.get_mut(position)?;
        if shape.credit < 0 {
            shape.credit += 1;
            return None;
        }
        let known = shape.places.len();
        let fits = match text {
            None => shape.locate(decoded.as_mut()?.as_mut().ok()?.nodes_mut()).is_some(),
            Some(text) => {
                let document = source.undecoded_json(spare.take())?;
                let nodes = decoded.insert(Ok(document)).as_mut().ok()?.nodes_mut();
                json::decode(shape, text, arena, nodes).or_else(|| decoded.take().and(None)).is_some()
            }
        };
        if fits && shape.settled == shape.places.len() {
            (shape.credit, self.fitted) = ((shape.credit + GAIN).min(MAX_CREDIT), self.fitted + 1);
        } else {
            let has_room = self.places < MAX_PLACES_IN_ALL || shape.places.len() == known;
            shape.settle(plan, !has_room || (!fits && shape.places.len() >= MAX_PLACES));
            self.places = self.places + shape.places.len() - known;
            if !has_room {
                self.turned_away += LOSS as usize;
                return None;
            }
        }
        fits.then_some(Fitted { position, life: shape.life })
    }

    /// `None` if the shape has started anew since.
    #[inline]
    pub(crate) fn fit(&mut self, fitted: Fitted, root: Field<'_>) -> Option<Fit<'_>> {
        self.all
            .get_mut(fitted.position)
            .filter(|shape| shape.life == fitted.life)
            .map(|shape| shape.fit(root))
    }

    #[inline]
    fn find(&mut self, plan: &Plan, schema: Option<&Arc<WriterSchema>>, message: usize) -> Option<usize> {
        let key = (plan.id, schema.map_or(0, |schema| Arc::as_ptr(schema).addr()), message);
        if self.turned_away > MAX_TURNED_AWAY {
            *self = Self { fitted: self.fitted, ..Self::default() };
        }
        if self.latest.0 != key {
            let position = match self.positions.get(&key) {
                Some(position) => *position,
                None if self.places >= MAX_PLACES_IN_ALL => {
                    self.turned_away += 1;
                    return None;
                }
                None => {
                    self.all.push(Shape::new(plan, schema.cloned()));
                    self.positions.insert(key, self.all.len() - 1);
                    self.places += 2;
                    self.all.len() - 1
                }
            };
            self.latest = (key, position);
        }
        Some(self.latest.1)
    }
}

fn new_life() -> u64 {
    static LIVES: AtomicU64 = AtomicU64::new(0);
    LIVES.fetch_add(1, Ordering::Relaxed)
}

impl Shape {
    fn new(plan: &Plan, schema: Option<Arc<WriterSchema>>) -> Self {
        Self {
            places: vec![Place::default(), Place::root(plan)],
            life: new_life(),
            _schema: schema,
            credit: MAX_CREDIT,
            serial: 0,
            paths: Vec::new(),
            effects: Effect::FIRST.into(),
            hits: Vec::new(),
            settled: 0,
        }
    }

    /// After a record that did not fit, or that had something new. A full shape starts anew, since its names may be data.
    #[cold]
    fn settle(&mut self, plan: &Plan, starts_anew: bool) {
        self.credit -= LOSS;
        if starts_anew {
            self.places = vec![Place::default(), Place::root(plan)];
            (self.life, self.effects, self.settled) = (new_life(), Effect::FIRST.into(), 0);
        }
        if self.settled != self.places.len() {
            let paths = plan.rules().flat_map(|rule| rule.quick_paths());
            self.paths = paths.map(|path| self.place_of(path).unwrap_or(0)).collect();
            self.settled = self.places.len();
        }
    }

    fn place_of(&self, path: &[Box<str>]) -> Option<PlaceId> {
        path.iter().try_fold(ROOT, |parent, name| {
            let mut named = self.members_named(parent, name);
            named.next().filter(|_| named.next().is_none())
        })
    }
}
