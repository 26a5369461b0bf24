//! Lag, in each of the ways that offsets mislead.

use serde_json::{Value, json};

use super::pods::Ticker;
use crate::support::{Member, Parkwatch, Rec, Transactions, kafka, now_ms, unique, wait_for};

struct Group {
    topic: String,
    name: String,
    parkwatch: Parkwatch,
}

impl Group {
    fn on(partitions: i32, settings: &[(&str, &str)]) -> Self {
        let (topic, name) = (unique("lag"), unique("group"));
        kafka().create_topic_with(&topic, partitions, settings);
        let pipeline = format!("[pipelines.p]\npreset = 'lago'\ntopic = '{topic}'\ngroup = '{name}'\n");
        Self { parkwatch: Parkwatch::with_profile(&(kafka().profile("unused") + &pipeline)), topic, name }
    }

    fn produce(&self, partition: i32, count: usize, at: i64) {
        kafka().produce(&self.topic, vec![Rec::new("x").partition(partition).at(at); count]);
    }

    fn commit(&self, offsets: &[(i32, i64)]) {
        kafka().commit(&self.name, &self.topic, offsets);
    }

    fn watch(&self, time: &str) -> Value {
        self.parkwatch.json(&["consumers", "--for", time])["consumers"][0].take()
    }

    fn join(&self) -> Member {
        Member::join(kafka(), &self.name, &self.topic, "worker")
    }
}

fn lag_and_state(consumer: &Value) -> Value {
    json!([consumer["lag"], consumer["state"]])
}

#[test]
fn transaction_markers_are_not_lag() {
    let group = Group::on(1, &[]);
    let transactions = Transactions::on(kafka(), &group.topic, 0);
    transactions.commit(&["x"; 3]);
    group.commit(&[(0, 3)]);
    let _member = group.join();
    assert_eq!(lag_and_state(&group.watch("2s")), json!([0, "keeping_up"]));
    transactions.commit(&["x"; 2]).commit(&["x"; 2]);
    assert_eq!(group.watch("2s")["lag"], 4);
}

#[test]
fn compacted_offsets_are_not_counted() {
    let eager = [("cleanup.policy", "compact"), ("segment.ms", "1"), ("min.cleanable.dirty.ratio", "0")];
    let group = Group::on(1, &eager);
    group.commit(&[(0, 0)]);
    kafka().produce(&group.topic, vec![Rec::new("x").key("same"); 50]);
    kafka().produce(&group.topic, [Rec::new("x").key("other").at(now_ms() + 1000)]);
    wait_for("compaction", || (kafka().read_all(&group.topic).len() == 2).then_some(()));
    assert_eq!(group.watch("2s")["lag"], 2);
}

#[test]
fn a_commit_below_the_start_of_an_empty_topic_is_no_lag() {
    let group = Group::on(1, &[]);
    group.produce(0, 500, now_ms());
    group.commit(&[(0, 3)]);
    kafka().expire(&group.topic, 0, 500);
    let _member = group.join();
    let consumer = group.watch("0s");
    assert_eq!((lag_and_state(&consumer), &consumer["expired"]), (json!([0, "keeping_up"]), &json!(497)));
}

#[test]
fn a_group_without_commits_has_unknown_lag_and_is_not_created() {
    let group = Group::on(2, &[]);
    group.produce(0, 5, now_ms());
    assert_eq!(lag_and_state(&group.watch("0s")), json!([null, "no_commits"]));
    group.parkwatch.run(&["consumers", "--for", "0s"]).exits(0).prints("no commits");
    assert!(!kafka().groups().contains(&group.name));
}

#[test]
fn one_stalled_partition_shows_with_the_age_of_its_oldest_record() {
    let (group, then) = (Group::on(2, &[]), now_ms() - 3_600_000);
    group.produce(0, 10, now_ms());
    group.produce(1, 1, then - 1000);
    group.produce(1, 1000, then);
    group.commit(&[(0, 10), (1, 1)]);
    let consumer = group.watch("9s");
    assert_eq!(lag_and_state(&consumer), json!([1000, "stalled"]));
    assert_eq!([&consumer["oldest_unread_at"], &consumer["catch_up_seconds"]], [&json!(then), &Value::Null]);
    assert_eq!(consumer["partitions"][0]["state"], "keeping_up");
}

#[test]
fn a_partition_added_while_watching_is_seen() {
    let group = Group::on(1, &[]);
    let (topic, name) = (group.topic.clone(), group.name.clone());
    let _consumer = Ticker::start(move || {
        let offset = kafka().produce(&topic, [Rec::new("x").partition(0)])[0];
        kafka().commit(&name, &topic, &[(0, offset + 1)]);
    });
    let mut screen = group.parkwatch.terminal(&[], 80, 24);
    screen.sees("keeping up");
    kafka().grow_topic(&group.topic, 2);
    group.commit(&[(1, 0)]);
    wait_for("the partition", || (kafka().ends(&group.topic).len() == 2).then_some(()));
    let fresh = crate::support::Kafka::connect(crate::support::rig().var("BROKERS"));
    fresh.produce(&group.topic, vec![Rec::new("x").partition(1); 777]);
    screen.sees("lag 77").press("jjj\r").sees("by partition").sees("777");
}

#[test]
fn the_time_to_catch_up_follows_the_slow_partition() {
    let group = Group::on(2, &[]);
    (0..2).for_each(|partition| group.produce(partition, 10_000, now_ms()));
    let (topic, name, start) = (group.topic.clone(), group.name.clone(), now_ms());
    let _consumer = Ticker::start(move || {
        let tenths = (now_ms() - start) / 100;
        kafka().commit(&name, &topic, &[(0, (tenths * 50).min(10_000)), (1, tenths)]);
    });
    let consumer = group.watch("8s");
    assert_eq!(consumer["state"], "no_members");
    assert!(consumer["partitions"].as_array().unwrap().iter().all(|it| it["state"] == "catching_up"), "{consumer}");
    assert!((600..1500).contains(&consumer["catch_up_seconds"].as_u64().unwrap()), "{consumer}");
}
