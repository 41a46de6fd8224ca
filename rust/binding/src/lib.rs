//! The `tidegate._native` module. It converts and calls the engine; no rule logic lives here.

mod batch;
mod engine;
mod message;
mod record;
mod rego;
mod relay;
mod schema;
mod verdict;

#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use crate::batch::Batch;
    #[pymodule_export]
    use crate::engine::{CompileError, Engine, Plan};
    #[pymodule_export]
    use crate::record::Record;
    #[pymodule_export]
    use crate::rego::{Bundle, RegoPolicy, RegoRule};
    #[pymodule_export]
    use crate::relay::Relay;
    #[pymodule_export]
    use crate::schema::Schema;
    #[pymodule_export]
    use crate::verdict::{Verdict, evaluate};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
    #[pymodule_export]
    const MAX_PART_BYTES: usize = tidegate_engine::limits::MAX_PART_BYTES;
}
