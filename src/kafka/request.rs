//! Sends an admin request to brokers of our own choosing, and to more of them while there is no answer.
//!
//! librdkafka's choice is not used where it can be helped. It waits for a controller that some clusters do not name,
//! keeps to a broker that is frozen, and can abort the process when a request for a group's coordinator times out.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use rdkafka::bindings as rd;
use rdkafka::types::{RDKafkaErrorCode as Code, RDKafkaRespErr};

use super::KafkaError;
use super::client::{Client, Owned};
use super::cluster::TIMEOUT;

/// For requests whose answer is nice to have.
pub(super) const BRIEFLY: Duration = Duration::from_secs(2);
/// How long brokers may be silent before others are asked too. A late answer still counts.
const ASK_OTHERS_AFTER: Duration = Duration::from_millis(700);
/// The rest before asking again, when every broker that was asked has said "not me" or "not yet".
const ASK_AGAIN_AFTER: Duration = Duration::from_millis(150);

pub(super) type AdminReply = Owned<rd::rd_kafka_event_t>;

/// Makes one of librdkafka's admin calls, given a live client, options and queue.
pub(super) trait Call:
    Fn(*mut rd::rd_kafka_t, *mut rd::rd_kafka_AdminOptions_t, *mut rd::rd_kafka_queue_t)
{
}

impl<F: Fn(*mut rd::rd_kafka_t, *mut rd::rd_kafka_AdminOptions_t, *mut rd::rd_kafka_queue_t)> Call for F {}

pub(super) struct AdminRequest<'a> {
    client: &'a Client,
    subject: String,
    queue: Owned<rd::rd_kafka_queue_t>,
    call: Box<dyn Call + 'a>,
    next_brokers: Box<dyn FnMut() -> Vec<i32> + 'a>,
    /// The brokers that owe an answer.
    waiting: BTreeSet<i32>,
    last_sent: Instant,
    deadline: Instant,
}

impl<'a> AdminRequest<'a> {
    /// Sends it to the first brokers that `next_brokers` gives, and does not wait.
    pub fn start(
        client: &'a Client,
        subject: &str,
        timeout: Duration,
        next_brokers: impl FnMut() -> Vec<i32> + 'a,
        call: impl Call + 'a,
    ) -> Self {
        let mut request = Self {
            client,
            subject: subject.to_owned(),
            // SAFETY: the client is live, and outlives the request.
            queue: unsafe { new_queue(client.ptr()) },
            call: Box::new(call),
            next_brokers: Box::new(next_brokers),
            waiting: BTreeSet::new(),
            last_sent: Instant::now(),
            deadline: Instant::now() + timeout,
        };
        request.send_to_next();
        request
    }

    fn send_to_next(&mut self) {
        self.last_sent = Instant::now();
        let timeout = self.deadline.saturating_duration_since(self.last_sent);
        for broker in (self.next_brokers)() {
            if self.waiting.insert(broker) {
                // SAFETY: the client and the queue are live.
                unsafe { send(self.client.ptr(), self.queue.0, Some(broker), timeout, &self.call) };
            }
        }
    }

    /// The first answer that is not "ask elsewhere", as `read` takes it, and the broker that gave it.
    pub fn first_answer<T>(mut self, read: impl Fn(&AdminReply) -> Result<T, Code>) -> Result<(i32, T), KafkaError> {
        let (mut refusal, mut is_first_try) = (Code::OperationTimedOut, true);
        loop {
            let patience = match (self.waiting.is_empty(), is_first_try) {
                (true, true) => Duration::ZERO,
                (true, false) => ASK_AGAIN_AFTER,
                (false, _) => ASK_OTHERS_AFTER,
            };
            let until = self.deadline.min(self.last_sent + patience);
            match next_event(&self.queue, until.saturating_duration_since(Instant::now())) {
                Some(event) => {
                    // SAFETY: the event is live. Its opaque value is the broker's id, and is never dereferenced.
                    let (broker, code) = unsafe {
                        (rd::rd_kafka_event_opaque(event.0).addr() as i32, rd::rd_kafka_event_error(event.0))
                    };
                    self.waiting.remove(&broker);
                    match ok(code).and_then(|()| read(&event)) {
                        Ok(answer) => return Ok((broker, answer)),
                        Err(code) if is_worth_asking_elsewhere(code) => refusal = code,
                        Err(code) => return Err(self.client.error(code, &self.subject)),
                    }
                }
                None if until == self.deadline => {
                    let code = if self.waiting.is_empty() { refusal } else { Code::OperationTimedOut };
                    return Err(self.client.error(code, &self.subject));
                }
                None => {
                    is_first_try = false;
                    self.send_to_next();
                }
            }
        }
    }
}

