//! Rollouts of the user's own, on a topic and in the metrics, and whether a deploy hurt.

mod deploys;
mod metrics;
mod shop;
mod topic;
