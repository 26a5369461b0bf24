//! Tests the clusters, and each topic and group that a pipeline relies on.

use super::report::{Condition, Diagnosis};
use crate::app::App;
use crate::kafka::{Cluster, Fault, KafkaError, Span, Subscription, Topic};
use crate::pipeline::{Discovery, NamedTopic, Pipeline};
use crate::replay::Readiness;
use crate::runtime::prelude::*;

/// How long a fetch may stay unanswered.
const PATIENCE: Duration = Duration::from_secs(6);
const MOST_THREADS: usize = 16;

/// Tests each item, on a few threads, and gives the results in the items' order.
pub(super) fn side_by_side<T: Sync>(items: &[T], test: impl Fn(&T) -> Vec<Diagnosis> + Sync) -> Vec<Diagnosis> {
    std::thread::scope(|scope| {
        let shares = items.chunks(items.len().div_ceil(MOST_THREADS).max(1));
        let running = Vec::from_iter(shares.map(|share| scope.spawn(|| Vec::from_iter(share.iter().flat_map(&test)))));
        // A test that died must not pass for one that found nothing wrong.
        running.into_iter().flat_map(|it| it.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))).collect()
    })
}

pub(super) fn test(app: &App, job: &Job) -> Vec<Diagnosis> {
    let (clusters, pipelines) = (Vec::from_iter(app.context.clusters.iter()), app.pipelines().all());
    let mut checks = side_by_side(&clusters, |cluster| token_and_brokers(cluster));
    // On a cluster that is down, each further test would wait for the same fault again.
    let works = |subject| checks.iter().any(|check| check.subject == subject && check.state == Condition::Ok);
    let up = Vec::from_iter(clusters.iter().filter(|cluster| works(cluster_subject(cluster))));
    let ledger = app.config().ledger.iter().map(|ledger| Need {
        owner: "ledger",
        named: NamedTopic { key: "topic", topic: Topic::on(&ledger.cluster, &ledger.topic), optional: None },
        kind: NeedKind::Ledger,
    });
    let needs = Vec::from_iter(pipelines.iter().flat_map(|pipeline| needs(pipeline)).chain(ledger));
    checks.extend(side_by_side(&needs, |need| {
        let (state, detail) = match up.iter().find(|cluster| cluster.config.name == need.named.topic.cluster) {
            Some(cluster) => need.judge(cluster, app, job),
            None => (Condition::Skipped, format!("the cluster {} has failed", need.named.topic.cluster)),
        };
        vec![Diagnosis::new(format!("{} {}", need.owner, need.named.key), state, detail)]
    }));
    if up.len() == clusters.len() {
        checks.extend(readiness(app));
    }
    match app.discovery.as_ref().filter(|_| up.len() == clusters.len()) {
        Some(discovery) => checks.push(discover(app, discovery)),
        None if pipelines.is_empty() && app.discovery.is_none() && !clusters.is_empty() => {
            let remedy = "there is none; give --preset, or run `parkwatch init`";
            checks.push(Diagnosis::new("pipelines", Condition::Warning, remedy));
        }
        None => {}
    }
    for check in checks.iter_mut().filter(|check| check.state == Condition::NotReady && app.context.permit.is_none()) {
        check.state = Condition::Warning;
    }
    checks
}

/// Discovered pipelines are only counted, unless the flags name them: a cluster can have hundreds that are not ours.
fn discover(app: &App, discovery: &Discovery) -> Diagnosis {
    let report = match discovery.look(None).wait(Duration::MAX).unwrap_or_else(|| Ok(discovery.report())) {
        Ok(report) => report,
        Err(error) => return Diagnosis::new("discovery", Condition::Warning, format!("{error:#}")),
    };
    let found = app.pipelines().all().iter().filter(|pipeline| pipeline.discovered.is_some()).count() as u64;
    let state = if report.not_examined.is_empty() { Condition::Ok } else { Condition::Warning };
    let found = format!("Found {}; --pipeline NAME tests one.", plural(found, "dead-letter topic"));
    Diagnosis::new("discovery", state, [report.headline(), found].into_iter().chain(report.caveats()).join(" "))
}

