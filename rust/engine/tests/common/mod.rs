//! The public conformance suites are not part of this repository. They are read from `../shared/testdata`.

use std::path::{Path, PathBuf};

/// `None`, and so a skipped test, only where that whole folder is absent.
pub fn testdata() -> Option<PathBuf> {
    let shared = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared");
    if !shared.exists() {
        eprintln!("skipped: this test reads an outside suite from ../shared/testdata, which is absent");
        return None;
    }
    Some(shared.join("testdata"))
}
