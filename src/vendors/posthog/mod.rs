//! PostHog's CDP events consumer: its events, its parks and its workflows.

pub mod event;
pub mod flows;
pub mod loops;
pub mod park;
pub mod staging;

pub use loops::{Bulk, Caught, Certainty, Cycle, Explanation, Live, LoopStep, Loops, Workflow};
pub use park::PostHogFormat;
