//! Changes to a module's text, placed by the spans of its syntax tree.

use std::ops::Range;

use regorus::unstable::Expr;

/// This range makes way for this text.
pub type Edit = (Range<usize>, String);

pub fn insert(at: usize, text: impl Into<String>) -> Edit {
    (at..at, text.into())
}

/// Insertions at one place keep their order, and come before a replacement there.
pub fn apply(text: &str, mut edits: Vec<Edit>) -> String {
    edits.sort_by_key(|(old, _)| (old.start, old.end));
    let (mut output, mut copied) = (String::new(), 0);
    for (old, new) in edits {
        output.push_str(text.get(copied..old.start).unwrap_or_default());
        output.push_str(&new);
        copied = old.end;
    }
    output + text.get(copied..).unwrap_or_default()
}

/// A span leaves out the quotes of a string at either end.
pub fn extent(text: &str, expression: &Expr) -> Range<usize> {
    let (start, end) = (expression.span().start as usize, expression.span().end as usize);
    let quote_at = |at: usize| usize::from(matches!(text.as_bytes().get(at), Some(b'"' | b'`')));
    start - quote_at(start.wrapping_sub(1))..end + quote_at(end)
}

/// Only closing brackets, quotes, space and comments lie between an operand and the symbol that follows it.
pub fn symbol_after(text: &str, operand: &Expr, symbol: &str) -> Option<Range<usize>> {
    let (start, mut in_comment) = (operand.span().end as usize, false);
    let distance = text.as_bytes().get(start..)?.iter().position(|byte| {
        in_comment = *byte == b'#' || (in_comment && *byte != b'\n');
        Some(byte) == symbol.as_bytes().first() && !in_comment
    })?;
    Some(start + distance..start + distance + symbol.len())
}
