//! One operator's process: a `SkipWorld` over the simulated cluster, which yields at every call.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::task::Poll;
use std::time::Duration;

use parkwatch::record::{Delivery, Position};
use parkwatch::replay::ledger::{Skip, SkipEvent, SkipIntent};
use parkwatch::replay::skip::{GroupLook, ProvenEnd, SkipWorld, carry_out};
use parkwatch::replay::{ClusterName, Entry, Event, HookKind, ReplaySettings, SendError, VERSION};

use super::cluster::{Cluster, PILL, Request};

const LATENCY: Duration = Duration::from_millis(40);
const HOOK_TIMEOUT: Duration = Duration::from_secs(30);

/// What the scheduler shares with a process.
#[derive(Default)]
pub struct Control {
    pub wake: Cell<Duration>,
    pub leaving: Cell<bool>,
    /// Whether a park or a commit is on its way out, which is the worst moment for a fault.
    pub writing: Cell<bool>,
}

pub struct Operator {
    pub cluster: Rc<RefCell<Cluster>>,
    pub control: Rc<Control>,
    pub has_hooks: bool,
    pub id: String,
}

fn lost<T>() -> Result<T, SendError> {
    Err(SendError::Passing("no answer".into()))
}

impl Operator {
    /// What `parkwatch skip --offset PILL` does.
    pub async fn run(mut self, token: u64) {
        let ledger = self.cluster.borrow().ledger.clone();
        if let Some(skip) = ledger.skips.all().iter().find(|skip| !skip.is_over()) {
            self.id = skip.id.clone();
        } else {
            self.wait(LATENCY).await;
            if self.cluster.borrow().commit != PILL {
                return;
            }
            let intent = Box::new(SkipIntent {
                cluster: ClusterName { name: "main".into(), id: None },
                group: "shop".into(),
                topic: "orders".into(),
                topic_id: None,
                commit: Some(PILL),
                record: Position { partition: 0, offset: PILL, timestamp: 0 },
                digest: String::new(),
                aborted: false,
                dlq: crate::fixtures::dlq("orders-dlt"),
                dlq_topic_id: None,
                dlq_partition: 0,
                earlier_park: ledger.skips.all().iter().rev().find_map(|skip| skip.park.clone()),
                hooks: self.has_hooks,
            });
            let reading = self.cluster.borrow_mut().up_to(Duration::from_secs(20));
            self.wait(reading).await;
            let planned = SkipEvent::Planned { intent, note: String::new(), seen: ledger.next_offset() };
            while self.append(None, planned.clone()).await.is_err() {}
        }
        drop(carry_out(&mut self, &ReplaySettings::default(), Duration::from_secs(40), token).await);
    }

    async fn wait(&self, time: Duration) {
        self.control.wake.set(self.now() + time);
        let mut yielded = false;
        std::future::poll_fn(|_| if std::mem::replace(&mut yielded, true) { Poll::Ready(()) } else { Poll::Pending })
            .await;
    }

    /// The answer is of a moment before it arrives.
    async fn read<T>(&self, read: impl FnOnce(&Cluster) -> T) -> Result<T, SendError> {
        self.wait(LATENCY).await;
        let answer = read(&self.cluster.borrow());
        self.wait(LATENCY).await;
        if self.cluster.borrow_mut().rng.u8(..4) == 0 && self.cluster.borrow_mut().fails() {
            lost()
        } else {
            Ok(answer)
        }
    }

    /// Whether the broker took it. `None` if no answer came, or the fence dropped it.
    async fn write(&self, request: Request, renewed: Duration) -> Option<bool> {
        let (settings, is_park) = (ReplaySettings::default(), matches!(request, Request::Park(_)));
        self.control.writing.set(true);
        self.wait(LATENCY).await;
        let left = (renewed + settings.drop_unsent_after()).checked_sub(self.now());
        let (answer, time) = {
            let cluster = &mut *self.cluster.borrow_mut();
            let timeout = settings.delivery_timeout().min(left.unwrap_or(Duration::MAX));
            let is_hidden = is_park && cluster.visible_end() < cluster.parks.len() as i64;
            match () {
                () if left.is_none() && cluster.has_fence => (None, LATENCY),
                () if is_hidden || cluster.fails() || cluster.fails() => {
                    cluster.land_late(timeout + settings.margin().mul_f64(0.9), request);
                    (None, timeout)
                }
                () => (Some(cluster.land(request, true)), LATENCY),
            }
        };
        self.wait(time).await;
        self.control.writing.set(false);
        answer
    }
}

