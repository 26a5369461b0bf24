//! Makes plans from the park index, the ledger and the cluster.

mod dismiss;
mod other_readers;
mod propose;
mod readiness;

pub use dismiss::DismissalPlan;
pub use propose::ParkChoice;
pub use readiness::{Readiness, commit_problem};
