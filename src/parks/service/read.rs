//! Reads one dead-letter topic: its newest parks and whatever follows them, and then the older ones. It keeps to the
//! budget and never samples.

use super::decode::ParkDecoder;
use super::history::{HistoryReader, HistoryTurns};
use super::shared::SharedIndex;
use crate::kafka::{Cluster, Fault, KafkaError, Offsets, Span, SpansAnswer, Subscription, TopicEvent};
use crate::parks::PipelineIndex;
use crate::pipeline::{Pipeline, PipelineId, Watcher};
use crate::runtime::prelude::*;
use crate::schema::MissedSchemas;

/// How long the ledger must stand still before the parks past the limit are read again, to learn their states.
const RECOUNT_AFTER: Duration = Duration::from_secs(30);
/// A topic of up to this many offsets is read in one go.
const SMALL_TOPIC: u64 = 2000;
/// How many of a larger topic's last offsets are read first, and the fewest of each partition.
const NEWEST: usize = 500;
const NEWEST_OF_PARTITION: usize = 50;
/// How long the newest parks take to come, unless something is in their way.
const SILENCE: Duration = Duration::from_secs(1);

/// Each fetch names every partition that is followed. So among many pipelines, a topic that has been quiet for a while
/// is not followed until its offsets show that it has more.
const MANY_PIPELINES: usize = 20;
const REST_AFTER: Duration = Duration::from_secs(10);

/// Reads one topic for all its pipelines. It belongs to the first of them.
pub(super) struct ParkReader {
    parks: Arc<SharedIndex>,
    pipeline: Arc<Pipeline>,
    decoder: ParkDecoder,
    /// The registry that the decoder's pipelines were taken from.
    registry: Arc<Vec<Arc<Pipeline>>>,
    /// Their presets at the last check that succeeded.
    counted_for: Vec<String>,
    live: Subscription,
    history: HistoryReader,
    /// How far the topic had been read when its offsets were last asked for.
    asked_at: Offsets,
    /// The partitions that were begun near their ends and have sent nothing, as behind an open transaction.
    unheard: BTreeSet<i32>,
    /// When a partition was last begun.
    begun_at: Instant,
    /// When the live subscription last handed out anything.
    heard_at: Instant,
    /// A login that may only describe the topic passes every check, so this stands until a fetch succeeds.
    denial: Option<KafkaError>,
    is_healthy: bool,
    /// A poll that fails is not tried again before the next check.
    may_poll: bool,
    left: LeftToRead,
    /// The ledger's version, and since when it has had it.
    ledger_version: (u64, Instant),
}

#[derive(Default)]
struct LeftToRead {
    /// What was at the topic's end when the reading began.
    newest: bool,
    live: bool,
    older: bool,
}

impl Watcher for ParkReader {
    type Reading = ();

    fn begin(&mut self) -> Option<String> {
        self.asked_at = self.cursors();
        Some(self.pipeline.dlq_topic.clone())
    }

    fn finish(&mut self, found: SpansAnswer) {
        if found.is_ok() && self.live.must_ask_broker() {
            self.live.set_may_ask_broker(true);
            self.take_live();
        }
        // The other polls are on the thread that reads all the cluster's topics.
        self.live.set_may_ask_broker(false);
        let result = self.check(found).and(self.denial.clone().map_or(Ok(()), Err));
        self.report(result);
        self.may_poll = true;
    }

    fn reading(&self) {}

    fn interval(&self) -> Duration {
        Duration::from_secs(if self.is_healthy { 2 } else { 1 })
    }
}

