//! A replay worker that was scaled up by hand.

use super::worker::Worker;
use crate::kafka::{Offsets, Span};
use crate::replay::{OUTSIDE_EVERY, OUTSIDE_IDLE, OUTSIDE_SHOWN_FOR, OutsideRun, OutsideWatch, RecentRate, Run};
use crate::runtime::millis;
use crate::runtime::prelude::*;

/// A replay worker's progress through one topic, by its commits.
#[derive(Default)]
struct WorkerRun {
    /// Where it would have read on from at the last look, by partition.
    positions: BTreeMap<i32, i64>,
    run: Option<OutsideRun>,
    pace: RecentRate,
}

impl WorkerRun {
    /// With `ours`, a run in the ledger accounts for any progress.
    fn update(&mut self, what: &str, spans: &[Span], commits: &Offsets, ours: bool, now: Millis) -> Option<OutsideRun> {
        let (mut moved, mut lag) = (0, 0);
        for held in spans {
            let commit = commits.get(&held.partition).copied();
            // Retention moves a partition's start without the worker's doing, so only a commit is progress.
            let position = commit.map_or(held.start, |commit| commit.max(held.start));
            let before = self.positions.insert(held.partition, position);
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
        let run = self.run.take().filter(|run| now - run.last < OUTSIDE_SHOWN_FOR)?;
        let run =
            OutsideRun { active: now - run.last < OUTSIDE_IDLE, rate: self.pace.update(now, run.consumed), ..run };
        Some(self.run.insert(run).clone())
    }
}

/// Watches the worker's commits on the dead-letter topic, and on the staging topic.
pub fn watch_worker(worker: Arc<Worker>) -> OutsideWatch {
    let (mut progress, mut last_look) = (<[WorkerRun; 2]>::default(), now());
    Box::new(move || {
        let Worker { replays, pipeline, cluster, group, staging } = &*worker;
        let since = std::mem::replace(&mut last_look, now()) - 2 * millis(OUTSIDE_EVERY);
        let is_ours =
            |run: &Run| run.plan.targets == [staging.as_str()] && (run.holder.is_some() || run.has_moved_since(since));
        let (ours, mut runs) = (replays.ledger.last_known(|ledger| ledger.runs().iter().any(is_ours)), Vec::new());
        for ((topic, on_dead_letters), progress) in
            [(&pipeline.dlq_topic, true), (staging, false)].into_iter().zip(&mut progress)
        {
            let (Ok(commits), Ok(spans)) = (cluster.committed(group, topic), cluster.spans(topic)) else { continue };
            let what = format!("worker {group} on {topic}");
            let run = progress.update(&what, &spans, &commits, ours && !on_dead_letters, now());
            runs.extend(run.map(|run| OutsideRun { worker_on_dead_letters: Some(on_dead_letters), ..run }));
        }
        Ok(runs)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_worker_shows_only_once_it_moves_on_its_own_account() {
        let mut worker = WorkerRun::default();
        let mut look = |start, commit: Option<i64>, ours| {
            let commits = Offsets::from_iter(commit.map(|commit| (0, commit)));
            worker.update("worker", &[Span { partition: 0, start, end: 150 }], &commits, ours, 0)
        };
        assert_eq!([look(0, None, false), look(100, None, false), look(100, Some(110), true)], [None, None, None]);
        let run = look(100, Some(130), false).unwrap();
        assert_eq!((run.consumed, run.lag, run.total), (20, 20, Some(40)));
    }
}
