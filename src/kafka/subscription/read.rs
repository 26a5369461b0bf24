//! Starts and stops partitions, and hands out what arrives as plain events.

use crate::kafka::{Cluster, FetchMode, Isolation, KafkaError, Offsets, Read, Reader, ReaderOptions, Span};
use crate::runtime::SourceId;
use crate::runtime::prelude::*;

/// How long a read may get nothing, with budget to spare, before it fails.
pub(super) const PATIENCE: Duration = Duration::from_secs(12);

pub enum TopicEvent<'a> {
    Record(&'a Record<'a>),
    /// The partition has nothing more for now. `end` is past any markers, and short of any open transaction.
    CaughtUp {
        partition: i32,
        end: i64,
    },
    /// Retention deleted so many offsets before they were read. The partition goes on at `next`.
    Lost {
        partition: i32,
        offsets: u64,
        next: i64,
    },
    /// The log was truncated or the topic made again: records that were handed out may be gone, and their offsets may
    /// belong to others. The next poll reads the partition from its start. A span ends instead, with its rest lost.
    CutBack {
        partition: i32,
    },
    /// A span is no longer read. `reached` is its end, unless an open transaction or a cut came first.
    Finished {
        partition: i32,
        reached: i64,
    },
}

impl TopicEvent<'_> {
    pub fn partition(&self) -> i32 {
        match *self {
            Self::Record(record) => record.partition,
            Self::CaughtUp { partition, .. }
            | Self::Lost { partition, .. }
            | Self::CutBack { partition }
            | Self::Finished { partition, .. } => partition,
        }
    }
}

/// Why what has been read may no longer be what the topic holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Renewal {
    /// An earlier check did not find the topic.
    WasMissing,
    CutBack,
    /// It has a new id.
    MadeAgain,
}

/// Tells a partition that is stuck short of its end from one that ends in an open transaction.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Standstill {
    Seen(i64),
    /// Fetched again, so that its next end is a fresh one.
    Probed(i64),
    Confirmed(i64),
}

/// A place in one topic. Making one costs nothing and cannot fail.
pub struct Subscription {
    pub(super) reader: Reader,
    /// Where each partition that was started with a span ends.
    pub(super) span_ends: Offsets,
    pub(super) topic_id: Option<String>,
    pub(super) renewal: Option<Renewal>,
    pub(super) standstills: BTreeMap<i32, Standstill>,
    pub(super) last_heard: Instant,
}

impl Subscription {
    pub fn new(cluster: &Arc<Cluster>, topic: &str, options: ReaderOptions) -> Self {
        Self {
            reader: Reader::new(cluster, topic, options),
            span_ends: Offsets::new(),
            topic_id: None,
            renewal: None,
            standstills: BTreeMap::new(),
            last_heard: Instant::now(),
        }
    }

    /// For `start` and `poll`: it gets each new record at once.
    pub fn following(cluster: &Arc<Cluster>, topic: &str, priority: Priority) -> Self {
        Self::new(cluster, topic, ReaderOptions::new(priority, FetchMode::Follow))
    }

    /// For `scan`, `visit` and `fetch`: it never waits for new records.
    pub fn scanning(cluster: &Arc<Cluster>, topic: &str, priority: Priority) -> Self {
        Self::new(cluster, topic, ReaderOptions::new(priority, FetchMode::Scan))
    }

    /// The same, reading aborted records too, and past open transactions. Nothing is started in it.
    pub fn uncommitted(self) -> Self {
        let options = ReaderOptions { isolation: Isolation::Uncommitted, ..self.reader.options };
        Self::new(self.cluster(), self.topic(), options)
    }

    pub fn cluster(&self) -> &Arc<Cluster> {
        self.reader.cluster()
    }

    pub fn topic(&self) -> &str {
        self.reader.topic()
    }

    /// The name under which the topic's health is reported.
    pub fn source(&self) -> SourceId {
        SourceId::kafka(&self.cluster().config.name, self.topic())
    }

    /// Follows a partition from `offset`, dropping whatever was fetched from elsewhere in it.
    pub fn start(&mut self, partition: i32, offset: i64) {
        if self.is_idle() {
            self.last_heard = Instant::now();
        }
        self.span_ends.remove(&partition);
        self.reader.start(partition, offset);
    }

    /// Reads a partition up to the span's end, and then stops it. An empty span is not started.
    ///
    /// An open transaction ends the span early, except at `Priority::Outcomes`, where the span waits for it.
    pub fn start_span(&mut self, span: Span) {
        if span.offsets() > 0 {
            self.start(span.partition, span.start);
            self.span_ends.insert(span.partition, span.end);
        }
    }

