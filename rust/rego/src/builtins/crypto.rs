//! Hashes, HMACs and the decoding of tokens.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD_INDIFFERENT;
use hmac::{EagerHash, Hmac, KeyInit, Mac};
use md5::Md5;
use regorus::Value;
use sha1::Sha1;
use sha2::{Digest, Sha256, Sha512};

use super::{Outcome, Own, defined, strings};

pub const ALL: &[Own] = &[
    ("crypto.md5", 1, hash::<Md5>),
    ("crypto.sha1", 1, hash::<Sha1>),
    ("crypto.sha256", 1, hash::<Sha256>),
    ("crypto.hmac.md5", 2, keyed::<Md5>),
    ("crypto.hmac.sha1", 2, keyed::<Sha1>),
    ("crypto.hmac.sha256", 2, keyed::<Sha256>),
    ("crypto.hmac.sha512", 2, keyed::<Sha512>),
    ("crypto.hmac.equal", 2, |arguments| {
        // By their digests, so that the time taken says nothing of where they differ.
        let [left, right] = strings(arguments)?.map(Sha256::digest);
        Ok((left == right).into())
    }),
    ("io.jwt.decode", 1, |arguments| strings(arguments).and_then(|[token]| decode_token(token))),
];

fn hash<D: Digest>(arguments: &[Value]) -> Outcome {
    let [text] = strings(arguments)?;
    Ok(const_hex::encode(D::digest(text)).into())
}

fn keyed<D: EagerHash>(arguments: &[Value]) -> Outcome {
    let [text, key] = strings(arguments)?;
    let keyed = defined(Hmac::<D>::new_from_slice(key.as_bytes()).ok())?;
    Ok(const_hex::encode(keyed.chain_update(text).finalize().into_bytes()).into())
}

fn decode_token(token: &str) -> Outcome {
    let sections: Option<Vec<_>> =
        token.split('.').map(|section| URL_SAFE_NO_PAD_INDIFFERENT.decode(section).ok()).collect();
    let [header, payload, signature] = defined(sections.and_then(|all| <[_; 3]>::try_from(all).ok()))?;
    let object = |bytes: &[u8]| {
        let value = str::from_utf8(bytes).ok().and_then(|text| Value::from_json_str(text).ok());
        defined(value.filter(|value| matches!(value, Value::Object(_))))
    };
    let header = object(&header)?;
    let members = header.as_object()?;
    // An encrypted token cannot be read.
    defined((!members.contains_key(&"enc".into())).then_some(()))?;
    if members.get(&"cty".into()) == Some(&"JWT".into()) {
        return decode_token(defined(str::from_utf8(&payload).ok())?.trim_matches(['"', '\'']));
    }
    Ok(vec![header.clone(), object(&payload)?, const_hex::encode(signature).into()].into())
}
