//! The flat index that every decoder fills and every rule and mask reads.

use std::collections::HashMap;
use std::ops::Range;

use crate::instant::Instant;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Data<'a> {
    Null,
    Bool(bool),
    Int(i64),
    /// Only for integers above `i64::MAX`.
    Uint(u64),
    Double(f64),
    String(&'a str),
    Bytes(&'a [u8]),
    Timestamp(Instant),
    /// Midnight in UTC.
    Date(Instant),
    /// Nanoseconds.
    Duration(i64),
    Array {
        len: u32,
    },
    /// `len` counts a repeated name once.
    Object {
        len: u32,
    },
}

/// A set of the variants of `Data`.
#[derive(Clone, Copy)]
pub struct Kinds(u16);

impl Default for Kinds {
    fn default() -> Self {
        Self::ALL
    }
}

impl Kinds {
    pub const STRING: usize = Data::String("").kind();
    pub const ARRAY: usize = Data::Array { len: 0 }.kind();
    pub const OBJECT: usize = Data::Object { len: 0 }.kind();
    pub const ALL: Self = Self(u16::MAX);
    pub const NONE: Self = Self(0);
    pub const NUMBERS: Self = Self(0b111 << Data::Int(0).kind());
    /// What JSON would write as a string.
    pub const TEXTS: Self = Self(0b11111 << Self::STRING);

    pub fn of(samples: &[Data<'_>]) -> Self {
        Self(samples.iter().fold(0, |bits, sample| bits | 1 << sample.kind()))
    }

    pub fn and(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }

    pub fn or(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    #[inline(always)]
    pub fn has(self, kind: usize) -> bool {
        self.0 >> kind & 1 == 1
    }
}

#[inline(always)]
pub fn same_name(one: &str, other: &str) -> bool {
    let (one, other) = (one.as_bytes(), other.as_bytes());
    // Names are short, so their two ends cover most, which spares the call to memcmp.
    one.len() == other.len()
        && match one.len() {
            2..4 => one.first_chunk::<2>() == other.first_chunk() && one.last() == other.last(),
            4..8 => {
                one.first_chunk::<4>() == other.first_chunk() && one.last_chunk::<4>() == other.last_chunk()
            }
            8..=16 => {
                one.first_chunk::<8>() == other.first_chunk() && one.last_chunk::<8>() == other.last_chunk()
            }
            _ => one.first() == other.first() && one == other,
        }
}

impl<'a> Data<'a> {
    #[inline(always)]
    pub const fn kind(&self) -> usize {
        match self {
            Self::Null => 0,
            Self::Bool(_) => 1,
            Self::Int(_) => 2,
            Self::Uint(_) => 3,
            Self::Double(_) => 4,
            Self::String(_) => 5,
            Self::Bytes(_) => 6,
            Self::Timestamp(_) => 7,
            Self::Date(_) => 8,
            Self::Duration(_) => 9,
            Self::Array { .. } => 10,
            Self::Object { .. } => 11,
        }
    }

    /// The number of elements, or of distinct member names.
    #[inline]
    pub fn count(self) -> usize {
        if let Self::Array { len } | Self::Object { len } = self { len as usize } else { 0 }
    }

    /// Of a string or of bytes.
    #[inline]
    pub fn as_bytes(self) -> Option<&'a [u8]> {
        match self {
            Self::String(text) => Some(text.as_bytes()),
            Self::Bytes(bytes) => Some(bytes),
            _ => None,
        }
    }
}

/// One field. Nodes are stored parent first, so a field's descendants follow it directly.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Node<'a> {
    /// Empty unless the parent is an object.
    pub name: &'a str,
    pub data: Data<'a>,
    /// This node and its descendants.
    pub size: u32,
    /// Where the field's value lies in the encoded part.
    pub start: u32,
    pub end: u32,
    /// Whatever else the format needs to rewrite the field.
    pub detail: u32,
    /// A later sibling has the same name. Rules skip this one; masks do not.
    pub shadowed: bool,
    /// A Protobuf field that has its default, and so cannot be told from an absent one.
    pub unset: bool,
    /// In the record's shape, or 0.
    pub place: u16,
    /// These three are set only in Avro and in ordered Protobuf. An entry is a map's value, whose name is data.
    pub depth: u8,
    pub is_entry: bool,
    pub in_block: bool,
}

static ABSENT: Node<'static> = Node::new("", Data::Null);

impl<'a> Node<'a> {
    pub const fn new(name: &'a str, data: Data<'a>) -> Self {
        Self {
            name,
            data,
            size: 1,
            start: 0,
            end: 0,
            detail: 0,
            shadowed: false,
            unset: false,
            place: 0,
            depth: 0,
            is_entry: false,
            in_block: false,
        }
    }

    pub fn span(&self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

/// A handle on one node: the index from that node to its end.
#[derive(Debug, Clone, Copy)]
pub struct Field<'a>(&'a [Node<'a>]);

impl<'a> Field<'a> {
    pub fn root(nodes: &'a [Node<'a>]) -> Self {
        Self(nodes)
    }

    #[inline]
    pub fn node(self) -> &'a Node<'a> {
        self.0.first().unwrap_or(&ABSENT)
    }

    #[inline]
    pub fn data(self) -> Data<'a> {
        self.node().data
    }

    pub fn name(self) -> &'a str {
        self.node().name
    }

    /// Identifies the field in its document, and ascends in document order.
    pub fn order(self) -> isize {
        -(self.0.len() as isize)
    }

    pub fn has_text(self) -> bool {
        !self.is_container() && !matches!(self.data(), Data::Null)
    }

    #[inline]
    pub fn is_container(self) -> bool {
        matches!(self.data(), Data::Array { .. } | Data::Object { .. })
    }

    /// Whether `other` is this field or lies below it.
    pub fn contains(self, other: Self) -> bool {
        (0..self.node().size as isize).contains(&(other.order() - self.order()))
    }

    pub fn count(self) -> usize {
        self.data().count()
    }

    /// Its own node and those below it.
    #[inline]
    pub fn nodes(self) -> &'a [Node<'a>] {
        self.0.get(..self.node().size as usize).unwrap_or_default()
    }

    /// Every child, with each repeat of a name.
    #[inline]
    pub fn children(self) -> Children<'a> {
        Children { rest: self.skip(1).0, stop: self.0.len().saturating_sub(self.node().size as usize) }
    }

    /// The children as rules see them: the last of a repeated name.
    #[inline]
    pub fn members(self) -> Members<'a> {
        Members(self.children())
    }

    #[inline]
    pub fn member(self, name: &str) -> Option<Self> {
        let (nodes, mut at) = (self.nodes(), 1);
        while let node = nodes.get(at)?
            && (!same_name(node.name, name) || node.shadowed)
        {
            at += node.size as usize;
        }
        Some(self.skip(at))
    }

    #[inline(always)]
    pub fn is_named(self, name: &str) -> bool {
        same_name(self.name(), name)
    }

    pub fn element(self, position: usize) -> Option<Self> {
        if self.is_flat() {
            return (position < self.count()).then(|| self.skip(position + 1));
        }
        self.children().nth(position)
    }

    /// Whether every child is a single node, so that an element is found without a walk.
    pub fn is_flat(self) -> bool {
        self.node().size as usize == self.count() + 1
    }

    /// This field and everything below it, in document order.
    pub fn subtree(self) -> impl Iterator<Item = Self> {
        (0..self.node().size as usize).map(move |distance| self.skip(distance))
    }

    /// The field that many nodes on.
    #[inline]
    pub fn skip(self, nodes: usize) -> Self {
        Self(self.0.get(nodes..).unwrap_or_default())
    }
}

