//! Makes plans from the park index, the ledger and the cluster.

mod by_group;
mod dismiss;
mod other_readers;
mod propose;
mod readiness;
mod steps;

pub use dismiss::DismissalPlan;
pub use propose::ParkChoice;
pub use readiness::{
    Readiness, answered, check_readiness, commit_problem, ledger_problems, watch_readiness, write_problem,
};
