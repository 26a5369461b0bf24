//! Appends to the ledger.

use super::SharedLedger;
use crate::kafka::{Fault, KafkaError, Producer};
use crate::pipeline::Context;
use crate::record::{Delivery, Outgoing};
use crate::replay::{Entry, Event, VERSION, Who};
use crate::runtime::prelude::*;

const WRITE_TIMEOUT: Duration = Duration::from_secs(5);

/// The person behind this process, even through `sudo`.
fn operator() -> Who {
    let sudo = std::env::var("SUDO_USER").ok().filter(|user| !user.is_empty());
    Who {
        user: sudo.or_else(|| whoami::username().ok()).unwrap_or_else(|| "unknown".into()),
        host: whoami::hostname().unwrap_or_else(|_| "unknown".into()),
        pid: std::process::id(),
    }
}

/// Appends the entries of one run or dismissal.
pub struct LedgerWriter {
    context: Arc<Context>,
    ledger: SharedLedger,
    id: String,
    producer: Option<Producer>,
}

impl LedgerWriter {
    pub fn new(context: &Arc<Context>, ledger: &SharedLedger, id: &str) -> Self {
        Self { context: context.clone(), ledger: ledger.clone(), id: id.to_owned(), producer: None }
    }

    /// Writes entries, and returns once they are folded. After an error any of them may still land.
    ///
    /// `held` is the holder's claim and the entry's number under it.
    pub fn write(&mut self, held: Option<(i64, Option<u64>)>, events: impl IntoIterator<Item = Event>) -> Result<()> {
        let (cluster, topic) = self.ledger.location()?;
        let producer = match self.producer.take() {
            Some(producer) => producer,
            None => {
                let producer = cluster.one_by_one_producer(
                    self.context.permit.as_ref().context("parkwatch is read-only")?,
                    WRITE_TIMEOUT,
                )?;
                producer.prepare(topic);
                producer
            }
        };
        let (mut end, folded) = (0, self.ledger.folded());
        let (claim, seq) = held.unzip();
        let by = held.is_none().then(operator);
        let encode = |event| {
            let (id, by) = (self.id.clone(), by.clone());
            serde_json::to_vec(&Entry { v: VERSION, at: now(), id, by, claim, seq: seq.flatten(), event })
        };
        let mut values = events.into_iter().map(encode).peekable();
        while let Some(value) = values.next() {
            producer.send(topic, &Outgoing { partition: Some(0), value: Some(value?), ..Outgoing::default() }, 0);
            // The next entry is encoded while this one is on its way.
            values.peek();
            let delivery = std::iter::repeat_with(|| producer.poll(Duration::from_millis(100)).pop()).flatten().next();
            let (fault, why) = match delivery.map(|(_, delivery)| delivery) {
                Some(Delivery::Acknowledged { offset, .. }) if offset < folded => return Err(self.ledger.cut_back()),
                Some(Delivery::Acknowledged { offset, .. }) => {
                    end = offset + 1;
                    continue;
                }
                Some(Delivery::Rejected(why)) => (Fault::Denied, why.into()),
                Some(Delivery::Denied) => (Fault::Denied, "the write was denied; check this login's ACLs".into()),
                Some(Delivery::InDoubt(why)) => (Fault::Unreachable, why),
                None => (Fault::Unreachable, "no answer".into()),
            };
            let message = format!("cannot write to the ledger `{topic}` on {}: {why}", cluster.config.brokers);
            return Err(KafkaError { fault, message }.into());
        }
        self.producer = Some(producer);
        self.ledger.wait_for(Some(end), &Job::default())
    }
}
