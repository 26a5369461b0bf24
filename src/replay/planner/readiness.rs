//! Whether a replay could start, known from launch and not at the moment of need.

use std::panic::resume_unwind;

use crate::kafka::{Cluster, Fault, KafkaError, TopicSettings};
use crate::pipeline::{Pipeline, PipelineId};
use crate::replay::plan::missing_ledger;
use crate::replay::proof::Proofs;
use crate::replay::{LedgerHealth, ReplayContext};
use crate::runtime::prelude::*;
use crate::runtime::{PeriodicWorker, Runtime};

/// How often readiness is checked while all is well, and while it is not.
const EVERY_WHEN_READY: Duration = Duration::from_secs(20);
const EVERY: Duration = Duration::from_secs(2);
/// Many pipelines take turns, and so are checked less often. A plan always checks for itself.
const ROUND: Duration = Duration::from_secs(1);
const RECHECKS_PER_ROUND: usize = 3;
/// For pipelines that are new.
const MOST_THREADS: usize = 4;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Readiness {
    pub pipeline: String,
    pub ready: bool,
    /// Each names its remedy. Being read-only is not among them.
    pub problems: Vec<String>,
}

pub fn watch_readiness(replays: &ReplayContext, proofs: &Proofs) -> PeriodicWorker<Vec<Readiness>> {
    let (shared, proofs, mut known) = (replays.clone(), proofs.clone(), ReadinessChecks::default());
    let round = move |_: &Runtime| known.update(&shared, &proofs, &Job::default());
    PeriodicWorker::start(&replays.context, "readiness", |_| ROUND, Vec::new(), round)
}

pub fn check_readiness(replays: &ReplayContext, proofs: &Proofs, job: &Job) -> Vec<Readiness> {
    ReadinessChecks::default().update(replays, proofs, job)
}

/// The problems that one check found.
struct FoundProblems {
    problems: Vec<String>,
    has_failed: bool,
    due: Instant,
}

impl FoundProblems {
    fn new(found: Result<Vec<String>>) -> Self {
        let has_failed = found.is_err();
        let problems = found.unwrap_or_else(|error| vec![format!("{error:#}")]);
        let due = Instant::now() + if problems.is_empty() { EVERY_WHEN_READY } else { EVERY - ROUND / 2 };
        Self { problems, has_failed, due }
    }
}

#[derive(Default)]
struct ReadinessChecks {
    ledger: Option<FoundProblems>,
    /// With the pipeline as it was when it was checked.
    pipelines: BTreeMap<PipelineId, (Arc<Pipeline>, FoundProblems)>,
}

impl ReadinessChecks {
    /// Checks what is due, and gives the readiness of every pipeline in the registry's order.
    fn update(&mut self, replays: &ReplayContext, proofs: &Proofs, job: &Job) -> Vec<Readiness> {
        let is_fresh = |last: &FoundProblems| {
            let has_broken = last.problems.is_empty() && replays.ledger.health() != LedgerHealth::Readable;
            Instant::now() < last.due && !has_broken
        };
        let check = || FoundProblems::new(replays.ledger.sync(job).and_then(|()| ledger_problems(replays)));
        let (ledger, all) =
            (self.ledger.take().filter(is_fresh).unwrap_or_else(check), replays.context.pipelines.all());
        if ledger.has_failed {
            self.pipelines.clear();
        } else {
            let due = |pipeline: &Arc<Pipeline>| {
                self.pipelines.get(&pipeline.id).filter(|(then, _)| Arc::ptr_eq(then, pipeline)).map(|it| it.1.due)
            };
            let chosen = to_check(all.iter().map(|pipeline| (pipeline, due(pipeline))), Instant::now());
            self.pipelines.extend(check_pipelines(&chosen, replays, proofs));
        }
        let readiness = |pipeline: &Arc<Pipeline>| {
            let own = self.pipelines.get(&pipeline.id).into_iter().flat_map(|(_, own)| &own.problems);
            let problems = Vec::from_iter(ledger.problems.iter().chain(own).cloned());
            Readiness { pipeline: pipeline.name.clone(), ready: problems.is_empty(), problems }
        };
        let found = all.iter().map(readiness).collect();
        self.ledger = Some(ledger);
        found
    }
}

/// Everything that has never been checked, and a few of the others that are longest overdue.
fn to_check<T>(all: impl Iterator<Item = (T, Option<Instant>)>, now: Instant) -> Vec<T> {
    let (new, known): (Vec<_>, Vec<_>) = all.partition(|(_, due)| due.is_none());
    let overdue = known.into_iter().filter(|(_, due)| *due <= Some(now));
    new.into_iter().chain(overdue.k_smallest_by_key(RECHECKS_PER_ROUND, |(_, due)| *due)).map(|(it, _)| it).collect()
}

