//! Everything that touches the outside: Kafka, HTTP, hooks, and the budget that reads keep to.

mod budget;
pub mod clickhouse;
pub mod file;
pub mod hook;
pub mod http;
mod job;
pub mod kafka;
mod kill_timer;
pub mod limits;

pub use budget::{Budget, Priority};
pub use job::{Cancelled, Job, Progress};
pub use kill_timer::{KillTimer, since_boot};