impl ParkReader {
    /// `None` if an earlier pipeline has the reader of this topic.
    pub fn new(parks: &Arc<SharedIndex>, pipeline: &Arc<Pipeline>, cluster: &Arc<Cluster>) -> Option<Self> {
        let (registry, sharing) = (parks.context.pipelines.all(), parks.context.sharing_dlq(pipeline));
        sharing.iter().find(|other| other.dlq() == pipeline.dlq()).filter(|first| first.id == pipeline.id)?;
        let live = Subscription::following(cluster, &pipeline.dlq_topic, Priority::Parks);
        parks.context.sources.expect(&live.source());
        Some(Self {
            parks: parks.clone(),
            pipeline: pipeline.clone(),
            counted_for: presets(&sharing),
            decoder: ParkDecoder::new(&parks.context, pipeline, sharing),
            registry,
            live,
            history: HistoryReader::new(cluster, &pipeline.dlq_topic),
            asked_at: Offsets::new(),
            unheard: BTreeSet::new(),
            begun_at: Instant::now(),
            heard_at: Instant::now(),
            denial: None,
            is_healthy: false,
            may_poll: false,
            left: LeftToRead::default(),
            ledger_version: (0, Instant::now()),
        })
    }

    pub fn is_behind(&self) -> bool {
        self.is_healthy && (self.left.live || self.left.older)
    }

    pub fn is_getting_newest(&self) -> bool {
        self.is_healthy && self.left.newest && self.live.silent_for() < SILENCE
    }

    /// The bytes that it has fetched of older parks, if it has more of them to read.
    pub fn history_fetched(&self) -> Option<u64> {
        let has_more = self.left.older && self.is_healthy && self.may_poll;
        (has_more || self.history.is_reading()).then(|| self.history.fetched())
    }

    /// The pipelines whose parks it adds to the index.
    fn served(&self) -> impl Iterator<Item = PipelineId> {
        self.decoder.sharing.iter().filter(|other| other.dlq_cluster == self.pipeline.dlq_cluster).map(|other| other.id)
    }

    fn edit_each(&self, mut change: impl FnMut(&mut PipelineIndex)) {
        self.served().for_each(|pipeline| self.parks.edit(pipeline, &mut change));
    }

    fn report(&mut self, result: Result<(), KafkaError>) {
        self.is_healthy = self.parks.context.sources.report(&self.live.source(), result.clone()).is_some();
        if result.as_ref().is_err_and(|error| error.fault == Fault::Missing) {
            self.forget_topic();
        }
        if !self.is_healthy {
            self.history.abandon();
        }
        let read_at = result.is_ok().then(now);
        self.edit_each(|index| (index.read_at, index.error) = (read_at.or(index.read_at), result.clone().err()));
    }

    fn forget_topic(&mut self) {
        self.edit_each(PipelineIndex::clear);
        self.live.stop_all();
        self.history.abandon();
        self.unheard.clear();
    }

    fn fail(&mut self, error: KafkaError) {
        if error.fault == Fault::Denied {
            self.denial = Some(error.clone());
        }
        self.report(Err(error));
        self.may_poll = false;
    }

    fn check(&mut self, found: SpansAnswer) -> Result<(), KafkaError> {
        let context = self.parks.context.clone();
        if !Arc::ptr_eq(&self.registry, &context.pipelines.all()) {
            self.registry = context.pipelines.all();
            self.decoder.set_sharing(context.sharing_dlq(&self.pipeline));
        }
        let has_no_more = found
            .as_ref()
            .is_ok_and(|found| found.spans.iter().all(|span| self.asked_at.get(&span.partition) == Some(&span.end)));
        let ends = |spans: &[Span]| spans.iter().map(|span| span.end as u64).sum::<u64>();
        let written = found.as_ref().map_or(0, |found| ends(&found.spans));
        let layout = self.live.check_against(found, &self.asked_at)?;
        context.clusters.learn_id(&self.pipeline.dlq_cluster);
        if layout.renewal.is_some() {
            log::warn!("{} was made again or cut back, so its parks are read anew", self.pipeline.dlq_topic);
        }
        // A pipeline that is added may own parks that another has counted, and a new preset reads them differently.
        let has_changed = std::mem::replace(&mut self.counted_for, presets(&self.decoder.sharing)) != self.counted_for;
        let schemas = self.decoder.schemas.review();
        if layout.renewal.is_some() || has_changed || schemas == MissedSchemas::Arrived {
            self.forget_topic();
        }
        self.edit_each(|index| index.awaits_schemas = schemas == MissedSchemas::OnTheirWay);
        self.begin_partitions(&layout.spans)?;
        self.edit_each(|index| {
            let missed = layout.spans.iter().map(|span| index.set_offsets(span.partition, span.start, span.end)).sum();
            note_missed(index, missed);
            index.held_back = written - ends(&layout.spans);
        });
        self.count_again_if_due();
        let is_quiet = has_no_more && layout.renewal.is_none() && !has_changed && self.heard_at.elapsed() > REST_AFTER;
        if is_quiet && self.denial.is_none() && self.registry.len() > MANY_PIPELINES {
            self.live.stop_all();
        } else {
            self.follow();
        }
        self.note_what_is_left();
        Ok(())
    }