/// The checks that a replay itself makes before it starts.
fn readiness(app: &App) -> Vec<Diagnosis> {
    let found = app.replays.readiness().wait(Duration::MAX).and_then(Result::ok).unwrap_or_default();
    let check = |found: Readiness| match found.ready {
        true => Diagnosis::new(format!("{} replays", found.pipeline), Condition::Ok, "ready"),
        false => Diagnosis::new(format!("{} replays", found.pipeline), Condition::NotReady, found.problems.join(". ")),
    };
    found.into_iter().map(check).collect()
}

fn cluster_subject(cluster: &Cluster) -> String {
    format!("cluster {}", cluster.config.name)
}

fn token_and_brokers(cluster: &Cluster) -> Vec<Diagnosis> {
    let token = cluster.test_token().map(|seen| Diagnosis::of(format!("token {}", cluster.config.name), seen));
    let rest = match token.as_ref().is_some_and(|token| token.state == Condition::Failed) {
        true => vec![Diagnosis::new(cluster_subject(cluster), Condition::Skipped, "its token has failed")],
        false => brokers(cluster),
    };
    token.into_iter().chain(rest).collect()
}

fn brokers(cluster: &Cluster) -> Vec<Diagnosis> {
    let subject = cluster_subject(cluster);
    let advertised = match cluster.advertised() {
        Ok(advertised) => advertised,
        Err(error) => return vec![Diagnosis::new(subject, Condition::Failed, error)],
    };
    let reached = advertised.values().filter(|fault| fault.is_none()).count();
    let route = cluster.config.proxy.as_ref().map(|proxy| format!(" through {proxy}")).unwrap_or_default();
    let seen = format!("{} answers{route}, {}", cluster.config.brokers, cluster.config.login());
    let mut checks = vec![match reached {
        0 => Diagnosis::new(subject, Condition::Failed, format!("{seen}, but none of its brokers can be reached")),
        _ => Diagnosis::new(subject, Condition::Ok, seen),
    }];
    checks.extend(advertised.into_iter().map(|(address, fault)| {
        let reached = fault.map_or_else(|| Ok("its advertised address works".into()), Err);
        Diagnosis::of(format!("broker {address}"), reached)
    }));
    checks
}

/// Something on a cluster that parkwatch relies on.
struct Need<'a> {
    /// The pipeline's name, or `ledger`.
    owner: &'a str,
    named: NamedTopic,
    kind: NeedKind<'a>,
}

enum NeedKind<'a> {
    /// A topic that watching reads.
    Watched,
    /// A watched topic whose retention matters.
    DeadLetters,
    /// The record of replays, which is also read through.
    Ledger,
    /// A topic that only replays need.
    ForReplays,
    /// A group's commits on the topic. A replay worker rightly has none before its first run.
    Group { name: &'a str, must_commit: bool },
}

fn needs(pipeline: &Pipeline) -> Vec<Need<'_>> {
    let mut needs = Vec::new();
    for named in pipeline.named_topics() {
        let (kind, reader) = match named.key {
            "dlq_topic" => (NeedKind::DeadLetters, None),
            "topic" => (NeedKind::Watched, Some(("group", pipeline.group.as_deref(), named.topic.clone()))),
            "staging_topic" => (NeedKind::ForReplays, Some(("worker_group", pipeline.target_group(), pipeline.dlq()))),
            _ => (NeedKind::ForReplays, None),
        };
        needs.push(Need { owner: &pipeline.name, named, kind });
        if let Some((key, Some(name), topic)) = reader {
            let kind = NeedKind::Group { name, must_commit: key == "group" };
            needs.push(Need { owner: &pipeline.name, named: NamedTopic { key, topic, optional: None }, kind });
        }
    }
    needs
}

