//! Where a Debezium change event holds a row's columns.

use bumpalo::Bump;

use crate::document::{Data, Document, Field, Typed};

/// What Debezium writes for a large column that an update left alone: as text, as base64, as a UUID and as an hstore.
const UNAVAILABLE: [&str; 4] = [
    "__debezium_unavailable_value",
    "X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ==",
    "b68a35a7-17ad-35b3-af2a-ae46edb4545a",
    r#"{"__debezium_unavailable_value":"__debezium_unavailable_value"}"#,
];

/// The part of an event that a field is.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Zone {
    /// A column or what lies below one, or any field of a record that is no event.
    #[default]
    Plain,
    Event,
    Source,
    Row,
    /// MongoDB's `updateDescription`.
    Update,
    /// MongoDB's update, as older connectors write it: operators, or a whole row.
    Patch,
    /// Changed columns, each named by its path with dots.
    Changes,
}

pub enum Member {
    Holds(Zone),
    Column,
    /// The event's own, with no column's value in it.
    Own,
    /// Names of fields, which may be the keys of a map.
    Names,
    /// The SQL that made the change, which spells the row out.
    Statement,
    Unreadable,
}

impl Zone {
    pub fn member(self, member: Field<'_>) -> Member {
        match (self, member.name(), member.data()) {
            (Self::Event, "before" | "after" | "filter", _) => Member::Holds(Self::Row),
            (Self::Event, "patch", _) => Member::Holds(Self::Patch),
            (Self::Event, "updateDescription", _) => Member::Holds(Self::Update),
            (Self::Event, "source", Data::Object { .. }) => Member::Holds(Self::Source),
            (Self::Event, "op", Data::String(op)) if op.len() == 1 => Member::Own,
            (Self::Event, "transaction", Data::Object { .. } | Data::Null)
            | (Self::Event, "ts_ms" | "ts_us" | "ts_ns", Data::Int(_) | Data::Timestamp(_) | Data::Null) => {
                Member::Own
            }
            (Self::Source, "query" | "redo_sql", Data::String(_)) => Member::Statement,
            (Self::Source, ..) | (Self::Patch, "$v", _) => Member::Own,
            (Self::Update, "removedFields" | "truncatedArrays", _) | (Self::Patch, "$unset", _) => {
                Member::Names
            }
            (Self::Update, "updatedFields", _) | (Self::Patch, "$set", _) => Member::Holds(Self::Changes),
            (Self::Patch, "diff", _) => Member::Unreadable,
            _ => Member::Column,
        }
    }

    /// Whether `$` names it.
    pub fn is_of_row(self) -> bool {
        matches!(self, Self::Plain | Self::Row | Self::Changes)
    }
}

pub fn is_event(field: Field<'_>) -> bool {
    let op = field.member("op").map(Field::data);
    matches!(op, Some(Data::String("c" | "r" | "u" | "d" | "t" | "m")))
        && field.children().any(|member| matches!(Zone::Event.member(member), Member::Holds(_)))
}

#[inline(always)]
pub fn is_unavailable(field: Field<'_>) -> bool {
    let [text, ..] = UNAVAILABLE;
    match field.data() {
        Data::String(own) => UNAVAILABLE.contains(&own),
        Data::Bytes(own) => own == text.as_bytes(),
        // An array of integers gets the text's bytes.
        Data::Array { len } => {
            len as usize == text.len()
                && field.children().map(Field::data).eq(text.bytes().map(|it| Data::Int(it.into())))
        }
        _ => false,
    }
}

/// Visits `after`, then `before`, each with the document that it is a field of.
pub fn rows(value: &Document<'_>, arena: &Bump, visit: impl FnMut(&Document<'_>, Field<'_>)) {
    visit_rows(value, arena, |_| &["after", "before"], visit);
}

/// Visits what `row` means in a `when`, if the event has it.
pub fn row(value: &Document<'_>, arena: &Bump, visit: impl FnMut(&Document<'_>, Field<'_>)) {
    let is_delete = |event: Field<'_>| event.member("op").is_some_and(|op| op.data() == Data::String("d"));
    visit_rows(value, arena, |event| if is_delete(event) { &["before"] } else { &["after"] }, visit);
}

fn visit_rows(
    value: &Document<'_>,
    arena: &Bump,
    names: impl Fn(Field<'_>) -> &'static [&'static str],
    mut visit: impl FnMut(&Document<'_>, Field<'_>),
) {
    let root = Typed::root(value);
    let event = root.payload(arena).unwrap_or(root).field;
    for row in names(event).iter().filter_map(|name| event.member(name)) {
        match row.data() {
            Data::Object { .. } => visit(value, row),
            Data::String(text) => {
                Document::inner(text.as_bytes(), arena).iter().for_each(|it| visit(it, it.root()))
            }
            _ => {}
        }
    }
}
