//! Sends an admin request to brokers of our own choosing, and to more of them while there is no answer.
//!
//! librdkafka's choice is not used where it can be helped. It waits for a controller that some clusters do not name,
//! and keeps to a broker that is frozen.

use rdkafka::types::RDKafkaErrorCode as Code;

use super::KafkaError;
use super::sys::{Client, Query, Replies};
use crate::runtime::prelude::*;

/// The most that one request may take.
pub(super) const TIMEOUT: Duration = Duration::from_secs(5);
/// For requests whose answer is nice to have.
pub(super) const BRIEFLY: Duration = Duration::from_secs(2);
/// How long brokers may be silent before others are asked too. A late answer still counts.
const ASK_OTHERS_AFTER: Duration = Duration::from_millis(700);
/// The rest before asking again, when every broker that was asked has said "not me" or "not yet".
const ASK_AGAIN_AFTER: Duration = Duration::from_millis(150);

pub(super) struct AdminRequest<'a, T> {
    client: &'a Client,
    subject: String,
    replies: Replies<'a, T>,
    next_brokers: Box<dyn FnMut() -> Vec<i32> + 'a>,
    /// The brokers that owe an answer.
    waiting: BTreeSet<i32>,
    last_sent: Instant,
    deadline: Instant,
}

impl<'a, T> AdminRequest<'a, T> {
    /// Sends it to the first brokers that `next_brokers` gives, and does not wait.
    pub fn start(
        client: &'a Client,
        query: Query<T>,
        subject: &str,
        timeout: Duration,
        next_brokers: impl FnMut() -> Vec<i32> + 'a,
    ) -> Self {
        let mut request = Self {
            client,
            subject: subject.to_owned(),
            replies: Replies::new(client, query),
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
        for broker in (self.next_brokers)() {
            if self.waiting.insert(broker) {
                self.replies.ask(Some(broker), self.deadline.saturating_duration_since(self.last_sent));
            }
        }
    }

    /// The first answer that is not "ask elsewhere", and the broker that gave it.
    pub fn first_answer(mut self) -> Result<(i32, T), KafkaError> {
        let (mut refusal, mut is_first_try) = (Code::OperationTimedOut, true);
        loop {
            let patience = match (self.waiting.is_empty(), is_first_try) {
                (true, true) => Duration::ZERO,
                (true, false) => ASK_AGAIN_AFTER,
                (false, _) => ASK_OTHERS_AFTER,
            };
            let until = self.deadline.min(self.last_sent + patience);
            match self.replies.next(until.saturating_duration_since(Instant::now())) {
                Some((broker, Ok(answer))) => return Ok((broker, answer)),
                Some((broker, Err(code))) if is_worth_asking_elsewhere(code) => {
                    self.waiting.remove(&broker);
                    refusal = code;
                }
                Some((_, Err(code))) => return Err(self.client.error(code, &self.subject)),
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
    matches!(code, Code::NotCoordinator | Code::CoordinatorNotAvailable | Code::CoordinatorLoadInProgress)
        || matches!(code, Code::BrokerTransportFailure | Code::OperationTimedOut | Code::TimedOutQueue)
}

/// Sends a query wherever librdkafka sees fit, and waits for its answer.
pub(super) fn ask_once<T>(client: &Client, query: Query<T>, timeout: Duration) -> Result<T, Code> {
    let replies = Replies::new(client, query);
    replies.ask(None, timeout);
    replies.next(timeout + Duration::from_millis(500)).ok_or(Code::OperationTimedOut)?.1
}
