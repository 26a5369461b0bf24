//! Reads a topic's older parks, going backwards a chunk at a time.
//!
//! Kafka reads only forwards, so a chunk's parks are held back until it is whole and joins what has been read.

use crate::kafka::{Cluster, KafkaError, Span, Subscription, TopicEvent};
use crate::parks::ParkEntry;
use crate::pipeline::PipelineId;
use crate::runtime::prelude::*;

/// In offsets. What is fetched past a chunk's end is wasted, and the parks of a chunk wait in memory.
/// Without a budget, even the largest is quick.
const FIRST_CHUNK: u64 = 1000;
const LARGEST_CHUNK: u64 = 50_000;
/// A chunk that takes longer does not grow, so that other topics get their turn and the counts keep moving.
const QUICK: Duration = Duration::from_secs(2);
/// How long a chunk may get nothing, with budget to spare.
const PATIENCE: Duration = Duration::from_secs(12);
/// How many of a cluster's topics read a chunk at a time.
const MOST_TURNS: usize = 3;

/// Leave to read one chunk. Each clone is a turn that has been taken.
#[derive(Clone, Default)]
pub(super) struct HistoryTurns(Arc<()>);

impl HistoryTurns {
    pub fn take(&self) -> Option<Self> {
        (Arc::strong_count(&self.0) <= MOST_TURNS).then(|| self.clone())
    }
}

/// A span that has been read whole, and the parks in it.
pub(super) type OlderParks = (Span, BTreeMap<PipelineId, Vec<ParkEntry>>);

struct HistoryChunk {
    parts: BTreeMap<i32, OlderParks>,
    began: Instant,
    fetched_before: u64,
    record_bytes: u64,
    _turn: HistoryTurns,
}

pub(super) struct HistoryReader {
    subscription: Subscription,
    chunk: Option<HistoryChunk>,
    chunk_size: u64,
}

impl HistoryReader {
    pub fn new(cluster: &Arc<Cluster>, topic: &str) -> Self {
        let mut subscription = Subscription::scanning(cluster, topic, Priority::Parks);
        // It is polled on the thread that reads all the cluster's topics.
        subscription.set_may_ask_broker(false);
        let chunk_size = if cluster.budget.rate().is_some() { FIRST_CHUNK } else { LARGEST_CHUNK };
        Self { subscription, chunk: None, chunk_size }
    }

    pub fn is_reading(&self) -> bool {
        self.chunk.is_some()
    }

    /// The bytes of the budget that it has had.
    pub fn fetched(&self) -> u64 {
        self.subscription.fetched()
    }

    /// Starts on the end of what is `unread`, from the first partition on.
    pub fn begin(&mut self, unread: &[Span], turn: HistoryTurns) {
        let spans = next_chunk(unread, self.chunk_size);
        spans.iter().for_each(|span| self.subscription.start_span(*span));
        let parts = BTreeMap::from_iter(spans.into_iter().map(|span| (span.partition, (span, BTreeMap::new()))));
        let (began, fetched_before) = (Instant::now(), self.fetched());
        let chunk = HistoryChunk { parts, began, fetched_before, record_bytes: 0, _turn: turn };
        self.chunk = Some(chunk).filter(|chunk| !chunk.parts.is_empty());
    }

    pub fn abandon(&mut self) {
        self.subscription.stop_all();
        self.chunk = None;
    }

    /// Takes what has arrived, and says whether anything had. `None` if the log has changed under the chunk, which is
    /// then abandoned, as it is after an error.
    pub fn poll(
        &mut self,
        mut decode: impl FnMut(&Record) -> Option<(PipelineId, ParkEntry)>,
        mut finished: impl FnMut(OlderParks),
    ) -> Result<Option<bool>, KafkaError> {
        let Some(chunk) = &mut self.chunk else { return Ok(Some(false)) };
        let mut is_sound = true;
        let polled = self.subscription.poll(Duration::ZERO, |event| match event {
            TopicEvent::Record(record) => {
                chunk.record_bytes += record.size() as u64;
                if let Some(((_, parks), (owner, park))) = chunk.parts.get_mut(&record.partition).zip(decode(record)) {
                    parks.entry(owner).or_default().push(park);
                }
            }
            TopicEvent::Finished { partition, reached } => match chunk.parts.remove(&partition) {
                Some(part) if is_sound && reached == part.0.end => finished(part),
                _ => is_sound = false,
            },
            TopicEvent::Lost { .. } | TopicEvent::CutBack { .. } => is_sound = false,
            TopicEvent::CaughtUp { .. } => {}
        });
        let is_stuck = self.subscription.silent_for() > PATIENCE;
        let polled = polled.and_then(|count| if is_stuck { Err(self.subscription.silence()) } else { Ok(count) });
        is_sound &= !self.subscription.must_ask_broker();
        if chunk.parts.is_empty() {
            // A producer's batches can be far larger than a chunk, and each is fetched whole.
            let is_wasteful = self.subscription.fetched() - chunk.fetched_before > 2 * chunk.record_bytes;
            if is_wasteful || chunk.began.elapsed() < QUICK {
                self.chunk_size = (self.chunk_size * 2).min(LARGEST_CHUNK);
            }
        }
        if chunk.parts.is_empty() || !is_sound || polled.is_err() {
            self.abandon();
        }
        polled.map(|count| is_sound.then_some(count > 0))
    }
}

/// The last `size` offsets of the first span, or else all of it and more from the next. Each partition that is started
/// wastes a fetch, so a chunk has as few as it can.
fn next_chunk(unread: &[Span], size: u64) -> Vec<Span> {
    let mut left = size;
    let part = |span: &Span| {
        let taken = Some(span.offsets().min(left)).filter(|taken| *taken > 0)?;
        left -= taken;
        Some(Span { start: span.end - taken as i64, ..*span })
    };
    unread.iter().filter_map(part).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_chunk_takes_the_ends_of_as_few_partitions_as_fill_it() {
        let span = |partition, start, end| Span { partition, start, end };
        let unread = [span(2, 5, 35), span(3, 9, 9), span(0, 0, 500), span(1, 0, 500)];
        assert_eq!(next_chunk(&unread, 20), [span(2, 15, 35)]);
        assert_eq!(next_chunk(&unread, 100), [span(2, 5, 35), span(0, 430, 500)]);
    }
}
