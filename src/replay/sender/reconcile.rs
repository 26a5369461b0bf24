//! Sends whose fate is not known: when the target can be believed about them, and the search for late ones.
//!
//! A record is sent again only on proof that its first send is not in the log and never will be. Time proves nothing about
//! a log, since a leader can hide written records for as long as its replicas are stuck. Time only covers the requests
//! that are still on their way to it.

use super::guards::{self, span};
use super::marks::LISTED_ORIGINS;
use super::state::RETRY;
use super::{Arrival, Holder, LogEnds, RunRules, SendError, World};
use crate::replay::{Ends, Event, RecordState};
use crate::runtime::prelude::*;

/// How long a wait for proof goes on before other operators are told of it.
const TELL_AFTER: Duration = Duration::from_secs(5);
const NO_PROOF: &str = "Waiting for proof of what arrived: the target's leaders may still hide records, until their replicas \
                        have them. The run goes on by itself";

impl<W: World, R: RunRules<W>> Holder<'_, W, R> {
    /// Fails if a pass of sends ended in `doubt`. `made_progress` is whether any of it was acknowledged.
    pub fn after_pass(&mut self, doubt: Option<String>, made_progress: bool) -> Result<(), SendError> {
        self.uncertain.failing_since.take_if(|_| doubt.is_none() || made_progress);
        let Some(why) = doubt else { return Ok(()) };
        let now = self.world.now();
        let failing = now - *self.uncertain.failing_since.get_or_insert(now);
        if failing > self.settings.ride_out && !self.is_halted()? {
            self.pause_due = Some(guards::fault(&format!("the target does not acknowledge writes: {why}")));
        }
        let why = format!("a send is in doubt: {why}");
        Err(if failing > self.settings.ride_out * 2 { SendError::Lasting(why) } else { SendError::Passing(why) })
    }

    /// The offsets below which lies every record of the batch in flight that will ever arrive. Without proof of that it
    /// waits a moment, says what for, and gives `None`.
    pub async fn await_proof(&mut self) -> Result<Option<Ends>, SendError> {
        let waiting_for = match self.prove().await {
            Ok(Ok(ends)) => {
                // Time spent waiting for proof, past one lease, does not count as time in which writes failed.
                let waited =
                    self.uncertain.waiting_since.take().map_or(Duration::ZERO, |since| self.world.now() - since);
                if let Some(since) = &mut self.uncertain.failing_since {
                    *since += waited.saturating_sub(self.settings.lease);
                }
                return Ok(Some(ends));
            }
            Ok(Err(waiting_for)) => waiting_for,
            Err(SendError::Passing(why)) => {
                format!("Waiting for proof of what arrived: {why}. The run goes on by itself")
            }
            Err(error) => return Err(error),
        };
        self.uncertain.waiting_since.get_or_insert(self.world.now());
        self.world.status(Some(waiting_for));
        self.tracker.forgive_stalls(self.world.now());
        self.world.sleep(RETRY).await;
        Ok(None)
    }

    /// The ends that `await_proof` gives, or else a sentence on what is being waited for.
    async fn prove(&mut self) -> Result<Result<Ends, String>, SendError> {
        if let Some(acknowledged) = self.uncertain.acknowledged.clone() {
            let ends = self.world.topic_ends().await?.ends;
            let shows_all = self.plan.targets.iter().all(|topic| ends.reaches(&acknowledged, topic));
            self.uncertain.acknowledged.take_if(|_| !shows_all);
            if shows_all {
                return Ok(Ok(ends));
            }
        }
        if let Some(left) = self.proxy_could_deliver_for() {
            return Ok(Err(format!("Waiting until the proxy can no longer deliver a send late: {} left", span(left))));
        }
        let late =
            |left: Duration| format!("Waiting for late writes to show on the target: {} left", span(left + RETRY * 3));
        self.uncertain.answering.ask(self.world).await?;
        if let Some(left) = self.settings.margin().checked_sub(self.uncertain.answering.time()) {
            return Ok(Err(late(left)));
        }
        let Some(LogEnds { ends, is_trusted }) = self.world.log_ends().await? else { return Ok(Err(NO_PROOF.into())) };
        Ok(match (self.uncertain.last_send + self.settings.replica_lag).checked_sub(self.world.now()) {
            Some(left) if !is_trusted => Err(late(left)),
            _ => Ok(ends),
        })
    }

    /// Closing a socket takes back nothing that a proxy has read from it. A holder that was replaced sends no more, and
    /// so need not wait.
    fn proxy_could_deliver_for(&self) -> Option<Duration> {
        let has_sent = self.uncertain.open_batch_ends.is_some();
        let wait = self.run(|run| run.earlier_proxy_wait.max(run.proxy_wait.filter(|_| has_sent))).ok()??;
        wait.checked_sub(self.world.now().saturating_sub(self.uncertain.last_send))
    }

    /// Tells other operators of a wait for proof that goes on. The ledger forgets it with the batch or the holder.
    pub async fn announce_long_wait(&mut self) -> Result<(), SendError> {
        let is_long = |since| self.world.now() - since > self.settings.margin() + TELL_AFTER;
        if self.uncertain.waiting_since.is_some_and(is_long) && !self.run(|run| run.awaits_proof)? {
            self.record(Event::AwaitingProof).await?;
        }
        Ok(())
    }

    /// A holder that was replaced with a batch open may have delivered some of it late.
    pub async fn audit_open_batch(&mut self) -> Result<(), SendError> {
        let Some(from) = self.uncertain.open_batch_ends.take() else { return Ok(()) };
        let since = self.world.now();
        loop {
            let is_last = self.world.now() - since > self.settings.ride_out;
            let result = match self.await_proof().await? {
                None if !is_last => continue,
                _ => self.audit(&from).await,
            };
            if result.is_ok() || is_last {
                return result;
            }
            self.world.sleep(RETRY).await;
        }
    }

    /// Searches for late records, if a batch of this run was ever recovered from the target.
    pub async fn audit_contested(&mut self) -> Result<(), SendError> {
        match self.run(|run| run.contested.clone())?.or_else(|| self.uncertain.first_recovered_ends.clone()) {
            Some(from) => self.audit(&from).await,
            None => Ok(()),
        }
    }

    /// Looks for records that arrived after the run had moved on, and reports them.
    async fn audit(&mut self, from: &Ends) -> Result<(), SendError> {
        let until = self.world.topic_ends().await?.ends;
        let (mut seen, mut late, mut slots) = (HashSet::new(), Vec::new(), Vec::new());
        let mut take = |arrival: Arrival| match () {
            () if arrival.is_retry => {}
            () if seen.insert(arrival.identity) => slots.extend(arrival.slot.map(|slot| (slot, arrival.origin))),
            () => late.push(arrival.origin),
        };
        self.world.arrivals(from, &until, &mut take).await?;
        let is_news = self.world.run(|run| {
            let given_back = |slot: u32| run.aborted && run.slots.state(slot) == Some(RecordState::Planned);
            slots.retain(|(slot, _)| given_back(*slot));
            !slots.is_empty()
                || late.len() as u64 > run.doubled
                || late.iter().take(LISTED_ORIGINS).any(|origin| !run.doubled_origins.contains(origin))
        });
        let (slots, origins): (Vec<u32>, Vec<String>) = slots.into_iter().unzip();
        late.extend(origins);
        let records = late.len() as u64;
        late.truncate(LISTED_ORIGINS);
        match is_news {
            Some(true) => self.world.append(None, Event::Doubled { records, origins: late, slots }).await,
            _ => Ok(()),
        }
    }
}
