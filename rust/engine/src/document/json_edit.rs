//! Masked fields spliced into JSON text. Every other byte is copied.

use super::json::plain_text_end;
use super::{Data, Edit, Field, Replacement};

pub fn rewrite(source: &[u8], root: Field<'_>, edits: &[Edit<'_>], output: &mut Vec<u8>) {
    let mut splicer = Splicer { source, copied: 0, output, edits };
    if edits.iter().any(|edit| matches!(edit.replacement, Replacement::Remove)) {
        splicer.visit(root);
    } else {
        edits.iter().for_each(|edit| splicer.replace(edit));
    }
    splicer.cut(source.len() as u32, source.len() as u32);
}

struct Splicer<'a> {
    source: &'a [u8],
    copied: usize,
    output: &'a mut Vec<u8>,
    edits: &'a [Edit<'a>],
}

impl<'a> Splicer<'a> {
    /// Copies up to `start`, and leaves out from there to `end`.
    fn cut(&mut self, start: u32, end: u32) {
        self.output.extend_from_slice(self.source.get(self.copied..start as usize).unwrap_or_default());
        self.copied = end as usize;
    }

    fn take_edit(&mut self, field: Field<'_>, wanted: impl Fn(&Edit<'_>) -> bool) -> Option<&'a Edit<'a>> {
        let (edit, rest) = self
            .edits
            .split_first()
            .filter(|(edit, _)| edit.field.order() == field.order() && wanted(edit))?;
        self.edits = rest;
        Some(edit)
    }

    /// A removal takes one comma with it, so it needs the field's siblings.
    fn visit(&mut self, field: Field<'a>) {
        if let Some(edit) = self.take_edit(field, |_| true) {
            return self.replace(edit);
        }
        let mut children = field.children().peekable();
        let (mut previous_end, mut any_kept) = (0, false);
        while self.edits.first().is_some_and(|edit| field.contains(edit.field))
            && let Some(child) = children.next()
        {
            let node = child.node();
            if self.take_edit(child, |edit| matches!(edit.replacement, Replacement::Remove)).is_none() {
                any_kept = true;
                self.visit(child);
            } else if any_kept {
                self.cut(previous_end, node.end);
            } else {
                self.cut(node.detail, children.peek().map_or(node.end, |next| next.node().detail));
            }
            previous_end = node.end;
        }
    }

    fn replace(&mut self, edit: &Edit<'_>) {
        let node = edit.field.node();
        self.cut(node.start, node.end);
        let mut digits = itoa::Buffer::new();
        let literal = match (edit.replacement, &node.data) {
            (Replacement::Text(text), _) => return self.quote(text),
            (Replacement::Digest(text), _) => return self.quote_plain(text),
            (Replacement::Blank, Data::String(_)) => return self.quote_plain(Replacement::BLANK_TEXT),
            (Replacement::Blank, Data::Bool(_)) => "false",
            (Replacement::Blank, _) => return self.output.push(b'0'),
            (Replacement::Constant(constant), _) => &constant.json,
            (Replacement::Long(number), _) => digits.format(number),
            (Replacement::Number(text), _) => text,
            // JSON has no bytes for a mask to meet.
            (Replacement::Null | Replacement::Remove | Replacement::Bytes(_) | Replacement::Known, _) => {
                return self.output.extend_from_slice(b"null");
            }
        };
        self.output.extend_from_slice(literal.as_bytes());
    }

    #[inline(always)]
    fn quote_plain(&mut self, text: &str) {
        self.output.push(b'"');
        self.output.extend_from_slice(text.as_bytes());
        self.output.push(b'"');
    }

    fn quote(&mut self, text: &str) {
        if plain_text_end(text.as_bytes(), 0) == text.len() {
            self.quote_plain(text);
        } else {
            // Writing to a Vec cannot fail.
            let _ = serde_json::to_writer(&mut *self.output, text);
        }
    }
}
