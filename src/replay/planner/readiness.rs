//! Whether a replay could start, known from launch and not at the moment of need.

use std::time::{Duration, Instant};

use anyhow::Result;
use serde::Serialize;

use crate::kafka::{Cluster, Fault, KafkaError};
use crate::pipeline::{Pipeline, Route};
use crate::record::text;
use crate::replay::{LedgerHealth, Replays};
use crate::runtime::{Job, Rounds, Task};

const INIT: &str = "run `parkwatch init --create-topics`";
/// How often readiness is checked while all is well, and while it is not.
const EVERY: (Duration, Duration) = (Duration::from_secs(20), Duration::from_secs(2));

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Readiness {
    pub pipeline: String,
    pub ready: bool,
    /// Each names its remedy. Being read-only is not among them.
    pub problems: Vec<String>,
}

impl Replays {
    pub fn readiness(&self) -> Task<Vec<Readiness>> {
        self.task(|replays, job| Ok(replays.check_all(job)))
    }

    pub fn watch_readiness(&self) -> Rounds<Vec<Readiness>> {
        let (replays, mut last) = (self.clone(), None::<(Instant, Vec<Readiness>)>);
        Rounds::start(
            &self.context,
            "readiness",
            |_| EVERY.1,
            Vec::new(),
            move |_| {
                let is_fresh = |(at, found): &(Instant, Vec<Readiness>)| {
                    at.elapsed() < EVERY.0
                        && found.iter().all(|it| it.ready)
                        && replays.ledger.health() == LedgerHealth::Readable
                };
                let latest = last
                    .take()
                    .filter(is_fresh)
                    .unwrap_or_else(|| (Instant::now(), replays.check_all(&Job::default())));
                last.insert(latest).1.clone()
            },
        )
    }

    fn check_all(&self, job: &Job) -> Vec<Readiness> {
        let failed = |error: anyhow::Error| vec![format!("{error:#}")];
        let ledger = self.ledger.sync(job).and_then(|()| self.ledger_problems());
        let check = |pipeline: &std::sync::Arc<Pipeline>| {
            let problems = match &ledger {
                Ok(ledger) => [ledger.clone(), self.pipeline_problems(pipeline).unwrap_or_else(failed)].concat(),
                Err(error) => vec![format!("{error:#}")],
            };
            Readiness { pipeline: pipeline.name.clone(), ready: problems.is_empty(), problems }
        };
        self.context.pipelines.all().iter().map(check).collect()
    }

    /// The ledger must have been synced.
    pub fn ledger_problems(&self) -> Result<Vec<String>> {
        let Some(ledger) = &self.context.config.ledger else {
            return Ok(vec!["there is no cluster for the ledger".into()]);
        };
        let (cluster, topic) = (self.context.cluster(&ledger.cluster)?, &ledger.topic);
        if self.ledger.health() == LedgerHealth::Missing {
            return Ok(vec![format!("the ledger `{topic}` does not exist; {INIT}")]);
        }
        // Settings that cannot be read are unknown, and only what is known to be wrong refuses a replay.
        let settings = cluster.topic_settings(topic).unwrap_or_default();
        let flaw = match (settings.compacted, settings.retention_ms, settings.retention_bytes) {
            (true, ..) => Some("is compacted".into()),
            (_, Some(ms), _) => Some(format!("expires after {}", text::age(ms))),
            (.., Some(bytes)) => Some(format!("expires past {}", bytesize::ByteSize(bytes as u64))),
            _ => None,
        };
        let remedy = "set its cleanup.policy=delete, retention.ms=-1 and retention.bytes=-1";
        let flaw = flaw.map(|flaw| {
            format!("the ledger `{topic}` {flaw}, and a park that it forgot could be sent twice; {remedy}")
        });
        Ok(flaw.into_iter().chain(self.write_problem(cluster, topic)).collect())
    }

    pub fn pipeline_problems(&self, pipeline: &Pipeline) -> Result<Vec<String>> {
        let cluster = self.target_cluster(pipeline)?;
        let mut problems = Vec::new();
        match (&pipeline.route, &pipeline.group) {
            (Route::Staged { topic, .. }, _) => match lasting(cluster.partitions(topic))? {
                Err(error) if error.fault == Fault::Missing => {
                    problems.push(format!("the staging topic `{topic}` does not exist; {INIT}"))
                }
                Err(error) => problems.push(error.message),
                Ok(_) => problems.extend(self.write_problem(cluster, topic)),
            },
            (_, None) => {
                problems.push("the consumer's group is not known; give --group, or `group` in the profile".into())
            }
            (route, Some(group)) => {
                if let Some(topic) = &pipeline.topic {
                    problems.extend(commit_problem(cluster, group, topic)?);
                }
                if let (Route::Input { enriched, .. }, Some(topic)) = (route, &pipeline.topic) {
                    problems.extend(self.write_problem(cluster, topic));
                    let unreadable = lasting(cluster.partitions(enriched))?.err();
                    problems.extend(
                        unreadable
                            .map(|error| format!("{error}; outcomes are read from it, so check `enriched_topic`")),
                    );
                }
            }
        }
        Ok(problems)
    }

    fn write_problem(&self, cluster: &Cluster, topic: &str) -> Option<String> {
        let denied = self.context.permit.is_some() && cluster.may_write(topic) == Ok(Some(false));
        denied.then(|| format!("writing to the topic `{topic}` is denied; grant this login Write on it"))
    }
}

/// Why a record that is sent to `topic` might never be consumed.
pub fn commit_problem(cluster: &Cluster, group: &str, topic: &str) -> Result<Option<String>, KafkaError> {
    Ok(match lasting(cluster.committed(group, topic))? {
        Ok(commits) if commits.is_empty() => Some(format!(
            "the group `{group}` has no commits on `{topic}`, so nothing may be reading it; check --group, and start the consumer"
        )),
        Ok(_) => None,
        Err(error) => Some(error.message),
    })
}

/// Parts an answer, good or bad, from a failure to get one.
fn lasting<T>(result: Result<T, KafkaError>) -> Result<Result<T, KafkaError>, KafkaError> {
    match result {
        Err(error) if error.fault == Fault::Unreachable => Err(error),
        result => Ok(result),
    }
}
