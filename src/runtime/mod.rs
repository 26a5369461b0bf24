//! What every worker stands on: threads, tasks, the clock, the byte budget, the health of sources, and files.

mod budget;
mod clock;
mod health;
pub mod hook;
mod job;
mod kill_timer;
pub mod limits;
mod periodic;
mod permit;
mod pool;
pub mod prelude;
pub mod private_file;
mod report;
mod secret;
mod task;
mod threads;
mod user_file;

pub use budget::{Budget, Priority};
pub use clock::{LONGEST_WINDOW, millis, now};
pub use health::{SourceHealth, SourceId, SourceKind, SourceState, Sources};
pub use job::{Cancelled, Job, Progress};
pub use kill_timer::{KillTimer, since_boot};
pub use periodic::{PeriodicWorker, RoundEnded};
pub use permit::Permit;
pub use pool::ThreadPool;
pub use report::Report;
pub use secret::Secret;
pub use task::Task;
pub use threads::Runtime;
pub use user_file::{FilePath, TomlFile, read_text};
