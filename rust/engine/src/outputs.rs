//! Where a verdict sends its record: the destination, the quarantine or nowhere.

use crate::marks;
use crate::record::{Part, Record};
use crate::spec::{Compression, OutputTopics};
use crate::verdict::{Change, Outcome, OwnedHeader, Verdict};

/// A batch's header and one record's framing, which count towards a topic's limit.
const BATCH_OVERHEAD: usize = 61 + 22;
const HEADER_OVERHEAD: usize = 6;
/// What librdkafka compresses at a time.
const LZ4_BLOCK_BYTES: usize = 64 * 1024;
pub const SOURCE_TOPIC_HEADER: &str = "tidegate.source.topic";
const QUARANTINE_HEADERS: [&str; 5] = [
    "tidegate.route",
    SOURCE_TOPIC_HEADER,
    "tidegate.source.partition",
    "tidegate.source.offset",
    "tidegate.reasons",
];
const MAX_REASONS_BYTES: usize = 16 * 1024;

/// The broker's final no to a record.
#[derive(Debug, Clone, Default)]
pub struct Refusal {
    pub reason: String,
    pub too_large: bool,
    /// It was the quarantine that refused, so only Tidegate's own headers are left to try.
    pub by_quarantine: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Target {
    /// With no partition, the client picks one by the key.
    Destination {
        partition: Option<i32>,
    },
    Quarantine {
        partition: i32,
        /// The policies let the record pass, and the destination cannot take it.
        refused: bool,
    },
    Nowhere,
}

impl OutputTopics {
    /// Turns what the destination cannot take into a block, and makes a blocked record ready for the quarantine.
    /// With the time `now`, that includes a timestamp that the broker would refuse.
    pub fn dispatch(
        &self,
        record: &Record<'_>,
        refusal: Option<&Refusal>,
        now: Option<i64>,
        output: &[u8],
        verdict: &mut Verdict,
    ) -> Target {
        let refused = verdict.outcome != Outcome::Block;
        let dropped = verdict.outcome == Outcome::Drop;
        if dropped {
            if !(self.compacted && self.tombstone_on_drop) || verdict.key.length(record.key).is_none() {
                return Target::Nowhere;
            }
            verdict.drop_record(record);
        }
        if let Some(refusal) = refusal {
            verdict.block(refusal.reason.clone());
            if refusal.by_quarantine {
                Part::ALL.into_iter().for_each(|part| verdict.leave_out(part));
            } else if refusal.too_large {
                leave_out_largest(record, verdict);
            }
        } else if verdict.outcome != Outcome::Block {
            if !self.fits(record, verdict, output, 0, self.max_bytes) {
                verdict.block(format!(
                    "the record is too large for {}, which takes {} bytes",
                    self.destination,
                    self.max_bytes.min(self.client_max_bytes)
                ));
                leave_out_largest(record, verdict);
            } else if self.compacted && verdict.key.length(record.key).is_none() {
                verdict.block(format!("the record has no key, and {} is compacted", self.destination));
            } else if now.is_some_and(|now| self.is_untimely(record.timestamp, now)) {
                verdict.block(format!("\"{}\" refused the record: INVALID_TIMESTAMP", self.destination));
            } else {
                return Target::Destination {
                    partition: (!self.partition_by_key).then_some(record.partition),
                };
            }
        }
        if dropped {
            Part::ALL.into_iter().for_each(|part| verdict.leave_out(part));
        }
        self.quarantine(record, output, verdict);
        Target::Quarantine {
            partition: record.partition.checked_rem(self.quarantine_partitions).unwrap_or(0),
            refused,
        }
    }

    fn is_untimely(&self, timestamp: i64, now: i64) -> bool {
        let Some((behind, ahead)) = self.timestamp_limits else { return false };
        timestamp >= 0 && (now.saturating_sub(timestamp) > behind || timestamp.saturating_sub(now) > ahead)
    }

