//! Reads the live end of the raw topic for reprocessed events, and the outputs while any is awaited.

use std::ops::ControlFlow::Continue;

use memchr::memmem;

use super::reprocesses::Reprocesses;
use crate::kafka::{Cluster, Fault, Offsets, Span, scan};
use crate::record::RUN_HEADER;
use crate::replay::{Ends, OutsideRun};
use crate::runtime::prelude::*;
use crate::vendors::lago::processor::Processor;
use crate::vendors::lago::records::read_event;

/// How far before launch a reprocess is looked for.
const LOOK_BACK: Millis = 120_000;
/// The most offsets of a topic that one round reads. A topic that brings more is read from near its end.
const MOST_PER_ROUND: i64 = 40_000;

#[derive(Default)]
pub struct ReprocessWatch {
    /// Where each topic that is being read goes on.
    next: Ends,
    runs: Reprocesses,
}

/// Reads on to the ends of `spans`, or from `since` the first time. False if that skipped records.
fn read_on(
    next: &mut Ends,
    cluster: &Arc<Cluster>,
    topic: &str,
    mut spans: Vec<Span>,
    since: Millis,
    mut take: impl FnMut(&Record),
) -> Result<bool> {
    if !next.has(topic) {
        next.set(topic, &cluster.spans_since(topic, since)?.iter().map(|span| (span.partition, span.start)).collect());
    }
    spans.iter_mut().for_each(|span| span.start = span.start.max(next.at(topic, span.partition)));
    next.set(topic, &spans.iter().map(|span| (span.partition, span.end)).collect());
    let (new, share) = (spans.iter().map(Span::offsets).sum::<u64>(), MOST_PER_ROUND / spans.len().max(1) as i64);
    let whole = new <= MOST_PER_ROUND as u64;
    spans.iter_mut().filter(|_| !whole).for_each(|span| span.start = span.start.max(span.end - share));
    if new > 0 {
        scan(cluster, topic, &spans, Priority::Events, &Job::default(), |record| {
            take(record);
            Continue(())
        })?;
    }
    Ok(whole)
}

impl ReprocessWatch {
    pub fn round(
        &mut self,
        Processor { cluster, group, raw, enriched, expanded, .. }: &Processor,
    ) -> Result<Vec<OutsideRun>> {
        let (Self { next, runs }, since) = (self, now() - LOOK_BACK);
        // The newest Lago has no expanded topic.
        let is_missing = |topic| cluster.partitions(topic).is_err_and(|error| error.fault == Fault::Missing);
        // The outputs' ends come first, so that every output that is read has had its input read.
        let mut awaited = Vec::new();
        for (topic, is_expanded) in [(enriched, false), (expanded, true)] {
            if runs.awaits(is_expanded) && !(is_expanded && is_missing(topic)) {
                awaited.push((topic, is_expanded, cluster.spans(topic)?));
            } else {
                next.0.remove(topic);
            }
        }
        let flag = memmem::Finder::new(b"reprocess");
        let mut whole = read_on(next, cluster, raw, cluster.spans(raw)?, since, |record| {
            let is_foreign = record.header(RUN_HEADER).is_none() && flag.find(record.body()).is_some();
            if let Some(event) =
                is_foreign.then(|| read_event(record.body())).flatten().filter(|event| event.reprocessed)
            {
                let (place, at) = ((record.partition, record.offset), record.timestamp.min(now()));
                runs.see_input(&event.tenant, (event.identity, event.partial), place, at);
            }
        })?;
        let commits = if runs.is_active() { cluster.committed(group, raw)? } else { Offsets::new() };
        let began = runs.update(&commits, now()).iter().filter(|run| run.active).map(|run| run.since).min();
        for (topic, is_expanded, spans) in awaited {
            whole &= read_on(next, cluster, topic, spans, began.unwrap_or(since), |record| {
                read_event(record.body()).into_iter().for_each(|event| runs.see_output(event.identity, is_expanded));
            })?;
        }
        if !whole {
            runs.miss();
        }
        Ok(runs.update(&commits, now()))
    }
}
