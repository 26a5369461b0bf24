//! Tests the clusters, and each topic and group that a pipeline relies on.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{Condition, Diagnosis, Test, side_by_side};
use crate::app::features::App;
use crate::kafka::{Cluster, Fault, KafkaError, Reader, Span};
use crate::pipeline::Pipeline;
use crate::record::text;
use crate::replay::Readiness;
use crate::runtime::{Job, Priority};

/// How long a fetch may stay unanswered.
const PATIENCE: Duration = Duration::from_secs(6);

pub(super) fn test(app: &App, job: &Job) -> Vec<Diagnosis> {
    let context = &*app.context;
    let mut checks =
        side_by_side(context.clusters.iter().map(|cluster| Box::new(|| brokers(cluster)) as Test).collect());
    // Each further test would wait for the same fault again.
    let is_up = |name: &str| {
        checks.iter().any(|check| check.subject == cluster_subject(name) && check.verdict == Condition::Ok)
    };
    let mut tests: Vec<Test> = Vec::new();
    let ledger = context.config.ledger.iter().map(|ledger| Need {
        owner: "ledger",
        key: "topic",
        cluster: &ledger.cluster,
        topic: &ledger.topic,
        kind: NeedKind::Ledger,
    });
    for need in context.config.pipelines.iter().flat_map(|pipeline| needs(pipeline)).chain(ledger) {
        let cluster = context.cluster(need.cluster).ok().filter(|_| is_up(need.cluster));
        tests.push(Box::new(move || need.test(cluster, app, job)));
    }
    if context.clusters.iter().all(|cluster| is_up(&cluster.config.name)) {
        tests.push(Box::new(|| readiness(app)));
    }
    checks.extend(side_by_side(tests));
    if context.config.pipelines.is_empty() && !context.config.clusters.is_empty() {
        checks.push(Diagnosis::new(
            "pipelines",
            Condition::Warning,
            "there is none; give --preset, or run `parkwatch init`",
        ));
    }
    for check in checks.iter_mut().filter(|check| check.verdict == Condition::NotReady && context.permit.is_none()) {
        check.verdict = Condition::Warning;
    }
    checks
}

/// The judgement that a replay itself would meet.
fn readiness(app: &App) -> Vec<Diagnosis> {
    let found = app.replays.readiness().wait(Duration::MAX).and_then(Result::ok).unwrap_or_default();
    let check = |found: Readiness| match found.ready {
        true => Diagnosis::new(format!("{} replays", found.pipeline), Condition::Ok, "ready"),
        false => Diagnosis::new(format!("{} replays", found.pipeline), Condition::NotReady, found.problems.join(". ")),
    };
    found.into_iter().map(check).collect()
}

fn cluster_subject(name: &str) -> String {
    format!("cluster {name}")
}

fn brokers(cluster: &Cluster) -> Vec<Diagnosis> {
    let subject = cluster_subject(&cluster.config.name);
    let advertised = match cluster.advertised() {
        Ok(advertised) => advertised,
        Err(error) => return vec![Diagnosis::new(subject, Condition::Failed, error)],
    };
    let reached = advertised.values().filter(|fault| fault.is_none()).count();
    let seen = format!("{} answers, {}", cluster.config.brokers, cluster.config.login());
    let mut checks = vec![match reached {
        0 => Diagnosis::new(subject, Condition::Failed, format!("{seen}, but none of its brokers can be reached")),
        _ => Diagnosis::new(subject, Condition::Ok, seen),
    }];
    checks.extend(advertised.into_iter().map(|(address, fault)| {
        let reached = fault.map_or_else(|| Ok("its advertised address works".into()), Err);
        Diagnosis::of(format!("broker {address}"), reached, Condition::Failed)
    }));
    checks
}

/// Something on a cluster that parkwatch relies on.
struct Need<'a> {
    /// The pipeline's name, or `ledger`.
    owner: &'a str,
    /// The profile's key that names it.
    key: &'static str,
    cluster: &'a str,
    topic: &'a str,
    kind: NeedKind<'a>,
}

enum NeedKind<'a> {
    /// A topic that watching reads.
    Watched,
    DeadLetters,
    Ledger,
    /// A topic that only replays need.
    ForReplays,
    /// A group's commits on the topic. A replay worker rightly has none before its first run.
    Group {
        name: &'a str,
        must_commit: bool,
    },
}

fn needs(pipeline: &Pipeline) -> Vec<Need<'_>> {
    let on = |cluster, key, topic, kind| Need { owner: &pipeline.name, key, cluster, topic, kind };
    let (home, parks) = (pipeline.cluster.as_str(), pipeline.dlq_cluster.as_str());
    let mut needs = vec![on(parks, "dlq_topic", &pipeline.dlq_topic, NeedKind::DeadLetters)];
    if let Some(topic) = &pipeline.topic {
        needs.push(on(home, "topic", topic, NeedKind::Watched));
        needs.extend(
            pipeline.group.iter().map(|name| on(home, "group", topic, NeedKind::Group { name, must_commit: true })),
        );
    }
    for output in &pipeline.outputs {
        needs.push(on(home, output.key, &output.topic, NeedKind::ForReplays));
    }
    if let Some((topic, name)) = pipeline.staging_topic().zip(pipeline.target_group()) {
        needs.push(on(parks, "staging_topic", topic, NeedKind::ForReplays));
        needs.push(on(parks, "worker_group", &pipeline.dlq_topic, NeedKind::Group { name, must_commit: false }));
    }
    needs.extend(pipeline.retry_topics.keys().map(|topic| on(home, "retry_topics", topic, NeedKind::ForReplays)));
    needs
}

