//! One operator's process: a `World` over the simulated cluster, which yields at every call.

use std::cell::{Cell, RefCell};
use std::collections::HashSet;
use std::rc::Rc;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use super::cluster::{SimCluster, SimRequest};
use super::consumers::{Sent, SimKind, SimOutput};
use crate::fixtures::identity;
use parkwatch::edit::EditSpec;
use parkwatch::record::{Delivery, Identity, Outgoing};
use parkwatch::replay::sender::TargetOffset;
use parkwatch::replay::{
    Arrival, Cursor, Ends, Entry, Event, Fingerprint, HookKind, Ledger, LogEnds, OriginHint, OutputEvent, OutputRecord,
    Plan, RecordState, ReplaySettings, Run, SendError, SourceItem, TopicEndsAndIds, VERSION, World,
};
use parkwatch::vendors::lago::ProcessorWorld;
use parkwatch::vendors::posthog::staging::{WorkerStatus, WorkerWorld};

const LATENCY: Duration = Duration::from_millis(40);

/// The simulated edit, which adds a number to an event's name.
pub fn edit_by(shift: u32) -> EditSpec {
    EditSpec::of_program(format!(".name += {shift}"))
}

fn shift_of(edit: &EditSpec) -> u32 {
    edit.program.as_ref().unwrap().strip_prefix(".name += ").unwrap().parse().unwrap()
}

fn value_of(event: u32, name: u32) -> Vec<u8> {
    [event, name].map(u32::to_be_bytes).concat()
}

/// What the scheduler shares with a process.
#[derive(Default)]
pub struct Control {
    pub wake: Cell<Duration>,
    pub leaving: Cell<bool>,
    pub sending: Cell<bool>,
    /// Whether the kernel has killed it for being frozen with a record in flight.
    pub killed: Cell<bool>,
    /// The events that this process sent late.
    pub late: RefCell<Vec<u32>>,
}

pub struct Process {
    cluster: Rc<RefCell<SimCluster>>,
    control: Rc<Control>,
    settings: ReplaySettings,
    pub id: String,
    /// Its own fold, which lags the topic.
    pub ledger: Ledger,
    /// Each send's tag, request, the time of its answer, and whether the answer comes.
    sends: Vec<(usize, u64, Duration, bool)>,
    read: Ends,
    /// Without fencing, the holder that this process goes on believing in.
    own: Option<parkwatch::replay::Claim>,
}

impl Process {
    pub fn new(cluster: &Rc<RefCell<SimCluster>>, control: &Rc<Control>, settings: &ReplaySettings) -> Self {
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
    async fn call(&mut self) -> Result<(), SendError> {
        let latency = self.cluster.borrow_mut().up_to(LATENCY);
        self.wait(latency).await;
        if self.cluster.borrow_mut().rng.bool() {
            self.catch_up();
        }
        if self.cluster.borrow_mut().is_unlucky() { Err(SendError::Passing("no answer".into())) } else { Ok(()) }
    }

    /// The slot and the event of each record of the source.
    fn source(&self) -> Vec<(Option<u32>, u32)> {
        let run = self.ledger.run(&self.id).unwrap();
        match run.plan.backfill {
            Some(_) => (0..run.plan.records as u32).map(|event| (None, event)).collect(),
            None => run.slots.sent().map(|slot| (Some(slot.place), slot.park.offset as u32)).collect(),
        }
    }

    fn slot_of(&self, event: u32) -> Option<u32> {
        self.source().into_iter().find(|(_, listed)| *listed == event).and_then(|(slot, _)| slot)
    }

    fn kind(&self) -> SimKind {
        self.cluster.borrow().consumers.kind
    }

    fn output(
        &self,
        topic: &str,
        SimOutput { sent, group, origin: (partition, offset), .. }: &SimOutput,
    ) -> Option<OutputRecord> {
        let identity = identity(sent.name);
        let hint = match (topic, self.kind()) {
            ("enriched", _) => return Some(OutputRecord::Full { identity, valueless: false }),
            ("expanded", _) => return Some(OutputRecord::Partial { identity, valueless: false }),
            (_, SimKind::Groups { keep_headers: true }) => {
                OriginHint::Headers((self.slot_of(sent.event).filter(|_| sent.run == self.id)?, identity))
            }
            (_, SimKind::Groups { .. }) => {
                OriginHint::Origin(TargetOffset { target: 0, partition: *partition, offset: *offset })
            }
            _ => return Some(OutputRecord::EventParked(identity)),
        };
        Some(OutputRecord::Failure { hint, follower: *group, may_differ: false })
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
            Some(own) if run.holder.is_some() => {
                let mut believed = run.clone();
                believed.holder = Some(own.clone());
                Some(read(&believed))
            }
            _ => Some(read(run)),
        }
    }

