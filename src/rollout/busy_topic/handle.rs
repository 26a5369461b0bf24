//! What the rest of the program holds of the busy topic: its latest report, and the means to end or replace the watch.

use std::ops::ControlFlow;
use std::sync::atomic::{AtomicBool, Ordering};

use arc_swap::ArcSwapOption;

use super::tally::{Observed, Observer, TopicTally};
use crate::kafka::{Cluster, scan};
use crate::runtime::prelude::*;
use crate::runtime::{Runtime, SourceId};

const CHECK_EVERY: Duration = Duration::from_millis(5);

pub struct BusyTopic<O: Observer> {
    pub(super) runtime: Arc<Runtime>,
    pub(super) cluster: Arc<Cluster>,
    pub(super) name: String,
    pub(super) source: SourceId,
    pub(super) latest: ArcSwapOption<Observed<O::Findings>>,
    /// Asks the live reader to read up to the topic's end, publish, and stop.
    pub(super) finishing: AtomicBool,
    pub(super) running: AtomicBool,
}

impl<O: Observer> BusyTopic<O> {
    /// Reads nothing until `watch` or `read_past` is called.
    pub fn new(runtime: Arc<Runtime>, cluster: Arc<Cluster>, name: String) -> Self {
        let (latest, finishing, running) = Default::default();
        let source = SourceId::kafka(&cluster.config.name, &name);
        Self { runtime, cluster, name, source, latest, finishing, running }
    }

    /// `None` until the topic has answered.
    pub fn latest(&self) -> Option<Arc<Observed<O::Findings>>> {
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
    pub fn read_past(&self, observer: O, from: Option<Millis>, job: &Job) {
        job.stage(format!("Reading {}", self.name));
        let read = self.runtime.sources.report(&self.source, self.tally_past(observer, from, job));
        self.latest.store(read.map(|mut tally| Arc::new(tally.report(None, false))));
    }

    /// The tally's clock stays at the start of the read, so that a long read does not outlast what it finds.
    fn tally_past(&self, observer: O, from: Option<Millis>, job: &Job) -> Result<TopicTally<O>> {
        let Self { cluster, name, .. } = self;
        let spans = from.map_or_else(|| cluster.spans(name), |time| cluster.spans_since(name, time))?;
        let mut tally = TopicTally::new(observer, now());
        let expired = scan(cluster, name, &spans, Priority::Events, job, |record| {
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
