//! Starts the workers that read parks, and answers what the views, the commands and the replay planner ask.

use std::io::Write;
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::OnceLock;

use arc_swap::ArcSwap;

use super::read::ParkReader;
use super::shared::{SharedIndex, StandingsSource};
use super::{retention, turns};
use crate::filter::Field;
use crate::kafka::KafkaError;
use crate::parks::export::{IndexedLine, WRITE_SIZE};
use crate::parks::shape::{CauseRules, Shaper};
use crate::parks::{FoundPark, GroupOrder, Groups, Horizon, Index, ParkRows, PipelineIndex, PipelineParks};
use crate::parks::{Reach, RowSort, Selection, Summary};
use crate::pipeline::{Context, PathUse, Pipeline, PipelineId, Watchers};
use crate::record::SortedLookup;
use crate::runtime::prelude::*;
use crate::runtime::{PeriodicWorker, millis, private_file};
use crate::schema::SchemaWait;

const TICK: Duration = Duration::from_millis(10);
const SCHEMA_TICK: Duration = Duration::from_millis(250);
const RETENTION_PATIENCE: Duration = Duration::from_secs(1);

/// Is told of a pipeline whose topic cannot be read. Unless it fails, the pipeline is left out.
type OnUnreadable<'a> = &'a mut dyn FnMut(PipelineId, KafkaError) -> Result<(), KafkaError>;

pub struct Resolved<T> {
    /// By pipeline, partition and offset.
    pub parks: Vec<T>,
    /// Its `unlisted` parks may belong to the selection, and are not among `parks`.
    pub reach: Reach,
    /// Headers and paths that the filter names and no record has.
    pub warnings: Vec<String>,
}

/// What came of reading a selection's topics to their ends.
pub struct TopicsRead {
    /// Bounded to what was read.
    pub selection: Selection,
    /// The pipelines that it leaves out since their topics cannot be read, by name.
    pub unreadable: Vec<(String, KafkaError)>,
}

impl TopicsRead {
    pub fn require_all(&self) -> Result<(), KafkaError> {
        self.unreadable.first().map_or(Ok(()), |(_, error)| Err(error.clone()))
    }

    pub fn require_any(&self) -> Result<(), KafkaError> {
        if self.selection.among.as_ref().is_some_and(BTreeSet::is_empty) { self.require_all() } else { Ok(()) }
    }
}

/// The profile's `[parks]`.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct ParkSettings {
    /// How many parks the index lists, over all pipelines. Any more are only counted.
    pub limit: u64,
    pub causes: CauseRules,
}

impl Default for ParkSettings {
    fn default() -> Self {
        Self { limit: 2_000_000, causes: CauseRules::default() }
    }
}

struct ParkWorkers {
    readers: Watchers<ParkReader>,
    retention: Vec<PeriodicWorker<()>>,
}

/// A cheap handle.
#[derive(Clone, derive_more::Deref)]
pub struct Parks {
    #[deref(forward)]
    shared: Arc<SharedIndex>,
    expiring_within: Duration,
    workers: Arc<OnceLock<ParkWorkers>>,
    published: Arc<ArcSwap<Vec<PipelineParks>>>,
}

impl Parks {
    /// Unless `watch` is set, it publishes no snapshot, and reads nothing until a request needs the parks.
    pub fn start(
        context: &Arc<Context>,
        settings: &ParkSettings,
        expiring_within: Duration,
        ledger: Arc<dyn StandingsSource>,
        watch: bool,
    ) -> Self {
        let index = Index::new(settings.limit).into();
        let shaper = Shaper::new(settings.causes.clone());
        let shared = Arc::new(SharedIndex { context: context.clone(), shaper, ledger, index, changes: 0.into() });
        let parks = Self { shared, expiring_within, workers: Arc::default(), published: Arc::default() };
        if watch {
            parks.start_reading();
            let publisher = parks.clone();
            context.spawn("park summary", move |_| publisher.publish());
        }
        parks
    }

