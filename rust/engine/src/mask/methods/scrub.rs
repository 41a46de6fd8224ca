//! `scrub`: text with each finding replaced by the name of its kind.

use std::collections::BTreeMap;

use regex::Regex;

use super::{Built, Fault, Leaf, Masked, Method};
use crate::cel::re2;
use crate::detect::{self, Kind};
use crate::document::Replacement;
use crate::spec::MaskSpec;

struct Scrub {
    kinds: Vec<Kind>,
    patterns: Vec<(String, Regex)>,
}

pub fn build(spec: &MaskSpec, _from_row: bool) -> Built {
    let compile = |(name, pattern): (String, String)| match re2::compile(&pattern) {
        Ok(regex) => Ok((name, regex)),
        Err(cause) => Err(Fault::of("patterns", format!("the pattern \"{name}\" is no regex: {cause}"))),
    };
    let written: BTreeMap<String, String> = spec.option("patterns")?.unwrap_or_default();
    let patterns: Vec<_> = written.into_iter().map(compile).collect::<Result<_, _>>()?;
    let kinds = spec.option("kinds")?.unwrap_or_else(|| Kind::ALL.to_vec());
    if kinds.is_empty() && patterns.is_empty() {
        return Err(Fault::of("kinds", "with no kinds and no patterns, it would scrub nothing"));
    }
    Ok(Box::new(Scrub { kinds, patterns }))
}

impl Method for Scrub {
    fn apply<'a>(&'a self, leaf: &Leaf<'a, '_>) -> Masked<'a> {
        let text = leaf.written().or_else(|| str::from_utf8(leaf.text()).ok()).unwrap_or_default();
        let mut found = Vec::new();
        for (name, regex) in &self.patterns {
            found.extend(
                regex.find_iter(text).filter(|it| !it.is_empty()).map(|it| (it.range(), name.as_str())),
            );
        }
        detect::find(text, leaf.typed.field.name(), |finding| {
            if self.kinds.contains(&finding.kind) {
                found.push((finding.span, finding.kind.name()));
            }
        });
        if found.is_empty() {
            return Ok(None);
        }
        found.sort_by_key(|(span, _)| span.start);
        let (mut scrubbed, mut done) = (String::with_capacity(text.len()), 0);
        for (span, name) in found {
            // Findings that overlap become one, named after the first.
            if let Some(before) = text.get(done..span.start) {
                scrubbed.extend([before, "[", name, "]"]);
            }
            done = done.max(span.end);
        }
        scrubbed.push_str(text.get(done..).unwrap_or_default());
        Ok(Some(leaf.rewritten(&scrubbed)))
    }

    fn leaves_free_text(&self) -> bool {
        true
    }

    fn typical(&self) -> Option<Replacement<'_>> {
        None
    }
}
