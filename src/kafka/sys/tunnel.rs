//! Has librdkafka reach each broker through a SOCKS5 proxy. TLS still checks the broker's own name.
//!
//! To connect, a broker's thread resolves its name, makes a socket and connects it, one straight after the other. The
//! tunnel is opened in the first step, and handed over in the second. The third holds the broker's lock, so waiting
//! there for one broker that is down would stop the whole client.

use std::cell::Cell;
use std::ffi::{c_char, c_int, c_void};
use std::net::TcpStream;

use rdkafka::{ClientConfig, bindings as rd};

use super::pointers::string;
use crate::http::SocksProxy;
use crate::kafka::error::ConnectionLog;
use crate::runtime::prelude::*;

pub(super) type ResolveCallback = unsafe extern "C" fn(
    host: *const c_char,
    port: *const c_char,
    hints: *const libc::addrinfo,
    answer: *mut *mut libc::addrinfo,
    opaque: *mut c_void,
) -> c_int;

unsafe extern "C" {
    /// librdkafka has it, and `rdkafka-sys` does not declare it.
    pub(super) fn rd_kafka_conf_set_resolve_cb(config: *mut rd::rd_kafka_conf_t, callback: Option<ResolveCallback>);
}

thread_local! {
    /// The tunnel that this broker's thread has just opened.
    static OPENED: Cell<Option<TcpStream>> = const { Cell::new(None) };
}

/// How one client opens its tunnels.
pub struct Tunnels {
    pub proxy: SocksProxy,
    within: Duration,
}

impl Tunnels {
    pub fn new(proxy: &SocksProxy, config: &ClientConfig) -> Self {
        let millis = config.get("socket.connection.setup.timeout.ms").and_then(|millis| millis.parse().ok());
        Self { proxy: proxy.clone(), within: Duration::from_millis(millis.unwrap_or(4000)) }
    }

    /// The first step. Without a host, librdkafka is giving back the last answer.
    ///
    /// # Safety
    /// The pointers are those that librdkafka gives a `ResolveCallback`.
    pub(super) unsafe fn resolve(
        &self,
        (host, port): (*const c_char, *const c_char),
        answer: *mut *mut libc::addrinfo,
        log: &ConnectionLog,
    ) -> c_int {
        if host.is_null() {
            // SAFETY: the answer is one that `getaddrinfo` made below.
            unsafe { libc::freeaddrinfo(*answer) };
            return 0;
        }
        // SAFETY: both are C strings.
        let (name, number) = unsafe { (string(host), string(port)) };
        match self.proxy.connect(&name, number.parse().unwrap_or_default(), self.within) {
            Ok(tunnel) => OPENED.set(Some(tunnel)),
            Err(why) => {
                log.note_proxy_failure(why);
                return libc::EAI_FAIL;
            }
        }
        // librdkafka needs some address, which it only logs.
        // SAFETY: zeroes are valid hints, and `getaddrinfo` gets C strings and a place for its answer.
        unsafe {
            let mut hints: libc::addrinfo = std::mem::zeroed();
            (hints.ai_flags, hints.ai_socktype) = (libc::AI_NUMERICHOST, libc::SOCK_STREAM);
            libc::getaddrinfo(c"0.0.0.0".as_ptr(), port, &hints, answer)
        }
    }

    /// The second step.
    pub(super) fn take_opened(&self) -> Option<TcpStream> {
        OPENED.take()
    }
}

/// The third step, with nothing left to do.
pub(super) unsafe extern "C" fn on_connect(
    _: c_int,
    _: *const libc::sockaddr,
    _: c_int,
    _: *const c_char,
    _: *mut c_void,
) -> c_int {
    0
}
