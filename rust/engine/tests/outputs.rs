//! Where a dropped record goes.
#![cfg(test)]

use tidegate_engine::outputs::Target;
use tidegate_engine::record::Record;
use tidegate_engine::spec::{Compression, OutputTopics};
use tidegate_engine::verdict::{Change, Outcome, Verdict};

fn drop_record(compacted: bool, tombstone_on_drop: bool, key: Option<&[u8]>) -> (Target, Change) {
    let outputs = OutputTopics {
        route: "r".into(),
        destination: "d".into(),
        max_bytes: 1000,
        compression: Compression::None,
        client_max_bytes: 1000,
        timestamp_limits: None,
        compacted,
        tombstone_on_drop,
        partition_by_key: false,
        quarantine: "q".into(),
        quarantine_max_bytes: 1000,
        quarantine_partitions: 1,
    };
    let record = Record { partition: 2, key, value: Some(b"secret"), ..Record::default() };
    let mut verdict = Verdict { outcome: Outcome::Drop, ..Verdict::default() };
    (outputs.dispatch(&record, None, None, &[], &mut verdict), verdict.value)
}

#[test]
fn it_becomes_a_tombstone_on_a_compacted_destination_only() {
    assert_eq!(
        drop_record(true, true, Some(b"k")),
        (Target::Destination { partition: Some(2) }, Change::Null)
    );
    assert_eq!(drop_record(true, false, Some(b"k")).0, Target::Nowhere);
    assert_eq!(drop_record(false, true, Some(b"k")).0, Target::Nowhere);
    assert_eq!(drop_record(true, true, None).0, Target::Nowhere);
}