#[derive(Clone)]
pub struct Children<'a> {
    rest: &'a [Node<'a>],
    stop: usize,
}

impl<'a> Iterator for Children<'a> {
    type Item = Field<'a>;

    #[inline]
    fn next(&mut self) -> Option<Field<'a>> {
        if self.rest.len() <= self.stop {
            return None;
        }
        let child = Field(self.rest);
        self.rest = child.skip(child.node().size as usize).0;
        Some(child)
    }
}

#[derive(Clone)]
pub struct Members<'a>(Children<'a>);

impl<'a> Iterator for Members<'a> {
    type Item = Field<'a>;

    #[inline]
    fn next(&mut self) -> Option<Field<'a>> {
        self.0.find(|child| !child.node().shadowed)
    }
}

/// Marks all but the last of each repeated name among an object's nodes, and counts the distinct names.
pub fn shadow_repeats(members: &mut [Node<'_>]) -> u32 {
    const FEW: usize = 32;
    fn siblings<'a>(rest: &'a [Node<'a>]) -> Children<'a> {
        Children { rest, stop: 0 }
    }
    let (mut distinct, mut at) = (0, 0);
    let last: Option<HashMap<_, _>> =
        (members.len() > FEW && siblings(members).nth(FEW).is_some()).then(|| {
            let positions = siblings(members).map(|member| members.len() - member.0.len());
            positions.filter_map(|at| Some((members.get(at)?.name, at))).collect()
        });
    while let Some(&Node { name, size, .. }) = members.get(at) {
        let next = at + size as usize;
        let shadowed = match &last {
            Some(last) => last.get(name) != Some(&at),
            None => siblings(members.get(next..).unwrap_or_default()).any(|later| later.is_named(name)),
        };
        if let Some(node) = members.get_mut(at) {
            node.shadowed = shadowed;
        }
        (distinct, at) = (distinct + u32::from(!shadowed), next);
    }
    distinct
}

/// The memory of indexes, kept from one record for the next.
#[derive(Default)]
pub struct Spare(Vec<Vec<Node<'static>>>);

impl Spare {
    /// Of the first, and half as many for each further one, so that huge records do not pin their memory.
    const KEPT_NODES: usize = 64 * 1024;

    #[inline]
    pub fn take<'a>(&mut self) -> Vec<Node<'a>> {
        self.0.pop().unwrap_or_default()
    }

    #[inline]
    pub fn keep(&mut self, nodes: Vec<Node<'_>>) {
        if (1..=Self::KEPT_NODES >> self.0.len().min(16)).contains(&nodes.capacity()) {
            // Collecting in place keeps the allocation and ends the borrow of the record.
            self.0.push(nodes.into_iter().map_while(|_| None).collect());
        }
    }
}
