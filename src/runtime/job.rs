//! What a long piece of work shares with whoever waits for it: its progress, and a way to cancel it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Progress {
    pub label: String,
    pub done: u64,
    /// `None` where the size of the work is not known.
    pub total: Option<u64>,
}

#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("cancelled")]
pub struct Cancelled;

/// A cheap handle.
#[derive(Clone, Debug, Default)]
pub struct Job(Arc<JobState>);

#[derive(Debug, Default)]
struct JobState {
    cancelled: AtomicBool,
    has_shown_life: AtomicBool,
    progress: Mutex<Progress>,
}

impl Job {
    pub fn cancel(&self) {
        self.0.cancelled.store(true, Ordering::Relaxed);
    }

    /// A heartbeat: records that the work is not stuck. `check` records one too.
    pub fn show_life(&self) {
        self.0.has_shown_life.store(true, Ordering::Relaxed);
    }

    /// Whether there has been a heartbeat since this was last asked.
    pub fn has_shown_life(&self) -> bool {
        self.0.has_shown_life.swap(false, Ordering::Relaxed)
    }

    pub fn check(&self) -> Result<(), Cancelled> {
        self.show_life();
        if self.0.cancelled.load(Ordering::Relaxed) { Err(Cancelled) } else { Ok(()) }
    }

    /// Starts a new stage.
    pub fn stage(&self, label: impl Into<String>) {
        *self.0.progress.lock() = Progress { label: label.into(), done: 0, total: None };
    }

    pub fn report(&self, done: u64, total: Option<u64>) {
        let mut progress = self.0.progress.lock();
        (progress.done, progress.total) = (done, total);
    }

    pub fn progress(&self) -> Progress {
        self.0.progress.lock().clone()
    }
}
