//! Whether a park still waits for its replay.

use super::RecordState::{Confirmed, Consumed, Reparked, Unknown, Valueless};
use super::{Ledger, RecordState, Run, Slot};
use crate::formats::{Identity, Pipeline, Position};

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

impl Standing {
    pub fn is_waiting(self) -> bool {
        self == Self::Waiting
    }
}

impl Ledger {
    pub fn standing(&self, pipeline: &Pipeline, park: Position, identity: Option<Identity>) -> Standing {
        self.standing_in(&pipeline.dlq_topic, park, identity, !pipeline.format.parks_again_as_itself())
    }

    /// With `by_identity`, a replay also covers the parks of its event that it did not list.
    pub(crate) fn standing_in(
        &self,
        dlq_topic: &str,
        park: Position,
        identity: Option<Identity>,
        by_identity: bool,
    ) -> Standing {
        let mut unknown = None;
        for (run, (number, place), slot) in identity.into_iter().flat_map(|identity| self.listings(dlq_topic, identity))
        {
            let listed = || run.parks_of(place).any(|listed| *listed == park);
            match slot.state {
                state if run.holds(state) => return Standing::Held(number),
                Confirmed | Consumed | Valueless if by_identity || listed() => return Standing::Replayed(number),
                Reparked if listed() => return Standing::Replayed(number),
                Unknown if by_identity || listed() => unknown = unknown.or(Some(number)),
                _ => {}
            }
        }
        match self.dismissed.get(dlq_topic).is_some_and(|parks| parks.contains_key(&park)) {
            true => Standing::Dismissed,
            false => unknown.map_or(Standing::Waiting, Standing::Unknown),
        }
    }

    /// The runs that listed an event, latest first, and what became of it in each.
    pub fn history(&self, pipeline: &Pipeline, identity: Identity) -> Vec<(&Run, RecordState)> {
        self.listings(&pipeline.dlq_topic, identity).map(|(run, _, slot)| (run, slot.state)).collect()
    }

    /// Each run that lists an event, latest first, with the places of the run and of the slot.
    pub(super) fn listings(
        &self,
        dlq_topic: &str,
        identity: Identity,
    ) -> impl Iterator<Item = (&Run, (usize, u32), &Slot)> {
        let at = |(run, place): (u32, u32)| {
            let found = self.runs.get(run as usize)?;
            Some((found, (run as usize, place), found.slots.get(place as usize)?))
        };
        let latest = self.latest.get(&identity).copied().and_then(at);
        std::iter::successors(latest, move |(.., slot)| at(slot.previous?))
            .filter(move |(run, ..)| run.plan.dlq_topic == dlq_topic)
    }
}
