//! Decides which runs to search, and remembers how far each search has got.

use super::parks::LateParks;
use super::records::LateRecords;
use crate::replay::{LedgerHealth, RecordState, ReplayContext, Run};
use crate::runtime::prelude::*;
use crate::runtime::{PeriodicWorker, Runtime};

const EVERY: Duration = Duration::from_secs(3);
/// For how long after its last step a run is searched without being asked for by its id.
const PARKS_WITHIN: Millis = 7 * 24 * 3_600_000;
const RECORDS_WITHIN: Millis = 3_600_000;

/// A cheap handle.
#[derive(Clone)]
pub struct LateSearch {
    replays: ReplayContext,
    parks: Arc<Mutex<LateParks>>,
    records: Arc<Mutex<LateRecords>>,
}

impl LateSearch {
    pub fn new(replays: &ReplayContext) -> Self {
        Self { replays: replays.clone(), parks: Arc::default(), records: Arc::default() }
    }

    /// The list of sources already shows a ledger or a topic that cannot be read.
    pub fn watch(&self) -> PeriodicWorker<()> {
        let late = self.clone();
        let round = move |_: &Runtime| {
            if late.replays.ledger.health() != LedgerHealth::Readable {
                drop(late.replays.ledger.sync(&Job::default()));
            }
            drop(late.search(None, &Job::default()));
        };
        PeriodicWorker::start(&self.replays.context, "late parks", |_| EVERY, (), round)
    }

    /// Searches for one run's late records and late parks, or for those of all recent runs.
    pub fn search(&self, only: Option<&str>, job: &Job) -> Result<()> {
        let is_wanted = |run: &Run, within| only.map_or_else(|| run.has_moved_since(now() - within), |id| id == run.id);
        self.records.lock().search(&self.replays, |run| is_wanted(run, RECORDS_WITHIN), job)?;
        self.parks.lock().search(&self.replays, |run| is_wanted(run, PARKS_WITHIN), job)
    }

    /// An aborted run gives its unsent parks back, and a plan must not take one that arrived after all.
    pub fn search_aborted_runs(&self, job: &Job) -> Result<()> {
        let gave_back =
            |run: &Run| run.aborted && run.sent_slots().iter().any(|slot| slot.state == RecordState::Planned);
        self.records.lock().search(&self.replays, gave_back, job)
    }

    /// The parks that a run's records made by failing again. On pipelines that replay to the origin these are events of
    /// their own.
    pub fn new_parks_of(&self, id: &str, job: &Job) -> Result<Vec<Position>> {
        self.search(Some(id), job)?;
        Ok(self.parks.lock().new_parks_of(id))
    }
}
