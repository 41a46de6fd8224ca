//! The records of the keys topic, and the wrapping of the keys in them.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;

use aes_gcm::Aes256Gcm;
use aes_gcm::aead::KeyInit;
use base64::Engine as _;
use bumpalo::Bump;
use serde::{Deserialize, Serialize};

use super::{BASE64, Digester, Key, Person, Serial, header, open, seal};

const FOREIGN: &str = "it is not a key of format version 1 or 2";

/// The key of a record that holds a wrapped key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Name {
    pub person: Person,
    pub serial: Serial,
    /// Of its wrapping key. It is in the name so that a late write never replaces a newer wrapping.
    pub generation: u32,
}

impl fmt::Display for Name {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}/{}", const_hex::encode(self.person), const_hex::encode(self.serial))?;
        if self.generation > 0 { write!(out, "/{}", self.generation) } else { Ok(()) }
    }
}

#[derive(Deserialize, Serialize)]
pub(super) struct Value<'a> {
    version: u32,
    /// Empty where it is not known.
    #[serde(borrow, default)]
    pub keyspace: Cow<'a, str>,
    /// In version 1 the wrapping does not depend on the keyspace, so this vouches for it.
    #[serde(skip_serializing_if = "Option::is_none")]
    proof: Option<&'a str>,
    wrapped: Option<&'a str>,
}

pub(super) enum Entry<'a> {
    Key(Name, Value<'a>),
    Tombstone(Name),
    /// It comes before the tombstones of the person's keys, and outlives them.
    Erased(Person),
    Nothing,
}

fn version_of(generation: u32) -> u32 {
    if generation == 0 { 1 } else { 2 }
}

fn parse_name(name: &[u8]) -> Option<(Person, Option<Name>)> {
    let mut parts = str::from_utf8(name).ok()?.splitn(3, '/');
    let person = const_hex::decode_to_array(parts.next()?).ok()?;
    let Some(serial) = parts.next() else { return Some((person, None)) };
    let generation = parts.next().map_or(Some(0), |text| text.parse().ok().filter(|number| *number > 0))?;
    Some((person, Some(Name { person, serial: const_hex::decode_to_array(serial).ok()?, generation })))
}

/// The generation that wraps the key of a record with this name.
pub fn generation_of(name: &[u8]) -> Option<u32> {
    Some(parse_name(name)?.1?.generation)
}

impl<'a> Entry<'a> {
    pub fn read(name: &[u8], value: Option<&'a [u8]>) -> Result<Self, &'static str> {
        let Some(value) = value else {
            return Ok(parse_name(name).and_then(|(_, name)| name).map_or(Self::Nothing, Self::Tombstone));
        };
        let value: Value<'_> = serde_json::from_slice(value).or(Err(FOREIGN))?;
        match (parse_name(name).ok_or(FOREIGN)?, value.wrapped) {
            ((person, None), None) if value.version == 1 => Ok(Self::Erased(person)),
            ((_, Some(name)), Some(_)) if value.version == version_of(name.generation) => {
                Ok(Self::Key(name, value))
            }
            _ => Err(FOREIGN),
        }
    }
}

/// The wrapping keys that a process has.
pub struct Wrapping {
    pub digest_key: Key,
    /// By generation. The master key gives generation 0.
    pub keys: BTreeMap<u32, Key>,
    /// A reader's keyspace. Its `keys` are then the ones that are derived for that keyspace.
    pub keyspace: Option<String>,
    /// Keys under an earlier generation have been wrapped again.
    pub oldest: u32,
    /// From this offset on, a key under `oldest` may have come too late to be wrapped again.
    pub oldest_end: Option<i64>,
}

impl Wrapping {
    pub fn newest(&self) -> Option<u32> {
        self.keys.last_key_value().map(|(generation, _)| *generation)
    }

    /// What wraps a keyspace's keys. It says nothing of any other keyspace's.
    pub fn key_for(&self, generation: u32, keyspace: &str) -> Option<Key> {
        let key = self.keys.get(&generation)?;
        let is_derived = generation > 0 && self.keyspace.is_none();
        Some(if is_derived { Digester::new(key).whole("keyspace", keyspace.as_bytes()) } else { *key })
    }
}

/// Keeps each cipher for the rest of a batch.
pub(super) struct Wrapper<'w> {
    wrapping: &'w Wrapping,
    digester: Digester,
    ciphers: Vec<(u32, String, Aes256Gcm)>,
}

