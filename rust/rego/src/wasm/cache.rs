//! Compiled functions, kept between bundles. Most of a module is OPA's runtime, which a new revision repeats.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Mutex;

const KEPT_BYTES: usize = 16 * 1024 * 1024;

#[derive(Debug, Default)]
pub struct FunctionCache(Mutex<Kept>);

#[derive(Debug, Default)]
struct Kept {
    functions: HashMap<Vec<u8>, Vec<u8>>,
    bytes: usize,
}

impl wasmtime::CacheStore for FunctionCache {
    fn get(&self, key: &[u8]) -> Option<Cow<'_, [u8]>> {
        self.0.lock().ok()?.functions.get(key).cloned().map(Cow::Owned)
    }

    fn insert(&self, key: &[u8], function: Vec<u8>) -> bool {
        let Ok(mut kept) = self.0.lock() else { return false };
        if kept.bytes > KEPT_BYTES {
            *kept = Kept::default();
        }
        kept.bytes += function.len();
        kept.functions.insert(key.into(), function);
        true
    }
}
