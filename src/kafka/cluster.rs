//! Questions to a cluster about its topics: their partitions, settings and offsets.

use std::net::{TcpStream, ToSocketAddrs};
use std::sync::Once;

use rdkafka::types::RDKafkaErrorCode as Code;
use rdkafka::{Offset, TopicPartitionList};

use super::connections::Connections;
use super::descriptions::{Descriptions, TopicConfig, address};
use super::error::{advertised_out_of_reach, code_of, topic_subject, topics_subject};
use super::pool::{ClientPool, FetchMode, FetchSettings, ReaderOptions};
use super::request::{AdminRequest, BRIEFLY, TIMEOUT};
use super::sys::{Client, query};
use super::{ClusterConfig, Fault, KafkaError, failover};
use crate::runtime::Budget;
use crate::runtime::prelude::*;

/// An offset for each partition.
pub type Offsets = BTreeMap<i32, i64>;
pub type ByTopic<T> = BTreeMap<String, T>;
pub type SpansAnswer = Result<TopicSpans, KafkaError>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TopicSpans {
    /// As `Cluster::topic_id` gives it.
    pub id: Option<String>,
    /// What each partition holds, up to its high watermark. Partition `n` is at index `n`.
    pub spans: Vec<Span>,
}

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

    /// Whether it has every offset of `wanted`.
    pub fn covers(&self, wanted: &Self) -> bool {
        wanted.offsets() == 0 || (wanted.start >= self.start && wanted.end <= self.end)
    }
}

