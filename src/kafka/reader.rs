//! Reads the partitions of one topic in batches, within the budget, and without a group.

use std::sync::atomic::{AtomicU64, Ordering};

use rdkafka::Offset;
use rdkafka::types::RDKafkaErrorCode as Code;

use super::error::topic_subject;
use super::pool::{FetchSettings, Seat};
use super::sys::Fetched;
use super::{Cluster, FetchMode, KafkaError, Offsets, ReaderOptions};
use crate::runtime::prelude::*;

/// How long a reader keeps an exclusive client that others may need, once it has caught up.
const KEEP_CLIENT_FOR: Duration = Duration::from_secs(1);

pub enum Read<'a> {
    /// Each is handed out once, in the order of its partition.
    Record(&'a Record<'a>),
    /// The partition has nothing more for now. `offset` is its end.
    End { partition: i32, offset: i64 },
    /// `from` is not in the partition, so the read goes on at its start, `to`. Retention deleted what lay between, or,
    /// if `to` is the lower, the topic was made again or cut back: records that were handed out may be gone, and their
    /// offsets may now belong to others.
    Jump { partition: i32, from: i64, to: i64 },
}

#[derive(Clone, Copy, PartialEq)]
enum Loss {
    OutOfRange,
    /// A new leader lacks records that were read from the old one, as after an unclean election.
    Truncated,
}

pub struct Reader {
    cluster: Arc<Cluster>,
    topic: String,
    pub(super) options: ReaderOptions,
    settings: FetchSettings,
    /// `None` while no partition is being read, or no client can be made.
    seat: Option<Seat>,
    next: Offsets,
    /// The offset and leader epoch of the last record that each partition handed out since it was started.
    last_read: BTreeMap<i32, (i64, i32)>,
    /// Partitions that cannot go on where they were, and whose start is still to be looked up.
    lost: BTreeMap<i32, Loss>,
    pub(super) may_ask_broker: bool,
    fetched: Arc<AtomicU64>,
    last_behind: Instant,
}

impl Reader {
    /// This costs nothing: a reader takes a client only while it reads a partition.
    pub fn new(cluster: &Arc<Cluster>, topic: &str, options: ReaderOptions) -> Self {
        Self {
            cluster: cluster.clone(),
            topic: topic.to_owned(),
            options,
            settings: FetchSettings::new(options, cluster.budget.rate()),
            seat: None,
            next: Offsets::new(),
            last_read: BTreeMap::new(),
            lost: BTreeMap::new(),
            may_ask_broker: true,
            fetched: Arc::default(),
            last_behind: Instant::now(),
        }
    }

    /// Reads a partition from `offset`, dropping whatever was fetched from elsewhere in it.
    pub fn start(&mut self, partition: i32, offset: i64) {
        if partition < 0 {
            return;
        }
        if self.next.insert(partition, offset.max(0)) != Some(offset) {
            self.last_read.remove(&partition);
        }
        self.lost.remove(&partition);
        self.last_behind = Instant::now();
        match &mut self.seat {
            Some(seat) => seat.fetcher.start(partition, offset, self.last_read.get(&partition).copied()),
            // The next poll tries again, and gives the error.
            None => drop(self.take_seat()),
        }
    }

    pub fn stop(&mut self, partition: i32) {
        self.next.remove(&partition);
        self.last_read.remove(&partition);
        self.lost.remove(&partition);
        match &mut self.seat {
            Some(seat) if !self.next.is_empty() => seat.fetcher.stop(partition),
            _ => self.seat = None,
        }
    }

    /// For each partition being read, the offset below which everything has been handed out.
    pub fn positions(&self) -> &Offsets {
        &self.next
    }

    /// Where a partition that is being read ended at the last fetch from it. This asks no broker.
    pub fn high_watermark(&self, partition: i32) -> Option<i64> {
        self.seat.as_ref()?.fetcher.high_watermark(partition)
    }

    /// The bytes of all fetch responses so far, as they were on the wire. A shared client's responses serve many
    /// readers, so there the sizes of this reader's records are counted.
    pub fn fetched(&self) -> u64 {
        self.fetched.load(Ordering::Relaxed)
    }

    pub fn cluster(&self) -> &Arc<Cluster> {
        &self.cluster
    }

    pub fn topic(&self) -> &str {
        &self.topic
    }

    /// Whether anything has arrived that the next poll would hand out.
    pub fn has_unread(&self) -> bool {
        self.seat.as_ref().is_some_and(|seat| seat.fetcher.has_unread())
    }

    /// Whether the budget holds this reader back at the moment.
    pub fn is_throttled(&self) -> bool {
        !self.cluster.budget.delay(self.options.priority).is_zero()
    }

    /// Whether a partition cannot go on where it was, and a broker has yet to say where it starts.
    pub fn must_ask_broker(&self) -> bool {
        !self.lost.is_empty()
    }

    /// Why nothing arrives, as far as the client knows.
    pub fn silence(&self) -> KafkaError {
        self.error(Code::OperationTimedOut)
    }

    fn error(&self, code: Code) -> KafkaError {
        match &self.seat {
            Some(seat) => seat.fetcher.client().error(code, &topic_subject(&self.topic)),
            None => KafkaError::new(code, &topic_subject(&self.topic), &self.cluster.config.brokers, None),
        }
    }

