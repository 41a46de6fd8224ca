//! The `tidegate._native` module. It converts and calls the engine; no rule logic lives here.

mod backed;
mod batch;
mod diagnostic;
mod engine;
mod evaluator;
mod finder;
mod gather;
mod masks;
mod message;
mod rdkafka;
mod record;
mod rego;
mod schema;
mod vault;
mod verdict;

#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use crate::batch::Batch;
    #[pymodule_export]
    use crate::diagnostic::meant;
    #[pymodule_export]
    use crate::engine::{CompileError, Engine, Plan};
    #[pymodule_export]
    use crate::evaluator::BatchEvaluator;
    #[pymodule_export]
    use crate::finder::Finder;
    #[pymodule_export]
    use crate::gather::foreign_framing;
    #[pymodule_export]
    use crate::masks::{find_personal, mask_methods};
    #[pymodule_export]
    use crate::rdkafka::{BatchConsumer, BatchProducer};
    #[pymodule_export]
    use crate::record::Record;
    #[pymodule_export]
    use crate::rego::{Bundle, RegoPolicy, RegoRule};
    #[pymodule_export]
    use crate::schema::Schema;
    #[pymodule_export]
    use crate::vault::{Census, Erased, Keyring, Suppression, Wrapping};
    #[pymodule_export]
    use crate::verdict::{Verdict, evaluate};

    /// A panic's message can quote the text that caused it, so only its place is printed.
    #[pymodule_init]
    fn init(_module: &pyo3::Bound<'_, pyo3::types::PyModule>) -> pyo3::PyResult<()> {
        std::panic::set_hook(Box::new(|panic| {
            panic.location().into_iter().for_each(|place| eprintln!("tidegate: a panic at {place}"));
        }));
        Ok(())
    }

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
    #[pymodule_export]
    const MAX_PART_BYTES: usize = tidegate_engine::limits::MAX_PART_BYTES;
}
