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
mod renamed;
mod rules;
pub mod variables;

pub use backfill::{BackfillRequest, Backfills, Cleanup, SourceChoice};
pub use clickhouse::{ClickHouse, ClickHouseSettings, WhichRows};
pub use processor::Processor;
pub use records::{Fields, LagoEvent, LagoFormat, StoredEvent, for_backfill, is_lago, read_event, rebuild};
pub use rules::{OutputRules, ProcessorWorld};
