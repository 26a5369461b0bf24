//! The only way to write to a topic. Each way in takes a `Permit`, and `--read-only` has none.

use rdkafka::types::RDKafkaErrorCode as Code;

use super::connections::Connections;
use super::error::topic_subject;
use super::request::{TIMEOUT, ask_once};
use super::sys::{Client, ClientKind, DeliveryReport, query};
use super::{Cluster, KafkaError, settings};
use crate::record::{Delivery, Outgoing};
use crate::runtime::Permit;
use crate::runtime::prelude::*;

/// How long a record waits for others to share its request.
const LINGER: Duration = Duration::from_millis(2);
const TOO_LARGE: &str = "too large for the target";

impl Cluster {
    /// Makes a topic of one partition, with the cluster's replication. False if it was there already.
    pub fn create_topic(&self, _: &Permit, topic: &str, settings: &[(&str, &str)]) -> Result<bool, KafkaError> {
        let client = self.client()?;
        match query::create_topic(topic, settings).and_then(|query| ask_once(&client, query, TIMEOUT * 2)) {
            Ok(()) => Ok(true),
            Err(Code::TopicAlreadyExists) => Ok(false),
            Err(code) => Err(client.error(code, &topic_subject(topic))),
        }
    }

    /// An idempotent producer, which gives up on a record `timeout` after it was handed over.
    pub fn producer(&self, _: &Permit, timeout: Duration) -> Result<Producer, KafkaError> {
        Producer::connect(&self.connections, timeout, LINGER)
    }

    /// The same, for a writer that waits for each delivery before it sends again, and so has nothing to batch.
    pub fn one_by_one_producer(&self, _: &Permit, timeout: Duration) -> Result<Producer, KafkaError> {
        Producer::connect(&self.connections, timeout, Duration::ZERO)
    }
}

fn delivery(report: &DeliveryReport) -> Delivery {
    let code = match report.result {
        // The broker does not repeat the offset of a retry that it had already written.
        Ok((_, ..0)) => return Delivery::InDoubt("acknowledged without an offset".into()),
        Ok((partition, offset)) => return Delivery::Acknowledged { partition, offset },
        Err(code) => code,
    };
    match code {
        Code::MessageSizeTooLarge | Code::MessageBatchTooLarge => Delivery::Rejected(TOO_LARGE),
        Code::InvalidRecord | Code::InvalidTimestamp => Delivery::Rejected("the target rejects it as invalid"),
        _ if report.may_have_arrived => Delivery::InDoubt(code.to_string()),
        Code::UnknownPartition => Delivery::Rejected("the target has no such partition"),
        Code::TopicAuthorizationFailed | Code::ClusterAuthorizationFailed => Delivery::Denied,
        _ => Delivery::InDoubt(code.to_string()),
    }
}

/// Sends uncompressed, which is fastest, until a topic refuses something as too large. A topic's limit counts
/// compressed bytes, so from the end of the deliveries then under way it uses gzip, the one codec that every Kafka
/// client can read without a plug-in. A rejected record is therefore worth one more try, alone.
pub struct Producer {
    connections: Arc<Connections>,
    timeout: Duration,
    linger: Duration,
    sender: Mutex<ProducerClient>,
}

impl Producer {
    fn connect(connections: &Arc<Connections>, timeout: Duration, linger: Duration) -> Result<Self, KafkaError> {
        let sender = Mutex::new(ProducerClient::connect(connections, timeout, linger, Compression::Off)?);
        Ok(Self { connections: connections.clone(), timeout, linger, sender })
    }

    /// Hands a record over, stamped with the time of sending. Its delivery comes back from `poll` under `tag`.
    pub fn send(&self, topic: &str, record: &Outgoing, tag: usize) {
        self.get_ready();
        let mut sender = self.sender.lock();
        sender.outstanding += 1;
        if let Err(code) = sender.client.produce(topic, record, tag) {
            let report = DeliveryReport { tag, result: Err(code), may_have_arrived: false };
            sender.client.state().deliveries.lock().push(report);
        }
    }

