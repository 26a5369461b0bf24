//! What every worker stands on: threads, tasks, the clock, the byte budget, the health of sources, and files.

mod budget;
mod clock;
mod health;
pub mod hook;
mod job;
mod kill_timer;
pub mod limits;
mod permit;
pub mod prelude;
pub mod private_file;
mod report;
pub mod secret_command;
mod threads;
mod user_file;

pub use budget::{Budget, Priority};
pub use clock::{LONGEST_WINDOW, millis, now};
pub use health::{SourceHealth, SourceId, SourceKind, SourceState, Sources};
pub use job::{Cancelled, Job, Progress, Task};
pub use kill_timer::{KillTimer, since_boot};
pub use permit::Permit;
pub use report::Report;
pub use threads::{PeriodicWorker, RoundEnded, Runtime, ThreadPool};
pub use user_file::{FilePath, Secret, TomlFile, read_bytes, read_text};
