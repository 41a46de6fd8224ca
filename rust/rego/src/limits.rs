//! What one evaluation may take. docs/rego.md states these.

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
pub fn with_memory_limit<T>(evaluate: impl FnOnce() -> T) -> T {
    let count = || LIMITED.lock().unwrap_or_else(PoisonError::into_inner);
    let mut limited = count();
    if *limited == 0 {
        let held = regorus_mimalloc::global_allocation_stats_snapshot().allocated;
        regorus::set_global_memory_limit(Some(held as u64 + MEMORY_BYTES as u64));
    }
    *limited += 1;
    drop(limited);
    let result = evaluate();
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
