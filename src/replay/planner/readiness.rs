//! Whether a replay could start, known from launch and not at the moment of need.

use crate::kafka::{Cluster, Fault, KafkaError, TopicSettings};
use crate::pipeline::Pipeline;
use crate::replay::proof::Proofs;
use crate::replay::{LedgerHealth, ReplayContext};
use crate::runtime::prelude::*;
use crate::runtime::{PeriodicWorker, Runtime};

pub const RUN_INIT: &str = "run `parkwatch init --create-topics`";
/// How often readiness is checked while all is well, and while it is not.
const EVERY_WHEN_READY: Duration = Duration::from_secs(20);
const EVERY: Duration = Duration::from_secs(2);

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Readiness {
    pub pipeline: String,
    pub ready: bool,
    /// Each names its remedy. Being read-only is not among them.
    pub problems: Vec<String>,
}

pub fn watch_readiness(replays: &ReplayContext, proofs: &Proofs) -> PeriodicWorker<Vec<Readiness>> {
    let (shared, proofs, mut last) = (replays.clone(), proofs.clone(), None::<(Instant, Vec<Readiness>)>);
    let round = move |_: &Runtime| {
        let is_fresh = |(at, found): &(Instant, Vec<Readiness>)| {
            let is_well = found.iter().all(|it| it.ready) && shared.ledger.health() == LedgerHealth::Readable;
            is_well && found.len() == shared.context.pipelines.all().len() && at.elapsed() < EVERY_WHEN_READY
        };
        let check = || (Instant::now(), check_readiness(&shared, &proofs, &Job::default()));
        let latest = last.take().filter(is_fresh).unwrap_or_else(check);
        last.insert(latest).1.clone()
    };
    PeriodicWorker::start(&replays.context, "readiness", |_| EVERY, Vec::new(), round)
}

pub fn check_readiness(replays: &ReplayContext, proofs: &Proofs, job: &Job) -> Vec<Readiness> {
    let failed = |error: &anyhow::Error| vec![format!("{error:#}")];
    let ledger = replays.ledger.sync(job).and_then(|()| ledger_problems(replays));
    let check = |pipeline: &Arc<Pipeline>| {
        let own = || proofs(replays, pipeline.clone()).and_then(|proof| proof.problems());
        let problems = ledger
            .as_ref()
            .map_or_else(failed, |ledger| [ledger.clone(), own().unwrap_or_else(|error| failed(&error))].concat());
        Readiness { pipeline: pipeline.name.clone(), ready: problems.is_empty(), problems }
    };
    replays.context.pipelines.all().iter().map(check).collect()
}

/// The ledger must have been synced.
pub fn ledger_problems(replays: &ReplayContext) -> Result<Vec<String>> {
    let (cluster, topic) = replays.ledger.location()?;
    if replays.ledger.health() == LedgerHealth::Missing {
        return Ok(vec![format!("the ledger `{topic}` does not exist; {RUN_INIT}")]);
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
    fn a_ledger_that_can_lose_entries_refuses_replays() {
        let kept = TopicSettings::default;
        let flaw = |settings| may_forget("l", &settings);
        assert_eq!(flaw(kept()), None);
        assert!(flaw(TopicSettings { compacted: true, ..kept() }).unwrap().contains("is compacted"));
        assert!(flaw(TopicSettings { retention_ms: Some(1), ..kept() }).unwrap().contains("expires after"));
        assert!(flaw(TopicSettings { retention_bytes: Some(1), ..kept() }).unwrap().contains("expires past"));
    }
}
