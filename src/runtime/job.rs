//! What a long piece of work shares with whoever waits for it: its progress, a way to cancel it, and its answer.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Result, anyhow};
use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};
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

/// A request that runs on a thread of its own. Dropping it cancels the work, so a stale answer cannot arrive.
#[must_use = "dropping a task cancels it"]
pub struct Task<T> {
    job: Job,
    answer: Receiver<Result<T>>,
}

impl<T> Task<T> {
    pub(super) fn new() -> (Self, Job, Sender<Result<T>>) {
        let (job, (sender, answer)) = (Job::default(), crossbeam_channel::bounded(1));
        (Self { job: job.clone(), answer }, job, sender)
    }

    pub fn progress(&self) -> Progress {
        self.job.progress()
    }

    /// The answer, once. Drop the task when it has come.
    pub fn poll(&self) -> Option<Result<T>> {
        self.wait(Duration::ZERO)
    }

    pub fn wait(&self, time: Duration) -> Option<Result<T>> {
        match self.answer.recv_timeout(time) {
            Ok(answer) => Some(answer),
            Err(RecvTimeoutError::Timeout) => None,
            Err(RecvTimeoutError::Disconnected) => Some(Err(anyhow!("the request ended without an answer"))),
        }
    }

    /// Waits as if `job` did the work: it shows the task's progress and its signs of life, and can cancel the wait.
    pub fn finish_within(self, job: &Job) -> Result<T> {
        while !job.0.cancelled.load(Ordering::Relaxed) {
            if let Some(answer) = self.wait(Duration::from_millis(100)) {
                return answer;
            }
            *job.0.progress.lock() = self.progress();
            job.0.has_shown_life.fetch_or(self.job.has_shown_life(), Ordering::Relaxed);
        }
        Err(Cancelled.into())
    }
}

impl<T> Drop for Task<T> {
    fn drop(&mut self) {
        self.job.cancel();
    }
}