#[test]
fn a_span_covers_what_lies_inside_it_and_what_is_empty() {
    let span = |(start, end)| Span { partition: 0, start, end };
    assert_eq!(
        [(5, 9), (1, 1), (4, 9), (5, 10)].map(|wanted| span((5, 9)).covers(&span(wanted))),
        [true, true, false, false]
    );
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct TopicSettings {
    /// `None` is for ever.
    pub retention_ms: Option<i64>,
    /// `None` is without limit.
    pub retention_bytes: Option<i64>,
    pub compacted: bool,
    pub max_message_bytes: Option<usize>,
}

impl TopicSettings {
    fn of(config: &TopicConfig) -> Self {
        let policy = config.get("cleanup.policy").map_or("delete", String::as_str);
        let number = |key: &str| config.get(key).and_then(|value| value.parse::<i64>().ok()).filter(|n| *n >= 0);
        let retention = |key| number(key).filter(|limit| policy.contains("delete") && *limit < i64::MAX);
        Self {
            retention_ms: retention("retention.ms"),
            retention_bytes: retention("retention.bytes"),
            compacted: policy.contains("compact"),
            max_message_bytes: number("max.message.bytes").map(|bytes| bytes as usize),
        }
    }
}

pub struct Cluster {
    pub config: ClusterConfig,
    pub budget: Arc<Budget>,
    pub(super) connections: Arc<Connections>,
    pub(super) pool: Arc<ClientPool>,
    /// The broker that last answered for each group.
    pub(super) coordinators: Mutex<BTreeMap<String, i32>>,
    /// As last seen. Each use checks them again.
    descriptions: Mutex<Descriptions>,
    watching: Once,
}

impl Cluster {
    /// Connects on first use.
    pub fn new(config: ClusterConfig, budget: Arc<Budget>) -> Self {
        let connections = Arc::new(Connections::new(config.clone()));
        let pool = Arc::new(ClientPool::new(connections.clone(), budget.clone()));
        let (coordinators, descriptions) = Default::default();
        Self { config, budget, connections, pool, coordinators, descriptions, watching: Once::new() }
    }

    pub(super) fn client(&self) -> Result<Arc<Client>, KafkaError> {
        self.connections.general()
    }

    /// Where its token came from and how long it lasts, or why there is none. `None` if it logs in without one.
    pub fn test_token(&self) -> Option<Result<String, KafkaError>> {
        self.connections.token.as_ref().map(|token| token.describe())
    }

    /// All topics, or the one, with the brokers as they advertise themselves.
    pub fn metadata(&self, topic: Option<&str>) -> Result<rdkafka::metadata::Metadata, KafkaError> {
        let client = self.client()?;
        let subject = topic.map_or_else(|| "the list of topics".into(), topic_subject);
        let metadata = client.rdkafka().fetch_metadata(topic, TIMEOUT);
        let metadata = metadata.map_err(|error| client.error(code_of(&error), &subject))?;
        let brokers = metadata.brokers().iter().map(|broker| (broker.id(), address(broker.host(), broker.port())));
        self.connections.learn(brokers.collect());
        self.watching.call_once(|| failover::watch(&self.connections, &self.pool));
        Ok(metadata)
    }

    /// Every topic that this login may see.
    pub fn topic_names(&self) -> Result<Vec<String>, KafkaError> {
        Ok(self.metadata(None)?.topics().iter().map(|topic| topic.name().to_owned()).collect())
    }

    /// Each broker's advertised address, with the fault if this host cannot open a connection to it.
    pub fn advertised(&self) -> Result<BTreeMap<String, Option<KafkaError>>, KafkaError> {
        let metadata = self.metadata(None)?;
        let try_one = |host: &str, port: i32| {
            let address = format!("{host}:{port}");
            let explain = |why: std::io::Error| advertised_out_of_reach(&self.config.brokers, &address, why);
            let fault = match &self.config.proxy {
                Some(proxy) => proxy.connect(host, port as u16, TIMEOUT).err(),
                None => try_connecting(host, port as u16).err().map(explain),
            };
            (address, fault.map(KafkaError::unreachable))
        };
        let brokers: Vec<_> = metadata.brokers().iter().map(|broker| (broker.host(), broker.port())).collect();
        Ok(std::thread::scope(|scope| {
            let tries: Vec<_> = brokers.iter().map(|&(host, port)| scope.spawn(move || try_one(host, port))).collect();
            tries.into_iter().filter_map(|tried| tried.join().ok()).collect()
        }))
    }

    /// `None` where the cluster has none, or does not answer.
    pub fn id(&self) -> Option<String> {
        self.client().ok()?.rdkafka().fetch_cluster_id(TIMEOUT)
    }

    pub fn partitions(&self, topic: &str) -> Result<Vec<i32>, KafkaError> {
        let (client, metadata) = (self.client()?, self.metadata(Some(topic))?);
        let found = metadata.topics().first();
        match found.map(|found| (found.error(), found.partitions())) {
            Some((Some(code), _)) => Err(client.error(code, &topic_subject(topic))),
            None | Some((None, [])) => Err(client.error(Code::UnknownTopic, &topic_subject(topic))),
            Some((None, partitions)) => Ok((0..partitions.len() as i32).collect()),
        }
    }

    /// Whether any partition has more than one replica.
    pub fn is_replicated(&self, topic: &str) -> Result<bool, KafkaError> {
        let metadata = self.metadata(Some(topic))?;
        let mut partitions = metadata.topics().iter().flat_map(|topic| topic.partitions());
        Ok(partitions.any(|partition| partition.replicas().len() > 1))
    }

    /// Runs `ask` on the topics as they were last time, while a broker describes them anew, so that both take one round
    /// trip. If they have changed, it runs again.
    pub(super) fn with_descriptions<T>(
        &self,
        topics: &[impl AsRef<str>],
        ask: impl Fn(&Descriptions) -> Result<T, KafkaError>,
    ) -> Result<T, KafkaError> {
        let topics = BTreeSet::from_iter(topics.iter().map(AsRef::as_ref));
        if topics.is_empty() {
            return ask(&Descriptions::new());
        }
        patiently(|| {
            if !self.connections.has_answered() {
                self.metadata(topics.first().copied())?;
            }
            let client = self.client()?;
            let request = describe(&client, &topics, false, self.connections.one_by_one());
            let remembered = |topic: &&str| Some((topic.to_string(), self.descriptions.lock().get(*topic)?.clone()));
            let before: Option<Descriptions> = topics.iter().map(remembered).collect();
            let early_answer = before.as_ref().map(&ask);
            let (broker, now) = request.first_answer().inspect_err(|_| self.connections.answered(None))?;
            self.connections.answered(Some(broker));
            for (topic, found) in &now {
                if let Some(Ok(old)) = self.descriptions.lock().insert(topic.clone(), found.clone())
                    && !found.as_ref().is_ok_and(|found| found.id == old.id)
                {
                    self.pool.drop_clients_that_know(topic);
                }
            }
            early_answer.filter(|_| before.as_ref() == Some(&now)).unwrap_or_else(|| ask(&now))
        })
    }

    /// Every partition of these topics. It fails if one of them is missing or denied.
    pub(super) fn partitions_in<'a>(&self, topics: &'a Descriptions) -> Result<Vec<(&'a str, i32)>, KafkaError> {
        let mut all = Vec::new();
        for (topic, found) in topics {
            match found {
                Ok(found) => all.extend(found.partitions.keys().map(|partition| (topic.as_str(), *partition))),
                Err(code) => return Err(self.client()?.error(*code, &topic_subject(topic))),
            }
        }
        Ok(all)
    }

    /// The id that changes when a topic is deleted and made again. `None` on a cluster that has no ids.
    pub fn topic_id(&self, topic: &str) -> Result<Option<String>, KafkaError> {
        self.with_descriptions(&[topic], |topics| self.partitions_in(topics).map(|_| id_in(topics, topic)))
    }

    /// Whether the ACLs let this login write to a topic, learnt without writing. `None` if the cluster does not say.
    pub fn may_write(&self, topic: &str) -> Result<Option<bool>, KafkaError> {
        self.partitions(topic)?;
        let client = self.client()?;
        let (_, described) = describe(&client, &[topic].into(), true, self.connections.one_by_one()).first_answer()?;
        self.partitions_in(&described)?;
        Ok(described.into_values().flatten().find_map(|found| found.may_write))
    }

    /// In one request. Each topic can be denied or missing alone.
    fn topic_configs(&self, topics: &[&str]) -> Result<ByTopic<Result<TopicConfig, KafkaError>>, KafkaError> {
        self.metadata(topics.first().copied())?;
        let (client, subject) = (self.client()?, format!("the settings of {}", topics_subject(topics.iter().copied())));
        let query = query::topic_configs(topics).map_err(|code| client.error(code, &subject))?;
        let found =
            AdminRequest::start(&client, query, &subject, BRIEFLY, self.connections.one_by_one()).first_answer()?;
        let explain = |(topic, config): (String, Result<_, Code>)| {
            let config =
                config.map_err(|code| client.error(code, &format!("the settings of {}", topic_subject(&topic))));
            (topic, config)
        };
        Ok(found.1.into_iter().map(explain).collect())
    }

    fn topic_config(&self, topic: &str) -> Result<TopicConfig, KafkaError> {
        let missing = || KafkaError::new(Code::UnknownTopic, &topic_subject(topic), &self.config.brokers, None);
        self.topic_configs(&[topic])?.remove(topic).ok_or_else(missing)?
    }

    /// ACLs often deny these, so callers treat a failure as "unknown".
    pub fn topic_settings(&self, topic: &str) -> Result<TopicSettings, KafkaError> {
        Ok(TopicSettings::of(&self.topic_config(topic)?))
    }

    /// The settings of those of these topics for which they can be read, in one request.
    pub fn settings_of(&self, topics: &[&str]) -> Result<ByTopic<TopicSettings>, KafkaError> {
        let configs = self.topic_configs(topics)?.into_iter();
        Ok(configs.filter_map(|(topic, config)| Some((topic, TopicSettings::of(&config.ok()?)))).collect())
    }

    /// Whether the brokers look like Apache Kafka's, judged by the cluster's id and by one of its topics.
    ///
    /// The protocol has no way to ask. Kafka's ids are 22 characters of base64, where Redpanda and hosted services put
    /// a prefix of their own, and its topics have a setting that only its way of replicating needs. A login that may
    /// not see the settings is judged by the id alone. A close imitation passes, and Kafka with a hand-made id does not.
    pub fn is_apache_kafka(&self, topic: &str) -> bool {
        let is_base64 = |id: &str| id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
        let replicates_as_kafka = match self.topic_config(topic) {
            Ok(config) => config.contains_key("leader.replication.throttled.replicas"),
            Err(error) => error.fault == Fault::Denied,
        };
        replicates_as_kafka && self.id().is_some_and(|id| id.len() == 22 && is_base64(&id))
    }

    /// What each partition holds now, up to its high watermark.
    pub fn spans(&self, topic: &str) -> Result<Vec<Span>, KafkaError> {
        Ok(self.spans_and_id(topic)?.spans)
    }

    /// `spans` and `topic_id`, for the price of the first.
    pub fn spans_and_id(&self, topic: &str) -> SpansAnswer {
        let missing = || KafkaError::new(Code::UnknownTopic, &topic_subject(topic), &self.config.brokers, None);
        patiently(|| self.spans_of(&[topic])?.remove(topic).ok_or_else(missing)?)
    }

    /// The spans and the id of each of these topics, in two round trips.
    ///
    /// A topic that is missing, denied or without a leader has an error of its own. The whole call fails only if a
    /// broker does not answer.
    pub fn spans_of(&self, topics: &[impl AsRef<str>]) -> Result<ByTopic<SpansAnswer>, KafkaError> {
        self.with_descriptions(topics, |topics| {
            let (client, mut readable, mut all) = (self.client()?, Descriptions::new(), BTreeMap::new());
            for (topic, found) in topics {
                let error = |code| Err(client.error(code, &topic_subject(topic)));
                if let Err(code) = found {
                    all.insert(topic.clone(), error(*code));
                } else if topics.len() > 1 && found.as_ref().is_ok_and(|found| found.leaders().is_none()) {
                    // librdkafka would wait for its leader, and ask about no other topic until then.
                    all.insert(topic.clone(), error(Code::LeaderNotAvailable));
                } else {
                    readable.insert(topic.clone(), found.clone());
                }
            }
            // A topic that has gone since it was described fails the whole request, which is worth another try.
            let passing = |error| KafkaError { fault: Fault::Unreachable, ..error };
            let partitions = self.partitions_in(&readable)?;
            let starts = self.ask_offsets(&partitions, Offset::Beginning).map_err(passing)?;
            let ends = self.ask_offsets(&partitions, Offset::End).map_err(passing)?;
            for ((topic, starts), ends) in starts.into_iter().zip(ends.into_values()) {
                let span = |((partition, start), end)| Span { partition, start, end };
                let spans = starts.into_iter().zip(ends.into_values()).map(span).collect();
                all.insert(topic.clone(), Ok(TopicSpans { id: id_in(topics, &topic), spans }));
            }
            Ok(all)
        })
    }

    pub fn ends(&self, topic: &str) -> Result<Offsets, KafkaError> {
        Ok(self.ends_of(&[topic])?.remove(topic).map(|it| it.ends).unwrap_or_default())
    }

    /// The ends and the id of each of these topics, in one round trip.
    pub fn ends_of(&self, topics: &[impl AsRef<str>]) -> Result<ByTopic<TopicEnds>, KafkaError> {
        self.with_descriptions(topics, |topics| {
            let ends = self.ask_offsets(&self.partitions_in(topics)?, Offset::End)?;
            let with_id = |(topic, ends): (String, _)| (topic.clone(), TopicEnds { id: id_in(topics, &topic), ends });
            Ok(ends.into_iter().map(with_id).collect())
        })
    }

    pub(super) fn list_offsets(&self, topic: &str, partitions: &[i32], at: Offset) -> Result<Offsets, KafkaError> {
        let partitions = Vec::from_iter(partitions.iter().map(|partition| (topic, *partition)));
        Ok(patiently(|| self.ask_offsets(&partitions, at))?.remove(topic).unwrap_or_default())
    }

    /// Where a reader of committed records comes to a stop: at each partition's first open transaction, or its end.
    pub fn stable_ends(&self, topic: &str) -> Result<Offsets, KafkaError> {
        let partitions = Vec::from_iter(self.partitions(topic)?.into_iter().map(|partition| (topic, partition)));
        // A broker answers by the isolation of the client that asks.
        let settings = FetchSettings::new(ReaderOptions::new(Priority::Parks, FetchMode::Scan), self.budget.rate());
        let Some(seat) = self.pool.seat(&settings.shared(), topic)? else { return Ok(Offsets::new()) };
        let ends = patiently(|| Self::ask_offsets_through(seat.fetcher.client(), &partitions, Offset::End));
        Ok(ends?.remove(topic).unwrap_or_default())
    }

    /// The spans, each cut off at its partition's first open transaction.
    pub fn stable_spans(&self, topic: &str, spans: &[Span]) -> Result<Vec<Span>, KafkaError> {
        let ends = self.stable_ends(topic)?;
        let end = |span: &Span| ends.get(&span.partition).map_or(span.end, |end| span.end.min(*end).max(span.start));
        Ok(spans.iter().map(|span| Span { end: end(span), ..*span }).collect())
    }

    /// Asks all the leaders at once.
    fn ask_offsets(&self, partitions: &[(&str, i32)], at: Offset) -> Result<ByTopic<Offsets>, KafkaError> {
        Self::ask_offsets_through(&*self.client()?, partitions, at)
    }

    fn ask_offsets_through(
        client: &Client,
        partitions: &[(&str, i32)],
        at: Offset,
    ) -> Result<ByTopic<Offsets>, KafkaError> {
        if partitions.is_empty() {
            return Ok(BTreeMap::new());
        }
        let subject = topics_subject(partitions.iter().map(|(topic, _)| *topic));
        let mut list = TopicPartitionList::new();
        for &(topic, partition) in partitions {
            // `add_partition_offset` would search the whole list for each.
            let added = list.add_partition(topic, partition).set_offset(at);
            added.map_err(|_| client.error(Code::InvalidArgument, &subject))?;
        }
        client.offsets_for_times(&mut list, TIMEOUT).map_err(|code| client.error(code, &subject))?;
        let mut topics = BTreeMap::<String, Offsets>::new();
        for found in list.elements() {
            let code = found.error().err().and_then(|error| error.rdkafka_error_code());
            let offset = match (code, found.offset()) {
                (None, Offset::Offset(offset)) => offset,
                (None, _) if matches!(at, Offset::Offset(_)) => -1,
                (code, _) => {
                    let code = code.unwrap_or(Code::OffsetNotAvailable);
                    return Err(client.error(code, &topic_subject(found.topic())));
                }
            };
            topics.entry(found.topic().to_owned()).or_default().insert(found.partition(), offset);
        }
        client.succeeded();
        Ok(topics)
    }
}

