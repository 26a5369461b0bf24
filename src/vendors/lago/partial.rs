//! What the cluster shows about partial passes: whether the processor can make one, and on which events it would show.

use std::ops::ControlFlow::{Break, Continue};

use super::backfill::CanaryChoice;
use super::records::{LagoEvent, harmless_form, member, read_event};
use super::{Processor, WhichRows};
use crate::kafka::{Fault, Span};
use crate::replay::plan::{Candidate, Proposal, Reason};
use crate::replay::{DoneWhen, Scope};
use crate::runtime::prelude::*;

pub const PROBE: &str = "events with `reprocess` go one at a time, until one shows that this Lago honours the flag. If \
                         one is enriched again instead, the run ends. They are marked as post-processed by Lago's API, so \
                         that such a repeat bills nothing";

/// How many of a topic's newest offsets show whether it is still written.
const NEWEST: i64 = 5000;
/// How many outputs are read in search of some events' own.
const SEARCHED: u32 = 200_000;
/// How many events that had an expanded record are plenty to choose a canary from.
const PLENTY: usize = 200;
/// How far the timestamps of an input and its outputs may be apart.
const SLACK: Millis = 60_000;
const HOUR: Millis = 3_600_000;

/// An output, and when it was written.
type TimedOutput = (Millis, LagoEvent);

/// Whether the processor goes on enriching events that had charges, and no longer expands them. `was_written` says
/// whether the expanded topic ever had a record.
fn has_stopped_expanding(expanded: &[TimedOutput], was_written: bool, enriched: &[TimedOutput], now: Millis) -> bool {
    let Some(last) = expanded.iter().map(|(at, _)| *at).max() else {
        return was_written && enriched.iter().any(|(at, _)| now - at < HOUR);
    };
    fn charge(event: &LagoEvent) -> [&str; 3] {
        [&event.tenant, &event.subscription, &event.code]
    }
    let charged: HashSet<_> = expanded.iter().map(|(_, event)| charge(event)).collect();
    let was_expanded: HashSet<_> = expanded.iter().map(|(_, event)| event.identity).collect();
    let mut since = enriched.iter().filter(|(at, _)| *at > last + SLACK);
    since.any(|(_, event)| charged.contains(&charge(event)) && !was_expanded.contains(&event.identity))
}

impl Processor {
    fn newest(&self, topic: &str, spans: &[Span], job: &Job) -> Result<Vec<TimedOutput>> {
        let share = (NEWEST / spans.len().max(1) as i64).max(10);
        let ends: Vec<_> = spans.iter().map(|span| Span { start: span.start.max(span.end - share), ..*span }).collect();
        let mut found = Vec::new();
        self.read(topic, &ends, job, |event, record| found.push((record.timestamp, event)))?;
        Ok(found)
    }

    /// Reads outputs from `since`, until `take` has enough or the search has gone far.
    fn search(
        &self,
        topic: &str,
        since: Millis,
        job: &Job,
        mut take: impl FnMut(LagoEvent, &Record) -> bool,
    ) -> Result<()> {
        let mut left = SEARCHED;
        self.read_while(topic, &self.cluster.spans_since(topic, since)?, job, |event, record| {
            left -= 1;
            if event.is_some_and(|event| take(event, record)) || left == 0 { Break(()) } else { Continue(()) }
        })
    }

    /// The sign, if there is one, that this is the Lago that has neither expanded records nor `reprocess`.
    pub fn why_no_partial_pass(&self, job: &Job) -> Result<Option<String>> {
        job.stage(format!("Checking that {} is still written", self.expanded));
        let sign = match self.cluster.spans(&self.expanded) {
            Err(error) if error.fault == Fault::Missing => {
                format!("there is no topic {} (the profile's `expanded_topic`)", self.expanded)
            }
            Err(error) => return Err(error.into()),
            Ok(_) if self.lacks_expanded_table()? => {
                "ClickHouse has no expanded table (the profile's `expanded_table`)".into()
            }
            Ok(spans) => {
                let expanded = self.newest(&self.expanded, &spans, job)?;
                let enriched = self.newest(&self.enriched, &self.cluster.spans(&self.enriched)?, job)?;
                if !has_stopped_expanding(&expanded, spans.iter().any(|span| span.end > 0), &enriched, now()) {
                    return Ok(None);
                }
                let last = expanded.iter().map(|(at, _)| *at).max().map(|at| format!(" since {}", text::time(at)));
                format!("events are enriched, but {} has got none of them{}", self.expanded, last.unwrap_or_default())
            }
        };
        Ok(Some(format!(
            "{sign}, so this Lago has dropped expanded records and `reprocess`, and would give a flagged event a full \
             pass and bill it again"
        )))
    }

    /// Objects to parks that ask for a partial pass, where the processor is seen to make none.
    pub fn check_partial_parks(&self, candidates: &mut [Candidate], job: &Job) -> Result<()> {
        let mut partial: Vec<_> = candidates.iter_mut().filter(|candidate| candidate.partial).collect();
        if let Some(why) = partial.first().map(|_| self.why_no_partial_pass(job)).transpose()?.flatten() {
            let why: Arc<str> = format!("they ask for a partial pass, but {why}").into();
            partial.iter_mut().for_each(|candidate| candidate.object(Reason::NoPartialPass, why.clone()));
        }
        Ok(())
    }

