//! What became of a park, and the counts over a set of parks.

use std::fmt;

use crate::filter::STATES;
use crate::pipeline::{ParkKey, PipelineId};
use crate::record::text::UNKNOWN;
use crate::runtime::prelude::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ParkState {
    Waiting,
    /// A run that has not finished has it.
    Held,
    Replayed,
    Dismissed,
    /// It was sent, and nobody knows what became of it.
    Unknown,
}

impl ParkState {
    pub const ALL: [Self; 5] = [Self::Waiting, Self::Held, Self::Replayed, Self::Dismissed, Self::Unknown];

    pub fn name(self) -> &'static str {
        STATES[self as usize]
    }
}

/// Whether a park in this state may still need a replay. `None` is a state that is not known.
pub(super) fn is_unsettled(state: Option<ParkState>) -> bool {
    !matches!(state, Some(ParkState::Replayed | ParkState::Dismissed))
}

/// The parks that may still need a replay. It reads "15 waiting", or "15 waiting, 170 held".
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Unsettled {
    pub waiting: u64,
    pub held: u64,
    pub unknown: u64,
}

impl Unsettled {
    pub fn total(self) -> u64 {
        self.waiting + self.held + self.unknown
    }

    /// The counts, or "– waiting" where they are not known.
    pub fn describe(counts: Option<Self>) -> String {
        counts.map_or_else(|| format!("{UNKNOWN} waiting"), |counts| counts.to_string())
    }
}

impl fmt::Display for Unsettled {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} waiting", count(self.waiting))?;
        let others = [(self.held, ParkState::Held), (self.unknown, ParkState::Unknown)];
        let mut others = others.into_iter().filter(|(parks, _)| *parks > 0);
        others.try_for_each(|(parks, state)| write!(f, ", {} {}", count(parks), state.name()))
    }
}

impl std::iter::Sum for Unsettled {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default(), |sum, part| Self {
            waiting: sum.waiting + part.waiting,
            held: sum.held + part.held,
            unknown: sum.unknown + part.unknown,
        })
    }
}

/// What the ledger says of parks.
pub trait Standings {
    /// Changes whenever a state may have. `None` while the ledger cannot be read.
    fn revision(&self) -> Option<u64>;

    /// `None` while the ledger cannot be read.
    fn state(&self, pipeline: PipelineId, park: ParkKey) -> Option<ParkState>;
}

#[derive(Clone, Debug, PartialEq)]
pub struct ParkCounts {
    pub count: u64,
    states: [u64; ParkState::ALL.len()],
    pub first: Millis,
    pub last: Millis,
    /// The record timestamp, which retention goes by, of the oldest park that may still need a replay.
    pub oldest_unsettled: Option<Millis>,
}

impl Default for ParkCounts {
    fn default() -> Self {
        Self { count: 0, states: Default::default(), first: Millis::MAX, last: Millis::MIN, oldest_unsettled: None }
    }
}

impl ParkCounts {
    pub(super) fn add(&mut self, failed_at: Millis, timestamp: Millis, state: Option<ParkState>) {
        self.count += 1;
        (self.first, self.last) = (self.first.min(failed_at), self.last.max(failed_at));
        if let Some(state) = state {
            self.states[state as usize] += 1;
        }
        if is_unsettled(state) && timestamp >= 0 {
            self.oldest_unsettled = Some(self.oldest_unsettled.map_or(timestamp, |oldest| oldest.min(timestamp)));
        }
    }

    /// Adds `other`, and its states only if they are still true.
    pub(super) fn merge(&mut self, other: &Self, with_states: bool) {
        self.count += other.count;
        (self.first, self.last) = (self.first.min(other.first), self.last.max(other.last));
        self.oldest_unsettled = self.oldest_unsettled.into_iter().chain(other.oldest_unsettled).min();
        if with_states {
            self.states.iter_mut().zip(other.states).for_each(|(own, more)| *own += more);
        }
    }

    /// How many are in this state. `None` unless the state of every one is known.
    pub fn in_state(&self, state: ParkState) -> Option<u64> {
        (self.states.iter().sum::<u64>() == self.count).then_some(self.states[state as usize])
    }

    pub fn waiting(&self) -> Option<u64> {
        self.in_state(ParkState::Waiting)
    }

    pub fn held(&self) -> Option<u64> {
        self.in_state(ParkState::Held)
    }

    pub fn unsettled(&self) -> Option<Unsettled> {
        Some(Unsettled { waiting: self.waiting()?, held: self.held()?, unknown: self.in_state(ParkState::Unknown)? })
    }
}
