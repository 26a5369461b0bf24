//! Tells a partial record that rightly had no output from one that the processor may have dropped.
//!
//! On a passing error the processor parks an old event, so its silence is evidence. A recent one it drops, and a later
//! batch commits past it. Silence is then doubted if the event had an expanded record before.

use super::processor::{Processor, is_of_run, queries_for};
use super::{ClickHouse, Fields, LagoEvent};
use crate::kafka::Span;
use crate::replay::{Arrival, RunRecords};
use crate::runtime::prelude::*;

/// Twelve hours, and a few minutes for clocks that differ.
const PARKS_AFTER: Millis = (12 * 60 + 5) * 60_000;

/// Whether the processor would have dropped this input on a passing error, and not parked it.
fn is_too_recent_to_park(input: &Record) -> bool {
    Fields::read(input.body()).and_then(|fields| fields.ingested_at()) > Some(input.timestamp - PARKS_AFTER)
}

pub struct DropCheck {
    pub processor: Arc<Processor>,
    /// The run's events that are among the recent expanded records. `None` until it is needed.
    pub on_topic: Option<HashSet<Identity>>,
}

impl DropCheck {
    /// Those of these records, all without an output, that may have been dropped.
    pub fn among(&mut self, run: &RunRecords, silent: &[Arrival], job: &Job) -> Result<HashSet<Identity>> {
        let processor = &self.processor;
        let recent = processor.recent_inputs(silent, job)?;
        let mut identities: HashSet<Identity> = recent.iter().map(|event| event.identity).collect();
        if recent.is_empty() {
            return Ok(identities);
        }
        let stored =
            processor.clickhouse()?.map(|clickhouse| processor.expanded_in(&clickhouse, recent, job)).transpose();
        if run.plan.reads_table() {
            let stored = stored?.unwrap_or_default();
            identities.retain(|event| stored.contains(event));
        } else {
            // A run that reads Kafka does not depend on ClickHouse.
            let stored = stored.unwrap_or_default().unwrap_or_default();
            let on_topic = match &mut self.on_topic {
                Some(found) => found,
                none => none.insert(processor.lately_expanded(run, job)?),
            };
            identities.retain(|event| stored.contains(event) || on_topic.contains(event));
        }
        Ok(identities)
    }
}

impl Processor {
    fn recent_inputs(&self, silent: &[Arrival], job: &Job) -> Result<Vec<LagoEvent>> {
        let places: HashSet<(i32, i64)> = silent.iter().map(|it| (it.place.partition, it.place.offset)).collect();
        let (mut spans, mut recent) = (BTreeMap::new(), Vec::new());
        for &(partition, offset) in &places {
            let span = spans.entry(partition).or_insert(Span { partition, start: offset, end: offset });
            (span.start, span.end) = (span.start.min(offset), span.end.max(offset + 1));
        }
        self.read(&self.raw, &Vec::from_iter(spans.into_values()), job, |event, record| {
            let is_silent = places.contains(&(record.partition, record.offset));
            recent.extend((is_silent && is_too_recent_to_park(record)).then_some(event));
        })?;
        Ok(recent)
    }

    fn lately_expanded(&self, run: &RunRecords, job: &Job) -> Result<HashSet<Identity>> {
        job.stage(format!("Checking {} for events that now had no output", self.expanded));
        let (since, mut found) = (run.with_run(|run| run.planned_at)? - PARKS_AFTER, HashSet::new());
        self.read(&self.expanded, &self.cluster.spans_since(&self.expanded, since)?, job, |event, _| {
            found.extend(is_of_run(&event, run).then_some(event.identity))
        })?;
        Ok(found)
    }

    fn expanded_in(&self, clickhouse: &ClickHouse, events: Vec<LagoEvent>, job: &Job) -> Result<HashSet<Identity>> {
        let mut found = HashSet::new();
        for (scope, transactions) in queries_for(events) {
            job.check()?;
            let rows = self.wait(clickhouse.grouped_by(&scope, &transactions))?;
            found.extend(rows.iter().map(|(event, _)| event.identity()));
        }
        Ok(found)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_event_of_the_last_twelve_hours_may_be_dropped() {
        let value = Some(br#"{"transaction_id":"t","ingested_at":"1970-01-02T00:00:00Z"}"#.into());
        let sent_at =
            |hours: Millis| Record { value: value.clone(), timestamp: hours * 3_600_000, ..Record::default() };
        assert!(is_too_recent_to_park(&sent_at(36)) && !is_too_recent_to_park(&sent_at(37)));
    }
}
