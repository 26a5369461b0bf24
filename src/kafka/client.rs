//! One librdkafka client, with its logs kept off the screen and its fetches charged to the budget.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use rdkafka::types::{RDKafkaErrorCode, RDKafkaRespErr, RDKafkaType};
use rdkafka::{ClientConfig, ClientContext, bindings as rd};

use super::socket::Sockets;
use super::{ClusterConfig, KafkaError, diagnosis};
use crate::record::text;
use crate::runtime::{Budget, Priority, limits};

const FETCH_API: i16 = 1;

/// What librdkafka's callbacks can reach.
#[derive(Default)]
pub(super) struct ClientState {
    /// Why a connection last failed. Cleared when a call succeeds.
    failure: Mutex<Option<String>>,
    /// Whether a request got no answer in time.
    lost: AtomicBool,
    meter: Option<(Arc<Budget>, Priority)>,
    /// A producer's: how long data may wait in a socket.
    send_within: Option<Duration>,
    pub sockets: Sockets,
    pub fetched: AtomicU64,
    pub deliveries: Mutex<Vec<(usize, crate::record::Delivery)>>,
}

impl ClientContext for ClientState {}

pub(super) struct Client {
    pub inner: rdkafka::client::Client<ClientState>,
    brokers: String,
    listed_in: OpenClients,
}

/// The clients of one cluster that have not begun to end, by address.
#[derive(Clone, Default)]
pub(super) struct OpenClients(Arc<Mutex<Vec<usize>>>);

impl OpenClients {
    /// No client can end while `visit` runs, so it must not block.
    pub fn each(&self, visit: impl FnMut(*mut rd::rd_kafka_t)) {
        self.0.lock().iter().map(|address| std::ptr::with_exposed_provenance_mut(*address)).for_each(visit);
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        self.listed_in.0.lock().retain(|address| *address != self.ptr().addr());
    }
}

impl Client {
    pub fn new(
        cluster: &ClusterConfig,
        config: &ClientConfig,
        kind: RDKafkaType,
        meter: Option<(Arc<Budget>, Priority)>,
        open: &OpenClients,
    ) -> Result<Self, KafkaError> {
        let fault = |why: String| {
            if why.contains("create thread") {
                limits::note_thread_failure();
            }
            let why = limits::shortage().map_or(why, |shortage| shortage.to_string());
            KafkaError::unreachable(format!("cannot connect to {}: {why}", cluster.brokers))
        };
        let native = config.create_native_config().map_err(|_| fault("librdkafka refused a property".into()))?;
        // SAFETY: the configuration is live, and the callbacks have the signatures that librdkafka asks for.
        unsafe {
            rd::rd_kafka_conf_set_log_cb(native.ptr(), Some(on_log));
            rd::rd_kafka_conf_interceptor_add_on_new(
                native.ptr(),
                c"budget".as_ptr(),
                Some(on_new),
                std::ptr::null_mut(),
            );
            if kind == RDKafkaType::RD_KAFKA_PRODUCER {
                rd::rd_kafka_conf_set_dr_msg_cb(native.ptr(), Some(super::writer::on_delivery));
                rd::rd_kafka_conf_set_socket_cb(native.ptr(), Some(on_producer_socket));
                rd::rd_kafka_conf_set_closesocket_cb(native.ptr(), Some(on_producer_close));
            }
        }
        let send_within = config.get("delivery.timeout.ms").and_then(|ms| ms.parse().ok()).map(Duration::from_millis);
        let inner = rdkafka::client::Client::new(
            config,
            native,
            kind,
            ClientState { meter, send_within, ..ClientState::default() },
        );
        let inner = inner.map_err(|error| fault(error.to_string()))?;
        open.0.lock().push(inner.native_ptr().expose_provenance());
        Ok(Self { inner, brokers: cluster.brokers.clone(), listed_in: open.clone() })
    }

    pub fn ptr(&self) -> *mut rd::rd_kafka_t {
        self.inner.native_ptr()
    }

    /// Runs the callbacks that are due. An OAUTHBEARER login needs this before its first request.
    pub fn serve(&self, wait_ms: c_int) {
        // SAFETY: the client is live.
        unsafe { rd::rd_kafka_poll(self.ptr(), wait_ms) };
    }

    pub fn succeeded(&self) {
        self.serve(0);
        *self.inner.context().failure.lock() = None;
    }

    pub fn error(&self, code: impl Into<RDKafkaErrorCode>, subject: &str) -> KafkaError {
        self.serve(0);
        let code = code.into();
        self.inner.context().lost.fetch_or(code == RDKafkaErrorCode::OperationTimedOut, Ordering::Relaxed);
        KafkaError::new(code, subject, &self.brokers, self.inner.context().failure.lock().clone())
    }

    /// Turns a call's error code into a result.
    pub fn check(&self, code: RDKafkaRespErr, subject: &str) -> Result<(), KafkaError> {
        match code {
            RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR => Ok(()),
            code => Err(self.error(code, subject)),
        }
    }
}

