//! Replays on real clusters: readiness, plans, the runs that this process holds, and control of anyone's.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result};
use arc_swap::ArcSwap;
use parking_lot::Mutex;

use super::late_parks::LateParks;
use super::running::Hold;
use super::standings::dlq_of;
use super::{
    Audit, Ends, HoldStatus, LedgerHealth, OutsideRun, Plan, Readiness, RecordRow, RecordState, Run, RunSummary,
    SharedLedger, records,
};
use crate::kafka::Cluster;
use crate::parks::Parks;
use crate::pipeline::{Context, Pipeline, PipelineId, Route};
use crate::runtime::{Job, Rounds, Task, now};
use crate::vendors::ClickHouse;

/// The most runs that a snapshot lists. Unfinished ones come first.
const SHOWN_RUNS: usize = 200;

/// The snapshot's part.
#[derive(Clone, Debug, Default)]
pub struct ReplaysReport {
    pub ledger: LedgerHealth,
    /// Unfinished runs, then the others, each newest first. They are as last read if the ledger is down.
    pub runs: Arc<Vec<RunSummary>>,
    /// One for each pipeline, in the profile's order. Empty until the first check has ended.
    pub readiness: Arc<Vec<Readiness>>,
    /// What this process holds, is waiting to hold, or has held.
    pub holds: Vec<HoldStatus>,
    pub outside: Vec<OutsideRun>,
}

impl ReplaysReport {
    /// Whether quitting would pause a run.
    pub fn is_holding(&self) -> bool {
        self.holds.iter().any(|hold| hold.ending.is_none())
    }

    pub fn hold(&self, id: &str) -> Option<&HoldStatus> {
        self.holds.iter().rev().find(|hold| hold.id == id)
    }
}

/// A cheap handle.
#[derive(Clone)]
pub struct Replays {
    pub context: Arc<Context>,
    pub ledger: SharedLedger,
    pub parks: Parks,
    pub holds: Arc<Mutex<Vec<Arc<Hold>>>>,
    runs: Arc<ArcSwap<Vec<RunSummary>>>,
    watchers: Arc<std::sync::OnceLock<Watchers>>,
    pub late_parks: Arc<LateParks>,
    /// For each run whose targets have been searched for late records, how far.
    pub searched_to: Arc<Mutex<HashMap<String, Ends>>>,
}

struct Watchers {
    readiness: Rounds<Vec<Readiness>>,
    outside: Vec<Rounds<Vec<OutsideRun>>>,
    pub late_parks: Rounds<()>,
}

impl Replays {
    /// With `watch`, the snapshot has the runs, the readiness and the runs that were started elsewhere.
    pub fn start(context: &Arc<Context>, ledger: &SharedLedger, parks: &Parks, watch: bool) -> Self {
        let (context, ledger, parks) = (context.clone(), ledger.clone(), parks.clone());
        let (holds, runs, watchers, late_parks, searched_to) = Default::default();
        let replays = Self { context, ledger, parks, holds, runs, watchers, late_parks, searched_to };
        if watch {
            replays.watchers.get_or_init(|| Watchers {
                readiness: replays.watch_readiness(),
                outside: replays.watch_outside(),
                late_parks: replays.watch_late_parks(),
            });
            let publisher = replays.clone();
            replays.context.spawn("runs", move |context| {
                while context.rest(Duration::from_millis(250)) {
                    publisher.runs.store(Arc::new(publisher.summaries(SHOWN_RUNS)));
                }
            });
        }
        replays
    }

    pub fn report(&self) -> ReplaysReport {
        let watchers = self.watchers.get();
        ReplaysReport {
            ledger: self.ledger.health(),
            runs: self.runs.load_full(),
            readiness: watchers.map(|watchers| watchers.readiness.latest()).unwrap_or_default(),
            holds: self.holds(),
            outside: watchers
                .iter()
                .flat_map(|watchers| &watchers.outside)
                .flat_map(|runs| runs.latest().to_vec())
                .collect(),
        }
    }

    /// Waits for the first check of readiness, and the first search for late parks.
    pub fn await_readiness(&self) {
        if let Some(watchers) = self.watchers.get() {
            drop((watchers.readiness.first(), watchers.late_parks.first()));
            self.runs.store(Arc::new(self.summaries(SHOWN_RUNS)));
        }
    }

