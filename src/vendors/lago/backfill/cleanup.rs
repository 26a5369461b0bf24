//! The duplicate rows that a backfill leaves, and the vendor's command that removes them.

use serde::Serialize;

use crate::record::text::plural;
use crate::replay::{Backfill, Replays};
use crate::runtime::Task;

/// What is left to do after a backfill.
#[derive(Clone, Debug, Serialize)]
pub struct Cleanup {
    /// The expanded rows beyond one for each event and charge. `None` without ClickHouse.
    pub duplicate_rows: Option<u64>,
    pub command: String,
}

impl Cleanup {
    pub fn cannot_count(error: &anyhow::Error) -> String {
        format!("The duplicate rows cannot be counted now: {error:#}")
    }

    pub fn text(&self) -> String {
        let found = match self.duplicate_rows {
            Some(rows) => format!("ClickHouse has {} for this selection now.", plural(rows, "duplicate expanded row")),
            None => "The duplicate expanded rows are not counted, since the profile names no ClickHouse.".into(),
        };
        format!("{found} parkwatch deletes nothing; Lago removes them with:\n  {}", self.command)
    }
}

impl Replays {
    /// `None` for a run that is no backfill or made no expanded record, and on a Lago that lacks the command.
    pub fn cleanup(&self, id: &str) -> Task<Option<Cleanup>> {
        let id = id.to_owned();
        self.task(move |replays, job| {
            let (plan, ignores_flag) = replays.with_run(&id, |run| (run.plan.clone(), run.ended_by_guard.is_some()))?;
            let Some(Backfill { scope, .. }) = &plan.backfill else { return Ok(None) };
            let Some(number) = replays.find_pipeline(&plan) else { return Ok(None) };
            let pipeline = &replays.context.pipelines.get(number);
            let topics = replays.topics(pipeline)?;
            let had_no_expanded_topic = plan.version > 1 && !plan.checked.has(topics.expanded);
            if ignores_flag || had_no_expanded_topic || replays.why_no_partial_pass(pipeline, job)?.is_some() {
                return Ok(None);
            }
            let mut ends = topics.cluster.ends(topics.expanded)?.into_iter();
            if !ends.any(|(partition, end)| end > plan.checked.at(topics.expanded, partition)) {
                return Ok(None);
            }
            job.stage("Counting duplicate rows");
            let found = replays
                .warehouse(pipeline)?
                .map(|warehouse| replays.context.tokio.block_on(warehouse.duplicates(scope)))
                .transpose()?;
            let ids: Vec<String> = found.iter().flatten().map(|(subscription, _)| subscription.clone()).collect();
            let command = topics.format.cleanup_command(&scope.organization, &ids, &scope.codes);
            Ok(Some(Cleanup { duplicate_rows: found.map(|found| found.iter().map(|(_, rows)| rows).sum()), command }))
        })
    }
}