    fn plan(&self) -> Option<Arc<Plan>> {
        Some(self.ledger.run(&self.id)?.plan.clone())
    }

    fn status(&mut self, _: Option<String>) {}

    async fn sleep(&mut self, time: Duration) {
        self.wait(time.max(LATENCY * 5)).await;
        self.catch_up();
    }

    async fn append(&mut self, held: Option<(i64, u64)>, event: Event) -> Result<(), SendError> {
        let (claim, seq) = held.unzip();
        if !self.cluster.borrow().fencing && self.own.is_none() && held.is_some() {
            self.own = self.run(|run| run.holder.clone()).flatten();
        }
        let request =
            SimRequest::Entry(Box::new(Entry { v: VERSION, at: 0, id: self.id.clone(), by: None, claim, seq, event }));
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
            return Err(SendError::Passing("no acknowledgement".into()));
        }
        self.catch_up();
        Ok(())
    }

    async fn load(&mut self, from: &Cursor, to: Option<&Cursor>, most: usize) -> Result<Vec<SourceItem>, SendError> {
        self.call().await?;
        let item = |(after, (slot, event)): (u32, (Option<u32>, u32))| {
            let run = self.ledger.run(&self.id).unwrap();
            let name = event + run.plan.edit.as_ref().map_or(0, shift_of);
            let load = Ok((0, Outgoing { value: Some(value_of(event, name)), ..Outgoing::default() }.into()));
            SourceItem {
                slot,
                origin: event.to_string(),
                after: Cursor::Slot(after),
                identity: slot.and_then(|slot| run.slots.edit_of(slot)?.becomes).unwrap_or(identity(event)),
                partial: matches!(self.kind(), SimKind::Partial { .. }),
                came_at: None,
                load,
            }
        };
        Ok((1..)
            .zip(self.source())
            .take(to.map_or(u32::MAX, Cursor::slot) as usize)
            .skip(from.slot() as usize)
            .take(most)
            .map(item)
            .collect())
    }

    async fn recheck(&mut self, _: &mut [SourceItem], _: &Ends) -> Result<bool, SendError> {
        self.call().await.map(|()| false)
    }

    async fn topic_ends(&mut self) -> Result<TopicEndsAndIds, SendError> {
        self.call().await?;
        Ok(TopicEndsAndIds { ends: self.cluster.borrow().ends(), ..TopicEndsAndIds::default() })
    }

    async fn log_ends(&mut self) -> Result<Option<LogEnds>, SendError> {
        self.call().await?;
        let cluster = self.cluster.borrow();
        let hides_records =
            cluster.raw.iter().enumerate().any(|(partition, log)| log.len() > cluster.watermark(partition));
        Ok((!hides_records || !cluster.proofs).then(|| LogEnds { ends: cluster.ends(), is_trusted: cluster.proofs }))
    }

    async fn members(&mut self, _: &str) -> Option<usize> {
        self.call().await.ok().map(|()| 1)
    }

    async fn send(&mut self, tag: usize, _: usize, record: &Outgoing, renewed: Duration) {
        self.control.sending.set(true);
        self.wait(Duration::ZERO).await;
        self.control.sending.set(false);
        let [event, name] = [0, 1].map(|at| u32::from_be_bytes(record.value.as_ref().unwrap().as_chunks().0[at]));
        if self.cluster.borrow().kills_frozen && self.now() >= renewed + self.settings.kill_after() {
            self.control.killed.set(true);
            return std::future::pending().await;
        }
        let mut cluster = self.cluster.borrow_mut();
        let (lost, timeout) = (cluster.deaf || cluster.is_unlucky(), self.settings.delivery_timeout());
        // A send that timed out may still land, for a little longer.
        let left = (renewed + self.settings.drop_unsent_after()).saturating_sub(cluster.now).min(timeout);
        let delay = cluster.up_to(if lost { left + self.settings.margin() / 8 } else { LATENCY });
        let sent = Sent {
            run: self.id.clone(),
            event,
            name,
            late: cluster.now >= renewed + self.settings.kill_after(),
            harmless: record.key.is_some(),
        };
        self.control.late.borrow_mut().extend(sent.late.then_some(event));
        let request = if !lost || (!cluster.deaf && cluster.rng.bool()) {
            cluster.post(delay, SimRequest::Record(sent))
        } else {
            0
        };
        self.sends.push((tag, request, cluster.now + if lost { timeout } else { delay }, !lost));
    }

    async fn deliveries(&mut self, wait: Duration) -> Vec<(usize, Delivery)> {
        self.wait(wait * 10).await;
        let cluster = self.cluster.borrow();
        let delivery = |(tag, request, _, answered): (usize, u64, Duration, bool)| match cluster.landed.get(&request) {
            Some(&(partition, offset)) if answered && (offset as usize) < cluster.watermark(partition as usize) => {
                (tag, Delivery::Acknowledged { partition, offset })
            }
            _ => (tag, Delivery::InDoubt("timed out".into())),
        };
        self.sends.extract_if(.., |send| send.2 <= cluster.now).map(delivery).collect()
    }

    async fn arrivals(&mut self, from: &Ends, until: &Ends, take: &mut dyn FnMut(Arrival)) -> Result<bool, SendError> {
        self.call().await?;
        for (partition, log) in (0..).zip(&self.cluster.borrow().raw) {
            for offset in from.at("raw", partition)..until.at("raw", partition) {
                let Sent { run, event, name, .. } = &log[offset as usize];
                if *run == self.id {
                    let place = TargetOffset { target: 0, partition, offset };
                    take(Arrival {
                        slot: self.slot_of(*event),
                        origin: event.to_string(),
                        identity: identity(*name),
                        partial: matches!(self.kind(), SimKind::Partial { .. }),
                        bytes: Fingerprint::of(None, Some(&value_of(*event, *name))),
                        place,
                        is_retry: false,
                    });
                }
            }
        }
        Ok(true)
    }

    async fn commits(&mut self) -> Result<Vec<Ends>, SendError> {
        self.call().await?;
        let cluster = self.cluster.borrow();
        let groups = (0..).zip(&cluster.consumers.groups).map(|(number, group)| {
            let on_target = ("raw".to_owned(), group.commits.map(|commit| commit as i64).into());
            Ends([on_target, (format!("retry-{number}"), vec![group.retry_commit as i64])].into())
        });
        Ok(groups.collect())
    }

    async fn watch(&mut self, from: Option<&Ends>, take: &mut dyn FnMut(OutputEvent)) -> Result<Ends, SendError> {
        self.call().await?;
        let mut read = from.unwrap_or(&self.read).clone();
        let mut rng = self.cluster.borrow_mut().rng.fork();
        for (topic, log) in self.cluster.borrow().consumers.topics() {
            for (offset, written) in (0..).zip(log).skip(read.at(topic, 0) as usize).take(rng.usize(..6)) {
                self.output(topic, written)
                    .into_iter()
                    .for_each(|output| take(OutputEvent::Record { topic, partition: 0, offset, output }));
                read.raise(topic, 0, offset + 1);
            }
        }
        self.read = read.clone();
        Ok(read)
    }
}