impl Need<'_> {
    fn test(self, cluster: Option<&Arc<Cluster>>, app: &App, job: &Job) -> Vec<Diagnosis> {
        let (verdict, detail) = match cluster {
            Some(cluster) => self.judge(cluster, app, job),
            None => (Condition::Skipped, format!("the cluster {} has failed", self.cluster)),
        };
        vec![Diagnosis::new(format!("{} {}", self.owner, self.key), verdict, detail)]
    }

    fn judge(&self, cluster: &Arc<Cluster>, app: &App, job: &Job) -> (Condition, String) {
        if let NeedKind::Group { name, must_commit } = self.kind {
            return self.group(cluster, name, must_commit);
        }
        match (readable(cluster, self.topic), &self.kind) {
            (Err(error), _) if error.fault != Fault::Unreachable && self.key == "expanded_topic" => {
                let newest = "Only partial backfills need it, and the newest Lago has no such topic";
                (Condition::Warning, format!("{}. {newest}", self.remedy(cluster, &error)))
            }
            (Err(error), NeedKind::ForReplays) => (Condition::NotReady, self.remedy(cluster, &error)),
            (Err(error), NeedKind::Ledger) if error.fault == Fault::Missing => {
                (Condition::NotReady, self.remedy(cluster, &error))
            }
            (Err(error), _) => (Condition::Failed, self.remedy(cluster, &error)),
            (Ok(seen), NeedKind::DeadLetters) => self.retention(cluster, &seen),
            (Ok(seen), NeedKind::Ledger) => match app.ledger.sync(job) {
                Ok(()) => self.retention(cluster, &seen),
                Err(error) => (Condition::Failed, format!("{error:#}")),
            },
            (Ok(seen), _) => (Condition::Ok, seen),
        }
    }

    fn remedy(&self, cluster: &Cluster, error: &KafkaError) -> String {
        match (error.fault, self.key) {
            (Fault::Missing, key) if key == "staging_topic" || matches!(self.kind, NeedKind::Ledger) => {
                format!("{error}; `parkwatch init --create-topics` makes it")
            }
            (Fault::Missing, key) => {
                let listed = cluster.metadata(None).ok();
                let names = listed.iter().flat_map(|listed| listed.topics()).map(|topic| topic.name());
                let near =
                    text::nearest(self.topic, names).map(|near| format!(" (is it `{near}`?)")).unwrap_or_default();
                format!("{error}; set `{key}` in the profile{near}")
            }
            (Fault::Denied, _) => format!("{error}: it needs Read on the topic"),
            (Fault::Unreachable, _) => error.to_string(),
        }
    }

    fn retention(&self, cluster: &Cluster, seen: &str) -> (Condition, String) {
        match cluster.topic_settings(self.topic).map(|settings| settings.retention_ms) {
            Ok(Some(kept)) => (Condition::Ok, format!("{seen}, kept for {}", text::age(kept))),
            Ok(None) => (Condition::Ok, format!("{seen}, with no limit on age")),
            Err(_) => {
                (Condition::Warning, format!("{seen}; its retention cannot be read; allow DescribeConfigs on it"))
            }
        }
    }

    fn group(&self, cluster: &Cluster, name: &str, must_commit: bool) -> (Condition, String) {
        match cluster.committed(name, self.topic) {
            Ok(_) if !must_commit => (Condition::Ok, format!("{name}: its commits can be read")),
            Ok(commits) if commits.is_empty() => {
                let remedy = "set `group` to the consumer's, which `parkwatch init` can find";
                (
                    Condition::NotReady,
                    format!("{name} has no commits on {}, so its lag is unknown; {remedy}", self.topic),
                )
            }
            Ok(commits) => {
                (Condition::Ok, format!("{name}: commits on {}", text::plural(commits.len() as u64, "partition")))
            }
            Err(_) if cluster.partitions(self.topic).is_err() => {
                (Condition::Skipped, format!("{} cannot be read", self.topic))
            }
            Err(error) if error.fault == Fault::Denied => {
                (Condition::Failed, format!("{error}: it needs Describe on the group"))
            }
            Err(error) => (Condition::Failed, error.to_string()),
        }
    }
}

/// Describe is enough to learn a topic's offsets, so this also fetches from it, at its end.
fn readable(cluster: &Arc<Cluster>, topic: &str) -> Result<String, KafkaError> {
    let spans = cluster.spans(topic)?;
    let mut reader = Reader::open(cluster, topic, Priority::Outcomes)?;
    spans.iter().take(1).for_each(|span| reader.start(span.partition, span.end));
    let began = Instant::now();
    while reader.poll(Duration::from_millis(100), |_| {})? == 0 {
        if began.elapsed() > PATIENCE {
            return Err(reader.silence());
        }
    }
    let offsets = spans.iter().map(Span::offsets).sum();
    Ok(format!("{topic}: {}, {}", text::plural(spans.len() as u64, "partition"), text::plural(offsets, "offset")))
}
