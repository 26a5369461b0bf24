//! Reads any topic for the Tail view and command: from some place, through a filter, to its end or for ever.

mod follow;
mod topic;

use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use crossbeam_channel::{Receiver, SendTimeoutError, Sender};
use parking_lot::Mutex;

use crate::app::App;
use crate::filter::{Filter, Matcher};
use crate::kafka::{self, Cluster, KafkaError, Span, Topic};
use crate::parks::export::About;
use crate::parks::{Decoded, Parks};
use crate::pipeline::{Pipeline, PipelineId};
use crate::record::{Millis, Position, Record};
use crate::replay::EventHistory;
use crate::runtime::{Job, Priority, Task};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TailStart {
    Beginning,
    /// This many offsets before the end of each partition.
    Last(i64),
    Time(Millis),
    /// In one partition alone, or in all.
    Offset(Option<i32>, i64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TailPace {
    /// Every record, up to the end offsets taken at the start.
    ToTheEnd,
    /// Every record, for ever.
    Follow,
    /// As `Follow`, with the partitions taking turns, so that any page of records holds some of each.
    SideBySide,
    /// For ever, skipping ahead where it falls behind.
    StayLive,
}

#[derive(Clone, Debug)]
pub struct TailRequest {
    pub topic: Topic,
    pub start: TailStart,
    pub pace: TailPace,
    pub filter: Option<Filter>,
}

#[derive(Clone, Debug, Default)]
pub struct TailStats {
    /// Whether the place to start has been fixed.
    pub started: bool,
    /// Whether `behind` has been worked out.
    pub checked: bool,
    pub read: u64,
    pub matched: u64,
    /// Offsets that were passed over to stay live, or that retention took first.
    pub skipped: u64,
    /// Offsets left to read at the last check.
    pub behind: u64,
    pub throttled: bool,
    /// What is wrong at the moment. The tail carries on once it passes.
    pub error: Option<KafkaError>,
    pub warnings: Vec<String>,
}

/// A running tail. It waits while nobody takes its items, and ends when it is dropped.
pub struct RunningTail<T> {
    pub items: Receiver<T>,
    pub task: Task<()>,
    stats: Arc<Mutex<TailStats>>,
}

impl<T> RunningTail<T> {
    pub fn stats(&self) -> TailStats {
        self.stats.lock().clone()
    }
}

impl TailStart {
    /// Reads `OFFSET` or `PARTITION:OFFSET`.
    pub fn offset(text: &str) -> Option<Self> {
        let (partition, offset) =
            text.split_once(':').map_or((None, text), |(partition, offset)| (Some(partition), offset));
        let partition = partition.map(str::parse::<u16>).transpose().ok()?;
        Some(Self::Offset(partition.map(i32::from), offset.parse().ok().filter(|offset| *offset >= 0)?))
    }

    fn spans(self, cluster: &Arc<Cluster>, topic: &str) -> Result<Vec<Span>> {
        let mut spans =
            if let Self::Time(time) = self { cluster.spans_since(topic, time)? } else { cluster.spans(topic)? };
        if let Self::Offset(Some(only), _) = self {
            ensure!((only as usize) < spans.len(), "{topic} has no partition {only}: its last is {}", spans.len() - 1);
            spans.retain(|span| span.partition == only);
        }
        for span in &mut spans {
            span.start = match self {
                Self::Last(count) => span.end.saturating_sub(count).max(span.start),
                Self::Offset(_, offset) => offset.max(span.start).min(span.end),
                Self::Beginning | Self::Time(_) => span.start,
            };
        }
        Ok(spans)
    }
}

impl App {
    /// One record and its event's history, or `None` if its topic no longer has it.
    pub fn record(&self, topic: Topic, position: Position) -> Task<Option<(Arc<Record<'static>>, EventHistory)>> {
        let replays = self.replays.clone();
        let context = self.context.clone();
        self.context.task(move |job| {
            let context = &context;
            let found = kafka::fetch(context.cluster(&topic.cluster)?, &topic.name, &[position], Priority::Parks, job)?;
            let Some(record) = found.into_iter().flatten().next() else { return Ok(None) };
            let history = topic.pipeline(&context.config).map(|pipeline| replays.history(pipeline, &record, job));
            Ok(Some((Arc::new(record), history.unwrap_or_default())))
        })
    }

    /// Feeds what `make` makes of each record that passes. At most `room` items wait to be taken.
    pub fn tail<T: Send + 'static>(
        &self,
        tail: TailRequest,
        room: usize,
        make: impl Fn(&Record, Option<About>) -> T + Send + 'static,
    ) -> RunningTail<T> {
        let ((sender, items), stats) = (crossbeam_channel::bounded(room), Arc::<Mutex<TailStats>>::default());
        let (parks, shared) = (self.parks.clone(), stats.clone());
        let context = self.context.clone();
        let task = self.context.task(move |job| {
            let context = &context;
            let pipeline = tail.topic.pipeline(&context.config).map(|at| (at, context.pipelines.get(at)));
            let matcher = tail.filter.as_ref().map(Filter::matcher);
            let mut sieve = TailSink { parks, pipeline, matcher, make, sender, stats: shared, job };
            if sieve.pipeline.is_some() {
                sieve.parks.await_ledger(job);
            }
            let cluster = context.cluster(&tail.topic.cluster)?;
            let spans = tail.start.spans(cluster, &tail.topic.name)?;
            sieve.stats.lock().started = true;
            if tail.pace != TailPace::ToTheEnd {
                return follow::follow(cluster, &tail, &spans, &mut sieve);
            }
            job.stage(format!("Reading {}", tail.topic.name));
            let skipped = kafka::scan(cluster, &tail.topic.name, &spans, Priority::Events, job, |record| {
                sieve.take(record);
                ControlFlow::Continue(())
            })?;
            sieve.update(|stats| stats.skipped = skipped);
            Ok(())
        });
        RunningTail { items, task, stats }
    }
}

struct TailSink<'a, T, F> {
    parks: Parks,
    pipeline: Option<(PipelineId, Arc<Pipeline>)>,
    matcher: Option<Matcher>,
    make: F,
    sender: Sender<T>,
    stats: Arc<Mutex<TailStats>>,
    job: &'a Job,
}

impl<T, F: Fn(&Record, Option<About>) -> T> TailSink<'_, T, F> {
    /// Passes a record on if it matches, and says whether it did.
    fn take(&mut self, record: &Record) -> bool {
        let park =
            self.pipeline.as_ref().map(|(at, pipeline)| (*at, pipeline, Decoded::new(&*pipeline.format, record)));
        let about = park.as_ref().map(|(at, pipeline, decoded)| About {
            pipeline: &pipeline.name,
            format: &*pipeline.format,
            decoded,
            state: self.parks.state(*at, decoded),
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
        let mut unsent = matches.then(|| (self.make)(record, about));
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