impl ProcessorWorld for Process {
    async fn make_harmless(&mut self, item: &mut SourceItem) -> Result<bool, SendError> {
        self.call().await?;
        item.load.iter_mut().for_each(|(_, record)| Arc::make_mut(record).key = Some(b"harmless".into()));
        Ok(true)
    }

    /// The simulated consumer parks whatever it fails on.
    async fn may_have_dropped(&mut self, _: &[Arrival]) -> Result<HashSet<Identity>, SendError> {
        Ok(HashSet::new())
    }

    async fn canary(&mut self, _: Option<&[SourceItem]>) {}
}

impl WorkerWorld for Process {
    async fn hook(&mut self, hook: HookKind) -> Option<(bool, String)> {
        self.cluster.borrow_mut().running_hooks += 1;
        let ok = self.call().await.is_ok();
        self.cluster.borrow_mut().running_hooks -= 1;
        let worker_runs = &mut self.cluster.borrow_mut().consumers.worker_runs;
        *worker_runs = if ok { hook == HookKind::Start } else { *worker_runs };
        Some((ok, String::new()))
    }

    async fn worker(&mut self) -> WorkerStatus {
        WorkerStatus { on_staging: Some(self.cluster.borrow().consumers.worker_runs), ..WorkerStatus::default() }
    }

    async fn worker_would_repeat(&mut self) -> Result<Option<String>, SendError> {
        self.call().await?;
        self.catch_up();
        let cluster = self.cluster.borrow();
        let unread =
            cluster.raw.iter().zip(cluster.consumers.groups[0].commits).flat_map(|(log, commit)| &log[commit..]);
        let was_consumed = |sent: &Sent| {
            let slots = self.ledger.run(&sent.run).into_iter().flat_map(|run| run.slots.iter());
            !sent.late
                && slots.into_iter().any(|it| it.identity == identity(sent.event) && it.state == RecordState::Consumed)
        };
        Ok(unread.into_iter().any(was_consumed).then(|| "lost its offsets".into()))
    }

    async fn describe_stuck(&mut self) -> String {
        String::new()
    }
}
