//! Fetches one topic into a queue of its own, with librdkafka's simple consumer.
//!
//! `rdkafka`'s consumer reads only under a `group.id`, which fails under ACLs. It also hands out one record at a time,
//! knows no leader epochs, and panics on a header whose name is not UTF-8.

use std::borrow::Cow;
use std::ffi::{CStr, CString, c_void};
use std::ptr::{null, null_mut};

use rdkafka::types::{RDKafkaErrorCode as Code, RDKafkaRespErr};
use rdkafka::{TopicPartitionList, bindings as rd};

use super::client::Client;
use super::pointers::{Owned, c_name, ok, string};
use crate::record::Header;
use crate::runtime::prelude::*;

const BATCH: usize = 1000;

pub enum Fetched<'a> {
    /// The epoch is that of the leader which appended it.
    Record { record: &'a Record<'a>, leader_epoch: i32 },
    /// The partition has nothing more for now.
    End { partition: i32, offset: i64 },
    /// This broker has no such offset. The partition is not fetched until it is started again.
    OutOfRange { partition: i32, offset: i64, broker: i32 },
    /// A new leader lacks records that were read from the old one. The partition is not fetched either.
    Truncated { partition: i32 },
    /// Any other error, whichever partition it came from.
    Failed(Code),
}

pub struct Fetcher {
    /// Each partition that is started, with its own queue, which leads to `queue`.
    partitions: BTreeMap<i32, Owned<rd::rd_kafka_queue_t>>,
    handle: Owned<rd::rd_kafka_topic_t>,
    queue: Owned<rd::rd_kafka_queue_t>,
    topic: String,
    c_topic: CString,
    /// Last, so that it outlives the others.
    client: Arc<Client>,
}

// SAFETY: librdkafka's topics and queues are not tied to a thread.
unsafe impl Send for Fetcher {}

impl Fetcher {
    /// A client has one position in each partition, so it takes one fetcher at a time for a topic.
    pub fn new(client: Arc<Client>, topic: &str) -> Result<Self, Code> {
        let c_topic = c_name(topic);
        // SAFETY: both are dropped before the client.
        let (handle, queue) = unsafe {
            let handle = rd::rd_kafka_topic_new(client.ptr(), c_topic.as_ptr(), null_mut());
            (Owned::new(handle, rd::rd_kafka_topic_destroy).non_null().ok_or(Code::UnknownTopic)?, client.new_queue())
        };
        if client.topics.lock().insert(topic.to_owned(), true) == Some(true) {
            return Err(Code::Conflict);
        }
        Ok(Self { partitions: BTreeMap::new(), handle, queue, topic: topic.to_owned(), c_topic, client })
    }

    pub fn client(&self) -> &Client {
        &self.client
    }

    /// Fetches a partition from `offset`, and drops whatever was fetched from elsewhere in it.
    ///
    /// librdkafka notices a truncated log by the leader epoch of the last record, which a start makes it forget. So to
    /// go on after a record, give its offset and leader epoch as `after`.
    pub fn start(&mut self, partition: i32, offset: i64, after: Option<(i64, i32)>) {
        if partition < 0 {
            return;
        }
        self.stop(partition);
        let client = self.client.ptr();
        // SAFETY: the client, the topic and the queues are live, and `place` belongs to `list`.
        unsafe {
            let own = rd::rd_kafka_queue_get_partition(client, self.c_topic.as_ptr(), partition);
            let Some(own) = Owned::new(own, rd::rd_kafka_queue_destroy).non_null() else { return };
            // Before the start, or the first records could go where the last stop sent late ones.
            rd::rd_kafka_queue_forward(own.ptr(), self.queue.ptr());
            rd::rd_kafka_consume_start_queue(self.handle.ptr(), partition, offset.max(0), self.queue.ptr());
            self.partitions.insert(partition, own);
            if let Some((offset, epoch)) = after {
                let list = TopicPartitionList::with_capacity(1);
                let place = rd::rd_kafka_topic_partition_list_add(list.ptr(), self.c_topic.as_ptr(), partition);
                (*place).offset = offset + 1;
                rd::rd_kafka_topic_partition_set_leader_epoch(place, epoch);
                drop(Owned::new(rd::rd_kafka_seek_partitions(client, list.ptr(), 0), rd::rd_kafka_error_destroy));
            }
        }
    }

    /// This waits for the client's main thread, but for no broker.
    pub fn stop(&mut self, partition: i32) {
        let Some(own) = self.partitions.remove(&partition) else { return };
        // SAFETY: the client and the topic are live, and the partition was started.
        unsafe {
            rd::rd_kafka_consume_stop(self.handle.ptr(), partition);
            // The reply to a last fetch would stay in the partition's own queue. One that was given back drops it.
            rd::rd_kafka_queue_forward(own.ptr(), self.client.new_queue().ptr());
        }
    }

