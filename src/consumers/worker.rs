//! Reads each consumer's commits and its topic's offsets, and looks at what it has left unread.

use super::Consumer;
use super::lag::{Lag, PartitionOffsets, UnreadRecords};
use crate::kafka::{
    Cluster, FetchMode, KafkaError, Offsets, ReaderOptions, Span, SpansAnswer, Subscription, TopicEvent,
};
use crate::pipeline::{Context, Pipeline, Watcher, Watchers};
use crate::runtime::prelude::*;
use crate::runtime::{SourceId, millis};

/// Past this many partitions a round is costly enough to take half as often. Less often would blunt the verdict.
const WIDE: usize = 128;
const PROBE_TIME: Duration = Duration::from_millis(1500);
/// A broker sends one whole batch whatever is asked for.
const PROBE: FetchMode = FetchMode::Probe { max_bytes: 16 << 10 };
/// Up to this many offsets are read through, which counts their records exactly.
const COUNTED: i64 = 200;
const MEMBERS_EVERY: Duration = Duration::from_secs(15);
const MEMBERS_AFTER_REFUSAL: Duration = Duration::from_secs(600);

/// Watches each pipeline that names its consumer.
pub fn start(
    context: &Arc<Context>,
    stalled_after: Duration,
    counts_members: impl Fn(&Pipeline) -> bool + Send + Sync + 'static,
) -> Watchers<LagReader> {
    let shared = context.clone();
    let make = move |pipeline: &Arc<Pipeline>, cluster: &Arc<Cluster>| {
        let (group, topic) = pipeline.group.clone().zip(pipeline.topic.clone())?;
        let source = source(&shared, pipeline, &group, &topic);
        shared.sources.expect(&source);
        Some(LagReader {
            context: shared.clone(),
            source,
            probes: Subscription::new(cluster, &topic, ReaderOptions::new(Priority::Parks, PROBE)),
            consumer: Consumer { pipeline: pipeline.name.clone(), group, topic, ..Consumer::default() },
            lag: Lag::new(millis(stalled_after)),
            commits: Default::default(),
            members_due: counts_members(pipeline).then(Instant::now),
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
    /// When to count the group's members next. Only the verdict has a use for them.
    members_due: Option<Instant>,
}

impl Watcher for LagReader {
    type Reading = Consumer;

    /// The commits come first, or one could pass an end that was read a moment before.
    fn begin(&mut self) -> Option<String> {
        match self.probes.cluster().committed(&self.consumer.group, &self.consumer.topic) {
            Ok(commits) => self.commits = (commits, now()),
            Err(error) => {
                self.finish(Err(error));
                return None;
            }
        }
        Some(self.consumer.topic.clone())
    }

    fn finish(&mut self, topic: SpansAnswer) {
        let result = topic.map(|topic| self.observe(&topic.spans));
        self.consumer.error = result.as_ref().err().map(ToString::to_string);
        self.context.sources.report(&self.source, result);
        self.consumer.lag = self.lag.report();
    }

    fn reading(&self) -> Consumer {
        self.consumer.clone()
    }

    fn interval(&self) -> Duration {
        Duration::from_secs(if self.consumer.lag.partitions.len() > WIDE { 2 } else { 1 })
    }
}

impl LagReader {
    fn observe(&mut self, spans: &[Span]) {
        let (commits, at) = &self.commits;
        let offsets = spans.iter().map(|&Span { partition, start, end }| {
            (partition, PartitionOffsets { committed: commits.get(&partition).copied(), start, end })
        });
        self.lag.observe(*at, offsets.collect());
        // A login may be allowed to see offsets but not records. Lag then rests on offsets alone.
        if !self.probes.is_throttled()
            && let Err(error) = self.probe()
        {
            log::debug!("cannot look at unread records: {error}");
        }
        if self.members_due.is_some_and(|due| due <= Instant::now()) {
            let hosts = self.probes.cluster().member_hosts(&self.consumer.group).ok();
            let pause = if hosts.is_some() { MEMBERS_EVERY } else { MEMBERS_AFTER_REFUSAL };
            self.members_due = Some(Instant::now() + pause);
            self.consumer.member_hosts = hosts.map(|hosts| hosts.len());
        }
    }

    /// Reads a short backlog through, and of a long one only the first record.
    fn probe(&mut self) -> Result<usize, KafkaError> {
        let wanted = BTreeMap::from_iter(self.lag.probes(now()));
        let mut found = BTreeMap::<i32, UnreadRecords>::new();
        for (&partition, offsets) in &wanted {
            found.insert(partition, UnreadRecords { offsets: offsets.start..offsets.start, ..Default::default() });
            self.probes.start_span(Span { partition, start: offsets.start, end: offsets.end });
        }
        let (deadline, mut polled) = (Instant::now() + PROBE_TIME, Ok(0));
        while polled.is_ok() && !self.probes.is_idle() && Instant::now() < deadline {
            let mut done = BTreeSet::new();
            polled = self.probes.poll(Duration::from_millis(100), |event| {
                let partition = event.partition();
                let Some(unread) = found.get_mut(&partition).filter(|_| !done.contains(&partition)) else { return };
                match event {
                    TopicEvent::Record(record) => {
                        unread.add(record.offset, record.timestamp);
                        done.extend((wanted[&partition].end - unread.offsets.start > COUNTED).then_some(partition));
                    }
                    TopicEvent::Finished { reached, .. } => unread.offsets.end = reached,
                    TopicEvent::Lost { .. } | TopicEvent::CutBack { .. } => drop(done.insert(partition)),
                    TopicEvent::CaughtUp { .. } => {}
                }
            });
            done.into_iter().for_each(|partition| self.probes.stop(partition));
        }
        self.probes.stop_all();
        found.into_iter().for_each(|(partition, unread)| self.lag.probed(now(), partition, unread));
        polled
    }
}