    /// Begins before a request needs the parks.
    pub fn start_reading(&self) {
        self.workers();
    }

    fn workers(&self) -> &ParkWorkers {
        self.workers.get_or_init(|| ParkWorkers {
            readers: turns::start(&self.shared),
            retention: retention::start(&self.shared),
        })
    }

    /// One for each pipeline, in the registry's order, or none before the first summary.
    pub fn snapshot(&self) -> Arc<Vec<PipelineParks>> {
        self.published.load_full()
    }

    /// The figures as they are now, where the snapshot may be a moment behind.
    pub fn summaries(&self) -> Vec<PipelineParks> {
        let soon = millis(self.expiring_within);
        self.ask(|index, standings| {
            let summarize = |pipeline: &Arc<Pipeline>| {
                let (id, &PipelineIndex { loaded, missed, ref error, read_at, .. }) =
                    (pipeline.id, index.of(pipeline.id));
                let summary = Summary { pipeline: pipeline.name.clone(), ..index.summary(id, standings, now(), soon) };
                PipelineParks { id, summary, loaded, missed, error: error.as_ref().map(ToString::to_string), read_at }
            };
            self.context.pipelines.all().iter().map(summarize).collect()
        })
    }

    /// A summary walks every park, so a larger index is summed up less often.
    fn publish(&self) {
        while !self.context.is_stopping() {
            let (version, started) = (self.version(), Instant::now());
            self.published.store(Arc::new(self.summaries()));
            let cost = started.elapsed();
            let pause = || if self.version() == version { cost * 200 + Duration::from_secs(2) } else { cost * 20 };
            while self.context.sleep(Duration::from_millis(200)) && started.elapsed() <= pause() {}
        }
    }

    /// Waits until the index has every park that the selection's topics hold now, and reads the records that its
    /// filter needs. Returns the selection with a horizon, within which the index can judge every park.
    fn settle(&self, selection: &Selection, job: &Job, unreadable: OnUnreadable) -> Result<Selection> {
        let mut selection = selection.clone();
        let mut current = self.catch_up(&mut selection, job, unreadable)?;
        let deadline = Instant::now() + SchemaWait::Patiently.time();
        while self.awaits_schemas(&selection) && Instant::now() < deadline {
            job.stage("Waiting for the schema registry");
            std::thread::sleep(SCHEMA_TICK);
            current = self.catch_up(&mut selection, job, unreadable)?;
        }
        selection.horizon.get_or_insert(current);
        let uses_state = selection.filter().is_some_and(|filter| filter.uses(Field::State));
        if uses_state && self.with_standings(|standings| standings.revision().is_none()) {
            bail!("the filter asks for `state`, which is unknown while the ledger cannot be read");
        }
        self.search_now(&selection, job)?;
        Ok(selection)
    }

    fn awaits_schemas(&self, selection: &Selection) -> bool {
        self.read(|index| index.pipelines().any(|(id, it)| selection.covers(id) && it.awaits_schemas))
    }

    /// Settles the selection, and keeps what `keep` makes of each of its parks. Sync the ledger first.
    pub fn resolve<T>(
        &self,
        selection: &Selection,
        job: &Job,
        mut keep: impl FnMut(FoundPark) -> Option<T>,
    ) -> Result<Resolved<T>> {
        let mut selection = selection.clone();
        loop {
            selection = self.settle(&selection, job, &mut |_, error| Err(error))?;
            let mut parks = Vec::new();
            // Meanwhile parks may have come to be counted again, or one's state have changed so that its record matters.
            let reach = self.ask(|index, standings| {
                let is_read = index.pipelines().all(|(id, it)| !selection.covers(id) || it.older_unread() == 0);
                is_read.then(|| index.walk(&selection, standings, |found| parks.extend(keep(found))))
            });
            if let Some(reach) = reach.filter(|reach| reach.undecided == 0) {
                reach.require_current()?;
                return Ok(Resolved { parks, reach, warnings: selection.warnings() });
            }
        }
    }

