//! Threads, wiring and shutdown. Each worker publishes one part of the snapshot; requests are tasks.

use std::sync::{Arc, OnceLock};

use anyhow::Result;
use parking_lot::Mutex;

use super::Config;
use crate::alerts::{Alerts, AlertsReport};
use crate::consumers::Consumer;
use crate::kafka::Clusters;
use crate::parks::{NewParks, Parks, PipelineParks, arrivals};
use crate::pipeline::{Context, Registry};
use crate::record::Millis;
use crate::replay::{LedgerStandings, Replays, ReplaysReport, SharedLedger};
use crate::rollout::fleet::FleetReport;
use crate::rollout::{Events, EventsSlot, Scrapers, busy_topic};
use crate::runtime::{Rounds, Runtime, SourceHealth, now};
use crate::vendors::posthog::loops::load::{self, Flows, FlowsSlot};
use crate::vendors::posthog::park::is_posthog;

/// Which workers to start. A headless command reads only what it reports.
#[derive(Clone, Debug, Default)]
pub struct Watch {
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

/// Totals and visible rows at one moment. Taking one never waits for the network.
#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    pub now: Millis,
    pub sources: Vec<SourceHealth>,
    /// One for each pipeline, in the profile's order. Empty for the first moment.
    pub parks: Arc<Vec<PipelineParks>>,
    /// The consumer's pods. `None` without a source of metrics.
    pub metrics: Option<Arc<FleetReport>>,
    /// The replay worker's pods.
    pub worker: Option<Arc<FleetReport>>,
    pub consumers: Vec<Arc<Consumer>>,
    pub new_parks: Vec<Arc<NewParks>>,
    /// When a headless watch had its first readings.
    pub watched_since: Option<Millis>,
    pub alerts: AlertsReport,
    /// `None` until the busy topic has answered.
    pub events: Option<Arc<Events>>,
    /// Why the busy topic cannot be read now.
    pub events_error: Option<String>,
    pub flows: Flows,
    pub replays: ReplaysReport,
}

/// A cheap handle.
#[derive(Clone)]
pub struct App {
    pub context: Arc<Context>,
    pub events: Arc<EventsSlot>,
    pub flows: Arc<FlowsSlot>,
    pub ledger: SharedLedger,
    pub parks: Parks,
    pub replays: Replays,
    pub scrapes: Arc<Scrapers>,
    pub lags: Arc<[Rounds<Consumer>]>,
    pub new_parks: Arc<[Rounds<NewParks>]>,
    pub watched_since: Arc<OnceLock<Millis>>,
    pub alerts: Arc<Mutex<Alerts>>,
    pub launch: Millis,
}

impl App {
    /// Returns at once: every connection is made by a worker.
    pub fn start(config: Config, watch: &Watch) -> Result<Self> {
        let runtime = Arc::new(Runtime::new(config.budget, config.read_only)?);
        let (clusters, pipelines) = (Clusters::new(config.clusters.values(), &runtime.budget), Registry::default());
        config.pipelines.iter().for_each(|pipeline| drop(pipelines.add(pipeline)));
        let context = Arc::new(Context { config, runtime, clusters, pipelines });
        let ledger = if watch.ledger { SharedLedger::start(&context)? } else { SharedLedger::default() };
        let (events, flows) = (Arc::default(), Arc::new(FlowsSlot::new(&context.config.loops)));
        if watch.flows {
            load::start(&context, &flows);
        }
        if watch.events {
            busy_topic::start(&context, &events, &flows);
        }
        let parks = Parks::start(
            &context,
            &context.config.parks,
            context.config.alerts.expiring_within,
            Arc::new(LedgerStandings { context: context.clone(), ledger: ledger.clone() }),
            watch.parks,
        );
        let app = Self {
            replays: Replays::start(&context, &ledger, &parks, watch.replays),
            parks,
            ledger,
            events,
            flows,
            scrapes: Arc::new(if watch.metrics { Scrapers::start(&context)? } else { Default::default() }),
            lags: if watch.lag {
                crate::consumers::worker::start(&context, context.config.alerts.stalled_after, |pipeline| {
                    is_posthog(pipeline) && context.config.metrics.is_set()
                })?
                .into()
            } else {
                Arc::default()
            },
            new_parks: if watch.new_parks { arrivals::start(&context)?.into() } else { Arc::default() },
            watched_since: Arc::default(),
            alerts: Arc::new(Mutex::new(Alerts::new(context.config.alerts.clear_after))),
            launch: now(),
            context,
        };
        if watch.alerts {
            app.watch_alerts(watch.alert_hook);
        }
        Ok(app)
    }

    pub fn config(&self) -> &Config {
        &self.context.config
    }

    pub fn pipelines(&self) -> &Registry {
        &self.context.pipelines
    }

    pub fn snapshot(&self) -> Snapshot {
        let mut snapshot = Snapshot {
            replays: self.replays.report(),
            now: now(),
            sources: self.context.sources.list(),
            parks: self.parks.snapshot(),
            metrics: self.scrapes.consumer.as_ref().map(Rounds::latest),
            worker: self.scrapes.worker.as_ref().map(Rounds::latest),
            consumers: self.lags.iter().map(Rounds::latest).collect(),
            events: self.events.latest(),
            events_error: self.events_error(),
            flows: self.flows.latest(),
            new_parks: self.new_parks.iter().map(Rounds::latest).collect(),
            watched_since: self.watched_since.get().copied(),
            alerts: self.alerts.lock().report(),
        };
        let invocations = snapshot.replay_counters().map(|counters| counters.invocations);
        let workers = snapshot.replays.outside.iter_mut().filter(|run| run.worker_on_dead_letters.is_some());
        workers.for_each(|run| run.produced = invocations);
        snapshot
    }

    /// Returns at once, unless this process holds a run: that is first left paused.
    pub fn stop(&self) {
        self.replays.leave();
        self.context.stop();
    }
}
