//! People's keys, and the people who were erased. docs/key-formats.md has the formats.

mod census;
mod index;
mod keyring;
mod records;
mod suppression;

use aes_gcm::aead::{AeadInOut, KeyInit};
use aes_gcm::{Aes256Gcm, Nonce, Tag};
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use bumpalo::Bump;
use bumpalo::collections::Vec as ArenaVec;
use hmac::{Hmac, Mac};
use sha2::Sha256;

pub use census::Census;
pub use index::{NewFile, Storage};
pub use keyring::{Keyring, Keyspace, Undecryptable, encrypted_for};
pub use records::{Wrapping, generation_of};
pub use suppression::{Erased, Identifier, Standing, Suppression};

type Key = [u8; 32];
/// A keyed hash that stands for an identifier.
type Person = [u8; 16];
/// Tells one person's keys apart.
type Serial = [u8; 4];

/// A record of the keys topic.
pub struct Stored<'a> {
    pub offset: i64,
    pub name: &'a [u8],
    pub value: Option<&'a [u8]>,
}

const NONCE_BYTES: usize = 12;
const TAG_BYTES: usize = 16;

struct Digester(Hmac<Sha256>);

impl Digester {
    fn new(key: &Key) -> Self {
        // HMAC pads a short key with zeros.
        let mut block = [0; 64];
        block.split_at_mut(key.len()).0.copy_from_slice(key);
        Self(Hmac::new(&block.into()))
    }

    fn whole(&self, scope: &str, text: &[u8]) -> Key {
        self.0.clone().chain_update(scope).chain_update([0]).chain_update(text).finalize().into_bytes().into()
    }

    fn person(&self, scope: &str, text: &[u8]) -> Person {
        self.whole(scope, text).first_chunk().copied().unwrap_or_default()
    }
}

fn header(person: &Person, serial: &Serial) -> [u8; 20] {
    let mut header = [0; _];
    header.iter_mut().zip(person.iter().chain(serial)).for_each(|(to, from)| *to = *from);
    header
}

/// `header`, the nonce, the ciphertext and its tag, which covers the header too.
fn seal<'a>(
    cipher: &Aes256Gcm,
    nonce: [u8; NONCE_BYTES],
    header: &[u8],
    plain: &[u8],
    arena: &'a Bump,
) -> Option<&'a [u8]> {
    let mut sealed = ArenaVec::with_capacity_in(header.len() + NONCE_BYTES + plain.len() + TAG_BYTES, arena);
    [header, &nonce, plain].into_iter().for_each(|part| sealed.extend_from_slice_copy(part));
    let body = sealed.get_mut(header.len() + NONCE_BYTES..)?;
    let tag = cipher.encrypt_inout_detached(&Nonce::from(nonce), header, body.into()).ok()?;
    sealed.extend_from_slice_copy(&tag);
    Some(sealed.into_bump_slice())
}

/// `rest` is what `seal` put after the header.
fn open(cipher: &Aes256Gcm, header: &[u8], rest: &[u8]) -> Option<Vec<u8>> {
    let (nonce, rest) = rest.split_first_chunk::<NONCE_BYTES>()?;
    let (body, tag) = rest.split_last_chunk::<TAG_BYTES>()?;
    let mut plain = body.to_vec();
    cipher
        .decrypt_inout_detached(&Nonce::from(*nonce), header, plain.as_mut_slice().into(), &Tag::from(*tag))
        .ok()?;
    Some(plain)
}
