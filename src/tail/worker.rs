//! Reads a tail's records on a thread of its own, and passes on those that match.

use std::ops::ControlFlow;

use crossbeam_channel::{Receiver, SendTimeoutError, Sender};

use super::follow::TailFollower;
use super::{TailPace, TailRecord, TailRequest, TailStats};
use crate::filter::{Filter, Matcher};
use crate::kafka::{self, Cluster};
use crate::parks::export::{About, RecordLine};
use crate::parks::{Decoded, Parks};
use crate::pipeline::{Context, Pipeline};
use crate::runtime::prelude::*;

/// A running tail. It waits while nobody takes its items, and ends when it is dropped.
pub struct RunningTail<T> {
    pub items: Receiver<T>,
    pub task: Task<()>,
    stats: Arc<Mutex<TailStats>>,
}

impl<T: Send + 'static> RunningTail<T> {
    /// Feeds what `make` makes of each record that passes. At most `room` items wait to be taken.
    pub fn start(
        context: &Arc<Context>,
        parks: &Parks,
        request: TailRequest,
        room: usize,
        make: fn(&TailRecord) -> T,
    ) -> Self {
        let ((sender, items), stats) = (crossbeam_channel::bounded(room), Arc::<Mutex<TailStats>>::default());
        let (parks, shared, cluster) = (parks.clone(), stats.clone(), context.cluster(&request.topic.cluster).cloned());
        let pipeline = context.pipelines.parking_on(&request.topic).into_iter().next();
        let task = context.task(move |job| {
            let matcher = request.filter.as_ref().map(Filter::matcher);
            TailWorker { request: &request, parks, pipeline, matcher, make, sender, stats: shared, job }.run(&cluster?)
        });
        Self { items, task, stats }
    }

    pub fn stats(&self) -> TailStats {
        self.stats.lock().clone()
    }
}

struct TailWorker<'a, T> {
    request: &'a TailRequest,
    parks: Parks,
    /// The pipeline whose dead letters the topic holds.
    pipeline: Option<Arc<Pipeline>>,
    matcher: Option<Matcher>,
    make: fn(&TailRecord) -> T,
    sender: Sender<T>,
    stats: Arc<Mutex<TailStats>>,
    job: &'a Job,
}

impl<T> TailWorker<'_, T> {
    fn run(&mut self, cluster: &Arc<Cluster>) -> Result<()> {
        let (request, job) = (self.request, self.job);
        if self.pipeline.is_some() {
            self.parks.await_ledger(job);
        }
        let spans = request.start.spans(cluster, &request.topic.name)?;
        self.stats.lock().started = true;
        if request.pace == TailPace::ToTheEnd {
            job.stage(format!("Reading {}", request.topic.name));
            let skipped = kafka::scan(cluster, &request.topic.name, &spans, Priority::Events, job, |record| {
                self.take(record);
                ControlFlow::Continue(())
            })?;
            self.update(|stats| stats.skipped = skipped);
            return Ok(());
        }
        let mut follower = TailFollower::new(cluster, request, &spans);
        loop {
            job.check()?;
            follower.read(|record| self.take(record));
            self.update(|stats| follower.describe(stats));
        }
    }

    /// Passes a record on if it matches, and says whether it did.
    fn take(&mut self, record: &Record) -> bool {
        let park = self.pipeline.as_ref().map(|pipeline| (pipeline, Decoded::new(&*pipeline.format, record)));
        let about = park.as_ref().map(|(pipeline, decoded)| About {
            pipeline: &pipeline.name,
            format: &*pipeline.format,
            decoded,
            state: self.parks.state(pipeline.id, decoded),
        });
        let matches = self.matcher.as_mut().is_none_or(|matcher| match &about {
            Some(about) => {
                matcher.judge(&about.decoded.subject(about.pipeline, about.format, record, about.state)) == Some(true)
            }
            None => matcher.judge(record) == Some(true),
        });
        let mut stats = self.stats.lock();
        (stats.read, stats.matched) = (stats.read + 1, stats.matched + u64::from(matches));
        drop(stats);
        let topic = &self.request.topic.name;
        let mut unsent = matches.then(|| (self.make)(&TailRecord(RecordLine { topic, record, about })));
        while let Some(item) = unsent.take().filter(|_| self.job.check().is_ok()) {
            if let Err(SendTimeoutError::Timeout(item)) = self.sender.send_timeout(item, Duration::from_millis(200)) {
                unsent = Some(item);
            }
        }
        matches
    }

    fn update(&self, change: impl FnOnce(&mut TailStats)) {
        let mut stats = self.stats.lock();
        stats.warnings = self.matcher.as_ref().map(Matcher::warnings).unwrap_or_default();
        change(&mut stats);
    }
}
