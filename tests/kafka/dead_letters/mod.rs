//! Pipelines that replay to a park's origin: the presets on what the real programs write, and custom ones.

mod clusters;
mod compacted;
mod consumers;
mod conventions;
mod descriptions;
mod edits;
mod formats;
mod late_parks;
mod new_parks;
mod only_staged;
mod originals;
mod other_groups;
mod other_targets;
mod poison_pill;
mod retry_topics;
mod share_groups;
mod shared_topic;
pub mod shop;
mod targets;
mod transactions;

use serde_json::{Value, json};

use crate::support::{Parkwatch, Rec, kafka, wait_until};
use consumers::Consumer;

/// What the orders with each fault, and a record that is no order, make a Java consumer throw.
const EXCEPTIONS: [&str; 3] = [
    "IllegalStateException: order <*> hit outage",
    "IllegalStateException: order <*> hit quota",
    "IllegalArgumentException: not an order",
];

/// Orders 0 to 29 over three partitions. A third have each of two faults, and the rest none.
fn orders() -> impl Iterator<Item = Rec> {
    (0..30).map(|id| {
        let fault = ["none", "outage", "quota"][id as usize / 10];
        let mut order = Rec::new(format!(r#"{{"id":{id},"fault":"{fault}","price":1.10}}"#))
            .key([0xff, id as u8])
            .partition(id % 3);
        order.headers.push((b"null".into(), None));
        order.header("trace", [0, 0xfe]).header("trace", "again")
    })
}

/// The records that replays sent to a topic, by key, without what parkwatch and the broker add.
fn replayed(topic: &str) -> Vec<Rec> {
    let bare = |record: Rec| Rec {
        timestamp: None,
        offset: 0,
        ..record.without_header("parkwatch-run").without_header("parkwatch-origin")
    };
    let mut sent: Vec<_> = kafka().read_all(topic).into_iter().filter(shop::is_replayed).map(bare).collect();
    sent.sort_by_key(|record| record.key.clone());
    sent
}

/// Expects these groups of parks and no others, each by a part of its reason.
#[track_caller]
fn assert_causes(parkwatch: &Parkwatch, expected: &[(&str, u64)]) {
    let report = parkwatch.json(&["parks"]);
    let groups = Vec::from_iter(report["groups"].as_array().unwrap().iter().map(|it| (&it["reason"], &it["count"])));
    for (reason, count) in expected {
        let is_it = |group: &(&Value, &Value)| group.0.as_str().unwrap().starts_with(reason) && group.1 == count;
        assert!(groups.iter().any(is_it), "no {count} of {reason} in {groups:#?}");
    }
    assert_eq!(groups.len(), expected.len(), "{groups:#?}");
}

/// Triages what the consumer parked, replays one cause after its fault is mended, and another while it is not.
fn triage_and_replay(consumer: &Consumer, preset: &str, reasons: [&str; 3]) -> Parkwatch {
    let (topic, group) = (&consumer.topic, &consumer.groups[0]);
    kafka().produce(topic, orders().chain([Rec::new(b"\x00\x00\x00\x00\x07avro\xff")]));
    consumer.await_parks(21);
    wait_until("the commits", || kafka().committed(&group.name, topic) == [Some(11), Some(10), Some(10)]);
    let [parkwatch, discovering] = consumer.operators(preset);
    for operator in [&parkwatch, &discovering] {
        assert_causes(operator, &Vec::from_iter(reasons.into_iter().zip([10, 10, 1])));
    }

    group.mend("outage");
    parkwatch.run(&["replay", "start", "--filter", "reason:outage", "--dry-run"]).exits(0).prints(topic);
    discovering.run(&["replay", "start", "--filter", "reason:outage", "--yes"]).exits(0).prints("10 confirmed");
    assert_eq!(group.done(), (0..20).collect::<Vec<_>>());
    assert_eq!(replayed(topic), orders().skip(10).take(10).collect::<Vec<_>>());
    parkwatch.run(&["replay", "start", "--filter", "reason:outage", "--yes"]);
    assert_eq!(kafka().ends(topic).iter().sum::<i64>(), 41);

    parkwatch.run(&["replay", "start", "--filter", "reason:quota and .id < 23", "--yes"]).exits(1);
    consumer.await_parks(24);
    let runs = parkwatch.json(&["replay", "list"]);
    let mut outcomes: Vec<_> =
        runs["runs"].as_array().unwrap().iter().map(|run| (run["sent"].as_u64(), run["reparked"].as_u64())).collect();
    outcomes.sort();
    assert_eq!(outcomes, [(Some(3), Some(3)), (Some(10), Some(0))]);
    let report = parkwatch.json(&["parks"]);
    assert_eq!((&report["total"], &report["waiting"]), (&json!(24), &json!(11)));
    parkwatch
}

/// After `triage_and_replay`, finds a record that parked again, its history and its stack trace.
fn browse_a_second_failure(parkwatch: &Parkwatch) {
    let mut terminal = parkwatch.terminal(&[], 140, 50);
    terminal.sees("Overview").press("3").sees("24 parks").press("/has header.parkwatch-run\r").sees("matches 3 of 24");
    terminal
        .press("\r")
        .sees("›")
        .sees("│▸")
        .press("\r")
        .sees("This event")
        .sees(", replayed: ")
        .sees("re-parked")
        .press("/at Picky\r")
        .sees("(Picky");
}

#[test]
fn connect_dead_letters_are_triaged_and_replayed() {
    let reasons = [
        "TASK_PUT: IllegalStateException: order <*> hit outage",
        "TASK_PUT: IllegalStateException: order <*> hit quota",
        "VALUE_CONVERTER: CharConversionException: Invalid UTF-32 character",
    ];
    browse_a_second_failure(&triage_and_replay(&Consumer::connect(&["sink"]), "connect", reasons));
}

#[test]
fn a_connect_worker_that_commits_once_a_minute_does_not_pause_a_run() {
    let consumer = Consumer::connect_with(&["sink"], "");
    let (topic, dlq, group) = (&consumer.topic, &consumer.dlq, &consumer.groups[0]);
    let order = |id| Rec::new(format!(r#"{{"id":{id},"fault":"outage"}}"#)).partition(id % 3);
    kafka().produce(topic, (0..1500).map(order));
    consumer.await_parks(1500);
    consumer.await_commits();
    group.mend("outage");
    let profile = kafka().profile(&kafka().create_ledger());
    let parkwatch =
        Parkwatch::with_profile(&profile).args(&["--preset", "connect", "--dlq-topic", dlq, "--group", &group.name]);

    let mut replay = parkwatch.spawn(&shop::START);
    wait_until("the canary's commit", || group.done().len() > 10 || !replay.is_running());
    replay.wait().exits(0).prints("1,500 confirmed");
    assert_eq!(group.done(), Vec::from_iter(0..1500));
    let times: Vec<i64> = kafka().read_all(topic).into_iter().flat_map(|record| record.timestamp).collect();
    let last = times.iter().max().unwrap();
    assert_eq!(
        times.iter().filter(|time| last - **time < 30_000).count(),
        1490,
        "all but the canary between two commits"
    );
}

#[test]
fn spring_dead_letters_are_triaged_and_replayed() {
    browse_a_second_failure(&triage_and_replay(&Consumer::spring(&["shop"]), "spring", EXCEPTIONS));
}

#[test]
fn spring_cloud_stream_dead_letters_are_triaged_and_replayed() {
    triage_and_replay(&Consumer::cloud_stream(), "spring-cloud-stream", EXCEPTIONS);
}

#[test]
fn smallrye_dead_letters_are_triaged_and_replayed() {
    triage_and_replay(&Consumer::smallrye(), "smallrye", EXCEPTIONS);
}

#[test]
fn kafka_streams_dead_letters_are_triaged_and_replayed() {
    triage_and_replay(&Consumer::streams(&["classic"]), "streams", EXCEPTIONS);
}

#[test]
fn kafka_streams_parks_from_after_a_repartition_go_back_to_that_topic_under_the_streams_protocol() {
    let consumer = Consumer::streams(&["streams", "repartition"]);
    let (topic, group) = (&consumer.topic, &consumer.groups[0]);
    let repartition = format!("{}-orders-repartition", group.name);
    kafka().produce(topic, orders());
    consumer.await_parks(20);
    wait_until("the commits", || kafka().committed(&group.name, &repartition).iter().flatten().sum::<i64>() == 30);
    let [parkwatch, discovering] = consumer.operators("streams");

    group.mend("outage");
    let mended = discovering.run(&[&shop::START[..], &["--filter", "reason:outage"]].concat()).exits(0);
    mended.prints(&format!("{repartition}: 10 records. It is the Streams application's own")).prints("10 confirmed");
    assert_eq!(group.done(), Vec::from_iter(0..20));
    parkwatch.run(&[&shop::START[..], &["--filter", ".id < 23"]].concat()).exits(1).prints("3 sent: 3 re-parked");
    assert_eq!([topic, &repartition].map(|topic| shop::count(topic)), [30, 43]);
}
