//! Who else a plan says will get the records.

use std::process::Stdio;

use super::{Site, parks};
use crate::support::{PrivateBroker, rig};

/// The broker is private, since a share group shows in every plan on its cluster.
#[test]
fn a_plan_names_share_groups_and_streams_groups() {
    let broker = PrivateBroker::new();
    let (kafka, site) = (&broker.kafka, Site::new(&broker.kafka, &[]));
    kafka.produce(&site.dlq, parks(0..3));
    let plan = || site.parkwatch.run(&["replay", "start", "--dry-run"]).exits(0);
    assert!(!plan().prints("no other group").stdout.contains("share"));

    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/kafka/cluster/NewerGroups.java");
    let mut java = rig().java(None);
    let joined = java.args([source, &kafka.brokers, &site.input, "queue-workers", "totals-app"]).stdin(Stdio::null());
    let joined = joined.output().unwrap();
    assert!(joined.status.success(), "{}", String::from_utf8_lossy(&joined.stderr));
    kafka.commit_ends("audit", &site.input);
    kafka.commit_ends("unrelated", &site.dlq);

    let plan = plan().stdout.split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(
        plan.contains("audit, totals-app read the target too, and will get these records again; queue-workers may"),
        "{plan}"
    );
    assert!(!plan.contains("unrelated"), "{plan}");
}