    fn summaries(&self, most: usize) -> Vec<RunSummary> {
        self.ledger.last_known(|ledger| {
            let newest = |over: bool| ledger.runs().iter().rev().filter(move |run| run.is_over() == over);
            newest(false).chain(newest(true)).take(most).map(|run| RunSummary::of(run, now())).collect()
        })
    }

    /// Changes how many bytes a second this process may fetch. `None` is no limit.
    pub fn set_budget(&self, rate: Option<u64>) {
        self.context.budget.set_rate(rate);
    }

    /// Every run, by the ledger as it is now.
    pub fn list(&self) -> Task<Vec<RunSummary>> {
        self.task(|replays, job| replays.ledger.sync(job).map(|()| replays.summaries(usize::MAX)))
    }

    /// A run, by as much of the ledger as has been read.
    pub fn summary(&self, id: &str) -> Option<RunSummary> {
        self.with_run(id, |run| RunSummary::of(run, now())).ok()
    }

    pub fn audit(&self, id: &str) -> Task<Audit> {
        let id = id.to_owned();
        self.task(move |replays, _| replays.with_run(&id, |run| Audit::of(run, now())))
    }

    /// The first of a run's records that are in one of `states`.
    pub fn records(&self, id: &str, states: &[RecordState], most: usize) -> Task<Vec<RecordRow>> {
        let (id, states) = (id.to_owned(), states.to_vec());
        self.task(move |replays, _| replays.with_run(&id, |run| records(run, &states).take(most).collect()))
    }

    pub fn with_run<T>(&self, id: &str, read: impl FnOnce(&Run) -> T) -> Result<T> {
        self.ledger
            .last_known(|ledger| ledger.run(id).map(read))
            .with_context(|| format!("the ledger has no run `{id}`"))
    }

    pub fn task<T: Send + 'static>(&self, work: impl FnOnce(&Self, &Job) -> Result<T> + Send + 'static) -> Task<T> {
        let replays = self.clone();
        self.context.task(move |job| work(&replays, job))
    }

    /// The cluster that a pipeline's replays go to.
    pub fn target_cluster(&self, pipeline: &Pipeline) -> Result<&Arc<Cluster>> {
        self.context.cluster(target_cluster_name(pipeline))
    }

    pub fn warehouse(&self, pipeline: &Pipeline) -> Result<Option<ClickHouse>> {
        Ok(self.context.config.clickhouse.get(&pipeline.name).map(ClickHouse::new).transpose()?)
    }

    /// The place in the profile of a run's pipeline, by what is known of the clusters without asking them.
    pub fn pipeline_of(&self, id: &str) -> Option<PipelineId> {
        self.match_pipeline(&*self.with_run(id, |run| run.plan.clone()).ok()?)
    }

    /// The place in the profile of a plan's pipeline. One topic name can be on several clusters.
    pub fn find_pipeline(&self, plan: &Plan) -> Option<PipelineId> {
        for pipeline in self.context.pipelines.all().iter().filter(|pipeline| pipeline.dlq_topic == plan.dlq.topic) {
            self.context.clusters.learn_id(&pipeline.dlq_cluster);
            self.context.clusters.learn_id(target_cluster_name(pipeline));
        }
        self.match_pipeline(plan)
    }

    fn match_pipeline(&self, plan: &Plan) -> Option<PipelineId> {
        let all = self.context.pipelines.all();
        let pipelines = all.iter().map(|it| (it.id, it));
        let fit = |pipeline: &Pipeline| {
            let cluster_id = self.context.clusters.known_id(target_cluster_name(pipeline));
            (
                cluster_id == plan.cluster_id,
                pipeline.group.as_ref() == Some(&plan.group),
                pipeline.name == plan.pipeline,
            )
        };
        let alike = pipelines.filter(|(_, pipeline)| dlq_of(&self.context, pipeline).is(&plan.dlq));
        alike.rev().max_by_key(|(_, pipeline)| fit(pipeline)).map(|(number, _)| number)
    }
}

fn target_cluster_name(pipeline: &Pipeline) -> &String {
    if matches!(pipeline.route, Route::Staged { .. }) { &pipeline.dlq_cluster } else { &pipeline.cluster }
}

pub fn new_id(prefix: char) -> String {
    format!("{prefix}-{:08x}", fastrand::u32(..))
}
