//! What proves that a pipeline's replays are done. A consumer's own rules reach a run only through this.

use super::plan::{Candidate, Proposal};
use super::running::HeldRun;
use super::sender::Ending;
use super::{DoneWhen, OutsideRun, Plan, ReplayContext, SendError};
use crate::pipeline::Pipeline;
use crate::runtime::prelude::*;

/// Gives each pipeline its proof. The wiring supplies it, since some proofs are a vendor's.
pub type Proofs = Arc<dyn Fn(&ReplayContext, Arc<Pipeline>) -> Result<Arc<dyn Proof>> + Send + Sync>;

/// Takes a reading of the replays that something else has started.
pub type OutsideWatch = Box<dyn FnMut() -> Result<Vec<OutsideRun>> + Send>;

/// What must hold before a run, which topics and groups are watched during it, and the verdict on each record.
pub trait Proof: Send + Sync {
    /// What a plan starts from. `check_plan` fills in what it learns.
    fn done_when(&self) -> DoneWhen;

    /// Why no replay could start now, each with its remedy.
    fn problems(&self) -> Result<Vec<String>>;

    /// Objects to the candidates that must not go, and tells the proposal what was checked. The candidates are in the
    /// order of their identities. Gives the events that should lead the partial passes.
    fn check_plan(&self, proposal: &mut Proposal, found: &mut [Candidate], job: &Job) -> Result<HashSet<Identity>>;

    /// A sentence on what else, besides other groups, gets the records that are sent.
    fn other_effects(&self) -> Option<&'static str> {
        None
    }

    /// Why this process must not take a run that the ledger offers. The ledger is no authority on what is safe.
    fn check_run(&self, _plan: &Plan) -> Result<()> {
        Ok(())
    }

    /// Works on a run until it comes to rest, by calling `KafkaWorld::hold` with its own `RunChecks` and `RunRules`.
    fn hold(self: Arc<Self>, run: HeldRun) -> Result<Ending, SendError>;

    fn watch_outside(self: Arc<Self>) -> Option<OutsideWatch> {
        None
    }
}
