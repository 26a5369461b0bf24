//! The holder's world, on real clusters.

use std::collections::{BTreeMap, HashSet};
use std::slice::from_ref;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result};

use super::fence::FencedProducer;
use super::holds::Hold;
use super::recheck::Recheck;
use crate::kafka::{Cluster, Fault, GroupState, KafkaError, Offsets, Read, Reader};
use crate::pipeline::{Pipeline, PipelineId, Route};
use crate::record::{Delivery, Identity, Outgoing, Record};
use crate::replay::ledger::{Ends, Run};
use crate::replay::ledger_topic::LedgerWriter;
use crate::replay::{
    Arrival, Cursor, DoneWhen, Event, Feed, HookKind, Item, LogEnds, Plan, Replays, RunRecords, SendError, Sight,
    Sighting, TopicEndsAndIds, WorkerStatus, World,
};
use crate::runtime::{Cancelled, Priority, hook, since_boot};
use crate::vendors::lago::events;
use crate::vendors::posthog::staging::worker;
use crate::vendors::{Canary, DropCheck, Picked};

/// How long one call may go on reading outcomes.
const WATCH_FOR: Duration = Duration::from_millis(50);

pub struct KafkaWorld {
    replays: Replays,
    held: Arc<Hold>,
    pipeline: Arc<Pipeline>,
    plan: Arc<Plan>,
    cluster: Arc<Cluster>,
    pen: LedgerWriter,
    feed: Feed,
    records: RunRecords,
    recheck: Recheck,
    drops: DropCheck,
    producer: Option<FencedProducer>,
    /// Deliveries that failed before they reached the producer.
    failed: Vec<(usize, Delivery)>,
    /// Whether the producer has given up on a record, so that its sequence numbers are not to be trusted.
    spoilt: bool,
    /// Readers of the targets and of the outputs, by topic.
    readers: BTreeMap<String, Reader>,
    surveyed: Ends,
    /// The worker's commits on the dead-letter topic when this hold began.
    passed: Option<Offsets>,
    canary: Canary,
}

/// Kafka's faults pass, but for a denial. Any other source's pause the run.
fn trouble(error: impl Into<anyhow::Error>) -> SendError {
    let error = error.into();
    let fault = error.chain().find_map(|cause| Some(cause.downcast_ref::<KafkaError>()?.fault));
    let why = format!("{error:#}");
    match fault {
        _ if error.chain().any(|cause| cause.is::<Cancelled>()) => SendError::Passing(why),
        Some(Fault::Missing) => SendError::Missing(why),
        Some(Fault::Denied) | None => SendError::Lasting(why),
        Some(_) => SendError::Passing(why),
    }
}

impl KafkaWorld {
    pub fn new(
        replays: &Replays,
        held: &Arc<Hold>,
        number: PipelineId,
        picked: Option<Arc<Picked>>,
        skip_hooks: bool,
    ) -> Result<Self> {
        let mut pipeline = replays.context.pipelines.get(number);
        if let (Route::Staged { start_hook, stop_hook, .. }, true) =
            (&mut Arc::make_mut(&mut pipeline).route, skip_hooks)
        {
            (*start_hook, *stop_hook) = (None, None);
        }
        let mut plan = replays.with_run(&held.id, |run| run.plan.clone())?;
        // Version 1 did not watch the enriched topic during a partial backfill, and so could not see a full pass.
        if let (DoneWhen::Output { enriched: enriched @ None, .. }, Route::Input { enriched: topic, .. }) =
            (&mut Arc::make_mut(&mut plan).proof, &pipeline.route)
        {
            *enriched = Some(topic.clone());
        }
        Ok(Self {
            cluster: replays.target_cluster(&pipeline)?.clone(),
            pen: LedgerWriter::new(&replays.context, &replays.ledger, &held.id),
            feed: Feed::new(replays, &held.id, number, &plan, picked),
            records: RunRecords::new(replays, &held.id, &pipeline, &plan),
            recheck: Recheck::new(replays, &held.id, &pipeline, &plan),
            drops: DropCheck::new(replays, &held.id, &pipeline, &plan),
            plan,
            replays: replays.clone(),
            held: held.clone(),
            pipeline,
            producer: None,
            failed: Vec::new(),
            spoilt: false,
            readers: BTreeMap::new(),
            surveyed: Ends::default(),
            passed: None,
            canary: Canary::default(),
        })
    }

