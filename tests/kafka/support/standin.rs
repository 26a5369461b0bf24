//! A consumer in a thread, standing in for the one that a replay feeds.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::JoinHandle;
use std::time::Duration;

use rdkafka::Offset;
use rdkafka::consumer::{CommitMode, Consumer};

use super::kafka::offset_list;
use super::{Kafka, Rec};

/// Stops when dropped.
pub struct StandIn {
    stop: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl StandIn {
    /// Joins `group` and hands each batch to `process`. It commits the batch if that returns true, and otherwise
    /// leaves without committing, as a crash would.
    pub fn start(
        kafka: &Kafka,
        group: &str,
        topic: &str,
        mut process: impl FnMut(&Kafka, Vec<Rec>) -> bool + Send + 'static,
    ) -> Self {
        let stop = Arc::new(AtomicBool::new(false));
        let (stopped, kafka, topic, consumer) = (stop.clone(), kafka.clone(), topic.to_owned(), kafka.consumer(group));
        consumer.subscribe(&[&topic]).unwrap();
        let thread = std::thread::spawn(move || {
            let mut uncommitted = BTreeMap::new();
            while !stopped.load(Ordering::Relaxed) {
                let polls = std::iter::from_fn(|| consumer.poll(Duration::from_millis(30)));
                let batch: Vec<Rec> = polls.take(2000).flatten().map(Rec::from).collect();
                uncommitted.extend(batch.iter().map(|record| (record.partition, Offset::Offset(record.offset + 1))));
                if !batch.is_empty() && !process(&kafka, batch) {
                    return;
                }
                let offsets = offset_list(&topic, uncommitted.clone());
                if !uncommitted.is_empty() && consumer.commit(&offsets, CommitMode::Sync).is_ok() {
                    uncommitted.clear();
                }
            }
        });
        Self { stop, thread: Some(thread) }
    }
}

impl Drop for StandIn {
    fn drop(&mut self) {
        self.stop.store(true, Ordering::Relaxed);
        let ended = self.thread.take().unwrap().join();
        assert!(ended.is_ok() || std::thread::panicking(), "the stand-in consumer panicked");
    }
}
