//! All that is true of one vendor alone.

pub mod lago;
pub mod posthog;
#[cfg(test)]
mod simulation;

pub use lago::{BackfillRequest, Canary, Cleanup, ClickHouse, DropCheck, Picked, SourceChoice};
pub use posthog::event::Change;
pub use posthog::{Bulk, Caught, Certainty, Cycle, Explanation, Live, LoopStep, Loops, Workflow};

/// Whether an error came from a vendor's own server.
pub fn is_source_error(error: &(dyn std::error::Error + 'static)) -> bool {
    error.is::<lago::clickhouse::ClickHouseError>()
}
