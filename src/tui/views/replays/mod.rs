//! Replays on screen: the list of runs, one run's records and audit trail, and every dialog that leads to a write.

mod details;
mod dismiss;
mod edits;
mod figures;
mod list;
mod overview;
mod plan;
mod planning;
mod run;
mod steer;

pub use figures::banner;
pub use list::ReplaysView;
pub use overview::overview;
pub use plan::{PlanDialog, act_on, plan_edit};
pub use planning::{PendingPlans, PlanLayout, fact, refusal};
pub use steer::confirm_leaving;
