//! The only way to write to a cluster. `--read-only` never builds a `Writer`.

use std::collections::BTreeSet;
use std::ffi::{CString, c_void};
use std::ptr::null;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rdkafka::bindings::{rd_kafka_vtype_t as Field, rd_kafka_vu_s__bindgen_ty_1 as Value};
use rdkafka::types::{RDKafkaErrorCode as Code, RDKafkaType};
use rdkafka::{ClientConfig, bindings as rd};

use super::client::{Client, Owned, c_name, state};
use super::connections::Connections;
use super::{Cluster, KafkaError, settings};
use crate::record::{Delivery, Outgoing};
use crate::runtime::Permit;

const NOT_PERSISTED: rd::rd_kafka_msg_status_t = rd::rd_kafka_msg_status_t::RD_KAFKA_MSG_STATUS_NOT_PERSISTED;
const TOO_LARGE: &str = "too large for the target";

/// Leave to write to Kafka.
#[derive(Clone, Debug)]
pub struct Writer(());

impl Writer {
    pub fn new(_: &Permit) -> Self {
        Self(())
    }

    /// Makes a topic of one partition, with the cluster's replication. False if it was there already.
    pub fn create_topic(&self, cluster: &Cluster, topic: &str, settings: &[(&str, &str)]) -> Result<bool, KafkaError> {
        cluster.create_topic(topic, settings)
    }

    /// An idempotent producer, which gives up on a record `timeout` after it was handed over.
    pub fn producer(&self, cluster: &Cluster, timeout: Duration) -> Result<Producer, KafkaError> {
        let mut config = settings::common(&cluster.config);
        config.set("enable.idempotence", "true").set("acks", "all").set("partitioner", "murmur2_random");
        config.set("delivery.timeout.ms", timeout.as_millis().to_string());
        config.set("linger.ms", "2").set("batch.size", "262144").set("retry.backoff.max.ms", "300");
        // The broker knows the topic's limit, and its refusal is reported against the record.
        config.set("message.max.bytes", "1000000000").set("queue.buffering.max.messages", "0");
        let sender = ProducerClient::connect(&cluster.connections, &config, Compression::Off)?;
        Ok(Producer { connections: cluster.connections.clone(), config, sender: Mutex::new(sender) })
    }
}

fn failed(code: Code, may_have_arrived: bool) -> Delivery {
    match code {
        Code::MessageSizeTooLarge | Code::MessageBatchTooLarge => Delivery::Rejected(TOO_LARGE),
        Code::InvalidRecord | Code::InvalidTimestamp => Delivery::Rejected("the target rejects it as invalid"),
        Code::UnknownPartition if !may_have_arrived => Delivery::Rejected("the target has no such partition"),
        Code::TopicAuthorizationFailed | Code::ClusterAuthorizationFailed if !may_have_arrived => Delivery::Denied,
        code => Delivery::InDoubt(code.to_string()),
    }
}

/// Sends uncompressed, which is fastest, until a topic refuses something as too large. A topic's limit counts
/// compressed bytes, so from the end of the deliveries then under way it uses gzip, the one codec that every Kafka
/// client can read without a plug-in. A rejected record is therefore worth one more try, alone.
pub struct Producer {
    connections: Arc<Connections>,
    config: ClientConfig,
    sender: Mutex<ProducerClient>,
}

impl Producer {
    /// Hands a record over, stamped with the time of sending. Its delivery comes back from `poll` under `tag`.
    pub fn send(&self, topic: &str, record: &Outgoing, tag: usize) {
        self.get_ready();
        self.sender.lock().send(topic, record, tag);
    }

