//! PostHog in the middle of its rollout: producers start to send the `team_id` header, and the consumer's pods
//! restart on the code that reads it. Meanwhile two workflows loop, and a few events park.

mod consumer;
mod park;
mod tagging;
mod traffic;
mod worker;

use std::path::Path;

use anyhow::Result;

use self::consumer::DemoConsumer;
use self::traffic::{DEAD_LETTERS, EVENTS, PARTITIONS, STAGING};
use self::worker::DemoWorker;
use super::broker::Broker;
use super::clock::Tick;

pub use tagging::workflows;

pub struct DemoPostHog {
    pub consumer: DemoConsumer,
    pub worker: DemoWorker,
}

impl DemoPostHog {
    /// The worker runs while the file `replicas` holds 1.
    pub fn create(broker: &Broker, now_ms: i64, replicas: &Path) -> Result<Self> {
        broker.create_topic(EVENTS, PARTITIONS)?;
        broker.create_topic(DEAD_LETTERS, 1)?;
        broker.create_topic(STAGING, 1)?;
        park::history(now_ms).iter().for_each(|park| broker.send(DEAD_LETTERS, park));
        Ok(Self { consumer: DemoConsumer::create(broker, now_ms)?, worker: DemoWorker::create(broker, replicas)? })
    }

    pub fn tick(&mut self, broker: &Broker, tick: Tick) {
        self.consumer.tick(broker, tick);
        self.worker.tick(tick);
        traffic::events(tick).into_iter().chain(tagging::events(tick)).for_each(|event| broker.send(EVENTS, &event));
    }
}
