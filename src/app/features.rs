//! Starts and stops the features. Each has workers that publish one part of the snapshot.

use std::sync::OnceLock;

use super::rollouts::{RolloutWatch, RolloutWorkers};
use super::{Config, Snapshot, presets};
use crate::alerts::{self, Alerts, AlertsReport};
use crate::consumers::{Consumer, ConsumerSettings, ConsumerWatch};
use crate::kafka::{Clusters, Subscription, Topic};
use crate::parks::{ArrivalCounter, Parks, arrivals};
use crate::pipeline::{Context, Discovery, Registry, Watchers};
use crate::replay::skip::Skips;
use crate::replay::{EventHistory, LedgerStandings, ReplayContext, Replays, SharedLedger, follow_ledger};
use crate::rollout::{PodScraper, RolloutSpec};
use crate::runtime::prelude::*;
use crate::runtime::{RoundEnded, Runtime};
use crate::schema::SchemaCatalog;
use crate::vendors::lago::Backfills;
use crate::vendors::posthog::loops::load::FlowsLoader;
use crate::vendors::posthog::metrics::count_invocations;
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
    /// The vendor's busy topic, and the topics of the user's own rollouts.
    pub events: bool,
    pub own_topics: bool,
    /// Those topics are left for `read_past_events`, and their live ends are not read.
    pub only_past: bool,
    /// Whether each rollout's deploy hurt. It goes by the parks and the lag, if they are watched.
    pub deploys: bool,
    /// Takes the launch for the time of the deploy, where nothing tells it.
    pub assumes_deploy: bool,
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
            own_topics: true,
            deploys: true,
            only_past: false,
            assumes_deploy: false,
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
    rollouts: Arc<RolloutWorkers>,
    flows: FlowsLoader,
    /// `None` where no pipelines are looked for.
    pub discovery: Option<Discovery>,
    pub ledger: SharedLedger,
    pub parks: Parks,
    pub replays: Replays,
    pub backfills: Backfills,
    pub skips: Skips,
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
        let config = Arc::new(config);
        let flows = FlowsLoader::start(&context.runtime, &config.loops, watch.flows);
        let Watch { events, own_topics, metrics, .. } = *watch;
        let rollouts = RolloutWorkers::start(&config, &context, &flows, RolloutWatch { events, own_topics, metrics })?;
        if !watch.only_past {
            rollouts.watch_topics();
        }
        let standings = Arc::new(LedgerStandings { context: context.clone(), ledger: ledger.clone() });
        let parks = Parks::start(&context, &config.parks, config.alerts.expiring_within, standings, watch.parks);
        let settings = Arc::new(config.replay.clone());
        let replays =
            ReplayContext { context: context.clone(), ledger: ledger.clone(), parks: parks.clone(), settings };
        let has_unnamed_consumer =
            |it: &RolloutSpec| it.is_narrowed() && !config.pipelines.iter().any(|pipeline| it.is_consumed_by(pipeline));
        let consumers = ConsumerSettings {
            stalled_after: config.alerts.stalled_after,
            wants_every_group: config.discovery.is_some() || config.rollouts.iter().any(has_unnamed_consumer),
            only_group: config.discovery.as_ref().and_then(|discovery| discovery.group.clone()),
        };
        let app = Self {
            replays: Replays::start(replays.clone(), proofs(config.clickhouse.clone()), watch.replays),
            skips: Skips::new(replays.clone(), &config.profile_pipelines, own_presets()),
            backfills: Backfills { replays, clickhouse: config.clickhouse.clone() },
            parks,
            discovery,
            ledger,
            rollouts: Arc::new(rollouts),
            flows,
            consumers: if watch.lag { ConsumerWatch::start(&context, consumers) } else { ConsumerWatch::default() },
            new_parks: if watch.new_parks { arrivals::start(&context) } else { Watchers::default() },
            watched_since: Arc::default(),
            alerts: Arc::new(Mutex::new(Alerts::new(&config.alerts))),
            launch: now(),
            config,
            context,
        };
        if watch.deploys {
            let watched = app.clone();
            app.rollouts
                .watch_deploys(&app.parks, watch.assumes_deploy.then_some(app.launch), move || watched.snapshot());
        }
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
            consumers: self.consumers.named(),
            other_consumers: self.consumers.others(),
            group_listing: self.consumers.listing(),
            flows: self.flows.latest(),
            new_parks: self.new_parks.latest(),
            watched_since: self.watched_since.get().copied(),
            alerts: self.alerts.lock().report(),
            ..Snapshot::default()
        };
        self.rollouts.describe(&mut snapshot);
        if let Some(discovery) = &self.config.discovery {
            let counts = |it: &mut Arc<Consumer>| !discovery.picks_pipelines() || it.pipeline.is_some();
            snapshot.consumers.extend(snapshot.other_consumers.extract_if(.., counts));
        }
        let worker = self.rollouts.scrapers.replay_worker.as_ref().map(|pods| pods.latest().team_id.clone());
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

    /// Waits for the first scrape and the first reading of offsets and of workflows, whether they succeed or fail. A
    /// headless watch starts its clock here, so that they stand at the start of its window.
    pub fn await_first_readings(&self) -> Millis {
        wait(self.rollouts.scrapers.required().map(|pods| pods.first()));
        wait(self.consumers.first().into_iter().chain(self.new_parks.first()).chain(self.flows.first()));
        self.rollouts.topics.values().for_each(|topic| topic.await_start());
        *self.watched_since.get_or_init(now)
    }

    /// Takes them again, to stand at the window's end.
    pub fn await_last_readings(&self) {
        let lags = self.consumers.read_now();
        wait(lags.into_iter().chain(self.new_parks.run_now(|it| it.latest().error.is_none())));
        wait(self.rollouts.scrapers.required().map(|pods| pods.run_now()));
        self.rollouts.judge_deploys_now();
    }

    pub fn pods_of(&self, rollout: &RolloutSpec) -> Option<&PodScraper> {
        self.rollouts.scrapers.of(rollout)
    }

    /// Ends a live watch of the busy topics at their present ends.
    pub fn finish_events(&self) -> Task<()> {
        let app = self.clone();
        self.context.task(move |job| app.rollouts.topics.values().try_for_each(|topic| topic.finish(job)))
    }

    /// Reads the busy topics from a time, or from their starts. It needs `Watch::only_past`.
    pub fn read_past_events(&self, from: Option<Millis>) -> Task<()> {
        let app = self.clone();
        self.context.task(move |job| {
            app.rollouts.read_past(from, job);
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
