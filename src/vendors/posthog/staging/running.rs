//! The worker and its hooks during a run, on a real cluster.

use super::WorkerStatus;
use super::delivered::has_passed;
use super::rules::WorkerWorld;
use super::worker::Worker;
use crate::kafka::Offsets;
use crate::replay::ledger::dense;
use crate::replay::{
    DoneWhen, HookKind, KafkaWorld, OtherWriters, RunChecks, RunRecords, SendError, SourceItem, withhold,
};
use crate::runtime::hook;
use crate::runtime::prelude::*;

pub struct StagingChecks {
    pub worker: Arc<Worker>,
    /// The worker's commits on the dead-letter topic when this hold began.
    pub commits_at_start: Option<Offsets>,
}

impl RunChecks for StagingChecks {
    fn recheck(&mut self, run: &RunRecords, _: &mut OtherWriters, items: &mut [SourceItem], _: &Job) -> Result<bool> {
        let DoneWhen::Worker { passed: then, .. } = &run.plan.proof else { bail!("this run is not a staged one") };
        let (now, _) = self.worker.passed(&run.plan.dlq, &self.worker.commits_on_dead_letters()?)?;
        run.with_run(|run| {
            withhold(items, "the worker has read it from the dead-letter topic since the plan", |item| {
                let mut parks = item.slot.into_iter().flat_map(|slot| run.parks_of(slot));
                parks.any(|park| has_passed(&now, park) && !has_passed(then, park))
            });
            false
        })
    }
}

impl WorkerWorld for KafkaWorld<StagingChecks> {
    async fn hook(&mut self, kind: HookKind) -> Option<(bool, String)> {
        let (worker, hold) = (&self.checks.worker, &self.run.hold);
        if kind == HookKind::Start {
            self.checks.commits_at_start = worker.commits_on_dead_letters().ok();
        }
        let (hook, context) = (worker.hook(kind).filter(|_| !self.run.overruled.skip_hooks), &worker.replays.context);
        let (Some(hook), Some(permit)) = (hook, &context.permit) else {
            hold.say(format!("Now {}.", worker.steps(kind)));
            return None;
        };
        hold.set_status(Some(format!("Running the {kind} hook")));
        let env = [
            ("PARKWATCH_RUN", hold.id.clone()),
            ("PARKWATCH_STAGING_TOPIC", worker.staging.clone()),
            ("PARKWATCH_WORKER_GROUP", worker.group.clone()),
        ];
        hold.allow_silence(hook.timeout);
        let result = context.tokio.block_on(hook::run(permit, hook, &env));
        hold.set_status(None);
        // What a hook prints may hold a secret, so it is shown here and kept out of the ledger.
        if !result.ok {
            let printed = if result.output.is_empty() { " nothing.".into() } else { format!(":\n{}", result.output) };
            hold.say(format!("The {kind} hook failed ({}). It printed{printed}", result.status));
        }
        Some((result.ok, result.status))
    }

    async fn worker(&mut self) -> WorkerStatus {
        let StagingChecks { worker, commits_at_start } = &mut self.checks;
        let (assigned, commits) =
            (worker.cluster.assigned_topics(&worker.group).ok(), worker.commits_on_dead_letters().ok());
        let moved = commits.as_ref().is_some_and(|now| {
            let then = commits_at_start.get_or_insert_with(|| now.clone());
            now.iter().any(|(partition, commit)| *commit > then.get(partition).copied().unwrap_or(0))
        });
        WorkerStatus {
            passed: commits.as_ref().map(dense).unwrap_or_default(),
            on_dead_letters: moved
                || assigned.as_ref().is_some_and(|topics| topics.contains(&worker.pipeline.dlq_topic)),
            on_staging: assigned.map(|topics| topics.contains(&worker.staging)),
        }
    }

    async fn worker_would_repeat(&mut self) -> Result<Option<String>, SendError> {
        self.with_progress(|world, job| world.checks.worker.would_repeat(job))
    }

    async fn describe_stuck(&mut self) -> String {
        let described = self.checks.worker.describe_stuck(&self.run.hold.job);
        described.unwrap_or_else(|error| format!("The record cannot be read: {error:#}"))
    }
}
