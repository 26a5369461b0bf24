//! The duplicate rows that a backfill leaves, and the vendor's command that removes them.

use crate::replay::{Plan, Scope};
use crate::runtime::prelude::*;
use crate::vendors::lago::processor::Processor;
use crate::vendors::lago::records::cleanup_command;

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

impl Processor {
    /// `None` for a run that made no expanded record, and on a Lago that lacks the command.
    pub fn cleanup(&self, plan: &Plan, scope: &Scope, job: &Job) -> Result<Option<Cleanup>> {
        let had_no_expanded_topic = plan.version > 1 && !plan.checked.has(&self.expanded);
        if had_no_expanded_topic || self.why_no_partial_pass(job)?.is_some() {
            return Ok(None);
        }
        if !self
            .cluster
            .ends(&self.expanded)?
            .into_iter()
            .any(|(partition, end)| end > plan.checked.at(&self.expanded, partition))
        {
            return Ok(None);
        }
        job.stage("Counting duplicate rows");
        let found = self.clickhouse()?.map(|clickhouse| self.wait(clickhouse.duplicates(scope))).transpose()?;
        let ids: Vec<String> = found.iter().flatten().map(|(subscription, _)| subscription.clone()).collect();
        let command = cleanup_command(&scope.organization, &ids, &scope.codes);
        Ok(Some(Cleanup { duplicate_rows: found.map(|found| found.iter().map(|(_, rows)| rows).sum()), command }))
    }
}
