//! Starts and stops the features. Each has workers that publish one part of the snapshot.

use std::sync::OnceLock;

use super::{Config, Snapshot, presets};
use crate::alerts::{self, Alerts, AlertsReport};
use crate::consumers::{Consumer, ConsumerSettings, ConsumerWatch};
use crate::kafka::{Clusters, Subscription, Topic};
use crate::parks::{ArrivalCounter, Parks, arrivals};
use crate::pipeline::{Context, Discovery, Registry, Watchers};
use crate::replay::skip::Skips;
use crate::replay::{EventHistory, LedgerStandings, ReplayContext, Replays, SharedLedger, follow_ledger};
use crate::rollout::Scrapers;
use crate::rollout::busy_topic::BusyTopic;
use crate::runtime::prelude::*;
use crate::runtime::{PeriodicWorker, RoundEnded, Runtime};
use crate::schema::SchemaCatalog;
use crate::vendors::lago::Backfills;
use crate::vendors::posthog::loops::load::FlowsLoader;
use crate::vendors::posthog::metrics::{METRIC_NAMES, count_invocations};
use crate::vendors::posthog::observer::EventObserver;
use crate::vendors::{own_presets, proofs, registry};

/// Which workers to start. A headless command reads only what it reports.
#[derive(Clone, Debug, Default)]
pub struct Watch {
    /// Goes on looking for dead-letter topics, where pipelines are discovered.
    pub discovery: bool,
    pub ledger: bool,
    pub parks: bool,
    /// The runs, the readiness, and runs that were started elsewhere.
    pub replays: bool,
    pub metrics: bool,
    pub lag: bool,
    /// Counts arrivals on the dead-letter topics, for those who need no index of them.
    pub new_parks: bool,
    pub alerts: bool,
    /// Only the dashboard sets this: a report that is run every minute would repeat every alert.
    pub alert_hook: bool,
    /// The live end of the busy topic.
    pub events: bool,
    /// The workflows' definitions.
    pub flows: bool,
}

impl Watch {
    /// What the dashboard shows.
    pub fn everything() -> Self {
        Self {
            discovery: true,
            ledger: true,
            parks: true,
            replays: true,
            metrics: true,
            lag: true,
            alerts: true,
            events: true,
            flows: true,
            new_parks: false,
            alert_hook: false,
        }
    }
}

/// A cheap handle.
#[derive(Clone)]
pub struct App {
    config: Arc<Config>,
    pub context: Arc<Context>,
    busy_topic: Option<Arc<BusyTopic<EventObserver>>>,
    flows: FlowsLoader,
    /// `None` where no pipelines are looked for.
    pub discovery: Option<Discovery>,
    pub ledger: SharedLedger,
    pub parks: Parks,
    pub replays: Replays,
    pub backfills: Backfills,
    pub skips: Skips,
    scrapers: Arc<Scrapers>,
    pub consumers: ConsumerWatch,
    new_parks: Watchers<ArrivalCounter>,
    watched_since: Arc<OnceLock<Millis>>,
    alerts: Arc<Mutex<Alerts>>,
    launch: Millis,
}

/// An app whose workers have not started, so that a command can first discover what they are to watch.
pub struct Launch {
    config: Config,
    pub context: Arc<Context>,
    pub discovery: Option<Discovery>,
}

impl Launch {
    pub fn new(config: Config) -> Result<Self> {
        let runtime = Arc::new(Runtime::new(config.budget, config.read_only)?);
        let schemas = SchemaCatalog::new(&runtime, &config.schemas);
        let clusters = Clusters::new(config.clusters.values(), &runtime.budget);
        let pipelines = registry().with_schemas(schemas).with_profile(&config.profile_pipelines);
        clusters.report_tokens_to(&runtime);
        config.pipelines.iter().for_each(|pipeline| drop(pipelines.add(pipeline)));
        let context = Arc::new(Context { runtime, clusters, pipelines });
        let discovery = config.discovery.as_ref().map(|settings| Discovery::new(&context, presets(), settings));
        Ok(Self { config, context, discovery })
    }
}

