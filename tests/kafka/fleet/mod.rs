//! Metrics, lag, the verdict, alerts and `check`, against stand-in pods, a real Prometheus and the broker.

mod alerts;
mod check;
mod headers;
mod lag;
mod metrics;
pub mod pods;
pub mod prometheus;
mod sources;
