//! Lago's own reprocessing, which parkwatch did not start.

mod reprocesses;
mod watch;

pub use watch::ReprocessWatch;