impl App {
    /// Returns at once: every connection is made by a worker.
    pub fn start(config: Config, watch: &Watch) -> Result<Self> {
        Self::launch(Launch::new(config)?, watch)
    }

    pub fn launch(Launch { config, context, discovery }: Launch, watch: &Watch) -> Result<Self> {
        discovery.iter().filter(|_| watch.discovery).for_each(Discovery::keep_looking);
        let ledger =
            if watch.ledger { follow_ledger(&context, config.ledger.clone())? } else { SharedLedger::default() };
        let runtime = &context.runtime;
        let flows = FlowsLoader::start(runtime, &config.loops, watch.flows);
        let busy_topic = config.busy_topic().map(|(_, Topic { cluster, name })| {
            anyhow::Ok(Arc::new(BusyTopic::new(runtime.clone(), context.cluster(&cluster)?.clone(), name)))
        });
        let busy_topic = busy_topic.transpose()?;
        if let Some(topic) = busy_topic.as_ref().filter(|_| watch.events) {
            topic.watch(EventObserver::new(&config.loops, &flows));
        }
        let scrapers = watch.metrics.then(|| Scrapers::start(runtime, &config.metrics, &METRIC_NAMES)).transpose()?;
        let standings = Arc::new(LedgerStandings { context: context.clone(), ledger: ledger.clone() });
        let parks = Parks::start(&context, &config.parks, config.alerts.expiring_within, standings, watch.parks);
        let settings = Arc::new(config.replay.clone());
        let replays =
            ReplayContext { context: context.clone(), ledger: ledger.clone(), parks: parks.clone(), settings };
        let consumers = ConsumerSettings {
            stalled_after: config.alerts.stalled_after,
            wants_every_group: config.discovery.is_some(),
            only_group: config.discovery.as_ref().and_then(|discovery| discovery.group.clone()),
        };
        let app = Self {
            replays: Replays::start(replays.clone(), proofs(config.clickhouse.clone()), watch.replays),
            skips: Skips::new(replays.clone(), &config.profile_pipelines, own_presets()),
            backfills: Backfills { replays, clickhouse: config.clickhouse.clone() },
            parks,
            discovery,
            ledger,
            busy_topic,
            flows,
            scrapers: Arc::new(scrapers.unwrap_or_default()),
            consumers: if watch.lag { ConsumerWatch::start(&context, consumers) } else { ConsumerWatch::default() },
            new_parks: if watch.new_parks { arrivals::start(&context) } else { Watchers::default() },
            watched_since: Arc::default(),
            alerts: Arc::new(Mutex::new(Alerts::new(&config.alerts))),
            launch: now(),
            config: Arc::new(config),
            context,
        };
        if watch.alerts {
            let (hook, watched) = (app.config().alerts.hook.clone().filter(|_| watch.alert_hook), app.clone());
            alerts::worker::start(&app.context, app.alerts.clone(), hook, app.config().name.clone(), move || {
                let snapshot = watched.snapshot();
                (snapshot.now, snapshot.findings(watched.config(), watched.launch))
            });
        }
        Ok(app)
    }

    pub fn config(&self) -> &Config {
        &self.config
    }

    pub fn pipelines(&self) -> &Registry {
        &self.context.pipelines
    }