impl SkipWorld for Operator {
    fn now(&self) -> Duration {
        self.cluster.borrow().now
    }

    fn is_leaving(&self) -> bool {
        self.control.leaving.get()
    }

    fn is_proxied(&self) -> bool {
        false
    }

    fn skip(&self) -> Option<Skip> {
        self.cluster.borrow().ledger.skips.get(&self.id).cloned()
    }

    fn status(&mut self, _: String) {}

    fn say(&mut self, _: String) {}

    fn hook_timeout(&self, _: HookKind) -> Option<Duration> {
        self.has_hooks.then_some(HOOK_TIMEOUT)
    }

    async fn run_hook(&mut self, hook: HookKind) -> (bool, String) {
        let (ok, time) = {
            let cluster = &mut *self.cluster.borrow_mut();
            let ok = !cluster.fails();
            match hook {
                // One that fails may have done its work.
                _ if !ok && cluster.rng.bool() => {}
                HookKind::Start => cluster.start_consumer(),
                HookKind::Stop => cluster.running = None,
            }
            (ok, cluster.up_to(HOOK_TIMEOUT))
        };
        self.wait(time).await;
        (ok, String::new())
    }

    async fn sleep(&mut self, time: Duration) {
        self.wait(time).await;
    }

    async fn append(&mut self, held: Option<(i64, u64)>, event: SkipEvent) -> Result<(), SendError> {
        let ((claim, seq), id) = (held.unzip(), self.id.clone());
        let entry =
            Request::Entry(Box::new(Entry { v: VERSION, at: 0, id, by: None, claim, seq, event: Event::Skip(event) }));
        self.wait(LATENCY).await;
        if self.cluster.borrow_mut().fails() {
            self.cluster.borrow_mut().land_late(Duration::from_secs(30), entry);
            self.wait(Duration::from_secs(2)).await;
            return lost();
        }
        self.cluster.borrow_mut().land(entry, true);
        self.wait(LATENCY).await;
        Ok(())
    }

    async fn look(&mut self) -> Result<GroupLook, SendError> {
        self.read(|cluster| GroupLook { members: Some(cluster.members()), commits: [(0, cluster.commit)].into() }).await
    }

    async fn load_record(&mut self) -> Result<(), SendError> {
        self.read(|_| ()).await
    }

    async fn park_end(&mut self) -> Result<i64, SendError> {
        self.read(Cluster::visible_end).await
    }

    async fn proven_end(&mut self) -> Result<Option<ProvenEnd>, SendError> {
        let proof = |cluster: &Cluster| {
            let end = cluster.visible_end();
            (end == cluster.parks.len() as i64 || !cluster.has_proofs).then_some(ProvenEnd { end, is_trusted: true })
        };
        self.read(proof).await
    }

    async fn find_park(&mut self, skip: &str, from: i64, until: i64) -> Result<Option<i64>, SendError> {
        self.read(|cluster| (from..until.min(cluster.visible_end())).find(|at| cluster.parks[*at as usize].0 == skip))
            .await
    }

    async fn send_park(&mut self, renewed: Duration) -> Delivery {
        let answer = self.write(Request::Park(self.id.clone()), renewed).await;
        match self.cluster.borrow().parks.iter().rposition(|(skip, _)| *skip == self.id).filter(|_| answer.is_some()) {
            Some(offset) => Delivery::Acknowledged { partition: 0, offset: offset as i64 },
            None => Delivery::InDoubt("no answer".into()),
        }
    }

    async fn move_commit(&mut self, renewed: Duration) -> Result<bool, SendError> {
        let commit = self.skip().unwrap().intent.new_commit();
        self.write(Request::Commit(commit), renewed).await.map_or_else(lost, Ok)
    }
}