    /// Gives the horizon of the pipelines that it waited for.
    fn catch_up(&self, selection: &mut Selection, job: &Job, unreadable: OnUnreadable) -> Result<Horizon> {
        job.stage("Reading parks");
        let mut covered = Vec::from_iter(self.context.pipelines.all().iter().map(|pipeline| pipeline.id));
        let known = covered.len();
        covered.retain(|pipeline| selection.covers(*pipeline));
        let topic = |pipeline: &PipelineId| self.context.pipelines.get(*pipeline).dlq();
        let topics: BTreeSet<_> = covered.iter().map(topic).collect();
        for checked in self.workers().readers.run_now(|reader| topics.contains(&topic(&reader.pipeline))) {
            while let Err(error) = checked.recv_timeout(TICK) {
                job.check()?;
                ensure!(error.is_timeout(), "the reading of parks has stopped");
            }
        }
        let mut goal = self.read(Index::horizon);
        loop {
            job.check()?;
            let index = self.index.read();
            for (pipeline, error) in
                Vec::from_iter(covered.iter().filter_map(|id| Some((*id, index.of(*id).error.clone()?))))
            {
                unreadable(pipeline, error)?;
                covered.retain(|other| *other != pipeline);
                selection.among = Some(covered.iter().copied().collect());
            }
            let left: Option<u64> = covered.iter().map(|pipeline| index.short_of(&goal, *pipeline)).sum();
            let all: u64 = covered.iter().filter_map(|pipeline| index.of(*pipeline).progress()).map(|it| it.1).sum();
            match left {
                Some(0) => {
                    let mut horizon = index.horizon();
                    horizon.0.retain(|pipeline, _| pipeline.0 < known);
                    return Ok(horizon);
                }
                Some(left) => job.report(all.saturating_sub(left), Some(all)),
                None => goal = index.horizon(),
            }
            drop(index);
            std::thread::sleep(TICK);
        }
    }

    /// Reads the records that the selection's filter needs. Answers include the matches as they are found.
    pub fn search(&self, selection: Selection) -> Task<()> {
        self.task(move |parks, job| parks.search_now(&selection, job))
    }

    fn search_now(&self, selection: &Selection, job: &Job) -> Result<()> {
        let Some(search) = &selection.search else { return Ok(()) };
        while let Some((unread, left)) = self.ask(|index, standings| index.unread(selection, standings)) {
            job.stage(format!("Searching {}", plural(left, "record")));
            let pipeline = self.context.pipelines.get(unread.pipeline);
            let (format, positions) = (&*pipeline.format, &unread.positions);
            let mut decoder = self.context.decoder(&pipeline.dlq(), SchemaWait::Patiently);
            let needs = search.filter().needs().with_whole_value(format.path_use() != PathUse::Nothing);
            let (mut is_gone, mut places) = (vec![true; positions.len()], SortedLookup::new(positions));
            self.reader(unread.pipeline)?.visit(positions, job, |record| {
                let record = &*decoder.decode_for(record, &needs);
                search.learn(&unread, record.position(), Some((record, format, &self.shaper)));
                places.find(&record.position()).into_iter().for_each(|at| is_gone[at] = false);
                self.changed();
                ControlFlow::Continue(())
            })?;
            let gone = positions.iter().zip(is_gone).filter(|(_, is_gone)| *is_gone);
            gone.for_each(|(at, _)| search.learn(&unread, *at, None));
            self.changed();
        }
        Ok(())
    }

