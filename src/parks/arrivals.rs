//! Counts the parks that arrive while watching, without reading those that are already there.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::kafka::{Cluster, KafkaError, Offsets, Read, Reader, Span};
use crate::pipeline::Context;
use crate::record::Millis;
use crate::record::text::plural;
use crate::runtime::{LONGEST_WINDOW, Priority, Rounds, SourceId, millis, now};

const INTERVAL: Duration = Duration::from_secs(1);
/// How long one round waits for an open transaction to end. The next round goes on from there.
const PATIENCE: Duration = Duration::from_secs(5);

/// One dead-letter topic's arrivals. Only committed records count.
#[derive(Clone, Debug, Default)]
pub struct NewParks {
    pub error: Option<String>,
    topic: String,
    /// The first reading.
    since: Option<Millis>,
    /// When parks were found, and how many.
    arrivals: VecDeque<(Millis, u64)>,
    /// Offsets that are written and cannot be read yet. They may or may not turn out to be parks.
    unread: u64,
}

impl NewParks {
    /// The parks that were seen after `time`.
    pub fn after(&self, time: Millis) -> u64 {
        self.arrivals.iter().filter(|(at, _)| *at > time).map(|(_, count)| count).sum()
    }

    /// Why there may have been more since `time`.
    pub fn gap(&self, time: Millis) -> Option<String> {
        if self.error.is_some() || self.since.is_none_or(|since| since > time) {
            return Some(format!("{} was not read throughout", self.topic));
        }
        let unread = plural(self.unread, "offset");
        (self.unread > 0).then(|| format!("{unread} of {} cannot be read yet, as in an open transaction", self.topic))
    }
}

/// Starts a worker for each dead-letter topic.
pub fn start(context: &Arc<Context>) -> anyhow::Result<Vec<Rounds<NewParks>>> {
    let pipelines = context.pipelines.all();
    let topics = pipelines.iter().map(|pipeline| (&pipeline.dlq_cluster, &pipeline.dlq_topic));
    let mut workers = Vec::new();
    for (cluster, topic) in BTreeSet::from_iter(topics) {
        let (source, cluster) = (SourceId::kafka(cluster, topic), context.cluster(cluster)?.clone());
        let mut counter = ArrivalCounter { cluster, topic: topic.clone(), reader: None, read_to: None, found: 0 };
        let mut parks = NewParks { topic: topic.clone(), ..NewParks::default() };
        workers.push(Rounds::start(
            context,
            "new parks",
            |_| INTERVAL,
            parks.clone(),
            move |context| {
                let result = counter.read_on();
                let (at, found) = (now(), std::mem::take(&mut counter.found));
                parks.arrivals.extend((found > 0).then_some((at, found)));
                parks.arrivals.retain(|(then, _)| at - then <= 2 * millis(LONGEST_WINDOW));
                parks.error = result.as_ref().err().map(ToString::to_string);
                if let Some(unread) = context.sources.report(&source, result) {
                    parks.since.get_or_insert(at);
                    parks.unread = unread;
                }
                parks.clone()
            },
        ));
    }
    Ok(workers)
}

/// Reads the new records rather than subtracting offsets, which would count aborted records and transaction markers.
struct ArrivalCounter {
    cluster: Arc<Cluster>,
    topic: String,
    reader: Option<Reader>,
    read_to: Option<Offsets>,
    found: u64,
}

impl ArrivalCounter {
    /// Reads toward the topic's present end, and says how many offsets short of it that came.
    fn read_on(&mut self) -> Result<u64, KafkaError> {
        let spans = self.cluster.spans(&self.topic)?;
        let read_to = self.read_to.get_or_insert_with(|| spans.iter().map(|span| (span.partition, span.end)).collect());
        let mut ends = BTreeMap::new();
        for &Span { partition, start, end } in &spans {
            let from = read_to.entry(partition).or_insert(start);
            if *from > end {
                // The topic was made again.
                *from = start;
            }
            ends.extend((*from < end).then_some((partition, end)));
        }
        let reader = match &mut self.reader {
            _ if ends.is_empty() => return Ok(0),
            Some(reader) => reader,
            none => none.insert(Reader::open(&self.cluster, &self.topic, Priority::Outcomes)?),
        };
        ends.keys().for_each(|partition| reader.start(*partition, read_to[partition]));
        let result = count(reader, &ends, &mut self.found);
        read_to.extend(reader.positions());
        ends.keys().for_each(|partition| reader.stop(*partition));
        result.map(|()| short_of(&ends, read_to))
    }
}

fn count(reader: &mut Reader, ends: &Offsets, found: &mut u64) -> Result<(), KafkaError> {
    let (mut left, mut moved) = (short_of(ends, reader.positions()), Instant::now());
    while left > 0 && moved.elapsed() < PATIENCE {
        reader.poll(Duration::from_millis(100), |read| match read {
            Read::Record(_) => *found += 1,
            // What retention took unread is taken for parks, which errs on the side of not passing.
            Read::Jump { from, to, .. } => *found += (to - from).max(0) as u64,
            Read::End { .. } => {}
        })?;
        let before = std::mem::replace(&mut left, short_of(ends, reader.positions()));
        if left < before || reader.is_throttled() {
            moved = Instant::now();
        }
    }
    Ok(())
}

fn short_of(ends: &Offsets, positions: &Offsets) -> u64 {
    ends.iter().map(|(partition, end)| (end - positions.get(partition).unwrap_or(&0)).max(0) as u64).sum()
}
