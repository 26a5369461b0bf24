//! Starts what the rollouts read: each topic once, each set of pods once, and the judge of their deploys.

use std::sync::OnceLock;

use super::config::Config;
use super::snapshot::{RolloutReadings, Snapshot};
use crate::kafka::Topic;
use crate::parks::Parks;
use crate::pipeline::Context;
use crate::rollout::busy_topic::{BusyTopic, FormFilter, Observers};
use crate::rollout::deploy::{Deploy, DeployInputs, DeployJudge, DeployReport, DeploySign};
use crate::rollout::{Rollout, RolloutSpec, Scrapers};
use crate::runtime::PeriodicWorker;
use crate::runtime::prelude::*;
use crate::schema::SchemaWait;
use crate::vendors::posthog::loops::load::FlowsLoader;
use crate::vendors::posthog::metrics::METRIC_NAMES;
use crate::vendors::posthog::observer::EventObserver;

/// Offsets are noted every second. Judging walks every park, so it may take this small a part of the time.
const NOTE_EVERY: Duration = Duration::from_secs(1);
const PAUSE_PER_COST: u32 = 50;
const LONGEST_PAUSE: Duration = Duration::from_secs(15);
/// A new record marks a deploy only after this long with old ones alone.
const OLD_ALONE: Millis = 15_000;

type DeployReports = BTreeMap<String, DeployReport>;

pub struct RolloutWorkers {
    config: Arc<Config>,
    context: Arc<Context>,
    flows: FlowsLoader,
    /// The vendor's busy topic, if it is read.
    events: Option<Topic>,
    pub topics: BTreeMap<Topic, Arc<BusyTopic<EventObserver>>>,
    pub scrapers: Scrapers,
    deploys: OnceLock<PeriodicWorker<Arc<DeployReports>>>,
    /// Asks for the deploys to be judged in the next round, however long that takes.
    is_asked: Arc<Mutex<bool>>,
}

/// Which of them to start.
pub struct RolloutWatch {
    pub events: bool,
    pub own_topics: bool,
    pub metrics: bool,
}

impl RolloutWorkers {
    /// The topics are not read until `watch_topics` or `read_past` is called.
    pub fn start(
        config: &Arc<Config>,
        context: &Arc<Context>,
        flows: &FlowsLoader,
        watch: RolloutWatch,
    ) -> Result<Self> {
        let events = config.busy_topic().map(|(_, topic)| topic).filter(|_| watch.events);
        let own = config.rollouts.iter().filter(|spec| watch.own_topics && spec.new.is_some());
        let open = |topic: &Topic| {
            let cluster = context.cluster(&topic.cluster)?.clone();
            Ok((topic.clone(), Arc::new(BusyTopic::new(context.runtime.clone(), cluster, topic.name.clone()))))
        };
        let topics = events.iter().chain(own.filter_map(RolloutSpec::read_topic)).map(open).collect::<Result<_>>()?;
        let Config { metrics, rollouts, deployed_at, .. } = &**config;
        let scrapers =
            watch.metrics.then(|| Scrapers::start(&context.runtime, metrics, rollouts, *deployed_at, &METRIC_NAMES));
        let scrapers = scrapers.transpose()?.unwrap_or_default();
        let (deploys, is_asked) = Default::default();
        Ok(Self {
            config: config.clone(),
            context: context.clone(),
            flows: flows.clone(),
            events,
            topics,
            scrapers,
            deploys,
            is_asked,
        })
    }

    fn observers(&self, topic: &Topic) -> Observers<EventObserver> {
        let filter = |spec: &RolloutSpec| {
            let new = spec.new.as_ref().filter(|_| spec.topic.as_ref() == Some(topic))?;
            Some(FormFilter::new(&spec.name, new, &spec.by, self.context.decoder(topic, SchemaWait::Patiently)))
        };
        let vendor = (self.events.as_ref() == Some(topic)).then(|| EventObserver::new(&self.config.loops, &self.flows));
        Observers { vendor, filters: self.config.rollouts.iter().filter_map(filter).collect() }
    }

    pub fn watch_topics(&self) {
        self.topics.iter().for_each(|(name, topic)| topic.watch(self.observers(name)));
    }

    pub fn read_past(&self, from: Option<Millis>, job: &Job) {
        self.topics.iter().for_each(|(name, topic)| topic.read_past(self.observers(name), from, job));
    }

    /// Fills in the snapshot's parts about topics, pods and deploys.
    pub fn describe(&self, snapshot: &mut Snapshot) {
        let mut readings = RolloutReadings::default();
        for (name, topic) in &self.topics {
            if let Some(reports) = topic.latest() {
                snapshot.events = reports.vendor.clone().or(snapshot.events.take());
                readings.topics.extend(reports.own.clone());
            }
            readings.topic_errors.extend(topic.error().map(|error| (name.clone(), error)));
        }
        let pods = |spec: &RolloutSpec| Some((spec.name.clone(), self.scrapers.of(spec)?.latest()));
        readings.pods = self.config.rollouts.iter().filter_map(pods).collect();
        readings.deploys = self.deploys.get().map(|worker| Arc::clone(&*worker.latest())).unwrap_or_default();
        snapshot.events_error = self.events.as_ref().and_then(|topic| readings.topic_errors.get(topic)).cloned();
        snapshot.metrics = self.scrapers.shared.as_ref().map(|pods| pods.latest().team_id.clone());
        snapshot.rollouts = readings;
    }

