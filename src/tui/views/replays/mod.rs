//! Replays on screen: the list of runs, one run's records and audit trail, and every dialog that leads to a write.

mod details;
mod dismiss;
mod edits;
mod figures;
mod list;
mod noted;
mod overview;
mod plan;
mod planning;
mod readiness;
mod run;
mod sheet;
mod steer;
#[cfg(test)]
mod tests;

pub use list::ReplaysView;
pub use noted::NotedPlan;
pub use overview::overview;
pub use plan::{PlanDialog, act_on, plan_edit};
pub use planning::PendingPlans;
pub use readiness::banner;
pub use sheet::{refusal, signed};
pub use steer::confirm_leaving;
