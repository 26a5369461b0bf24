//! Questions to a cluster about its topics and offsets.

use std::collections::BTreeMap;
use std::net::{TcpStream, ToSocketAddrs};
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

use rdkafka::types::{RDKafkaErrorCode, RDKafkaType};
use rdkafka::{Offset, TopicPartitionList, bindings as rd};

use super::client::{Client, Renewed};
use super::{KafkaError, diagnosis, settings};
use crate::config::ClusterConfig;
use crate::formats::Millis;
use crate::io::{Budget, Job, Priority};

/// The most that one request may take.
pub(super) const TIMEOUT: Duration = Duration::from_secs(5);

/// An offset for each partition.
pub type Offsets = BTreeMap<i32, i64>;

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
    client: Renewed,
    group_client: Renewed,
}

impl Cluster {
    /// Connects on first use.
    pub fn new(config: ClusterConfig, budget: Arc<Budget>) -> Self {
        Self { config, budget, client: Renewed::default(), group_client: Renewed::default() }
    }

    pub(super) fn client(&self) -> Result<Arc<Client>, KafkaError> {
        self.client.get(|| self.connect(settings::consumer(&self.config, false)))
    }

    /// The client for requests to a group's coordinator.
    ///
    /// librdkafka crashes when a coordinator that is moving answers a client without a `group.id`, and an invented one
    /// fails under ACLs. So this one borrows the name of the first group asked about. It never subscribes or is
    /// assigned a partition, so it joins nothing and has nothing to commit.
    pub(super) fn group_client(&self, group: &str) -> Result<Arc<Client>, KafkaError> {
        self.group_client.get(|| self.connect(settings::consumer(&self.config, false).set("group.id", group).clone()))
    }

    fn connect(&self, config: rdkafka::ClientConfig) -> Result<Client, KafkaError> {
        Client::new(&self.config, &config, RDKafkaType::RD_KAFKA_CONSUMER, None)
    }

    /// All topics, or the one, with the brokers as they advertise themselves.
    pub fn metadata(&self, topic: Option<&str>) -> Result<rdkafka::metadata::Metadata, KafkaError> {
        let client = self.client()?;
        let subject = topic.map_or_else(|| "the list of topics".into(), topic_subject);
        let metadata = client.inner.fetch_metadata(topic, TIMEOUT);
        metadata.map_err(|error| client.error(error.rdkafka_error_code().unwrap_or(RDKafkaErrorCode::Fail), &subject))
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

    /// What each partition holds now, up to its high watermark.
    pub fn spans(&self, topic: &str) -> Result<Vec<Span>, KafkaError> {
        let partitions = self.partitions(topic)?;
        let starts = self.list_offsets(topic, &partitions, Offset::Beginning)?;
        let ends = self.list_offsets(topic, &partitions, Offset::End)?;
        Ok(starts
            .into_iter()
            .zip(ends.into_values())
            .map(|((partition, start), end)| Span { partition, start, end })
            .collect())
    }

    pub fn ends(&self, topic: &str) -> Result<Offsets, KafkaError> {
        self.list_offsets(topic, &self.partitions(topic)?, Offset::End)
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
        patiently(|| self.ask_offsets(topic, partitions, at))
    }

    fn ask_offsets(&self, topic: &str, partitions: &[i32], at: Offset) -> Result<Offsets, KafkaError> {
        let (client, subject) = (self.client()?, topic_subject(topic));
        let mut list = TopicPartitionList::with_capacity(partitions.len());
        for partition in partitions {
            let added = list.add_partition_offset(topic, *partition, at);
            added.map_err(|_| client.error(RDKafkaErrorCode::InvalidArgument, &subject))?;
        }
        // SAFETY: the client and the list are live.
        let code = unsafe { rd::rd_kafka_offsets_for_times(client.ptr(), list.ptr(), TIMEOUT.as_millis() as i32) };
        client.check(code, &subject)?;
        let mut offsets = Offsets::new();
        for found in list.elements() {
            let code = found.error().err().and_then(|error| error.rdkafka_error_code());
            match (code, found.offset()) {
                (None, Offset::Offset(offset)) => offsets.insert(found.partition(), offset),
                (None, _) if matches!(at, Offset::Offset(_)) => offsets.insert(found.partition(), -1),
                (code, _) => return Err(client.error(code.unwrap_or(RDKafkaErrorCode::OffsetNotAvailable), &subject)),
            };
        }
        client.succeeded();
        Ok(offsets)
    }
}

fn knock(host: &str, port: u16) -> std::io::Result<()> {
    let mut result = Err(std::io::ErrorKind::NotFound.into());
    for address in (host, port).to_socket_addrs()? {
        result = result.or_else(|_| TcpStream::connect_timeout(&address, TIMEOUT / 2).map(drop));
    }
    result
}

/// Asks again for a moment, since a broker answers "not yet" while it takes over a partition or loads a group.
pub(super) fn patiently<T>(mut ask: impl FnMut() -> Result<T, KafkaError>) -> Result<T, KafkaError> {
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
    format!("the topic `{}`", crate::formats::text::clean(topic))
}
