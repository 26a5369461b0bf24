//! A company's corner of the shared broker: topics and groups whose names all start with one word.

use serde_json::Value;

use crate::support::{Parkwatch, Rec, kafka, unique};

pub struct Company {
    prefix: String,
    pub ledger: String,
}

impl Company {
    pub fn new() -> Self {
        Self { prefix: unique("co"), ledger: kafka().create_ledger() }
    }

    pub fn name(&self, name: &str) -> String {
        format!("{}.{name}", self.prefix)
    }

    /// Makes a topic of one partition, and gives its whole name.
    pub fn topic(&self, name: &str, records: impl IntoIterator<Item = Rec>) -> String {
        let topic = self.name(name);
        kafka().create_topic(&topic, 1);
        kafka().produce(&topic, records);
        topic
    }

    pub fn commit(&self, group: &str, topic: &str) {
        kafka().commit_ends(&self.name(group), &self.name(topic));
    }

    pub fn spring_park(&self, origin: &str, group: &str, offset: i64) -> Rec {
        order(offset)
            .header("kafka_dlt-original-topic", self.name(origin))
            .header("kafka_dlt-original-partition", 0i32.to_be_bytes())
            .header("kafka_dlt-original-offset", offset.to_be_bytes())
            .header("kafka_dlt-original-consumer-group", self.name(group))
            .header("kafka_dlt-exception-message", "no stock")
    }

    /// Its writer names no group.
    pub fn streams_park(&self, origin: &str, offset: i64) -> Rec {
        order(offset)
            .header("__streams.errors.topic", self.name(origin))
            .header("__streams.errors.partition", "0")
            .header("__streams.errors.offset", offset.to_string())
            .header("__streams.errors.exception", "java.lang.IllegalStateException")
            .header("__streams.errors.message", "no price")
    }

    /// `more` are further lines of `[discovery]`, and further tables.
    pub fn parkwatch(&self, more: &str) -> Parkwatch {
        Parkwatch::with_profile(&format!(
            "{}[discovery]\nonly = ['{}.*']\n{more}",
            kafka().profile(&self.ledger),
            self.prefix
        ))
    }

    /// A line for each of the company's rows in a report of `pipelines`, with short names.
    pub fn rows(&self, report: &Value, fields: &str) -> Vec<String> {
        let own = report["pipelines"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|row| row["dlq_topic"].as_str().unwrap().contains(&self.prefix));
        let line = |row| crate::dead_letters::shop::fields(row, fields).replace(&self.name(""), "");
        let mut rows = Vec::from_iter(own.map(line));
        rows.sort();
        rows
    }
}

pub fn order(id: i64) -> Rec {
    Rec::new(format!(r#"{{"id":{id}}}"#)).key(format!("order-{id}"))
}
