//! Looks at what follows a commit: to count it, to date it, and to show the record that a consumer is stuck on.

use std::ops::{ControlFlow, Range};

use super::consumer::Consumer;
use super::figures::{BlockingRecord, LagState, PartitionLag};
use super::lag::UnreadRecords;
use crate::kafka::{Cluster, FetchMode, KafkaError, Offsets, ReaderOptions, Span, Subscription, Topic, TopicEvent};
use crate::parks::export::RecordLine;
use crate::pipeline::Context;
use crate::runtime::prelude::*;
use crate::schema::SchemaWait;

/// A broker sends one whole batch whatever is asked for.
const PROBE: FetchMode = FetchMode::Probe { max_bytes: 16 << 10 };
const COUNT_WITHIN: Duration = Duration::from_millis(1500);
/// Up to this many offsets are read through, which counts their records exactly.
const COUNTED: i64 = 200;
/// How long to look for the first unread records of one topic.
const FIRST_WITHIN: Duration = Duration::from_secs(10);
/// The time and the bytes that the stuck records of all consumers may take.
const BLOCKING_WITHIN: Duration = Duration::from_secs(30);
const MOST_BLOCKING_BYTES: usize = 64 << 20;

/// The offsets to look between, for each partition.
pub(super) type Wanted = BTreeMap<i32, Range<i64>>;
pub(super) type Counted = BTreeMap<i32, UnreadRecords>;

pub(super) fn subscribe(cluster: &Arc<Cluster>, topic: &str, priority: Priority) -> Subscription {
    Subscription::new(cluster, topic, ReaderOptions::new(priority, PROBE))
}

/// Reads a short backlog through, and of a long one only the first record. It gives what it found even if it failed.
pub(super) fn count_records(topic: &mut Subscription, wanted: &Wanted) -> (Counted, Option<KafkaError>) {
    let nothing_yet =
        |offsets: &Range<i64>| UnreadRecords { offsets: offsets.start..offsets.start, ..Default::default() };
    let mut found: Counted = wanted.iter().map(|(partition, offsets)| (*partition, nothing_yet(offsets))).collect();
    let (finished, error) = read(topic, wanted, COUNT_WITHIN, |record| {
        found.entry(record.partition).or_default().add(record.offset, record.timestamp);
        let is_short = wanted.get(&record.partition).is_some_and(|offsets| offsets.end - offsets.start <= COUNTED);
        if is_short { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    });
    finished.into_iter().for_each(|(partition, reached)| found.entry(partition).or_default().offsets.end = reached);
    (found, error)
}

/// Where the first record at or after a partition's commit is, or without a commit its first of all.
/// Markers and aborted records are passed over.
pub fn first_position(cluster: &Arc<Cluster>, topic: &str, partition: &PartitionLag) -> Result<Position> {
    let whole_log =
        (partition.committed.is_none() && partition.start < partition.end).then_some(partition.start..partition.end);
    let offsets = partition.unread_offsets().or(whole_log).context("Nothing follows the group's commit")?;
    let (from, mut found) = (offsets.start, None);
    let wanted = [(partition.partition, offsets)].into();
    let (finished, error) = read(&mut subscribe(cluster, topic, Priority::Parks), &wanted, FIRST_WITHIN, |record| {
        found = Some(record.position());
        ControlFlow::Break(())
    });
    match (found, error) {
        (Some(position), _) => Ok(position),
        (None, Some(error)) => Err(error.into()),
        _ if finished.is_empty() => bail!("No record from offset {from} on could be fetched in time"),
        _ => bail!("No committed record follows offset {from}: only markers, aborted records or an open transaction"),
    }
}

/// Gives each stalled partition the record that it is stuck on, and says for how many that could not be had.
pub fn attach_blocking(context: &Context, consumers: &mut [Arc<Consumer>], job: &Job) -> u64 {
    let (deadline, mut bytes, mut missing) = (Instant::now() + BLOCKING_WITHIN, 0, 0);
    let stalled = consumers.iter_mut().filter(|consumer| consumer.lag.state == LagState::Stalled);
    job.stage("Reading the records that consumers are stuck on");
    for consumer in stalled.sorted_by_key(|consumer| consumer.urgency()).map(Arc::make_mut) {
        let (Ok(cluster), Some(topic)) = (context.cluster(&consumer.cluster), &consumer.topic) else { continue };
        let stuck = || consumer.lag.partitions_in(LagState::Stalled);
        let wanted: Wanted = stuck().filter_map(|it| Some((it.partition, it.unread_offsets()?))).collect();
        let (mut records, time) =
            (BTreeMap::new(), deadline.saturating_duration_since(Instant::now()).min(FIRST_WITHIN));
        if bytes < MOST_BLOCKING_BYTES && !time.is_zero() {
            read(&mut subscribe(cluster, topic, Priority::Parks), &wanted, time, |record| {
                records.extend((bytes < MOST_BLOCKING_BYTES).then(|| (record.partition, record.to_static())));
                bytes += record.size();
                ControlFlow::Break(())
            });
        }
        missing += (wanted.len() - records.len()) as u64;
        let mut decoder = context.decoder(&Topic::on(&consumer.cluster, topic), SchemaWait::Patiently);
        for partition in &mut consumer.lag.partitions {
            partition.blocking = records.get(&partition.partition).map(|record| {
                let line = RecordLine { topic, record: &decoder.decode(record), about: None }.json();
                BlockingRecord { offset: record.offset, line }
            });
        }
    }
    missing
}

/// Hands each partition's records to `take`, until that breaks for it. Gives the offsets at which the others finished.
fn read(
    topic: &mut Subscription,
    wanted: &Wanted,
    time: Duration,
    mut take: impl FnMut(&Record) -> ControlFlow<()>,
) -> (Offsets, Option<KafkaError>) {
    for (&partition, offsets) in wanted {
        topic.start_span(Span { partition, start: offsets.start, end: offsets.end });
    }
    let (deadline, mut finished, mut error) = (Instant::now() + time, Offsets::new(), None);
    while error.is_none() && !topic.is_idle() && Instant::now() < deadline {
        let mut done = BTreeSet::new();
        let polled = topic.poll(Duration::from_millis(100), |event| match event {
            _ if done.contains(&event.partition()) => {}
            TopicEvent::Record(record) => done.extend(take(record).is_break().then_some(record.partition)),
            TopicEvent::Finished { partition, reached } => drop(finished.insert(partition, reached)),
            TopicEvent::Lost { partition, .. } | TopicEvent::CutBack { partition } => drop(done.insert(partition)),
            TopicEvent::CaughtUp { .. } => {}
        });
        error = polled.err();
        done.into_iter().for_each(|partition| topic.stop(partition));
    }
    topic.stop_all();
    (finished, error)
}
