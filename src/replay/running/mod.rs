//! Runs the sender on real clusters.

mod fence;
mod holds;
mod kafka_world;
mod recheck;

pub use holds::{Hold, HoldStatus};