/// Asks about topics, and does not wait. `with_acls` also asks what this login may do with them.
pub(super) fn describe<'a>(
    client: &'a Client,
    topics: &BTreeSet<&str>,
    with_acls: bool,
    next_brokers: impl FnMut() -> Vec<i32> + 'a,
) -> AdminRequest<'a, Descriptions> {
    let subject = topics_subject(topics.iter().copied());
    AdminRequest::start(client, query::topics(topics, with_acls), &subject, TIMEOUT, next_brokers)
}

fn id_in(topics: &Descriptions, topic: &str) -> Option<String> {
    topics.get(topic)?.as_ref().ok()?.id.clone()
}

fn try_connecting(host: &str, port: u16) -> std::io::Result<()> {
    let mut result = Err(std::io::ErrorKind::NotFound.into());
    for address in (host, port).to_socket_addrs()? {
        result = result.or_else(|_| TcpStream::connect_timeout(&address, TIMEOUT / 2).map(drop));
    }
    result
}

/// Asks again for a moment, since a broker answers "not yet" while it takes over a partition or loads a group.
fn patiently<T>(mut ask: impl FnMut() -> Result<T, KafkaError>) -> Result<T, KafkaError> {
    let started = Instant::now();
    loop {
        match ask() {
            Err(error) if error.fault == Fault::Unreachable && started.elapsed() < TIMEOUT * 3 / 5 => {
                std::thread::sleep(Duration::from_millis(150));
            }
            answer => return answer,
        }
    }
}
