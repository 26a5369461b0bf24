//! Reads the newest few records of many topics at once, through one client and within the budget.

use std::cmp::Reverse;

use crate::kafka::{Cluster, Fault, FetchMode, KafkaError, ReaderOptions, Span, Subscription, TopicEvent};
use crate::runtime::prelude::*;

/// How many topics are read at once.
const AT_ONCE: usize = 100;
/// How long nothing may arrive from any of them, with budget to spare.
const PATIENCE: Duration = Duration::from_secs(5);

/// How much of a topic's end is read.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Depth {
    partitions: usize,
    /// In all of those partitions together. The very last may be transaction markers.
    offsets: i64,
}

impl Depth {
    /// Enough to tell that a topic is an ordinary one.
    pub const GLANCE: Self = Self { partitions: 1, offsets: 2 };
    /// Enough to tell its convention.
    pub const USUAL: Self = Self { partitions: 4, offsets: 20 };
    /// Enough to see most of the groups that park on it.
    pub const THOROUGH: Self = Self { partitions: 50, offsets: 200 };

    /// The ends of the fullest partitions.
    fn of(self, spans: &[Span]) -> Vec<Span> {
        let filled = spans.iter().filter(|span| span.offsets() > 0);
        let chosen = filled.sorted_by_key(|span| Reverse(span.offsets())).take(self.partitions).collect_vec();
        let share = self.offsets / chosen.len().max(1) as i64;
        chosen.into_iter().map(|span| Span { start: span.start.max(span.end - share), ..*span }).collect()
    }
}

/// Hands each record to `take`, with its topic's place in `topics`. Gives the fault of each topic that failed.
pub fn read_ends(
    cluster: &Arc<Cluster>,
    topics: &[(&str, &[Span], Depth)],
    job: &Job,
    mut take: impl FnMut(usize, &Record),
) -> Result<BTreeMap<usize, KafkaError>> {
    let ends = topics.iter().enumerate().map(|(place, (topic, spans, depth))| (place, *topic, depth.of(spans)));
    let mut faults = read_spans(cluster, ends, job, &mut take)?;
    // Nothing comes from behind an open transaction, so such a topic is read up to that.
    let mut again = Vec::new();
    for (&place, _) in faults.iter().filter(|(_, error)| !matches!(error.fault, Fault::Denied | Fault::Missing)) {
        let (topic, spans, depth) = topics[place];
        let Ok(stable) = cluster.stable_spans(topic, spans) else { break };
        again.extend((stable != spans).then(|| (place, topic, depth.of(&stable))));
    }
    again.iter().for_each(|(place, ..)| _ = faults.remove(place));
    faults.extend(read_spans(cluster, again.into_iter(), job, &mut take)?);
    Ok(faults)
}

fn read_spans<'a>(
    cluster: &Arc<Cluster>,
    topics: impl Iterator<Item = (usize, &'a str, Vec<Span>)>,
    job: &Job,
    take: &mut impl FnMut(usize, &Record),
) -> Result<BTreeMap<usize, KafkaError>> {
    let start = |(place, topic, spans): (usize, &str, Vec<Span>)| {
        let mut reader = Subscription::new(cluster, topic, ReaderOptions::new(Priority::Parks, FetchMode::Glance));
        spans.into_iter().for_each(|span| reader.start_span(span));
        (place, reader)
    };
    let (mut waiting, mut reading, mut faults) = (topics.map(start), Vec::new(), BTreeMap::new());
    loop {
        job.check()?;
        reading.extend(waiting.by_ref().take(AT_ONCE - reading.len()));
        if reading.is_empty() {
            return Ok(faults);
        }
        // They share each fetch, so one may wait for its turn as long as others get theirs.
        let is_silent = reading.iter().all(|(_, reader)| reader.silent_for() > PATIENCE);
        let mut arrived = 0;
        reading.retain_mut(|(place, reader): &mut (usize, Subscription)| {
            let polled = reader.poll(Duration::ZERO, |event| {
                if let TopicEvent::Record(record) = event {
                    take(*place, record);
                }
            });
            match polled.and_then(|count| if is_silent && count == 0 { Err(reader.silence()) } else { Ok(count) }) {
                Ok(count) => arrived += count,
                Err(fault) => drop(faults.insert(*place, fault)),
            }
            !reader.is_idle() && !faults.contains_key(place)
        });
        if arrived == 0 {
            std::thread::sleep(Duration::from_millis(2));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sample_takes_the_ends_of_the_fullest_partitions() {
        let span = |partition, start, end| Span { partition, start, end };
        let spans = [span(0, 7, 7), span(1, 0, 3), span(2, 50, 100)];
        assert_eq!(Depth::GLANCE.of(&spans), [span(2, 98, 100)]);
        assert_eq!(Depth::USUAL.of(&spans), [span(2, 90, 100), span(1, 0, 3)]);
        assert!(Depth::THOROUGH.of(&spans[..1]).is_empty());
    }
}
