//! The cost budget of one validation. The `jsonschema` crate has none, so the view of the record keeps it.

use std::cell::Cell;

thread_local! {
    /// Negative once it is spent.
    static STEPS: Cell<i64> = const { Cell::new(i64::MAX) };
}

/// `None` if the steps ran out, since the answer then means nothing.
#[inline]
pub fn within<T>(steps: u64, validate: impl FnOnce() -> T) -> Option<T> {
    STEPS.set(steps as i64);
    let answer = validate();
    (STEPS.replace(i64::MAX) >= 0).then_some(answer)
}

/// Pays for entering an object or array. After a false, nothing can be entered, and so the validation soon ends.
#[inline]
pub fn spend(children: u32) -> bool {
    let left = STEPS.get().saturating_sub(1 + i64::from(children));
    STEPS.set(left);
    left >= 0
}
