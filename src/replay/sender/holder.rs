//! The holder's loop. Each step starts from the ledger, so a failed step is recovered from as a crash is.

use std::time::Duration;

use super::guards::{self, GuardPause};
use super::state::RETRY;
use super::{Ending, Holder, Purpose, RunRules, SendError, World};
use crate::replay::RecordState::Planned;
use crate::replay::ledger::Slot;
use crate::replay::{Counts, Event, Guard, Run};

const IDLE: Duration = Duration::from_millis(20);
const POLL_EVERY: Duration = Duration::from_millis(200);
/// While records are being sent, asking for commits may take this part of the time.
const POLL_SHARE: u32 = 8;
const MEMBERS_EVERY: Duration = Duration::from_secs(3);
/// How often a change in the outcomes of a batch that has not settled is written.
const RECORD_EVERY: Duration = Duration::from_secs(1);
/// How long a holder follows what it sent before it lets go.
const FOLLOW_WHEN_QUITTING: Duration = Duration::from_millis(500);
const FOLLOW_WHEN_HALTED: Duration = Duration::from_secs(3);
/// The most records that may be sent and not settled.
const MAX_PENDING: usize = 200_000;
const LARGEST_BATCH: usize = 5000;

impl<W: World, R: RunRules<W>> Holder<'_, W, R> {
    pub async fn work(mut self) -> Result<Ending, SendError> {
        let mut failing_since = None;
        loop {
            let began = self.world.now();
            let why = match self.step().await {
                Ok(true) => return Ok(Ending::AtRest),
                Ok(false) => {
                    failing_since.take().inspect(|_| self.world.status(None));
                    continue;
                }
                Err(SendError::Deposed) => {
                    self.audit_open_batch().await?;
                    // A release whose acknowledgement was lost looks the same from here.
                    let let_go =
                        self.world.run(|run| run.holder.is_none() && (self.halted_at.is_some() || run.finished));
                    return Ok(if let_go == Some(true) { Ending::AtRest } else { Ending::Deposed });
                }
                Err(error @ SendError::Lasting(_)) if self.faulted => return Err(error),
                Err(SendError::Lasting(why)) => why,
                Err(SendError::Passing(why) | SendError::Missing(why)) => {
                    let failing = self.world.now() - *failing_since.get_or_insert(began);
                    let patience =
                        if self.world.is_leaving() { Duration::from_secs(1) } else { self.settings.ride_out };
                    if self.faulted && failing > patience + patience.min(self.settings.stall_after) {
                        return Err(SendError::Passing(why));
                    }
                    self.world.status(Some(format!("Trying again: {why}")));
                    self.tracker.forgive_stalls(self.world.now());
                    self.world.sleep(RETRY).await;
                    if self.faulted || failing <= patience {
                        continue;
                    }
                    why
                }
            };
            (self.faulted, self.pause_due) = (true, (!self.world.is_leaving()).then(|| guards::fault(&why)));
        }
    }

    /// True once the claim has been given up.
    async fn step(&mut self) -> Result<bool, SendError> {
        self.run(|_| ())?;
        self.renew().await?;
        if let Some(GuardPause { guard, why }) = self.pause_due.clone() {
            self.record(Event::Paused { guard: Some(guard), why }).await?;
            (self.pause_due, self.pause_to_lift) = (None, None);
        }
        if self.world.is_leaving() && !self.is_halted()? {
            self.record(Event::Paused { guard: None, why: "its holder quit".into() }).await?;
        }
        if !self.faulted {
            if self.recover().await? {
                return Ok(false);
            }
            self.follow(false).await?;
        }
        if let (Some(pause), Purpose::Run { skip_canary }, false) =
            (self.pause_to_lift, self.purpose, self.world.is_leaving())
        {
            self.record(Event::Resumed { pause, skip_canary }).await?;
            self.pause_to_lift = None;
        }
        if self.is_halted()? || self.purpose == Purpose::Settle {
            return self.wind_down().await;
        }
        R::before_sending(self).await?;
        self.check_guards().await?;
        if self.pause_due.is_some() {
            return Ok(false);
        }
        self.advance().await
    }

    /// Sends the next batch, waits, judges the canary or finishes. True once the claim has been given up.
    async fn advance(&mut self) -> Result<bool, SendError> {
        let (cursor, canary_sent) =
            self.run(|run| (run.cursor.clone(), run.canary.map(|(_, before)| run.sent - before)))?;
        let canary_left = canary_sent.map(|sent| u64::from(self.plan.canary).saturating_sub(sent) as usize);
        let size = self.batch_size()?.min(canary_left.unwrap_or(usize::MAX));
        let mut items = if size > 0 { self.world.load(&cursor, None, size).await? } else { Vec::new() };
        if !items.is_empty() && items.iter().all(|item| item.load.is_err()) {
            // Records that are gone can be thousands, and are put on record together.
            items = self.world.load(&cursor, None, LARGEST_BATCH).await?;
            items.truncate(items.iter().position(|item| item.load.is_ok()).unwrap_or(items.len()));
        }
        let may_send = !items.is_empty() && R::limit_batch(self, &mut items).await?;
        let was_held_back = std::mem::replace(&mut self.held_back, !may_send);
        if self.held_back {
            self.pace.hold_back();
        }
        if may_send {
            if canary_left.is_some() {
                R::on_canary(self, Some(&items)).await;
            }
            self.send_batch(&mut items).await?;
        } else if self.tracker.is_waiting() || (size == 0 && canary_left != Some(0)) {
            // The commits that first hold a run back can be old, so the next step may ask for new ones at once.
            self.world.sleep(if was_held_back { IDLE } else { Duration::ZERO }).await;
        } else if canary_sent.is_some_and(|sent| sent > 0) {
            let (failure, review) = self.run(|run| {
                let review = |canary: &Counts| R::review(&run.plan, canary, self.settings);
                (guards::canary(run, R::VALUELESS_ADVICE), guards::review(run, review))
            })?;
            R::on_canary(self, None).await;
            // The pause comes first, so that a crash between the two cannot skip the review.
            if let Some(GuardPause { guard, why }) = review.filter(|_| failure.is_none()) {
                self.record(Event::Paused { guard: Some(guard), why }).await?;
            }
            self.record(Event::Canary { passed: failure.is_none() }).await?;
            self.pause_due = failure;
        } else if !self.tracker.is_empty() {
            self.check_riders().await;
            self.world.sleep(IDLE).await;
        } else {
            return self.finish().await;
        }
        Ok(false)
    }

    /// How many records may go now. A backfill's batches are long, which keeps its share of the ledger small.
    fn batch_size(&self) -> Result<usize, SendError> {
        let (rate, is_last) = self.run(|run| (run.rate as usize, run.counts[Planned] == 0))?;
        let (unconsumed, pending) = (self.tracker.unconsumed(0) as u64, self.tracker.pending());
        let most = R::ONE_BATCH_OF.unwrap_or((self.settings.max_lag as usize / 2).clamp(1, LARGEST_BATCH));
        let held_back = self.tracker.is_catching_up()
            || pending > MAX_PENDING
            || (R::ONE_BATCH_OF.is_some() && unconsumed > 0)
            || unconsumed > self.tracker.consumer.window(self.settings.max_lag)
            || self.tracker.consumer.lagging().is_some()
            || self.tracker.unread_for(self.world.now()) > self.settings.stall_after;
        let seconds = if self.plan.backfill.is_some() { 5.0 } else { self.pace.batch_time().as_secs_f64() };
        Ok(match (rate as f64 * seconds) as usize {
            _ if held_back && !is_last => 0,
            0 => most,
            size => size.min(most),
        })
    }

    /// Learns what became of sent records, and writes it down. `at_once` skips the throttles.
    pub async fn follow(&mut self, at_once: bool) -> Result<(), SendError> {
        let (rate, was_stuck) = self.run(|run| {
            let earlier_pause = run.pause.as_ref().filter(|pause| pause.offset < self.claim);
            (run.rate, earlier_pause.is_some_and(|pause| pause.guard == Some(Guard::WorkerStuck)))
        })?;
        // A fast run that is held back asks often, since the answer is what lets it go on.
        let every = if self.held_back && !(1..=2000).contains(&rate) { IDLE } else { POLL_EVERY };
        let every = if self.held_back { every } else { every.max(self.poll_time * POLL_SHARE).min(RECORD_EVERY * 2) };
        if self.tracker.has_begun && (at_once || self.polled_at.is_none_or(|at| self.world.now() - at >= every)) {
            // The commits come first: every output of a consumed record then lies below the ends.
            let (asked, commits) = (self.world.now(), self.world.commits().await?);
            let topics = self.world.topic_ends().await?;
            self.tracker.observe(&commits, &topics, self.world.now(), was_stuck && self.polled_at.is_none());
            self.polled_at = Some(self.world.now());
            self.poll_time = (self.poll_time + (self.world.now() - asked)) / 2;
        }
        if self.tracker.has_begun {
            let (from, tracker) = (self.tracker.rewind.clone(), &mut self.tracker);
            let positions = self.world.watch(from.as_ref(), &mut |event| tracker.see(event)).await?;
            self.tracker.settle(&positions, self.world.now(), self.settings.settle_within, R::verdict);
        }
        R::after_reading(self).await?;
        let due = at_once || self.world.now() - self.recorded >= RECORD_EVERY;
        for (batch, marks) in self.tracker.changes(due) {
            self.record(Event::Outcomes { batch, marks }).await?;
            self.tracker.recorded(batch);
            self.recorded = self.world.now();
        }
        self.record_late_parks().await
    }

    /// A consumer may commit first and park later, by when the record has settled as processed.
    async fn record_late_parks(&mut self) -> Result<(), SendError> {
        let (mut pending, mut slots, parked) = (Vec::new(), Vec::new(), self.tracker.parked.clone());
        self.run(|run| {
            for (sent, follower) in parked {
                let Some(Slot { place, state, .. }) = run.slot_for(sent, follower) else { continue };
                match state {
                    state if run.holds(state) => pending.push((sent, follower)),
                    state if run.plan.may_park_late(state) => slots.push(place),
                    _ => {}
                }
            }
        })?;
        if !slots.is_empty() {
            self.record(Event::ParkedLate { slots }).await?;
        }
        self.tracker.parked = pending;
        Ok(())
    }

    pub async fn check_guards(&mut self) -> Result<(), SendError> {
        let has_consumer = self.tracker.has_begun && !self.plan.is_copy();
        if has_consumer && self.members_counted_at.is_none_or(|at| self.world.now() - at >= MEMBERS_EVERY) {
            let members = self.world.members(self.plan.reader()).await;
            self.members_counted_at = Some(self.world.now());
            self.tracker.consumer.count_members(members, self.world.now());
        }
        if self.pause_due.is_none() {
            self.pause_due =
                self.run(|run| guards::outcomes(run, &self.tracker, self.settings, R::VALUELESS_ADVICE))?;
        }
        if self.pause_due.is_none() {
            self.pause_due = R::check_consumer(self).await?;
        }
        Ok(())
    }

    /// Another group's parks ride on the run, and keep it from ending while that group does not read their records.
    async fn check_riders(&mut self) {
        for (number, follower) in (0..).zip(self.plan.followers()) {
            let stalled = self.tracker.stalled_for(number, self.world.now());
            let is_stopped = stalled > self.settings.longest_stall()
                || (stalled > self.settings.stall_after && self.world.members(&follower.group).await == Some(0));
            if is_stopped {
                self.pause_due =
                    Some(guards::stalled_rider(&self.plan, &follower.group, self.tracker.unconsumed(number), stalled));
            } else if stalled > self.settings.stall_after {
                self.world.sleep(RETRY).await;
            }
        }
    }

    /// Follows what was sent for a little longer, and then releases a run that is paused or aborted.
    async fn wind_down(&mut self) -> Result<bool, SendError> {
        R::before_release(self).await?;
        let follow_for = match () {
            () if self.faulted => Duration::ZERO,
            () if self.world.is_leaving() => FOLLOW_WHEN_QUITTING,
            () if self.only_following && self.plan.has_outputs() => self.settings.settle_within + FOLLOW_WHEN_HALTED,
            () => FOLLOW_WHEN_HALTED,
        };
        let now = self.world.now();
        if !self.tracker.is_empty() && now - *self.halted_at.get_or_insert(now) < follow_for {
            self.world.status(Some("Following the records that were sent".into()));
            self.world.sleep(IDLE).await;
            return Ok(false);
        }
        if !self.faulted {
            self.follow(true).await?;
            if self.run(|run| run.aborted)? {
                self.audit_contested().await?;
                if self.run(Run::needs_audit)? {
                    self.record(Event::Audited).await?;
                }
            }
        }
        self.let_go(Event::Released).await
    }

    async fn finish(&mut self) -> Result<bool, SendError> {
        R::before_release(self).await?;
        if self.pause_due.is_some() {
            return Ok(false);
        }
        self.audit_contested().await?;
        self.let_go(Event::Finished).await
    }

    async fn let_go(&mut self, event: Event) -> Result<bool, SendError> {
        match self.record(event).await {
            Err(SendError::Deposed) => Ok(true),
            result => result.map(|()| false),
        }
    }
}
