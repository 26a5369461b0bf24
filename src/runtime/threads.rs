//! Starts the workers' threads, and tells them when to stop.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use parking_lot::{Condvar, Mutex};

use super::{Budget, Job, Permit, Sources, Task, limits};

pub struct Runtime {
    pub budget: Arc<Budget>,
    /// `None` with `--read-only`.
    pub permit: Option<Permit>,
    /// For HTTP, hooks and timers. Blocking threads may `block_on` it.
    pub tokio: tokio::runtime::Runtime,
    pub sources: Sources,
    stopping: Mutex<bool>,
    stopped: Condvar,
}

impl Runtime {
    /// `budget` is in bytes fetched a second.
    pub fn new(budget: Option<u64>, read_only: bool) -> Result<Self> {
        let tokio = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build();
        Ok(Self {
            budget: Arc::new(Budget::new(budget)),
            permit: Permit::unless(read_only),
            tokio: tokio.inspect_err(limits::note_start_failure)?,
            sources: Sources::default(),
            stopping: Mutex::new(false),
            stopped: Condvar::new(),
        })
    }

    /// Starts a worker. Nobody waits for it to end, since librdkafka can block for ever while a broker is down.
    pub fn spawn(self: &Arc<Self>, name: &str, work: impl FnOnce(&Arc<Self>) + Send + 'static) {
        let runtime = self.clone();
        if let Err(error) = std::thread::Builder::new().name(name.to_owned()).spawn(move || work(&runtime)) {
            let shortage = limits::note_thread_failure();
            log::error!("cannot start the thread {name}: {error}; {shortage}");
        }
    }

    /// Starts a request on a thread of its own.
    pub fn task<T: Send + 'static>(self: &Arc<Self>, work: impl FnOnce(&Job) -> Result<T> + Send + 'static) -> Task<T> {
        let (task, job, answer) = Task::new();
        self.spawn("request", move |_| drop(answer.send(work(&job))));
        task
    }

    pub fn is_stopping(&self) -> bool {
        *self.stopping.lock()
    }

    /// Sleeps, and says whether to go on: false as soon as parkwatch is stopping.
    pub fn sleep(&self, time: Duration) -> bool {
        let mut stopping = self.stopping.lock();
        self.stopped.wait_while_for(&mut stopping, |stopping| !*stopping, time);
        !*stopping
    }

    pub fn stop(&self) {
        *self.stopping.lock() = true;
        self.stopped.notify_all();
    }
}
