//! What the screen and the command line ask about a backfill: its plan, and the duplicate rows that it left.

use super::BackfillRequest;
use crate::replay::plan::{Choices, Proposal};
use crate::replay::{Plan, ReplayContext, Scope};
use crate::runtime::prelude::*;
use crate::vendors::lago::{ClickHouseSettings, Processor};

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
            Arc::new(processor).propose(&request, &choices, job)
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
    fn cleanup(&self, plan: &Plan, scope: &Scope, job: &Job) -> Result<Option<Cleanup>> {
        let had_no_expanded_topic = plan.version > 1 && !plan.checked.has(&self.expanded);
        if had_no_expanded_topic || self.why_no_partial_pass(job)?.is_some() {
            return Ok(None);
        }
        let ends = self.cluster.ends(&self.expanded)?;
        if ends.into_iter().all(|(partition, end)| end <= plan.checked.at(&self.expanded, partition)) {
            return Ok(None);
        }
        job.stage("Counting duplicate rows");
        let found = self.clickhouse()?.map(|clickhouse| self.wait(clickhouse.duplicates(scope))).transpose()?;
        let ids: Vec<String> = found.iter().flatten().map(|(subscription, _)| subscription.clone()).collect();
        let command = cleanup_command(&scope.organization, &ids, &scope.codes);
        Ok(Some(Cleanup { duplicate_rows: found.map(|found| found.iter().map(|(_, rows)| rows).sum()), command }))
    }
}

/// The command that removes the duplicate rows that a backfill leaves. An empty list means all.
fn cleanup_command(organization: &str, subscription_ids: &[String], codes: &[String]) -> String {
    let values = [
        ("ORGANIZATION_ID", organization.to_owned()),
        ("SUBSCRIPTION_IDS", subscription_ids.join(",")),
        ("BM_CODES", codes.join(",")),
    ];
    let assign = |(name, value): &(&str, String)| {
        format!("{name}={} ", shlex::try_quote(&value.replace('\0', "")).unwrap_or_default())
    };
    let variables: String = values.iter().filter(|(_, value)| !value.is_empty()).map(assign).collect();
    variables + "DRY_RUN=false bundle exec rake events:deduplicate_enriched_expanded"
}
