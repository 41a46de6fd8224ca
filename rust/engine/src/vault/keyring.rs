//! The keys of the `encrypt` mask.
//!
//! Workers never agree on a key. Two that first meet a person at once each make one, and both are kept.

use std::io;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use aes_gcm::aead::{AeadInOut, KeyInit};
use aes_gcm::{Aes256Gcm, Nonce};
use base64::Engine as _;
use bumpalo::Bump;

use super::index::{Index, NewFile, Payload, Slot};
use super::records::{Entry, Name, Wrapper, Wrapping};
use super::{BASE64, Digester, Key, NONCE_BYTES, Person, Serial, Stored, TAG_BYTES, header, open, seal};

const PREFIX: &str = "tg1:";
/// What each slot of an erased person holds in place of a key.
const ERASED: Payload = [0; _];
const RECENT_PEOPLE: usize = 1 << 8;
const TOO_LONG: &str = "it is too long";
const BROKEN: &str = "the local index of people's keys cannot be used";

/// The part of a ciphertext that is the same for all of one person's. None for any other text.
pub fn encrypted_for(text: &[u8]) -> Option<&[u8]> {
    text.strip_prefix(PREFIX.as_bytes())?.get(..size_of::<Person>() * 4 / 3)
}

#[derive(Debug, PartialEq, Eq)]
pub enum Undecryptable {
    /// It is not the mask's output, or it was altered.
    Malformed,
    Erased,
    UnknownKey,
}

pub struct Keyspace {
    name: Arc<str>,
    scope: String,
}

impl Keyspace {
    /// Unless it is `by_person`, all subjects are empty, and no erasure can name their key.
    pub fn new(name: &str, by_person: bool) -> Self {
        Self { name: name.into(), scope: format!("{}:{name}", if by_person { "key" } else { "shared" }) }
    }
}

type Current = (Serial, Key);

struct Keys {
    index: Index,
    /// Made here, and not yet known to be in Kafka.
    unsaved: Vec<(Person, Current, Arc<str>)>,
}

pub struct Keyring {
    digester: Digester,
    /// Wraps the keys in the index. It is never stored, so what a disk keeps of the index is useless.
    local: Aes256Gcm,
    keys: RwLock<Keys>,
    /// Spares the index a record's second field, and a keyspace's one key. It is filled only under a lock of `keys`.
    recent: Mutex<Vec<Option<(Person, Current)>>>,
    /// Nonces count up from a random start. Random ones would be safe for only 2^32 fields under one key.
    first_nonce: u128,
    nonces: AtomicU64,
    forgetful: bool,
    fault: OnceLock<String>,
}

fn recent_place(person: &Person) -> usize {
    u128::from_be_bytes(*person) as usize % RECENT_PEOPLE
}

/// A person and a serial have one key, so this never seals two.
fn local_nonce(person: &Person, serial: &Serial) -> [u8; NONCE_BYTES] {
    header(person, serial).last_chunk().copied().unwrap_or_default()
}

impl Keyring {
    /// One that is `forgetful` is for trials: it keeps no key that it makes, so nothing can be decrypted.
    pub fn new(digest_key: &Key, new_file: Option<NewFile>, forgetful: bool) -> Self {
        Self {
            digester: Digester::new(digest_key),
            local: Aes256Gcm::new(&rand::random::<Key>().into()),
            keys: Keys { index: Index::new(new_file), unsaved: Vec::new() }.into(),
            recent: vec![None; RECENT_PEOPLE].into(),
            first_nonce: rand::random(),
            nonces: 0.into(),
            forgetful,
            fault: OnceLock::new(),
        }
    }

    /// Why its index failed. From then on, no verdict that it had a part in may be used.
    pub fn fault(&self) -> Option<&str> {
        self.fault.get().map(String::as_str)
    }

