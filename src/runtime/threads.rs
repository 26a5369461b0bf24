//! Starts the workers' threads, singly, at an interval or in a pool, and tells them when to stop.

use arc_swap::ArcSwap;
use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};
use parking_lot::Condvar;

use super::prelude::*;
use super::{Budget, Permit, Sources, limits};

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

/// Never carries a message: it closes when the round that was asked for has ended.
pub type RoundEnded = Receiver<()>;

/// A worker that takes a reading at an interval, and at once when asked.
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

/// How long a call waits for a free thread before another is started.
const PATIENCE: Duration = Duration::from_millis(10);
/// Threads take calls in turn, so none would ever be idle for long. Each ends at this age instead.
const LIFETIME: Duration = Duration::from_secs(3);

type Call = Box<dyn FnOnce() + Send>;

/// Threads for calls that block. One serves them all while they are quick, and each that is stuck keeps its own.
#[derive(Clone)]
pub struct ThreadPool {
    runtime: Arc<Runtime>,
    name: &'static str,
    calls: Sender<Call>,
    queue: Receiver<Call>,
}

impl ThreadPool {
    pub fn new(runtime: &Arc<Runtime>, name: &'static str) -> Self {
        let (calls, queue) = crossbeam_channel::bounded(0);
        Self { runtime: runtime.clone(), name, calls, queue }
    }

    /// Returns once a thread has taken the call. If none can be had, it makes the call itself.
    pub fn run(&self, call: impl FnOnce() + Send + 'static) {
        let Err(untaken) = self.calls.send_timeout(Box::new(call), PATIENCE) else { return };
        let (queue, end) = (self.queue.clone(), Instant::now() + LIFETIME);
        self.runtime.spawn(self.name, move |_| {
            while let Some(Ok(call)) = (Instant::now() < end).then(|| queue.recv_deadline(end)) {
                call();
            }
        });
        if let Err(untaken) = self.calls.send_timeout(untaken.into_inner(), Duration::from_secs(1)) {
            untaken.into_inner()();
        }
    }

    /// As `run` for each. One thread takes them in a row, which spares a switch of threads for every call.
    pub fn run_all(&self, calls: impl IntoIterator<Item = impl FnOnce() + Send + 'static>) {
        let (add, queue) = crossbeam_channel::unbounded();
        calls.into_iter().for_each(|call| drop(add.send(call)));
        while !queue.is_empty() {
            let ((working, done), own) = (crossbeam_channel::bounded::<()>(0), queue.clone());
            self.run(move || {
                own.try_iter().for_each(|call| call());
                drop(working);
            });
            let mut left = usize::MAX;
            while (1..left).contains(&queue.len()) {
                left = queue.len();
                done.recv_timeout(PATIENCE).unwrap_or_default();
            }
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
        for stuck in vec![stuck; 100] {
            pool.run(move || stuck.iter().for_each(drop));
        }
        let (answer, answered) = crossbeam_channel::bounded(1);
        pool.run(move || answer.send(std::thread::current().id()).unwrap());
        assert_ne!(answered.recv().unwrap(), std::thread::current().id());
        drop(release);
    }

    #[test]
    fn a_stuck_call_does_not_hold_up_the_rest_of_its_batch() {
        let pool = ThreadPool::new(&Arc::new(Runtime::new(None, true).unwrap()), "test");
        let ((release, stuck), (answer, answered)) =
            (crossbeam_channel::bounded::<()>(0), crossbeam_channel::unbounded());
        let call = |number: u32| {
            let (stuck, answer) = (stuck.clone(), answer.clone());
            move || if number.is_multiple_of(50) { stuck.iter().for_each(drop) } else { answer.send(number).unwrap() }
        };
        pool.run_all((0..200).map(call));
        assert_eq!(answered.iter().take(196).unique().count(), 196);
        drop(release);
    }
}
