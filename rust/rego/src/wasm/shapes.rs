//! Inputs that are parsed once. Records mostly differ only in their strings and numbers, so the module's copy of one
//! record is pointed at the text of the next. Parsing would be a third of a small filter's cost.
//!
//! Like `peek`, this knows the layout of values, so each shape is checked against the module's own parser first.

use std::ops::Range;

use super::peek::{OBJECT, word};
use crate::input::Json;

const MAX_SHAPES: usize = 16;
const MAX_LEAVES: usize = 32;
const MAX_SHAPE_BYTES: usize = 1024;
const NUMBER: u8 = 3;
const STRING: u8 = 4;
const ARRAY: u8 = 5;

/// The addresses of a leaf's pointer to its text, and of that text's length.
#[derive(Clone, Copy, Default)]
struct Slot {
    text: usize,
    length: usize,
}

pub struct Shape {
    outline: Vec<u8>,
    pub root: i32,
    slots: Vec<Slot>,
}

/// They live on the module's heap, until that is rewound.
#[derive(Default)]
pub struct Shapes {
    known: Vec<Shape>,
    outline: Vec<u8>,
}

/// The text with each leaf replaced as `leaf` says.
fn outline(json: &Json, output: &mut Vec<u8>, leaf: impl Fn(usize, &mut Vec<u8>)) {
    let mut copied = 0;
    for (position, Range { start, end }) in json.leaves.iter().enumerate() {
        output.extend_from_slice(json.text.get(copied..*start).unwrap_or_default());
        leaf(position, output);
        copied = *end;
    }
    output.extend_from_slice(json.text.get(copied..).unwrap_or_default());
}

impl Shapes {
    pub fn clear(&mut self) {
        self.known.clear();
    }

    /// An error says whether it is worth learning.
    pub fn find(&mut self, json: &Json) -> Result<&Shape, bool> {
        if json.leaves.len() > MAX_LEAVES || json.text.len() > MAX_SHAPE_BYTES {
            return Err(false);
        }
        self.outline.clear();
        // No JSON text holds this byte.
        outline(json, &mut self.outline, |_, output| output.push(0));
        self.known.iter().find(|shape| shape.outline == self.outline).ok_or(self.known.len() < MAX_SHAPES)
    }

    /// The text to parse for `learn`. Each leaf is its own position; any other string has an escape, and so is no number.
    pub fn numbered(json: &Json) -> Vec<u8> {
        let mut text = Vec::new();
        outline(json, &mut text, |position, output| output.extend(position.to_string().bytes()));
        text
    }

    /// Follows a `find` that failed.
    pub fn learn(&mut self, memory: &[u8], root: i32, leaves: usize) -> Option<&Shape> {
        let (mut slots, mut steps) = (vec![None; leaves], MAX_SHAPE_BYTES);
        find_slots(memory, root as usize, &mut slots, &mut steps)?;
        let slots = slots.into_iter().collect::<Option<_>>()?;
        self.known.push(Shape { outline: self.outline.clone(), root, slots });
        self.known.last()
    }
}

impl Shape {
    /// `address` is where the text lies in the module's memory.
    pub fn fill(&self, memory: &mut [u8], json: &Json, address: i32) {
        for (slot, leaf) in self.slots.iter().zip(&json.leaves) {
            for (at, value) in [(slot.text, address as usize + leaf.start), (slot.length, leaf.len())] {
                if let Some(word) = memory.get_mut(at..).and_then(<[u8]>::first_chunk_mut) {
                    *word = (value as u32).to_le_bytes();
                }
            }
        }
    }
}

/// `steps` ends the walk where the layout is another and leads in circles.
fn find_slots(memory: &[u8], value: usize, slots: &mut [Option<Slot>], steps: &mut usize) -> Option<()> {
    *steps = steps.checked_sub(1)?;
    let field = |offset: usize| word(memory, value + offset);
    let slot = match *memory.get(value)? {
        STRING => Slot { text: value + 8, length: value + 4 },
        NUMBER => Slot { text: value + 8, length: value + 12 },
        ARRAY => {
            let elements = field(4)?;
            return (0..field(8)?)
                .try_for_each(|at| find_slots(memory, word(memory, elements + 8 * at + 4)?, slots, steps));
        }
        OBJECT => {
            for bucket in 0..field(8)?.min(MAX_SHAPE_BYTES) {
                let mut entry = word(memory, field(4)? + 4 * bucket)?;
                while entry != 0 {
                    find_slots(memory, word(memory, entry + 4)?, slots, steps)?;
                    entry = word(memory, entry + 8)?;
                }
            }
            return Some(());
        }
        _ => return Some(()),
    };
    let text = memory.get(word(memory, slot.text)?..)?.get(..word(memory, slot.length)?)?;
    if let Some(position) = str::from_utf8(text).ok().and_then(|digits| digits.parse::<usize>().ok()) {
        *slots.get_mut(position)? = Some(slot);
    }
    Some(())
}
