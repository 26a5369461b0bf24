//! The fold of the ledger's topic, shared by all who ask about it, and how far it can be trusted.

use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::{Condvar, RwLock};

use crate::kafka::{Cluster, Fault, KafkaError};
use crate::replay::{Entry, Event, Ledger};
use crate::runtime::prelude::*;

/// How long a wait for the follower may see no progress.
const PATIENCE: Duration = Duration::from_secs(12);

#[derive(Clone, Debug, Default, PartialEq)]
pub enum LedgerHealth {
    #[default]
    Loading,
    Readable,
    /// There is no topic, so nothing has been replayed.
    Missing,
    /// Its entries cannot be trusted. The text names the remedy.
    Broken(String),
    Down(KafkaError),
}

/// A cheap handle.
#[derive(Clone, Default)]
pub struct SharedLedger(Arc<LedgerState>);

#[derive(Default)]
struct LedgerState {
    ledger: RwLock<Ledger>,
    /// The health, and the offset below which everything is folded.
    progress: Mutex<(LedgerHealth, i64)>,
    moved: Condvar,
    version: AtomicU64,
    location: Option<(Arc<Cluster>, String)>,
}

impl SharedLedger {
    /// A ledger on this topic. It is empty until something follows the topic.
    pub(super) fn on(cluster: Arc<Cluster>, topic: String) -> Self {
        Self(Arc::new(LedgerState { location: Some((cluster, topic)), ..LedgerState::default() }))
    }

    /// Folds one entry.
    pub(super) fn apply(&self, offset: i64, entry: Entry) {
        let changes_no_park = matches!(entry.event, Event::Heartbeat | Event::Listed { .. } | Event::Skip(_));
        self.0.ledger.write().apply(offset, entry);
        self.0.version.fetch_add(u64::from(!changes_no_park), Ordering::Release);
    }

    pub fn health(&self) -> LedgerHealth {
        self.0.progress.lock().0.clone()
    }

    /// `None` while the ledger is being read for the first time, or cannot be read.
    pub fn read<T>(&self, read: impl FnOnce(Option<&Ledger>) -> T) -> T {
        let known = matches!(self.health(), LedgerHealth::Readable | LedgerHealth::Missing);
        self.last_known(|ledger| read(known.then_some(ledger)))
    }

    /// The fold so far, however the topic is doing now. `read` must not ask for the ledger again.
    pub fn last_known<T>(&self, read: impl FnOnce(&Ledger) -> T) -> T {
        read(&self.0.ledger.read())
    }

    /// Counts parks against a run that nobody holds. Only this process knows.
    pub fn note_late_parks(&self, id: &str, slots: &[u32]) {
        if let Some(run) = self.0.ledger.write().unheld_run(id) {
            run.count_late_parks(slots);
        }
    }

    /// As `note_late_parks`, for records that reached the target after their run had searched it for the last time.
    pub fn note_late_records(&self, id: &str, origins: Vec<String>, slots: &[u32]) {
        if let Some(run) = self.0.ledger.write().unheld_run(id) {
            run.count_doubled(0, origins, slots);
        }
        self.0.version.fetch_add(1, Ordering::Release);
    }

    /// Fails once the ledger is known to be beyond trust.
    pub fn require_whole(&self) -> Result<()> {
        if let LedgerHealth::Broken(why) = self.health() { Err(anyhow!(why)) } else { Ok(()) }
    }

    /// The ledger's cluster and topic.
    pub fn location(&self) -> Result<&(Arc<Cluster>, String)> {
        self.0.location.as_ref().context("there is no cluster, and so no ledger")
    }

    /// Changes whenever the standing of a park may have.
    pub fn version(&self) -> u64 {
        self.0.version.load(Ordering::Acquire)
    }

    /// Waits until the ledger is read to its present end. A missing topic is an empty ledger.
    pub fn sync(&self, job: &Job) -> Result<()> {
        let (cluster, topic) = self.location()?;
        job.stage("Reading the ledger");
        let folded = self.folded();
        match cluster.ends(topic) {
            Ok(ends) if ends.get(&0).is_some_and(|end| *end < folded) => Err(self.cut_back()),
            Ok(ends) => self.wait_for(Some(ends.get(&0).copied().unwrap_or(0)), job),
            Err(error) if error.fault == Fault::Missing => self.wait_for(None, job),
            Err(error) => Err(error.into()),
        }
    }

    /// The offset below which everything is folded.
    pub(super) fn folded(&self) -> i64 {
        self.0.progress.lock().1
    }

    /// For a broker that has shown less of the ledger than was already folded, which the follower may not know yet.
    pub(super) fn cut_back(&self) -> anyhow::Error {
        match self.health() {
            LedgerHealth::Broken(message) => KafkaError { fault: Fault::Missing, message },
            _ => KafkaError { fault: Fault::Unreachable, message: "the ledger is shorter than it was".into() },
        }
        .into()
    }

    /// `end` is `None` where the topic was found missing.
    pub(super) fn wait_for(&self, end: Option<i64>, job: &Job) -> Result<()> {
        let mut progress = self.0.progress.lock();
        let (mut seen, mut since) = (progress.1, Instant::now());
        loop {
            job.check()?;
            job.report(progress.1 as u64, end.map(|end| end as u64));
            if progress.1 != seen {
                (seen, since) = (progress.1, Instant::now());
            }
            match (&progress.0, end) {
                (LedgerHealth::Broken(why), _) => bail!(KafkaError { fault: Fault::Missing, message: why.clone() }),
                (LedgerHealth::Down(error), _) if error.fault == Fault::Denied || since.elapsed() > PATIENCE => {
                    bail!(error.clone());
                }
                (LedgerHealth::Missing, None) => return Ok(()),
                (LedgerHealth::Readable, Some(end)) if progress.1 >= end => return Ok(()),
                _ if since.elapsed() > PATIENCE => {
                    bail!(KafkaError { fault: Fault::Unreachable, message: "the ledger does not answer".into() });
                }
                _ => drop(self.0.moved.wait_for(&mut progress, Duration::from_millis(100))),
            }
        }
    }

    pub(super) fn publish(&self, health: LedgerHealth, position: i64) {
        let mut progress = self.0.progress.lock();
        if progress.0 != health {
            self.0.version.fetch_add(1, Ordering::Release);
        }
        *progress = (health, position);
        self.0.moved.notify_all();
    }
}
