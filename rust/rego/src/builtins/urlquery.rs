//! Query strings, as Go's `net/url` has them.

use std::collections::BTreeMap;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use regorus::Value;

use super::{Outcome, Own, defined, elements, string, strings, values};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

pub const ALL: &[Own] = &[
    ("urlquery.encode", 1, |arguments| strings(arguments).map(|[text]| encode(text).into())),
    ("urlquery.decode", 1, |arguments| strings(arguments).and_then(|[text]| decode(text))),
    ("urlquery.encode_object", 1, |arguments| {
        let ([object], mut pairs) = (values(arguments)?, Vec::new());
        for (name, given) in object.as_object()?.iter_sorted() {
            for each in elements(given).unwrap_or_else(|_| vec![given]) {
                pairs.push(format!("{}={}", encode(string(name)?), encode(string(each)?)));
            }
        }
        Ok(pairs.join("&").into())
    }),
    ("urlquery.decode_object", 1, |arguments| {
        let ([query], mut object) = (strings(arguments)?, BTreeMap::<Value, Vec<Value>>::new());
        for pair in
            defined(Some(query).filter(|query| !query.contains(';')))?.split('&').filter(|it| !it.is_empty())
        {
            let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
            object.entry(decode(name)?).or_default().push(decode(value)?);
        }
        Ok(object.into_iter().map(|(name, all)| (name, all.into())).collect::<BTreeMap<_, Value>>().into())
    }),
];

fn encode(text: &str) -> String {
    utf8_percent_encode(text, ESCAPED).to_string().replace("%20", "+")
}

fn decode(text: &str) -> Outcome {
    let is_escape =
        |after: &str| after.as_bytes().get(..2).is_some_and(|two| two.iter().all(u8::is_ascii_hexdigit));
    let valid = text.split('%').skip(1).all(is_escape);
    defined(valid.then(|| (*percent_decode_str(&text.replace('+', " ")).decode_utf8_lossy()).into()))
}