impl Need<'_> {
    fn topic(&self) -> &str {
        &self.named.topic.name
    }

    fn judge(&self, cluster: &Arc<Cluster>, app: &App, job: &Job) -> (Condition, String) {
        if let NeedKind::Group { name, must_commit } = self.kind {
            return self.group(cluster, name, must_commit);
        }
        match (readable(cluster, self.topic()), &self.kind) {
            (Err(error), kind) => {
                let remedy = self.remedy(cluster, &error);
                match (kind, self.named.optional.filter(|_| error.fault != Fault::Unreachable)) {
                    (_, Some(why)) => (Condition::Warning, format!("{remedy}. {}", why.for_doctor)),
                    (NeedKind::ForReplays, _) => (Condition::NotReady, remedy),
                    (NeedKind::Ledger, _) if error.fault == Fault::Missing => (Condition::NotReady, remedy),
                    _ => (Condition::Failed, remedy),
                }
            }
            (Ok(seen), NeedKind::DeadLetters) => self.retention(cluster, &seen),
            (Ok(seen), NeedKind::Ledger) => match app.ledger.sync(job) {
                Ok(()) => self.retention(cluster, &seen),
                Err(error) => (Condition::Failed, format!("{error:#}")),
            },
            (Ok(seen), _) => (Condition::Ok, seen),
        }
    }

    fn remedy(&self, cluster: &Cluster, error: &KafkaError) -> String {
        match (error.fault, self.named.key) {
            (Fault::Missing, key) if key == "staging_topic" || matches!(self.kind, NeedKind::Ledger) => {
                format!("{error}; `parkwatch init --create-topics` makes it")
            }
            (Fault::Missing, key) => {
                let listed = cluster.metadata(None).ok();
                let names = listed.iter().flat_map(|listed| listed.topics()).map(|topic| topic.name());
                let guess = text::nearest(self.topic(), names).map(|near| format!(" (is it `{near}`?)"));
                format!("{error}; set `{key}` in the profile{}", guess.unwrap_or_default())
            }
            (Fault::Denied, _) => format!("{error}: it needs Read on the topic"),
            (Fault::Unreachable | Fault::Unsupported, _) => error.to_string(),
        }
    }

    fn retention(&self, cluster: &Cluster, seen: &str) -> (Condition, String) {
        let unknown = "its retention cannot be read; allow DescribeConfigs on it";
        match cluster.topic_settings(self.topic()).map(|settings| settings.retention_ms) {
            Ok(Some(kept)) => (Condition::Ok, format!("{seen}, kept for {}", text::age(kept))),
            Ok(None) => (Condition::Ok, format!("{seen}, with no limit on age")),
            Err(_) => (Condition::Warning, format!("{seen}; {unknown}")),
        }
    }

    fn group(&self, cluster: &Cluster, name: &str, must_commit: bool) -> (Condition, String) {
        let topic = self.topic();
        match cluster.committed(name, topic) {
            Ok(_) if !must_commit => (Condition::Ok, format!("{name}: its commits can be read")),
            Ok(commits) if commits.is_empty() => {
                let remedy = "set `group` to the consumer's, which `parkwatch init` can find";
                (Condition::NotReady, format!("{name} has no commits on {topic}, so its lag is unknown; {remedy}"))
            }
            Ok(commits) => (Condition::Ok, format!("{name}: commits on {}", plural(commits.len() as u64, "partition"))),
            Err(_) if cluster.partitions(topic).is_err() => (Condition::Skipped, format!("{topic} cannot be read")),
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
    let mut subscription = Subscription::following(cluster, topic, Priority::Outcomes);
    spans.iter().take(1).for_each(|span| subscription.start(span.partition, span.end));
    while subscription.poll(Duration::from_millis(100), |_| {})? == 0 {
        if subscription.silent_for() > PATIENCE {
            return Err(subscription.silence());
        }
    }
    let offsets = spans.iter().map(Span::offsets).sum();
    Ok(format!("{topic}: {}, {}", text::plural(spans.len() as u64, "partition"), text::plural(offsets, "offset")))
}