    fn cluster_of(&self, topic: &str) -> Result<&Arc<Cluster>> {
        if topic == self.plan.dlq.topic {
            self.replays.context.cluster(&self.pipeline.dlq_cluster)
        } else {
            Ok(&self.cluster)
        }
    }

    fn take_reader(&mut self, topic: &str) -> Result<Reader> {
        Ok(match self.readers.remove(topic) {
            Some(reader) => reader,
            None if self.plan.targets.iter().any(|target| target == topic) => {
                Reader::uncommitted(&self.cluster, topic)?
            }
            None => Reader::open(self.cluster_of(topic)?, topic, Priority::Outcomes)?,
        })
    }

    /// Connecting takes time, so it is done before the holder checks its clock for a send.
    fn connect(&mut self) -> Result<()> {
        if self.producer.is_none() {
            let writer = self.replays.context.writer().context("parkwatch is read-only")?;
            let producer = writer.producer(&self.cluster, self.replays.context.config.replay.delivery_timeout())?;
            self.plan.targets.iter().for_each(|topic| producer.prepare(topic));
            self.producer = Some(FencedProducer::new(&self.replays.context, producer));
        }
        Ok(())
    }

    fn look_at(&mut self, topic: &str, record: &Record, take: &mut dyn FnMut(Sight)) {
        match (&self.plan.proof, events(&self.pipeline)) {
            (DoneWhen::Output { expanded, .. }, Some(format)) if topic != self.plan.dlq.topic => {
                let Some(event) = format.event(record.body()) else { return };
                let (identity, valueless) = (event.identity, event.valueless);
                if expanded.as_deref() == Some(topic) {
                    self.canary.see(&event);
                    take(Sight::Expanded { identity, valueless });
                } else {
                    take(Sight::Enriched { identity, valueless });
                }
            }
            _ => self.records.failures(record).for_each(take),
        }
    }

    fn read_on(
        &mut self,
        reader: &mut Reader,
        from: Option<&Ends>,
        take: &mut dyn FnMut(Sighting),
    ) -> Result<(), KafkaError> {
        let topic = reader.topic().to_owned();
        for (partition, end) in self.surveyed.of(&topic) {
            if from.is_some() || !reader.positions().contains_key(&partition) {
                let start = |from: &Ends| if from.has(&topic) { from.at(&topic, partition) } else { end };
                reader.start(partition, from.map_or(0, start));
            }
        }
        let started = Instant::now();
        let mut read = |read: Read| match read {
            Read::Record(record) => {
                let Record { partition, offset, .. } = *record;
                self.look_at(&topic, record, &mut |sight| {
                    take(Sighting::Record { topic: &topic, partition, offset, sight })
                })
            }
            Read::Jump { .. } => take(Sighting::Gap),
            Read::End { .. } => {}
        };
        while reader.poll(Duration::ZERO, &mut read)? > 0 && started.elapsed() < WATCH_FOR {}
        Ok(())
    }
}

impl World for KafkaWorld {
    fn now(&self) -> Duration {
        self.held.job.show_life();
        since_boot()
    }

    fn is_leaving(&self) -> bool {
        self.held.is_leaving()
    }

    fn run<T>(&self, read: impl FnOnce(&Run) -> T) -> Option<T> {
        self.replays.with_run(&self.held.id, read).ok()
    }

    fn plan(&self) -> Option<Arc<Plan>> {
        Some(self.plan.clone())
    }

    fn status(&mut self, status: Option<String>) {
        self.held.set_status(status);
    }

    async fn sleep(&mut self, time: Duration) {
        std::thread::sleep(time);
    }

    async fn append(&mut self, held: Option<(i64, u64)>, event: Event) -> Result<(), SendError> {
        self.replays.ledger.require_whole().map_err(|error| SendError::Lasting(error.to_string()))?;
        held.inspect(|(claim, _)| self.held.wrote_under(*claim));
        self.pen.write(held.map(|(claim, seq)| (claim, Some(seq))), [event]).map_err(trouble)
    }