fn check_pipelines(
    pipelines: &[&Arc<Pipeline>],
    replays: &ReplayContext,
    proofs: &Proofs,
) -> Vec<(PipelineId, (Arc<Pipeline>, FoundProblems))> {
    let check_one = |&pipeline: &&Arc<Pipeline>| {
        let found = FoundProblems::new(proofs(replays, pipeline.clone()).and_then(|proof| proof.problems()));
        (pipeline.id, (pipeline.clone(), found))
    };
    let check = |some: &[&Arc<Pipeline>]| Vec::from_iter(some.iter().map(check_one));
    let mut parts = pipelines.chunks(pipelines.len().div_ceil(MOST_THREADS).max(RECHECKS_PER_ROUND));
    let own = parts.next().unwrap_or_default();
    std::thread::scope(|scope| {
        let others = Vec::from_iter(parts.map(|part| scope.spawn(move || check(part))));
        let joined = others.into_iter().flat_map(|thread| thread.join().unwrap_or_else(|panic| resume_unwind(panic)));
        check(own).into_iter().chain(joined).collect()
    })
}

/// The ledger must have been synced.
pub fn ledger_problems(replays: &ReplayContext) -> Result<Vec<String>> {
    let (cluster, topic) = replays.ledger.location()?;
    if replays.ledger.health() == LedgerHealth::Missing {
        return Ok(vec![missing_ledger(topic)]);
    }
    // Settings that cannot be read are unknown, and only what is known to be wrong refuses a replay.
    let flaw = may_forget(topic, &cluster.topic_settings(topic).unwrap_or_default());
    Ok(flaw.into_iter().chain(write_problem(replays, cluster, topic)).collect())
}

fn may_forget(ledger: &str, settings: &TopicSettings) -> Option<String> {
    let flaw = match (settings.compacted, settings.retention_ms, settings.retention_bytes) {
        (true, ..) => "is compacted".into(),
        (_, Some(ms), _) => format!("expires after {}", text::age(ms)),
        (.., Some(bytes)) => format!("expires past {}", bytesize::ByteSize(bytes as u64)),
        _ => return None,
    };
    let remedy = "set its cleanup.policy=delete, retention.ms=-1 and retention.bytes=-1";
    Some(format!("the ledger `{ledger}` {flaw}, and a park that it forgot could be sent twice; {remedy}"))
}

pub fn write_problem(replays: &ReplayContext, cluster: &Cluster, topic: &str) -> Option<String> {
    let denied = replays.context.permit.is_some() && cluster.may_write(topic) == Ok(Some(false));
    denied.then(|| format!("writing to the topic `{topic}` is denied; grant this login Write on it"))
}

/// Why a record that is sent to `topic` might never be consumed.
pub fn commit_problem(cluster: &Cluster, group: &str, topic: &str) -> Result<Option<String>, KafkaError> {
    Ok(match answered(cluster.committed(group, topic))? {
        Ok(commits) if commits.is_empty() => Some(format!(
            "the group `{group}` has no commits on `{topic}`, so nothing may be reading it; check --group, and start the consumer"
        )),
        Ok(_) => None,
        Err(error) => Some(error.message),
    })
}

/// The outer error is a failure to get an answer, and the inner one is the cluster's answer.
pub fn answered<T>(result: Result<T, KafkaError>) -> Result<Result<T, KafkaError>, KafkaError> {
    match result {
        Err(error) if error.fault == Fault::Unreachable => Err(error),
        result => Ok(result),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn new_pipelines_are_checked_at_once_and_the_others_take_turns() {
        let start = Instant::now();
        let due = [Some(4), None, Some(1), Some(9), Some(3), Some(2), None];
        let due = due.map(|seconds| seconds.map(|seconds| start + Duration::from_secs(seconds)));
        assert_eq!(to_check(due.into_iter().enumerate(), start + Duration::from_secs(5)), [1, 6, 2, 5, 4]);
        assert_eq!(to_check(due.into_iter().enumerate(), start), [1, 6]);
    }

    #[test]
    fn a_ledger_that_can_lose_entries_refuses_replays() {
        let kept = TopicSettings::default;
        let flaw = |settings| may_forget("l", &settings);
        assert_eq!(flaw(kept()), None);
        assert!(flaw(TopicSettings { compacted: true, ..kept() }).unwrap().contains("is compacted"));
        assert!(flaw(TopicSettings { retention_ms: Some(1), ..kept() }).unwrap().contains("expires after"));
        assert!(flaw(TopicSettings { retention_bytes: Some(1), ..kept() }).unwrap().contains("expires past"));
    }
}
