//! Load errors, tied to the text that caused them.

use std::collections::BTreeSet;
use std::ops::Range;

use serde::Serialize;

/// A fault in a piece of policy text, such as an expression or a path.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Diagnostic {
    pub message: String,
    /// Byte offsets into the text.
    pub span: Option<Range<usize>>,
    pub hint: Option<String>,
}

impl Diagnostic {
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), span: None, hint: None }
    }

    pub fn at(span: Range<usize>, message: impl Into<String>) -> Self {
        Self { span: Some(span), ..Self::new(message) }
    }

    #[must_use]
    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    /// Offers the name that was meant, if `written` is a slip for one.
    #[must_use]
    pub fn suggest<'n>(self, written: &str, known: impl IntoIterator<Item = &'n str>) -> Self {
        match meant(written, known) {
            Some(name) => self.hint(format!("did you mean \"{name}\"?")),
            None => self,
        }
    }
}

/// The one known name that `written` is a slip of the keys for. A word that merely looks like one gives none.
pub fn meant<'n>(written: &str, known: impl IntoIterator<Item = &'n str>) -> Option<&'n str> {
    let letters = plain(written);
    let others = known.into_iter().filter(|name| *name != written);
    let near: BTreeSet<_> = others.filter_map(|name| Some((slips(&letters, &plain(name))?, name))).collect();
    let mut near = near.into_iter();
    let (fewest, name) = near.next()?;
    near.next().is_none_or(|(next, _)| next > fewest).then_some(name)
}

/// Without case and separators, so that `keep_last` is `keepLast`.
fn plain(name: &str) -> Vec<char> {
    name.to_lowercase().chars().filter(|letter| !matches!(letter, '_' | '-' | ' ')).collect()
}

/// How many slips lie between two names, unless they are more likely two different names.
fn slips(written: &[char], name: &[char]) -> Option<usize> {
    let sorted = |letters: &[char], wanted: fn(&char) -> bool| {
        let mut chosen: Vec<char> = letters.iter().copied().filter(wanted).collect();
        chosen.sort_unstable();
        chosen
    };
    let have_same = |wanted| sorted(written, wanted) == sorted(name, wanted);
    let allowed = match written.len().max(name.len()) {
        // `orders-v2` is no slip for `orders-v1`.
        _ if !have_same(char::is_ascii_digit) => return None,
        // Any other change makes a short word another word.
        ..4 => usize::from(have_same(|_| true)),
        8.. if written.first() == name.first() && written.last() == name.last() => 2,
        _ => 1,
    };
    let [written, name] = [written, name].map(String::from_iter);
    Some(strsim::osa_distance(&written, &name)).filter(|distance| *distance <= allowed)
}
