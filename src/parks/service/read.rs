//! Reads one pipeline's dead letters from the start, and follows them. It keeps to the budget and never samples.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Parks;
use crate::kafka::{Cluster, Fault, KafkaError, Subscription, TopicEvent};
use crate::parks::{Decoded, PipelineIndex, Retention};
use crate::pipeline::{Pipeline, PipelineId};
use crate::record::Record;
use crate::runtime::{Job, Priority, Runtime, SourceId, now};

const CHECK_EVERY: Duration = Duration::from_secs(2);
/// How long the ledger must stand still before the parks past the limit are read again, to learn their states.
const RECOUNT_AFTER: Duration = Duration::from_secs(30);

pub(super) fn start(parks: &Parks, number: PipelineId) {
    let context = &parks.0.context;
    let pipeline = &context.pipelines.get(number);
    let Ok(cluster) = context.cluster(&pipeline.dlq_cluster) else { return };
    context.sources.expect(&SourceId::kafka(&pipeline.dlq_cluster, &pipeline.dlq_topic));
    let sharing = context.sharing_dlq(pipeline);
    let worker =
        ParkReader { parks: parks.clone(), number, sharing, pipeline: pipeline.clone(), cluster: cluster.clone() };
    let other = worker.clone();
    context.spawn("parks", move |context| worker.run(context));
    context.spawn("park retention", move |context| other.watch_retention(context));
}

#[derive(Clone)]
struct ParkReader {
    parks: Parks,
    number: PipelineId,
    /// The places of all pipelines that read this topic.
    sharing: Vec<Arc<Pipeline>>,
    pipeline: Arc<Pipeline>,
    cluster: Arc<Cluster>,
}

impl ParkReader {
    fn run(&self, context: &Runtime) {
        let (mut follower, mut checked, mut ledger) = (None, None::<Instant>, (0, Instant::now()));
        while !context.is_stopping() {
            let reading = self.parks.0.readings[self.number.0].lock().clone();
            let result = match &mut follower {
                Some(follower)
                    if reading.asked == reading.answered && checked.is_some_and(|at| at.elapsed() < CHECK_EVERY) =>
                {
                    match self.poll(follower) {
                        Ok(()) => continue,
                        failed => failed,
                    }
                }
                _ => self.check(&mut follower, &mut ledger),
            };
            checked = result.is_ok().then(Instant::now);
            if result.as_ref().is_err_and(|error| error.fault == Fault::Missing) {
                self.edit(PipelineIndex::clear);
                follower = None;
            }
            self.report(context, reading.asked, result);
            if checked.is_none() {
                context.rest(Duration::from_secs(1));
            }
        }
    }

    fn report(&self, context: &Runtime, answered: u64, result: Result<(), KafkaError>) {
        context.sources.report(&SourceId::kafka(&self.pipeline.dlq_cluster, &self.pipeline.dlq_topic), result.clone());
        let mut reading = self.parks.0.readings[self.number.0].lock();
        if reading.error != result.clone().err() {
            self.parks.changed();
        }
        reading.read_at = result.is_ok().then(now).or(reading.read_at);
        (reading.answered, reading.error) = (answered, result.err());
    }

    /// Changes the shelf, and says so if anything that is shown has moved.
    fn edit(&self, change: impl FnOnce(&mut PipelineIndex)) {
        let shelf = &mut self.parks.0.index.write().shelves[self.number.0];
        let before = (shelf.progress(), shelf.listed(), shelf.retention);
        change(shelf);
        if before != (shelf.progress(), shelf.listed(), shelf.retention) {
            self.parks.changed();
        }
        let is_read = shelf.progress().map(|(read, all)| read == all);
        let mut reading = self.parks.0.readings[self.number.0].lock();
        reading.loaded = is_read.is_some_and(|is_read| is_read || reading.loaded);
    }

