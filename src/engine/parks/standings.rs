//! The ledger's word on each park, in the index's terms.

use std::sync::Arc;

use super::Parks;
use crate::formats::{Identity, Pipeline, Position};
use crate::io::Job;
use crate::ledger::{Ledger, Standing};
use crate::watch::parks::{Decoded, Standings, State};

pub(super) struct ByLedger<'a> {
    pub ledger: Option<&'a Ledger>,
    pub version: u64,
    pub pipelines: &'a [Arc<Pipeline>],
}

impl Standings for ByLedger<'_> {
    fn revision(&self) -> Option<u64> {
        self.ledger.map(|_| self.version)
    }

    fn state(&self, pipeline: usize, position: Position, identity: Identity) -> Option<State> {
        Some(match self.ledger?.standing(&self.pipelines[pipeline], position, Some(identity)) {
            Standing::Waiting => State::Waiting,
            Standing::Held(_) => State::Held,
            Standing::Replayed(_) => State::Replayed,
            Standing::Unknown(_) => State::Unknown,
            Standing::Dismissed => State::Dismissed,
        })
    }
}

impl Parks {
    pub(in crate::engine) fn state(&self, pipeline: usize, park: &Decoded) -> Option<State> {
        self.with_standings(|standings| standings.state(pipeline, park.position, park.identity()))
    }

    /// Waits for the ledger. One that cannot be read only leaves the states unknown, and shows among the sources.
    pub(in crate::engine) fn await_ledger(&self, job: &Job) {
        drop(self.0.ledger.sync(job));
    }
}
