//! The handle on replays: the runs as the ledger has them, and the workers that keep the snapshot's part fresh.

use arc_swap::ArcSwap;

use super::late::LateSearch;
use super::planner::{check_readiness, watch_readiness};
use super::proof::{OutsideWatch, Proof, Proofs};
use super::report::{Audit, RecordRow, RunSummary, records};
use super::running::{Hold, HoldStatus};
use super::{LedgerHealth, OUTSIDE_EVERY, OutsideRun, Readiness, RecordState, ReplayContext};
use crate::kafka::Cluster;
use crate::pipeline::{Pipeline, PipelineId};
use crate::runtime::prelude::*;
use crate::runtime::{PeriodicWorker, Runtime};

/// The most runs that a snapshot lists. Unfinished ones come first.
const SHOWN_RUNS: usize = 200;
const RUNS_EVERY: Duration = Duration::from_millis(250);
/// How often a launch looks whether the ledger has been read.
const LOADED_EVERY: Duration = Duration::from_millis(20);

/// The snapshot's part.
#[derive(Clone, Debug, Default)]
pub struct ReplaysReport {
    pub ledger: LedgerHealth,
    /// Unfinished runs, then the others, each newest first. They are as last read if the ledger is down.
    pub runs: Arc<Vec<RunSummary>>,
    /// One for each pipeline. Empty until the first check has ended.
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
    shared: ReplayContext,
    proofs: Proofs,
    pub(super) holds: Arc<Mutex<Vec<Arc<Hold>>>>,
    pub(super) late: LateSearch,
    runs: Arc<ArcSwap<Vec<RunSummary>>>,
    workers: Option<Arc<ReplayWorkers>>,
}

struct ReplayWorkers {
    readiness: PeriodicWorker<Vec<Readiness>>,
    outside: Vec<PeriodicWorker<Vec<OutsideRun>>>,
    late: PeriodicWorker<()>,
}

impl std::ops::Deref for Replays {
    type Target = ReplayContext;

    fn deref(&self) -> &ReplayContext {
        &self.shared
    }
}

impl Replays {
    /// With `watch`, the snapshot has the runs, the readiness and the runs that were started elsewhere.
    pub fn start(shared: ReplayContext, proofs: Proofs, watch: bool) -> Self {
        let late = LateSearch::new(&shared);
        let workers = watch.then(|| {
            let (readiness, outside) = (watch_readiness(&shared, &proofs), watch_outside(&shared, &proofs));
            Arc::new(ReplayWorkers { readiness, outside, late: late.watch() })
        });
        let replays = Self { shared, proofs, late, workers, holds: Arc::default(), runs: Arc::default() };
        if watch && replays.context.clusters.iter().next().is_some() {
            let publisher = replays.clone();
            replays.context.spawn("runs", move |context| {
                let mut pause = LOADED_EVERY;
                while context.sleep(pause) {
                    // In a ledger that is half read, a run that finished long ago looks interrupted.
                    if publisher.ledger.health() != LedgerHealth::Loading {
                        publisher.runs.store(Arc::new(publisher.summaries(SHOWN_RUNS)));
                        pause = RUNS_EVERY;
                    }
                }
            });
        }
        replays
    }

    pub fn report(&self) -> ReplaysReport {
        let outside = self.workers.iter().flat_map(|workers| &workers.outside);
        ReplaysReport {
            ledger: self.ledger.health(),
            runs: self.runs.load_full(),
            readiness: self.workers.as_ref().map(|workers| workers.readiness.latest()).unwrap_or_default(),
            holds: self.holds(),
            outside: outside.flat_map(|runs| runs.latest().to_vec()).collect(),
        }
    }

    /// Waits until every pipeline has its readiness, and for the first search for late parks.
    pub fn await_readiness(&self) {
        if let Some(workers) = &self.workers {
            [workers.readiness.run_now(), workers.late.first()].iter().flatten().for_each(drop);
            self.runs.store(Arc::new(self.summaries(SHOWN_RUNS)));
        }
    }

    pub fn readiness(&self) -> Task<Vec<Readiness>> {
        self.task(|replays, job| Ok(check_readiness(replays, &replays.proofs, job)))
    }

    /// Searches for the late parks and late records of one run, or of all recent ones. Summaries and audits then count
    /// them.
    pub fn find_late_parks(&self, id: Option<&str>) -> Task<()> {
        let id = id.map(String::from);
        self.task(move |replays, job| replays.late.search(id.as_deref(), job))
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

    /// The pipeline of a run, by what is known of the clusters without asking them.
    pub fn pipeline_of(&self, id: &str) -> Option<PipelineId> {
        Some(self.guess_pipeline(&*self.with_run(id, |run| run.plan.clone()).ok()?)?.id)
    }

    pub(super) fn proof(&self, pipeline: &Arc<Pipeline>) -> Result<Arc<dyn Proof>> {
        (self.proofs)(self, pipeline.clone())
    }

    pub fn task<T: Send + 'static>(&self, work: impl FnOnce(&Self, &Job) -> Result<T> + Send + 'static) -> Task<T> {
        let replays = self.clone();
        self.context.task(move |job| work(&replays, job))
    }
}

/// Watches for replays that were started elsewhere. Each cluster has a worker, so that one which is down holds up no other.
fn watch_outside(replays: &ReplayContext, proofs: &Proofs) -> Vec<PeriodicWorker<Vec<OutsideRun>>> {
    let watch = |cluster: &Arc<Cluster>| {
        let (shared, proofs, cluster) = (replays.clone(), proofs.clone(), cluster.config.name.clone());
        let mut watched = BTreeMap::<PipelineId, (Option<OutsideWatch>, Vec<OutsideRun>)>::new();
        let round = move |_: &Runtime| {
            for pipeline in shared.context.pipelines.all().iter().filter(|it| it.target_cluster() == cluster) {
                let begin = || (proofs(&shared, pipeline.clone()).ok().and_then(Proof::watch_outside), Vec::new());
                let (Some(watch), runs) = watched.entry(pipeline.id).or_insert_with(begin) else { continue };
                let named = |run| OutsideRun { pipeline: pipeline.name.clone(), ..run };
                match watch() {
                    Ok(found) => *runs = found.into_iter().map(named).collect(),
                    // The list of sources already shows these topics and groups as down.
                    Err(_) => runs.iter_mut().for_each(|run| (run.rate, run.whole) = (None, run.whole && !run.active)),
                }
            }
            watched.values().flat_map(|(_, runs)| runs.clone()).collect()
        };
        PeriodicWorker::start(&replays.context, "outside runs", |_| OUTSIDE_EVERY, Vec::new(), round)
    };
    replays.context.clusters.iter().map(watch).collect()
}