fn is_worth_asking_elsewhere(code: Code) -> bool {
    matches!(
        code,
        Code::NotCoordinator
            | Code::CoordinatorNotAvailable
            | Code::CoordinatorLoadInProgress
            | Code::BrokerTransportFailure
            | Code::OperationTimedOut
            | Code::TimedOutQueue
    )
}

/// Sends a request wherever librdkafka sees fit, and waits for its result. Never use it for one about a single group.
pub(super) fn once(
    client: &Client,
    subject: &str,
    timeout: Duration,
    call: impl Call,
) -> Result<AdminReply, KafkaError> {
    // SAFETY: the client is live, and so are the queue and the event while they are used.
    unsafe {
        let queue = new_queue(client.ptr());
        send(client.ptr(), queue.0, None, timeout, &call);
        let event = next_event(&queue, timeout + Duration::from_millis(500));
        let event = event.ok_or_else(|| client.error(Code::OperationTimedOut, subject))?;
        client.check(rd::rd_kafka_event_error(event.0), subject)?;
        Ok(event)
    }
}

/// For a request that is only made for what the client learns from the answer.
///
/// # Safety
/// `client` is live.
pub(super) unsafe fn send_and_forget(client: *mut rd::rd_kafka_t, broker: i32, call: impl Call) {
    // SAFETY: librdkafka drops an answer whose queue has been given back.
    unsafe { send(client, new_queue(client).0, Some(broker), TIMEOUT, &call) }
}

/// # Safety
/// `client` outlives the queue.
unsafe fn new_queue(client: *mut rd::rd_kafka_t) -> Owned<rd::rd_kafka_queue_t> {
    // SAFETY: as the caller promises.
    Owned(unsafe { rd::rd_kafka_queue_new(client) }, rd::rd_kafka_queue_destroy)
}

/// # Safety
/// `client` and `queue` are live.
unsafe fn send(
    client: *mut rd::rd_kafka_t,
    queue: *mut rd::rd_kafka_queue_t,
    broker: Option<i32>,
    timeout: Duration,
    call: &impl Call,
) {
    // SAFETY: the options live until the call has copied them, and each buffer for an error has the length given.
    unsafe {
        let any = rd::rd_kafka_admin_op_t::RD_KAFKA_ADMIN_OP_ANY;
        let options = Owned(rd::rd_kafka_AdminOptions_new(client, any), rd::rd_kafka_AdminOptions_destroy);
        let millis = timeout.as_millis().max(1) as i32;
        rd::rd_kafka_AdminOptions_set_request_timeout(options.0, millis, [0; 128].as_mut_ptr(), 128);
        if let Some(broker) = broker {
            rd::rd_kafka_AdminOptions_set_broker(options.0, broker, [0; 128].as_mut_ptr(), 128);
            rd::rd_kafka_AdminOptions_set_opaque(options.0, std::ptr::without_provenance_mut(broker as usize));
        }
        call(client, options.0, queue);
    }
}

fn next_event(queue: &Owned<rd::rd_kafka_queue_t>, wait: Duration) -> Option<AdminReply> {
    // SAFETY: the queue is live.
    let event = unsafe { rd::rd_kafka_queue_poll(queue.0, wait.as_micros().div_ceil(1000) as i32) };
    (!event.is_null()).then(|| Owned(event, rd::rd_kafka_event_destroy))
}

pub(super) fn ok(code: RDKafkaRespErr) -> Result<(), Code> {
    match code.into() {
        Code::NoError => Ok(()),
        code => Err(code),
    }
}

/// # Safety
/// `error` is null or live.
pub(super) unsafe fn no_error(error: *const rd::rd_kafka_error_t) -> Result<(), Code> {
    // SAFETY: as the caller promises.
    if error.is_null() { Ok(()) } else { ok(unsafe { rd::rd_kafka_error_code(error) }) }
}

/// # Safety
/// `get` returns an array that lives for `'a`, and stores its length.
pub(super) unsafe fn array<'a, T>(get: impl FnOnce(*mut usize) -> *mut T) -> &'a [T] {
    let mut count = 0;
    let first = get(&raw mut count);
    // SAFETY: as the caller promises.
    if first.is_null() { &[] } else { unsafe { std::slice::from_raw_parts(first, count) } }
}
