//! The tests' own Kafka client, which logs in as the super user.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, LazyLock, mpsc};
use std::time::{Duration, Instant};

use rdkafka::admin::{AdminClient, AdminOptions, NewPartitions, NewTopic, ResourceSpecifier, TopicReplication};
use rdkafka::client::DefaultClientContext;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{BaseRecord, DeliveryResult, ProducerContext, ThreadedProducer};
use rdkafka::{ClientConfig, ClientContext, Message, Offset, TopicPartitionList};

use super::{PATIENCE, Rec, rig, wait_for, wait_until};

/// The client of the broker that the tests share.
pub fn kafka() -> &'static Kafka {
    static KAFKA: LazyLock<Kafka> = LazyLock::new(|| Kafka::connect(rig().var("BROKERS")));
    rig();
    &KAFKA
}

#[derive(Clone)]
pub struct Kafka {
    pub brokers: String,
    pub admin: Arc<AdminClient<DefaultClientContext>>,
    producer: ThreadedProducer<Receipts>,
}

struct Receipts;
type Receipt = Box<(usize, mpsc::Sender<(usize, Result<i64, KafkaError>)>)>;

impl ClientContext for Receipts {}

impl ProducerContext for Receipts {
    type DeliveryOpaque = Receipt;

    fn delivery(&self, result: &DeliveryResult<'_>, receipt: Receipt) {
        let offset = result.as_ref().map(Message::offset).map_err(|(error, _)| error.clone());
        receipt.1.send((receipt.0, offset)).ok();
    }
}

fn config(brokers: &str) -> ClientConfig {
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", brokers).set("message.max.bytes", "16000000");
    config.set("reconnect.backoff.max.ms", "500");
    config
}

fn block_on<T>(future: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(future)
}

pub(super) fn offset_list(topic: &str, offsets: impl IntoIterator<Item = (i32, Offset)>) -> TopicPartitionList {
    let mut list = TopicPartitionList::new();
    for (partition, offset) in offsets {
        list.add_partition_offset(topic, partition, offset).unwrap();
    }
    list
}

impl Kafka {
    pub fn connect(brokers: &str) -> Self {
        let producer = config(brokers).set("enable.idempotence", "true").create_with_context(Receipts).unwrap();
        Self { brokers: brokers.into(), admin: Arc::new(config(brokers).create().unwrap()), producer }
    }

    /// The start of a profile: this cluster, as `main`, and the ledger. Top-level keys go before it.
    pub fn profile(&self, ledger: &str) -> String {
        format!("[clusters.main]\nbrokers = '{}'\n\n[ledger]\ntopic = '{ledger}'\n\n", self.brokers)
    }

    /// Settings for a client of a test's own, such as a transactional producer.
    pub fn config(&self) -> ClientConfig {
        config(&self.brokers)
    }

    /// A consumer that commits only when told, and reads uncommitted records as Lago does.
    pub fn consumer(&self, group: &str) -> BaseConsumer {
        let mut config = self.config();
        config.set("group.id", group).set("enable.auto.commit", "false").set("auto.offset.reset", "earliest");
        config.set("isolation.level", "read_uncommitted").set("enable.partition.eof", "true");
        config.set("fetch.wait.max.ms", "100").set("fetch.queue.backoff.ms", "10").create().unwrap()
    }

    pub fn create_topic(&self, name: &str, partitions: i32) {
        self.create_topic_with(name, partitions, &[]);
    }

    pub fn create_topic_with(&self, name: &str, partitions: i32, settings: &[(&str, &str)]) {
        let as_the_cluster_says = TopicReplication::Fixed(-1);
        let mut topic = NewTopic::new(name, partitions, as_the_cluster_says);
        topic.config = settings.to_vec();
        block_on(self.admin.create_topics([&topic], &AdminOptions::new())).unwrap().remove(0).unwrap();
        self.await_partitions(name, partitions);
    }

    /// A new, empty ledger topic that is kept for ever.
    pub fn create_ledger(&self) -> String {
        let name = super::unique("ledger");
        self.create_topic_with(&name, 1, &[("retention.ms", "-1")]);
        name
    }

    pub fn grow_topic(&self, name: &str, partitions: i32) {
        let more = NewPartitions::new(name, partitions as usize);
        block_on(self.admin.create_partitions([&more], &AdminOptions::new())).unwrap().remove(0).unwrap();
        self.await_partitions(name, partitions);
    }

    fn await_partitions(&self, topic: &str, count: i32) {
        wait_until("the topic's leaders", || {
            self.partitions(topic) == count
                && (0..count).all(|partition| self.try_watermarks(topic, partition).is_some())
        });
    }

    pub fn delete_topic(&self, name: &str) {
        block_on(self.admin.delete_topics(&[name], &AdminOptions::new())).unwrap().remove(0).unwrap();
        wait_until("the topic to go", || self.partitions(name) == 0);
    }

    pub fn delete_group(&self, name: &str) {
        block_on(self.admin.delete_groups(&[name], &AdminOptions::new())).unwrap().remove(0).unwrap();
    }

    /// Drops the records below `offset`, as retention would.
    pub fn expire(&self, topic: &str, partition: i32, offset: i64) {
        let list = offset_list(topic, [(partition, Offset::Offset(offset))]);
        block_on(self.admin.delete_records(&list, &AdminOptions::new())).unwrap();
    }

