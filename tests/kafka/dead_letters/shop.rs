//! A topic, two groups and their dead letters, for tests that play the consumers themselves.

use serde_json::Value;

use crate::support::{Parkwatch, Rec, StandIn, kafka, unique, wait_until};

pub const START: [&str; 3] = ["replay", "start", "--yes"];
pub const DRY_RUN: [&str; 3] = ["replay", "start", "--dry-run"];

/// Both topics have one partition.
#[derive(Clone)]
pub struct Shop {
    pub topic: String,
    pub dlq: String,
    pub ledger: String,
    pub billing: String,
    pub shipping: String,
}

impl Shop {
    pub fn new() -> Self {
        Self::with_topic_settings(&[])
    }

    pub fn with_topic_settings(settings: &[(&str, &str)]) -> Self {
        let (topic, ledger) = (unique("orders"), kafka().create_ledger());
        let dlq = format!("{topic}-dlt");
        kafka().create_topic_with(&topic, 1, settings);
        kafka().create_topic(&dlq, 1);
        Self { topic, dlq, ledger, billing: unique("billing"), shipping: unique("shipping") }
    }

    /// Writes records that both groups have then consumed, and gives them with their offsets.
    pub fn consumed(&self, records: impl IntoIterator<Item = Rec>) -> Vec<Rec> {
        let mut records = Vec::from_iter(records);
        let offsets = kafka().produce(&self.topic, records.clone());
        records.iter_mut().zip(offsets).for_each(|(record, offset)| record.offset = offset);
        [&self.billing, &self.shipping].into_iter().for_each(|group| kafka().commit_ends(group, &self.topic));
        records
    }

    /// As `consumed`, for orders whose ids count from 0.
    pub fn orders(&self, orders: u32) -> Vec<Rec> {
        self.consumed((0..orders).map(|id| Rec::new(format!(r#"{{"id":{id}}}"#)).key(format!("order-{id}"))))
    }

    /// `record` as Spring's blocking recoverer parks it.
    pub fn spring_park(&self, group: &str, record: &Rec) -> Rec {
        Rec { timestamp: None, ..record.clone() }
            .header("kafka_dlt-original-topic", &self.topic)
            .header("kafka_dlt-original-partition", record.partition.to_be_bytes())
            .header("kafka_dlt-original-offset", record.offset.to_be_bytes())
            .header("kafka_dlt-original-consumer-group", group)
            .header("kafka_dlt-exception-message", "no stock")
    }

    pub fn connect_park(&self, connector: &str, record: &Rec) -> Rec {
        record
            .clone()
            .header("__connect.errors.topic", &self.topic)
            .header("__connect.errors.partition", record.partition.to_string())
            .header("__connect.errors.offset", record.offset.to_string())
            .header("__connect.errors.connector.name", connector)
    }

    /// Parks records as Spring does.
    pub fn park(&self, group: &str, records: &[Rec]) {
        kafka().produce(&self.dlq, records.iter().map(|record| self.spring_park(group, record)));
    }

    /// A consumer that parks whatever `park` makes of a record, and then commits.
    pub fn consumer(&self, group: &str, park: impl Fn(&Rec) -> Option<Rec> + Send + 'static) -> StandIn {
        let dlq = self.dlq.clone();
        StandIn::start(kafka(), group, &self.topic, move |kafka, batch| {
            kafka.produce(&dlq, batch.iter().filter_map(&park));
            true
        })
    }

    /// A profile's table for one pipeline. More keys can be appended.
    pub fn table(&self, name: &str, preset: &str, group: &str) -> String {
        format!("[pipelines.{name}]\npreset = '{preset}'\ngroup = '{group}'\ndlq_topic = '{}'\n", self.dlq)
    }

    pub fn spring(&self, name: &str, group: &str) -> String {
        self.table(name, "spring", group)
    }

    /// `format` is the lines of its `format` table.
    pub fn custom(&self, name: &str, group: &str, format: &str) -> String {
        format!("{}topic = '{}'\n[pipelines.{name}.format]\n{format}\n", self.table(name, "custom", group), self.topic)
    }

    pub fn parkwatch(&self, tables: &str) -> Parkwatch {
        Parkwatch::with_profile(&(kafka().profile(&self.ledger) + tables))
    }

    /// What replays have sent to the topic.
    pub fn sent(&self) -> Vec<Rec> {
        kafka().read_all(&self.topic).into_iter().filter(is_replayed).collect()
    }

    /// The ids of the orders that replays have sent, with any repeats, in order.
    pub fn sent_ids(&self) -> Vec<u32> {
        let mut ids: Vec<_> = self.sent().iter().map(id).collect();
        ids.sort();
        ids
    }

    pub fn await_sent(&self, records: usize) {
        wait_until("records on the target", || self.sent().len() >= records);
    }
}

pub fn id(order: &Rec) -> u32 {
    order.json()["id"].as_u64().unwrap() as u32
}

pub fn is_replayed(record: &Rec) -> bool {
    record.header_text("parkwatch-run").is_some()
}

/// The offsets that a topic has used.
pub fn count(topic: &str) -> i64 {
    kafka().ends(topic).iter().sum()
}

/// The named fields of a report, as a line that a test can compare whole.
pub fn fields(report: &Value, names: &str) -> String {
    names.split(' ').map(|name| report[name].to_string().replace('"', "")).collect::<Vec<_>>().join(" ")
}

/// The first plan, such as "3 planned, 2 other-group".
pub fn first_plan(report: &Value) -> String {
    let plan = &report["plans"][0];
    let left_out =
        plan["left_out"].as_array().unwrap().iter().map(|left| format!(", {}", fields(left, "count reason")));
    format!("{} planned{}", plan["planned"], String::from_iter(left_out))
}

/// The newest run, where none is unfinished but that one.
pub fn latest_run(parkwatch: &Parkwatch) -> Value {
    parkwatch.json(&["replay", "list"])["runs"][0].clone()
}

pub fn run_id(run: &Value) -> String {
    fields(run, "id")
}