    async fn load(&mut self, from: &Cursor, to: Option<&Cursor>, most: usize) -> Result<Vec<Item>, SendError> {
        let items = self.feed.load(from, to, most, &self.held.job);
        self.held.job.stage("");
        self.connect().and(items).map_err(trouble)
    }

    async fn recheck(&mut self, items: &mut [Item], ends: &Ends) -> Result<bool, SendError> {
        let checked = self.recheck.check(items, ends, &self.held.job).and_then(|()| self.recheck.is_clear());
        self.held.job.stage("");
        checked.map_err(trouble)
    }

    async fn make_harmless(&mut self, item: &mut Item) -> Result<bool, SendError> {
        let came_at = self.feed.came_at(item);
        let Ok((_, Outgoing { value: Some(value), .. })) = &mut item.load else { return Ok(false) };
        let harmless = self.replays.harmless(&self.pipeline, value, came_at, &self.held.job);
        self.held.job.stage("");
        Ok(harmless.map_err(trouble)?.map(|harmless| *value = harmless).is_some())
    }

    async fn may_have_dropped(&mut self, silent: &[Arrival]) -> Result<HashSet<Identity>, SendError> {
        let dropped = self.drops.among(silent, &self.held.job);
        self.held.job.stage("");
        dropped.map_err(trouble)
    }

    async fn survey(&mut self) -> Result<TopicEndsAndIds, SendError> {
        let mut topics: Vec<&str> = self.plan.targets.iter().map(String::as_str).chain(self.plan.outputs()).collect();
        let is_elsewhere =
            |topic: &mut &str| self.cluster_of(topic).is_ok_and(|other| !Arc::ptr_eq(other, &self.cluster));
        let elsewhere: Vec<&str> = topics.extract_if(.., is_elsewhere).collect();
        let mut found = self.cluster.ends_of(&topics).map_err(trouble)?;
        found.extend(self.cluster_of(&self.plan.dlq.topic).map_err(trouble)?.ends_of(&elsewhere).map_err(trouble)?);
        let mut survey = TopicEndsAndIds::default();
        for (topic, found) in found {
            survey.ends.0.insert(topic.clone(), worker::dense(&found.ends));
            survey.ids.extend(found.id.map(|id| (topic, id)));
        }
        self.surveyed = survey.ends.clone();
        Ok(survey)
    }

