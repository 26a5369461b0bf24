//! Follows the ledger topic, and appends to it.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result};
use parking_lot::{Condvar, Mutex, RwLock};

use super::{Entry, Event, Ledger, VERSION, Who};
use crate::app::LedgerConfig;
use crate::kafka::{Cluster, Fault, KafkaError, Producer, Read, Reader};
use crate::pipeline::Context;
use crate::record::{Delivery, Outgoing};
use crate::runtime::{Job, Priority, SourceId, now};

/// How often the topic is checked for being there, whole and the same.
const CHECK_EVERY: Duration = Duration::from_secs(2);
/// How long a wait for the follower may see no progress.
const PATIENCE: Duration = Duration::from_secs(12);
/// How long entries that the topic is known to have may fail to arrive before the ledger is called down.
const STUCK_AFTER: Duration = Duration::from_secs(5);
const WRITE_TIMEOUT: Duration = Duration::from_secs(5);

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
    source: std::sync::OnceLock<(Arc<Cluster>, String)>,
}

impl SharedLedger {
    pub fn start(context: &Arc<Context>) -> Result<Self> {
        let shared = Self::default();
        if let Some(config) = context.config.ledger.clone() {
            let (cluster, follower) = (context.cluster(&config.cluster)?.clone(), shared.clone());
            shared.0.source.get_or_init(|| (cluster.clone(), config.topic.clone()));
            context.sources.expect(&SourceId::kafka(&config.cluster, &config.topic));
            context.spawn("ledger", move |context| follower.follow(context, &cluster, &config));
        }
        Ok(shared)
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

    /// As `Ledger::note_late_parks`.
    pub fn note_late_parks(&self, id: &str, slots: &[u32]) {
        self.0.ledger.write().note_late_parks(id, slots);
    }

    /// As `Ledger::note_late_records`.
    pub fn note_late_records(&self, id: &str, origins: Vec<String>, slots: &[u32]) {
        self.0.ledger.write().note_late_records(id, origins, slots);
        self.0.version.fetch_add(1, Ordering::Release);
    }

    /// Fails once the ledger is known to be beyond trust.
    pub fn require_whole(&self) -> Result<()> {
        if let LedgerHealth::Broken(why) = self.health() { Err(anyhow::anyhow!(why)) } else { Ok(()) }
    }

    /// Changes whenever the standing of a park may have.
    pub fn version(&self) -> u64 {
        self.0.version.load(Ordering::Acquire)
    }

    /// Waits until the ledger is read to its present end. A missing topic is an empty ledger.
    pub fn sync(&self, job: &Job) -> Result<()> {
        let (cluster, topic) = self.0.source.get().context("there is no cluster, and so no ledger")?;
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
    fn folded(&self) -> i64 {
        self.0.progress.lock().1
    }

    /// For a broker that has shown less of the ledger than was already folded, which the follower may not know yet.
    fn cut_back(&self) -> anyhow::Error {
        match self.health() {
            LedgerHealth::Broken(message) => KafkaError { fault: Fault::Missing, message },
            _ => KafkaError { fault: Fault::Unreachable, message: "the ledger is shorter than it was".into() },
        }
        .into()
    }

    /// `end` is `None` where the topic was found missing.
    fn wait_for(&self, end: Option<i64>, job: &Job) -> Result<()> {
        let mut progress = self.0.progress.lock();
        let (mut seen, mut since) = (progress.1, Instant::now());
        loop {
            job.check()?;
            job.report(progress.1 as u64, end.map(|end| end as u64));
            if progress.1 != seen {
                (seen, since) = (progress.1, Instant::now());
            }
            match (&progress.0, end) {
                (LedgerHealth::Broken(why), _) => {
                    return Err(KafkaError { fault: Fault::Missing, message: why.clone() }.into());
                }
                (LedgerHealth::Down(error), _) if error.fault == Fault::Denied || since.elapsed() > PATIENCE => {
                    return Err(error.clone().into());
                }
                (LedgerHealth::Missing, None) => return Ok(()),
                (LedgerHealth::Readable, Some(end)) if progress.1 >= end => return Ok(()),
                _ if since.elapsed() > PATIENCE => {
                    return Err(
                        KafkaError { fault: Fault::Unreachable, message: "the ledger does not answer".into() }.into()
                    );
                }
                _ => drop(self.0.moved.wait_for(&mut progress, Duration::from_millis(100))),
            }
        }
    }

    fn publish(&self, health: LedgerHealth, position: i64) {
        let mut progress = self.0.progress.lock();
        if progress.0 != health {
            self.0.version.fetch_add(1, Ordering::Release);
        }
        *progress = (health, position);
        self.0.moved.notify_all();
    }

    fn follow(&self, context: &Context, cluster: &Arc<Cluster>, config: &LedgerConfig) {
        let mut follower = LedgerFollower {
            shared: self,
            cluster,
            config,
            reader: None,
            id: None,
            position: 0,
            end: 0,
            stuck_since: None,
        };
        while !context.is_stopping() {
            let health = follower.turn(context).unwrap_or_else(|health| health);
            let state = match &health {
                LedgerHealth::Broken(why) => Err(why.clone()),
                LedgerHealth::Down(error) => Err(error.to_string()),
                _ => Ok(()),
            };
            context.sources.report(&SourceId::kafka(&config.cluster, &config.topic), state);
            self.publish(health.clone(), follower.position);
            match health {
                LedgerHealth::Broken(_) => return,
                LedgerHealth::Missing | LedgerHealth::Down(_) => drop(context.rest(Duration::from_millis(500))),
                _ => {}
            }
        }
    }
}

struct LedgerFollower<'a> {
    shared: &'a SharedLedger,
    cluster: &'a Arc<Cluster>,
    config: &'a LedgerConfig,
    reader: Option<Reader>,
    id: Option<String>,
    position: i64,
    /// The end when it was first reached for: below it the fold is not whole yet.
    end: i64,
    /// Since when the topic has been known to reach past `position`.
    stuck_since: Option<Instant>,
}

impl LedgerFollower<'_> {
    fn broken(&self, what: &str) -> LedgerHealth {
        LedgerHealth::Broken(format!("the ledger `{}` {what}", self.config.topic))
    }

