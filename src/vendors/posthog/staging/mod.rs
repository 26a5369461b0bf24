//! Replays through PostHog's replay worker, which reads a staging topic.

mod delivered;
mod outside;
mod proof;
mod rules;
pub mod worker;

pub use rules::{StagingRules, WorkerStatus, WorkerWorld};