    /// Does what a send could otherwise have to wait for. It waits only if no record is on its way.
    pub fn get_ready(&self) {
        let mut sender = self.sender.lock();
        if sender.compression == Compression::Wanted && sender.outstanding == 0 {
            // librdkafka fixes a client's codec when it is made.
            match ProducerClient::connect(&self.connections, self.timeout, self.linger, Compression::On) {
                Ok(mut compressing) => {
                    sender.topics.iter().for_each(|topic| compressing.prepare(topic));
                    *sender = compressing;
                }
                Err(error) => log::warn!("cannot start compressing: {error}"),
            }
        }
    }

    /// The deliveries that have ended, waiting up to `wait` for the first.
    pub fn poll(&self, wait: Duration) -> Vec<(usize, Delivery)> {
        let sender = &mut *self.sender.lock();
        let reports = &sender.client.state().deliveries;
        let is_empty = reports.lock().is_empty();
        sender.client.serve(if is_empty { wait } else { Duration::ZERO });
        let deliveries = Vec::from_iter(reports.lock().drain(..).map(|report| (report.tag, delivery(&report))));
        sender.outstanding = sender.outstanding.saturating_sub(deliveries.len());
        let is_too_large = |(_, delivery): &(usize, Delivery)| matches!(delivery, Delivery::Rejected(TOO_LARGE));
        if sender.compression == Compression::Off && deliveries.iter().any(is_too_large) {
            sender.compression = Compression::Wanted;
        }
        deliveries
    }

    /// Gives up on every record that has not been acknowledged. Their deliveries still come, as in doubt.
    pub fn purge(&self) {
        let sender = self.sender.lock();
        // A broker's thread can hang in DNS, so none is waited for. Each loses its connection instead, and comes to the
        // purge before it has made another.
        sender.client.purge();
        if sender.outstanding > 0 {
            sender.client.state().sockets.shut_down();
        }
    }

    /// Connects and finds the topic's leaders, which the first send would otherwise wait a second for.
    pub fn prepare(&self, topic: &str) {
        self.sender.lock().prepare(topic);
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Compression {
    Off,
    Wanted,
    On,
}

/// One librdkafka producer.
struct ProducerClient {
    client: Arc<Client>,
    compression: Compression,
    /// Those that were prepared.
    topics: BTreeSet<String>,
    /// Records whose delivery has not been handed out.
    outstanding: usize,
}

impl ProducerClient {
    fn connect(
        connections: &Connections,
        timeout: Duration,
        linger: Duration,
        compression: Compression,
    ) -> Result<Self, KafkaError> {
        let mut config = settings::producer(&connections.config, timeout);
        config.set("linger.ms", linger.as_millis().to_string());
        config.set("compression.codec", if compression == Compression::On { "gzip" } else { "none" });
        let client = connections.connect(config, ClientKind::Producer(timeout))?;
        Ok(Self { client, compression, topics: BTreeSet::new(), outstanding: 0 })
    }

    fn prepare(&mut self, topic: &str) {
        let is_first = self.topics.is_empty();
        self.topics.insert(topic.to_owned());
        self.client.serve(Duration::ZERO);
        let ask = || self.client.rdkafka().fetch_metadata(Some(topic), Duration::from_secs(1));
        // The first answer closes the bootstrap connection, often before the producer has its id. librdkafka asks for
        // one again after half a second, or at the next answer.
        if ask().is_ok() && is_first {
            drop(ask());
        }
    }
}

impl Drop for ProducerClient {
    /// Nothing that was handed over may leave after this.
    fn drop(&mut self) {
        self.client.purge();
        // The client ends on another thread, and a record that it gave up on may still be in a socket.
        self.client.state().sockets.shut_down();
        self.client.serve(Duration::ZERO);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_that_may_have_arrived_is_never_taken_for_unsent() {
        let of = |result, may_have_arrived| delivery(&DeliveryReport { tag: 0, result, may_have_arrived });
        assert!(matches!(of(Ok((1, 0)), true), Delivery::Acknowledged { partition: 1, offset: 0 }));
        assert!(matches!(of(Err(Code::TopicAuthorizationFailed), false), Delivery::Denied));
        assert!(matches!(of(Err(Code::UnknownPartition), false), Delivery::Rejected(_)));
        assert!(matches!(of(Err(Code::MessageTimedOut), false), Delivery::InDoubt(_)));
        for result in [Ok((1, -1)), Err(Code::TopicAuthorizationFailed), Err(Code::UnknownPartition)] {
            assert!(matches!(of(result, true), Delivery::InDoubt(_)), "{result:?}");
        }
    }
}
