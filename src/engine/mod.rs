//! Threads, wiring and shutdown. Each worker publishes one part of the snapshot; requests are tasks.

mod alerts;
mod context;
mod events;
pub mod flows;
mod lag;
mod ledger;
mod loops;
mod metrics;
mod new_parks;
mod parks;
pub mod replays;
pub mod rollout;
mod rounds;
pub mod setup;
mod sources;
mod tail;
mod task;

use std::sync::{Arc, OnceLock};

use anyhow::Result;
use parking_lot::Mutex;

use self::ledger::Pen;
use crate::config::Config;
use crate::formats::Millis;
use crate::watch::alerts::{Alerts, AlertsReport};
use crate::watch::lag::Consumer;
use crate::watch::rollout::fleet::FleetReport;

pub use context::{Context, now};
pub use events::{Events, events_pipeline, has_other_events};
pub use flows::Flows;
pub use ledger::{LedgerHealth, SharedLedger, operator};
pub use loops::Loops;
pub use parks::{History, Parks, PipelineParks, Resolved};
pub use replays::{Replays, ReplaysReport};
pub use sources::{Source, SourceId, SourceKind, SourceState, Sources};
pub use tail::{Feed, Pace, Start, Tail, TailStats, Topic};
pub use task::Task;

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
    pub sources: Vec<Source>,
    /// One for each pipeline, in the profile's order. Empty for the first moment.
    pub parks: Arc<Vec<PipelineParks>>,
    /// The consumer's pods. `None` without a source of metrics.
    pub metrics: Option<Arc<FleetReport>>,
    /// The replay worker's pods.
    pub worker: Option<Arc<FleetReport>>,
    pub consumers: Vec<Arc<Consumer>>,
    pub new_parks: Vec<Arc<new_parks::NewParks>>,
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
pub struct Engine {
    context: Arc<Context>,
    events: Arc<events::EventsSlot>,
    flows: Arc<flows::FlowsSlot>,
    pub ledger: SharedLedger,
    pub parks: Parks,
    pub replays: Replays,
    scrapes: Arc<metrics::Scrapes>,
    lags: Arc<[rounds::Rounds<Consumer>]>,
    new_parks: Arc<[rounds::Rounds<new_parks::NewParks>]>,
    watched_since: Arc<OnceLock<Millis>>,
    alerts: Arc<Mutex<Alerts>>,
    launch: Millis,
}

impl Engine {
    /// Returns at once: every connection is made by a worker.
    pub fn start(config: Config, watch: &Watch) -> Result<Self> {
        let context = Arc::new(Context::new(config)?);
        let ledger = if watch.ledger { SharedLedger::start(&context)? } else { SharedLedger::default() };
        let (events, flows) = (Arc::default(), Arc::new(flows::FlowsSlot::new(&context.config.loops)));
        if watch.flows {
            flows::start(&context, &flows);
        }
        if watch.events {
            events::start(&context, &events, &flows);
        }
        let parks = Parks::start(&context, &ledger, watch.parks);
        let engine = Self {
            replays: Replays::start(&context, &ledger, &parks, watch.replays),
            parks,
            ledger,
            events,
            flows,
            scrapes: Arc::new(if watch.metrics { metrics::Scrapes::start(&context)? } else { Default::default() }),
            lags: if watch.lag { lag::start(&context)?.into() } else { Arc::default() },
            new_parks: if watch.new_parks { new_parks::start(&context)?.into() } else { Arc::default() },
            watched_since: Arc::default(),
            alerts: Arc::new(Mutex::new(Alerts::new(context.config.alerts.clear_after))),
            launch: now(),
            context,
        };
        if watch.alerts {
            engine.watch_alerts(watch.alert_hook);
        }
        Ok(engine)
    }

    pub fn config(&self) -> &Config {
        &self.context.config
    }

    pub fn snapshot(&self) -> Snapshot {
        let mut snapshot = Snapshot {
            replays: self.replays.report(),
            now: now(),
            sources: self.context.sources.list(),
            parks: self.parks.snapshot(),
            metrics: self.scrapes.consumer.as_ref().map(rounds::Rounds::latest),
            worker: self.scrapes.worker.as_ref().map(rounds::Rounds::latest),
            consumers: self.lags.iter().map(rounds::Rounds::latest).collect(),
            events: self.events.latest(),
            events_error: self.events_error(),
            flows: self.flows.latest(),
            new_parks: self.new_parks.iter().map(rounds::Rounds::latest).collect(),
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