    pub fn topic_setting(&self, topic: &str, name: &str) -> Option<String> {
        let resource = ResourceSpecifier::Topic(topic);
        let described = self.admin.describe_configs([&resource], &AdminOptions::new());
        block_on(described).unwrap().remove(0).unwrap().get(name)?.value.clone()
    }

    pub fn topics(&self) -> BTreeSet<String> {
        let metadata = self.admin.inner().fetch_metadata(None, PATIENCE).unwrap();
        metadata.topics().iter().map(|topic| topic.name().to_owned()).collect()
    }

    pub fn groups(&self) -> BTreeSet<String> {
        let list = self.admin.inner().fetch_group_list(None, PATIENCE).unwrap();
        list.groups().iter().map(|group| group.name().to_owned()).collect()
    }

    /// 0 if there is no such topic.
    pub fn partitions(&self, topic: &str) -> i32 {
        // Asking for every topic spares the producer's wait for one that may be about to appear.
        let metadata = wait_for("metadata", || self.admin.inner().fetch_metadata(None, PATIENCE).ok());
        metadata.topics().iter().find(|found| found.name() == topic).map_or(0, |found| found.partitions().len() as i32)
    }

    fn try_watermarks(&self, topic: &str, partition: i32) -> Option<(i64, i64)> {
        self.admin.inner().fetch_metadata(Some(topic), Duration::from_secs(5)).ok()?;
        self.admin.inner().fetch_watermarks(topic, partition, Duration::from_secs(5)).ok()
    }

    /// Each partition's end offset.
    pub fn ends(&self, topic: &str) -> Vec<i64> {
        (0..self.partitions(topic)).map(|p| wait_for("end offsets", || self.try_watermarks(topic, p)).1).collect()
    }

    /// Sends the records, waits for the broker, and returns their offsets.
    pub fn produce(&self, topic: &str, records: impl IntoIterator<Item = Rec>) -> Vec<i64> {
        let (sender, receipts) = mpsc::channel();
        for (index, record) in records.into_iter().enumerate() {
            self.send(topic, &record, Box::new((index, sender.clone())));
        }
        drop(sender);
        let offsets: BTreeMap<_, _> = receipts.into_iter().collect();
        offsets.into_values().map(|offset| offset.unwrap_or_else(|error| panic!("{topic}: {error}"))).collect()
    }

    fn send(&self, topic: &str, record: &Rec, receipt: Receipt) {
        let headers = record.headers.iter().fold(OwnedHeaders::new(), |headers, (name, value)| {
            // SAFETY: rdkafka only copies the name's bytes, and has no other way to send one that is not UTF-8.
            headers.insert(Header { key: unsafe { str::from_utf8_unchecked(name) }, value: value.as_ref() })
        });
        let mut out = BaseRecord::with_opaque_to(topic, receipt).partition(record.partition).headers(headers);
        (out.key, out.payload, out.timestamp) = (record.key.as_ref(), record.value.as_ref(), record.timestamp);
        while let Err((error, back)) = self.producer.send(out) {
            assert_eq!(error.rdkafka_error_code(), Some(RDKafkaErrorCode::QueueFull), "{topic}: {error}");
            std::thread::sleep(Duration::from_millis(10));
            out = back;
        }
    }

    /// Every record on the topic, by partition and offset.
    pub fn read_all(&self, topic: &str) -> Vec<Rec> {
        let mut records = Vec::new();
        self.read_each(topic, |record| records.push(record));
        records.sort_by_key(|record| (record.partition, record.offset));
        records
    }

    pub fn read_each(&self, topic: &str, mut visit: impl FnMut(Rec)) {
        let mut unread: BTreeSet<i32> = (0..self.partitions(topic)).collect();
        assert!(!unread.is_empty(), "there is no topic {topic}");
        let consumer = self.consumer("rig-reader");
        consumer.assign(&offset_list(topic, unread.iter().map(|&partition| (partition, Offset::Beginning)))).unwrap();
        let mut progress = Instant::now();
        while !unread.is_empty() {
            match consumer.poll(Duration::from_millis(100)) {
                Some(Ok(message)) => {
                    visit(message.into());
                    progress = Instant::now();
                }
                Some(Err(KafkaError::PartitionEOF(partition))) => drop(unread.remove(&partition)),
                _ => assert!(progress.elapsed() < PATIENCE, "{topic} could not be read to its end"),
            }
        }
    }

    /// Commits `(partition, offset)` pairs for a group that has no members.
    pub fn commit(&self, group: &str, topic: &str, offsets: &[(i32, i64)]) {
        let list = offset_list(topic, offsets.iter().map(|&(partition, offset)| (partition, Offset::Offset(offset))));
        let consumer = self.consumer(group);
        wait_for("the commit", || consumer.commit(&list, CommitMode::Sync).ok());
    }

    pub fn commit_ends(&self, group: &str, topic: &str) {
        self.commit(group, topic, &(0..).zip(self.ends(topic)).collect::<Vec<_>>());
    }

    /// Each partition's committed offset.
    pub fn committed(&self, group: &str, topic: &str) -> Vec<Option<i64>> {
        let list = offset_list(topic, (0..self.partitions(topic)).map(|partition| (partition, Offset::Invalid)));
        let consumer = self.consumer(group);
        let found = wait_for("commits", || consumer.committed_offsets(list.clone(), PATIENCE).ok());
        found.elements().iter().map(|element| element.offset().to_raw().filter(|&offset| offset >= 0)).collect()
    }
}
