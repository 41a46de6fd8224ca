//! Masked fields spliced into Avro bytes. Blocks keep their bounds, with new counts and sizes.

use super::schema::{Schema, Type};
use crate::document::wire::{Reader, put_signed};
use crate::document::{Edit, Field, Replacement, Unfit};

struct Rewriter<'a> {
    schema: &'a Schema,
    source: &'a [u8],
    edits: &'a [Edit<'a>],
}

impl Schema {
    pub fn rewrite(
        &self,
        source: &[u8],
        root: Field<'_>,
        edits: &[Edit<'_>],
        output: &mut Vec<u8>,
    ) -> Result<(), Unfit> {
        let mut rewriter = Rewriter { schema: self, source, edits };
        let in_blocks = edits.iter().any(|edit| edit.field.node().in_block);
        (if in_blocks { rewriter.write(root, output) } else { rewriter.splice(output) }).ok_or_else(|| {
            let (mask, slot) =
                rewriter.edits.first().map_or((0, 0), |edit| (edit.mask, edit.field.node().detail as usize));
            Unfit::field(mask, self.describe(slot))
        })
    }
}

impl<'a> Rewriter<'a> {
    fn next_edit_in(&self, field: Field<'_>) -> Option<&'a Edit<'a>> {
        self.edits.first().filter(|edit| field.contains(edit.field))
    }

    fn copy(&self, start: usize, end: usize, output: &mut Vec<u8>) -> Option<()> {
        self.source.get(start..end).map(|bytes| output.extend_from_slice(bytes))
    }

    /// Outside arrays and maps, nothing says how long a field is.
    fn splice(&mut self, output: &mut Vec<u8>) -> Option<()> {
        let mut copied = 0;
        while let Some(edit) = self.edits.first() {
            let (branch, reader) = self.schema.branch(edit.field, self.source)?;
            self.copy(copied, reader.at, output)?;
            self.replace(edit, branch, reader.at - edit.field.node().start as usize, output)?;
            copied = edit.field.node().end as usize;
        }
        self.copy(copied, self.source.len(), output)
    }

    /// Writes the first edit. The last `written` bytes of the output are its union's branch number.
    #[inline]
    fn replace(
        &mut self,
        edit: &Edit<'_>,
        branch: usize,
        written: usize,
        output: &mut Vec<u8>,
    ) -> Option<()> {
        let before = output.len() - written;
        if self.schema.replace(branch, edit.replacement, output).is_none() {
            // Only a null or a constant may take another branch of a union.
            matches!(edit.replacement, Replacement::Null | Replacement::Remove | Replacement::Constant(_))
                .then_some(())?;
            output.truncate(before);
            self.schema.replace(edit.field.node().detail as usize, edit.replacement, output)?;
        }
        self.edits = self.edits.get(1..)?;
        Some(())
    }

    /// On a failure, the edit that failed is the first that is left.
    fn write(&mut self, field: Field<'a>, output: &mut Vec<u8>) -> Option<()> {
        let span = field.node().span();
        let Some(edit) = self.next_edit_in(field) else { return self.copy(span.start, span.end, output) };
        let (branch, reader) = self.schema.branch(field, self.source)?;
        self.copy(span.start, reader.at, output)?;
        if edit.field.order() == field.order() {
            return self.replace(edit, branch, reader.at - span.start, output);
        }
        if !matches!(self.schema.type_of(branch), Type::Record(_)) {
            return self.blocks(field, reader, output);
        }
        let mut copied = reader.at;
        for child in field.children() {
            if self.next_edit_in(child).is_some() {
                self.copy(copied, child.node().start as usize, output)?;
                self.write(child, output)?;
                copied = child.node().end as usize;
            }
        }
        self.copy(copied, span.end, output)
    }

    fn blocks(&mut self, field: Field<'a>, mut reader: Reader<'a>, output: &mut Vec<u8>) -> Option<()> {
        let (mut children, mut block) = (field.children(), Vec::new());
        loop {
            let count = reader.signed()?;
            if count == 0 {
                output.push(0);
                return Some(());
            }
            if count < 0 {
                reader.signed()?;
            }
            let mut kept = 0;
            block.clear();
            for child in children.by_ref().take(count.unsigned_abs() as usize) {
                if self.next_edit_in(child).is_some_and(|edit| {
                    edit.field.order() == child.order() && matches!(edit.replacement, Replacement::Remove)
                }) {
                    self.edits = self.edits.get(1..)?;
                } else {
                    // What lies before a map's value is its key.
                    self.copy(reader.at, child.node().start as usize, &mut block)?;
                    self.write(child, &mut block)?;
                    kept += 1;
                }
                reader.at = child.node().end as usize;
            }
            if kept > 0 {
                put_signed(output, kept * count.signum());
                if count < 0 {
                    put_signed(output, block.len() as i64);
                }
                output.extend_from_slice(&block);
            }
        }
    }
}
