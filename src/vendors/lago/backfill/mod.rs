//! Backfills: sending a selection of events to the processor again, from the raw topic or from ClickHouse.

mod exclusions;
mod plan;
mod requests;
mod select;
mod source;

pub use exclusions::CanaryChoice;
pub use plan::{BackfillRequest, SourceChoice};
pub use requests::{Backfills, Cleanup};
