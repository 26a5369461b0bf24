//! What has become of a record in a run, how many are in each state, and what that means for a park.

use std::ops::{Index, IndexMut};

use serde::{Deserialize, Serialize};
use strum::{IntoStaticStr, VariantArray};

use crate::pipeline::Pipeline;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
#[derive(IntoStaticStr, VariantArray)]
#[strum(serialize_all = "lowercase")]
pub enum RecordState {
    /// Not sent yet
    #[strum(serialize = "not sent")]
    #[value(alias = "not-sent")]
    Planned,
    /// In the batch that is being sent
    #[strum(serialize = "in flight")]
    #[value(alias = "in_flight")]
    InFlight,
    /// Acknowledged by the broker
    Sent,
    /// The consumer's group committed past it
    Consumed,
    /// Processed this time
    Confirmed,
    /// Parked again
    #[strum(serialize = "re-parked")]
    #[value(alias = "re-parked")]
    Reparked,
    /// Consumed, with no output and no park
    #[strum(serialize = "no output")]
    #[value(alias = "no_output")]
    NoOutput,
    /// Consumed, and it asked only for outputs that it may rightly lack
    #[strum(serialize = "no output due")]
    #[value(aliases = ["nothing_due", "no-output-due"])]
    NothingDue,
    /// Came out without the value that it needed
    #[strum(serialize = "no value")]
    #[value(alias = "no-value")]
    Valueless,
    /// What became of it cannot be learnt
    Unknown,
    /// Could not be sent
    Failed,
    /// Sent as a copy, so its park keeps waiting
    Copied,
}

impl RecordState {
    pub const ALL: &[Self] = Self::VARIANTS;

    pub fn label(self) -> &'static str {
        self.into()
    }
}

/// Where a run is named, it is by its place in `Ledger::runs`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    Waiting,
    /// An unfinished run has its event.
    Held(usize),
    /// If its event parked again, the new park is the one that waits.
    Replayed(usize),
    /// It may have been replayed. The operator decides.
    Unknown(usize),
    Dismissed,
}

/// What the replay of an event means for a park of that event which the run did not list.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Twins {
    /// Nothing: an event that fails again keeps its identity, so the park may be that new failure.
    Separate,
    /// The replay reached only the recipients that it was sent for.
    ByRecipient,
    /// Every group got the record, but the run followed only the recipients that it was sent for.
    Broadcast,
}

impl Twins {
    pub fn of(pipeline: &Pipeline) -> Self {
        match () {
            () if pipeline.format.parks_again_as_itself() => Self::Separate,
            () if pipeline.replays_to_origin() => Self::Broadcast,
            () => Self::ByRecipient,
        }
    }
}

/// How many records are in each state.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts([u64; RecordState::ALL.len()]);

impl Counts {
    /// Moves records between states. A backfill may find more than it planned, so a state never goes below zero.
    pub(super) fn shift(&mut self, from: RecordState, to: RecordState, count: u64) {
        self[from] = self[from].saturating_sub(count);
        self[to] = self[to].saturating_add(count);
    }

    /// The states that have records.
    pub fn iter(&self) -> impl Iterator<Item = (RecordState, u64)> {
        RecordState::ALL.iter().copied().zip(self.0).filter(|(_, count)| *count > 0)
    }

    pub fn of(&self, states: &[RecordState]) -> u64 {
        states.iter().fold(0, |sum, state| sum.saturating_add(self[*state]))
    }

    /// What each state has gained since `earlier`.
    pub fn since(&self, earlier: &Self) -> Self {
        Self(std::array::from_fn(|i| self.0[i].saturating_sub(earlier.0[i])))
    }
}

impl Index<RecordState> for Counts {
    type Output = u64;

    fn index(&self, state: RecordState) -> &u64 {
        &self.0[state as usize]
    }
}

impl IndexMut<RecordState> for Counts {
    fn index_mut(&mut self, state: RecordState) -> &mut u64 {
        &mut self.0[state as usize]
    }
}

impl Serialize for Counts {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(RecordState::ALL.iter().copied().zip(self.0))
    }
}

#[test]
fn the_command_line_takes_a_state_as_json_and_the_screen_spell_it() {
    for state in RecordState::ALL {
        for name in [serde_json::json!(state).as_str().unwrap(), &state.label().replace(' ', "-")] {
            assert_eq!(clap::ValueEnum::from_str(name, false), Ok(*state), "{name}");
        }
    }
}
