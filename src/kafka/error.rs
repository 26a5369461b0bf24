//! What can go wrong with a cluster, in words that name the address or the topic, and say what to try.
//!
//! librdkafka says why a connection failed only in its log: `ssl://kafka:9093/bootstrap: SSL handshake failed: …`.

use std::ffi::c_int;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use rdkafka::types::RDKafkaErrorCode as Code;

use super::token::{TokenState, TokenTime};
use crate::http::SocksProxy;
use crate::runtime::limits;
use crate::runtime::prelude::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The topic does not exist.
    Missing,
    /// The login is not allowed to do this.
    Denied,
    /// The brokers do not offer this request, as some that imitate Kafka do not.
    Unsupported,
    /// Anything that may pass: no connection, no leader, no answer.
    Unreachable,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct KafkaError {
    pub fault: Fault,
    pub message: String,
}

impl KafkaError {
    pub(super) fn unreachable(message: String) -> Self {
        Self { fault: Fault::Unreachable, message }
    }

    /// A tunnel that hangs looks like a broker that does, so the message names the proxy too.
    pub(super) fn through(mut self, proxy: Option<&SocksProxy>) -> Self {
        if let Some(proxy) = proxy.filter(|_| self.fault == Fault::Unreachable && !self.message.contains(PROXY)) {
            self.message += &format!(" (through {PROXY}{proxy})");
        }
        self
    }

    /// For a client that could not be made.
    pub(super) fn cannot_connect(brokers: &str, why: &str) -> Self {
        if why.contains("create thread") {
            limits::note_thread_failure();
        }
        let why = limits::shortage().map_or_else(|| why.to_owned(), |shortage| shortage.to_string());
        Self::unreachable(format!("cannot connect to {brokers}: {why}"))
    }

    /// `subject` is such as "the topic `x`". `connection` is the last thing known to be wrong with the connection.
    pub(super) fn new(code: Code, subject: &str, brokers: &str, connection: Option<String>) -> Self {
        let (fault, message) = match (code, connection, limits::shortage()) {
            (Code::UnknownTopicOrPartition | Code::UnknownTopic | Code::UnknownTopicId, ..) => {
                (Fault::Missing, format!("{subject} does not exist on {brokers}"))
            }
            (
                Code::TopicAuthorizationFailed | Code::GroupAuthorizationFailed | Code::ClusterAuthorizationFailed,
                ..,
            ) => (Fault::Denied, format!("access to {subject} on {brokers} is denied; check this login's ACLs")),
            (.., Some(shortage)) => (Fault::Unreachable, format!("cannot read {subject} on {brokers}: {shortage}")),
            (_, Some(connection), _) => (Fault::Unreachable, explain(&connection, brokers)),
            (Code::BrokerTransportFailure | Code::AllBrokersDown, ..) => (
                Fault::Unreachable,
                format!("Kafka at {brokers} does not answer; check the port, and `security.protocol` if it needs TLS"),
            ),
            (Code::UnsupportedFeature, ..) => {
                (Fault::Unsupported, format!("cannot read {subject} on {brokers}: the brokers do not support that"))
            }
            (code, ..) => (Fault::Unreachable, format!("cannot read {subject} on {brokers}: {code}")),
        };
        Self { fault, message }
    }
}

pub(super) fn code_of(error: &rdkafka::error::KafkaError) -> Code {
    error.rdkafka_error_code().unwrap_or(Code::Fail)
}

pub(super) fn topic_subject(topic: &str) -> String {
    format!("the topic `{}`", text::clean(topic))
}

pub(super) fn topics_subject<'a>(topics: impl Iterator<Item = &'a str>) -> String {
    topics.sorted().dedup().map(topic_subject).join(" or ")
}

/// A piece of librdkafka's line, what it means, and the remedy. The first that fits counts.
const CAUSES: &[(&str, &str, &str)] = &[
    ("Unsupported SASL mechanism", "does not offer this SASL mechanism", "set `sasl.mechanism` to one that it lists"),
    ("not valid in current SASL state", "expects no SASL login", "set `security.protocol` to ssl or plaintext"),
    (
        TOKEN_REFUSED,
        "refused the token",
        "check its audience, scope and extensions, or on MSK the region and the IAM policy",
    ),
    (LOGIN_REFUSED, "refused the login", "check `sasl.username`, `sasl.password` and `sasl.mechanism`"),
    (
        "certificate verify failed",
        "has a TLS certificate that cannot be verified",
        "name its CA in `ssl.ca.location`, and connect by a host name that the certificate lists",
    ),
    (
        " alert ",
        "refused this client's TLS certificate, or the lack of one",
        "check `ssl.certificate.location` and `ssl.key.location`",
    ),
    ("SSL handshake failed", "does not speak TLS", "check the port, and `security.protocol`"),
    ("Failed to resolve", "cannot be reached: its name does not resolve", "check the spelling, and this host's DNS"),
    (HUNG_UP, "hung up without an answer", "if it needs TLS or a login, set `security.protocol`"),
    ("security.protocol", "does not answer as Kafka", "check the port, and `security.protocol`"),
];
const LOGIN_REFUSED: &str = "SASL authentication error";
/// Takes the place of `LOGIN_REFUSED` in the log of a client that has a token.
const TOKEN_REFUSED: &str = "SASL token error";
const HUNG_UP: &str = "Disconnected";
/// How each message about a proxy starts.
const PROXY: &str = "the proxy ";
const LOG_WARNING: c_int = 4;
const LOG_INFO: c_int = 6;

