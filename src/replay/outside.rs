//! Replays that something else started: a vendor's own reprocessing, or a replay worker that was scaled up by hand.

use std::collections::{BTreeMap, HashSet, VecDeque};
use std::ops::Range;

use serde::Serialize;

use crate::record::text::{self, count, or_unknown};
use crate::record::{Identity, Millis};

/// How long a run may be still before it counts as ended, and how long an ended one is shown.
const IDLE: Millis = 30_000;
const SHOWN_FOR: Millis = 3_600_000;
const RATE_OVER: Millis = 10_000;
/// The most events whose commit or output is awaited.
const MOST_AWAITED: usize = 500_000;
const MOST_TENANTS: usize = 20;

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct OutsideRun {
    pub pipeline: String,
    /// Such as "reprocess of org-1", or "worker on cdp_events_dlq". Untrusted.
    pub what: String,
    pub active: bool,
    pub since: Millis,
    pub last: Millis,
    /// The events that came to the topic. For a worker, its offsets: those consumed and those left.
    pub seen: u64,
    pub consumed: u64,
    /// The events with an output. For a worker, its invocations, if its metrics are scraped.
    pub produced: Option<u64>,
    pub lag: u64,
    /// Consumed a second, lately.
    pub rate: Option<f64>,
    /// `None` where it cannot be known, and then there is no percentage.
    pub total: Option<u64>,
    /// False if some of it was missed, so that the counts are lower bounds.
    pub whole: bool,
    /// Whether this is a worker, and if so, whether it reads the dead-letter topic itself.
    #[serde(skip)]
    pub worker_on_dead_letters: Option<bool>,
}

impl OutsideRun {
    /// Such as "1,200 seen, 1,150 consumed, 1,100 produced, lag 50, 200/s".
    pub fn figures(&self) -> String {
        let (least, produced) = (if self.whole { "" } else { "at least " }, or_unknown(self.produced, count));
        let rate =
            self.rate.filter(|_| self.active).map(|rate| format!(", {}/s", text::compact(rate))).unwrap_or_default();
        format!(
            "{least}{} seen, {} consumed, {produced} produced, lag {}{rate}",
            count(self.seen),
            count(self.consumed),
            count(self.lag)
        )
    }
}

#[derive(Default)]
struct RecentRate(VecDeque<(Millis, u64)>);

impl RecentRate {
    fn update(&mut self, now: Millis, total: u64) -> Option<f64> {
        self.0.push_back((now, total));
        self.0.retain(|(at, _)| now - at <= RATE_OVER);
        let (since, before) = self.0.front().filter(|(since, _)| now - since >= 1000)?;
        Some(total.saturating_sub(*before) as f64 * 1000.0 / (now - since) as f64)
    }
}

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
pub struct Reprocesses(BTreeMap<String, Reprocess>);

