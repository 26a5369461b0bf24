//! Reads the partitions of one topic in batches, within the budget, and without a group.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ffi::{CStr, c_void};
use std::ptr::{null, null_mut};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use rdkafka::types::{RDKafkaErrorCode, RDKafkaRespErr as Err, RDKafkaType};
use rdkafka::{Offset, bindings as rd};

use super::client::{Client, Owned, c_name, string};
use super::cluster::topic_subject;
use super::{Cluster, FetchMode, Isolation, KafkaError, Offsets, ReaderOptions, settings};
use crate::record::{Header, Record};
use crate::runtime::Priority;

const BATCH: usize = 1000;
const LATEST_REPLY: Duration = Duration::from_secs(2);

pub enum Read<'a> {
    Record(&'a Record<'a>),
    /// The partition has nothing more for now. `offset` is its end.
    End {
        partition: i32,
        offset: i64,
    },
    /// `from` is not in the partition, so the read goes on at its start, `to`. Retention deleted what lay between, or,
    /// if `to` is the lower, the topic was made again or cut back: records that were handed out may be gone, and their
    /// offsets may now belong to others.
    Jump {
        partition: i32,
        from: i64,
        to: i64,
    },
}

#[derive(Clone, Copy, PartialEq)]
enum Loss {
    OutOfRange,
    /// A new leader lacks records that were read from the old one, as after an unclean election.
    Truncated,
}

/// A broker's answer that a partition has no such offset.
pub(super) struct OutOfRange {
    pub partition: i32,
    pub offset: i64,
    pub broker: i32,
}

pub struct Reader {
    // Dropped in this order: librdkafka waits for its topics and queues before a client ends.
    handle: Owned<rd::rd_kafka_topic_t>,
    queue: Owned<rd::rd_kafka_queue_t>,
    pub(super) client: Client,
    cluster: Arc<Cluster>,
    topic: String,
    priority: Priority,
    next: Offsets,
    /// The offset and leader epoch of the last record that each partition handed out since it was started.
    last_read: BTreeMap<i32, (i64, i32)>,
    /// Partitions that cannot go on where they were, and whose start is still to be looked up.
    lost: BTreeMap<i32, Loss>,
    /// Partitions that may still get the reply to their last fetch, and when each was stopped.
    stopped: BTreeMap<i32, Instant>,
}

impl Reader {
    pub fn with(cluster: &Arc<Cluster>, topic: &str, options: ReaderOptions) -> Result<Self, KafkaError> {
        Self::connect(cluster, topic, options, &[])
    }

    pub fn open(cluster: &Arc<Cluster>, topic: &str, priority: Priority) -> Result<Self, KafkaError> {
        Self::with(cluster, topic, ReaderOptions::new(priority, FetchMode::Follow))
    }

    /// For scans of a replay's target, where another producer's open transaction must not hide what the replay sent.
    pub fn uncommitted(cluster: &Arc<Cluster>, topic: &str) -> Result<Self, KafkaError> {
        let options = ReaderOptions::new(Priority::Outcomes, FetchMode::Scan);
        Self::with(cluster, topic, ReaderOptions { isolation: Isolation::Uncommitted, ..options })
    }

    pub fn sipping(cluster: &Arc<Cluster>, topic: &str, priority: Priority, most: u64) -> Result<Self, KafkaError> {
        Self::with(cluster, topic, ReaderOptions::new(priority, FetchMode::Probe { max_bytes: most }))
    }

