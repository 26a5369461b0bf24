//! The ledger's word on each park, in the index's terms.

use std::cell::OnceCell;

use super::{Dlq, Ledger, Standing, Twins};
use crate::parks::{Decoded, ParkState, Parks, Standings};
use crate::pipeline::{Context, ParkKey};
use crate::runtime::Job;

pub struct ByLedger<'a> {
    ledger: Option<&'a Ledger>,
    version: u64,
    context: &'a Context,
    /// By pipeline. Each is made when it is first needed, by when its reader has learnt its cluster's id.
    topics: Vec<OnceCell<Dlq>>,
}

impl<'a> ByLedger<'a> {
    pub fn new(ledger: Option<&'a Ledger>, version: u64, context: &'a Context) -> Self {
        Self { ledger, version, context, topics: vec![OnceCell::new(); context.config.pipelines.len()] }
    }
}

impl Standings for ByLedger<'_> {
    fn revision(&self) -> Option<u64> {
        self.ledger.map(|_| self.version)
    }

    fn state(&self, pipeline: usize, park: ParkKey) -> Option<ParkState> {
        let (dlq, pipeline) = (&self.topics[pipeline], &self.context.config.pipelines[pipeline]);
        Some(match self.ledger?.standing(dlq.get_or_init(|| self.context.dlq(pipeline)), Twins::of(pipeline), park) {
            Standing::Waiting => ParkState::Waiting,
            Standing::Held(_) => ParkState::Held,
            Standing::Replayed(_) => ParkState::Replayed,
            Standing::Unknown(_) => ParkState::Unknown,
            Standing::Dismissed => ParkState::Dismissed,
        })
    }
}

impl Parks {
    pub fn state(&self, pipeline: usize, park: &Decoded) -> Option<ParkState> {
        self.with_standings(|standings| standings.state(pipeline, park.key()))
    }

    /// Waits for the ledger. One that cannot be read only leaves the states unknown, and shows among the sources.
    pub fn await_ledger(&self, job: &Job) {
        drop(self.0.ledger.sync(job));
    }
}
