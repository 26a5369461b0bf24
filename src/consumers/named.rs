//! Watches the consumer of each pipeline that the profile or a flag names, closely enough for verdicts and gates.

use super::consumer::Consumer;
use super::lag::Lag;
use super::membership::Membership;
use super::unread::{self, Wanted};
use crate::kafka::{Cluster, Fault, Group, GroupState, KafkaError, Offsets, SpansAnswer, Subscription};
use crate::pipeline::{Context, Pipeline, Watcher, Watchers};
use crate::runtime::prelude::*;
use crate::runtime::{SourceId, millis};

/// Past this many partitions a round is costly enough to take half as often. Less often would blunt the verdict,
/// so that is only for a consumer with nothing to read, which gives it no evidence.
const WIDE: usize = 128;
const MEMBERS_EVERY: Duration = Duration::from_millis(2500);
/// A broker that cannot describe groups may hold a round up for seconds before it fails.
const MEMBERS_AFTER_FAILURE: Duration = Duration::from_secs(5);
const MEMBERS_AFTER_DENIAL: Duration = Duration::from_secs(60);

/// Watches each of the `wanted` pipelines that names its consumer.
pub fn start(context: &Arc<Context>, stalled_after: Duration, wanted: fn(&Pipeline) -> bool) -> Watchers<LagReader> {
    let shared = context.clone();
    let make = move |pipeline: &Arc<Pipeline>, cluster: &Arc<Cluster>| {
        let (group, topic) = pipeline.group.clone().zip(pipeline.topic.clone()).filter(|_| wanted(pipeline))?;
        let source = source(&shared, pipeline, &group, &topic);
        shared.sources.expect(&source);
        let (pipeline, name) = (Some(pipeline.name.clone()), pipeline.cluster.clone());
        Some(LagReader {
            context: shared.clone(),
            source,
            probes: unread::subscribe(cluster, &topic, Priority::Parks),
            consumer: Consumer { pipeline, cluster: name, group, topic: Some(topic), ..Consumer::default() },
            lag: Lag::new(millis(stalled_after)),
            commits: Default::default(),
            membership: Membership::default(),
            members_due: Instant::now(),
        })
    };
    Watchers::start(context, "lag", |pipeline| &pipeline.cluster, make)
}

/// A group that is watched on several topics is a source for each, since one of them can fail alone.
fn source(context: &Context, pipeline: &Pipeline, group: &str, topic: &str) -> SourceId {
    let reads_another_topic = context.pipelines.all().iter().any(|other| {
        (&other.cluster, &other.group) == (&pipeline.cluster, &pipeline.group)
            && other.topic.as_ref().is_some_and(|other| other != topic)
    });
    let name = if reads_another_topic { format!("group {group} reading {topic}") } else { format!("group {group}") };
    SourceId::kafka(&pipeline.cluster, &name)
}

pub struct LagReader {
    context: Arc<Context>,
    source: SourceId,
    probes: Subscription,
    consumer: Consumer,
    lag: Lag,
    /// This round's, and when they were read.
    commits: (Offsets, Millis),
    membership: Membership,
    members_due: Instant,
}

impl Watcher for LagReader {
    type Reading = Consumer;

    /// The commits come first, or one could pass an end that was read a moment before.
    fn begin(&mut self) -> Option<String> {
        match self.probes.cluster().committed(&self.consumer.group, self.probes.topic()) {
            Ok(commits) => self.commits = (commits, now()),
            Err(error) => {
                self.finish(Err(error));
                return None;
            }
        }
        self.consumer.topic.clone()
    }

    fn finish(&mut self, topic: SpansAnswer) {
        let result = topic.map(|topic| {
            self.lag.observe_spans(self.commits.1, &self.commits.0, &topic.spans);
            self.probe();
            self.read_members();
        });
        self.consumer.error = result.as_ref().err().map(ToString::to_string);
        self.context.sources.report(&self.source, result);
        self.consumer = self.membership.report(std::mem::take(&mut self.consumer), self.lag.report());
    }

    fn reading(&self) -> Consumer {
        self.consumer.clone()
    }

    fn interval(&self) -> Duration {
        let lag = &self.consumer.lag;
        let is_at_rest = lag.lag == Some(0) && !lag.is_committing() && lag.advance.since < lag.read_at;
        Duration::from_secs(match lag.partitions.len() > WIDE {
            true if is_at_rest && self.consumer.error.is_none() => 4,
            true => 2,
            false => 1,
        })
    }
}

impl LagReader {
    /// A login may be allowed to see offsets but not records. Lag then rests on offsets alone.
    fn probe(&mut self) {
        if self.probes.is_throttled() {
            return;
        }
        let (found, error) = unread::count_records(&mut self.probes, &Wanted::from_iter(self.lag.probes(now())));
        found.into_iter().for_each(|(partition, unread)| self.lag.probed(now(), partition, unread));
        error.into_iter().for_each(|error| log::debug!("cannot look at unread records: {error}"));
    }

    fn read_members(&mut self) {
        if Instant::now() < self.members_due {
            return;
        }
        let pause = match self.describe() {
            Ok(group) => {
                self.membership.described(now(), group);
                MEMBERS_EVERY
            }
            Err(error) => {
                self.membership.failed();
                if error.fault == Fault::Denied { MEMBERS_AFTER_DENIAL } else { MEMBERS_AFTER_FAILURE }
            }
        };
        self.members_due = Instant::now() + pause;
    }

    /// Kafka describes a share group as it does one that does not exist. Only the second is known to have no members.
    fn describe(&self) -> Result<Group, KafkaError> {
        let (cluster, name) = (self.probes.cluster(), &self.consumer.group);
        let group = cluster.group(name)?;
        let is_absent = group.state == GroupState::Unknown && !cluster.is_of_newer_kind(name)?;
        Ok(if is_absent { Group { state: GroupState::Empty, ..group } } else { group })
    }
}
