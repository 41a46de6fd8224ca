//! Load errors, tied to the text that caused them.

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

    /// Offers the known name nearest to a misspelt one, if any is near.
    #[must_use]
    pub fn suggest<'n>(self, written: &str, known: impl IntoIterator<Item = &'n str>) -> Self {
        let written = written.to_lowercase();
        let nearest = known
            .into_iter()
            .map(|name| (strsim::osa_distance(&written, &name.to_lowercase()), name))
            .filter(|(distance, _)| *distance <= written.len().div_ceil(3))
            .min();
        match nearest {
            Some((_, name)) => self.hint(format!("did you mean \"{name}\"?")),
            None => self,
        }
    }
}
