//! The keys of the `encrypt` mask, as the keys topic holds them.
//!
//! Workers never agree on a key. Two that first meet a person at once each make one, and both are kept.

use std::collections::{BTreeMap, HashSet};
use std::sync::{PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use aes_gcm::Aes256Gcm;
use aes_gcm::aead::KeyInit;
use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use indexmap::IndexMap;
use serde::Deserialize;

use super::{Digester, Key, Person, open, seal};

const PREFIX: &str = "tg1:";

/// The part of a ciphertext that is the same for all of one person's. None for any other text.
pub fn encrypted_for(text: &[u8]) -> Option<&[u8]> {
    text.strip_prefix(PREFIX.as_bytes())?.get(..size_of::<Person>() * 4 / 3)
}
const FORMAT_VERSION: u32 = 1;

/// Tells one person's keys apart.
type Serial = [u8; 4];

#[derive(Debug, PartialEq, Eq)]
pub enum Undecryptable {
    /// It is not the mask's output, or it was altered.
    Malformed,
    Erased,
    UnknownKey,
}

#[derive(Default)]
struct Keys {
    /// The key that each person's fields are encrypted with.
    current: IndexMap<Person, (Serial, Key)>,
    others: BTreeMap<(Person, Serial), Key>,
    erased: HashSet<Person>,
    /// Made here, and not yet known to be in Kafka.
    unsaved: Vec<(Person, Serial, Key)>,
    forgetful: bool,
}

#[derive(Deserialize)]
struct Stored<'a> {
    version: u32,
    wrapped: Option<&'a str>,
}

pub struct Keyring {
    digester: Digester,
    wrapper: Aes256Gcm,
    keys: RwLock<Keys>,
}

fn header(person: &Person, serial: &Serial) -> Vec<u8> {
    [person.as_slice(), serial].concat()
}

impl Keyring {
    pub fn new(digest_key: &Key, wrapping_key: &Key) -> Self {
        Self {
            digester: Digester::new(digest_key),
            wrapper: Aes256Gcm::new(wrapping_key.into()),
            keys: RwLock::default(),
        }
    }

    /// For trials: its memory stays flat, and nothing that it encrypts can be decrypted.
    pub fn forgetful(digest_key: &Key, wrapping_key: &Key) -> Self {
        Self {
            keys: Keys { forgetful: true, ..Keys::default() }.into(),
            ..Self::new(digest_key, wrapping_key)
        }
    }

    fn read(&self) -> RwLockReadGuard<'_, Keys> {
        self.keys.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn write(&self) -> RwLockWriteGuard<'_, Keys> {
        self.keys.write().unwrap_or_else(PoisonError::into_inner)
    }

    /// The result must not leave the process before the `unsaved` keys are saved.
    pub fn encrypt(&self, scope: &str, subject: &[u8], plain: &[u8]) -> Result<String, &'static str> {
        let person = self.digester.person(scope, subject);
        let known = self.read().current.get(&person).copied();
        let (serial, key) = known.or_else(|| self.write().make(person)).ok_or("its subject was erased")?;
        let sealed =
            seal(&Aes256Gcm::new(&key.into()), &header(&person, &serial), plain).ok_or("it is too long")?;
        let mut text = String::with_capacity(PREFIX.len() + sealed.len() * 4 / 3 + 3);
        text.push_str(PREFIX);
        BASE64.encode_string(sealed, &mut text);
        Ok(text)
    }

    pub fn decrypt(&self, text: &[u8]) -> Result<Vec<u8>, Undecryptable> {
        let encoded = text.strip_prefix(PREFIX.as_bytes()).ok_or(Undecryptable::Malformed)?;
        let sealed = BASE64.decode(encoded).or(Err(Undecryptable::Malformed))?;
        let (person, rest) = sealed.split_first_chunk().ok_or(Undecryptable::Malformed)?;
        let (serial, rest) = rest.split_first_chunk().ok_or(Undecryptable::Malformed)?;
        let key = self.read().find(person, serial)?;
        open(&Aes256Gcm::new(&key.into()), &header(person, serial), rest).ok_or(Undecryptable::Malformed)
    }

    pub fn has_unsaved(&self) -> bool {
        !self.read().unsaved.is_empty()
    }

    /// The names and values of the records to write. They stay unsaved until `mark_saved`.
    pub fn unsaved(&self) -> Option<Vec<(String, String)>> {
        let unsaved = self.read().unsaved.clone();
        let record = |(person, serial, key): (Person, Serial, Key)| {
            let header = header(&person, &serial);
            let wrapped = BASE64.encode(seal(&self.wrapper, &header, &key)?.get(header.len()..)?);
            let name = format!("{}/{}", const_hex::encode(person), const_hex::encode(serial));
            Some((name, format!(r#"{{"version":{FORMAT_VERSION},"wrapped":"{wrapped}"}}"#)))
        };
        unsaved.into_iter().map(record).collect()
    }

    pub fn mark_saved(&self, count: usize) {
        let unsaved = &mut self.write().unsaved;
        unsaved.drain(..count.min(unsaved.len()));
    }

    /// Takes one record of the keys topic.
    pub fn absorb(&self, name: &[u8], value: Option<&[u8]>) -> Result<(), &'static str> {
        const FOREIGN: &str = "it is not a key of format version 1";
        let (person, serial) = name.split_at_checked(32).ok_or(FOREIGN)?;
        let person: Person = const_hex::decode_to_array(person).or(Err(FOREIGN))?;
        // An erasure's mark comes before its tombstones, and outlives them.
        let Some(value) = value else { return Ok(()) };
        let stored = serde_json::from_slice::<Stored<'_>>(value).ok();
        match (stored.filter(|stored| stored.version == FORMAT_VERSION).ok_or(FOREIGN)?.wrapped, serial) {
            (None, []) => self.write().erase(person),
            (Some(wrapped), [b'/', serial @ ..]) => {
                let serial: Serial = const_hex::decode_to_array(serial).or(Err(FOREIGN))?;
                if self.read().find(&person, &serial) == Err(Undecryptable::UnknownKey) {
                    let wrapped = BASE64.decode(wrapped).or(Err(FOREIGN))?;
                    let key = open(&self.wrapper, &header(&person, &serial), &wrapped)
                        .and_then(|key| key.try_into().ok())
                        .ok_or("it was wrapped with another master key")?;
                    self.write().add(person, serial, key);
                }
            }
            _ => return Err(FOREIGN),
        }
        Ok(())
    }
}

impl Keys {
    fn find(&self, person: &Person, serial: &Serial) -> Result<Key, Undecryptable> {
        match self.current.get(person) {
            Some((current, key)) if current == serial => Ok(*key),
            None if self.erased.contains(person) => Err(Undecryptable::Erased),
            _ => self.others.get(&(*person, *serial)).copied().ok_or(Undecryptable::UnknownKey),
        }
    }

    fn make(&mut self, person: Person) -> Option<(Serial, Key)> {
        if self.erased.contains(&person) {
            return None;
        }
        if self.forgetful {
            return Some(rand::random());
        }
        Some(*self.current.entry(person).or_insert_with(|| {
            let (serial, key) = rand::random();
            self.unsaved.push((person, serial, key));
            (serial, key)
        }))
    }

    fn add(&mut self, person: Person, serial: Serial, key: Key) {
        if !self.erased.contains(&person) && self.current.entry(person).or_insert((serial, key)).0 != serial {
            self.others.insert((person, serial), key);
        }
    }

    fn erase(&mut self, person: Person) {
        self.erased.insert(person);
        self.current.swap_remove(&person);
        self.others.retain(|(owner, _), _| *owner != person);
    }
}