impl Reprocesses {
    pub fn see_input(
        &mut self,
        tenant: &str,
        (identity, partial): (Identity, bool),
        (partition, offset): (i32, i64),
        at: Millis,
    ) {
        let tenant =
            if self.0.len() < MOST_TENANTS || self.0.contains_key(tenant) { tenant } else { "other organizations" };
        let one = self.0.entry(tenant.to_owned()).or_default();
        if one.run.seen == 0 || (!one.run.active && at - one.run.last > IDLE) {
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

    pub fn see_output(&mut self, identity: Identity, expanded: bool) {
        for one in self.0.values_mut() {
            if one.awaited.remove(&(identity, expanded)) {
                one.run.produced = one.run.produced.map(|produced| produced + 1);
            }
        }
    }

    /// Whether any event awaits its output on the expanded topic, or on the enriched one.
    pub fn awaits(&self, expanded: bool) -> bool {
        self.0.values().any(|one| one.awaited.iter().any(|(_, partial)| *partial == expanded))
    }

    /// Records were skipped.
    pub fn miss(&mut self) {
        self.0.values_mut().filter(|one| one.run.active).for_each(|one| one.run.whole = false);
    }

    pub fn is_active(&self) -> bool {
        self.0.values().any(|one| one.run.active)
    }

    pub fn update(&mut self, commits: &BTreeMap<i32, i64>, now: Millis) -> Vec<OutsideRun> {
        for one in self.0.values_mut() {
            for (partition, offsets) in &mut one.unconsumed {
                let passed =
                    offsets.partition_point(|offset| commits.get(partition).is_some_and(|commit| offset < commit));
                offsets.drain(..passed);
                (one.run.consumed, one.run.lag) = (one.run.consumed + passed as u64, one.run.lag - passed as u64);
                one.run.last = if passed > 0 { now } else { one.run.last };
            }
            (one.run.active, one.run.rate) =
                (one.run.lag > 0 || now - one.run.last < IDLE, one.pace.update(now, one.run.consumed));
            if !one.run.active {
                one.awaited = HashSet::new();
            }
        }
        self.0.retain(|_, one| one.run.active || now - one.run.last < SHOWN_FOR);
        self.0.values().map(|one| one.run.clone()).collect()
    }
}

/// A replay worker's progress through one topic, by its commits.
#[derive(Default)]
pub struct WorkerRun {
    /// Where it would have read on from at the last look, by partition.
    positions: BTreeMap<i32, i64>,
    run: Option<OutsideRun>,
    pace: RecentRate,
}

impl WorkerRun {
    /// Takes each partition with its offsets and its commit. With `ours`, a run in the ledger accounts for any progress.
    pub fn update(
        &mut self,
        what: &str,
        lanes: impl Iterator<Item = (i32, Range<i64>, Option<i64>)>,
        ours: bool,
        now: Millis,
    ) -> Option<OutsideRun> {
        let (mut moved, mut lag) = (0, 0);
        for (partition, held, commit) in lanes {
            // Retention moves a partition's start without the worker's doing, so only a commit is progress.
            let position = commit.map_or(held.start, |commit| commit.max(held.start));
            let before = self.positions.insert(partition, position);
            moved += commit.zip(before).map_or(0, |(commit, before)| (commit - before).max(0) as u64);
            lag += (held.end - position).max(0) as u64;
        }
        if !ours && moved > 0 {
            let fresh = || OutsideRun { what: what.to_owned(), since: now, whole: true, ..OutsideRun::default() };
            let run = self.run.take().filter(|run| run.active).unwrap_or_else(fresh);
            let consumed = run.consumed + moved;
            self.run =
                Some(OutsideRun { consumed, seen: consumed + lag, total: Some(consumed + lag), lag, last: now, ..run });
        }
        let run = self.run.take().filter(|run| now - run.last < SHOWN_FOR)?;
        let run = OutsideRun { active: now - run.last < IDLE, rate: self.pace.update(now, run.consumed), ..run };
        Some(self.run.insert(run).clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_event_with_many_charges_is_produced_once_and_one_with_none_is_only_consumed() {
        let (mut runs, event) = (Reprocesses::default(), |n: u8| Identity::of(&[&[n]]));
        (0..3).for_each(|n| runs.see_input("org", (event(n), true), (0, i64::from(n) * 2), 0));
        [0, 0, 0, 9].into_iter().for_each(|n| runs.see_output(event(n), true));
        let run = runs.update(&[(0, 3)].into(), 1000).remove(0);
        assert_eq!((run.seen, run.consumed, run.produced, run.lag, run.total), (3, 2, Some(1), 1, None));
        runs.update(&[(0, 5)].into(), 2000);
        assert!(!runs.update(&[(0, 5)].into(), 2000 + IDLE)[0].active);
    }

    #[test]
    fn a_worker_shows_only_once_it_moves_on_its_own_account() {
        let mut worker = WorkerRun::default();
        let mut look = |start, commit, ours| worker.update("worker", [(0, start..150, commit)].into_iter(), ours, 0);
        assert_eq!([look(0, None, false), look(100, None, false), look(100, Some(110), true)], [None, None, None]);
        let run = look(100, Some(130), false).unwrap();
        assert_eq!((run.consumed, run.lag, run.total), (20, 20, Some(40)));
    }
}
