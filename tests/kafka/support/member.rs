//! A member of a group that holds its partitions and commits nothing, as one that is stuck does.

use std::sync::mpsc::{self, TryRecvError};
use std::thread::JoinHandle;
use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, Consumer};

use super::{Kafka, wait_until};

/// Leaves its group when dropped.
pub struct Member(Option<(mpsc::Sender<()>, JoinHandle<()>)>);

impl Member {
    /// Returns once it has a partition.
    pub fn join(kafka: &Kafka, group: &str, topic: &str, client_id: &str) -> Self {
        let mut config = kafka.config();
        config.set("group.id", group).set("client.id", client_id).set("enable.auto.commit", "false");
        let consumer: BaseConsumer = config.set("heartbeat.interval.ms", "300").create().unwrap();
        consumer.subscribe(&[topic]).unwrap();
        wait_until("a partition", || {
            consumer.poll(Duration::from_millis(50));
            consumer.assignment().unwrap().count() > 0
        });
        let (stop, stopped) = mpsc::channel();
        let thread = std::thread::spawn(move || {
            while stopped.try_recv() == Err(TryRecvError::Empty) {
                consumer.poll(Duration::from_millis(50));
            }
        });
        Self(Some((stop, thread)))
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        let (stop, thread) = self.0.take().unwrap();
        drop(stop);
        thread.join().unwrap();
    }
}
