//! How a run's batches and marks move its records from state to state.

use std::ops::Range;
use std::sync::Arc;

use super::RecordState::{self, *};
use super::{Batch, Counts, Cursor, Ends, Mark, Run, Slot};

impl Run {
    /// Which of a backfill's parks a batch has is known only when it ends, so it may be any.
    fn places_in(&self, batch: &Batch) -> Range<u32> {
        match self.plan.backfill {
            Some(_) => 0..self.slots.count(),
            None => batch.from.slot()..batch.to.slot().min(self.slots.count()),
        }
    }

    pub(super) fn open_batch(&mut self, batch: Batch) {
        for place in self.places_in(&batch) {
            if self.plan.backfill.is_none() {
                self.slots.set_state_in_batch(place, InFlight, batch.number);
                self.update_riders(place);
            } else if self.slots.state(place) == Some(Planned) {
                self.slots.set_state_in_batch(place, InFlight, batch.number);
            }
        }
        self.counts.shift(Planned, InFlight, batch.pending);
        self.unsettled.insert(batch.number, batch);
    }

    pub(super) fn close_batch(&mut self, to: Cursor, until: Ends, marks: Vec<Mark>) {
        let Some(mut batch) = self.in_flight().cloned() else { return };
        let in_flight =
            Vec::from_iter(self.places_in(&batch).filter(|place| self.slots.state(*place) == Some(InFlight)));
        in_flight.iter().for_each(|place| self.slots.set_state(*place, Planned));
        self.counts.shift(InFlight, Planned, batch.pending);
        batch.pending = marks.iter().filter(|mark| mark.state == Sent).map(|mark| mark.records).sum();
        self.sent += marks.iter().filter(|it| matches!(it.state, Sent | Copied)).map(|it| it.records).sum::<u64>();
        marks.into_iter().for_each(|mark| self.apply_mark(batch.number, Planned, mark));
        let riding = self.rider_counts[Sent];
        in_flight.into_iter().for_each(|place| self.update_riders(place));
        batch.pending += self.rider_counts[Sent] - riding;
        self.range.iter_mut().for_each(|(_, sent_until)| sent_until.raise_to(&until));
        (self.cursor, batch.to, batch.until) = (to.clone(), to, Some(until));
        self.unsettled.insert(batch.number, batch);
        self.unsettled.retain(|_, batch| batch.pending > 0);
    }

    /// Until a record has been sent, its riders share its state.
    fn update_riders(&mut self, place: u32) {
        let Some(riders) = self.riders.get(&place) else { return };
        let Some(Slot { state, batch, .. }) = self.slots.get(place) else { return };
        for rider in riders {
            self.slots.state(*rider).into_iter().for_each(|was| self.rider_counts.shift(was, state, 1));
            self.slots.set_state_in_batch(*rider, state, batch);
        }
    }

    /// Of these slots, marks those that had settled without a new park as parked again. Gives how many that was.
    pub fn count_late_parks(&mut self, slots: &[u32]) -> u64 {
        let mut late = 0;
        for place in slots {
            let Some(slot) = self.slots.get(*place) else { continue };
            if self.plan.may_park_late(slot.state) {
                let counts = if slot.follower == 0 { &mut self.counts } else { &mut self.rider_counts };
                counts.shift(slot.state, Reparked, 1);
                self.slots.set_state(*place, Reparked);
                self.guarded[Reparked] += u64::from(slot.follower == 0 && slot.batch >= self.guarded_from);
                let why = match self.plan.share_group {
                    true => "its new park came after the run had stopped waiting for one",
                    false => "its new park came after the group had committed past it",
                };
                self.whys.insert(*place, why.into());
                late += 1;
            }
        }
        late
    }

    pub(super) fn apply_outcomes(&mut self, number: u32, marks: Vec<Mark>) {
        if self.unsettled.get(&number).is_none_or(|batch| batch.until.is_none()) {
            return;
        }
        let (before, riders_before) = (self.counts, self.rider_counts);
        marks.into_iter().for_each(|mark| self.apply_mark(number, Sent, mark));
        let pending = |counts: &Counts| {
            counts.iter().filter(|(state, _)| self.plan.is_pending(*state)).map(|(_, n)| n).sum::<u64>()
        };
        let settled = (pending(&before) + pending(&riders_before))
            .saturating_sub(pending(&self.counts) + pending(&self.rider_counts));
        if number >= self.guarded_from {
            self.counts.since(&before).iter().for_each(|(state, count)| self.guarded[state] += count);
        }
        self.unsettled.entry(number).and_modify(|batch| batch.pending = batch.pending.saturating_sub(settled));
        self.unsettled.retain(|_, batch| batch.until.is_none() || batch.pending > 0);
    }

    /// A replay of parks is counted by its slots, and a backfill by what its marks say.
    fn apply_mark(&mut self, batch: u32, from: RecordState, mark: Mark) {
        let why: Option<Arc<str>> = mark.why.as_deref().map(Arc::from);
        let listed = self.slots.count();
        for place in mark.slots.iter().flat_map(|(first, end)| *first..listed.min(*end)) {
            let Some((state, follower)) = self.slots.state_and_follower(place) else { continue };
            if state != from && !(from == Sent && self.plan.is_pending(state)) {
                continue;
            }
            if self.plan.backfill.is_none() {
                let counts = if follower == 0 { &mut self.counts } else { &mut self.rider_counts };
                counts.shift(state, mark.state, 1);
            }
            self.slots.set_state_in_batch(place, mark.state, batch);
            match &why {
                Some(why) => self.whys.insert(place, why.clone()),
                None if self.whys.is_empty() => None,
                None => self.whys.remove(&place),
            };
        }
        if self.plan.backfill.is_some() {
            self.counts.shift(from, mark.state, mark.records);
            if mark.state != Planned && (why.is_some() || !mark.origins.is_empty()) {
                self.exceptions.push(mark);
            }
        }
    }

    /// Takes records that arrived after they were given up for lost.
    pub fn count_doubled(&mut self, records: u64, origins: Vec<String>, slots: &[u32]) {
        self.doubled_origins.extend(origins);
        self.doubled = self.doubled.max(records).max(self.doubled_origins.len() as u64);
        // A park that an aborted run gave back, and then delivered after all, must not be taken for waiting.
        for place in if self.aborted { slots } else { &[] } {
            if self.slots.state(*place) == Some(Planned) {
                self.slots.set_state(*place, Unknown);
                self.counts.shift(Planned, Unknown, 1);
                self.whys.insert(*place, "it arrived late, after being given up for lost".into());
                self.update_riders(*place);
            }
        }
    }
}
