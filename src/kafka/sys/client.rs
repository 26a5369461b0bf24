//! One librdkafka client. It is `rdkafka`'s bare one, for the sake of our callbacks, so the few calls that `rdkafka`
//! offers only on its own consumer or producer are made here.

use std::ffi::c_void;
use std::mem::ManuallyDrop;
use std::ptr::{null, without_provenance_mut};
use std::sync::atomic::{AtomicBool, Ordering};

use rdkafka::bindings::{rd_kafka_vtype_t as Field, rd_kafka_vu_s__bindgen_ty_1 as Value};
use rdkafka::types::{RDKafkaErrorCode as Code, RDKafkaType};
use rdkafka::{ClientConfig, TopicPartitionList, bindings as rd};

use super::callbacks::{self, ClientKind, ClientState};
use super::pointers::{Owned, c_name, no_error, ok};
use super::tunnel::Tunnels;
use crate::http::SocksProxy;
use crate::kafka::token::Extensions;
use crate::kafka::{Fault, KafkaError};
use crate::record::Outgoing;
use crate::runtime::Secret;
use crate::runtime::prelude::*;

pub struct Client {
    inner: ManuallyDrop<rdkafka::client::Client<ClientState>>,
    /// As the user named them.
    brokers: String,
    pub(super) has_group: bool,
    /// Each topic that it has fetched from, and whether it still does.
    pub(super) topics: Mutex<BTreeMap<String, bool>>,
    serving: Mutex<()>,
    has_timed_out: AtomicBool,
}

impl Client {
    pub fn new(
        config: &ClientConfig,
        kind: ClientKind,
        brokers: &str,
        proxy: Option<&SocksProxy>,
    ) -> Result<Self, KafkaError> {
        let fault = |why: &str| KafkaError::cannot_connect(brokers, why);
        let native = config.create_native_config().map_err(|_| fault("librdkafka refused a property"))?;
        let tunnels = proxy.map(|proxy| Tunnels::new(proxy, config));
        let state = ClientState { kind, tunnels, ..ClientState::default() };
        // SAFETY: the client is made below, with that context.
        unsafe { callbacks::install(&native, &state) };
        let role = match state.kind {
            ClientKind::Producer(_) => RDKafkaType::RD_KAFKA_PRODUCER,
            _ => RDKafkaType::RD_KAFKA_CONSUMER,
        };
        let inner = rdkafka::client::Client::new(config, native, role, state);
        Ok(Self {
            inner: ManuallyDrop::new(inner.map_err(|error| fault(&error.to_string()))?),
            brokers: brokers.to_owned(),
            has_group: config.get("group.id").is_some_and(|group| !group.is_empty()),
            topics: Mutex::default(),
            serving: Mutex::default(),
            has_timed_out: AtomicBool::new(false),
        })
    }

    /// For the calls that `rdkafka` does offer.
    pub fn rdkafka(&self) -> &rdkafka::client::Client<ClientState> {
        &self.inner
    }

    pub fn state(&self) -> &ClientState {
        self.inner.context()
    }

    pub(super) fn ptr(&self) -> *mut rd::rd_kafka_t {
        self.inner.native_ptr()
    }

    /// # Safety
    /// The client outlives the queue.
    pub(super) unsafe fn new_queue(&self) -> Owned<rd::rd_kafka_queue_t> {
        // SAFETY: as the caller promises.
        unsafe { Owned::new(rd::rd_kafka_queue_new(self.ptr()), rd::rd_kafka_queue_destroy) }
    }

    /// Sets the token for every login from here on. `rdkafka`'s own hook cannot pass extensions.
    pub fn set_token(&self, token: &Secret, extensions: &Extensions) -> Result<(), Code> {
        // librdkafka uses the expiry only to ask for another token, which it gets unasked.
        let expiry = now() + 24 * 3600 * 1000;
        let texts = extensions.iter().flat_map(|(name, value)| [name, value]);
        let (token, texts) = (c_name(token.expose()), Vec::from_iter(texts.map(|text| c_name(text.as_str()))));
        let mut pointers = Vec::from_iter(texts.iter().map(|text| text.as_ptr()));
        let (principal, mut complaint) = (c"parkwatch", [0; 256]);
        // SAFETY: the client is live, and every pointer outlives the call, which copies what they point to.
        ok(unsafe {
            rd::rd_kafka_oauthbearer_set_token(
                self.ptr(),
                token.as_ptr(),
                expiry,
                principal.as_ptr(),
                pointers.as_mut_ptr(),
                pointers.len(),
                complaint.as_mut_ptr(),
                complaint.len(),
            )
        })
    }

    /// Runs the callbacks that are due. librdkafka renews an unsigned token of its own only here.
    pub fn serve(&self, wait: Duration) {
        // One thread takes all that is due. Another would find nothing, and word its error before the log was read.
        let _alone = self.serving.lock();
        // SAFETY: the client is live.
        unsafe { rd::rd_kafka_poll(self.ptr(), wait.as_millis() as i32) };
    }

