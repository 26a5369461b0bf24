//! Skips a poison pill: parks the record that a group is stuck on, and then moves that one commit past it.
//!
//! The steps do no I/O and read no clock. They ask a `SkipWorld`, which is Kafka in the product, and a seeded simulation
//! in the tests.

mod checks;
mod holder;
mod kafka_world;
mod planner;
mod proposal;
mod reading;
mod report;
mod service;
mod steps;
mod world;

pub use proposal::{SkipProposal, SkipRequest};
pub use report::{SkipResult, SkipSummary};
pub use service::{RunningSkip, Skips};
pub use steps::carry_out;
pub use world::{GroupLook, ProvenEnd, SkipWorld};
