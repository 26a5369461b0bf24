//! Threads for calls that block. One serves them all while they are quick, and each that is stuck keeps its own.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender};

use super::Runtime;

const MOST_THREADS: usize = 64;
/// How long a call waits for a free thread before another is started.
const PATIENCE: Duration = Duration::from_millis(10);
/// Threads take calls in turn, so none would ever be idle for long. Each ends at this age instead.
const LIFETIME: Duration = Duration::from_secs(3);

type Call = Box<dyn FnOnce() + Send>;

/// Each thread holds a copy of the inner handle, so its references count the threads.
#[derive(Default)]
struct ThreadCount(Arc<()>);

#[derive(Clone)]
pub struct ThreadPool {
    runtime: Arc<Runtime>,
    name: &'static str,
    calls: Sender<Call>,
    queue: Receiver<Call>,
    threads: Arc<ThreadCount>,
}

impl ThreadPool {
    pub fn new(runtime: &Arc<Runtime>, name: &'static str) -> Self {
        let (calls, queue) = crossbeam_channel::bounded(0);
        Self { runtime: runtime.clone(), name, calls, queue, threads: Arc::default() }
    }

    /// Returns once a thread has taken the call. If none can be had, it makes the call itself.
    pub fn run(&self, call: impl FnOnce() + Send + 'static) {
        let threads = || Arc::strong_count(&self.threads.0) - 1;
        let patience = if threads() == 0 { Duration::ZERO } else { PATIENCE };
        let Err(untaken) = self.calls.send_timeout(Box::new(call), patience) else { return };
        if threads() < MOST_THREADS {
            let (queue, counted, end) = (self.queue.clone(), self.threads.0.clone(), Instant::now() + LIFETIME);
            self.runtime.spawn(self.name, move |_| {
                while let Some(Ok(call)) = (Instant::now() < end).then(|| queue.recv_deadline(end)) {
                    call();
                }
                drop(counted);
            });
        }
        if let Err(untaken) = self.calls.send_timeout(untaken.into_inner(), Duration::from_secs(1)) {
            untaken.into_inner()();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn calls_that_are_stuck_do_not_hold_up_the_next() {
        let pool = ThreadPool::new(&Arc::new(Runtime::new(None, true).unwrap()), "test");
        let (release, stuck) = crossbeam_channel::bounded::<()>(0);
        for stuck in vec![stuck; 5] {
            pool.run(move || stuck.iter().for_each(drop));
        }
        let (answer, answered) = crossbeam_channel::bounded(1);
        pool.run(move || answer.send(std::thread::current().id()).unwrap());
        assert_ne!(answered.recv().unwrap(), std::thread::current().id());
        drop(release);
    }
}