    pub fn succeeded(&self) {
        self.serve(Duration::ZERO);
        self.state().log.clear();
    }

    pub fn error(&self, code: impl Into<Code>, subject: &str) -> KafkaError {
        self.serve(Duration::ZERO);
        let code = code.into();
        self.has_timed_out.fetch_or(code == Code::OperationTimedOut, Ordering::Relaxed);
        let proxy = self.state().tunnels.as_ref().map(|tunnels| &tunnels.proxy);
        let error = KafkaError::new(code, subject, &self.brokers, self.state().log.failure()).through(proxy);
        let lack_of_token = self.state().log.lack_of_token().filter(|_| error.fault == Fault::Unreachable);
        lack_of_token.map_or(error, KafkaError::unreachable)
    }

    /// If so, its next request may queue behind the one that got no answer.
    pub fn has_timed_out(&self) -> bool {
        self.has_timed_out.load(Ordering::Relaxed)
    }

    pub fn is_fetching(&self) -> bool {
        self.topics.lock().values().any(|is_fetching| *is_fetching)
    }

    /// `None` if it never was.
    pub fn is_fetching_from(&self, topic: &str) -> Option<bool> {
        self.topics.lock().get(topic).copied()
    }

    /// Replaces each time in the list with the offset at that time.
    pub fn offsets_for_times(&self, list: &mut TopicPartitionList, timeout: Duration) -> Result<(), Code> {
        // SAFETY: the client and the list are live.
        ok(unsafe { rd::rd_kafka_offsets_for_times(self.ptr(), list.ptr(), timeout.as_millis() as i32) })
    }

    /// Unlike `rdkafka`'s producer, this can send a header whose name is not UTF-8.
    pub fn produce(&self, topic: &str, record: &Outgoing, tag: usize) -> Result<(), Code> {
        let (topic, names) = (c_name(topic), Vec::from_iter(record.headers.iter().map(|header| c_name(&*header.name))));
        let field = |vtype, u| rd::rd_kafka_vu_t { vtype, u };
        let bytes =
            |bytes: Option<&[u8]>| bytes.map_or((null(), 0), |bytes| (bytes.as_ptr().cast::<c_void>(), bytes.len()));
        let memory = |(start, size): (*const c_void, usize)| Value {
            mem: rd::rd_kafka_vu_s__bindgen_ty_1__bindgen_ty_1 { ptr: start.cast_mut(), size },
        };
        let mut fields = Vec::with_capacity(6 + names.len());
        fields.extend([
            field(Field::RD_KAFKA_VTYPE_TOPIC, Value { cstr: topic.as_ptr() }),
            field(Field::RD_KAFKA_VTYPE_PARTITION, Value { i32_: record.partition.unwrap_or(-1) }),
            field(Field::RD_KAFKA_VTYPE_MSGFLAGS, Value { i: rd::RD_KAFKA_MSG_F_COPY }),
            field(Field::RD_KAFKA_VTYPE_KEY, memory(bytes(record.key.as_deref()))),
            field(Field::RD_KAFKA_VTYPE_VALUE, memory(bytes(record.value.as_deref()))),
            field(Field::RD_KAFKA_VTYPE_OPAQUE, Value { ptr: without_provenance_mut(tag) }),
        ]);
        fields.extend(record.headers.iter().zip(&names).map(|(header, name)| {
            let (val, size) = bytes(header.value.as_deref());
            let header =
                rd::rd_kafka_vu_s__bindgen_ty_1__bindgen_ty_2 { name: name.as_ptr(), val, size: size as isize };
            field(Field::RD_KAFKA_VTYPE_HEADER, Value { header })
        }));
        // SAFETY: every pointer in `fields` outlives the call, which copies what they point to.
        unsafe {
            let error = rd::rd_kafka_produceva(self.ptr(), fields.as_ptr(), fields.len());
            no_error(Owned::new(error, rd::rd_kafka_error_destroy).ptr())
        }
    }

    /// Gives up on every record that has not been acknowledged, without waiting for the brokers' threads.
    pub fn purge(&self) {
        let all = rd::RD_KAFKA_PURGE_F_QUEUE | rd::RD_KAFKA_PURGE_F_INFLIGHT | rd::RD_KAFKA_PURGE_F_NON_BLOCKING;
        // SAFETY: the client is live.
        unsafe { rd::rd_kafka_purge(self.ptr(), all) };
    }
}

impl Drop for Client {
    /// Ending a client can block for ever while its broker is down, so nobody waits for it.
    fn drop(&mut self) {
        // SAFETY: the field is not used again.
        let inner = unsafe { ManuallyDrop::take(&mut self.inner) };
        drop(std::thread::Builder::new().spawn(move || drop(inner)));
    }
}
