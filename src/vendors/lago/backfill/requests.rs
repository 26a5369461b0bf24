//! What the screen and the command line ask about backfills. A backfill then runs as any replay does.

use super::{BackfillRequest, Cleanup};
use crate::replay::ReplayContext;
use crate::replay::plan::{Choices, Proposal};
use crate::runtime::prelude::*;
use crate::vendors::lago::clickhouse::ClickHouseSettings;
use crate::vendors::lago::processor::Processor;

#[derive(Clone)]
pub struct Backfills {
    pub replays: ReplayContext,
    /// By the pipeline's name.
    pub clickhouse: BTreeMap<String, ClickHouseSettings>,
}

impl Backfills {
    pub fn propose(&self, request: BackfillRequest, choices: Choices) -> Task<Proposal> {
        let Self { replays, clickhouse } = self.clone();
        self.replays.context.task(move |job| {
            let processor = Processor::new(&replays, replays.context.pipelines.get(request.pipeline), &clickhouse)?;
            Arc::new(processor).plan_backfill(&request, &choices, job)
        })
    }

    /// `None` for a run that is no backfill, or that a processor which ignores `reprocess` has ended.
    pub fn cleanup(&self, id: &str) -> Task<Option<Cleanup>> {
        let (Self { replays, clickhouse }, id) = (self.clone(), id.to_owned());
        self.replays.context.task(move |job| {
            let (plan, ignores_flag) = replays.with_run(&id, |run| (run.plan.clone(), run.ended_by_guard.is_some()))?;
            let Some(backfill) = plan.backfill.as_ref().filter(|_| !ignores_flag) else { return Ok(None) };
            let Some(pipeline) = replays.find_pipeline(&plan) else { return Ok(None) };
            Processor::new(&replays, pipeline, &clickhouse)?.cleanup(&plan, &backfill.scope, job)
        })
    }
}