/// A client that is replaced after a request has timed out, since its next would queue behind that one.
#[derive(Default)]
pub(super) struct Renewed(Mutex<Option<Arc<Client>>>);

impl Renewed {
    pub fn get(&self, connect: impl FnOnce() -> Result<Client, KafkaError>) -> Result<Arc<Client>, KafkaError> {
        let mut slot = self.0.lock();
        slot.take_if(|client| client.inner.context().lost.load(Ordering::Relaxed)).into_iter().for_each(retire);
        let client = match &*slot {
            Some(client) => client.clone(),
            None => slot.insert(Arc::new(connect()?)).clone(),
        };
        drop(slot);
        client.serve(0);
        Ok(client)
    }
}

impl Drop for Renewed {
    fn drop(&mut self) {
        self.0.get_mut().take().into_iter().for_each(retire);
    }
}

/// Ending a client can block while its broker is down, so nobody waits for it.
fn retire(client: Arc<Client>) {
    drop(std::thread::Builder::new().spawn(move || drop(client)));
}

/// A pointer that librdkafka gave, with the function that gives it back.
pub(super) struct Owned<T>(pub *mut T, pub unsafe extern "C" fn(*mut T));

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        if !self.0.is_null() {
            // SAFETY: the pointer came from the matching constructor, and is given back once.
            unsafe { (self.1)(self.0) }
        }
    }
}

// SAFETY: librdkafka's objects are not tied to a thread.
unsafe impl<T> Send for Owned<T> {}

/// A name for librdkafka. One with a NUL becomes empty, which no topic or group is called.
pub(super) fn c_name(name: &str) -> CString {
    CString::new(name).unwrap_or_default()
}

/// # Safety
/// `text` is null or a C string.
pub(super) unsafe fn string(text: *const c_char) -> String {
    if text.is_null() { String::new() } else { unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned() }
}

/// # Safety
/// `client` was made by `Client::new`, and is live for `'a`.
pub(super) unsafe fn state<'a>(client: *const rd::rd_kafka_t) -> Option<&'a ClientState> {
    unsafe { rd::rd_kafka_opaque(client).cast::<ClientState>().as_ref() }
}

unsafe extern "C" fn on_log(client: *const rd::rd_kafka_t, level: c_int, facility: *const c_char, line: *const c_char) {
    // SAFETY: librdkafka passes its client and two C strings.
    let (state, facility, line) = unsafe { (state(client), string(facility), string(line)) };
    let line = text::clean(line.split_once("]: ").map_or(&*line, |(_thread, rest)| rest));
    log::log!(target: "kafka", if level <= 4 { log::Level::Warn } else { log::Level::Debug }, "{facility} {line}");
    match facility.as_str() {
        "THREAD" if level <= 4 => {
            limits::note_thread_failure();
        }
        "FAIL" | "WAKEUPFD" if level <= 4 => limits::note_failure(),
        _ => {}
    }
    if let Some(state) = state.filter(|_| facility == "FAIL" && level <= 6) {
        let mut failure = state.failure.lock();
        if diagnosis::replaces(&line, level, failure.as_deref()) {
            *failure = Some(line.split(" (after ").next().unwrap_or_default().to_owned());
        }
    }
}

unsafe extern "C" fn on_producer_socket(domain: c_int, kind: c_int, protocol: c_int, opaque: *mut c_void) -> c_int {
    // SAFETY: librdkafka passes the client's opaque pointer, which is its `State`.
    let state = unsafe { opaque.cast::<ClientState>().as_ref() };
    state.map_or(-1, |state| state.sockets.open(domain, kind, protocol, state.send_within))
}

unsafe extern "C" fn on_producer_close(descriptor: c_int, opaque: *mut c_void) -> c_int {
    // SAFETY: as above.
    unsafe { opaque.cast::<ClientState>().as_ref() }.inspect(|state| state.sockets.close(descriptor));
    0
}

unsafe extern "C" fn on_new(
    client: *mut rd::rd_kafka_t,
    _: *const rd::rd_kafka_conf_t,
    opaque: *mut c_void,
    _: *mut c_char,
    _: usize,
) -> RDKafkaRespErr {
    // SAFETY: librdkafka allows interceptors to be added from this callback.
    unsafe { rd::rd_kafka_interceptor_add_on_response_received(client, c"budget".as_ptr(), Some(on_response), opaque) }
}

unsafe extern "C" fn on_response(
    client: *mut rd::rd_kafka_t,
    _socket: c_int,
    _broker: *const c_char,
    _broker_id: i32,
    api: i16,
    _version: i16,
    _correlation: i32,
    size: usize,
    _round_trip: i64,
    _error: RDKafkaRespErr,
    _: *mut c_void,
) -> RDKafkaRespErr {
    // SAFETY: librdkafka passes its client.
    if let Some(ClientState { meter: Some((budget, priority)), fetched, .. }) = unsafe { state(client) }
        && api == FETCH_API
    {
        budget.charge(*priority, size);
        fetched.fetch_add(size as u64, Ordering::Relaxed);
    }
    RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR
}
