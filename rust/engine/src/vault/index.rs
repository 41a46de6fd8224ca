//! A hash table of people that moves to a file once it is large, so that memory does not grow with them.
//!
//! A person is a keyed hash already, so its first bytes are its place. Collisions take the next free slot.

use std::io;

use super::{Person, Serial};

/// Bytes at offsets. What was never written reads as zeros.
pub trait Storage: Send + Sync {
    fn read(&self, at: usize, into: &mut [u8]) -> io::Result<()>;
    fn write(&mut self, at: usize, bytes: &[u8]) -> io::Result<()>;
}

/// Makes an empty file that nothing else can open, and that goes when it is dropped.
pub type NewFile = Box<dyn Fn() -> io::Result<Box<dyn Storage>> + Send + Sync>;

pub(super) type Payload = [u8; 48];

const SLOT_BYTES: usize = size_of::<Person>() + size_of::<Serial>() + size_of::<Payload>();
const FIRST_SLOTS: usize = 1 << 8;
const MOST_SLOTS_IN_MEMORY: usize = 1 << 19;
/// Nearly every search ends within one read of this many.
const WINDOW: usize = 4;
const SLOTS_MOVED_AT_ONCE: usize = 1 << 12;

type Raw = [u8; SLOT_BYTES];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Slot {
    pub person: Person,
    pub serial: Serial,
    pub payload: Payload,
}

impl Slot {
    fn of(raw: &Raw) -> Option<Self> {
        let (person, rest) = raw.split_first_chunk()?;
        let (serial, payload) = rest.split_first_chunk()?;
        let slot = Self { person: *person, serial: *serial, payload: payload.try_into().ok()? };
        (slot.person != Person::default()).then_some(slot)
    }

    fn raw(&self) -> Raw {
        let mut raw = [0; SLOT_BYTES];
        let (person, rest) = raw.split_at_mut(size_of::<Person>());
        let (serial, payload) = rest.split_at_mut(size_of::<Serial>());
        person.copy_from_slice(&self.person);
        serial.copy_from_slice(&self.serial);
        payload.copy_from_slice(&self.payload);
        raw
    }
}

/// Where a search ended. It holds only until the next `put`.
#[derive(Clone, Copy)]
pub(super) struct Found {
    position: usize,
    pub slot: Option<Slot>,
}

pub(super) struct Index {
    storage: Box<dyn Storage>,
    new_file: Option<NewFile>,
    /// The last slots' collisions run on past this, so nothing wraps around.
    capacity: usize,
    taken: usize,
}

/// People keep their order at every capacity, so growing is one pass.
fn home(person: &Person, capacity: usize) -> usize {
    (((u128::from_be_bytes(*person) >> 64) * capacity as u128) >> 64) as usize
}

impl Index {
    /// Without `new_file` it stays in memory.
    pub fn new(new_file: Option<NewFile>) -> Self {
        Self { storage: Box::new(Vec::new()), new_file, capacity: FIRST_SLOTS, taken: 0 }
    }

    /// The person's first slot that is `wanted`, or else the place for another.
    pub fn find(&self, person: &Person, wanted: impl Fn(&Slot) -> bool) -> io::Result<Found> {
        let (mut position, mut window) = (home(person, self.capacity), [[0; SLOT_BYTES]; WINDOW]);
        loop {
            self.storage.read(position * SLOT_BYTES, window.as_flattened_mut())?;
            for slot in window.iter().map(Slot::of) {
                if slot.is_none_or(|slot| slot.person == *person && wanted(&slot)) {
                    return Ok(Found { position, slot });
                }
                position += 1;
            }
        }
    }

    pub fn put(&mut self, found: Found, slot: &Slot) -> io::Result<()> {
        self.storage.write(found.position * SLOT_BYTES, &slot.raw())?;
        self.taken += usize::from(found.slot.is_none());
        if self.taken * 8 > self.capacity * 5 { self.grow() } else { Ok(()) }
    }

    fn grow(&mut self) -> io::Result<()> {
        let capacity = self.capacity * 2;
        let mut storage = match self.new_file.as_ref().filter(|_| capacity > MOST_SLOTS_IN_MEMORY) {
            Some(new_file) => new_file()?,
            None => Box::new(Vec::with_capacity((capacity + 2 * SLOTS_MOVED_AT_ONCE) * SLOT_BYTES)),
        };
        let mut old = vec![[0; SLOT_BYTES]; SLOTS_MOVED_AT_ONCE];
        let (mut run, mut moved, mut read, mut written) = (Vec::<Slot>::new(), Vec::<Raw>::new(), 0, 0);
        while read < self.capacity || !run.is_empty() {
            self.storage.read(read * SLOT_BYTES, old.as_flattened_mut())?;
            for slot in old.iter().map(Slot::of) {
                if let Some(slot) = slot {
                    run.push(slot);
                    continue;
                }
                // Only neighbours with no free slot between them can be out of order.
                run.sort_by_key(|slot| slot.person);
                for slot in run.drain(..) {
                    let gap = home(&slot.person, capacity).saturating_sub(written + moved.len());
                    moved.extend(std::iter::repeat_n([0; SLOT_BYTES], gap).chain([slot.raw()]));
                }
            }
            storage.write(written * SLOT_BYTES, moved.as_flattened())?;
            (read, written) = (read + old.len(), written + moved.len());
            moved.clear();
        }
        (self.storage, self.capacity) = (storage, capacity);
        Ok(())
    }
}

impl Storage for Vec<u8> {
    fn read(&self, at: usize, into: &mut [u8]) -> io::Result<()> {
        let held = self.get(at..).unwrap_or_default();
        let (known, beyond) = into.split_at_mut(held.len().min(into.len()));
        known.copy_from_slice(held.split_at(known.len()).0);
        beyond.fill(0);
        Ok(())
    }

    fn write(&mut self, at: usize, bytes: &[u8]) -> io::Result<()> {
        self.resize(self.len().max(at + bytes.len()), 0);
        self.split_at_mut(at).1.split_at_mut(bytes.len()).0.copy_from_slice(bytes);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;

    #[test]
    fn it_agrees_with_a_map_through_growth_and_crowding_at_both_ends() {
        for seed in 0..6 {
            let (mut random, mut index) = (fastrand::Rng::with_seed(seed), Index::new(None));
            let mut expected = HashMap::new();
            for _ in 0..30_000 {
                let mut person = u128::from(random.u16(1..12_000)).wrapping_mul(0x9e37 << 112 | 0x79b9_7f4b);
                if person % 97 == 0 {
                    person = [person >> 64, !(person >> 64)][seed as usize % 2];
                }
                let (person, serial) = (person.to_be_bytes(), [random.u8(..2); 4]);
                let slot = Slot { person, serial, payload: [random.u8(..); 48] };
                let found = index.find(&person, |each| each.serial == serial).unwrap();
                assert_eq!(found.slot, expected.insert((person, serial), slot));
                index.put(found, &slot).unwrap();
            }
            assert_eq!(index.taken, expected.len());
            for ((person, serial), slot) in expected {
                assert_eq!(index.find(&person, |each| each.serial == serial).unwrap().slot, Some(slot));
            }
        }
    }
}
