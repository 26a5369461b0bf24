//! Lago's events processor: its records, the proof that it processed an event, and backfills.

mod backfill;
mod canary;
pub mod clickhouse;
mod dropped;
mod earlier_replays;
mod partial;
pub mod preset;
mod probe;
mod records;
pub mod variables;

pub use backfill::{BackfillRequest, Cleanup, Picked, SourceChoice};
pub use canary::Canary;
pub use clickhouse::ClickHouse;
pub use dropped::DropCheck;
pub use records::{EventFormat, LagoEvent, LagoFormat, StoredEvent, events};
