//! What one evaluation may take. docs/rego.md states these.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use regorus::LimitError;

pub const MEMORY_BYTES: usize = 256 * 1024 * 1024;
pub const TIME: Duration = Duration::from_secs(2);
/// Wasm counts instructions instead, so that a busy machine changes no verdict.
pub const WASM_FUEL: u64 = 4_000_000_000;

pub const OUT_OF_TIME: &str = "the evaluation passed its time limit";
pub const OUT_OF_MEMORY: &str = "the evaluation passed its memory limit";
pub const CONFLICT: &str = "a rule or function gives more than one value";

/// How many threads are under the limit.
static LIMITED: Mutex<usize> = Mutex::new(0);

/// Regorus installs the allocator that counts. The count is the process's, so evaluations that overlap share the allowance.
/// A panic in Regorus is an error too, or one record would stop its partition for good.
pub fn contained<T>(evaluate: impl FnOnce() -> anyhow::Result<T>) -> anyhow::Result<T> {
    let count = || LIMITED.lock().unwrap_or_else(PoisonError::into_inner);
    let mut limited = count();
    if *limited == 0 {
        let held = regorus_mimalloc::global_allocation_stats_snapshot().allocated;
        regorus::set_global_memory_limit(Some(held as u64 + MEMORY_BYTES as u64));
    }
    *limited += 1;
    drop(limited);
    let result = catch_unwind(AssertUnwindSafe(evaluate))
        .unwrap_or_else(|_| Err(anyhow::anyhow!("the evaluation failed")));
    let mut limited = count();
    *limited -= 1;
    if *limited == 0 {
        regorus::set_global_memory_limit(None);
    }
    result
}

/// Fails before an allocation that would pass the limit by itself.
pub fn afford(bytes: usize) -> anyhow::Result<()> {
    if bytes > MEMORY_BYTES {
        return Err(
            LimitError::MemoryLimitExceeded { usage: bytes as u64, limit: MEMORY_BYTES as u64 }.into()
        );
    }
    Ok(regorus::check_global_memory_limit()?)
}

pub fn passed(error: &anyhow::Error) -> Option<&'static str> {
    error.chain().find_map(|cause| cause.downcast_ref()).map(|limit| match limit {
        LimitError::TimeLimitExceeded { .. } => OUT_OF_TIME,
        _ => OUT_OF_MEMORY,
    })
}

/// The caller's thread may have a small stack, and both evaluators recurse.
pub fn with_stack<T>(evaluate: impl FnOnce() -> T) -> T {
    stacker::maybe_grow(2 * 1024 * 1024, 16 * 1024 * 1024, evaluate)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_panic_is_an_error_that_quotes_nothing_and_lifts_the_limit() {
        let error = super::contained::<()>(|| panic!("secret")).unwrap_err();
        assert_eq!(error.to_string(), "the evaluation failed");
        assert_eq!(regorus::global_memory_limit(), None);
    }
}
