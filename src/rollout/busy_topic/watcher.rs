//! Watches the busy topic's live end: whole while the budget allows, and sampled while it does not.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use super::fold::Fold;
use super::{EventsSlot, events_pipeline, follow, sample};
use crate::kafka::{Cluster, Fault, KafkaError, Offsets};
use crate::pipeline::Context;
use crate::runtime::{SourceId, now};
use crate::vendors::posthog::loops::load::FlowsSlot;

const PUBLISH_EVERY: Duration = Duration::from_millis(500);
const NEWS_EVERY: Duration = Duration::from_millis(200);
const REFRESH_EVERY: Duration = Duration::from_secs(2);
const EXPIRE_EVERY: Duration = Duration::from_secs(30);

/// Why reading ends.
pub enum Interruption {
    Finished,
    /// The topic was deleted or cut back, or no client could be made. Reading starts over.
    Broken,
}

pub struct BusyTopicReader<'a> {
    pub cluster: &'a Arc<Cluster>,
    pub topic: &'a str,
    pub fold: Fold,
    /// As the broker last gave them.
    pub ends: Offsets,
    context: &'a Context,
    slot: &'a EventsSlot,
    flows: &'a FlowsSlot,
    refresh_at: Instant,
    publish_at: Instant,
    /// The earliest that a tag event can bring the next report forward to.
    news_at: Instant,
    expire_at: Instant,
}

pub fn run(context: &Context, slot: &EventsSlot, flows: &FlowsSlot) {
    let Some((pipeline, topic)) = events_pipeline(&context.config) else { return };
    let Ok(cluster) = context.cluster(&pipeline.cluster) else { return };
    let (fold, start) = (Fold::new(topic, &context.config.loops, now()), Instant::now());
    let [refresh_at, publish_at, news_at, expire_at] = [start; 4];
    let ends = Offsets::new();
    let mut watcher = BusyTopicReader {
        cluster,
        topic,
        fold,
        ends,
        context,
        slot,
        flows,
        refresh_at,
        publish_at,
        news_at,
        expire_at,
    };
    loop {
        if let Some(from) = watcher.starting_point()
            && let Err(Interruption::Finished) = watcher.read(from)
        {
            return;
        }
        if watcher.is_finishing() || !context.rest(Duration::from_secs(1)) {
            return;
        }
    }
}

impl BusyTopicReader<'_> {
    /// The live end at first. After a break, whatever has come since the last word from the broker.
    fn starting_point(&mut self) -> Option<Offsets> {
        if self.ends.is_empty() {
            self.ends = self.report(self.cluster.ends(self.topic))?;
            (self.fold.since, self.fold.as_of) = (now(), now());
            return Some(self.ends.clone());
        }
        let spans = self.cluster.spans_since(self.topic, self.fold.as_of);
        let spans = self.report(spans)?;
        self.ends = spans.iter().map(|span| (span.partition, span.end)).collect();
        Some(spans.iter().map(|span| (span.partition, span.start)).collect())
    }

    fn read(&mut self, mut from: Offsets) -> Result<(), Interruption> {
        let mut follower = self.report(follow::open(self.cluster, self.topic)).ok_or(Interruption::Broken)?;
        // A client connects only when it first reads, so this one costs nothing on a topic within the budget.
        let mut prober = self.report(sample::open(self.cluster, self.topic)).ok_or(Interruption::Broken)?;
        loop {
            let behind = follow::follow(self, &mut follower, from)?;
            from = sample::sample(self, &mut prober, behind)?;
        }
    }

    pub fn report<T>(&self, result: Result<T, KafkaError>) -> Option<T> {
        self.context.sources.report(&SourceId::kafka(&self.cluster.config.name, self.topic), result)
    }

    /// Reports a failed poll, and keeps the next refresh from calling the topic well before the fetch was tried again.
    pub fn polled(&mut self, result: Result<usize, KafkaError>) -> usize {
        result.unwrap_or_else(|error| {
            self.report::<()>(Err(error));
            self.refresh_at = Instant::now() + REFRESH_EVERY;
            0
        })
    }

    pub fn is_finishing(&self) -> bool {
        self.slot.finishing.load(Ordering::Acquire)
    }

    /// Asks where the topic ends, which also finds new partitions and shows whether the broker is there.
    pub fn refresh(&mut self) -> Result<(), Interruption> {
        let ends = self.cluster.ends(self.topic);
        // The question and its answer grow with the partitions.
        self.refresh_at = Instant::now() + REFRESH_EVERY + Duration::from_millis(4 * self.ends.len().min(512) as u64);
        self.fold.now = now();
        let is_gone = ends.as_ref().is_err_and(|error| error.fault == Fault::Missing);
        let Some(ends) = self.report(ends) else { return if is_gone { Err(Interruption::Broken) } else { Ok(()) } };
        if self.ends.iter().any(|(partition, before)| ends.get(partition).is_none_or(|end| end < before)) {
            return Err(Interruption::Broken);
        }
        (self.ends, self.fold.as_of) = (ends, self.fold.now);
        Ok(())
    }

    /// Does what is due between two polls. `offered` is as for `Fold::events`.
    pub fn tend(&mut self, offered: Option<u64>) -> Result<(), Interruption> {
        if self.context.is_stopping() {
            return Err(Interruption::Finished);
        }
        let time = Instant::now();
        self.fold.now = now();
        if time >= self.expire_at {
            self.fold.expire();
            self.expire_at = time + EXPIRE_EVERY;
        }
        if time >= self.publish_at || (self.fold.has_news && offered.is_none() && time >= self.news_at) {
            self.publish(offered);
        }
        if time >= self.refresh_at && !self.is_finishing() { self.refresh() } else { Ok(()) }
    }

    pub fn publish(&mut self, offered: Option<u64>) {
        let start = Instant::now();
        self.slot.latest.store(Some(Arc::new(self.fold.events(&self.flows.definitions(), offered))));
        // A loop over tens of thousands of accounts takes a while to explain, and reading comes first.
        self.news_at = start + NEWS_EVERY.max(start.elapsed() * 10);
        self.publish_at = self.news_at.max(start + if offered.is_some() { REFRESH_EVERY } else { PUBLISH_EVERY });
        self.fold.has_news = false;
    }
}
