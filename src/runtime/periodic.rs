//! A worker that takes a reading at an interval, and at once when asked.

use std::sync::Arc;
use std::time::{Duration, Instant};

use arc_swap::ArcSwap;
use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};

use super::Runtime;

/// Never carries a message: it closes when the round that was asked for has ended.
pub type RoundEnded = Receiver<()>;

pub struct PeriodicWorker<T> {
    latest: Arc<ArcSwap<T>>,
    requests: Sender<Sender<()>>,
    first: RoundEnded,
}

impl<T: Send + Sync + 'static> PeriodicWorker<T> {
    /// `initial` is the latest reading until the first round has ended. `interval` may depend on the latest reading.
    pub fn start(
        runtime: &Arc<Runtime>,
        name: &str,
        interval: impl Fn(&T) -> Duration + Send + 'static,
        initial: T,
        mut round: impl FnMut(&Runtime) -> T + Send + 'static,
    ) -> Self {
        let latest = Arc::new(ArcSwap::from_pointee(initial));
        let ((requests, asked), (done, first)) = (crossbeam_channel::bounded(1), crossbeam_channel::bounded(0));
        let published = latest.clone();
        runtime.spawn(name, move |runtime| {
            // Dropping a request's sender tells whoever asked that their round has ended.
            let mut waiting = Ok(done);
            while !runtime.is_stopping() && !matches!(waiting, Err(RecvTimeoutError::Disconnected)) {
                let began = Instant::now();
                published.store(Arc::new(round(runtime)));
                drop(waiting);
                waiting = asked.recv_deadline(began + interval(&published.load()));
            }
        });
        Self { latest, requests, first }
    }

    pub fn latest(&self) -> Arc<T> {
        self.latest.load_full()
    }

    /// Closes when the first round has ended.
    pub fn first(&self) -> RoundEnded {
        self.first.clone()
    }

    /// Asks for a round that begins after this call.
    pub fn run_now(&self) -> RoundEnded {
        let (request, done) = crossbeam_channel::bounded(0);
        drop(self.requests.try_send(request));
        done
    }
}