    pub fn stop(&mut self, partition: i32) {
        self.span_ends.remove(&partition);
        self.reader.stop(partition);
    }

    pub fn stop_all(&mut self) {
        while let Some((&partition, _)) = self.positions().first_key_value() {
            self.stop(partition);
        }
    }

    /// For each partition being read, the offset below which everything has been handed out.
    pub fn positions(&self) -> &Offsets {
        self.reader.positions()
    }

    /// Whether no partition is being read, as when every span has finished.
    pub fn is_idle(&self) -> bool {
        self.positions().is_empty()
    }

    /// Where a partition ended at the last fetch from it. This asks no broker.
    pub fn high_watermark(&self, partition: i32) -> Option<i64> {
        self.reader.high_watermark(partition)
    }

    /// The bytes fetched so far, as they were on the wire.
    pub fn fetched(&self) -> u64 {
        self.reader.fetched()
    }

    /// Whether the budget holds it back at the moment.
    pub fn is_throttled(&self) -> bool {
        self.reader.is_throttled()
    }

    /// How long the polls have got nothing, with budget to spare.
    pub fn silent_for(&self) -> Duration {
        self.last_heard.elapsed()
    }

    /// Why nothing arrives, as far as the client knows.
    pub fn silence(&self) -> KafkaError {
        self.reader.silence()
    }

    /// Hands out what has arrived, waiting up to `wait` for the first of it. It gives 0 if nothing had.
    ///
    /// After an error it carries on where it was. A broker that is down is silence here, not an error.
    pub fn poll(&mut self, wait: Duration, mut take: impl FnMut(TopicEvent)) -> Result<usize, KafkaError> {
        let (waits_for_transactions, reader) = (self.reader.options.is_urgent(), &mut self.reader);
        let (mut at_open_transaction, mut cut_at) = (Vec::new(), Offsets::new());
        let polled = reader.poll(wait, |read| match read {
            Read::Record(record) => {
                if self.span_ends.get(&record.partition).is_none_or(|end| record.offset < *end) {
                    take(TopicEvent::Record(record));
                }
            }
            Read::End { partition, offset } => {
                let was_probed = self.standstills.get(&partition) == Some(&Standstill::Probed(offset));
                let standstill = if was_probed { Standstill::Confirmed(offset) } else { Standstill::Seen(offset) };
                self.standstills.insert(partition, standstill);
                if !waits_for_transactions {
                    at_open_transaction.push(partition);
                }
                take(TopicEvent::CaughtUp { partition, end: offset });
            }
            Read::Jump { partition, from, to } => {
                let offsets = lost_in_jump(from, to, self.span_ends.get(&partition).copied());
                if offsets > 0 {
                    take(TopicEvent::Lost { partition, offsets, next: to });
                }
                if to < from {
                    self.renewal = self.renewal.max(Some(Renewal::CutBack));
                    cut_at.insert(partition, from);
                    take(TopicEvent::CutBack { partition });
                }
            }
        });
        self.span_ends.retain(|&partition, &mut end| {
            let reached = cut_at.get(&partition).or(reader.positions().get(&partition)).copied().unwrap_or(0);
            let is_finished =
                reached >= end || cut_at.contains_key(&partition) || at_open_transaction.contains(&partition);
            if is_finished {
                reader.stop(partition);
                take(TopicEvent::Finished { partition, reached: reached.min(end) });
            }
            !is_finished
        });
        if polled.as_ref().is_ok_and(|count| *count > 0) || self.is_throttled() {
            self.last_heard = Instant::now();
        }
        polled
    }
}

/// The offsets that can no longer be read, when a read that ends at `end` has to go from `from` to `to`.
fn lost_in_jump(from: i64, to: i64, end: Option<i64>) -> u64 {
    let lost_until = match end {
        Some(end) if to < from => end,
        Some(end) => to.min(end),
        None => to,
    };
    u64::try_from(lost_until - from).unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retention_loses_only_offsets_that_were_wanted() {
        assert_eq!(lost_in_jump(10, 30, None), 20);
        assert_eq!(lost_in_jump(10, 30, Some(50)), 20);
        assert_eq!(lost_in_jump(10, 30, Some(15)), 5);
        assert_eq!(lost_in_jump(20, 30, Some(15)), 0);
    }

    #[test]
    fn a_cut_loses_the_rest_of_a_span() {
        assert_eq!(lost_in_jump(10, 0, Some(50)), 40);
        assert_eq!(lost_in_jump(10, 0, None), 0);
    }
}