    /// False only where it is sure that the broker would refuse, since each refusal costs aborted transactions.
    fn fits(
        &self,
        record: &Record<'_>,
        verdict: &Verdict,
        output: &[u8],
        added: usize,
        limit: usize,
    ) -> bool {
        let size = size(record, verdict) + added;
        size <= self.client_max_bytes
            && (size <= limit
                || match self.compression {
                    Compression::None => false,
                    // Two lz4 encoders differ by a few percent.
                    Compression::Lz4 => lz4_size(record, verdict, output) / 10 * 9 <= limit,
                    Compression::Other => true,
                })
    }

    fn quarantine(&self, record: &Record<'_>, output: &[u8], verdict: &mut Verdict) {
        verdict.headers_mut(record).retain(|header| {
            header.name != marks::HEADER && !QUARANTINE_HEADERS.contains(&header.name.as_str())
        });
        let own = loop {
            let values = [
                self.route.clone(),
                record.topic.into(),
                record.partition.to_string(),
                record.offset.to_string(),
                reasons(verdict),
            ];
            let own: Vec<_> = QUARANTINE_HEADERS
                .iter()
                .zip(values)
                .map(|(name, value)| OwnedHeader::new(name, value))
                .collect();
            if self.fits(record, verdict, output, headers_size(&own), self.quarantine_max_bytes)
                || !leave_out_largest(record, verdict)
            {
                break own;
            }
        };
        verdict.headers_mut(record).extend(own);
    }
}

/// As JSON, cut short where a policy of hundreds of rules would crowd the record out.
fn reasons(verdict: &Verdict) -> String {
    let mut room = MAX_REASONS_BYTES;
    let all = || verdict.violations.iter().flat_map(|violation| &violation.reasons).chain(&verdict.obstacles);
    let mut kept: Vec<String> = all()
        .map_while(|reason| room.checked_sub(reason.len()).map(|left| room = left).map(|()| reason.clone()))
        .collect();
    if let left_out @ 1.. = all().count() - kept.len() {
        kept.push(format!("and {left_out} more"));
    }
    serde_json::Value::from(kept).to_string()
}

fn headers_size(headers: &[OwnedHeader]) -> usize {
    headers
        .iter()
        .map(|header| header.name.len() + header.value.as_ref().map_or(0, Vec::len) + HEADER_OVERHEAD)
        .sum()
}

/// The headers, the key and the value.
fn part_sizes(record: &Record<'_>, verdict: &Verdict) -> [usize; 3] {
    let length = |part: Option<&[u8]>| part.map_or(0, <[u8]>::len);
    let own_headers = || {
        record.headers.iter().map(|header| header.name.len() + length(header.value) + HEADER_OVERHEAD).sum()
    };
    [
        verdict.headers.as_deref().map_or_else(own_headers, headers_size),
        verdict.key.length(record.key).unwrap_or(0),
        verdict.value.length(record.value).unwrap_or(0),
    ]
}

fn size(record: &Record<'_>, verdict: &Verdict) -> usize {
    part_sizes(record, verdict).iter().sum::<usize>() + BATCH_OVERHEAD
}

/// Of the key and the value alone.
fn lz4_size(record: &Record<'_>, verdict: &Verdict, output: &[u8]) -> usize {
    let parts = [verdict.key.of(record.key, output), verdict.value.of(record.value, output)];
    let blocks = parts.into_iter().flatten().flat_map(|part| part.chunks(LZ4_BLOCK_BYTES));
    blocks.map(|block| lz4_flex::block::compress(block).len()).sum()
}

/// False where nothing is left to leave out.
fn leave_out_largest(record: &Record<'_>, verdict: &mut Verdict) -> bool {
    let [headers, key, value] = part_sizes(record, verdict);
    let part = match headers.max(key).max(value) {
        0 => return false,
        largest if largest == value => {
            verdict.value = Change::Null;
            "value is"
        }
        largest if largest == key => {
            verdict.key = Change::Null;
            "key is"
        }
        _ => {
            verdict.headers = Some(Vec::new());
            "headers are"
        }
    };
    verdict.obstacles.push(format!("the {part} left out, being too large"));
    true
}
