//! One operator's process: a `World` over the simulated cluster, which yields at every call.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::task::Poll;
use std::time::Duration;

use super::cluster::{Cluster, Request, Sent};
use crate::formats::{Delivery, Outgoing};
use crate::ledger::tests::identity;
use crate::ledger::{Cursor, Ends, Entry, Event, HookKind, Ledger, Run, VERSION};
use crate::replay::{Arrival, Item, Place, ReplaySettings, Sight, Sighting, Survey, Trouble, Worker, World};

const LATENCY: Duration = Duration::from_millis(40);

/// What the scheduler shares with a process.
#[derive(Default)]
pub struct Control {
    pub wake: Cell<Duration>,
    pub leaving: Cell<bool>,
    pub sending: Cell<bool>,
    /// The events that this process sent late.
    pub late: RefCell<Vec<u32>>,
}

pub struct Process {
    cluster: Rc<RefCell<Cluster>>,
    control: Rc<Control>,
    settings: ReplaySettings,
    pub id: String,
    /// Its own fold, which lags the topic.
    pub ledger: Ledger,
    /// Each send's tag, request, the time of its answer, and whether the answer comes.
    sends: Vec<(usize, u64, Duration, bool)>,
    read: Ends,
    /// Without fencing, the holder that this process goes on believing in.
    own: Option<crate::ledger::Holder>,
}

impl Process {
    pub fn new(cluster: &Rc<RefCell<Cluster>>, control: &Rc<Control>, settings: &ReplaySettings) -> Self {
        let (cluster, control, settings) = (cluster.clone(), control.clone(), settings.clone());
        Self {
            cluster,
            control,
            settings,
            id: String::new(),
            ledger: Ledger::default(),
            sends: Vec::new(),
            read: Ends::default(),
            own: None,
        }
    }

    pub fn catch_up(&mut self) {
        for (offset, entry) in (0..).zip(&self.cluster.borrow().ledger).skip(self.ledger.next_offset() as usize) {
            self.ledger.apply(offset, entry.clone());
        }
    }

    async fn wait(&self, time: Duration) {
        self.control.wake.set(self.now() + time);
        let mut yielded = false;
        std::future::poll_fn(|_| if std::mem::replace(&mut yielded, true) { Poll::Ready(()) } else { Poll::Pending })
            .await;
    }

    /// A round trip that may fail.
    async fn call(&mut self) -> Result<(), Trouble> {
        let latency = self.cluster.borrow_mut().up_to(LATENCY);
        self.wait(latency).await;
        if self.cluster.borrow_mut().rng.bool() {
            self.catch_up();
        }
        if self.cluster.borrow_mut().is_unlucky() { Err(Trouble::Passing("no answer".into())) } else { Ok(()) }
    }

    /// The slot and the event of each record of the source.
    fn source(&self) -> Vec<(Option<u32>, u32)> {
        let run = self.ledger.run(&self.id).unwrap();
        match run.plan.backfill {
            Some(_) => (0..run.plan.records as u32).map(|event| (None, event)).collect(),
            None => (0..).zip(&run.slots).map(|(slot, listed)| (Some(slot), listed.park.offset as u32)).collect(),
        }
    }
}

impl World for Process {
    fn now(&self) -> Duration {
        self.cluster.borrow().now
    }

    fn is_leaving(&self) -> bool {
        self.control.leaving.get()
    }

    fn run<T>(&self, read: impl FnOnce(&Run) -> T) -> Option<T> {
        let run = self.ledger.run(&self.id)?;
        match &self.own {
            Some(own) if run.holder.is_some() => Some(read(&Run { holder: Some(own.clone()), ..run.clone() })),
            _ => Some(read(run)),
        }
    }

    fn status(&mut self, _: Option<String>) {}

    async fn sleep(&mut self, time: Duration) {
        self.wait(time.max(LATENCY * 5)).await;
        self.catch_up();
    }

    async fn append(&mut self, held: Option<(i64, u64)>, event: Event) -> Result<(), Trouble> {
        let (claim, seq) = held.unzip();
        if !self.cluster.borrow().fencing && self.own.is_none() && held.is_some() {
            self.own = self.run(|run| run.holder.clone()).flatten();
        }
        let request =
            Request::Entry(Box::new(Entry { v: VERSION, at: 0, id: self.id.clone(), by: None, claim, seq, event }));
        let (lost, latency) = {
            let mut cluster = self.cluster.borrow_mut();
            let lost = cluster.is_unlucky();
            // An entry that was given up for lost may land at any later time.
            let most = if lost { self.settings.lease.mul_f64(cluster.rng.f64().powi(4) * 2.0) } else { LATENCY };
            let delay = cluster.up_to(most);
            if !lost || cluster.rng.bool() {
                cluster.post(delay, request);
            }
            (lost, if lost { LATENCY } else { delay })
        };
        self.wait(latency).await;
        if lost {
            return Err(Trouble::Passing("no acknowledgement".into()));
        }
        self.catch_up();
        Ok(())
    }

