//! The Kafka client layer, against what real clusters do.

mod distance;
mod doubt;
mod failover;
mod frozen_holder;
mod groups;
mod large_records;
mod late_sends;
mod limits;
mod log_ends;
mod many_readers;
mod other_readers;
mod slow_consumers;
mod truncation;
mod tunnel;

use std::sync::Arc;

use parkwatch::app::{Config, Options};
use parkwatch::kafka::Cluster;
use parkwatch::runtime::Budget;

use crate::support::{Kafka, Parkwatch, Rec, ThreeBrokers, unique};

const FOR_EVER: (&str, &str) = ("retention.ms", "-1");

/// A Connect pipeline with a ledger of its own, whose group has committed on its input.
struct Site {
    input: String,
    dlq: String,
    ledger: String,
    group: String,
    parkwatch: Parkwatch,
}

impl Site {
    /// `settings` are those of the input and of the dead-letter topic.
    fn new(kafka: &Kafka, settings: &[(&str, &str)]) -> Self {
        let [input, dlq] = ["input", "dlq"].map(unique);
        [&input, &dlq].into_iter().for_each(|topic| kafka.create_topic_with(topic, 1, settings));
        Self::of(kafka, [input, dlq, kafka.create_ledger()], unique("group"))
    }

    /// The input, the dead-letter topic and the ledger, each on the brokers given for it, of which the first leads.
    fn placed(cluster: &ThreeBrokers, brokers: [&[i32]; 3], settings: &[(&str, &str)], group: String) -> Self {
        let topics = ["input", "dlq", "ledger"].map(unique);
        for (topic, brokers) in topics.iter().zip(brokers) {
            cluster.create_topic_on(topic, brokers, &[settings, &[FOR_EVER]].concat());
        }
        Self::of(&cluster.kafka, topics, group)
    }

    fn of(kafka: &Kafka, [input, dlq, ledger]: [String; 3], group: String) -> Self {
        kafka.commit_ends(&group, &input);
        let tables = format!(
            "[pipelines.connect]\ntopic = '{input}'\ngroup = '{group}'\ndlq_topic = '{dlq}'\n\
             [replay]\nreplica_lag = '2s'\n"
        );
        Self { parkwatch: Parkwatch::with_profile(&(kafka.profile(&ledger) + &tables)), input, dlq, ledger, group }
    }

    /// With these lines as its `[replay]` table.
    fn with(self, settings: &str) -> Self {
        let profile = std::fs::read_to_string(self.parkwatch.home().join("profile.toml")).unwrap();
        self.parkwatch
            .write("profile.toml", format!("{}[replay]\n{settings}\n", profile.split("[replay]").next().unwrap()));
        self
    }

    fn run_id(&self) -> String {
        self.parkwatch.json(&["replay", "list"])["runs"][0]["id"].as_str().unwrap().to_owned()
    }

    #[track_caller]
    fn assert_each_park_was_sent_once(&self, kafka: &Kafka) {
        let values = |topic| {
            let mut values: Vec<_> = kafka.read_all(topic).into_iter().map(|record| record.value).collect();
            values.sort();
            values
        };
        assert!(values(&self.input) == values(&self.dlq), "the target does not have each park once");
    }
}

/// A park for each number, with that number in its value.
fn parks(numbers: std::ops::Range<usize>) -> impl Iterator<Item = Rec> {
    numbers.map(|number| Rec::new(format!("order {number}")))
}

/// A new name for a group that this broker coordinates.
fn group_of(cluster: &ThreeBrokers, broker: i32) -> String {
    let found = (0..200).map(|_| unique("group")).find(|group| cluster.coordinator(group) == broker);
    found.expect("the broker coordinates no group")
}

/// A broker that coordinates groups, and the two others.
fn coordinator_and_others(cluster: &ThreeBrokers) -> (i32, Vec<i32>) {
    let coordinator = cluster.coordinator("any");
    (coordinator, ThreeBrokers::BROKERS.into_iter().filter(|broker| *broker != coordinator).collect())
}

fn config(brokers: &str, properties: &[&str]) -> Config {
    let empty_profile = tempfile::NamedTempFile::new().unwrap();
    let options = Options {
        brokers: Some(brokers.into()),
        properties: properties.iter().map(|&property| property.into()).collect(),
        config: Some(empty_profile.path().into()),
        ..Options::default()
    };
    Config::load(&options, None).unwrap()
}

/// The product's own client, for what no command shows by itself.
fn client(brokers: &str, properties: &[&str]) -> Arc<Cluster> {
    let cluster = config(brokers, properties).clusters.into_values().next().unwrap();
    Arc::new(Cluster::new(cluster, Arc::new(Budget::new(None))))
}