    /// `tuning` replaces librdkafka's properties for the size and timing of fetches.
    pub fn open_with(
        cluster: &Arc<Cluster>,
        topic: &str,
        priority: Priority,
        tuning: &[(&'static str, u64)],
    ) -> Result<Self, KafkaError> {
        Self::connect(cluster, topic, ReaderOptions::new(priority, FetchMode::Follow), tuning)
    }

    /// For `out_of_range`.
    pub(super) fn probing(cluster: &Arc<Cluster>, topic: &str) -> Result<Self, KafkaError> {
        let options =
            ReaderOptions { priority: Priority::Outcomes, isolation: Isolation::Uncommitted, mode: FetchMode::Scan };
        Self::connect(cluster, topic, options, &[("fetch.error.backoff.ms", 10), ("fetch.max.bytes", 1024)])
    }

    fn connect(
        cluster: &Arc<Cluster>,
        topic: &str,
        options: ReaderOptions,
        tuning: &[(&'static str, u64)],
    ) -> Result<Self, KafkaError> {
        keep_fetch_buffers();
        let priority = options.priority;
        let mut config = settings::consumer(&cluster.config, options.isolation == Isolation::Committed);
        for (key, value) in options.properties(cluster.budget.rate()).into_iter().chain(tuning.iter().copied()) {
            config.set(key, value.to_string());
        }
        let meter = Some((cluster.budget.clone(), priority));
        let client = cluster.connections.connect(&config, RDKafkaType::RD_KAFKA_CONSUMER, meter)?;
        // SAFETY: the client is live, and outlives both.
        let (handle, queue) = unsafe {
            let handle = rd::rd_kafka_topic_new(client.ptr(), c_name(topic).as_ptr(), null_mut());
            (
                Owned(handle, rd::rd_kafka_topic_destroy),
                Owned(rd::rd_kafka_queue_new(client.ptr()), rd::rd_kafka_queue_destroy),
            )
        };
        if handle.0.is_null() {
            return Err(client.error(RDKafkaErrorCode::UnknownTopic, &topic_subject(topic)));
        }
        let (cluster, topic) = (cluster.clone(), topic.to_owned());
        Ok(Self {
            handle,
            queue,
            client,
            cluster,
            topic,
            priority,
            next: Offsets::new(),
            last_read: BTreeMap::new(),
            lost: BTreeMap::new(),
            stopped: BTreeMap::new(),
        })
    }

    /// Reads a partition from `offset`, dropping whatever was fetched from elsewhere in it.
    pub fn start(&mut self, partition: i32, offset: i64) {
        let goes_on = self.next.get(&partition) == Some(&offset);
        let last_read = self.last_read.get(&partition).copied().filter(|_| goes_on);
        self.stop(partition);
        self.stopped.remove(&partition);
        // SAFETY: the topic and the queue are live.
        if unsafe { rd::rd_kafka_consume_start_queue(self.handle.0, partition, offset.max(0), self.queue.0) } == 0 {
            self.next.insert(partition, offset.max(0));
            last_read.into_iter().for_each(|last_read| self.go_on_after(partition, last_read));
        }
    }

    /// librdkafka notices a truncated log by the leader epoch of the last record, which a start makes it forget.
    fn go_on_after(&mut self, partition: i32, (offset, epoch): (i64, i32)) {
        self.last_read.insert(partition, (offset, epoch));
        // SAFETY: the client and the topic are live, and `place` belongs to `list`, which the seek only reads.
        unsafe {
            let list = Owned(rd::rd_kafka_topic_partition_list_new(1), rd::rd_kafka_topic_partition_list_destroy);
            let place =
                rd::rd_kafka_topic_partition_list_add(list.0, rd::rd_kafka_topic_name(self.handle.0), partition);
            (*place).offset = offset + 1;
            rd::rd_kafka_topic_partition_set_leader_epoch(place, epoch);
            drop(Owned(rd::rd_kafka_seek_partitions(self.client.ptr(), list.0, 0), rd::rd_kafka_error_destroy));
        }
    }

    pub fn stop(&mut self, partition: i32) {
        self.lost.remove(&partition);
        self.last_read.remove(&partition);
        if self.next.remove(&partition).is_some() {
            // SAFETY: the topic is live, and the partition was started.
            unsafe { rd::rd_kafka_consume_stop(self.handle.0, partition) };
            self.stopped.insert(partition, Instant::now());
        }
    }

    /// A reply that comes after a stop stays in the partition's own queue, which would hold a batch for each partition
    /// that was ever read. Asking that queue for a record discards what is out of date.
    fn discard_late_replies(&mut self) {
        self.stopped.retain(|&partition, at| {
            // SAFETY: the topic is live, and the partition's queue no longer leads to ours.
            let next =
                || Owned(unsafe { rd::rd_kafka_consume(self.handle.0, partition, 0) }, rd::rd_kafka_message_destroy);
            while !next().0.is_null() {}
            at.elapsed() < LATEST_REPLY
        });
    }

    /// For each partition being read, the offset below which everything has been handed out.
    pub fn positions(&self) -> &Offsets {
        &self.next
    }

    /// Where a partition ended at the last fetch from it. This asks no broker.
    pub fn high_watermark(&self, partition: i32) -> Option<i64> {
        let (mut low, mut high) = (-1, -1);
        // SAFETY: the client and the topic are live.
        unsafe {
            let topic = rd::rd_kafka_topic_name(self.handle.0);
            rd::rd_kafka_get_watermark_offsets(self.client.ptr(), topic, partition, &raw mut low, &raw mut high);
        }
        (high >= 0).then_some(high)
    }

    /// The bytes of all fetch responses so far, as they were on the wire.
    pub fn fetched(&self) -> u64 {
        self.client.inner.context().fetched.load(Ordering::Relaxed)
    }

    pub fn cluster(&self) -> &Arc<Cluster> {
        &self.cluster
    }

    pub fn topic(&self) -> &str {
        &self.topic
    }

    /// If so, a scan ends at a partition's first open transaction. A scan for outcomes waits for it to end instead.
    pub(super) fn stops_at_open_transaction(&self) -> bool {
        !ReaderOptions::new(self.priority, FetchMode::Scan).is_urgent()
    }

    /// Whether anything has arrived that the next poll would hand out.
    pub(super) fn has_unread(&self) -> bool {
        // SAFETY: the queue is live.
        unsafe { rd::rd_kafka_queue_length(self.queue.0) > 0 }
    }

    /// Whether the budget holds this reader back at the moment.
    pub fn is_throttled(&self) -> bool {
        !self.cluster.budget.delay(self.priority).is_zero()
    }

    /// Hands out what has arrived, waiting up to `wait` for the first of it, and says how many reads that was.
    ///
    /// After an error the reader carries on where it was. A broker that is down is silence here, not an error.
    pub fn poll(&mut self, wait: Duration, mut take: impl FnMut(Read)) -> Result<usize, KafkaError> {
        self.client.serve(0);
        self.discard_late_replies();
        let delay = self.cluster.budget.delay(self.priority);
        std::thread::sleep(delay.min(wait));
        if delay > wait {
            return Ok(0);
        }
        let (batch, mut failure) = (self.next_batch(wait - delay), Err::RD_KAFKA_RESP_ERR_NO_ERROR);
        let count = batch.len();
        for message in batch {
            // SAFETY: librdkafka filled this place in the batch, and the message lives until the end of this turn.
            let message = unsafe { &*message.0 };
            let (partition, offset) = (message.partition, message.offset);
            match (message.err, self.next.get_mut(&partition)) {
                (Err::RD_KAFKA_RESP_ERR_NO_ERROR, Some(next)) if offset >= *next => {
                    *next = offset + 1;
                    // SAFETY: as above.
                    self.last_read.insert(partition, (offset, unsafe { rd::rd_kafka_message_leader_epoch(message) }));
                    // SAFETY: as above.
                    take(Read::Record(&unsafe { record(message) }));
                }
                (Err::RD_KAFKA_RESP_ERR__PARTITION_EOF, Some(next)) => {
                    *next = offset.max(*next);
                    take(Read::End { partition, offset });
                }
                (Err::RD_KAFKA_RESP_ERR__AUTO_OFFSET_RESET, Some(_)) => {
                    self.lost.insert(partition, loss(message));
                }
                (Err::RD_KAFKA_RESP_ERR_NO_ERROR | Err::RD_KAFKA_RESP_ERR__PARTITION_EOF, _) => {}
                (error, _) => failure = error,
            }
        }
        self.recover(&mut take)?;
        self.client.check(failure, &topic_subject(&self.topic)).map(|()| count)
    }

    /// Waits up to `wait` for the first message.
    fn next_batch(&self, wait: Duration) -> Vec<Owned<rd::rd_kafka_message_t>> {
        let mut batch = [null_mut(); BATCH];
        // SAFETY: the queue is live, and `batch` has room for what is asked.
        let count = unsafe {
            batch[0] = rd::rd_kafka_consume_queue(self.queue.0, wait.as_millis() as i32);
            match batch[0].is_null() {
                true => 0,
                false => {
                    1 + rd::rd_kafka_consume_batch_queue(self.queue.0, 0, batch[1..].as_mut_ptr(), BATCH - 1).max(0)
                        as usize
                }
            }
        };
        batch[..count].iter().map(|message| Owned(*message, rd::rd_kafka_message_destroy)).collect()
    }

    /// In place of `poll`, for a reader that only tries offsets: drops any records, and gives the refusals.
    pub(super) fn out_of_range(&mut self, wait: Duration) -> Result<Vec<OutOfRange>, KafkaError> {
        self.client.serve(0);
        let mut refusals = Vec::new();
        for message in self.next_batch(wait) {
            // SAFETY: the message lives until the end of this turn.
            let (broker, message) = unsafe { (rd::rd_kafka_message_broker_id(message.0), &*message.0) };
            match message.err {
                Err::RD_KAFKA_RESP_ERR__AUTO_OFFSET_RESET if loss(message) == Loss::OutOfRange => {
                    refusals.push(OutOfRange { partition: message.partition, offset: message.offset, broker });
                }
                Err::RD_KAFKA_RESP_ERR__AUTO_OFFSET_RESET | Err::RD_KAFKA_RESP_ERR__PARTITION_EOF => {}
                code => self.client.check(code, &topic_subject(&self.topic))?,
            }
        }
        Ok(refusals)
    }

    fn recover(&mut self, take: &mut impl FnMut(Read)) -> Result<(), KafkaError> {
        while let Some((&partition, &loss)) = self.lost.first_key_value() {
            let from = self.next.get(&partition).copied().unwrap_or(0);
            let bound = |at| Ok(self.cluster.list_offsets(&self.topic, &[partition], at)?.into_values().sum::<i64>());
            let (start, end) = (bound(Offset::Beginning)?, bound(Offset::End)?);
            // A truncated log may have grown back past `from`, with other records.
            let to = if loss == Loss::OutOfRange && (start..=end).contains(&from) { from } else { start };
            self.stop(partition);
            self.start(partition, to);
            if to != from {
                take(Read::Jump { partition, from, to });
            }
        }
        Ok(())
    }

    /// Why nothing arrives, as far as the client knows.
    pub fn silence(&self) -> KafkaError {
        self.client.error(RDKafkaErrorCode::OperationTimedOut, &topic_subject(&self.topic))
    }
}

/// librdkafka gives both losses one code, and tells them apart only in its text.
fn loss(message: &rd::rd_kafka_message_t) -> Loss {
    // SAFETY: both calls give C strings, which live as long as the message does.
    let (text, truncation) = unsafe {
        (
            string(rd::rd_kafka_message_errstr(message)),
            string(rd::rd_kafka_err2str(Err::RD_KAFKA_RESP_ERR__LOG_TRUNCATION)),
        )
    };
    if text.contains(&truncation) { Loss::Truncated } else { Loss::OutOfRange }
}

/// glibc would hand each fetch's buffers back to the kernel and fault them in again, at a quarter of a scan's CPU.
fn keep_fetch_buffers() {
    // SAFETY: `mallopt` takes no pointer, and may be called at any time.
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 4 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 12 << 20);
        // Each arena keeps that much, and every new reader's threads would otherwise take more arenas.
        libc::mallopt(libc::M_ARENA_MAX, 2);
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        while let Some((&partition, _)) = self.next.first_key_value() {
            self.stop(partition);
        }
    }
}

/// The one place that reads headers. The `rdkafka` crate panics on a name that is not UTF-8.
///
/// # Safety
/// `message` is a record that librdkafka fetched.
unsafe fn record(message: &rd::rd_kafka_message_t) -> Record<'_> {
    let bytes = |start: *const c_void, len| {
        (!start.is_null()).then(|| Cow::Borrowed(unsafe { std::slice::from_raw_parts(start.cast::<u8>(), len) }))
    };
    let (mut list, mut headers) = (null_mut(), Vec::new());
    unsafe {
        if rd::rd_kafka_message_headers(message, &raw mut list) == Err::RD_KAFKA_RESP_ERR_NO_ERROR {
            let (mut name, mut value, mut len) = (null(), null(), 0);
            while rd::rd_kafka_header_get_all(list, headers.len(), &raw mut name, &raw mut value, &raw mut len)
                == Err::RD_KAFKA_RESP_ERR_NO_ERROR
            {
                headers.push(Header { name: Cow::Borrowed(CStr::from_ptr(name).to_bytes()), value: bytes(value, len) });
            }
        }
        Record {
            partition: message.partition,
            offset: message.offset,
            timestamp: rd::rd_kafka_message_timestamp(message, null_mut()),
            key: bytes(message.key, message.key_len),
            value: bytes(message.payload, message.len),
            headers,
        }
    }
}
