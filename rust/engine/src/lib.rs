//! Tidegate's per-record work: decoding, rules, masks and counts. It has no Python and does no I/O.

#![deny(unsafe_code)]

mod advice;
pub mod cel;
mod contract;
pub mod counts;
pub mod detect;
pub mod diagnostic;
pub mod document;
mod duration;
pub mod engine;
pub mod finder;
mod identifier;
pub mod instant;
pub mod limits;
mod marks;
pub mod mask;
mod masking;
pub mod new_ids;
pub mod outputs;
mod parts;
pub mod plan;
pub mod record;
pub mod rego;
mod rule;
pub mod schema;
pub mod shape;
pub mod spec;
pub mod stages;
pub mod vault;
pub mod verdict;
pub mod watch;