/// Takes one client's log, which would otherwise go over the screen, and keeps why a connection last failed.
#[derive(Default)]
pub(super) struct ConnectionLog {
    failure: Mutex<Option<String>>,
    has_proxy: AtomicBool,
    token: OnceLock<Arc<Mutex<TokenState>>>,
}

impl ConnectionLog {
    pub fn note(&self, level: c_int, facility: &str, line: &str) {
        let line = self.with_token_in_mind(line.split_once("]: ").map_or(line, |(_thread, rest)| rest));
        let line = text::clean(&line);
        // librdkafka takes a tunnel that failed for a name that did not resolve.
        if self.has_proxy.load(Ordering::Relaxed) && line.contains("Failed to resolve") {
            return;
        }
        let is_warning = level <= LOG_WARNING;
        log::log!(target: "kafka", if is_warning { log::Level::Warn } else { log::Level::Debug }, "{facility} {line}");
        if is_warning && facility == "THREAD" {
            limits::note_thread_failure();
        } else if is_warning && matches!(facility, "FAIL" | "WAKEUPFD") {
            limits::note_failure();
        }
        let mut failure = self.failure.lock();
        if facility == "FAIL" && level <= LOG_INFO && replaces(&line, level, failure.as_deref()) {
            *failure = line.split(" (after ").next().map(str::to_owned);
        }
    }

    pub fn note_proxy_failure(&self, why: String) {
        self.has_proxy.store(true, Ordering::Relaxed);
        if self.failure.lock().replace(why.clone()).is_none_or(|last| !last.starts_with(PROXY)) {
            log::warn!(target: "kafka", "{why}");
        }
    }

    /// To be called before the client is given a token.
    pub fn knows_token(&self, token: &Arc<Mutex<TokenState>>) {
        self.token.get_or_init(|| token.clone());
    }

    /// Hides the token, which a broker may quote, and notes a refusal of it.
    fn with_token_in_mind(&self, line: &str) -> String {
        let Some(mut token) = self.token.get().map(|token| token.lock()) else { return line.to_owned() };
        if line.contains(LOGIN_REFUSED) && !line.contains(HUNG_UP) {
            token.refused_by_a_broker();
        }
        token.without_tokens(line).replace(LOGIN_REFUSED, TOKEN_REFUSED)
    }

    /// Why there is no token to log in with, if there is none.
    pub fn lack_of_token(&self) -> Option<String> {
        self.token.get()?.lock().obstacle(TokenTime::now())
    }

    pub fn failure(&self) -> Option<String> {
        self.failure.lock().clone()
    }

    pub fn clear(&self) {
        *self.failure.lock() = None;
    }
}

/// Whether this line says more than the `last` one. A broker that refuses a client also hangs up on it, and one that
/// closes an idle connection has not failed at all.
fn replaces(line: &str, level: c_int, last: Option<&str>) -> bool {
    match line.contains(HUNG_UP) {
        true => last.is_none() && (level <= LOG_WARNING || line.contains("security.protocol")),
        false => level <= LOG_WARNING,
    }
}

fn explain(line: &str, brokers: &str) -> String {
    if line.starts_with(PROXY) {
        return format!("Kafka at {brokers} cannot be reached: {line}");
    }
    let (broker, detail) = line.split_once(": ").unwrap_or((brokers, line));
    let address = without_scheme(broker).split('/').next().unwrap_or(brokers);
    let given =
        brokers.split(',').map(without_scheme).any(|given| address == given || address == format!("{given}:9092"));
    let unreachable = ["Connect to", "Failed to resolve", "Connection setup timed out"];
    if !given && address.contains(':') && unreachable.iter().any(|sign| detail.contains(sign)) {
        return advertised_out_of_reach(brokers, address, detail);
    }
    let (meaning, remedy) = match CAUSES.iter().find(|(sign, ..)| detail.contains(sign)) {
        Some((_, meaning, remedy)) => (*meaning, *remedy),
        None => ("cannot be reached", "check the address, and that this host may connect to it"),
    };
    // OpenSSL wraps its few words in source paths and codes.
    let detail = detail.split_once("SSL routines::").and_then(|(_, words)| words.split(':').next()).unwrap_or(detail);
    format!("Kafka at {address} {meaning}; {remedy} ({detail})")
}

pub(super) fn advertised_out_of_reach(brokers: &str, advertised: &str, why: impl std::fmt::Display) -> String {
    format!(
        "Kafka at {brokers} advertises the broker {advertised}, which cannot be reached; unless that broker is down, \
         a tunnel to the first address is not enough, so use `ssh -D 1080` with --proxy socks5://127.0.0.1:1080 ({why})"
    )
}

fn without_scheme(broker: &str) -> &str {
    broker.split_once("://").map_or(broker, |(_, address)| address)
}
