//! Questions to a cluster about its topics and offsets.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{TcpStream, ToSocketAddrs};
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rdkafka::types::RDKafkaErrorCode;
use rdkafka::{Offset, TopicPartitionList, bindings as rd};

use super::client::{Client, Renewed};
use super::connections::{Connections, address};
use super::describe::{self, Description};
use super::{ClusterConfig, KafkaError, diagnosis};
use crate::record::Millis;
use crate::runtime::{Budget, Job, Priority};

/// The most that one request may take.
pub(super) const TIMEOUT: Duration = Duration::from_secs(5);

/// An offset for each partition.
pub type Offsets = BTreeMap<i32, i64>;

/// How many partitions each topic has.
pub(super) type PartitionCounts = BTreeMap<String, i32>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TopicEnds {
    /// As `Cluster::topic_id` gives it.
    pub id: Option<String>,
    /// The high watermarks.
    pub ends: Offsets,
}

/// The offsets of a partition from `start` up to, and without, `end`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    pub partition: i32,
    pub start: i64,
    pub end: i64,
}

impl Span {
    /// No fewer than the records: transaction markers and compacted records have offsets too.
    pub fn offsets(&self) -> u64 {
        u64::try_from(self.end - self.start).unwrap_or(0)
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct TopicSettings {
    /// `None` is for ever.
    pub retention_ms: Option<i64>,
    /// `None` is without limit.
    pub retention_bytes: Option<i64>,
    pub compacted: bool,
    pub max_message_bytes: Option<usize>,
    pub min_in_sync: Option<usize>,
}

pub struct Cluster {
    pub config: ClusterConfig,
    pub budget: Arc<Budget>,
    pub(super) connections: Arc<Connections>,
    pub(super) group_client: Renewed,
    /// The broker that last answered for each group.
    pub(super) coordinators: Mutex<BTreeMap<String, i32>>,
    /// As last seen. Each use checks them again.
    partition_counts: Mutex<PartitionCounts>,
}

impl Cluster {
    /// Connects on first use.
    pub fn new(config: ClusterConfig, budget: Arc<Budget>) -> Self {
        Self {
            connections: Arc::new(Connections::new(config.clone())),
            group_client: Renewed::default(),
            coordinators: Mutex::default(),
            partition_counts: Mutex::default(),
            config,
            budget,
        }
    }

    pub(super) fn client(&self) -> Result<Arc<Client>, KafkaError> {
        self.connections.general()
    }

    /// All topics, or the one, with the brokers as they advertise themselves.
    pub fn metadata(&self, topic: Option<&str>) -> Result<rdkafka::metadata::Metadata, KafkaError> {
        let client = self.client()?;
        let subject = topic.map_or_else(|| "the list of topics".into(), topic_subject);
        let metadata = client.inner.fetch_metadata(topic, TIMEOUT);
        let metadata = metadata
            .map_err(|error| client.error(error.rdkafka_error_code().unwrap_or(RDKafkaErrorCode::Fail), &subject))?;
        let brokers = metadata.brokers().iter().map(|broker| (broker.id(), address(broker.host(), broker.port())));
        self.connections.learn(brokers.collect());
        Ok(metadata)
    }

    /// Each broker's advertised address, with the fault if this host cannot open a connection to it.
    pub fn advertised(&self) -> Result<BTreeMap<String, Option<KafkaError>>, KafkaError> {
        let metadata = self.metadata(None)?;
        let try_one = |host: &str, port: i32| {
            let address = format!("{host}:{port}");
            let fault = |why: std::io::Error| {
                KafkaError::unreachable(diagnosis::advertised_out_of_reach(
                    &self.config.brokers,
                    &address,
                    &why.to_string(),
                ))
            };
            let fault = knock(host, port as u16).err().map(fault);
            (address, fault)
        };
        let brokers: Vec<_> = metadata.brokers().iter().map(|broker| (broker.host(), broker.port())).collect();
        Ok(std::thread::scope(|scope| {
            let tries: Vec<_> = brokers.iter().map(|&(host, port)| scope.spawn(move || try_one(host, port))).collect();
            tries.into_iter().filter_map(|tried| tried.join().ok()).collect()
        }))
    }

    /// `None` where the cluster has none, or does not answer.
    pub fn id(&self) -> Option<String> {
        self.client().ok()?.inner.fetch_cluster_id(TIMEOUT)
    }

    pub fn partitions(&self, topic: &str) -> Result<Vec<i32>, KafkaError> {
        let (client, metadata) = (self.client()?, self.metadata(Some(topic))?);
        let found = metadata.topics().first();
        match found.map(|found| (found.error(), found.partitions())) {
            Some((Some(code), _)) => Err(client.error(code, &topic_subject(topic))),
            None | Some((None, [])) => Err(client.error(RDKafkaErrorCode::UnknownTopic, &topic_subject(topic))),
            Some((None, partitions)) => Ok((0..partitions.len() as i32).collect()),
        }
    }

    /// Whether any partition has more than one replica.
    pub fn is_replicated(&self, topic: &str) -> Result<bool, KafkaError> {
        let metadata = self.metadata(Some(topic))?;
        Ok(metadata
            .topics()
            .iter()
            .flat_map(|topic| topic.partitions())
            .any(|partition| partition.replicas().len() > 1))
    }

    /// Runs `ask` on the partitions that the topics had last time, while a broker describes them anew, so that both
    /// take one round trip. If the partitions have changed, it runs again.
    pub(super) fn with_partitions<T>(
        &self,
        topics: &[impl AsRef<str>],
        ask: impl Fn(&PartitionCounts) -> Result<T, KafkaError>,
    ) -> Result<(T, BTreeMap<String, Description>), KafkaError> {
        patiently(|| {
            let mut counts = PartitionCounts::new();
            for topic in topics.iter().map(AsRef::as_ref) {
                let known = self.partition_counts.lock().get(topic).copied();
                counts.insert(topic.to_owned(), known.map_or_else(|| Ok(self.partitions(topic)?.len() as i32), Ok)?);
            }
            let client = self.client()?;
            let describing = describe::start(&client, counts.keys(), self.connections.one_by_one());
            let answer = ask(&counts);
            let (broker, described) = describing.finish().inspect_err(|_| {
                self.partition_counts.lock().retain(|topic, _| !counts.contains_key(topic));
            })?;
            self.connections.answered(broker);
            let now: PartitionCounts =
                described.iter().map(|(topic, it)| (topic.clone(), it.partitions.len() as i32)).collect();
            self.partition_counts.lock().extend(now.clone());
            Ok((if now == counts { answer? } else { ask(&now)? }, described))
        })
    }

    /// The id that changes when a topic is deleted and made again. `None` on a cluster that has no ids.
    pub fn topic_id(&self, topic: &str) -> Result<Option<String>, KafkaError> {
        let ((), mut described) = self.with_partitions(&[topic], |_| Ok(()))?;
        Ok(described.remove(topic).and_then(|it| it.id))
    }

    /// Whether the ACLs let this login write to a topic, learnt without writing. `None` if the cluster does not say.
    pub fn may_write(&self, topic: &str) -> Result<Option<bool>, KafkaError> {
        self.partitions(topic)?;
        describe::may_write(&*self.client()?, topic, self.connections.one_by_one())
    }

    /// What each partition holds now, up to its high watermark.
    pub fn spans(&self, topic: &str) -> Result<Vec<Span>, KafkaError> {
        Ok(self.spans_and_id(topic)?.0)
    }

    /// `spans` and `topic_id`, for the price of the first.
    pub fn spans_and_id(&self, topic: &str) -> Result<(Vec<Span>, Option<String>), KafkaError> {
        let (spans, mut described) = self.with_partitions(&[topic], |counts| {
            let bounds = |at| Ok(self.ask_offsets(every_partition(counts), at)?.remove(topic).unwrap_or_default());
            let (starts, ends): (Offsets, Offsets) = (bounds(Offset::Beginning)?, bounds(Offset::End)?);
            let span = |((partition, start), end)| Span { partition, start, end };
            Ok(starts.into_iter().zip(ends.into_values()).map(span).collect())
        })?;
        Ok((spans, described.remove(topic).and_then(|it| it.id)))
    }

    pub fn ends(&self, topic: &str) -> Result<Offsets, KafkaError> {
        Ok(self.ends_of(&[topic])?.remove(topic).map(|it| it.ends).unwrap_or_default())
    }

    /// The ends and the id of each of these topics, in one round trip.
    pub fn ends_of(&self, topics: &[impl AsRef<str>]) -> Result<BTreeMap<String, TopicEnds>, KafkaError> {
        if topics.is_empty() {
            return Ok(BTreeMap::new());
        }
        let (ends, mut described) =
            self.with_partitions(topics, |counts| self.ask_offsets(every_partition(counts), Offset::End))?;
        let with_id = |(topic, ends): (String, Offsets)| {
            let id = described.remove(&topic).and_then(|it| it.id);
            (topic, TopicEnds { id, ends })
        };
        Ok(ends.into_iter().map(with_id).collect())
    }

    /// Each partition from its first record stamped at or after `time`, to its end.
    pub fn spans_since(self: &Arc<Self>, topic: &str, time: Millis) -> Result<Vec<Span>, KafkaError> {
        let mut spans = self.spans(topic)?;
        let partitions: Vec<_> = spans.iter().map(|span| span.partition).collect();
        let at = |time: Millis| self.list_offsets(topic, &partitions, Offset::Offset(time.max(0)));
        let mut found = at(time)?;
        // Some brokers answer "the end" to any time at all, which would pass for "nothing since".
        let is_nowhere = |found: &Offsets| found.values().all(|&offset| offset < 0);
        if is_nowhere(&found) && spans.iter().any(|span| span.offsets() > 0) && is_nowhere(&at(0)?) {
            found = self.search(topic, &spans, time)?;
        }
        for span in &mut spans {
            let offset = found.get(&span.partition).filter(|&&offset| offset >= 0);
            span.start = offset.map_or(span.end, |&offset| offset.min(span.end).max(span.start));
        }
        Ok(spans)
    }

    /// Finds each partition's first record stamped at or after `time` by reading up to it.
    fn search(self: &Arc<Self>, topic: &str, spans: &[Span], time: Millis) -> Result<Offsets, KafkaError> {
        let mut found = Offsets::new();
        let read = super::scan(self, topic, spans, Priority::Parks, &Job::default(), |record| {
            if record.timestamp >= time {
                found.entry(record.partition).or_insert(record.offset);
            }
            if found.len() == spans.len() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        });
        read.map_err(|error| error.downcast().unwrap_or_else(|other| KafkaError::unreachable(other.to_string())))?;
        Ok(found)
    }

    pub(super) fn list_offsets(&self, topic: &str, partitions: &[i32], at: Offset) -> Result<Offsets, KafkaError> {
        let ask = || self.ask_offsets(partitions.iter().map(|partition| (topic, *partition)), at);
        Ok(patiently(ask)?.remove(topic).unwrap_or_default())
    }

    /// Asks all the leaders at once.
    fn ask_offsets<'a>(
        &self,
        partitions: impl Iterator<Item = (&'a str, i32)> + Clone,
        at: Offset,
    ) -> Result<BTreeMap<String, Offsets>, KafkaError> {
        let (client, subject) = (self.client()?, topics_subject(partitions.clone().map(|(topic, _)| topic)));
        let mut list = TopicPartitionList::new();
        for (topic, partition) in partitions {
            let added = list.add_partition_offset(topic, partition, at);
            added.map_err(|_| client.error(RDKafkaErrorCode::InvalidArgument, &subject))?;
        }
        // SAFETY: the client and the list are live.
        let code = unsafe { rd::rd_kafka_offsets_for_times(client.ptr(), list.ptr(), TIMEOUT.as_millis() as i32) };
        client.check(code, &subject)?;
        let mut topics = BTreeMap::<String, Offsets>::new();
        for found in list.elements() {
            let code = found.error().err().and_then(|error| error.rdkafka_error_code());
            let offset = match (code, found.offset()) {
                (None, Offset::Offset(offset)) => offset,
                (None, _) if matches!(at, Offset::Offset(_)) => -1,
                (code, _) => {
                    let code = code.unwrap_or(RDKafkaErrorCode::OffsetNotAvailable);
                    return Err(client.error(code, &topic_subject(found.topic())));
                }
            };
            topics.entry(found.topic().to_owned()).or_default().insert(found.partition(), offset);
        }
        client.succeeded();
        Ok(topics)
    }
}

fn every_partition(counts: &PartitionCounts) -> impl Iterator<Item = (&str, i32)> + Clone {
    counts.iter().flat_map(|(topic, count)| (0..*count).map(move |partition| (topic.as_str(), partition)))
}

fn knock(host: &str, port: u16) -> std::io::Result<()> {
    let mut result = Err(std::io::ErrorKind::NotFound.into());
    for address in (host, port).to_socket_addrs()? {
        result = result.or_else(|_| TcpStream::connect_timeout(&address, TIMEOUT / 2).map(drop));
    }
    result
}

/// Asks again for a moment, since a broker answers "not yet" while it takes over a partition or loads a group.
fn patiently<T>(mut ask: impl FnMut() -> Result<T, KafkaError>) -> Result<T, KafkaError> {
    let started = std::time::Instant::now();
    loop {
        match ask() {
            Err(error) if error.fault == super::Fault::Unreachable && started.elapsed() < TIMEOUT * 3 / 5 => {
                std::thread::sleep(Duration::from_millis(150));
            }
            answer => return answer,
        }
    }
}

pub(super) fn topic_subject(topic: &str) -> String {
    format!("the topic `{}`", crate::record::text::clean(topic))
}

pub(super) fn topics_subject<'a>(topics: impl Iterator<Item = &'a str>) -> String {
    Vec::from_iter(BTreeSet::from_iter(topics).into_iter().map(topic_subject)).join(" or ")
}