    /// Hands out what has arrived, waiting up to `wait` for the first of it, and says how many reads that was.
    ///
    /// After an error the reader carries on where it was. A broker that is down is silence here, not an error.
    pub fn poll(&mut self, wait: Duration, mut take: impl FnMut(Read)) -> Result<usize, KafkaError> {
        if !self.next.is_empty() && self.seat.as_ref().is_none_or(|seat| seat.is_outdated.load(Ordering::Relaxed)) {
            self.take_seat()?;
        }
        let delay = self.cluster.budget.delay(self.options.priority);
        let Some(Seat { fetcher, is_shared, .. }) = self.seat.as_mut().filter(|_| delay <= wait) else {
            std::thread::sleep(wait);
            return Ok(0);
        };
        std::thread::sleep(delay);
        let (mut last_partition, mut failure) = (None, None);
        let count = fetcher.poll(wait - delay, |fetched| match fetched {
            Fetched::Record { record, leader_epoch } => {
                let next = self.next.get_mut(&record.partition);
                let Some(next) = next.filter(|next| record.offset >= **next) else { return };
                (*next, last_partition) = (record.offset + 1, Some(record.partition));
                self.last_read.insert(record.partition, (record.offset, leader_epoch));
                if *is_shared {
                    self.fetched.fetch_add(record.size() as u64, Ordering::Relaxed);
                }
                take(Read::Record(record));
            }
            Fetched::End { partition, offset } => {
                let Some(next) = self.next.get_mut(&partition) else { return };
                *next = offset.max(*next);
                take(Read::End { partition, offset });
            }
            Fetched::OutOfRange { partition, .. } => drop(self.lost.insert(partition, Loss::OutOfRange)),
            Fetched::Truncated { partition } => drop(self.lost.insert(partition, Loss::Truncated)),
            Fetched::Failed(code) => failure = Some(code),
        });
        // A probe can do without its records, and would take a new client in every round.
        if failure == Some(Code::TopicAuthorizationFailed) && !matches!(self.options.mode, FetchMode::Probe { .. }) {
            fetcher.client().state().denied.lock().insert(self.topic.clone());
        }
        self.recover(&mut take)?;
        if let Some(code) = failure {
            return Err(self.error(code));
        }
        // One offset more may be a transaction's marker.
        let has_backlog = |partition| self.high_watermark(partition) > self.next.get(&partition).map(|next| next + 1);
        self.change_seat_if_due(last_partition.is_some_and(has_backlog));
        Ok(count)
    }

    fn recover(&mut self, take: &mut impl FnMut(Read)) -> Result<(), KafkaError> {
        self.lost.retain(|partition, _| self.next.contains_key(partition));
        while let Some((&partition, &loss)) = self.lost.first_key_value().filter(|_| self.may_ask_broker) {
            let from = self.next.get(&partition).copied().unwrap_or(0);
            let bound = |at| Ok(self.cluster.list_offsets(&self.topic, &[partition], at)?.into_values().sum::<i64>());
            let (start, end) = (bound(Offset::Beginning)?, bound(Offset::End)?);
            // A truncated log may have grown back past `from`, with other records.
            let to = if loss == Loss::OutOfRange && (start..=end).contains(&from) { from } else { start };
            self.last_read.remove(&partition);
            self.start(partition, to);
            if to != from {
                take(Read::Jump { partition, from, to });
            }
        }
        Ok(())
    }

    /// A reader with a backlog moves to an exclusive client, and one that has caught up leaves it if they are short.
    /// It moves only while its queue is empty, so that little is fetched twice.
    fn change_seat_if_due(&mut self, has_backlog: bool) {
        let Some(seat) = self.seat.as_ref().filter(|_| !self.settings.is_shared) else { return };
        let has_unread = seat.fetcher.has_unread();
        if has_backlog || has_unread {
            self.last_behind = Instant::now();
        }
        let has_caught_up = self.last_behind.elapsed() > KEEP_CLIENT_FOR;
        let wanted = match seat.is_shared {
            true if has_backlog && !has_unread => self.settings.clone(),
            false if has_caught_up && self.cluster.pool.is_crowded(&self.settings) => self.settings.shared(),
            _ => return,
        };
        if let Err(error) = self.move_to(&wanted) {
            self.last_behind = Instant::now();
            log::warn!("the reader of {} keeps its client: {error}", self.topic);
        }
    }

    fn take_seat(&mut self) -> Result<(), KafkaError> {
        if !self.move_to(&self.settings.clone())? {
            self.move_to(&self.settings.shared())?;
        }
        Ok(())
    }

    /// Goes on in every partition on a client with these settings. False if none is free.
    fn move_to(&mut self, settings: &FetchSettings) -> Result<bool, KafkaError> {
        let Some(mut seat) = self.cluster.pool.seat(settings, &self.topic)? else { return Ok(false) };
        if !seat.is_shared {
            *seat.fetcher.client().state().fetched.lock() = self.fetched.clone();
        }
        for (&partition, &offset) in &self.next {
            seat.fetcher.start(partition, offset, self.last_read.get(&partition).copied());
        }
        self.seat = Some(seat);
        Ok(true)
    }
}
