//! Reads each consumer's commits and its topic's offsets, and looks at what it has left unread.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::Consumer;
use super::lag::{Lag, PartitionOffsets, UnreadRecords};
use crate::kafka::{Cluster, KafkaError, Read, Reader};
use crate::pipeline::{Context, Pipeline};
use crate::runtime::{Priority, Rounds, SourceId, millis, now};

/// Past this many partitions a round is costly enough to take half as often. Less often would blunt the verdict.
const WIDE: usize = 128;
const PROBE_TIME: Duration = Duration::from_millis(1500);
/// A broker sends one whole batch whatever is asked for.
const PROBE_BYTES: u64 = 16 << 10;
/// Up to this many offsets are read through, which counts their records exactly.
const COUNTED: i64 = 200;
const MEMBERS_EVERY: Duration = Duration::from_secs(15);
const MEMBERS_AFTER_REFUSAL: Duration = Duration::from_secs(600);

/// Starts a worker for each pipeline that names its consumer.
pub fn start(
    context: &Arc<Context>,
    stalled_after: Duration,
    counts_members: impl Fn(&Pipeline) -> bool,
) -> Result<Vec<Rounds<Consumer>>> {
    let mut workers = Vec::new();
    for pipeline in context.pipelines.all().iter() {
        if let Some(mut follower) = LagReader::new(context, pipeline, stalled_after, counts_members(pipeline))? {
            let source = source(context, pipeline, &follower.consumer);
            context.sources.expect(&source);
            workers.push(Rounds::start(context, "lag", interval, follower.consumer.clone(), move |context| {
                let result = follower.round();
                let error = result.as_ref().err().map(ToString::to_string);
                context.sources.report(&source, result);
                Consumer { error, lag: follower.lag.report(), ..follower.consumer.clone() }
            }));
        }
    }
    Ok(workers)
}

/// A group that is watched on several topics is a source for each, since one of them can fail alone.
fn source(context: &Context, pipeline: &Pipeline, Consumer { group, topic, .. }: &Consumer) -> SourceId {
    let reads_another_topic = context.pipelines.all().iter().any(|other| {
        (&other.cluster, &other.group) == (&pipeline.cluster, &pipeline.group)
            && other.topic.as_ref().is_some_and(|other| other != topic)
    });
    let name = if reads_another_topic { format!("group {group} reading {topic}") } else { format!("group {group}") };
    SourceId::kafka(&pipeline.cluster, &name)
}

fn interval(consumer: &Consumer) -> Duration {
    Duration::from_secs(if consumer.lag.partitions.len() > WIDE { 2 } else { 1 })
}

struct LagReader {
    cluster: Arc<Cluster>,
    consumer: Consumer,
    lag: Lag,
    reader: Option<Reader>,
    /// When to count the group's members next. Only the verdict has a use for them.
    members_due: Option<Instant>,
}

impl LagReader {
    fn new(
        context: &Context,
        pipeline: &Pipeline,
        stalled_after: Duration,
        counts_members: bool,
    ) -> Result<Option<Self>> {
        let Some((group, topic)) = pipeline.group.clone().zip(pipeline.topic.clone()) else { return Ok(None) };
        Ok(Some(Self {
            cluster: context.cluster(&pipeline.cluster)?.clone(),
            consumer: Consumer { pipeline: pipeline.name.clone(), group, topic, ..Consumer::default() },
            lag: Lag::new(millis(stalled_after)),
            reader: None,
            members_due: counts_members.then(Instant::now),
        }))
    }

    fn round(&mut self) -> Result<(), KafkaError> {
        let Consumer { group, topic, .. } = &self.consumer;
        // In the other order, a commit could pass an end that was read a moment before.
        let commits = self.cluster.committed(group, topic)?;
        let at = now();
        let offsets = self.cluster.spans(topic)?.into_iter().map(|span| {
            (
                span.partition,
                PartitionOffsets { committed: commits.get(&span.partition).copied(), start: span.start, end: span.end },
            )
        });
        self.lag.observe(at, offsets.collect());
        // A login may be allowed to see offsets but not records. Lag then rests on offsets alone.
        if let Err(error) = self.probe() {
            log::debug!("cannot look at unread records: {error}");
        }
        if self.members_due.is_some_and(|due| due <= Instant::now()) {
            self.consumer.member_hosts = self.cluster.member_hosts(&self.consumer.group).ok().map(|hosts| hosts.len());
            let wait = if self.consumer.member_hosts.is_some() { MEMBERS_EVERY } else { MEMBERS_AFTER_REFUSAL };
            self.members_due = Some(Instant::now() + wait);
        }
        Ok(())
    }

    fn probe(&mut self) -> Result<(), KafkaError> {
        if self.reader.as_ref().is_some_and(Reader::is_throttled) {
            return Ok(());
        }
        let wanted = self.lag.probes(now());
        let reader = match &mut self.reader {
            _ if wanted.is_empty() => return Ok(()),
            Some(reader) => reader,
            none => none.insert(Reader::sipping(&self.cluster, &self.consumer.topic, Priority::Parks, PROBE_BYTES)?),
        };
        let mut found = wanted.iter().map(|(id, offsets)| (*id, UnreadRecords::from(offsets.start))).collect();
        wanted.iter().for_each(|(partition, offsets)| reader.start(*partition, offsets.start));
        let result = read_unread(reader, &wanted, &mut found);
        wanted.iter().for_each(|(partition, _)| reader.stop(*partition));
        found.into_iter().for_each(|(partition, unread)| self.lag.probed(now(), partition, unread));
        result
    }
}

fn read_unread(
    reader: &mut Reader,
    wanted: &[(i32, Range<i64>)],
    found: &mut BTreeMap<i32, UnreadRecords>,
) -> Result<(), KafkaError> {
    let deadline = Instant::now() + PROBE_TIME;
    let mut open: BTreeMap<i32, Range<i64>> = wanted.iter().cloned().collect();
    while !open.is_empty() && Instant::now() < deadline {
        let mut done = Vec::new();
        reader.poll(Duration::from_millis(100), |read| {
            let (partition, record, next) = match read {
                Read::Record(record) => (record.partition, Some(record), record.offset + 1),
                Read::End { partition, offset } => (partition, None, offset),
                Read::Jump { partition, .. } => return done.push(partition),
            };
            let Some((range, unread)) = open.get(&partition).zip(found.get_mut(&partition)) else { return };
            if done.contains(&partition) {
                return;
            }
            if let Some(record) = record.filter(|record| record.offset < range.end) {
                unread.oldest = unread.oldest.or(Some(record.timestamp).filter(|&time| time >= 0));
                unread.records += 1;
            }
            unread.offsets.end = next.min(range.end);
            if record.is_none() || next >= range.end || range.end - range.start > COUNTED {
                done.push(partition);
            }
        })?;
        for partition in done {
            open.remove(&partition);
            reader.stop(partition);
        }
    }
    Ok(())
}
