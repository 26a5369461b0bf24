//! The gates of `parkwatch check`. Each is a function of reports and a window, and none passes for lack of data.

mod plan;
mod report;
mod rules;
#[cfg(test)]
pub(crate) mod tests;

pub use plan::{CheckPlan, CheckSetup, Gates, USUAL_TIME};
pub use report::{CheckFailure, CheckReport, Gate, Ruling, is_cut_off};
