//! The processes that the pods have run, and which of them came with the latest deploy.

use crate::rollout::pod::SAME_START;
use crate::runtime::prelude::*;
use crate::runtime::{LONGEST_WINDOW, millis};

/// Starts further apart than this belong to different deploys.
pub const LONGEST_PAUSE: Millis = 10 * 60_000;
/// How long after its successor's start an old pod may still be seen.
const HANDOVER: Millis = 60_000;
/// The time before a deploy that the time after it is compared with.
pub(super) const BEFORE: Millis = 15 * 60_000;
const MOST_PROCESSES: usize = 10_000;

/// What told the time of a deploy, or its pods.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum DeploySign {
    StartTimes,
    Label,
    Given,
    FirstNewRecord,
    StartOfCheck,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Deploy {
    /// `None` where a label marks pods whose start is unknown, or over an hour ago.
    pub started_at: Option<Millis>,
    pub known_by: DeploySign,
    /// Those that run now. Both are 0 where pods cannot be told apart.
    pub old_pods: usize,
    pub new_pods: usize,
    /// When a pod last started, which unsettles a consumer for a while.
    #[serde(skip)]
    pub last_start: Option<Millis>,
    /// The new processes. Without any, only the time tells old from new.
    #[serde(skip)]
    pub(super) new: BTreeSet<u32>,
    #[serde(skip)]
    running: BTreeMap<String, bool>,
}

impl Deploy {
    /// One of which only the time is known.
    pub fn at(time: Millis, known_by: DeploySign) -> Self {
        let (old_pods, new_pods, last_start, new, running) = Default::default();
        Self { started_at: Some(time), known_by, old_pods, new_pods, last_start, new, running }
    }

    pub fn is_new_pod(&self, name: &str) -> Option<bool> {
        self.running.get(name).copied()
    }
}

#[derive(Debug)]
struct PodProcess {
    pod: String,
    started: Option<Millis>,
    first_seen: Millis,
    last_seen: Millis,
    /// Whether it has the series that marks the new code.
    is_marked: bool,
}

#[derive(Debug, Default)]
pub struct ProcessLog {
    processes: BTreeMap<u32, PodProcess>,
    /// Each pod's processes, the latest last.
    of_pod: HashMap<String, Vec<u32>>,
    next_id: u32,
    /// The pods that are listed.
    listed: HashSet<String>,
    /// When the first round that read any pod ended.
    watched_since: Option<Millis>,
}

impl ProcessLog {
    /// Gives the number of the process that answered.
    pub fn observe(&mut self, pod: &str, at: Millis, started: Option<Millis>, is_marked: bool) -> u32 {
        let is_same = |known: &PodProcess| match (known.started, started) {
            (Some(known), Some(started)) => known.abs_diff(started) <= SAME_START as u64,
            (None, None) => known.is_marked == is_marked,
            _ => false,
        };
        let ids = self.of_pod.entry(pod.to_owned()).or_default();
        let id =
            ids.iter().rev().copied().find(|id| self.processes.get(id).is_some_and(is_same)).unwrap_or_else(|| {
                self.next_id = self.next_id.wrapping_add(1);
                ids.push(self.next_id);
                self.next_id
            });
        let unseen = || PodProcess { pod: pod.to_owned(), started, first_seen: at, last_seen: at, is_marked };
        let process = self.processes.entry(id).or_insert_with(unseen);
        // A labelled counter has no series until it first counts.
        process.is_marked |= is_marked;
        process.last_seen = process.last_seen.max(at);
        id
    }

    pub fn end_round(&mut self, now: Millis, listed: impl Fn(&str) -> bool) {
        self.processes.retain(|_, process| now - process.last_seen <= millis(LONGEST_WINDOW) + BEFORE);
        while self.processes.len() > MOST_PROCESSES {
            self.processes.pop_first();
        }
        self.of_pod.retain(|_, ids| {
            ids.retain(|id| self.processes.contains_key(id));
            !ids.is_empty()
        });
        self.listed = self.of_pod.keys().filter(|pod| listed(pod)).cloned().collect();
        self.watched_since = self.watched_since.or((!self.processes.is_empty()).then_some(now));
    }

