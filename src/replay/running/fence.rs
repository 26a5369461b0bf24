//! Keeps a record from leaving this process once the lease that it was sent under could be over.
//!
//! A process that is running drops what it has not sent, in good time. A frozen one cannot, and would send it the moment
//! that it woke, after its successor had sent the same record. So the kernel kills it first, which also closes its sockets
//! and drops what they hold.

use crate::kafka::Producer;
use crate::record::{Delivery, Outgoing};
use crate::replay::ReplaySettings;
use crate::runtime::prelude::*;
use crate::runtime::{KillTimer, Runtime, since_boot};

/// A producer behind that fence.
pub struct FencedProducer(Arc<Fence>);

struct Fence {
    producer: Producer,
    settings: Arc<ReplaySettings>,
    /// `None` where the system has no such timer.
    timer: Option<KillTimer>,
    state: Mutex<FenceState>,
}

#[derive(Default)]
struct FenceState {
    /// When the lease of the latest send began, while the timer is armed.
    armed_for: Option<Duration>,
    outstanding: usize,
    /// Records that came too late to be handed to the producer.
    refused: Vec<usize>,
}

impl FencedProducer {
    pub fn new(context: &Arc<Runtime>, settings: Arc<ReplaySettings>, producer: Producer) -> Self {
        let timer = KillTimer::new().inspect_err(|error| log::warn!("a frozen holder could send late: {error}")).ok();
        let every = (settings.margin() / 20).min(Duration::from_millis(100));
        let shared = Arc::new(Fence { producer, settings, timer, state: Mutex::default() });
        let watched = Arc::downgrade(&shared);
        // The holder's own thread may be waiting for a broker at the time.
        context.spawn("fence", move |_| {
            while watched.upgrade().map(|shared| shared.drop_unsent_if_due()).is_some() {
                std::thread::sleep(every);
            }
        });
        Self(shared)
    }

    /// Does what a send could otherwise have to wait for.
    pub fn get_ready(&self) {
        self.0.producer.get_ready();
    }

    /// `renewed` is when the lease began, as `since_boot` counts.
    pub fn send(&self, topic: &str, record: &Outgoing, tag: usize, renewed: Duration) {
        self.get_ready();
        let (Fence { producer, settings, .. }, mut state) = (&*self.0, self.0.state.lock());
        if since_boot() >= renewed + settings.drop_unsent_after() {
            return state.refused.push(tag);
        }
        self.0.arm(&mut state, Some(renewed));
        state.outstanding += 1;
        producer.send(topic, record, tag);
    }

    /// The deliveries that have ended, waiting up to `wait` for the first.
    pub fn poll(&self, wait: Duration) -> Vec<(usize, Delivery)> {
        let (mut deliveries, mut state) = (self.0.producer.poll(wait), self.0.state.lock());
        state.outstanding = state.outstanding.saturating_sub(deliveries.len());
        if state.outstanding == 0 {
            self.0.arm(&mut state, None);
        }
        deliveries
            .extend(state.refused.drain(..).map(|tag| (tag, Delivery::InDoubt("this process stood still".into()))));
        deliveries
    }

    /// Whether every delivery has been handed out.
    pub fn is_idle(&self) -> bool {
        self.0.state.lock().outstanding == 0
    }
}

impl Fence {
    fn arm(&self, state: &mut FenceState, renewed: Option<Duration>) {
        if let Some(timer) = self.timer.as_ref().filter(|_| std::mem::replace(&mut state.armed_for, renewed) != renewed)
        {
            let set = renewed.map_or_else(|| timer.disarm(), |renewed| timer.arm(renewed + self.settings.kill_after()));
            set.unwrap_or_else(|error| log::warn!("cannot set the holder's deadline: {error}"));
        }
        state.armed_for = renewed;
    }

    fn drop_unsent_if_due(&self) {
        let mut state = self.state.lock();
        if state.armed_for.is_some_and(|renewed| since_boot() >= renewed + self.settings.drop_unsent_after()) {
            self.producer.purge();
            self.arm(&mut state, None);
        }
    }
}

impl Drop for FencedProducer {
    /// Closing a producer can take long while its broker is down, and must not be taken for a freeze.
    fn drop(&mut self) {
        self.0.producer.purge();
        self.0.arm(&mut self.0.state.lock(), None);
    }
}
