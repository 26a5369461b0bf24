//! Tells a partial record that rightly had no output from one that the processor may have dropped.
//!
//! On a passing error the processor parks an old event, so its silence is evidence. A recent one it drops, and a later
//! batch commits past it. Silence is then doubted if the event had an expanded record before.

use std::collections::{BTreeMap, HashSet};
use std::ops::ControlFlow::Continue;
use std::sync::Arc;

use anyhow::Result;

use super::ClickHouse;
use super::earlier_replays::PER_QUERY;
use super::records::LagoEvent;
use crate::kafka::{Reader, Span};
use crate::pipeline::Pipeline;
use crate::record::Identity;
use crate::replay::{Arrival, BackfillSource, Plan, Replays, RunRecords, Scope};
use crate::runtime::Job;

pub struct DropCheck {
    replays: Replays,
    id: String,
    pipeline: Arc<Pipeline>,
    plan: Arc<Plan>,
    records: RunRecords,
    /// Of the raw topic.
    reader: Option<Reader>,
    /// The run's events that are among the recent expanded records. `None` until it is needed.
    on_topic: Option<HashSet<Identity>>,
}

impl DropCheck {
    pub fn new(replays: &Replays, id: &str, pipeline: &Arc<Pipeline>, plan: &Arc<Plan>) -> Self {
        let records = RunRecords::new(replays, id, pipeline, plan);
        let (replays, id, pipeline, plan) = (replays.clone(), id.to_owned(), pipeline.clone(), plan.clone());
        Self { replays, id, pipeline, plan, records, reader: None, on_topic: None }
    }

    /// Those of these records, all without an output, that may have been dropped.
    pub fn among(&mut self, silent: &[Arrival], job: &Job) -> Result<HashSet<Identity>> {
        let recent = self.recent(silent, job)?;
        if recent.is_empty() {
            return Ok(HashSet::new());
        }
        let stored = self.replays.warehouse(&self.pipeline)?.map(|warehouse| self.in_table(&warehouse, &recent, job));
        let mut had_output = match self.plan.backfill.as_ref().map(|backfill| &backfill.source) {
            Some(BackfillSource::Clickhouse { .. }) => stored.transpose()?.unwrap_or_default(),
            // A run that reads Kafka does not depend on ClickHouse.
            _ => {
                let (mut found, on_topic) = (stored.and_then(Result::ok).unwrap_or_default(), self.on_topic(job)?);
                found.extend(recent.iter().map(|event| event.identity).filter(|event| on_topic.contains(event)));
                found
            }
        };
        let recent: HashSet<Identity> = recent.iter().map(|event| event.identity).collect();
        had_output.retain(|event| recent.contains(event));
        Ok(had_output)
    }

    /// The events that were too recent to be parked when they were sent.
    fn recent(&mut self, silent: &[Arrival], job: &Job) -> Result<Vec<LagoEvent>> {
        let topics = self.replays.topics(&self.pipeline)?;
        let places: HashSet<(i32, i64)> = silent.iter().map(|it| (it.place.partition, it.place.offset)).collect();
        let mut spans = BTreeMap::new();
        for &(partition, offset) in &places {
            let span = spans.entry(partition).or_insert(Span { partition, start: offset, end: offset });
            (span.start, span.end) = (span.start.min(offset), span.end.max(offset + 1));
        }
        let mut reader = self.reader.take().map_or_else(|| Reader::uncommitted(topics.cluster, topics.raw), Ok)?;
        let mut recent = Vec::new();
        reader.scan(&Vec::from_iter(spans.into_values()), job, |record| {
            if places.contains(&(record.partition, record.offset))
                && topics.format.ingested_at(record.body()) > Some(record.timestamp - topics.format.parks_after())
            {
                recent.extend(topics.format.event(record.body()));
            }
            Continue(())
        })?;
        self.reader = Some(reader);
        Ok(recent)
    }

    fn on_topic(&mut self, job: &Job) -> Result<&HashSet<Identity>> {
        if self.on_topic.is_none() {
            let (topics, mut found) = (self.replays.topics(&self.pipeline)?, HashSet::new());
            job.stage(format!("Checking {} for events that now had no output", topics.expanded));
            let since = self.replays.with_run(&self.id, |run| run.planned_at)? - topics.format.parks_after();
            let is_own = |event: &LagoEvent| match &self.plan.backfill {
                Some(backfill) => backfill.scope.holds(event),
                None => self.records.slot_of(event.identity).is_some(),
            };
            topics.read(topics.expanded, &topics.cluster.spans_since(topics.expanded, since)?, job, |event, _| {
                found.extend(is_own(&event).then_some(event.identity))
            })?;
            self.on_topic = Some(found);
        }
        Ok(self.on_topic.get_or_insert_default())
    }

    fn in_table(&self, warehouse: &ClickHouse, events: &[LagoEvent], job: &Job) -> Result<HashSet<Identity>> {
        let mut asks: BTreeMap<(&String, &String), Vec<String>> = BTreeMap::new();
        events.iter().for_each(|it| asks.entry((&it.tenant, &it.code)).or_default().push(it.transaction.clone()));
        let mut found = HashSet::new();
        for ((organization, code), transactions) in asks {
            let scope = Scope { organization: organization.clone(), codes: vec![code.clone()], ..Scope::default() };
            for some in transactions.chunks(PER_QUERY) {
                job.check()?;
                let rows = self.replays.context.tokio.block_on(warehouse.grouped_by(&scope, some))?;
                found.extend(rows.iter().map(|(event, _)| event.identity()));
            }
        }
        Ok(found)
    }
}