    /// Judges each rollout whose deploy could come to be known. `assumed` is the time to take where nothing tells it.
    pub fn watch_deploys(
        &self,
        parks: &Parks,
        assumed: Option<Millis>,
        snapshot: impl Fn() -> Snapshot + Send + 'static,
    ) {
        let (config, context, is_asked) = (self.config.clone(), self.context.clone(), self.is_asked.clone());
        // A watch that goes on can also see the first new record on a topic.
        let can_tell = |it: &&RolloutSpec| config.can_know_deploy(it) || it.new.is_some() || assumed.is_some();
        let judge = |spec: &RolloutSpec| (spec.name.clone(), DeployJudge::new(&context, parks, assumed));
        let mut judges = BTreeMap::from_iter(config.rollouts.iter().filter(can_tell).map(judge));
        if judges.is_empty() {
            return;
        }
        let (mut latest, mut due) = (Arc::<DeployReports>::default(), Instant::now());
        let round = move |_: &_| {
            let is_due = std::mem::take(&mut *is_asked.lock()) || Instant::now() >= due;
            let (start, snapshot, mut reports) = (Instant::now(), snapshot(), DeployReports::new());
            for rollout in snapshot.rollouts(&config) {
                let (Some(spec), Some(judge)) = (rollout.spec, judges.get_mut(rollout.name())) else { continue };
                let consumers = spec.consumers(rollout.all_consumers);
                judge.observe(&consumers);
                if is_due {
                    let pipelines = spec.pipelines(&context.pipelines.all(), &consumers);
                    let gap = gap(&rollout, &snapshot, &config, consumers.is_empty());
                    let inputs = DeployInputs {
                        consumers,
                        is_group_named: spec.group.is_some(),
                        pipelines,
                        gap,
                        ..told_by_sources(&rollout, &config)
                    };
                    reports.insert(spec.name.clone(), judge.judge(inputs));
                }
            }
            if is_due {
                (latest, due) = (Arc::new(reports), start + (start.elapsed() * PAUSE_PER_COST).min(LONGEST_PAUSE));
            }
            latest.clone()
        };
        self.deploys.get_or_init(|| {
            PeriodicWorker::start(&self.context.runtime, "deploys", |_| NOTE_EVERY, Arc::default(), round)
        });
    }

    /// Judges the deploys on the latest readings, and waits for that.
    pub fn judge_deploys_now(&self) {
        *self.is_asked.lock() = true;
        self.deploys.get().into_iter().for_each(|worker| worker.run_now().iter().for_each(drop));
    }
}

fn told_by_sources<'a>(rollout: &Rollout<'a>, config: &Config) -> DeployInputs<'a> {
    let given = config.deployed_at.map(|at| Deploy::at(at, DeploySign::Given));
    let own_topic =
        rollout.topic.filter(|topic| topic.wire.old > 0 && rollout.spec.is_some_and(|spec| spec.new.is_some()));
    DeployInputs {
        deploy: rollout.pods.map_or(given, |pods| pods.deploy.clone()),
        metrics: rollout.pods.map_or(&[], |pods| &pods.signals),
        has_start_times: rollout.pods.is_some_and(|pods| pods.has_start_times),
        has_marker: rollout.pods.is_some_and(|pods| pods.has_marker),
        first_new_record: own_topic.and_then(|topic| topic.wire.first_new.filter(|at| at - topic.since >= OLD_ALONE)),
        ..DeployInputs::default()
    }
}

/// Why harm may have gone unseen.
fn gap(rollout: &Rollout, snapshot: &Snapshot, config: &Config, has_no_consumer: bool) -> Option<String> {
    let of_pods = rollout.pods.and_then(|pods| match pods.team_id.trouble() {
        Some(trouble) => Some(format!("Not every pod answers: {trouble}")),
        None if pods.team_id.as_of.is_none() => Some("No pod has been read yet.".into()),
        None => pods.unseen_marker.as_ref().map(|unseen| format!("No pod is marked as new: {unseen}")),
    });
    let group = rollout.spec.and_then(|spec| spec.group.as_ref()).filter(|_| has_no_consumer);
    let unlisted = snapshot.group_listing.as_ref().and_then(|listing| listing.error.as_ref());
    let unlisted = unlisted.filter(|_| config.discovery.is_some()).map(|why| format!("Groups may be missing: {why}"));
    let unexamined = snapshot.discovery.as_ref().and_then(|discovery| discovery.gap());
    of_pods
        .or(group.map(|group| format!("The group {group} has not been found.")))
        .or(unlisted)
        .or(unexamined.map(|why| format!("Dead-letter topics may be missing: {why}")))
}