    /// Where a started partition ended at the last fetch from it.
    pub fn high_watermark(&self, partition: i32) -> Option<i64> {
        self.partitions.get(&partition)?;
        let (client, topic, mut low, mut high) = (self.client.ptr(), self.c_topic.as_ptr(), -1, -1);
        // SAFETY: the client and the name are live.
        unsafe { rd::rd_kafka_get_watermark_offsets(client, topic, partition, &raw mut low, &raw mut high) };
        (high >= 0).then_some(high)
    }

    pub fn has_unread(&self) -> bool {
        // SAFETY: the queue is live.
        unsafe { rd::rd_kafka_queue_length(self.queue.ptr()) > 0 }
    }

    /// Hands out a batch of what has arrived, waiting up to `wait` for the first of it, and says how much that was.
    pub fn poll(&mut self, wait: Duration, mut take: impl FnMut(Fetched)) -> usize {
        self.client.serve(Duration::ZERO);
        // SAFETY: the queue is live, `rest` has room for what is asked, and each message is given back once.
        let batch: Vec<_> = unsafe {
            let first = rd::rd_kafka_consume_queue(self.queue.ptr(), wait.as_millis() as i32);
            if first.is_null() {
                return 0;
            }
            let mut rest = [null_mut(); BATCH - 1];
            let count = rd::rd_kafka_consume_batch_queue(self.queue.ptr(), 0, rest.as_mut_ptr(), rest.len());
            let messages = [first].into_iter().chain(rest[..count.max(0) as usize].iter().copied());
            messages.map(|message| Owned::new(message, rd::rd_kafka_message_destroy)).collect()
        };
        let count = batch.len();
        for message in batch {
            // SAFETY: librdkafka fetched the message, and it lives until the end of this turn.
            unsafe { hand_out(&*message.ptr(), &mut take) };
        }
        count
    }
}

impl Drop for Fetcher {
    fn drop(&mut self) {
        while let Some((&partition, _)) = self.partitions.first_key_value() {
            self.stop(partition);
        }
        self.client.topics.lock().insert(std::mem::take(&mut self.topic), false);
    }
}

/// The one place that reads a record's headers.
///
/// # Safety
/// `message` came from a fetcher's queue.
unsafe fn hand_out(message: &rd::rd_kafka_message_t, take: &mut impl FnMut(Fetched)) {
    let (partition, offset) = (message.partition, message.offset);
    // SAFETY: all that is read belongs to the message, and `take` cannot keep it.
    unsafe {
        let bytes = |start: *const c_void, len| {
            (!start.is_null()).then(|| Cow::Borrowed(std::slice::from_raw_parts(start.cast::<u8>(), len)))
        };
        match ok(message.err) {
            Ok(()) => {
                let (mut list, mut name, mut value, mut len) = (null_mut(), null(), null(), 0);
                let has_headers = ok(rd::rd_kafka_message_headers(message, &raw mut list)).is_ok();
                let count = if has_headers { rd::rd_kafka_header_cnt(list) } else { 0 };
                let mut headers = Vec::with_capacity(count);
                while headers.len() < count
                    && ok(rd::rd_kafka_header_get_all(list, headers.len(), &mut name, &mut value, &mut len)).is_ok()
                {
                    headers.push(Header { name: CStr::from_ptr(name).to_bytes().into(), value: bytes(value, len) });
                }
                let (key, value) = (bytes(message.key, message.key_len), bytes(message.payload, message.len));
                let timestamp = rd::rd_kafka_message_timestamp(message, null_mut());
                let record = &Record { partition, offset, timestamp, key, value, headers, decodings: None };
                take(Fetched::Record { record, leader_epoch: rd::rd_kafka_message_leader_epoch(message) });
            }
            Err(Code::PartitionEOF) => take(Fetched::End { partition, offset }),
            Err(Code::AutoOffsetReset) => {
                // librdkafka gives both losses one code, and tells them apart only in its text.
                let truncation = string(rd::rd_kafka_err2str(RDKafkaRespErr::RD_KAFKA_RESP_ERR__LOG_TRUNCATION));
                take(match string(rd::rd_kafka_message_errstr(message)).contains(&truncation) {
                    true => Fetched::Truncated { partition },
                    false => Fetched::OutOfRange { partition, offset, broker: rd::rd_kafka_message_broker_id(message) },
                });
            }
            Err(code) => take(Fetched::Failed(code)),
        }
    }
}
