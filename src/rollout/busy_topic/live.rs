//! Watches the busy topic's live end, whole while the budget allows and sampled while it does not, or reads its past.

use std::ops::ControlFlow;
use std::sync::atomic::{AtomicBool, Ordering};

use arc_swap::ArcSwapOption;

use super::tally::{Observer, Observers, TopicReports, TopicTally};
use crate::kafka::{Cluster, Fault, FetchMode, KafkaError, Offsets, ReaderOptions, Span, Subscription, TopicSpans};
use crate::runtime::prelude::*;
use crate::runtime::{Runtime, SourceId};

const CHECK_EVERY: Duration = Duration::from_millis(5);
const PUBLISH_EVERY: Duration = Duration::from_millis(500);
const NEWS_EVERY: Duration = Duration::from_millis(200);
const REFRESH_EVERY: Duration = Duration::from_secs(2);
/// Past this many partitions, even a fetch that comes back empty is costly.
const WIDE: usize = 128;
const EXPIRE_EVERY: Duration = Duration::from_secs(30);

/// What the rest of the program holds: the latest report, and the means to start and end a watch.
pub struct BusyTopic<O: Observer> {
    runtime: Arc<Runtime>,
    pub(super) cluster: Arc<Cluster>,
    name: String,
    source: SourceId,
    latest: ArcSwapOption<TopicReports<O::Findings>>,
    /// Asks the live reader to read up to the topic's end, publish, and stop.
    finishing: AtomicBool,
    running: AtomicBool,
}

impl<O: Observer> BusyTopic<O> {
    /// Reads nothing until `watch` or `read_past` is called.
    pub fn new(runtime: Arc<Runtime>, cluster: Arc<Cluster>, name: String) -> Self {
        let (latest, finishing, running) = Default::default();
        let source = SourceId::kafka(&cluster.config.name, &name);
        Self { runtime, cluster, name, source, latest, finishing, running }
    }

    /// Starts to read the live end.
    pub fn watch(self: &Arc<Self>, observers: Observers<O>) {
        self.runtime.sources.expect(&self.source);
        self.running.store(true, Ordering::Release);
        let topic = self.clone();
        self.runtime.spawn("events", move |_| {
            let [refresh_at, publish_at, news_at, expire_at] = [Instant::now(); 4];
            let (tally, ends) = (TopicTally::new(observers, now()), Offsets::new());
            let prober = topic.subscribe(FetchMode::Sample);
            LiveReader { topic: &topic, tally, ends, prober, refresh_at, publish_at, news_at, expire_at }.run();
            topic.running.store(false, Ordering::Release);
        });
    }

    fn subscribe(&self, mode: FetchMode) -> Subscription {
        Subscription::new(&self.cluster, &self.name, ReaderOptions::new(Priority::Events, mode))
    }

    /// Only the ends matter here, and they take one round trip where whole spans take two.
    fn ask_ends(&self) -> Result<TopicSpans, KafkaError> {
        let found = self.cluster.ends_of(&[&self.name])?.remove(&self.name);
        let (id, ends) = found.map(|it| (it.id, it.ends)).unwrap_or_default();
        let spans = ends.into_iter().map(|(partition, end)| Span { partition, start: 0, end }).collect();
        Ok(TopicSpans { id, spans })
    }

    /// `None` until the topic has answered.
    pub fn latest(&self) -> Option<Arc<TopicReports<O::Findings>>> {
        self.latest.load_full()
    }

    /// Why the topic cannot be read now.
    pub fn error(&self) -> Option<String> {
        self.runtime.sources.error(&self.source)
    }

    /// Waits until a live watch has found the topic's end, or has failed to.
    pub fn await_start(&self) {
        while self.running.load(Ordering::Acquire) && self.latest().is_none() && self.error().is_none() {
            std::thread::sleep(CHECK_EVERY);
        }
    }

    /// Ends a live watch at the topic's present end.
    pub fn finish(&self, job: &Job) -> Result<()> {
        job.stage("Reading the last events");
        self.finishing.store(true, Ordering::Release);
        while self.running.load(Ordering::Acquire) {
            job.check()?;
            std::thread::sleep(CHECK_EVERY);
        }
        Ok(())
    }

    /// Reads every record from a time, or from the start, to the present end, as slowly as the budget demands. A
    /// failure shows among the sources.
    pub fn read_past(&self, observers: Observers<O>, from: Option<Millis>, job: &Job) {
        job.stage(format!("Reading {}", self.name));
        let read = self.runtime.sources.report(&self.source, self.tally_past(observers, from, job));
        self.latest.store(read.map(|mut tally| Arc::new(tally.report(None, false))));
    }

