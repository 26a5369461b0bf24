//! Consumers that are slow, that lose a member, or that are gone, and dead letters that compaction removes.

use std::time::Duration;

use rdkafka::consumer::Consumer;

use super::{Site, parks};
use crate::support::{Rec, StandIn, kafka, unique, wait_until};

const START: [&str; 3] = ["replay", "start", "--yes"];

#[test]
fn an_uncapped_run_keeps_pace_with_a_slow_consumer_and_does_not_pause() {
    let site = Site::new(kafka(), &[]).with("max_lag = 200\nstall_after = '3s'");
    kafka().produce(&site.dlq, parks(0..2000));
    let (input, (lags, seen)) = (site.input.clone(), std::sync::mpsc::channel());
    let _consumer = StandIn::start(kafka(), &site.group, &site.input, move |kafka, batch| {
        std::thread::sleep(Duration::from_millis(1500));
        lags.send(kafka.ends(&input)[0] - batch[0].offset).is_ok()
    });
    site.parkwatch.run(&[&START[..], &["--rate", "0"]].concat()).exits(0).prints("2,000 confirmed");
    let most = seen.try_iter().max().unwrap();
    assert!(most < 1500, "the run got {most} ahead");
}

#[test]
fn a_member_that_dies_is_waited_for_until_its_session_ends() {
    let site = Site::new(kafka(), &[]).with("");
    kafka().produce(&site.dlq, parks(0..30));
    // To the run this is a member whose process is gone, for Kafka's 45 seconds: it has the partition, and commits nothing.
    let dead = kafka().consumer(&site.group);
    dead.subscribe(&[&site.input]).unwrap();
    wait_until("the assignment", || {
        dead.poll(Duration::from_millis(100));
        dead.assignment().unwrap().count() > 0
    });
    let replay = site.parkwatch.spawn(&START);
    wait_until("the wait", || replay.stderr().contains("Waiting for"));
    std::thread::sleep(Duration::from_secs(35));
    drop(dead);
    let _successor = StandIn::start(kafka(), &site.group, &site.input, |_, _| true);
    replay.wait().exits(0).prints("30 confirmed");
}

#[test]
fn a_consumer_that_drains_one_partition_at_a_time_is_not_stalled() {
    let [input, dlq] = ["input", "dlq"].map(unique);
    [(&input, 2), (&dlq, 1)].into_iter().for_each(|(topic, partitions)| kafka().create_topic(topic, partitions));
    let site = Site::of(kafka(), [input, dlq, kafka().create_ledger()], unique("group"));
    let site = site.with("stall_after = '1s'\ncanary = 0");
    let to = |n: i32, park: Rec| {
        let park = park.header("__connect.errors.topic", &site.input).header("__connect.errors.offset", n.to_string());
        park.header("__connect.errors.partition", (n % 2).to_string())
    };
    kafka().produce(&site.dlq, (0..).zip(parks(0..40)).map(|(n, park)| to(n, park)));
    let replay = site.parkwatch.spawn(&START);
    wait_until("the records", || kafka().ends(&site.input) == [20, 20]);
    for offset in 1..=20 {
        kafka().commit(&site.group, &site.input, &[(0, offset)]);
        std::thread::sleep(Duration::from_millis(if offset < 20 { 350 } else { 0 }));
    }
    kafka().commit_ends(&site.group, &site.input);
    replay.wait().exits(0).prints("40 confirmed");
}

#[test]
fn a_consumer_without_members_is_named_in_the_plan_and_pauses_the_run() {
    let site = Site::new(kafka(), &[]).with("stall_after = '1s'");
    kafka().produce(&site.dlq, parks(0..30));
    let named = format!("{} has no members now", site.group);
    site.parkwatch.run(&START).exits(1).prints(&named).warns("has stopped committing: no members");
}

#[test]
fn a_plan_has_only_the_parks_that_compaction_has_left() {
    let compacted = [("cleanup.policy", "compact"), ("segment.ms", "100"), ("min.cleanable.dirty.ratio", "0.01")];
    let [input, dlq] = ["input", "dlq"].map(unique);
    kafka().create_topic(&input, 1);
    kafka().create_topic_with(&dlq, 1, &compacted);
    let site = Site::of(kafka(), [input, dlq, kafka().create_ledger()], unique("group"));
    kafka().produce(&site.dlq, (0..).zip(parks(0..500)).map(|(n, park)| park.key(format!("key-{}", n % 50))));
    let _consumer = StandIn::start(kafka(), &site.group, &site.input, |_, _| true);
    let mut dashboard = site.parkwatch.terminal(&[], 120, 40);
    dashboard.sees("500 waiting");
    let mut planned_before = site.parkwatch.terminal(&["replay", "start"], 200, 40);
    planned_before.sees("Send 500 records").sees("[y/N]");

    // A record in a new segment lets the cleaner have the old one.
    kafka().produce(&site.dlq, [Rec::new("last").key("last")]);
    wait_until("compaction", || kafka().read_all(&site.dlq).len() == 51);
    dashboard.press("3").sees("Its newest parks").sees("0:500").press("r").sees("Send 51 records");
    planned_before.press("y\r").sees("50 confirmed, 450 failed");
    let batches = kafka().read_all(&site.ledger).iter().filter(|entry| entry.text().contains(r#"{"sending""#)).count();
    assert!(batches < 10, "the parks that had gone took {batches} batches");
}
