//! Lago's events processor: its records, the proof that it processed an event, and backfills.

mod backfill;
mod canary;
pub mod clickhouse;
mod dropped;
mod earlier_replays;
mod outside;
mod partial;
pub mod preset;
mod processor;
mod proof;
pub mod records;
mod rules;
mod running;
pub mod variables;

pub use backfill::{BackfillRequest, Backfills, Cleanup, SourceChoice};
pub use canary::Canary;
pub use clickhouse::ClickHouse;
pub use dropped::DropCheck;
pub use processor::Processor;
pub use records::{LagoEvent, LagoFormat, StoredEvent, is_lago, read_event};
pub use rules::{OutputRules, ProcessorWorld};
