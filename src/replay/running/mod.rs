//! Runs the sender on real clusters.

mod fence;
mod hold;
mod holds;
mod kafka_world;
mod recheck;

pub use hold::{HeldRun, Hold, HoldStatus, Overruled};
pub use kafka_world::KafkaWorld;
pub use recheck::{OtherWriters, RunChecks, withhold};
