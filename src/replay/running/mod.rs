//! Runs the sender on real clusters.

mod fence;
mod hold;
mod holds;
mod kafka_world;
mod recheck;

pub(super) use fence::FencedProducer;
pub use hold::{HeldRun, Hold, HoldStatus, Overruled};
pub use kafka_world::KafkaWorld;
pub(super) use kafka_world::send_error;
pub use recheck::{OtherWriters, RunChecks, withhold};
