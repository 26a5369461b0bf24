//! What became of a park, and the counts over a set of parks.

use serde::Serialize;

use crate::filter::STATES;
use crate::formats::{Millis, ParkKey};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Waiting,
    /// A run that has not finished has it.
    Held,
    Replayed,
    Dismissed,
    /// It was sent, and nobody knows what became of it.
    Unknown,
}

impl State {
    pub const ALL: [Self; 5] = [Self::Waiting, Self::Held, Self::Replayed, Self::Dismissed, Self::Unknown];

    pub fn name(self) -> &'static str {
        STATES[self as usize]
    }
}

/// What the ledger says of parks.
pub trait Standings {
    /// Changes whenever a state may have. `None` while the ledger cannot be read.
    fn revision(&self) -> Option<u64>;

    /// `None` while the ledger cannot be read.
    fn state(&self, pipeline: usize, park: ParkKey) -> Option<State>;
}

#[derive(Clone, Debug, PartialEq)]
pub struct Tally {
    pub count: u64,
    states: [u64; State::ALL.len()],
    pub first: Millis,
    pub last: Millis,
    /// The record timestamp, which retention goes by, of the oldest park that may still need a replay.
    pub oldest_waiting: Option<Millis>,
}

impl Default for Tally {
    fn default() -> Self {
        Self { count: 0, states: Default::default(), first: Millis::MAX, last: Millis::MIN, oldest_waiting: None }
    }
}

impl Tally {
    pub(super) fn add(&mut self, failed_at: Millis, timestamp: Millis, state: Option<State>) {
        self.count += 1;
        (self.first, self.last) = (self.first.min(failed_at), self.last.max(failed_at));
        if let Some(state) = state {
            self.states[state as usize] += 1;
        }
        if matches!(state, None | Some(State::Waiting)) && timestamp >= 0 {
            self.oldest_waiting = Some(self.oldest_waiting.map_or(timestamp, |oldest| oldest.min(timestamp)));
        }
    }

    /// Adds `other`, and its states only if they are still true.
    pub(super) fn merge(&mut self, other: &Self, with_states: bool) {
        self.count += other.count;
        (self.first, self.last) = (self.first.min(other.first), self.last.max(other.last));
        self.oldest_waiting = self.oldest_waiting.into_iter().chain(other.oldest_waiting).min();
        if with_states {
            self.states.iter_mut().zip(other.states).for_each(|(own, more)| *own += more);
        }
    }

    /// How many are in this state. `None` unless the state of every one is known.
    pub fn in_state(&self, state: State) -> Option<u64> {
        (self.states.iter().sum::<u64>() == self.count).then_some(self.states[state as usize])
    }

    pub fn waiting(&self) -> Option<u64> {
        self.in_state(State::Waiting)
    }
}
