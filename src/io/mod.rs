//! Everything that touches the outside: Kafka, HTTP, hooks, and the budget that reads keep to.

mod budget;
pub mod clickhouse;
pub mod file;
pub mod hook;
pub mod http;
mod job;
pub mod kafka;

pub use budget::{Budget, Priority};
pub use job::{Cancelled, Job, Progress};