    fn lost(&self, how: &str) -> LedgerHealth {
        self.broken(&format!(
            "{how}, so what was replayed is no longer known; check with the other operators, then name a new `topic` \
             under [ledger] in every profile and run `parkwatch init --create-topics`"
        ))
    }

    fn health(&self) -> LedgerHealth {
        match &self.reader {
            Some(reader) if self.stuck_since.is_some_and(|since| since.elapsed() > STUCK_AFTER) => {
                LedgerHealth::Down(reader.silence())
            }
            _ if self.position >= self.end => LedgerHealth::Readable,
            _ => LedgerHealth::Loading,
        }
    }

    /// Checks the topic, and then reads it for a while.
    fn turn(&mut self, context: &Context) -> Result<LedgerHealth, LedgerHealth> {
        let topic = &self.config.topic;
        let (spans, id) = match self.cluster.spans_and_id(topic) {
            Err(error) if error.fault == Fault::Missing && self.position == 0 => {
                (self.reader, self.id) = (None, None);
                return Ok(LedgerHealth::Missing);
            }
            found => found.map_err(LedgerHealth::Down)?,
        };
        let span = spans.first().copied().ok_or(LedgerHealth::Missing)?;
        if self.position > 0 && id.is_some() && self.id.is_some() && id != self.id {
            return Err(self.lost("was deleted and made again"));
        }
        self.id = id.or(self.id.take());
        if span.start > 0 {
            return Err(self.lost(&format!("is truncated: it starts at offset {}", span.start)));
        }
        if self.reader.is_none() {
            let mut reader = Reader::open(self.cluster, topic, Priority::Ledger).map_err(LedgerHealth::Down)?;
            reader.start(0, self.position);
            (self.reader, self.end) = (Some(reader), span.end);
        }
        let started = Instant::now();
        self.stuck_since = (span.end > self.position).then(|| self.stuck_since.unwrap_or(started));
        while started.elapsed() < CHECK_EVERY && !context.is_stopping() {
            if self.health() == LedgerHealth::Readable {
                context.sources.report(&SourceId::kafka(&self.config.cluster, topic), Ok::<_, KafkaError>(()));
            }
            self.shared.publish(self.health(), self.position);
            self.read()?;
        }
        Ok(self.health())
    }

