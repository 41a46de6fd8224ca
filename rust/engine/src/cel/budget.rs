//! The cost budget that ends a runaway expression. Every loop and allocation pays into it.

use std::collections::BTreeMap;

use bumpalo::Bump;
use bumpalo::collections::Vec as ArenaVec;

use super::fault::Cause;
use super::value::Value;
use crate::document::Field;
use crate::limits::{BASE_STEPS, MAX_RULE_MEMORY, STEPS_PER_RECORD_BYTE};

const BYTES_PER_STEP: usize = 8;
const SIBLINGS_PER_STEP: usize = 8;
/// Once an expression has passed this many siblings, an object or array with more than `WIDE` gets an index.
const LONG_WALK: usize = 4096;
const WIDE: usize = 32;

pub struct Budget<'a> {
    arena: &'a Bump,
    /// Negative once it is spent, and then for good.
    steps: i64,
    memory: usize,
    walked: usize,
    /// By the address of a container's node.
    indexes: Option<BTreeMap<usize, &'a [usize]>>,
}

impl<'a> Budget<'a> {
    pub fn for_record(arena: &'a Bump, record_bytes: usize) -> Self {
        Self {
            arena,
            steps: (BASE_STEPS + STEPS_PER_RECORD_BYTE * record_bytes as u64) as i64,
            memory: MAX_RULE_MEMORY,
            walked: 0,
            indexes: None,
        }
    }

    pub fn is_spent(&self) -> bool {
        self.steps < 0
    }

    #[inline]
    pub fn spend(&mut self, steps: usize) -> Result<(), Cause> {
        self.steps = self.steps.saturating_sub_unsigned(steps as u64);
        if self.is_spent() { Err(Cause::OverBudget) } else { Ok(()) }
    }

    #[inline]
    pub fn read(&mut self, bytes: usize) -> Result<(), Cause> {
        self.spend(bytes / BYTES_PER_STEP)
    }

    #[inline]
    pub fn walk(&mut self, siblings: usize) -> Result<(), Cause> {
        self.walked += siblings;
        self.spend(siblings / SIBLINGS_PER_STEP)
    }

    /// How far each child lies from its container, in the order of their names. `None` while a walk is cheaper.
    #[inline]
    pub fn index(&mut self, container: Field<'_>) -> Result<Option<&'a [usize]>, Cause> {
        if self.walked < LONG_WALK || container.count() <= WIDE {
            Ok(None)
        } else {
            self.indexed(container).map(Some)
        }
    }

    #[cold]
    fn indexed(&mut self, container: Field<'_>) -> Result<&'a [usize], Cause> {
        let address = std::ptr::from_ref(container.node()).addr();
        if let Some(known) = self.indexes.get_or_insert_default().get(&address) {
            return Ok(known);
        }
        let mut index = self.vector(container.count())?;
        index.extend(container.members().map(|child| child.order().abs_diff(container.order())));
        index.sort_by_key(|distance| container.skip(*distance).name());
        Ok(self.indexes.get_or_insert_default().entry(address).or_insert(index.into_bump_slice()))
    }

    /// Pays for memory before it is taken.
    pub fn reserve(&mut self, bytes: usize) -> Result<&'a Bump, Cause> {
        match self.memory.checked_sub(bytes) {
            Some(left) => self.memory = left,
            None => self.steps = -1,
        }
        self.read(bytes).map(|()| self.arena)
    }

    pub fn vector<T>(&mut self, capacity: usize) -> Result<ArenaVec<'a, T>, Cause> {
        Ok(ArenaVec::with_capacity_in(capacity, self.reserve(capacity.saturating_mul(size_of::<T>()))?))
    }

    pub fn string(&mut self, text: &str) -> Result<Value<'a>, Cause> {
        Ok(Value::String(self.reserve(text.len())?.alloc_str(text)))
    }

    pub fn bytes(&mut self, bytes: &[u8]) -> Result<Value<'a>, Cause> {
        Ok(Value::Bytes(self.reserve(bytes.len())?.alloc_slice_copy(bytes)))
    }

    pub fn list(
        &mut self,
        length: usize,
        elements: impl Iterator<Item = Value<'a>>,
    ) -> Result<Value<'a>, Cause> {
        let mut list = self.vector(length)?;
        list.extend(elements);
        Ok(Value::List(list.into_bump_slice()))
    }

    pub fn optional(&mut self, value: Option<Value<'a>>) -> Result<Value<'a>, Cause> {
        let Some(value) = value else { return Ok(Value::Optional(None)) };
        Ok(Value::Optional(Some(self.reserve(size_of::<Value<'_>>())?.alloc(value))))
    }
}
