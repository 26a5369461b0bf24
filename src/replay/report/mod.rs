//! Replays as an operator reads them. The screen, text and JSON all take their facts and sentences from here.

mod audit;
mod list;
mod summary;

pub use audit::{Audit, RecordRow, TrailLine, records};
pub use list::{NO_RUNS, RunList, run_table};
pub use summary::{AWAITING_CONSUMER, Overrule, RunState, RunSummary, why_hold_was_lost};
