//! PostHog's CDP events consumer: its events, its parks and its workflows.

pub mod event;
pub mod flows;
pub mod metrics;
mod park;

pub use park::PostHog;
