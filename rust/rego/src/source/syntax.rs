//! Rego that Regorus cannot parse, rewritten as Rego that it can. Every line keeps its number.

use std::fmt::Write;

const MAX_TEMPLATE_DEPTH: usize = 8;
/// These may start a reference, as in `default.limit`.
const KEYWORDS: [&str; 14] = [
    "as", "default", "else", "every", "false", "if", "import", "in", "not", "null", "package", "some",
    "true", "with",
];
/// What a keyword is prefixed with where it is a name.
pub const KEYWORD_PREFIX: &str = "__keyword_";

/// Also says whether the text can only be Rego v1. An error is the line of a template string that cannot be read.
pub fn rewrite(text: &str) -> Result<(String, bool), u32> {
    let mut rewriter = Rewriter {
        rest: text,
        output: String::with_capacity(text.len()),
        expressions: 0,
        has_v1_word: false,
    };
    match rewriter.code(0) {
        Some(()) => Ok((rewriter.output, rewriter.has_v1_word && !text.contains("future.keywords"))),
        None => Err(rewriter.output.matches('\n').count() as u32 + 1),
    }
}

struct Rewriter<'t> {
    rest: &'t str,
    output: String,
    expressions: usize,
    has_v1_word: bool,
}

impl<'t> Rewriter<'t> {
    fn take(&mut self, bytes: usize) -> &'t str {
        let (taken, rest) = self.rest.split_at(self.rest.ceil_char_boundary(bytes));
        self.rest = rest;
        taken
    }

    fn copy(&mut self, bytes: usize) {
        let taken = self.take(bytes);
        self.output.push_str(taken);
    }

    /// Up to the end of the text, or inside a template to the brace that closes the expression.
    fn code(&mut self, templates: usize) -> Option<()> {
        let mut braces = 0_usize;
        loop {
            match self.rest.as_bytes() {
                [] => return (templates == 0).then_some(()),
                [b'}', ..] if templates > 0 && braces == 0 => {
                    self.take(1);
                    return Some(());
                }
                [b'#', ..] => self.copy(self.rest.find('\n').unwrap_or(self.rest.len())),
                [b'$', quote @ (b'"' | b'`'), ..] => self.template(*quote, templates + 1)?,
                [quote @ (b'"' | b'`'), after @ ..] => self.copy(2 + string_length(after, *quote, false)),
                [b'a'..=b'z' | b'A'..=b'Z' | b'_', ..] => self.word(),
                [other, ..] => {
                    braces =
                        (braces + usize::from(*other == b'{')).saturating_sub(usize::from(*other == b'}'));
                    self.copy(1);
                }
            }
        }
    }

    fn word(&mut self) {
        let length = self.rest.find(|each: char| !each.is_ascii_alphanumeric() && each != '_');
        let word = self.take(length.unwrap_or(self.rest.len()));
        let has_field = matches!(self.rest.as_bytes(), [b'.', b'a'..=b'z' | b'A'..=b'Z' | b'_', ..]);
        self.has_v1_word |= word == "if" && !self.output.ends_with('.');
        if has_field && KEYWORDS.contains(&word) && !self.output.ends_with('.') {
            self.output.push_str(KEYWORD_PREFIX);
        }
        self.output.push_str(word);
    }

    /// `$"a {b}"` becomes `internal.template_string(["a ", {v | v := b}, ""])`, as OPA compiles it.
    fn template(&mut self, quote: u8, templates: usize) -> Option<()> {
        let before = self.output.len();
        // Cut back, so that the error names the line where the template starts.
        (templates <= MAX_TEMPLATE_DEPTH).then(|| self.parts(quote, templates)).flatten().or_else(|| {
            self.output.truncate(before);
            None
        })
    }

    fn parts(&mut self, quote: u8, templates: usize) -> Option<()> {
        self.take(2);
        self.output.push_str("internal.template_string([");
        loop {
            let literal = self.take(string_length(self.rest.as_bytes(), quote, true));
            let quote = char::from(quote);
            write!(self.output, "{quote}{}{quote}", literal.replace("\\{", "{")).ok()?;
            match self.take(1) {
                "{" => {}
                closing if closing.starts_with(quote) => return self.output.write_str("])").ok(),
                _ => return None,
            }
            self.expressions += 1;
            write!(self.output, ", {{__part{0} | __part{0} := ", self.expressions).ok()?;
            self.code(templates)?;
            self.output.push_str("}, ");
        }
    }
}

/// The bytes before the closing quote, or in a template before the next expression.
fn string_length(text: &[u8], quote: u8, in_template: bool) -> usize {
    let mut at = 0;
    loop {
        at += match text.get(at..).unwrap_or_default() {
            [] => return text.len(),
            [b'\\', b'{', ..] => 2,
            [b'\\', ..] if quote == b'"' => 2,
            [b'\n', ..] if quote == b'"' => return at,
            [byte, ..] if *byte == quote || (in_template && *byte == b'{') => return at,
            _ => 1,
        };
    }
}

#[cfg(test)]
mod tests {
    use super::rewrite;

    #[test]
    fn lines_keep_their_numbers_and_plain_rego_is_untouched() {
        let pieces = ["$\"", "$`", "\"", "`", "{", "}", "\\", "\n", "#", "é", "x", "not.a", " "];
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..20_000 {
            let text: String = (0..random.usize(..12)).filter_map(|_| random.choice(pieces)).collect();
            match rewrite(&text) {
                Ok((same, _)) if !text.contains(['$', '.']) => assert_eq!(same, text),
                Ok((other, _)) => {
                    assert_eq!(other.matches('\n').count(), text.matches('\n').count(), "{text}")
                }
                Err(line) => {
                    assert!(text.contains('$') && line as usize <= text.split('\n').count(), "{text}")
                }
            }
        }
    }
}