    /// `ledger` is the ledger's version, and since when it has had it.
    fn check(&self, follower: &mut Option<Subscription>, ledger: &mut (u64, Instant)) -> Result<(), KafkaError> {
        let follower = match follower {
            Some(follower) => follower,
            None => follower.insert(Subscription::following(&self.cluster, &self.pipeline.dlq_topic, Priority::Parks)),
        };
        let layout = follower.check()?;
        self.parks.0.context.clusters.learn_id(&self.pipeline.dlq_cluster);
        if layout.renewal.is_some() {
            log::warn!("{} was made again or cut back, so its parks are read anew", self.pipeline.dlq_topic);
            self.edit(PipelineIndex::clear);
        }
        if ledger.0 != self.parks.0.ledger.version() {
            *ledger = (self.parks.0.ledger.version(), Instant::now());
        }
        let is_due = std::mem::take(&mut self.parks.0.readings[self.number.0].lock().recount)
            || ledger.1.elapsed() > RECOUNT_AFTER;
        let settled = self.parks.with_standings(|standings| standings.revision()).filter(|_| is_due);
        let mut cursors = Vec::new();
        self.edit(|shelf| {
            for span in layout.spans {
                self.note_missed(shelf.set_offsets(span.partition, span.start, span.end));
            }
            settled.into_iter().for_each(|revision| shelf.recount(revision));
            cursors.extend(shelf.cursors());
        });
        for (partition, next) in cursors {
            if follower.positions().get(&partition) != Some(&next) {
                follower.start(partition, next);
            }
        }
        Ok(())
    }

    /// Each record of a shared topic is counted once: by the first of the pipelines that it fits best.
    fn is_own(&self, record: &Record) -> bool {
        self.sharing.len() == 1
            || self.sharing.iter().rev().max_by_key(|pipeline| pipeline.fit(record)).map(|it| it.id)
                == Some(self.number)
    }

    fn note_missed(&self, offsets: u64) {
        if offsets > 0 {
            log::warn!("retention deleted {offsets} offsets of {} before they were read", self.pipeline.dlq_topic);
            self.parks.0.readings[self.number.0].lock().missed += offsets;
        }
    }

    fn poll(&self, follower: &mut Subscription) -> Result<(), KafkaError> {
        let (mut parks, mut reached, mut is_cut_back) = (Vec::new(), BTreeMap::new(), false);
        let polled = follower.poll(Duration::from_millis(100), |read| match read {
            TopicEvent::Record(record) if self.is_own(record) => {
                parks.push(Decoded::new(&*self.pipeline.format, record))
            }
            TopicEvent::Record(record) => drop(reached.insert(record.partition, record.offset + 1)),
            TopicEvent::CaughtUp { partition, end } => drop(reached.insert(partition, end)),
            TopicEvent::CutBack { .. } => is_cut_back = true,
            TopicEvent::Finished { .. } => {}
            TopicEvent::Lost { partition, offsets, next } => {
                self.note_missed(offsets);
                reached.insert(partition, next);
            }
        });
        if !(parks.is_empty() && reached.is_empty()) {
            self.parks.with_standings(|standings| self.parks.0.index.write().add(self.number, parks, standings));
            self.edit(|shelf| reached.into_iter().for_each(|(partition, next)| shelf.advance(partition, next)));
            self.parks.changed();
        }
        if is_cut_back {
            follower.stop_all();
        }
        polled.map(drop)
    }

    /// On a thread of its own, since a cluster that will not tell can take seconds to say so.
    fn watch_retention(&self, context: &Runtime) {
        let mut compaction_due = Instant::now();
        loop {
            let retention = match self.cluster.topic_settings(&self.pipeline.dlq_topic) {
                Ok(settings) => {
                    Retention::of(settings.retention_ms, settings.retention_bytes.is_some() || settings.compacted)
                }
                Err(_) => Retention::Unknown,
            };
            self.edit(|shelf| shelf.retention = retention);
            self.parks.0.readings[self.number.0].lock().retention_asked = true;
            if !context.rest(Duration::from_secs(if retention == Retention::Unknown { 15 } else { 60 })) {
                return;
            }
            // Reading a compacted topic again may take a twentieth of the time.
            if Instant::now() >= compaction_due {
                let started = Instant::now();
                drop(self.parks.forget_compacted(self.number, &Job::default()));
                compaction_due = started + started.elapsed() * 20;
            }
        }
    }
}
