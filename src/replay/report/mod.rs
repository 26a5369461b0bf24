//! Replays as an operator reads them. The screen, text and JSON all take their facts and sentences from here.

mod audit;
mod list;
mod next_step;
mod plans;
mod summary;

pub use audit::{Audit, RecordRow, records};
pub use list::{NO_RUNS, RunList, run_table};
pub use next_step::{Overrule, why_hold_was_lost};
pub use summary::{AWAITING_CONSUMER, RunState, RunSummary};
