//! Keeps the park index up to date, publishes its summary, and answers requests about it.

mod compaction;
mod read;
mod requests;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use arc_swap::ArcSwap;
use parking_lot::{Mutex, RwLock};

use super::{Decoded, Index, ParkSettings, ParkState, Standings, Summary};
use crate::kafka::KafkaError;
use crate::pipeline::{Context, PipelineId};
use crate::record::Millis;
use crate::runtime::{Job, Runtime, now};

/// One pipeline's part of the snapshot.
#[derive(Clone, Debug)]
pub struct PipelineParks {
    pub summary: Summary,
    /// Whether the topic has been read to its end once. Until then every count is too low.
    pub loaded: bool,
    /// The offsets that retention deleted before they could be read.
    pub missed: u64,
    /// Why the topic cannot be read now. The summary is then as it last was.
    pub error: Option<String>,
    /// When the topic last answered.
    pub read_at: Option<Millis>,
}

impl PipelineParks {
    /// Whether its figures can be taken for the present truth.
    pub fn is_current(&self) -> bool {
        self.loaded && self.error.is_none()
    }
}

/// How the reader of one pipeline is doing.
#[derive(Clone, Default)]
struct ReaderStatus {
    /// Someone who needs fresh end offsets raises `asked`, and waits for `answered` to reach it.
    asked: u64,
    answered: u64,
    error: Option<KafkaError>,
    read_at: Option<Millis>,
    /// Whether the next check counts the parks past the limit again, if the ledger has changed since.
    recount: bool,
    loaded: bool,
    retention_asked: bool,
    missed: u64,
}

/// Says what has become of each park. The ledger does.
pub trait StandingsSource: Send + Sync {
    /// Changes whenever the state of a park may have.
    fn version(&self) -> u64;

    /// Lends the states as they are now. Whoever needs the index too takes it inside `work`.
    fn lend(&self, work: &mut dyn FnMut(&dyn Standings));

    /// Waits until the states are up to date. A failure only leaves them unknown, and shows among the sources.
    fn catch_up(&self, job: &Job);
}

/// A cheap handle.
#[derive(Clone)]
pub struct Parks(Arc<ParksState>);

struct ParksState {
    pub context: Arc<Context>,
    ledger: Arc<dyn StandingsSource>,
    expiring_within: Duration,
    /// Whoever holds both takes the ledger first.
    index: RwLock<Index>,
    readings: Vec<Mutex<ReaderStatus>>,
    changes: AtomicU64,
    published: ArcSwap<Vec<PipelineParks>>,
}

impl Parks {
    /// Reads nothing unless `watch` is set.
    pub fn start(
        context: &Arc<Context>,
        settings: &ParkSettings,
        expiring_within: Duration,
        ledger: Arc<dyn StandingsSource>,
        watch: bool,
    ) -> Self {
        let pipelines = context.pipelines.all();
        let parks = Self(Arc::new(ParksState {
            context: context.clone(),
            ledger,
            expiring_within,
            index: RwLock::new(Index::new(pipelines.iter().map(|pipeline| pipeline.name.clone()), settings.limit)),
            readings: pipelines.iter().map(|_| Mutex::default()).collect(),
            changes: AtomicU64::new(0),
            published: ArcSwap::default(),
        }));
        if watch {
            pipelines.iter().for_each(|pipeline| read::start(&parks, pipeline.id));
            let publisher = parks.clone();
            context.spawn("park summary", move |context| publisher.publish(context));
        }
        parks
    }

    /// One for each pipeline, in the profile's order, or none before the first summary.
    pub fn snapshot(&self) -> Arc<Vec<PipelineParks>> {
        self.0.published.load_full()
    }

    /// Changes whenever an answer may have.
    pub fn version(&self) -> u64 {
        self.0.changes.load(Ordering::Relaxed).wrapping_add(self.0.ledger.version())
    }

    fn changed(&self) {
        self.0.changes.fetch_add(1, Ordering::Relaxed);
    }

    /// Looks at the index. It holds up the readers, so it must not wait for anything, nor ask for the ledger.
    pub fn read<T>(&self, look: impl FnOnce(&Index) -> T) -> T {
        look(&self.0.index.read())
    }

    pub fn with_standings<T>(&self, work: impl FnOnce(&dyn Standings) -> T) -> T {
        let (mut work, mut answer) = (Some(work), None);
        self.0.ledger.lend(&mut |standings| answer = work.take().map(|work| work(standings)));
        answer.unwrap_or_else(|| unreachable!("`lend` calls its work"))
    }

    pub fn state(&self, pipeline: PipelineId, park: &Decoded) -> Option<ParkState> {
        self.with_standings(|standings| standings.state(pipeline, park.key()))
    }

    pub fn await_ledger(&self, job: &Job) {
        self.0.ledger.catch_up(job);
    }

    pub fn ask<T>(&self, question: impl FnOnce(&Index, &dyn Standings) -> T) -> T {
        self.with_standings(|standings| question(&self.0.index.read(), standings))
    }

    /// The figures as they are now, where the snapshot may be a moment behind.
    pub fn summaries(&self) -> Vec<PipelineParks> {
        let soon = self.0.expiring_within.as_millis() as i64;
        let summarize = |(pipeline, reading): (PipelineId, &Mutex<ReaderStatus>)| {
            let ReaderStatus { error, loaded, missed, read_at, .. } = reading.lock().clone();
            let summary = self.ask(|index, standings| index.summary(pipeline, standings, now(), soon));
            PipelineParks { summary, loaded, missed, read_at, error: error.map(|error| error.message) }
        };
        (0..).map(PipelineId).zip(&self.0.readings).map(summarize).collect()
    }

    /// A summary walks every park, so a larger index is summed up less often.
    fn publish(&self, context: &Runtime) {
        loop {
            let (version, started) = (self.version(), Instant::now());
            self.0.published.store(Arc::new(self.summaries()));
            let cost = started.elapsed();
            let is_due = || {
                started.elapsed()
                    > if self.version() == version { cost * 200 + Duration::from_secs(2) } else { cost * 20 }
            };
            while context.rest(Duration::from_millis(200)) && !is_due() {}
            if context.is_stopping() {
                return;
            }
        }
    }
}
