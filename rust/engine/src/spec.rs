//! Policies as the loader hands them over: validated, with files and secrets already read.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;

use crate::document::{Format, WriterSchema};
use crate::record::Part;
use crate::rego::{Question, RegoPolicy};
use crate::vault::{Keyring, Suppression};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct EngineSpec {
    pub rules: Vec<RuleSpec>,
    pub policies: Vec<PolicySpec>,
    pub masking: Vec<MaskingSpec>,
}

/// What was compiled from bundles, by the name of the rule or policy.
#[derive(Default)]
pub struct RegoSpec {
    pub rules: HashMap<String, Arc<Question>>,
    pub policies: BTreeMap<String, Arc<RegoPolicy>>,
}

#[derive(Deserialize)]
pub struct RuleSpec {
    pub name: String,
    pub message: Option<String>,
    #[serde(flatten)]
    pub check: CheckSpec,
}

#[derive(Deserialize)]
#[serde(tag = "type")]
pub enum CheckSpec {
    Cel {
        expression: String,
    },
    /// The schema is JSON text, so that its depth does not add to the spec's.
    JsonSchema {
        schema: String,
        base_uri: String,
        assert_formats: bool,
    },
    EnforceAvro,
    EnforceSchemaId,
    EnforceSchemaRules,
    Rego,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PolicySpec {
    pub name: String,
    pub rules: Vec<String>,
    pub report: bool,
    pub mark: bool,
    pub block: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct MaskingSpec {
    pub name: String,
    pub masks: Vec<MaskSpec>,
    pub keep: Option<Vec<String>>,
    pub otherwise: Otherwise,
    pub envelope: Option<Envelope>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Otherwise {
    #[default]
    Redact,
    Nullify,
    Remove,
    Block,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Envelope {
    Debezium,
}

/// As a policy writes it, but with the hash key in place of its name.
#[derive(Default, Deserialize)]
pub struct MaskSpec {
    pub path: Option<String>,
    pub tag: Option<String>,
    pub with: String,
    #[serde(default, rename = "in")]
    pub part: Part,
    #[serde(default)]
    pub required: bool,
    pub when: Option<String>,
    pub key: Option<Vec<u8>>,
    /// Each method reads its own.
    #[serde(flatten)]
    pub options: serde_json::Map<String, Value>,
}

/// The schemas of unframed values and keys.
pub type LocalSchemas = [Option<Arc<WriterSchema>>; 2];

/// Which policies apply to one topic, and how its records are read.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PlanSpec {
    pub policies: Vec<String>,
    pub masking: Vec<String>,
    #[serde(default)]
    pub rego: Vec<String>,
    /// Masks that the records have already been through, each a policy and a position among its masks.
    #[serde(default)]
    pub skipped_masks: Vec<(String, usize)>,
    /// Masking policies that the records have already been through, beside those in `masking`.
    #[serde(default)]
    pub upstream: Vec<String>,
    pub format: Format,
    pub key_format: Format,
    /// The topic is another route's destination, so the marks on its records are Tidegate's own.
    pub keep_marks: bool,
    pub outputs: Option<OutputTopics>,
    #[serde(skip)]
    pub keyring: Option<Arc<Keyring>>,
    #[serde(skip)]
    pub suppression: Option<Arc<Suppression>>,
}

#[derive(Debug, Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Compression {
    #[default]
    None,
    Lz4,
    /// Only the broker can tell what fits.
    Other,
}

/// Where a route writes, and what those topics accept.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct OutputTopics {
    pub route: String,
    pub destination: String,
    /// What the destination takes, after the producer's compression.
    pub max_bytes: usize,
    #[serde(default)]
    pub compression: Compression,
    /// The producer's own limit, before compression.
    #[serde(default = "no_size_limit")]
    pub client_max_bytes: usize,
    /// How far a timestamp may lie behind and ahead of the broker's clock, in milliseconds.
    pub timestamp_limits: Option<(i64, i64)>,
    pub compacted: bool,
    pub tombstone_on_drop: bool,
    pub partition_by_key: bool,
    pub quarantine: String,
    pub quarantine_max_bytes: usize,
    pub quarantine_partitions: i32,
}

fn no_size_limit() -> usize {
    usize::MAX
}