    fn task<T: Send + 'static>(&self, work: impl FnOnce(&Self, &Job) -> Result<T> + Send + 'static) -> Task<T> {
        let parks = self.clone();
        self.context.task(move |job| work(&parks, job))
    }

    /// The groups as far as the index knows them now, and the selection bounded to what they count.
    pub fn groups(&self, selection: Selection, order: GroupOrder, most: usize) -> Task<(Groups, Selection)> {
        self.task(move |parks, _| {
            Ok(parks.ask(|index, standings| {
                (index.groups(&selection, order, most, standings, now()), index.bounded(&selection))
            }))
        })
    }

    /// As `groups`, for single parks.
    pub fn rows(&self, selection: Selection, order: (RowSort, bool), most: usize) -> Task<(ParkRows, Selection)> {
        self.task(move |parks, _| {
            Ok(parks.ask(|index, ledger| (index.rows(&selection, order, most, ledger), index.bounded(&selection))))
        })
    }

    /// Reads the ledger and the topics to their ends. An unreadable ledger only leaves the states unknown, and an
    /// unreadable topic only leaves out its own parks.
    pub fn read_to_end(&self, selection: Selection) -> Task<TopicsRead> {
        self.task(move |parks, job| {
            parks.start_reading();
            parks.await_ledger(job);
            for pipeline in parks.context.pipelines.all().iter() {
                parks.edit(pipeline.id, |index| index.wants_recount = true);
            }
            let mut unreadable = Vec::new();
            let selection = parks.settle(&selection, job, &mut |pipeline, error| {
                unreadable.push((parks.context.pipelines.get(pipeline).name.clone(), error));
                Ok(())
            })?;
            let deadline = Instant::now() + RETENTION_PATIENCE;
            let asked = Vec::from_iter(parks.workers().retention.iter().map(PeriodicWorker::run_now));
            asked.iter().for_each(|asked| asked.recv_deadline(deadline).unwrap_or_default());
            Ok(TopicsRead { selection, unreadable })
        })
    }

    /// Writes the selection as JSON lines to a file, or else to stdout. Gives how many, and what it could not write.
    pub fn export(&self, selection: Selection, path: Option<PathBuf>, overwrite: bool) -> Task<(u64, Vec<String>)> {
        self.task(move |parks, job| match path {
            Some(path) => private_file::write_private(&path, overwrite, |out| parks.write_lines(&selection, out, job)),
            None => parks.write_lines(&selection, &mut std::io::stdout().lock(), job),
        })
    }

    fn write_lines(&self, selection: &Selection, out: &mut dyn Write, job: &Job) -> Result<(u64, Vec<String>)> {
        let resolved = self.resolve(selection, job, |found| {
            Some((found.pipeline, found.entry.position, found.state, found.index.reason(found.entry)))
        })?;
        let (mut lines, mut written, mut result) = (Vec::new(), 0, Ok(()));
        job.stage("Exporting");
        for parks in resolved.parks.chunk_by(|a, b| a.0 == b.0) {
            let pipeline = &self.context.pipelines.get(parks[0].0);
            let positions: Vec<_> = parks.iter().map(|park| park.1).collect();
            let mut places = SortedLookup::new(&positions);
            let visited = self.visit_decoded(pipeline, &positions, job, |record| {
                let Some(at) = places.find(&record.position()) else { return ControlFlow::Continue(()) };
                let line = IndexedLine { pipeline, record, state: parks[at].2, reason: &parks[at].3 };
                let error = pipeline.format.whole_error(record);
                error
                    .and_then(|error| {
                        self.read(|index| line.push_from_index(index.of(pipeline.id), &error, &mut lines))
                    })
                    .unwrap_or_else(|| line.push_from_record(&mut lines));
                lines.push(b'\n');
                written += 1;
                if lines.len() >= WRITE_SIZE {
                    result = out.write_all(lines.drain(..).as_slice());
                }
                if result.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
            });
            std::mem::replace(&mut result, Ok(())).and_then(|()| out.write_all(lines.drain(..).as_slice()))?;
            visited?;
        }
        let gone = resolved.parks.len() as u64 - written;
        let gone = (gone > 0).then(|| format!("{} left the topic before being exported.", plural(gone, "park")));
        Ok((written, gone.into_iter().chain(resolved.reach.caveats()).collect()))
    }
}