    pub fn snapshot(&self) -> Snapshot {
        let mut snapshot = Snapshot {
            replays: self.replays.report(),
            unfinished_skips: self.skips.unfinished(),
            now: now(),
            sources: self.context.sources.list(),
            discovery: self.discovery.as_ref().map(Discovery::report),
            parks: self.parks.snapshot(),
            metrics: self.scrapers.consumer.as_ref().map(PeriodicWorker::latest),
            consumers: self.consumers.named(),
            other_consumers: self.consumers.others(),
            group_listing: self.consumers.listing(),
            events: self.busy_topic.as_ref().and_then(|topic| topic.latest()),
            events_error: self.busy_topic.as_ref().and_then(|topic| topic.error()),
            flows: self.flows.latest(),
            new_parks: self.new_parks.latest(),
            watched_since: self.watched_since.get().copied(),
            alerts: self.alerts.lock().report(),
        };
        if let Some(discovery) = &self.config.discovery {
            let counts = |it: &mut Arc<Consumer>| !discovery.picks_pipelines() || it.pipeline.is_some();
            snapshot.consumers.extend(snapshot.other_consumers.extract_if(.., counts));
        }
        let worker = self.scrapers.worker.as_ref().map(PeriodicWorker::latest);
        count_invocations(&mut snapshot.replays.outside, worker.as_deref(), snapshot.metrics.as_deref());
        snapshot
    }

    /// The alerts that stand once the rules have also seen `snapshot`. It runs no hook.
    pub fn alerts_for(&self, snapshot: &Snapshot) -> AlertsReport {
        let mut alerts = self.alerts.lock().clone();
        alerts.update(snapshot.now, snapshot.findings(self.config(), self.launch));
        alerts.report()
    }

    /// Takes an alert off the alert line of this dashboard, or puts it back.
    pub fn acknowledge(&self, alert: u64, acknowledged: bool) {
        self.alerts.lock().acknowledge(alert, acknowledged);
    }

    /// Waits for the first scrape and the first reading of offsets, whether they succeed or fail. A headless watch
    /// starts its clock here, so that they stand at the start of its window.
    pub fn await_first_readings(&self) -> Millis {
        wait(self.scrapers.consumer.iter().map(PeriodicWorker::first));
        wait(self.consumers.first().into_iter().chain(self.new_parks.first()));
        self.busy_topic.iter().for_each(|topic| topic.await_start());
        *self.watched_since.get_or_init(now)
    }

    /// Takes them again, to stand at the window's end.
    pub fn await_last_readings(&self) {
        let lags = self.consumers.read_now();
        wait(lags.into_iter().chain(self.new_parks.run_now(|it| it.latest().error.is_none())));
        wait(self.scrapers.consumer.iter().map(PeriodicWorker::run_now));
    }

    /// Ends a live watch of the busy topic at its present end.
    pub fn finish_events(&self) -> Task<()> {
        let app = self.clone();
        self.context.task(move |job| {
            app.flows.await_first(job);
            app.busy_topic.iter().try_for_each(|topic| topic.finish(job))
        })
    }

    /// Reads the busy topic from a time, or from its start. Use it in place of `Watch::events`.
    pub fn read_past_events(&self, from: Option<Millis>) -> Task<()> {
        let (app, observer) = (self.clone(), EventObserver::new(&self.config().loops, &self.flows));
        self.context.task(move |job| {
            app.flows.await_first(job);
            if let Some(topic) = &app.busy_topic {
                topic.read_past(observer, from, job);
            }
            Ok(())
        })
    }

    /// One record and its event's history, or `None` if its topic no longer has it.
    pub fn record(&self, topic: Topic, position: Position) -> Task<Option<(Arc<Record<'static>>, EventHistory)>> {
        let (context, replays) = (self.context.clone(), self.replays.clone());
        self.context.task(move |job| {
            let cluster = context.cluster(&topic.cluster)?;
            let found = Subscription::scanning(cluster, &topic.name, Priority::Parks).fetch(&[position], job)?;
            let Some(record) = found.into_iter().flatten().next() else { return Ok(None) };
            let history = context.pipelines.parking_on(&topic).first().map(|it| replays.history(it.id, &record, job));
            Ok(Some((Arc::new(record), history.unwrap_or_default())))
        })
    }

    /// Returns at once, unless this process holds a run or a skip: that is first brought to rest.
    pub fn stop(&self) {
        self.skips.leave();
        self.replays.leave();
        self.context.stop();
    }
}

/// Asks for all before it waits for any.
fn wait(rounds: impl Iterator<Item = RoundEnded>) {
    Vec::from_iter(rounds).iter().for_each(|done| done.iter().for_each(drop));
}
