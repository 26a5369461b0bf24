//! Lago's own reprocessing, which parkwatch did not start: the live end of the raw topic shows its events, and the
//! outputs its progress.

use std::ops::ControlFlow::Continue;

use memchr::memmem;

use super::{Processor, read_event};
use crate::kafka::{Cluster, Fault, Offsets, Span, Subscription};
use crate::record::RUN_HEADER;
use crate::replay::{Ends, OUTSIDE_IDLE, OUTSIDE_SHOWN_FOR, OutsideRun, RecentRate};
use crate::runtime::prelude::*;

/// The most events whose commit or output is awaited.
const MOST_AWAITED: usize = 500_000;
const MOST_TENANTS: usize = 20;

#[derive(Default)]
struct Reprocess {
    run: OutsideRun,
    pace: RecentRate,
    /// By partition, the offsets that the group has not committed past.
    unconsumed: BTreeMap<i32, VecDeque<i64>>,
    /// The events whose output has not shown, each with whether it is partial.
    awaited: HashSet<(Identity, bool)>,
}

/// Reprocessed events on a consumer's input, by tenant.
#[derive(Default)]
struct Reprocesses(BTreeMap<String, Reprocess>);

impl Reprocesses {
    fn see_input(&mut self, tenant: &str, identity: Identity, partial: bool, position: Position) {
        let Position { partition, offset, timestamp: at } = position;
        let tenant =
            if self.0.len() < MOST_TENANTS || self.0.contains_key(tenant) { tenant } else { "other organizations" };
        let one = self.0.entry(tenant.to_owned()).or_default();
        if one.run.seen == 0 || (!one.run.active && at - one.run.last > OUTSIDE_IDLE) {
            let what = format!("reprocess of {}", text::shorten(tenant, 60));
            *one = Reprocess::default();
            one.run =
                OutsideRun { what, since: at, produced: Some(0), whole: true, active: true, ..OutsideRun::default() };
        }
        (one.run.seen, one.run.last) = (one.run.seen + 1, one.run.last.max(at));
        if one.awaited.len().max(one.run.lag as usize) < MOST_AWAITED {
            one.awaited.insert((identity, partial));
            one.unconsumed.entry(partition).or_default().push_back(offset);
            one.run.lag += 1;
        } else {
            one.run.whole = false;
        }
    }

    fn see_output(&mut self, identity: Identity, expanded: bool) {
        for one in self.0.values_mut() {
            if one.awaited.remove(&(identity, expanded)) {
                one.run.produced = one.run.produced.map(|produced| produced + 1);
            }
        }
    }

    /// Whether any event awaits its output on the expanded topic, or on the enriched one.
    fn awaits(&self, expanded: bool) -> bool {
        self.0.values().any(|one| one.awaited.iter().any(|(_, partial)| *partial == expanded))
    }

    fn is_active(&self) -> bool {
        self.0.values().any(|one| one.run.active)
    }

    fn update(&mut self, commits: &BTreeMap<i32, i64>, now: Millis) -> Vec<OutsideRun> {
        for one in self.0.values_mut() {
            for (partition, offsets) in &mut one.unconsumed {
                let passed =
                    offsets.partition_point(|offset| commits.get(partition).is_some_and(|commit| offset < commit));
                offsets.drain(..passed);
                (one.run.consumed, one.run.lag) = (one.run.consumed + passed as u64, one.run.lag - passed as u64);
                one.run.last = if passed > 0 { now } else { one.run.last };
            }
            (one.run.active, one.run.rate) =
                (one.run.lag > 0 || now - one.run.last < OUTSIDE_IDLE, one.pace.update(now, one.run.consumed));
            if !one.run.active {
                one.awaited = HashSet::new();
            }
        }
        self.0.retain(|_, one| one.run.active || now - one.run.last < OUTSIDE_SHOWN_FOR);
        self.0.values().map(|one| one.run.clone()).collect()
    }
}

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
        Subscription::scanning(cluster, topic, Priority::Events).scan(&spans, &Job::default(), |record| {
            take(record);
            Continue(())
        })?;
    }
    Ok(whole)
}

impl ReprocessWatch {
    pub fn round(&mut self, processor: &Processor) -> Result<Vec<OutsideRun>> {
        let Processor { cluster, group, raw, enriched, expanded, .. } = processor;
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
            if let Some(event) = is_foreign.then(|| read_event(record.body())).flatten().filter(|it| it.reprocessed) {
                let position = Position { timestamp: record.timestamp.min(now()), ..record.position() };
                runs.see_input(&event.tenant, event.identity, event.partial, position);
            }
        })?;
        let commits = if runs.is_active() { cluster.committed(group, raw)? } else { Offsets::new() };
        let began = runs.update(&commits, now()).iter().filter(|run| run.active).map(|run| run.since).min();
        for (topic, is_expanded, spans) in awaited {
            whole &= read_on(next, cluster, topic, spans, began.unwrap_or(since), |record| {
                read_event(record.body()).into_iter().for_each(|event| runs.see_output(event.identity, is_expanded));
            })?;
        }
        // Where records were skipped, the counts of the runs under way are lower bounds.
        runs.0.values_mut().filter(|one| one.run.active).for_each(|one| one.run.whole &= whole);
        Ok(runs.update(&commits, now()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_event_with_many_charges_is_produced_once_and_one_with_none_is_only_consumed() {
        let (mut runs, event) = (Reprocesses::default(), |n: u8| Identity::of(&[&[n]]));
        let at = |offset| Position { partition: 0, offset, timestamp: 0 };
        (0..3).for_each(|n| runs.see_input("org", event(n), true, at(i64::from(n) * 2)));
        [0, 0, 0, 9].into_iter().for_each(|n| runs.see_output(event(n), true));
        let run = runs.update(&[(0, 3)].into(), 1000).remove(0);
        assert_eq!((run.seen, run.consumed, run.produced, run.lag, run.total), (3, 2, Some(1), 1, None));
        runs.update(&[(0, 5)].into(), 2000);
        assert!(!runs.update(&[(0, 5)].into(), 2000 + OUTSIDE_IDLE)[0].active);
    }
}
