//! Entries and identities of each format version. Every later release must read them so; add to them, and change none.

use parkwatch::pipeline::{Format, ParkKey};
use parkwatch::record::{Header, Identity, Position, Record};
use parkwatch::replay::ledger::Twins;
use parkwatch::replay::{ClusterName, Dlq, Entry, Ledger, Run, RunSummary};
use parkwatch::vendors::lago::read_event;
use parkwatch::vendors::posthog::PostHogFormat;

const VERSION_1: &str = include_str!("../cases/ledger-v1.jsonl");
const VERSION_2: &str = include_str!("../cases/ledger-v2.jsonl");

fn sample(lines: &str) -> Ledger {
    let mut ledger = Ledger::default();
    for (offset, line) in (0..).zip(lines.lines()) {
        ledger.apply(offset, Entry::decode(offset, line.as_bytes()).unwrap());
    }
    ledger
}

fn describe(run: &Run) -> String {
    let run = RunSummary::of(run, 1_900_000_000_000);
    format!("{} {}: {}", run.kind, run.state.label(), run.figures())
}

#[test]
fn version_1_runs_fold_to_the_same_figures() {
    assert_eq!(
        sample(VERSION_1).runs().iter().map(describe).collect::<Vec<_>>(),
        [
            "parks incomplete: 6 planned, 5 sent: 2 confirmed, 1 re-parked, 1 no output, 1 unknown, 1 failed, 1 DOUBLED",
            "staged parks aborted: 2 planned, 1 sent: 1 consumed",
            "partial backfill paused: 9 planned, 5 sent: 4 confirmed, 1 no output",
            "full backfill paused: 9 planned, 5 sent: 4 confirmed, 1 no value",
            "parks interrupted: 1 planned, 0 sent",
        ]
    );
}

#[test]
fn version_1_parks_keep_their_standing() {
    use parkwatch::replay::ledger::Standing::*;
    let ledger = sample(VERSION_1);
    let standing = |topic, event: u8, offset| {
        let park = Position { partition: 0, offset, timestamp: 1_772_700_001_000 };
        let identity = Identity::parse(&format!("{event:032x}")).unwrap();
        ledger.standing(
            &crate::fixtures::dlq(topic),
            Twins::Separate,
            ParkKey { position: park, identity, recipients: None },
        )
    };
    let lago = [(1, 0), (1, 6), (3, 2), (4, 3), (5, 4), (6, 5), (7, 7), (8, 8)];
    assert_eq!(
        lago.map(|(event, offset)| standing("events_dead_letter", event, offset)),
        [Replayed(0), Replayed(0), Replayed(0), Waiting, Unknown(0), Waiting, Dismissed, Waiting]
    );
    assert_eq!([standing("cdp_events_dlq", 9, 0), standing("cdp_events_dlq", 10, 1)], [Replayed(1), Waiting]);
    assert_eq!(standing("orders-dlt", 12, 0), Held(4));
}

#[test]
fn version_2_runs_fold_to_the_same_figures() {
    let ledger = sample(VERSION_2);
    assert_eq!(
        ledger.runs().iter().map(describe).collect::<Vec<_>>(),
        [
            "parks incomplete: 2 planned, 2 sent: 1 confirmed, 1 re-parked; in shipping: 1 confirmed",
            "parks interrupted: 3 planned, 2 sent: 1 confirmed, 1 no output due",
            "staged parks aborted: 1 planned, 0 sent",
            "partial backfill paused: 9 planned, 1 sent: 1 confirmed",
            "parks incomplete: 2 planned, 2 sent: 1 re-parked, 1 unknown",
            "parks done: 1 planned, 1 sent: 1 confirmed",
            "copies done: 1 planned, 1 sent: 1 copied, whose parks keep waiting",
            "parks done: 1 planned, 1 sent: 1 confirmed",
            "full backfill interrupted: 1 planned, 0 sent",
        ]
    );
    assert_eq!(ledger.runs()[4].plan.origins["orders"].starts, [0]);
    assert_eq!((ledger.runs()[1].checked.at("events_enriched", 0), &ledger.runs()[2].worker_passed), (17, &vec![1]));
}

