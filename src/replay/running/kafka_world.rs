//! The holder's world, on real clusters.

use std::slice::from_ref;

use futures_util::FutureExt;

use super::fence::FencedProducer;
use super::{HeldRun, OtherWriters, RunChecks};
use crate::kafka::{Cluster, Fault, GroupState, Subscription, TopicEvent};
use crate::record::{Delivery, Outgoing};
use crate::replay::context::fault_of;
use crate::replay::ledger::{Cursor, Ends, Event, Plan, Run};
use crate::replay::ledger_topic::LedgerWriter;
use crate::replay::sender::{
    Arrival, Ending, LogEnds, OutputEvent, RunRules, SourceItem, TopicEndsAndIds, World, hold,
};
use crate::replay::source::CurrentPage;
use crate::replay::{ReplayContext, ReplaySettings, RunRecords, SendError, answered};
use crate::runtime::prelude::*;
use crate::runtime::{Cancelled, since_boot};

/// How long one call may go on reading outcomes.
const WATCH_FOR: Duration = Duration::from_millis(50);

pub struct KafkaWorld<C> {
    pub run: HeldRun,
    pub checks: C,
    pub cluster: Arc<Cluster>,
    plan: Arc<Plan>,
    writer: LedgerWriter,
    page: CurrentPage,
    others: OtherWriters,
    producer: Option<FencedProducer>,
    /// Deliveries that failed before they reached the producer.
    failed: Vec<(usize, Delivery)>,
    /// Whether the producer has given up on a record, so that its sequence numbers are not to be trusted.
    spoilt: bool,
    outputs: BTreeMap<String, Subscription>,
    last_ends: Ends,
}

/// Kafka's faults pass, but for a denial. Any other source's pause the run.
pub fn send_error(error: impl Into<anyhow::Error>) -> SendError {
    let error = error.into();
    let why = format!("{error:#}");
    match fault_of(&error) {
        _ if error.chain().any(|cause| cause.is::<Cancelled>()) => SendError::Passing(why),
        Some(Fault::Missing) => SendError::Missing(why),
        Some(Fault::Denied) | None => SendError::Lasting(why),
        Some(_) => SendError::Passing(why),
    }
}

impl<C: RunChecks> KafkaWorld<C> {
    /// Claims the run, and works on it until it comes to rest.
    pub fn hold<R: RunRules<Self>>(run: HeldRun, checks: C) -> Result<Ending, SendError> {
        let (ReplayContext { context, ledger, settings, .. }, purpose) = (run.records.replays.clone(), run.purpose);
        let max_reparks = run.overruled.max_reparks.unwrap_or(settings.max_reparks);
        let settings = ReplaySettings { max_reparks, ..ReplaySettings::clone(&settings) };
        let new_writer = || LedgerWriter::new(&context, &ledger, &run.records.id);
        let (heartbeats, writer, held, lease) = (new_writer(), new_writer(), run.hold.clone(), settings.lease);
        let longest_call = checks.longest_call().unwrap_or(lease / 2);
        context.spawn("heartbeat", move |_| held.keep_alive(heartbeats, lease, longest_call));
        let (cluster, plan) = (run.records.target_cluster().map_err(send_error)?.clone(), run.records.plan.clone());
        let (page, others, producer, failed, spoilt, outputs, last_ends) = Default::default();
        let mut world =
            Self { run, checks, cluster, plan, writer, page, others, producer, failed, spoilt, outputs, last_ends };
        // Every call of this world blocks, so the future is ready at its first poll.
        let ending = hold::<Self, R>(&mut world, &settings, purpose, fastrand::u64(..)).now_or_never();
        let ending = ending.unwrap_or_else(|| unreachable!("this world never yields"));
        // Closing the world's clients can take long, and neither the result nor the lease should wait for that.
        world.run.hold.end(ending.clone());
        ending
    }

    /// Does something that may take long, and that shows its progress meanwhile.
    pub fn with_progress<T>(&mut self, work: impl FnOnce(&mut Self, &Job) -> Result<T>) -> Result<T, SendError> {
        let job = self.run.hold.job.clone();
        let result = work(self, &job);
        job.stage("");
        result.map_err(send_error)
    }

    fn cluster_of(&self, topic: &str) -> Result<&Arc<Cluster>> {
        let RunRecords { replays, pipeline, .. } = &self.run.records;
        if topic == self.plan.dlq.topic { replays.context.cluster(&pipeline.dlq_cluster) } else { Ok(&self.cluster) }
    }