    /// The tally's clock stays at the start of the read, so that a long read does not outlast what it finds.
    fn tally_past(&self, observers: Observers<O>, from: Option<Millis>, job: &Job) -> Result<TopicTally<O>> {
        let Self { cluster, name, .. } = self;
        let whole = cluster.spans(name)?;
        let spans = from.map(|time| cluster.spans_since(name, time)).transpose()?;
        let mut tally = TopicTally::new(observers, now());
        let is_cut = |(span, whole): (&Span, &Span)| whole.start > 0 && span.start <= whole.start;
        tally.is_cut_short = spans.iter().flatten().zip(&whole).any(is_cut);
        let spans = spans.unwrap_or(whole);
        let expired = Subscription::scanning(cluster, name, Priority::Events).scan(&spans, job, |record| {
            let at = if (0..tally.now).contains(&record.timestamp) { record.timestamp } else { tally.now };
            tally.since = tally.since.min(at);
            tally.add(record, at);
            ControlFlow::Continue(())
        })?;
        tally.since = from.unwrap_or(tally.since);
        tally.add_expired(expired);
        Ok(tally)
    }
}

/// Why reading ends.
pub enum Interruption {
    Finished,
    /// The topic was deleted or cut back, so reading starts over.
    Broken,
}

pub struct LiveReader<'a, O: Observer> {
    pub topic: &'a BusyTopic<O>,
    pub tally: TopicTally<O>,
    /// As the broker last gave them.
    pub ends: Offsets,
    /// Reads while sampling. It also does the checks: on the follower, each would drop the fetch that is under way.
    pub prober: Subscription,
    refresh_at: Instant,
    publish_at: Instant,
    /// The earliest that the observer's news can bring the next report forward to.
    news_at: Instant,
    expire_at: Instant,
}

impl<O: Observer> LiveReader<'_, O> {
    fn run(&mut self) {
        loop {
            let read = self.starting_point().map(|from| self.read(from));
            let is_finished = matches!(read, Some(Err(Interruption::Finished))) || self.is_finishing();
            if is_finished || !self.topic.runtime.sleep(Duration::from_secs(1)) {
                return;
            }
        }
    }

    /// The live end at first. After a break, whatever has come since the last word from the broker.
    fn starting_point(&mut self) -> Option<Offsets> {
        if self.ends.is_empty() {
            self.ends = self.report(self.topic.cluster.ends(&self.topic.name))?;
            (self.tally.since, self.tally.as_of) = (now(), now());
            return Some(self.ends.clone());
        }
        let spans = self.report(self.topic.cluster.spans_since(&self.topic.name, self.tally.as_of))?;
        self.ends = spans.iter().map(|span| (span.partition, span.end)).collect();
        Some(spans.iter().map(|span| (span.partition, span.start)).collect())
    }

    fn read(&mut self, mut from: Offsets) -> Result<(), Interruption> {
        let mut follower =
            self.topic.subscribe(if self.ends.len() > WIDE { FetchMode::FollowWide } else { FetchMode::FollowInBulk });
        self.prober = self.topic.subscribe(FetchMode::Sample);
        loop {
            let behind = self.follow(&mut follower, from)?;
            from = self.sample(behind)?;
        }
    }

    fn report<T>(&self, result: Result<T, KafkaError>) -> Option<T> {
        self.topic.runtime.sources.report(&self.topic.source, result)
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
        self.topic.finishing.load(Ordering::Acquire)
    }

    /// Asks where the topic ends, which also finds new partitions and shows whether the broker is there.
    pub fn refresh(&mut self) -> Result<(), Interruption> {
        let layout = self.prober.check_against(self.topic.ask_ends(), &self.ends);
        // The question and its answer grow with the partitions. One failure must not make the watch look stale.
        let partitions = if layout.is_ok() { self.ends.len().min(512) } else { 0 };
        self.refresh_at = Instant::now() + REFRESH_EVERY + Duration::from_millis(8 * partitions as u64);
        self.tally.now = now();
        let is_gone = layout.as_ref().is_err_and(|error| error.fault == Fault::Missing);
        let layout = self.report(layout);
        if is_gone || layout.as_ref().is_some_and(|layout| layout.renewal.is_some()) {
            return Err(Interruption::Broken);
        }
        if let Some(layout) = layout {
            self.ends = layout.spans.iter().map(|span| (span.partition, span.end)).collect();
            self.tally.as_of = self.tally.now;
        }
        Ok(())
    }

    /// Does what is due between two polls. `offered` is as for `TopicTally::report`.
    pub fn run_timers(&mut self, offered: Option<u64>) -> Result<(), Interruption> {
        if self.topic.runtime.is_stopping() {
            return Err(Interruption::Finished);
        }
        let time = Instant::now();
        self.tally.now = now();
        if time >= self.expire_at {
            self.tally.expire_findings();
            self.expire_at = time + EXPIRE_EVERY;
        }
        if time >= self.publish_at || (self.tally.has_news() && offered.is_none() && time >= self.news_at) {
            self.publish(offered);
        }
        if time >= self.refresh_at && !self.is_finishing() { self.refresh() } else { Ok(()) }
    }

    pub fn publish(&mut self, offered: Option<u64>) {
        let start = Instant::now();
        self.topic.latest.store(Some(Arc::new(self.tally.report(offered, true))));
        // An observer can take a while over its findings, and reading comes first.
        self.news_at = start + NEWS_EVERY.max(start.elapsed() * 10);
        self.publish_at = self.news_at.max(start + if offered.is_some() { REFRESH_EVERY } else { PUBLISH_EVERY });
    }
}