    /// Does what a send could otherwise have to wait for. It waits only if no record is on its way.
    pub fn get_ready(&self) {
        let mut sender = self.sender.lock();
        if sender.compression == Compression::Wanted && sender.outstanding == 0 {
            // librdkafka fixes a client's codec when it is made.
            match ProducerClient::connect(&self.connections, &self.config, Compression::On) {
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
        self.sender.lock().poll(wait)
    }

    /// Gives up on every record that has not been acknowledged. Their deliveries still come, as in doubt.
    pub fn purge(&self) {
        self.sender.lock().purge();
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
    client: Client,
    compression: Compression,
    /// Those that were prepared.
    topics: BTreeSet<String>,
    /// Records whose delivery has not been handed out.
    outstanding: usize,
}

impl ProducerClient {
    fn connect(connections: &Connections, config: &ClientConfig, compression: Compression) -> Result<Self, KafkaError> {
        let mut config = config.clone();
        config.set("compression.codec", if compression == Compression::On { "gzip" } else { "none" });
        let client = connections.connect(&config, RDKafkaType::RD_KAFKA_PRODUCER, None)?;
        Ok(Self { client, compression, topics: BTreeSet::new(), outstanding: 0 })
    }

    fn send(&mut self, topic: &str, record: &Outgoing, tag: usize) {
        self.outstanding += 1;
        let topic = c_name(topic);
        let names: Vec<CString> =
            record.headers.iter().map(|header| CString::new(&*header.name).unwrap_or_default()).collect();
        let field = |vtype, u| rd::rd_kafka_vu_t { vtype, u };
        let bytes =
            |bytes: Option<&[u8]>| bytes.map_or((null(), 0), |bytes| (bytes.as_ptr().cast::<c_void>(), bytes.len()));
        let memory = |(start, size): (*const c_void, usize)| Value {
            mem: rd::rd_kafka_vu_s__bindgen_ty_1__bindgen_ty_1 { ptr: start.cast_mut(), size },
        };
        let mut fields = vec![
            field(Field::RD_KAFKA_VTYPE_TOPIC, Value { cstr: topic.as_ptr() }),
            field(Field::RD_KAFKA_VTYPE_PARTITION, Value { i32_: record.partition.unwrap_or(-1) }),
            field(Field::RD_KAFKA_VTYPE_MSGFLAGS, Value { i: rd::RD_KAFKA_MSG_F_COPY }),
            field(Field::RD_KAFKA_VTYPE_KEY, memory(bytes(record.key.as_deref()))),
            field(Field::RD_KAFKA_VTYPE_VALUE, memory(bytes(record.value.as_deref()))),
            field(Field::RD_KAFKA_VTYPE_OPAQUE, Value { ptr: std::ptr::without_provenance_mut(tag) }),
        ];
        fields.extend(record.headers.iter().zip(&names).map(|(header, name)| {
            let (val, size) = bytes(header.value.as_deref());
            let header =
                rd::rd_kafka_vu_s__bindgen_ty_1__bindgen_ty_2 { name: name.as_ptr(), val, size: size as isize };
            field(Field::RD_KAFKA_VTYPE_HEADER, Value { header })
        }));
        // SAFETY: every pointer in `fields` outlives the call, which copies what they point to.
        unsafe {
            let error = Owned(
                rd::rd_kafka_produceva(self.client.ptr(), fields.as_ptr(), fields.len()),
                rd::rd_kafka_error_destroy,
            );
            if !error.0.is_null() {
                let delivery = failed(rd::rd_kafka_error_code(error.0).into(), false);
                self.client.inner.context().deliveries.lock().push((tag, delivery));
            }
        }
    }

    fn poll(&mut self, wait: Duration) -> Vec<(usize, Delivery)> {
        let deliveries = &self.client.inner.context().deliveries;
        let is_empty = deliveries.lock().is_empty();
        self.client.serve(if is_empty { wait.as_millis() as i32 } else { 0 });
        let deliveries = std::mem::take(&mut *deliveries.lock());
        self.outstanding = self.outstanding.saturating_sub(deliveries.len());
        let is_too_large = |(_, delivery): &(usize, Delivery)| matches!(delivery, Delivery::Rejected(TOO_LARGE));
        if self.compression == Compression::Off && deliveries.iter().any(is_too_large) {
            self.compression = Compression::Wanted;
        }
        deliveries
    }

    /// A broker's thread can hang in DNS, so none is waited for. Each loses its connection instead, and comes to the
    /// purge before it has made another.
    fn purge(&self) {
        let all = rd::RD_KAFKA_PURGE_F_QUEUE | rd::RD_KAFKA_PURGE_F_INFLIGHT | rd::RD_KAFKA_PURGE_F_NON_BLOCKING;
        // SAFETY: the client is live.
        unsafe { rd::rd_kafka_purge(self.client.ptr(), all) };
        if self.outstanding > 0 {
            self.client.inner.context().sockets.shut_down();
        }
    }

    fn prepare(&mut self, topic: &str) {
        self.topics.insert(topic.to_owned());
        self.client.serve(0);
        drop(self.client.inner.fetch_metadata(Some(topic), Duration::from_secs(1)));
    }
}

impl Drop for ProducerClient {
    /// Nothing that was handed over may leave after this.
    fn drop(&mut self) {
        self.purge();
        self.client.serve(0);
    }
}

pub(super) unsafe extern "C" fn on_delivery(
    client: *mut rd::rd_kafka_t,
    message: *const rd::rd_kafka_message_t,
    _: *mut c_void,
) {
    // SAFETY: librdkafka passes its client and a live message.
    let (Some(state), message) = (unsafe { state(client) }, unsafe { &*message }) else { return };
    let delivery = match message.err.into() {
        // The broker does not repeat the offset of a retry that it had already written.
        Code::NoError if message.offset < 0 => Delivery::InDoubt("acknowledged without an offset".into()),
        Code::NoError => Delivery::Acknowledged { partition: message.partition, offset: message.offset },
        // SAFETY: as above.
        code => failed(code, unsafe { rd::rd_kafka_message_status(message) } != NOT_PERSISTED),
    };
    state.deliveries.lock().push((message._private.addr(), delivery));
}