    /// Connecting takes time, so it is done before the holder checks its clock for a send.
    fn connect(&mut self) -> Result<()> {
        if self.producer.is_none() {
            let ReplayContext { context, settings, .. } = &self.run.records.replays;
            let permit = context.permit.as_ref().context("parkwatch is read-only")?;
            let producer = self.cluster.producer(permit, settings.delivery_timeout())?;
            self.plan.targets.iter().for_each(|topic| producer.prepare(topic));
            self.producer = Some(FencedProducer::new(context, settings.clone(), producer));
        }
        Ok(())
    }

    fn next_items(&mut self, from: &Cursor, to: Option<&Cursor>, most: usize, job: &Job) -> Result<Vec<SourceItem>> {
        if to.is_some_and(|to| from >= to) {
            return Ok(Vec::new());
        }
        let HeldRun { records, source, .. } = &mut self.run;
        let source = match source {
            Some(source) => source,
            none => none.insert(self.checks.source(records, job)?),
        };
        let items = self.page.after((from, most), source, records, job)?.iter();
        Ok(items.take_while(|item| to.is_none_or(|to| item.after <= *to)).cloned().collect())
    }
}

impl<C: RunChecks> World for KafkaWorld<C> {
    fn now(&self) -> Duration {
        self.run.hold.job.show_life();
        since_boot()
    }

    fn is_leaving(&self) -> bool {
        self.run.hold.is_leaving()
    }

    fn is_proxied(&self) -> bool {
        self.cluster.config.proxy.is_some()
    }

    fn run<T>(&self, read: impl FnOnce(&Run) -> T) -> Option<T> {
        self.run.records.with_run(read).ok()
    }

    fn plan(&self) -> Option<Arc<Plan>> {
        Some(self.plan.clone())
    }

    fn status(&mut self, status: Option<String>) {
        self.run.hold.set_status(status);
    }

    async fn sleep(&mut self, time: Duration) {
        std::thread::sleep(time);
    }

    async fn append(&mut self, held: Option<(i64, u64)>, event: Event) -> Result<(), SendError> {
        self.run.records.replays.ledger.require_whole().map_err(|error| SendError::Lasting(error.to_string()))?;
        held.inspect(|(claim, _)| self.run.hold.wrote_under(*claim));
        self.writer.write(held.map(|(claim, seq)| (claim, Some(seq))), [event]).map_err(send_error)
    }

    async fn load(&mut self, from: &Cursor, to: Option<&Cursor>, most: usize) -> Result<Vec<SourceItem>, SendError> {
        let items = self.with_progress(|world, job| world.next_items(from, to, most, job));
        self.connect().map_err(send_error).and(items)
    }

    async fn recheck(&mut self, items: &mut [SourceItem], ends: &Ends) -> Result<bool, SendError> {
        self.others.ends = ends.clone();
        self.with_progress(|world, job| world.checks.recheck(&world.run.records, &mut world.others, items, job))
    }

    async fn topic_ends(&mut self) -> Result<TopicEndsAndIds, SendError> {
        let mut topics = self.plan.targets.iter().map(String::as_str).chain(self.plan.outputs()).unique().collect_vec();
        let is_elsewhere =
            |topic: &mut &str| self.cluster_of(topic).is_ok_and(|other| !Arc::ptr_eq(other, &self.cluster));
        let elsewhere: Vec<&str> = topics.extract_if(.., is_elsewhere).collect();
        let mut found = self.cluster.ends_of(&topics).map_err(send_error)?;
        let dlq_cluster = self.cluster_of(&self.plan.dlq.topic).map_err(send_error)?;
        found.extend(dlq_cluster.ends_of(&elsewhere).map_err(send_error)?);
        let mut known = TopicEndsAndIds::default();
        for (topic, found) in found {
            known.ends.set(&topic, &found.ends);
            known.ids.extend(found.id.map(|id| (topic, id)));
        }
        for topic in self.plan.redirect.iter().flat_map(|redirect| &redirect.absent) {
            known.parks_elsewhere |= answered(self.cluster.partitions(topic)).map_err(send_error)?.is_ok();
        }
        self.last_ends = known.ends.clone();
        Ok(known)
    }

