//! The proof for Lago: each event shows on the processor's outputs.

use super::outside::ReprocessWatch;
use super::processor::Processor;
use super::rules::OutputRules;
use super::running::OutputChecks;
use crate::replay::plan::{Candidate, Proposal, Reason};
use crate::replay::sender::Ending;
use crate::replay::{
    DoneWhen, HeldRun, KafkaWorld, OutsideWatch, Proof, SendError, answered, commit_problem, write_problem,
};
use crate::runtime::prelude::*;

impl Proof for Processor {
    fn done_when(&self) -> DoneWhen {
        DoneWhen::Output { enriched: Some(self.enriched.clone()), expanded: None }
    }

    fn problems(&self) -> Result<Vec<String>> {
        let unread = commit_problem(&self.cluster, &self.group, &self.raw)?;
        let denied = write_problem(&self.replays, &self.cluster, &self.raw);
        let unreadable = answered(self.cluster.partitions(&self.enriched))?.err();
        let unreadable =
            unreadable.map(|error| format!("{error}; outcomes are read from it, so check `enriched_topic`"));
        Ok([unread, denied, unreadable].into_iter().flatten().collect())
    }

    fn check_plan(
        &self,
        proposal: &mut Proposal,
        candidates: &mut [Candidate],
        include: &[Reason],
        job: &Job,
    ) -> Result<HashSet<Identity>> {
        self.check_partial_parks(candidates, job)?;
        self.check_earlier_replays(proposal, candidates, job)?;
        self.lead_partial_parks(proposal, candidates, include, job)
    }

    fn other_effects(&self) -> Option<&'static str> {
        Some("ClickHouse stores the raw topic, so each event adds a row to events_raw")
    }

    fn hold(self: Arc<Self>, mut run: HeldRun) -> Result<Ending, SendError> {
        // Version 1 did not watch the enriched topic during a partial backfill, and so could not see a full pass.
        if let DoneWhen::Output { enriched, .. } = &mut Arc::make_mut(&mut run.records.plan).proof {
            enriched.get_or_insert_with(|| self.enriched.clone());
        }
        let checks = OutputChecks::new(self, &run.records);
        KafkaWorld::hold::<OutputRules>(run, checks)
    }

    fn watch_outside(self: Arc<Self>) -> Option<OutsideWatch> {
        let mut watch = ReprocessWatch::default();
        Some(Box::new(move || watch.round(&self)))
    }
}