impl<'w> Wrapper<'w> {
    pub fn new(wrapping: &'w Wrapping) -> Self {
        Self { wrapping, digester: Digester::new(&wrapping.digest_key), ciphers: Vec::new() }
    }

    fn cipher(&mut self, generation: u32, keyspace: &str) -> Option<&Aes256Gcm> {
        let known = self.ciphers.iter().position(|each| (each.0, each.1.as_str()) == (generation, keyspace));
        if known.is_none() {
            let key = self.wrapping.key_for(generation, keyspace)?;
            self.ciphers.push((generation, keyspace.to_owned(), Aes256Gcm::new(&key.into())));
        }
        known.map_or(self.ciphers.last(), |at| self.ciphers.get(at)).map(|(.., cipher)| cipher)
    }

    fn proof(&self, person: &Person, keyspace: &str) -> String {
        BASE64.encode(self.digester.person("proof", &[person, keyspace.as_bytes()].concat()))
    }

    /// The record's value.
    pub fn wrap(&mut self, name: &Name, keyspace: &str, key: &Key) -> Result<String, &'static str> {
        const FAILED: &str = "a key cannot be wrapped";
        let (header, cipher) = (header(&name.person, &name.serial), self.cipher(name.generation, keyspace));
        let arena = Bump::new();
        let sealed = seal(cipher.ok_or(FAILED)?, rand::random(), &header, key, &arena).ok_or(FAILED)?;
        let wrapped = BASE64.encode(sealed.split_at(header.len()).1);
        let proof = (name.generation == 0).then(|| self.proof(&name.person, keyspace));
        let value = Value {
            version: version_of(name.generation),
            keyspace: keyspace.into(),
            proof: proof.as_deref(),
            wrapped: Some(&wrapped),
        };
        serde_json::to_string(&value).or(Err(FAILED))
    }

    pub fn unwrap(&mut self, name: &Name, value: &Value<'_>) -> Result<Key, &'static str> {
        let wrapped = BASE64.decode(value.wrapped.unwrap_or_default()).or(Err(FOREIGN))?;
        self.cipher(name.generation, &value.keyspace)
            .and_then(|cipher| open(cipher, &header(&name.person, &name.serial), &wrapped)?.try_into().ok())
            .ok_or("it was wrapped with another master key")
    }

    /// Empty unless the record shows which it is. Anyone who may write the topic could claim one.
    pub fn keyspace<'v>(&self, name: &Name, value: &'v Value<'_>) -> &'v str {
        let is_proven =
            name.generation > 0 || value.proof == Some(&self.proof(&name.person, &value.keyspace));
        if is_proven { &value.keyspace } else { "" }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_damaged_record_never_gives_another_key_or_another_keyspace() {
        let keys = [(0, [1; 32]), (7, [2; 32])].into();
        let wrapping = Wrapping { digest_key: [3; 32], keys, keyspace: None, oldest: 0, oldest_end: None };
        let (mut wrapper, mut random) = (Wrapper::new(&wrapping), fastrand::Rng::with_seed(1));
        for round in 0..20_000 {
            let (person, serial) = (random.u128(..).to_be_bytes(), random.u32(..).to_be_bytes());
            let (name, key) = (Name { person, serial, generation: round % 2 * 7 }, [random.u8(..); 32]);
            let value = wrapper.wrap(&name, "a \"é\"", &key).unwrap();
            let mut record = [name.to_string().into_bytes(), value.into_bytes()];
            let is_whole = round < 100;
            if !is_whole {
                let part = &mut record[random.usize(..2)];
                let at = random.usize(..part.len());
                part[at] = *random.choice(b"07a/\"\\x\xff").unwrap();
            }
            let opened = match Entry::read(&record[0], Some(&record[1])) {
                Ok(Entry::Key(read, value)) => wrapper
                    .unwrap(&read, &value)
                    .map(|found| (read, found, wrapper.keyspace(&read, &value).to_owned()))
                    .ok(),
                _ => None,
            };
            let [whole, unplaced] = ["a \"é\"", ""].map(|keyspace| Some((name, key, keyspace.to_owned())));
            assert!(opened == whole || (!is_whole && (opened == unplaced || opened.is_none())));
        }
    }
}
