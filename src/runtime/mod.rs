//! What every worker stands on: threads, tasks, the clock, the byte budget, the health of sources, and files.

mod budget;
mod health;
pub mod hook;
mod job;
mod kill_timer;
pub mod limits;
mod permit;
pub mod private_file;
mod rounds;
mod secret;
mod task;
mod user_file;

pub use budget::{Budget, Priority};
pub use health::{SourceHealth, SourceId, SourceKind, SourceState, Sources};
pub use job::{Cancelled, Job, Progress};
pub use kill_timer::{KillTimer, since_boot};
pub use permit::Permit;
pub use rounds::{Done, Rounds};
pub use secret::Secret;
pub use task::Task;
pub use user_file::{FilePath, TomlFile, read_text};