    /// The offset to read next in each partition.
    fn cursors(&self) -> Offsets {
        self.parks.read(|index| index.of(self.pipeline.id).cursors())
    }

    fn follow(&mut self) {
        for (partition, next) in self.cursors() {
            // Only a fresh start makes a partition that is at its end say so, and thereby end a denial.
            if self.live.positions().get(&partition) != Some(&next) || self.denial.is_some() {
                self.live.start(partition, next);
            }
        }
    }

    /// Begins each new partition near its end. One that turns out to be behind an open transaction, where nothing can
    /// be read, begins again before that.
    fn begin_partitions(&mut self, spans: &[Span]) -> Result<(), KafkaError> {
        let (begun, newest) = (self.cursors(), newest_offsets(spans));
        let is_waiting = !self.unheard.is_empty() && self.begun_at.elapsed() > SILENCE;
        let (cluster, topic) = (self.live.cluster(), self.live.topic());
        let stable_ends = if is_waiting { cluster.stable_ends(topic)? } else { Offsets::new() };
        let mut starts = Vec::new();
        for span in spans {
            let before = |end: i64| end.saturating_sub(newest).max(span.start);
            let from = match (begun.get(&span.partition), stable_ends.get(&span.partition)) {
                (None, _) => {
                    self.unheard.extend((before(span.end) > span.start).then_some(span.partition));
                    before(span.end)
                }
                (Some(from), Some(stable)) if self.unheard.remove(&span.partition) && stable < from => before(*stable),
                _ => continue,
            };
            starts.push((*span, from));
            self.begun_at = Instant::now();
        }
        // In one step, so that nobody takes some of the partitions for all of them.
        self.edit_each(|index| starts.iter().for_each(|(span, from)| index.begin_partition(*span, *from)));
        Ok(())
    }

    /// Goes back to the parks past the limit, once their states are out of date or there is room to list them.
    fn count_again_if_due(&mut self) {
        if self.ledger_version.0 != self.parks.ledger.version() {
            self.ledger_version = (self.parks.ledger.version(), Instant::now());
        }
        for pipeline in self.served() {
            let (is_asked, unlisted) =
                self.parks.edit(pipeline, |it| (std::mem::take(&mut it.wants_recount), it.unlisted()));
            if unlisted == 0 {
                continue;
            }
            let (has_room, revision) =
                self.parks.ask(|index, standings| (index.has_room_for_unlisted(pipeline), standings.revision()));
            let is_due = is_asked || self.ledger_version.1.elapsed() > RECOUNT_AFTER;
            match revision.filter(|_| is_due) {
                _ if has_room => self.parks.edit(pipeline, PipelineIndex::read_unlisted_again),
                Some(revision) => self.parks.edit(pipeline, |index| index.recount(revision)),
                None => {}
            }
        }
    }

    fn note_what_is_left(&mut self) {
        self.left = self.parks.read(|index| {
            let own = index.of(self.pipeline.id);
            let older = self.served().any(|pipeline| index.of(pipeline).older_unread() > 0);
            LeftToRead { newest: !own.has_newest(), live: own.unread() > own.older_unread(), older }
        });
    }

    /// Comes before the parks are added, so that nobody takes their labels as final.
    fn note_missed_schemas(&mut self) {
        if self.decoder.schemas.take_new_miss() {
            self.edit_each(|index| index.awaits_schemas = true);
        }
    }