#[test]
fn version_2_parks_keep_their_standing_for_their_own_group_and_cluster() {
    use parkwatch::replay::ledger::Standing::*;
    let ledger = sample(VERSION_2);
    let standing = |(name, id): (&str, &str), (event, offset, group): (u8, i64, &str)| {
        let dlq = Dlq {
            cluster: Some(ClusterName { name: name.into(), id: Some(id.into()) }),
            ..crate::fixtures::dlq("orders-dlt")
        };
        let position = Position { partition: 0, offset, timestamp: 1_772_700_001_000 };
        let identity = Identity::parse(&format!("{event:032x}")).unwrap();
        ledger.standing(&dlq, Twins::Broadcast, ParkKey { position, identity, recipients: Some(group) })
    };
    let parks = [(1, 0, "billing"), (1, 2, "shipping"), (1, 4, "billing"), (1, 5, "audit"), (7, 7, "billing")];
    assert_eq!(
        parks.map(|park| standing(("main", "moved"), park)),
        [Replayed(0), Replayed(0), Replayed(0), Unknown(0), Dismissed]
    );
    assert_eq!(parks.map(|park| standing(("other", "other"), park)), [Waiting; 5]);
}

#[test]
fn version_2_keeps_edits_and_what_other_targets_mean_for_a_park() {
    use parkwatch::replay::ledger::Standing::*;
    let (ledger, identity) = (sample(VERSION_2), |event: u8| Identity::parse(&format!("{event:032x}")).unwrap());
    let standing = |(event, offset, group)| {
        let position = Position { partition: 0, offset, timestamp: 1_772_700_001_000 };
        let park = ParkKey { position, identity: identity(event), recipients: Some(group) };
        ledger.standing(&crate::fixtures::dlq("orders-dlt"), Twins::Broadcast, park)
    };
    let parks = [(0x30, 30, "billing"), (0x30, 40, "shipping"), (0x31, 31, "billing")];
    assert_eq!(parks.map(standing), [Replayed(5), Waiting, Waiting]);
    let edited = &ledger.runs()[5];
    let edit = r#"jq: .currency = "EUR"; set header mended=yes; drop header trace"#;
    assert_eq!(
        (&*edited.plan.edit.as_ref().unwrap().describe(), edited.slots.edit_of(0).unwrap().bytes),
        (edit, identity(0xa1))
    );
    assert_eq!(Vec::from_iter(ledger.runs()[7].slots.renamed()), [(0, identity(0x33))]);
}

#[test]
fn both_versions_fold_together_and_what_is_written_now_has_no_vendors_word() {
    let mixed = sample(&(VERSION_1.to_owned() + &VERSION_2.replace("r-0000", "r-2222").replace("orders-dlt", "other")));
    let versions = Vec::from_iter(mixed.runs().iter().map(|run| run.plan.version));
    assert!(versions.starts_with(&[1; 5]) && versions.ends_with(&[2]), "{versions:?}");
    let before = Vec::from_iter(sample(VERSION_1).runs().iter().map(describe));
    assert_eq!(Vec::from_iter(mixed.runs()[..5].iter().map(describe)), before);
    for line in VERSION_1.lines().chain(VERSION_2.lines()) {
        let entry = Entry::decode(0, line.as_bytes()).unwrap();
        let written = serde_json::to_string(&entry).unwrap();
        assert_eq!(Entry::decode(0, written.as_bytes()), Ok(entry));
        assert!(
            ![r#""clickhouse""#, r#""enriched""#, r#""expanded""#].iter().any(|word| written.contains(word)),
            "{written}"
        );
    }
}

#[test]
fn version_2_skips_fold_to_the_same_states() {
    let ledger = sample(include_str!("../cases/ledger-v2-skips.jsonl"));
    let describe = |skip: &parkwatch::replay::ledger::Skip| {
        let skip = parkwatch::replay::skip::SkipSummary::of(skip.clone());
        format!("{}; parked at {}; moved {}", skip.what(), skip.park.as_ref().unwrap(), skip.moved)
    };
    assert_eq!(
        Vec::from_iter(ledger.skips.all().iter().map(describe)),
        [
            "skip of orders:1:7 for billing: put back; parked at orders-dlt:1:4; moved true",
            "skip of orders:1:7 for billing: unfinished, consumer stopped; parked at orders-dlt:1:4; moved false",
        ]
    );
    assert!(ledger.skips.refusal("s-00000002").unwrap().contains("s-00000001"));
}

#[test]
fn identities_are_the_documented_hashes() {
    let event = br#"{"organization_id":"org-1","external_subscription_id":"sub-1","transaction_id":"tx-1","code":"api_calls","timestamp":"1772700000.123"}"#;
    assert_eq!(read_event(event).unwrap().identity.to_string(), "8e91b40aedfaee8cf2d577e1b1481940");
    let headers = [("dlq_topic", "events"), ("dlq_partition", "3"), ("dlq_offset", "17"), ("dlq_step", "filter")];
    let headers = headers.map(|(name, value)| Header::new(name, value)).into();
    let park = Record { headers, key: Some(b"key".into()), value: Some(b"{}".into()), ..Record::default() };
    assert_eq!(PostHogFormat.park(&park).unwrap().identity.to_string(), "0583a9a02cac4102a6bd7f45e4ce37e0");
}
