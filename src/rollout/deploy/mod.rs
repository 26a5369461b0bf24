//! Whether a deploy hurt: pods on the new code against those on the old, or else the time after it against before.
//!
//! `estimate` has the statistics, `flow` judges throughput and lag, and `change` words the result.

mod change;
mod estimate;
mod flow;
mod parks;
mod processes;
mod report;
mod signal;
#[cfg(test)]
mod simulation;
mod worker;

pub use change::{ChangeKind, ChangeResult, SignalChange};
pub use processes::{Deploy, DeploySign, LONGEST_PAUSE, ProcessLog};
pub use report::DeployReport;
pub use signal::{SignalHistory, SignalReading};
pub use worker::{DeployInputs, DeployJudge};
