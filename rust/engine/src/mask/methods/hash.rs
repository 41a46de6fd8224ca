//! `hash`: the HMAC-SHA-256 of a value's text.

use hmac::{Hmac, KeyInit, Mac};
use serde::Deserialize;
use sha2::Sha256;

use super::normalize::{Normalize, normalized};
use super::{Built, Fault, Leaf, Masked, Method};
use crate::document::Replacement;
use crate::spec::MaskSpec;

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Form {
    Hex,
    Long,
}

struct Hash {
    keyed: Hmac<Sha256>,
    form: Form,
    normalize: Vec<Normalize>,
}

pub fn build(spec: &MaskSpec, _from_row: bool) -> Built {
    Ok(Box::new(Hash {
        keyed: keyed(spec)?,
        form: spec.option("as")?.unwrap_or(Form::Hex),
        normalize: spec.option("normalize")?.unwrap_or_default(),
    }))
}

pub fn keyed(spec: &MaskSpec) -> Result<Hmac<Sha256>, Fault> {
    Hmac::new_from_slice(spec.hash_key()?).map_err(|error| Fault::of(Fault::KEY, error.to_string()))
}

impl Method for Hash {
    fn apply<'a>(&'a self, leaf: &Leaf<'a, '_>) -> Masked<'a> {
        let mut keyed = self.keyed.clone();
        if self.normalize.is_empty() {
            keyed.update(leaf.text());
        } else {
            let text =
                str::from_utf8(leaf.text()).or(Err("bytes that are not UTF-8 cannot be normalized"))?;
            keyed.update(normalized(text, &self.normalize).as_bytes());
        }
        let digest: [u8; 32] = keyed.finalize().into_bytes().into();
        Ok(Some(match digest.first_chunk() {
            Some(first) if self.form == Form::Long => {
                Replacement::Long((u64::from_be_bytes(*first) >> 1) as i64)
            }
            _ => Replacement::Digest(leaf.arena().alloc(const_hex::Buffer::<32>::new()).format(&digest)),
        }))
    }

    fn typical(&self) -> Option<Replacement<'_>> {
        Some(match self.form {
            Form::Hex => {
                Replacement::Digest("ffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffff")
            }
            Form::Long => Replacement::Long(i64::MAX),
        })
    }
}
