//! PostHog's CDP events consumer: its events, its parks and its workflows.

pub mod alerts;
pub mod edits;
pub mod event;
mod flows;
pub mod loops;
pub mod metrics;
pub mod observer;
pub mod park;
pub mod preset;
pub mod staging;

pub use park::PostHogFormat;