    async fn load(&mut self, from: &Cursor, to: Option<&Cursor>, most: usize) -> Result<Vec<Item>, Trouble> {
        self.call().await?;
        let item = |(after, (slot, event)): (u32, (Option<u32>, u32))| {
            let load = Ok((0, Outgoing { value: Some(event.to_be_bytes().into()), ..Outgoing::default() }));
            Item {
                slot,
                origin: event.to_string(),
                after: Cursor::Slot(after),
                identity: identity(event),
                partial: false,
                load,
            }
        };
        Ok((1..)
            .zip(self.source())
            .take(to.map_or(usize::MAX, Cursor::slot))
            .skip(from.slot())
            .take(most)
            .map(item)
            .collect())
    }

    async fn survey(&mut self) -> Result<Survey, Trouble> {
        self.call().await?;
        Ok(Survey { ends: self.cluster.borrow().ends(), ..Survey::default() })
    }

    async fn is_replicated(&mut self) -> Result<bool, Trouble> {
        self.call().await?;
        Ok(self.cluster.borrow().replicated)
    }

    async fn send(&mut self, tag: usize, _: usize, record: &Outgoing) {
        let checked = self.now();
        self.control.sending.set(true);
        self.wait(Duration::ZERO).await;
        self.control.sending.set(false);
        let event = u32::from_be_bytes(record.value.clone().unwrap().try_into().unwrap());
        let mut cluster = self.cluster.borrow_mut();
        let (lost, timeout) = (cluster.deaf || cluster.is_unlucky(), self.settings.delivery_timeout());
        // A send that timed out may still land, for a little longer.
        // Behind a stalled replica it shows later still.
        let latest = if cluster.replicated { self.settings.replica_lag } else { timeout + self.settings.margin() / 2 };
        let delay = cluster.up_to(if lost { latest } else { LATENCY });
        let sent = Sent { run: self.id.clone(), event, late: cluster.now - checked > self.settings.margin() / 2 };
        self.control.late.borrow_mut().extend(sent.late.then_some(event));
        let request =
            if !lost || (!cluster.deaf && cluster.rng.bool()) { cluster.post(delay, Request::Record(sent)) } else { 0 };
        self.sends.push((tag, request, cluster.now + if lost { timeout } else { delay }, !lost));
    }

    async fn deliveries(&mut self, wait: Duration) -> Vec<(usize, Delivery)> {
        self.wait(wait * 10).await;
        let cluster = self.cluster.borrow();
        let delivery = |(tag, request, _, answered): (usize, u64, Duration, bool)| match cluster.landed.get(&request) {
            Some(&(partition, offset)) if answered => (tag, Delivery::Acknowledged { partition, offset }),
            _ => (tag, Delivery::InDoubt("timed out".into())),
        };
        self.sends.extract_if(.., |send| send.2 <= cluster.now).map(delivery).collect()
    }

    async fn arrivals(&mut self, from: &Ends, until: &Ends, take: &mut dyn FnMut(Arrival)) -> Result<bool, Trouble> {
        self.call().await?;
        let source = self.source();
        for (partition, log) in (0..).zip(&self.cluster.borrow().raw) {
            for offset in from.at("raw", partition)..until.at("raw", partition) {
                let Sent { run, event, .. } = &log[offset as usize];
                let slot = source.iter().find(|(_, listed)| listed == event).and_then(|(slot, _)| *slot);
                if *run == self.id {
                    let place = Place { target: 0, partition, offset };
                    take(Arrival {
                        slot,
                        origin: event.to_string(),
                        identity: identity(*event),
                        partial: false,
                        place,
                    });
                }
            }
        }
        Ok(true)
    }

    async fn commits(&mut self) -> Result<Ends, Trouble> {
        self.call().await?;
        Ok(Ends([("raw".to_owned(), self.cluster.borrow().commits.map(|commit| commit as i64).into())].into()))
    }

    async fn watch(&mut self, from: Option<&Ends>, take: &mut dyn FnMut(Sighting)) -> Result<Ends, Trouble> {
        self.call().await?;
        self.read = from.unwrap_or(&self.read).clone();
        let mut cluster = self.cluster.borrow_mut();
        let [few, fewer] = [8, 4].map(|most| cluster.rng.usize(..most));
        let enriched = ("enriched", &cluster.enriched, Sight::Enriched { valueless: false }, few);
        for (topic, log, sight, most) in [enriched, ("dlq", &cluster.reparks, Sight::Park, fewer)] {
            for (offset, event) in (0..).zip(log).skip(self.read.at(topic, 0) as usize).take(most) {
                take(Sighting::Event { topic, partition: 0, offset, identity: identity(*event), sight });
                self.read.raise(topic, 0, offset + 1);
            }
        }
        Ok(self.read.clone())
    }

    async fn hook(&mut self, _: HookKind) -> Option<(bool, String)> {
        None
    }

    async fn worker(&mut self) -> Worker {
        Worker::default()
    }

    async fn describe_stuck(&mut self) -> String {
        String::new()
    }

    async fn canary(&mut self, _: Option<&[Item]>) {}
}