    /// Readies a plan for the partial parks that it sends, if any. Gives those of them that should lead.
    pub fn lead_partial_parks(
        &self,
        proposal: &mut Proposal,
        candidates: &[Candidate],
        job: &Job,
    ) -> Result<HashSet<Identity>> {
        let include = &Reason::included_in(&proposal.plan);
        let going = candidates.iter().filter(|candidate| candidate.partial && candidate.barred(include).is_none());
        let partial: HashSet<_> = going.map(|it| it.identity).collect();
        if partial.is_empty() {
            return Ok(partial);
        }
        if let DoneWhen::Output { expanded, .. } = &mut proposal.plan.proof {
            *expanded = Some(self.expanded.clone());
        }
        proposal.say("Probe", PROBE);
        let had_output = self.some_expanded(None, 0, job, |event| partial.contains(&event.identity))?;
        let mut choice = CanaryChoice::default();
        partial.into_iter().for_each(|event| choice.offer(event, had_output.contains(&event), true, || event));
        Ok(choice.finish().into_iter().collect())
    }

    /// A ClickHouse that does not answer shows nothing either way.
    fn lacks_expanded_table(&self) -> Result<bool> {
        let Some(clickhouse) = self.clickhouse()? else { return Ok(false) };
        Ok(matches!(self.wait(clickhouse.has_expanded_table()), Ok(false)))
    }

    /// Some of the `wanted` events that had an expanded record, and so have a charge.
    pub fn some_expanded(
        &self,
        scope: Option<&Scope>,
        since: Millis,
        job: &Job,
        wanted: impl Fn(&LagoEvent) -> bool,
    ) -> Result<HashSet<Identity>> {
        job.stage("Choosing the canary");
        let mut found = HashSet::new();
        if let Some((clickhouse, scope)) = self.clickhouse()?.zip(scope) {
            let rows = self.wait(clickhouse.some_expanded(scope));
            found.extend(rows.iter().flatten().map(|event| event.identity()));
        }
        if found.len() < PLENTY {
            self.search(&self.expanded, since.saturating_sub(SLACK), job, |event, _| {
                found.extend(wanted(&event).then_some(event.identity));
                found.len() >= PLENTY
            })?;
        }
        Ok(found)
    }

    /// A partial input in a form that bills nothing even on a full pass. `came_at` is when it first came to the raw topic.
    pub fn harmless(&self, input: &[u8], came_at: Option<Millis>, job: &Job) -> Result<Option<Vec<u8>>> {
        let Some(event) = read_event(input) else { return Ok(None) };
        // An event that was never enriched is still due its charge, which a probe would lose. Only a backfill from the raw
        // topic can come upon one, and only an enriched topic that reaches back to it can tell.
        let may_be_lost = |at| -> Result<bool> {
            Ok(reaches_back(&self.cluster.spans(&self.enriched)?, &self.cluster.spans_since(&self.enriched, at)?))
        };
        if event.evaluated && !came_at.map_or(Ok(false), may_be_lost)? {
            return Ok(harmless_form(input, None));
        }
        job.stage("Looking up the probe's output");
        let (mut properties, came_at) = (None, came_at.or(event.time).unwrap_or(0));
        // On a busy topic the slack alone can use up a search, so it is tried last.
        let starts = [came_at, came_at.saturating_sub(SLACK)];
        for (topic, since) in starts.into_iter().flat_map(|since| [(&self.enriched, since), (&self.expanded, since)]) {
            if properties.is_none() {
                self.search(topic, since, job, |output, record| {
                    let is_its_own = output.identity == event.identity;
                    properties = member(record.body(), "properties").filter(|_| is_its_own).map(Vec::from);
                    properties.is_some()
                })?;
            }
        }
        if let Some(clickhouse) = self.clickhouse()?.filter(|_| properties.is_none()) {
            let scope = Scope { organization: event.tenant, codes: vec![event.code], ..Scope::default() };
            let mut rows = self.wait(clickhouse.enriched_properties(&scope, WhichRows::Of(&[event.transaction])))?;
            properties = rows.remove(&event.identity).map(|json| json.get().into());
        }
        Ok(properties.and_then(|properties| harmless_form(input, Some(&properties))))
    }
}

/// Whether a topic keeps any record from before a time. `since` is what it has from that time on.
fn reaches_back(kept: &[Span], since: &[Span]) -> bool {
    kept.iter().zip(since).any(|(kept, since)| kept.start < since.start)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_partition_with_an_older_record_reaches_back() {
        let from = |starts: [i64; 2]| starts.map(|start| Span { partition: 0, start, end: 9 });
        assert!(reaches_back(&from([3, 3]), &from([3, 4])) && !reaches_back(&from([3, 3]), &from([3, 3])));
    }

    #[test]
    fn only_a_charged_event_that_is_no_longer_expanded_shows_the_newest_lago() {
        let output = |at: Millis, transaction: &str, code: &str| {
            (at, read_event(format!(r#"{{"transaction_id":"{transaction}","code":"{code}"}}"#).as_bytes()).unwrap())
        };
        let stopped = |enriched| has_stopped_expanding(&[output(0, "a", "calls")], true, &[enriched], 9 * HOUR);
        assert!(stopped(output(HOUR, "b", "calls")));
        assert!(!stopped(output(HOUR, "b", "without a charge")));
        assert!(!stopped(output(HOUR, "a", "calls")));
        assert!(!stopped(output(SLACK, "b", "calls")));
        let enriched = [output(HOUR, "b", "calls")];
        assert!(has_stopped_expanding(&[], true, &enriched, HOUR));
        assert!(!has_stopped_expanding(&[], false, &enriched, HOUR));
    }
}
