//! Mask paths: their syntax, and the fields that they reach.

use crate::diagnostic::Diagnostic;
use crate::document::{Data, Field};
use crate::limits::MAX_NESTING;
use crate::record::Part;

pub type Fields<'a> = bumpalo::collections::Vec<'a, Field<'a>>;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Step {
    Name(String),
    Index(usize),
    Every,
    /// `..`: the next step applies at any depth.
    Anywhere,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Path {
    steps: Vec<Step>,
    written: String,
}

impl std::fmt::Display for Path {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(&self.written)
    }
}

impl Path {
    pub fn parse(text: &str) -> Result<Self, Diagnostic> {
        let error = |rest: &str, message: &str| {
            let at = text.len() - rest.len();
            Diagnostic::at(at..at + rest.chars().next().map_or(0, char::len_utf8), message)
        };
        // `$id` is a name; `$`, `$.id` and `$[0]` start at the root.
        let rooted = text.strip_prefix('$').filter(|rest| rest.is_empty() || rest.starts_with(['.', '[']));
        let mut rest = rooted.unwrap_or(text);
        let mut steps = Vec::new();
        if text.is_empty() {
            return Err(Diagnostic::new("the path is empty").hint("$ is the whole part"));
        }
        while !rest.is_empty() {
            if let Some(after) = rest.strip_prefix("..") {
                steps.push(Step::Anywhere);
                rest = after;
            } else if let Some(after) = rest.strip_prefix('.') {
                rest = after;
            } else if !steps.is_empty() && !rest.starts_with('[') {
                return Err(error(rest, "expected '.' or '['"));
            }
            let (step, after) = match rest.strip_prefix('[') {
                Some(inside) => {
                    bracket(inside).ok_or_else(|| error(rest, "expected [*], [0] or ['name']"))?
                }
                None => {
                    let (name, after) = rest.split_at(rest.find(['.', '[', ']']).unwrap_or(rest.len()));
                    (bare_name(name).map_err(|message| error(rest, message))?, after)
                }
            };
            steps.push(step);
            rest = after;
        }
        if steps.len() > MAX_NESTING {
            return Err(Diagnostic::new(format!("the path has more than {MAX_NESTING} steps")));
        }
        Ok(Self { steps, written: text.into() })
    }

    pub fn parse_for(text: &str, part: Part) -> Result<Self, Diagnostic> {
        let path = Self::parse(text)?;
        match (part, path.steps()) {
            (Part::Headers, []) => Self::parse("*"),
            (Part::Value | Part::Key, _)
            | (_, [Step::Name(_) | Step::Every] | [Step::Anywhere, Step::Name(_) | Step::Every]) => Ok(path),
            _ => {
                let error = Diagnostic::at(0..text.len(), "a header's path is its name; headers do not nest");
                Err(error.hint(format!("for a name with dots, write \"['{text}']\"")))
            }
        }
    }

    pub fn steps(&self) -> &[Step] {
        &self.steps
    }

    /// Fills the empty `reached` with the fields that the path reaches, each once, in document order.
    pub fn find<'a>(&self, root: Field<'a>, reached: &mut Fields<'a>) {
        if !self.steps.contains(&Step::Anywhere) {
            return descend(&self.steps, root, reached);
        }
        reached.push(root);
        let mut next = Fields::with_capacity_in(8, reached.bump());
        // After `..` one reached field can lie inside another, and be reached twice.
        let mut may_nest = false;
        let mut steps = self.steps.iter();
        while let Some(step) = steps.next() {
            if *step == Step::Anywhere
                && let Some(step) = steps.next()
            {
                may_nest = true;
                reached.dedup_by(|inner, outer| outer.contains(*inner));
                for field in reached.iter().flat_map(|field| field.subtree()) {
                    step.select(field, &mut next);
                }
            } else {
                reached.iter().for_each(|field| step.follow(*field, &mut next));
            }
            if may_nest {
                next.sort_unstable_by_key(|field| field.order());
                next.dedup_by_key(|field| field.order());
            }
            std::mem::swap(reached, &mut next);
            next.clear();
        }
    }
}

/// Depth first, which needs no list for each step.
fn descend<'a>(steps: &[Step], field: Field<'a>, reached: &mut Fields<'a>) {
    match (steps, field.data()) {
        ([], _) => reached.push(field),
        ([step @ Step::Name(_), rest @ ..], Data::Array { .. }) => {
            step.position()
                .and_then(|at| field.element(at))
                .into_iter()
                .for_each(|each| descend(rest, each, reached));
            field.children().for_each(|each| descend(steps, each, reached))
        }
        ([Step::Name(name), rest @ ..], Data::Object { .. }) => field
            .children()
            .filter(|child| child.is_named(name))
            .for_each(|child| descend(rest, child, reached)),
        ([Step::Index(position), rest @ ..], Data::Array { .. }) => {
            field.element(*position).into_iter().for_each(|each| descend(rest, each, reached))
        }
        ([Step::Every, rest @ ..], _) => field.children().for_each(|child| descend(rest, child, reached)),
        _ => {}
    }
}

impl Step {
    /// In an array, the `0` of `users.0.email` also means `[0]`.
    pub fn position(&self) -> Option<usize> {
        if let Self::Name(name) = self { name.parse().ok() } else { None }
    }

    /// Like `select`, but a name reaches through arrays.
    fn follow<'a>(&self, field: Field<'a>, found: &mut Fields<'a>) {
        match (self, field.data()) {
            (Self::Name(_), Data::Array { .. }) => {
                found.extend(self.position().and_then(|at| field.element(at)));
                field.children().for_each(|element| self.follow(element, found))
            }
            _ => self.select(field, found),
        }
    }

    fn select<'a>(&self, field: Field<'a>, found: &mut Fields<'a>) {
        match (self, field.data()) {
            (Self::Name(name), Data::Object { .. }) => {
                found.extend(field.children().filter(|child| child.is_named(name)))
            }
            (Self::Index(position), Data::Array { .. }) => found.extend(field.element(*position)),
            (Self::Every, _) => found.extend(field.children()),
            _ => {}
        }
    }
}

fn bare_name(name: &str) -> Result<Step, &'static str> {
    match name {
        "" => Err("expected a name"),
        "*" => Ok(Step::Every),
        // Taken literally these would match nothing, and the field would go out unmasked.
        _ if name.contains(['*', '\'', '"', ',']) || name.trim() != name => {
            Err("a name with *, a comma, quotes or outer spaces must be written ['like this']")
        }
        _ => Ok(Step::Name(name.into())),
    }
}

fn bracket(inside: &str) -> Option<(Step, &str)> {
    let mut characters = inside.trim_start().chars();
    let Some(quote) = characters.next().filter(|first| matches!(first, '\'' | '"')) else {
        let (content, rest) = inside.split_once(']')?;
        return Some((
            if content.trim() == "*" { Step::Every } else { Step::Index(content.trim().parse().ok()?) },
            rest,
        ));
    };
    let mut name = String::new();
    loop {
        match characters.next()? {
            '\\' => name.push(characters.next().filter(|escaped| matches!(escaped, '\\' | '\'' | '"'))?),
            character if character == quote => break,
            character => name.push(character),
        }
    }
    Some((Step::Name(name), characters.as_str().trim_start().strip_prefix(']')?))
}