    fn read(&mut self) -> Result<(), LedgerHealth> {
        let Some(reader) = &mut self.reader else { return Ok(()) };
        let (mut entries, mut jumped) = (Vec::new(), false);
        let polled = reader.poll(Duration::from_millis(500), |read| match read {
            Read::Record(record) if self.config.skip.contains(&record.offset) => {}
            Read::Record(record) => entries.push((record.offset, Entry::decode(record.offset, record.body()))),
            Read::End { .. } => {}
            Read::Jump { .. } => jumped = true,
        });
        let position = reader.positions().get(&0).copied();
        for (offset, entry) in entries {
            let entry = entry.map_err(|why| self.broken(&format!("cannot be read: {why}")))?;
            let routine = matches!(entry.event, Event::Heartbeat | Event::Listed { .. });
            self.shared.0.ledger.write().apply(offset, entry);
            self.shared.0.version.fetch_add(u64::from(!routine), Ordering::Release);
        }
        if jumped {
            return Err(self.lost("lost entries while it was being read"));
        }
        if let Some(position) = position.filter(|position| *position != self.position) {
            (self.position, self.stuck_since) = (position, None);
        }
        polled.map(drop).map_err(LedgerHealth::Down)
    }
}

/// The person behind this process, even through `sudo`.
pub fn operator() -> Who {
    let sudo = std::env::var("SUDO_USER").ok().filter(|user| !user.is_empty());
    Who {
        user: sudo.or_else(|| whoami::username().ok()).unwrap_or_else(|| "unknown".into()),
        host: whoami::hostname().unwrap_or_else(|_| "unknown".into()),
        pid: std::process::id(),
    }
}

/// Appends the entries of one run or dismissal.
pub struct LedgerWriter {
    context: Arc<Context>,
    ledger: SharedLedger,
    id: String,
    producer: Option<Producer>,
}

impl LedgerWriter {
    pub fn new(context: &Arc<Context>, ledger: &SharedLedger, id: &str) -> Self {
        Self { context: context.clone(), ledger: ledger.clone(), id: id.to_owned(), producer: None }
    }

    /// Writes entries, and returns once they are folded. After an error any of them may still land.
    ///
    /// `held` is the holder's claim and the entry's number under it.
    pub fn write(&mut self, held: Option<(i64, Option<u64>)>, events: impl IntoIterator<Item = Event>) -> Result<()> {
        let (cluster, topic) = self.ledger.0.source.get().context("there is no cluster, and so no ledger")?;
        let producer = match self.producer.take() {
            Some(producer) => producer,
            None => {
                let producer =
                    self.context.writer().context("parkwatch is read-only")?.producer(cluster, WRITE_TIMEOUT)?;
                producer.prepare(topic);
                producer
            }
        };
        let (mut end, folded) = (0, self.ledger.folded());
        for event in events {
            let (claim, seq) = held.unzip();
            let by = held.is_none().then(operator);
            let entry = Entry { v: VERSION, at: now(), id: self.id.clone(), by, claim, seq: seq.flatten(), event };
            producer.send(
                topic,
                &Outgoing { partition: Some(0), value: Some(serde_json::to_vec(&entry)?), ..Outgoing::default() },
                0,
            );
            let delivery = std::iter::repeat_with(|| producer.poll(Duration::from_millis(100)).pop()).flatten().next();
            let (fault, why) = match delivery {
                Some((_, Delivery::Acknowledged { offset, .. })) if offset < folded => {
                    return Err(self.ledger.cut_back());
                }
                Some((_, Delivery::Acknowledged { offset, .. })) => {
                    end = offset + 1;
                    continue;
                }
                Some((_, Delivery::Rejected(why))) => (Fault::Denied, why.into()),
                Some((_, Delivery::Denied)) => (Fault::Denied, "the write was denied; check this login's ACLs".into()),
                Some((_, Delivery::InDoubt(why))) => (Fault::Unreachable, why),
                None => (Fault::Unreachable, "no answer".into()),
            };
            let message = format!("cannot write to the ledger `{topic}` on {}: {why}", cluster.config.brokers);
            return Err(KafkaError { fault, message }.into());
        }
        self.producer = Some(producer);
        self.ledger.wait_for(Some(end), &Job::default())
    }
}