    async fn log_ends(&mut self) -> Result<Option<LogEnds>, SendError> {
        let mut proof = LogEnds { ends: Ends::default(), is_trusted: true };
        for topic in &self.plan.targets {
            let is_apache_kafka = self.cluster.is_apache_kafka(topic);
            // Without replicas there is nothing to hide a record behind.
            let ends = match is_apache_kafka || self.cluster.is_replicated(topic).map_err(trouble)? {
                true => {
                    proof.is_trusted &= is_apache_kafka;
                    self.cluster.log_ends(topic).map_err(trouble)?
                }
                false => Some(self.cluster.ends(topic).map_err(trouble)?),
            };
            let Some(ends) = ends else { return Ok(None) };
            proof.ends.0.insert(topic.clone(), worker::dense(&ends));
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
                self.recheck.skip_own(*partition, *offset);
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
        let mut whole = true;
        for topic in &self.plan.clone().targets {
            self.held.job.stage(format!("Reading {topic} for what this run sent"));
            let read = self.take_reader(topic).and_then(|mut reader| {
                let whole = self.records.read_target(&mut reader, (from, until), &self.held.job, take)?;
                self.readers.insert(topic.clone(), reader);
                Ok(whole)
            });
            self.held.job.stage("");
            whole &= read.map_err(trouble)?;
        }
        Ok(whole)
    }

    async fn commits(&mut self) -> Result<Vec<Ends>, SendError> {
        let mut all = Vec::new();
        for follower in self.plan.followers() {
            let retries =
                follower.retries.iter().filter_map(|retry| Some((retry.group.as_ref()?, from_ref(&retry.topic))));
            let mut ends = Ends::default();
            for (group, topics) in [(&follower.group, &self.plan.targets[..])].into_iter().chain(retries) {
                let commits = self.cluster.committed_on(group, topics).map_err(trouble)?;
                ends.0.extend(commits.into_iter().map(|(topic, commits)| (topic, worker::dense(&commits))));
            }
            all.push(ends);
        }
        self.recheck.note_commits(&all[0]);
        Ok(all)
    }

    async fn members(&mut self, group: &str) -> Option<usize> {
        let found = self.cluster.group(group).ok().filter(|group| group.state != GroupState::Unknown)?;
        // A group that is rebalancing has members on their way.
        Some(found.members.len().max(usize::from(found.state == GroupState::Rebalancing)))
    }

    async fn watch(&mut self, from: Option<&Ends>, take: &mut dyn FnMut(Sighting)) -> Result<Ends, SendError> {
        let mut positions = Ends::default();
        for topic in self.plan.clone().outputs() {
            let mut reader = self.take_reader(topic).map_err(trouble)?;
            let read = self.read_on(&mut reader, from, take);
            positions.0.insert(topic.to_owned(), worker::dense(reader.positions()));
            self.readers.insert(topic.to_owned(), reader);
            read.map_err(trouble)?;
        }
        Ok(positions)
    }

    async fn hook(&mut self, kind: HookKind) -> Option<(bool, String)> {
        if kind == HookKind::Start {
            self.passed = self.cluster.committed(&self.plan.group, &self.plan.dlq.topic).ok();
        }
        let (Some(hook), Some(writer)) = (worker::hook_of(&self.pipeline, kind), &self.replays.context.permit) else {
            self.held.say(format!("Now {}.", worker::steps(&self.plan, kind)));
            return None;
        };
        self.held.set_status(Some(format!("Running the {kind} hook")));
        let env = [
            ("PARKWATCH_RUN", self.held.id.clone()),
            ("PARKWATCH_STAGING_TOPIC", self.plan.targets.concat()),
            ("PARKWATCH_WORKER_GROUP", self.plan.group.clone()),
        ];
        self.held.allow_silence(hook.timeout);
        let result = self.replays.context.tokio.block_on(hook::run(writer, hook, &env));
        self.held.set_status(None);
        // What a hook prints may hold a secret, so it is shown here and kept out of the ledger.
        if !result.ok {
            let output = if result.output.is_empty() {
                "It printed nothing.".into()
            } else {
                format!("It printed:\n{}", result.output)
            };
            self.held.say(format!("The {kind} hook failed ({}). {output}", result.status));
        }
        Some((result.ok, result.status))
    }

    async fn worker(&mut self) -> WorkerStatus {
        let assigned = self.cluster.assigned_topics(&self.plan.group).ok();
        let commits = self.cluster.committed(&self.plan.group, &self.plan.dlq.topic).ok();
        let moved = commits.as_ref().is_some_and(|now| {
            let then = self.passed.get_or_insert_with(|| now.clone());
            now.iter().any(|(partition, commit)| *commit > then.get(partition).copied().unwrap_or(0))
        });
        WorkerStatus {
            passed: commits.as_ref().map(worker::dense).unwrap_or_default(),
            on_dead_letters: moved || assigned.as_ref().is_some_and(|topics| topics.contains(&self.plan.dlq.topic)),
            on_staging: assigned.map(|topics| self.plan.targets.iter().any(|topic| topics.contains(topic))),
        }
    }

    async fn worker_would_repeat(&mut self) -> Result<Option<String>, SendError> {
        self.replays.worker_would_repeat(&self.pipeline, &self.plan, &self.held.job).map_err(trouble)
    }

    async fn describe_stuck(&mut self) -> String {
        let described = self.replays.describe_stuck(&self.pipeline, &self.plan, &self.held.job);
        described.unwrap_or_else(|error| format!("The record cannot be read: {error:#}"))
    }

    async fn canary(&mut self, items: Option<&[Item]>) {
        let (Some(items), Some(format)) = (items, events(&self.pipeline).filter(|_| self.plan.is_partial())) else {
            return self.canary.report().into_iter().for_each(|report| self.held.say(report));
        };
        let events = items.iter().filter_map(|item| format.event(item.load.as_ref().ok()?.1.value.as_ref()?)).collect();
        let came_at = items.iter().filter_map(|item| self.feed.came_at(item)).min();
        if let Err(error) = self.canary.look_back(&self.replays, &self.pipeline, events, came_at, &self.held.job) {
            self.held.say(format!("The canary's old groups cannot be looked up: {error:#}"));
        }
        self.held.job.stage("");
    }
}
