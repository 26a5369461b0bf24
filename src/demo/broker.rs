//! librdkafka's mock cluster, and the simulated services' clients of it.
//!
//! The mock keeps 5 MiB of each partition, which is what bounds the demo's memory.

use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::message::{Header, Headers, OwnedHeaders, OwnedMessage};
use rdkafka::mocking::MockCluster;
use rdkafka::producer::{BaseProducer, BaseRecord, DefaultProducerContext, Producer};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};

use crate::runtime::prelude::*;

/// A record on its way to the broker.
#[derive(Default)]
pub struct DemoRecord {
    pub key: Option<String>,
    pub value: Vec<u8>,
    pub headers: Vec<(&'static str, String)>,
    pub partition: i32,
    pub at_ms: i64,
}

pub struct Broker {
    producer: BaseProducer,
    cluster: MockCluster<'static, DefaultProducerContext>,
}

impl Broker {
    pub fn start() -> Result<Self> {
        let cluster = MockCluster::new(1)?;
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", cluster.bootstrap_servers()).set("compression.codec", "lz4");
        Ok(Self { producer: config.set("socket.nagle.disable", "true").create()?, cluster })
    }

    pub fn address(&self) -> String {
        self.cluster.bootstrap_servers()
    }

    pub fn create_topic(&self, name: &str, partitions: i32) -> Result<()> {
        self.cluster.create_topic(name, partitions, 1)?;
        // A producer that meets a topic while it is still connecting looks for its leader only a second later.
        self.producer.client().fetch_metadata(Some(name), Duration::from_secs(5))?;
        Ok(())
    }

    pub fn send(&self, topic: &str, record: &DemoRecord) {
        self.send_with(topic, record, &[]);
    }

    /// With more headers, which need not be text.
    pub fn send_with(&self, topic: &str, record: &DemoRecord, more: &[(&str, Vec<u8>)]) {
        let own = record.headers.iter().map(|(key, value)| (*key, value.as_bytes()));
        let headers = (own.chain(more.iter().map(|(key, value)| (*key, &value[..]))))
            .fold(OwnedHeaders::new(), |all, (key, value)| all.insert(Header { key, value: Some(value) }));
        let mut out = BaseRecord::to(topic).partition(record.partition).timestamp(record.at_ms).headers(headers);
        (out.key, out.payload) = (record.key.as_ref(), Some(&record.value));
        if let Err((error, _)) = self.producer.send(out) {
            log::warn!("the demo could not write to {topic}: {error}");
        }
    }

    /// Waits until the broker has everything sent so far. The producer's own flush waits in steps of 100 ms.
    pub fn flush(&self) {
        while self.producer.in_flight_count() > 0 {
            self.producer.poll(Duration::from_millis(3));
        }
    }

    /// A consumer of `topic` that starts at these offsets, one for each partition.
    pub fn group(&self, name: &str, topic: &'static str, offsets: &[i64]) -> Result<DemoGroup> {
        // An offset that the broker has not reached yet would be reset to the start.
        if offsets.iter().any(|offset| *offset > 0) {
            self.flush();
        }
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", self.address()).set("group.id", name).set("enable.auto.commit", "false");
        // The mock answers an empty fetch only when its wait is over, whatever arrives meanwhile.
        config.set("auto.offset.reset", "earliest").set("fetch.wait.max.ms", "200");
        let group = DemoGroup { consumer: config.create()?, topic, next: (0..).zip(offsets.iter().copied()).collect() };
        group.consumer.assign(&group.positions())?;
        Ok(group)
    }

    /// A consumer of `topic` that starts at its group's commits.
    pub fn group_at_commits(&self, name: &str, topic: &'static str, partitions: i32) -> Result<DemoGroup> {
        let asking = self.group(name, topic, &vec![0; partitions as usize])?;
        let commits = asking.consumer.committed(Duration::from_secs(2))?;
        let offsets = commits.elements().iter().map(|it| it.offset().to_raw().unwrap_or(0).max(0)).collect_vec();
        self.group(name, topic, &offsets)
    }
}

/// Commits without joining, since a join takes the mock three seconds.
pub struct DemoGroup {
    consumer: BaseConsumer,
    topic: &'static str,
    next: BTreeMap<i32, i64>,
}

impl DemoGroup {
    /// What has arrived, up to `limit` records.
    pub fn take(&mut self, limit: usize) -> Vec<OwnedMessage> {
        self.take_where(limit, |_| true)
    }

    /// As `take`, for the records that `is_taken` passes. The commit stays short of any other that no later one follows.
    pub fn take_where(&mut self, limit: usize, is_taken: impl FnMut(&OwnedMessage) -> bool) -> Vec<OwnedMessage> {
        let polls = std::iter::from_fn(|| self.consumer.poll(Duration::ZERO));
        let batch: Vec<_> = polls.take(limit).flatten().map(|message| message.detach()).filter(is_taken).collect();
        self.next.extend(batch.iter().map(|message| (message.partition(), message.offset() + 1)));
        batch
    }

    /// Commits past everything taken.
    pub fn commit(&self) {
        if let Err(error) = self.consumer.commit(&self.positions(), CommitMode::Async) {
            log::warn!("the demo could not commit on {}: {error}", self.topic);
        }
    }

    fn positions(&self) -> TopicPartitionList {
        let mut list = TopicPartitionList::new();
        for (&partition, &offset) in &self.next {
            list.add_partition_offset(self.topic, partition, Offset::Offset(offset)).ok();
        }
        list
    }
}

/// The first header of that name, as text.
pub fn header<'a>(message: &'a OwnedMessage, name: &str) -> Option<&'a str> {
    str::from_utf8(message.headers()?.iter().find(|header| header.key == name)?.value?).ok()
}

/// The body as JSON, or null.
pub fn json(message: &OwnedMessage) -> serde_json::Value {
    serde_json::from_slice(message.payload().unwrap_or_default()).unwrap_or_default()
}
