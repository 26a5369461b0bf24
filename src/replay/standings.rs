//! The ledger's word on each park, in the terms of the park index.

use std::cell::OnceCell;

use super::ledger::{Standing, Twins};
use super::{ClusterName, Dlq, Ledger, SharedLedger};
use crate::parks::{ParkState, Standings, StandingsSource};
use crate::pipeline::{Context, ParkKey, Pipeline, PipelineId};
use crate::runtime::prelude::*;

pub struct LedgerStandings {
    pub context: Arc<Context>,
    pub ledger: SharedLedger,
}

impl StandingsSource for LedgerStandings {
    fn version(&self) -> u64 {
        self.ledger.version()
    }

    fn lend(&self, work: &mut dyn FnMut(&dyn Standings)) {
        self.ledger.read(|ledger| {
            let topics = vec![OnceCell::new(); self.context.pipelines.all().len()];
            work(&ByLedger { ledger, version: self.ledger.version(), context: &self.context, topics })
        })
    }

    fn catch_up(&self, job: &Job) {
        drop(self.ledger.sync(job));
    }
}

struct ByLedger<'a> {
    ledger: Option<&'a Ledger>,
    version: u64,
    context: &'a Context,
    /// By pipeline. Each is made when it is first needed, by when its reader has learnt its cluster's id.
    topics: Vec<OnceCell<(Dlq, Twins)>>,
}

impl Standings for ByLedger<'_> {
    fn revision(&self) -> Option<u64> {
        self.ledger.map(|_| self.version)
    }

    fn state(&self, pipeline: PipelineId, park: ParkKey) -> Option<ParkState> {
        let describe = || {
            let pipeline = self.context.pipelines.get(pipeline);
            (dlq_of(self.context, &pipeline), Twins::of(&pipeline))
        };
        // A pipeline that was added a moment ago has no place here yet.
        let spare = OnceCell::new();
        let (dlq, twins) = self.topics.get(pipeline.0).unwrap_or(&spare).get_or_init(describe);
        Some(match self.ledger?.standing(dlq, *twins, park) {
            Standing::Waiting => ParkState::Waiting,
            Standing::Held(_) => ParkState::Held,
            Standing::Replayed(_) => ParkState::Replayed,
            Standing::Unknown(_) => ParkState::Unknown,
            Standing::Dismissed => ParkState::Dismissed,
        })
    }
}

/// A pipeline's dead-letter topic as the ledger names it, by what is known of its cluster without asking.
pub fn dlq_of(context: &Context, pipeline: &Pipeline) -> Dlq {
    let name = &pipeline.dlq_cluster;
    let cluster = ClusterName { name: name.clone(), id: context.clusters.known_id(name) };
    Dlq { topic: pipeline.dlq_topic.clone(), cluster: Some(cluster) }
}