    /// The result must not leave the process before the `unsaved` keys are saved.
    pub fn encrypt<'a>(
        &self,
        keyspace: &Keyspace,
        subject: &[u8],
        plain: &[u8],
        arena: &'a Bump,
    ) -> Result<&'a str, &'static str> {
        let person = self.digester.person(&keyspace.scope, subject);
        let (serial, key) = self.checked(self.current(person, keyspace))?.ok_or("its subject was erased")?;
        let count = self.first_nonce.wrapping_add(self.nonces.fetch_add(1, Ordering::Relaxed).into());
        let nonce = count.to_be_bytes().last_chunk().copied().unwrap_or_else(rand::random);
        let (cipher, header) = (Aes256Gcm::new(&key.into()), header(&person, &serial));
        let sealed = seal(&cipher, nonce, &header, plain, arena).ok_or(TOO_LONG)?;
        let length = PREFIX.len() + base64::encoded_len(sealed.len(), false).ok_or(TOO_LONG)?;
        let text = arena.alloc_slice_fill_default(length);
        let (prefix, rest) = text.split_at_mut(PREFIX.len());
        prefix.copy_from_slice(PREFIX.as_bytes());
        BASE64.encode_slice(sealed, rest).or(Err(TOO_LONG))?;
        simdutf8::basic::from_utf8(text).or(Err(TOO_LONG))
    }

    pub fn decrypt(&self, text: &[u8]) -> Result<Vec<u8>, Undecryptable> {
        let encoded = text.strip_prefix(PREFIX.as_bytes()).ok_or(Undecryptable::Malformed)?;
        let sealed = BASE64.decode(encoded).or(Err(Undecryptable::Malformed))?;
        let (person, rest) = sealed.split_first_chunk().ok_or(Undecryptable::Malformed)?;
        let (serial, rest) = rest.split_first_chunk().ok_or(Undecryptable::Malformed)?;
        let found = self.read().index.find(person, |slot| slot.serial == *serial || slot.payload == ERASED);
        let slot = self.checked(found).ok().and_then(|found| found.slot).ok_or(Undecryptable::UnknownKey)?;
        let held = self.checked(self.held(&slot)).or(Err(Undecryptable::UnknownKey))?;
        let (_, key) = held.ok_or(Undecryptable::Erased)?;
        open(&Aes256Gcm::new(&key.into()), &header(person, serial), rest).ok_or(Undecryptable::Malformed)
    }

    pub fn has_unsaved(&self) -> bool {
        !self.read().unsaved.is_empty()
    }

    /// The records to write, under the newest wrapping key. They stay unsaved until `mark_saved`.
    pub fn unsaved(&self, wrapping: &Wrapping) -> Result<Vec<(String, String)>, &'static str> {
        let (unsaved, mut wrapper) = (self.read().unsaved.clone(), Wrapper::new(wrapping));
        let generation = wrapping.newest().unwrap_or_default();
        let record = |(person, (serial, key), keyspace): (Person, Current, Arc<str>)| {
            let name = Name { person, serial, generation };
            Ok((name.to_string(), wrapper.wrap(&name, &keyspace, &key)?))
        };
        unsaved.into_iter().map(record).collect()
    }

    pub fn mark_saved(&self, count: usize) {
        let unsaved = &mut self.write().unsaved;
        unsaved.drain(..count.min(unsaved.len()));
    }

    /// Takes records of the keys topic. Returns the first offset of each generation whose wrapping key it lacks.
    pub fn absorb<'a>(
        &self,
        records: impl Iterator<Item = Stored<'a>>,
        wrapping: &Wrapping,
    ) -> Result<Vec<(u32, i64)>, String> {
        let (mut wrapper, mut lacking) = (Wrapper::new(wrapping), Vec::<(u32, i64)>::new());
        for Stored { offset, name, value } in records {
            let taken = Entry::read(name, value).and_then(|entry| match entry {
                Entry::Erased(person) => self.checked(self.erase(person)),
                Entry::Key(name @ Name { generation, .. }, value) => {
                    let is_late = wrapping.oldest_end.is_some_and(|end| offset >= end);
                    if generation < wrapping.oldest.saturating_add(is_late.into())
                        || wrapping.keyspace.as_ref().is_some_and(|own| *own != value.keyspace)
                    {
                        return Ok(());
                    }
                    if wrapping.keys.contains_key(&generation) {
                        return self.add(&name, || wrapper.unwrap(&name, &value));
                    }
                    if lacking.iter().all(|(known, _)| *known != generation) {
                        lacking.push((generation, offset));
                    }
                    Ok(())
                }
                Entry::Tombstone(_) | Entry::Nothing => Ok(()),
            });
            taken.map_err(|cause| format!("offset {offset}: {cause}"))?;
        }
        Ok(lacking)
    }

    /// None for an erased person.
    fn current(&self, person: Person, keyspace: &Keyspace) -> io::Result<Option<Current>> {
        if self.forgetful {
            return Ok(Some(rand::random()));
        }
        let cached = self.recent().get(recent_place(&person)).copied().flatten();
        if let Some((_, current)) = cached.filter(|(whose, _)| *whose == person) {
            return Ok(Some(current));
        }
        let remembered = |slot: Slot| {
            Ok(self.held(&slot)?.inspect(|current| self.remember(&person, Some((person, *current)))))
        };
        {
            let keys = self.read();
            if let Some(slot) = keys.index.find(&person, |_| true)?.slot {
                return remembered(slot);
            }
        }
        let mut keys = self.write();
        let found = keys.index.find(&person, |_| true)?;
        if let Some(slot) = found.slot {
            return remembered(slot);
        }
        let made = rand::random();
        keys.unsaved.push((person, made, keyspace.name.clone()));
        keys.index.put(found, &self.slot(person, made)?)?;
        Ok(Some(made))
    }

    fn add(&self, name: &Name, key: impl FnOnce() -> Result<Key, &'static str>) -> Result<(), &'static str> {
        let index = &mut self.write().index;
        let settles = |slot: &Slot| slot.serial == name.serial || slot.payload == ERASED;
        let found = self.checked(index.find(&name.person, settles))?;
        if found.slot.is_some() {
            return Ok(());
        }
        let slot = self.slot(name.person, (name.serial, key()?));
        self.checked(slot.and_then(|slot| index.put(found, &slot)))
    }

    /// Writes over each of the person's keys.
    fn erase(&self, person: Person) -> io::Result<()> {
        let (index, mark) = (&mut self.write().index, Slot { person, serial: [0; _], payload: ERASED });
        self.remember(&person, None);
        let mut found = index.find(&person, |_| true)?;
        loop {
            index.put(found, &mark)?;
            found = index.find(&person, |slot| slot.payload != ERASED)?;
            if found.slot.is_none() {
                return Ok(());
            }
        }
    }

    fn slot(&self, person: Person, (serial, mut key): Current) -> io::Result<Slot> {
        let nonce = Nonce::from(local_nonce(&person, &serial));
        let tag = self.local.encrypt_inout_detached(&nonce, &person, key.as_mut_slice().into());
        let mut payload = ERASED;
        let (wrapped, end) = payload.split_at_mut(key.len());
        wrapped.copy_from_slice(&key);
        end.copy_from_slice(&tag.map_err(|_| io::Error::other("a key cannot be wrapped"))?);
        Ok(Slot { person, serial, payload })
    }

    /// The slot's key, unless it is an erased person's.
    fn held(&self, Slot { person, serial, payload }: &Slot) -> io::Result<Option<Current>> {
        if *payload == ERASED {
            return Ok(None);
        }
        let (nonce, mut key) = (Nonce::from(local_nonce(person, serial)), Key::default());
        let (wrapped, tag) = payload.split_last_chunk::<TAG_BYTES>().unwrap_or((&[0; 32], &[0; _]));
        key.copy_from_slice(wrapped);
        let opened = self.local.decrypt_inout_detached(&nonce, person, key.as_mut_slice().into(), tag.into());
        opened.map(|()| Some((*serial, key))).map_err(|_| io::Error::other("it is damaged"))
    }

    fn remember(&self, person: &Person, entry: Option<(Person, Current)>) {
        if let Some(place) = self.recent().get_mut(recent_place(person)) {
            *place = entry;
        }
    }

    fn checked<T>(&self, result: io::Result<T>) -> Result<T, &'static str> {
        result.map_err(|error| {
            self.fault.get_or_init(|| error.to_string());
            BROKEN
        })
    }

    fn read(&self) -> RwLockReadGuard<'_, Keys> {
        self.keys.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn write(&self) -> RwLockWriteGuard<'_, Keys> {
        self.keys.write().unwrap_or_else(PoisonError::into_inner)
    }

    fn recent(&self) -> MutexGuard<'_, Vec<Option<(Person, Current)>>> {
        self.recent.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