    /// Indexes what has arrived at the live end, and says whether anything had.
    pub fn poll_live(&mut self, even_if_quiet: bool) -> bool {
        self.may_poll && (even_if_quiet || self.left.live || self.live.has_unread()) && self.take_live()
    }

    fn take_live(&mut self) -> bool {
        let (mut parks, mut reached) = (BTreeMap::<_, Vec<_>>::new(), Offsets::new());
        let (mut starts, mut is_cut_back) = (Offsets::new(), false);
        let polled = self.live.poll(Duration::ZERO, |event| match event {
            TopicEvent::Record(record) => {
                reached.insert(record.partition, record.offset + 1);
                if let Some((owner, park)) = self.decoder.decode(&self.parks, record) {
                    parks.entry(owner).or_default().push(park);
                }
            }
            TopicEvent::CaughtUp { partition, end } => drop(reached.insert(partition, end)),
            TopicEvent::Lost { partition, next, .. } => drop(starts.insert(partition, next)),
            TopicEvent::CutBack { .. } => is_cut_back = true,
            TopicEvent::Finished { .. } => {}
        });
        self.note_missed_schemas();
        let has_read = !reached.is_empty() || !starts.is_empty();
        if has_read {
            for (pipeline, parks) in parks {
                self.parks.with_standings(|standings| self.parks.index.write().add(pipeline, parks, standings));
            }
            self.edit_each(|index| {
                reached.iter().for_each(|(partition, next)| index.advance(*partition, *next));
                let missed = starts.iter().map(|(partition, start)| index.set_start(*partition, *start)).sum();
                note_missed(index, missed);
            });
            self.unheard.retain(|partition| !reached.contains_key(partition));
            (self.denial, self.heard_at) = (None, Instant::now());
            self.note_what_is_left();
            self.parks.changed();
        }
        if is_cut_back {
            self.live.stop_all();
            self.history.abandon();
            self.may_poll = false;
        }
        polled.err().into_iter().for_each(|error| self.fail(error));
        has_read
    }

    /// Goes on with the older parks, if it has a turn or can get one. Says whether anything had arrived.
    pub fn poll_history(&mut self, turns: &HistoryTurns) -> bool {
        if !self.history.is_reading() {
            let Some(turn) = turns.take().filter(|_| self.history_fetched().is_some()) else { return false };
            let mut unread = self.parks.read(|index| index.older_spans(self.served()));
            unread.retain(|span| !self.unheard.contains(&span.partition));
            self.history.begin(&unread, turn);
        }
        let mut finished = Vec::new();
        let entry = |record: &Record| {
            let (owner, park) = self.decoder.decode(&self.parks, record)?;
            Some((owner, self.parks.index.write().entry_for(owner, &park)?))
        };
        let polled = self.history.poll(entry, |part| finished.push(part));
        self.note_missed_schemas();
        for (span, mut parks) in finished {
            for pipeline in self.served() {
                let parks = parks.remove(&pipeline).unwrap_or_default();
                self.parks.with_standings(|ledger| self.parks.index.write().add_older(pipeline, span, parks, ledger));
            }
            self.edit_each(|_| {});
            self.note_what_is_left();
            self.parks.changed();
        }
        match polled {
            Ok(Some(has_read)) => return has_read,
            // The next check learns what the topic holds now.
            Ok(None) => self.left.older = false,
            Err(error) => self.fail(error),
        }
        false
    }
}

fn presets(pipelines: &[Arc<Pipeline>]) -> Vec<String> {
    pipelines.iter().map(|pipeline| pipeline.preset.clone()).collect()
}

/// How many of each partition's last offsets are read first.
fn newest_offsets(spans: &[Span]) -> i64 {
    let is_small = spans.iter().map(Span::offsets).sum::<u64>() <= SMALL_TOPIC;
    if is_small { i64::MAX } else { (NEWEST / spans.len()).max(NEWEST_OF_PARTITION) as i64 }
}

fn note_missed(index: &mut PipelineIndex, offsets: u64) {
    if offsets > 0 {
        log::warn!("retention deleted {offsets} offsets of the parks of {} before they were read", index.name);
        index.missed += offsets;
    }
}