    pub fn has_start_times(&self) -> bool {
        self.processes.values().any(|process| process.started.is_some())
    }

    /// The latest process of each pod that is listed.
    fn running(&self) -> impl Iterator<Item = (u32, &PodProcess)> {
        let known = |id: &u32| Some((*id, self.processes.get(id)?));
        let latest = move |pod| self.of_pod.get(pod)?.iter().filter_map(known).max_by_key(|(_, it)| it.last_seen);
        self.listed.iter().filter_map(latest)
    }

    /// The latest deploy. `given` is the time that the user says it began.
    pub fn deploy(&self, now: Millis, has_marker: bool, given: Option<Millis>) -> Option<Deploy> {
        let since = |from: Millis| move |process: &PodProcess| process.started.is_some_and(|started| started >= from);
        let (started_at, known_by, new) = match given {
            _ if has_marker => (given.or(self.first_marked(now)), DeploySign::Label, self.ids(|it| it.is_marked)),
            Some(time) => (given, DeploySign::Given, self.ids(since(time))),
            None => {
                let time = self.latest_wave(now)?;
                (Some(time), DeploySign::StartTimes, self.ids(since(time)))
            }
        };
        if new.is_empty() {
            return given.filter(|_| !has_marker).map(|time| Deploy::at(time, known_by));
        }
        let running = BTreeMap::from_iter(self.running().map(|(id, it)| (it.pod.clone(), new.contains(&id))));
        let new_pods = running.values().filter(|is_new| **is_new).count();
        let last_start = self.processes.values().filter_map(|process| process.started).max();
        Some(Deploy { started_at, known_by, old_pods: running.len() - new_pods, new_pods, last_start, new, running })
    }

    fn ids(&self, is_new: impl Fn(&PodProcess) -> bool) -> BTreeSet<u32> {
        self.processes.iter().filter(|(_, process)| is_new(process)).map(|(id, _)| *id).collect()
    }

    fn first_marked(&self, now: Millis) -> Option<Millis> {
        let began = |it: &PodProcess| it.started.or(Some(it.first_seen).filter(|at| Some(*at) > self.watched_since));
        let first = self.processes.values().filter(|process| process.is_marked).map(began).min()?;
        first.filter(|first| now - first <= millis(LONGEST_WINDOW))
    }

    /// Whether the `later` starts are one pod's restarts, while the `earlier` ones run beside older pods. A pod under a
    /// new name, or a second pod, is the next deploy.
    fn is_crash_in_canary(&self, earlier: &[(Millis, &str)], later: &[(Millis, &str)]) -> bool {
        let (canary, (restart, pod)) = (earlier[0].0, later[0]);
        let is_restart = self.processes.values().any(|it| it.pod == pod && it.started < Some(restart));
        // One other pod's start may have been a crash too.
        let was_canary = earlier.iter().any(|it| it.1 == pod) || !earlier.iter().map(|it| it.1).all_equal();
        is_restart
            && was_canary
            && later.iter().all(|it| it.1 == pod)
            && restart - earlier[earlier.len() - 1].0 <= millis(LONGEST_WINDOW)
            && self.running().any(|(_, it)| it.started < Some(canary))
    }

