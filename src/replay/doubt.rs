//! Sends whose fate is not known: how long to wait before the target can be believed, and the search for late ones.

use std::collections::HashSet;
use std::time::Duration;

use super::guards::{self, span};
use super::holder::{Holder, RETRY};
use super::marks::LISTED_ORIGINS;
use super::{Trouble, World};
use crate::ledger::{Ends, Event, RecordState};

/// How many sends in a row may end in doubt before the run pauses.
const MOST_IN_A_ROW: u32 = 3;

pub(super) struct Doubt {
    /// No record of the batch in flight was handed over later than this.
    pub last_send: Duration,
    /// The ends before a batch of which this process has sent some, and which it has not closed.
    pub exposed: Option<Ends>,
    /// The ends before the first batch that this process had to learn about from the target.
    pub reconciled: Option<Ends>,
    /// Since when the target has answered without a break.
    pub answering_since: Option<Duration>,
    in_a_row: u32,
}

impl Doubt {
    pub fn new(now: Duration, waited_out: Option<Duration>) -> Self {
        // A holder sends only in the first two fifths of its lease.
        let last_send = now.saturating_sub(waited_out.unwrap_or_default() * 3 / 5);
        Self { last_send, exposed: None, reconciled: None, answering_since: None, in_a_row: 0 }
    }
}

impl<W: World> Holder<'_, W> {
    /// Takes the end of a pass that handed something over.
    pub(super) fn after_pass(&mut self, doubt: Option<String>) -> Result<(), Trouble> {
        self.doubt.in_a_row = if doubt.is_some() { self.doubt.in_a_row + 1 } else { 0 };
        let Some(why) = doubt else { return Ok(()) };
        if self.doubt.in_a_row == MOST_IN_A_ROW {
            self.trip = Some(guards::fault(&format!("the target does not acknowledge writes: {why}")));
        }
        let why = format!("a send is in doubt: {why}");
        Err(if self.doubt.in_a_row > MOST_IN_A_ROW * 2 { Trouble::Lasting(why) } else { Trouble::Passing(why) })
    }

    /// Whether a record that is not on the target now never will be. Until then it waits a moment.
    pub(super) async fn is_target_still(&mut self) -> Result<bool, Trouble> {
        // A broker that has only just come back may still be working through requests that were given up for lost.
        let answering_since = self.doubt.answering_since.take();
        let (replicated, now) = (self.world.is_replicated().await?, self.world.now());
        let answered_enough =
            *self.doubt.answering_since.insert(answering_since.unwrap_or(now)) + self.settings.margin();
        let replicated_enough =
            self.doubt.last_send + if replicated { self.settings.replica_lag } else { Duration::ZERO };
        let Some(left) = answered_enough.max(replicated_enough).checked_sub(now) else { return Ok(true) };
        let left = span(left + Duration::from_millis(999));
        self.world.status(Some(format!("Waiting for late writes to show on the target: {left} left")));
        self.world.sleep(RETRY).await;
        Ok(false)
    }

    /// A holder that was replaced with a batch open may have delivered some of it late.
    pub(super) async fn audit_exposed(&mut self) -> Result<(), Trouble> {
        let Some(from) = self.doubt.exposed.take() else { return Ok(()) };
        let since = self.world.now();
        loop {
            let result = match self.is_target_still().await {
                Ok(true) => self.audit(&from).await,
                Ok(false) => continue,
                Err(trouble) => Err(trouble),
            };
            if result.is_ok() || self.world.now() - since > self.settings.replica_lag + self.settings.stall_after * 3 {
                return result;
            }
            self.world.sleep(RETRY).await;
        }
    }

    pub(super) async fn audit_contested(&mut self) -> Result<(), Trouble> {
        match self.run(|run| run.contested.clone())?.or_else(|| self.doubt.reconciled.clone()) {
            Some(from) => self.audit(&from).await,
            None => Ok(()),
        }
    }

    /// Looks for records that arrived after the run had moved on, and reports them.
    async fn audit(&mut self, from: &Ends) -> Result<(), Trouble> {
        let until = self.world.survey().await?.ends;
        let (mut seen, mut late, mut slots) = (HashSet::new(), Vec::new(), Vec::new());
        self.world
            .arrivals(from, &until, &mut |arrival| match seen.insert(arrival.identity) {
                true => slots.extend(arrival.slot.map(|slot| (slot, arrival.origin))),
                false => late.push(arrival.origin),
            })
            .await?;
        let is_news = self.world.run(|run| {
            let given_back = |slot: u32| {
                run.aborted && run.slots.get(slot as usize).is_some_and(|slot| slot.state == RecordState::Planned)
            };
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
