//! Which records of the keys topic are in force, and what a rotation writes in their place.

use std::collections::HashSet;
use std::io;

use indexmap::IndexMap;

use super::index::{Found, Index, NewFile, Payload, Slot};
use super::records::{Entry, Name, Wrapper, Wrapping};
use super::{Person, Stored};

pub struct Census {
    /// A payload starts with the generation, and with the key's position in `counts` or else `DELETED`.
    index: Index,
    erased: HashSet<Person>,
    /// The keys in force, by generation and keyspace.
    counts: IndexMap<(u32, String), u64>,
}

const DELETED: u32 = u32::MAX;

fn numbers(slot: &Slot) -> (u32, u32) {
    let number = u64::from_be_bytes(slot.payload.first_chunk().copied().unwrap_or_default());
    ((number >> 32) as u32, number as u32)
}

fn at(offset: i64, cause: impl std::fmt::Display) -> String {
    format!("offset {offset}: {cause}")
}

impl Census {
    pub fn new(new_file: Option<NewFile>) -> Self {
        Self { index: Index::new(new_file), erased: HashSet::new(), counts: IndexMap::new() }
    }

    pub fn counts(&self) -> impl Iterator<Item = (&(u32, String), &u64)> {
        self.counts.iter().filter(|(_, count)| **count > 0)
    }

    /// Takes the topic's committed records, in order. It needs no secret.
    pub fn absorb<'a>(&mut self, mut records: impl Iterator<Item = Stored<'a>>) -> Result<(), String> {
        records.try_for_each(|Stored { offset, name, value }| {
            match Entry::read(name, value).map_err(|cause| at(offset, cause))? {
                Entry::Key(name, value) => {
                    let entry = self.counts.entry((name.generation, value.keyspace.into_owned()));
                    let position = entry.index() as u32;
                    *entry.or_default() += 1;
                    self.replace(&name, position)
                }
                Entry::Tombstone(name) => self.replace(&name, DELETED),
                Entry::Erased(person) => {
                    self.erased.insert(person);
                    Ok(())
                }
                Entry::Nothing => Ok(()),
            }
            .map_err(|error| at(offset, format_args!("the local index cannot be used: {error}")))
        })
    }

    /// What to write so that these records' keys are under the newest wrapping key, and no erased person's is left.
    ///
    /// `keyspace_of` is given a person, and the keyspace that their key's record shows, which may be empty.
    pub fn rewrap<'a>(
        &self,
        records: impl Iterator<Item = Stored<'a>>,
        wrapping: &Wrapping,
        keyspace_of: impl Fn(&Person, &str) -> String,
    ) -> Result<Vec<(String, Option<String>)>, String> {
        let (mut wrapper, mut changes) = (Wrapper::new(wrapping), Vec::new());
        let newest = wrapping.newest().unwrap_or_default();
        for Stored { offset, name, value } in records {
            let Ok(Entry::Key(name, value)) = Entry::read(name, value) else { continue };
            let is_erased = self.erased.contains(&name.person);
            if !is_erased && (name.generation >= newest || !wrapping.keys.contains_key(&name.generation)) {
                continue;
            }
            let slot = self.find(&name).map_err(|error| at(offset, error))?.slot;
            if slot.is_none_or(|slot| numbers(&slot).1 == DELETED) {
                continue;
            }
            if !is_erased {
                let key = wrapper.unwrap(&name, &value).map_err(|cause| at(offset, cause))?;
                let keyspace = keyspace_of(&name.person, wrapper.keyspace(&name, &value));
                let renamed = Name { generation: newest, ..name };
                changes.push((renamed.to_string(), Some(wrapper.wrap(&renamed, &keyspace, &key)?)));
            }
            changes.push((name.to_string(), None));
        }
        Ok(changes)
    }

    fn find(&self, name: &Name) -> io::Result<Found> {
        self.index.find(&name.person, |slot| (slot.serial, numbers(slot).0) == (name.serial, name.generation))
    }

    fn replace(&mut self, name: &Name, position: u32) -> io::Result<()> {
        let found = self.find(name)?;
        let earlier = found.slot.and_then(|slot| self.counts.get_index_mut(numbers(&slot).1 as usize));
        match earlier {
            Some((_, count)) => *count -= 1,
            None if position == DELETED => return Ok(()),
            None => {}
        }
        let (mut payload, number): (Payload, _) =
            ([0; _], u64::from(name.generation) << 32 | u64::from(position));
        payload.split_at_mut(size_of::<u64>()).0.copy_from_slice(&number.to_be_bytes());
        self.index.put(found, &Slot { person: name.person, serial: name.serial, payload })
    }
}