    /// When the latest run of starts began, if it went on into the last hour.
    fn latest_wave(&self, now: Millis) -> Option<Millis> {
        let starts = self.processes.values().filter_map(|process| Some((process.started?, process.pod.as_str())));
        let starts = Vec::from_iter(starts.sorted());
        let runs = starts.chunk_by(|earlier, later| later.0 - earlier.0 <= LONGEST_PAUSE).map(Vec::from);
        let join = |earlier: Vec<_>, later: Vec<_>| {
            if self.is_crash_in_canary(&earlier, &later) { [earlier, later].concat() } else { later }
        };
        let starts = Vec::from_iter(runs.reduce(join)?.into_iter().map(|(started, _)| started));
        let mut wave = &starts[..];
        // A rollback soon after a whole deploy is a deploy of its own. One pod's crash is not, or the new code would be
        // compared with itself.
        loop {
            let older = self.processes.values().filter(|process| process.started < Some(wave[0]));
            let done = older.map(|process| process.last_seen + HANDOVER).max().or(self.watched_since)?;
            let later = &wave[wave.partition_point(|started| *started <= done.max(wave[0]))..];
            let is_later = |process: &PodProcess| later.first().is_some_and(|first| process.started >= Some(*first));
            if later.is_empty()
                || 2 * self.running().filter(|(_, process)| is_later(process)).count() < self.listed.len()
            {
                return Some(wave[0]).filter(|_| wave.iter().any(|started| now - started <= millis(LONGEST_WINDOW)));
            }
            wave = later;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each process is its pod, and the minutes of its start and its end. Gives the deploy's minute and its new pods.
    fn deploy_at(now: i64, processes: &[(&str, i64, i64)]) -> Option<(i64, usize)> {
        let mut log = ProcessLog::default();
        for minute in 0..=now {
            let alive = Vec::from_iter(processes.iter().filter(|(_, from, to)| (*from..*to).contains(&minute)));
            alive.iter().for_each(|(pod, from, _)| _ = log.observe(pod, minute * 60_000, Some(from * 60_000), false));
            log.end_round(minute * 60_000, |pod| alive.iter().any(|it| it.0 == pod));
        }
        log.deploy(now * 60_000, false, None).map(|deploy| (deploy.started_at.unwrap() / 60_000, deploy.new_pods))
    }

    const OLD: [(&str, i64, i64); 3] = [("a", -900, 5), ("b", -899, 6), ("c", -898, 7)];

    #[test]
    fn a_run_of_starts_is_one_deploy_for_an_hour() {
        let all = [OLD, [("a", 5, 999), ("b", 6, 999), ("d", 7, 999)]].concat();
        let found = [4, 5, 8, 67, 68].map(|now| deploy_at(now, &all));
        assert_eq!(found, [None, Some((5, 1)), Some((5, 3)), Some((5, 3)), None]);
    }

    #[test]
    fn a_rollback_is_a_deploy_of_its_own_and_a_crash_is_not() {
        let all = [OLD, [("a", 5, 10), ("b", 6, 12), ("c", 7, 999)], [("a", 10, 999), ("b", 12, 999), ("x", 99, 999)]];
        assert_eq!([11, 12].map(|now| deploy_at(now, &all.concat())), [Some((5, 3)), Some((10, 2))]);
    }

    #[test]
    fn one_pod_that_keeps_crashing_is_no_deploy_of_its_own() {
        let all = [OLD, [("a", 5, 10), ("b", 6, 999), ("c", 7, 999)], [("a", 10, 11), ("a", 11, 12), ("a", 12, 999)]];
        assert_eq!(deploy_at(13, &all.concat()), Some((5, 3)));
    }

    #[test]
    fn a_crash_late_in_a_canary_is_no_new_deploy_but_the_next_step_is() {
        let canary = [("a", -900, 999), ("b", -900, 30), ("c", -900, 31), ("x", 5, 999), ("y", 6, 20)];
        let with = |more: &[_]| deploy_at(35, &[&canary[..], more].concat());
        assert_eq!(with(&[("y", 20, 22), ("y", 22, 999)]), Some((5, 2)));
        assert_eq!(with(&[("b", 30, 999)]).map(|(minute, _)| minute), Some(5));
        assert_eq!(with(&[("z", 20, 999)]), Some((20, 1)));
        assert_eq!(with(&[("b", 30, 999), ("c", 31, 999)]), Some((30, 2)));
        // After a whole deploy, one pod is the next one's canary.
        let whole = [OLD, [("a", 5, 30), ("b", 6, 999), ("c", 7, 999)]].concat();
        assert_eq!(deploy_at(35, &[&whole[..], &[("a", 30, 999)]].concat()), Some((30, 1)));
    }

    #[test]
    fn a_label_marks_new_pods_however_old_they_are() {
        let mut log = ProcessLog::default();
        for (pod, is_marked) in [("canary", true), ("stable", false)] {
            log.observe(pod, 0, Some(-86_400_000), is_marked);
        }
        log.end_round(0, |_| true);
        let deploy = log.deploy(0, true, None).unwrap();
        assert_eq!((deploy.started_at, deploy.is_new_pod("canary"), deploy.old_pods), (None, Some(true), 1));
    }
}
