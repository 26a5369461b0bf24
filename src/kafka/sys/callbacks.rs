//! What librdkafka calls: for its log, a fetch's size, sockets and tunnels, and deliveries.
//!
//! `rdkafka` has no hook for responses or sockets, and its consumers and producers build their native configuration
//! out of reach. Its bare client takes ours, but passes on neither log lines nor deliveries.

use std::ffi::{c_char, c_int, c_void};
use std::os::fd::IntoRawFd;
use std::sync::atomic::{AtomicU64, Ordering};

use rdkafka::config::NativeClientConfig;
use rdkafka::types::{RDKafkaErrorCode as Code, RDKafkaRespErr};
use rdkafka::{ClientContext, bindings as rd};
use socket2::Socket;

use super::pointers::{ok, string};
use super::tunnel::{Tunnels, on_connect, rd_kafka_conf_set_resolve_cb};
use crate::kafka::error::ConnectionLog;
use crate::kafka::socket::Sockets;
use crate::runtime::Budget;
use crate::runtime::prelude::*;

const FETCH_API: i16 = 1;

#[derive(Default)]
pub enum ClientKind {
    /// A consumer that only asks questions.
    #[default]
    Admin,
    /// A consumer whose fetches are charged to a budget.
    Fetching(Arc<Budget>, Priority),
    /// A producer, and how long its data may wait in a socket.
    Producer(Duration),
}

pub struct DeliveryReport {
    pub tag: usize,
    /// The partition and the offset.
    pub result: Result<(i32, i64), Code>,
    pub may_have_arrived: bool,
}

/// What the callbacks can reach.
#[derive(Default)]
pub struct ClientState {
    pub(super) kind: ClientKind,
    pub log: ConnectionLog,
    pub sockets: Sockets,
    /// Set where the cluster has a proxy.
    pub(super) tunnels: Option<Tunnels>,
    /// Where the bytes of fetch responses are counted.
    pub fetched: Mutex<Arc<AtomicU64>>,
    /// Topics that it may not read. librdkafka says so only once, so their next reader needs another client.
    pub denied: Mutex<BTreeSet<String>>,
    pub deliveries: Mutex<Vec<DeliveryReport>>,
}

impl ClientContext for ClientState {}

/// # Safety
/// The client that is made from `config` has `state` for its context.
pub(super) unsafe fn install(config: &NativeClientConfig, state: &ClientState) {
    let config = config.ptr();
    // SAFETY: the configuration is live, and the callbacks find the context that they expect.
    unsafe {
        rd::rd_kafka_conf_set_log_cb(config, Some(on_log));
        rd::rd_kafka_conf_interceptor_add_on_new(config, c"budget".as_ptr(), Some(on_new), std::ptr::null_mut());
        if state.tunnels.is_some() {
            rd_kafka_conf_set_resolve_cb(config, Some(on_resolve));
            rd::rd_kafka_conf_set_socket_cb(config, Some(on_socket));
            rd::rd_kafka_conf_set_connect_cb(config, Some(on_connect));
        }
        if let ClientKind::Producer(_) = state.kind {
            rd::rd_kafka_conf_set_dr_msg_cb(config, Some(on_delivery));
            rd::rd_kafka_conf_set_socket_cb(config, Some(on_socket));
            rd::rd_kafka_conf_set_closesocket_cb(config, Some(on_close));
        }
    }
}

/// # Safety
/// `client` has had `install`, and is live for `'a`.
unsafe fn state<'a>(client: *const rd::rd_kafka_t) -> Option<&'a ClientState> {
    // SAFETY: `rdkafka` makes the context the client's opaque pointer, and keeps it until the client has ended.
    unsafe { rd::rd_kafka_opaque(client).cast::<ClientState>().as_ref() }
}

unsafe extern "C" fn on_log(client: *const rd::rd_kafka_t, level: c_int, facility: *const c_char, line: *const c_char) {
    // SAFETY: librdkafka passes its client and two C strings.
    unsafe { state(client).inspect(|state| state.log.note(level, &string(facility), &string(line))) };
}

unsafe extern "C" fn on_resolve(
    host: *const c_char,
    port: *const c_char,
    _hints: *const libc::addrinfo,
    answer: *mut *mut libc::addrinfo,
    opaque: *mut c_void,
) -> c_int {
    // SAFETY: librdkafka passes the client's opaque pointer, and the others go on as they came.
    unsafe {
        match opaque.cast::<ClientState>().as_ref() {
            Some(ClientState { tunnels: Some(tunnels), log, .. }) => tunnels.resolve((host, port), answer, log),
            _ => libc::EAI_FAIL,
        }
    }
}

unsafe extern "C" fn on_socket(domain: c_int, kind: c_int, protocol: c_int, opaque: *mut c_void) -> c_int {
    // SAFETY: librdkafka passes the client's opaque pointer.
    let Some(state) = (unsafe { opaque.cast::<ClientState>().as_ref() }) else { return -1 };
    // A socket of this kind is closed on exec, so no hook can keep it open.
    let socket = match &state.tunnels {
        Some(tunnels) => tunnels.take_opened().map(Socket::from),
        None => Socket::new(domain.into(), kind.into(), Some(protocol.into())).ok(),
    };
    socket.map_or(-1, |socket| match state.kind {
        ClientKind::Producer(send_within) => state.sockets.keep(socket, send_within),
        _ => socket.into_raw_fd(),
    })
}

unsafe extern "C" fn on_close(descriptor: c_int, opaque: *mut c_void) -> c_int {
    // SAFETY: librdkafka passes the client's opaque pointer.
    unsafe { opaque.cast::<ClientState>().as_ref() }.inspect(|state| state.sockets.close(descriptor));
    0
}

unsafe extern "C" fn on_delivery(client: *mut rd::rd_kafka_t, message: *const rd::rd_kafka_message_t, _: *mut c_void) {
    // SAFETY: librdkafka passes its client and a live message.
    let (state, status, message) = unsafe { (state(client), rd::rd_kafka_message_status(message), &*message) };
    let report = DeliveryReport {
        tag: message._private.addr(),
        result: ok(message.err).map(|()| (message.partition, message.offset)),
        may_have_arrived: status != rd::rd_kafka_msg_status_t::RD_KAFKA_MSG_STATUS_NOT_PERSISTED,
    };
    state.inspect(|state| state.deliveries.lock().push(report));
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
    if let Some(ClientState { kind: ClientKind::Fetching(budget, priority), fetched, .. }) = unsafe { state(client) }
        && api == FETCH_API
    {
        budget.charge(*priority, size);
        fetched.lock().fetch_add(size as u64, Ordering::Relaxed);
    }
    RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR
}
