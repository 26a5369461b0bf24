//! A request that runs on a thread of its own. Dropping it cancels the work, so a stale answer cannot arrive.

use std::time::Duration;

use anyhow::{Result, anyhow};
use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};

use super::{Job, Progress};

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
}

impl<T> Drop for Task<T> {
    fn drop(&mut self) {
        self.job.cancel();
    }
}
