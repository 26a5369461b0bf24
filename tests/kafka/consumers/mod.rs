//! Every group of a cluster, with or without dead letters: the command, the gate and the view.

mod command;
mod view;

use serde_json::Value;

use crate::support::*;

/// A group on a topic of two partitions. It has read all of the first. On the second, its commit is followed by a
/// marker, an aborted record, another marker, and at offset 4 the record `poison`, which is an hour old.
struct Stuck {
    topic: String,
    group: String,
}

impl Stuck {
    fn on(kafka: &Kafka) -> Self {
        let (topic, group) = (unique("orders"), unique("shop"));
        kafka.create_topic(&topic, 2);
        Transactions::on(kafka, &topic, 1).commit(&["fine"]).abort(&["aborted"]);
        let old = |value: &str| Rec::new(value).key("order-7").partition(1).at(now_ms() - 3_600_000);
        kafka.produce(&topic, [Rec::new("fine").partition(0), old("poison"), old("behind it")]);
        kafka.commit(&group, &topic, &[(0, 1), (1, 1)]);
        Self { topic, group }
    }
}

/// A group that has read all of a new topic, and has no members.
fn idle_group(kafka: &Kafka) -> (String, String) {
    let (group, topic) = (unique("idle"), unique("audit"));
    kafka.create_topic(&topic, 2);
    kafka.produce(&topic, [Rec::new("x")]);
    kafka.commit_ends(&group, &topic);
    (group, topic)
}

fn without_pipelines(kafka: &Kafka) -> Parkwatch {
    Parkwatch::new().args(&["-b", &kafka.brokers])
}

fn entries<'a>(report: &'a Value, group: &str) -> Vec<&'a Value> {
    report["consumers"].as_array().unwrap().iter().filter(|entry| entry["group"] == group).collect()
}