    async fn log_ends(&mut self) -> Result<Option<LogEnds>, SendError> {
        let mut proof = LogEnds { ends: Ends::default(), is_trusted: true };
        for topic in &self.plan.targets {
            let Some((ends, is_trusted)) = self.cluster.proven_ends(topic).map_err(send_error)? else {
                return Ok(None);
            };
            proof.is_trusted &= is_trusted;
            proof.ends.set(topic, &ends);
        }
        Ok(Some(proof))
    }

    async fn send(&mut self, tag: usize, target: usize, record: &Outgoing, renewed: Duration) {
        match &self.producer {
            Some(producer) => producer.send(&self.plan.targets[target], record, tag, renewed),
            None => self.failed.push((tag, Delivery::InDoubt("there is no producer".into()))),
        }
    }

    async fn deliveries(&mut self, wait: Duration) -> Vec<(usize, Delivery)> {
        let mut deliveries = self.producer.as_ref().map(|producer| producer.poll(wait)).unwrap_or_default();
        for (_, delivery) in &deliveries {
            if let Delivery::Acknowledged { partition, offset } = delivery {
                self.others.skip_own(&self.plan, *partition, *offset);
            }
        }
        self.spoilt |=
            deliveries.iter().any(|(_, delivery)| matches!(delivery, Delivery::InDoubt(_) | Delivery::Denied));
        if self.spoilt && self.producer.as_ref().is_none_or(FencedProducer::is_idle) {
            (self.producer, self.spoilt) = (None, false);
        }
        deliveries.append(&mut self.failed);
        deliveries
    }

    async fn arrivals(&mut self, from: &Ends, until: &Ends, take: &mut dyn FnMut(Arrival)) -> Result<bool, SendError> {
        self.with_progress(|world, job| {
            job.stage(format!("Reading {} for what this run sent", world.plan.targets.join(", ")));
            world.run.records.read_targets(from, until, job, take)
        })
    }

    async fn commits(&mut self) -> Result<Vec<Ends>, SendError> {
        if self.plan.share_group || self.plan.is_copy() {
            return Ok(vec![Ends::default(); self.plan.followers().len()]);
        }
        let mut all = Vec::new();
        for follower in self.plan.followers() {
            let retries =
                follower.retries.iter().filter_map(|retry| Some((retry.group.as_ref()?, from_ref(&retry.topic))));
            let mut ends = Ends::default();
            for (group, topics) in [(&follower.group, &self.plan.targets[..])].into_iter().chain(retries) {
                let commits = self.cluster.committed_on(group, topics).map_err(send_error)?;
                commits.iter().for_each(|(topic, commits)| ends.set(topic, commits));
            }
            all.push(ends);
        }
        self.others.note_commits(&self.plan, &all[0]);
        Ok(all)
    }

    async fn members(&mut self, group: &str) -> Option<usize> {
        let found = self.cluster.group(group).ok().filter(|group| group.state != GroupState::Unknown)?;
        // A group that is rebalancing has members on their way.
        Some(found.members.len().max(usize::from(found.state == GroupState::Rebalancing)))
    }

    async fn watch(&mut self, from: Option<&Ends>, take: &mut dyn FnMut(OutputEvent)) -> Result<Ends, SendError> {
        let mut positions = Ends::default();
        for topic in self.plan.clone().outputs() {
            let cluster = self.cluster_of(topic).map_err(send_error)?.clone();
            let subscribe = || Subscription::following(&cluster, topic, Priority::Outcomes);
            let output = self.outputs.entry(topic.to_owned()).or_insert_with(subscribe);
            for (partition, end) in self.last_ends.of(topic) {
                if from.is_some() || !output.positions().contains_key(&partition) {
                    let start = |from: &Ends| if from.has(topic) { from.at(topic, partition) } else { end };
                    output.start(partition, from.map_or(0, start));
                }
            }
            let mut read = |event: TopicEvent| match event {
                TopicEvent::Record(record @ &Record { partition, offset, .. }) => {
                    let mut take = |output| take(OutputEvent::Record { topic, partition, offset, output });
                    self.checks.read_output(&self.run.records, topic, record, &mut take)
                }
                TopicEvent::Lost { .. } | TopicEvent::CutBack { .. } => take(OutputEvent::Gap),
                TopicEvent::CaughtUp { .. } | TopicEvent::Finished { .. } => {}
            };
            let started = Instant::now();
            while output.poll(Duration::ZERO, &mut read).map_err(send_error)? > 0 && started.elapsed() < WATCH_FOR {}
            positions.set(topic, output.positions());
        }
        Ok(positions)
    }
}
