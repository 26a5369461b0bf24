//! Replays through PostHog's replay worker, which reads a staging topic.

mod rules;
pub mod worker;

pub use rules::WorkerWatch;
