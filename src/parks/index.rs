//! The entries of every pipeline's dead letters, in the order of their offsets.

use std::sync::atomic::{AtomicU32, Ordering};

use super::names::{COLUMNS, NONE, OTHER, Symbol, TextColumn, TextPool};
use super::totals::PackedPark;
use super::{Decoded, ParkCounts, ParkState, Standings};
use crate::kafka::{KafkaError, Offsets, TopicSettings};
use crate::pipeline::{Hazard, ParkKey, PipelineId};
use crate::runtime::prelude::*;

/// What is kept of one park.
#[derive(Debug)]
pub struct ParkEntry {
    pub position: Position,
    /// The record's timestamp where the park does not say.
    pub failed_at: Millis,
    /// How long before that its event came, rounded up. It stops at about ten days.
    hours_waited: u8,
    /// For a record that is no park, the hash of its position.
    pub identity: Identity,
    pub hazard: Option<&'static Hazard>,
    pub size: u32,
    pub partial: bool,
    pub retried: bool,
    pub incomplete: bool,
    /// False if the record is no park of its format, or if its target is past the bound on names.
    pub readable: bool,
    pub(super) symbols: [Symbol; COLUMNS],
    /// The ledger's revision when it was last asked about this park, and in the lowest three bits its answer.
    known: AtomicU32,
}

pub(super) const HOUR: Millis = 3_600_000;

impl ParkEntry {
    /// At least an hour before it failed, which allows for clocks and for parks that do not say.
    pub fn came_at(&self) -> Millis {
        self.failed_at.saturating_sub(HOUR * Millis::from(self.hours_waited.max(1)))
    }

    /// Asks the ledger once for each of its revisions.
    pub(super) fn state(&self, id: PipelineId, index: &PipelineIndex, standings: &dyn Standings) -> Option<ParkState> {
        let revision = (standings.revision()? as u32) << 3;
        if let Some(state) = ParkState::ALL.get((self.known.load(Ordering::Relaxed) ^ revision) as usize) {
            return Some(*state);
        }
        let state = standings.state(id, index.key(self))?;
        self.known.store(revision | state as u32, Ordering::Relaxed);
        Some(state)
    }

    pub(super) fn symbol(&self, column: TextColumn) -> Symbol {
        self.symbols[column as usize]
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Retention {
    #[default]
    Unknown,
    Forever,
    For(Millis),
}

impl Retention {
    /// A topic that is compacted or bounded in size can lose a record at any time, even with no bound on its age.
    pub fn of(settings: &TopicSettings) -> Self {
        let has_other_bound = settings.retention_bytes.is_some() || settings.compacted;
        settings.retention_ms.map_or(if has_other_bound { Self::Unknown } else { Self::Forever }, Self::For)
    }

    /// The earliest time at which retention may delete a record with this timestamp.
    pub(super) fn expiry_of(self, timestamp: Option<Millis>) -> Option<Millis> {
        let Self::For(span) = self else { return None };
        Some(timestamp?.saturating_add(span))
    }
}

/// The parks of one partition.
#[derive(Debug, Default)]
pub(super) struct PartitionIndex {
    pub entries: VecDeque<ParkEntry>,
    /// The offset to read next, and the partition's offsets when they were last asked for.
    next: i64,
    start: i64,
    end: i64,
    pub unlisted: Option<Unlisted>,
}

/// The parks at the end of a partition that found the index full. They are only counted.
#[derive(Debug)]
pub(super) struct Unlisted {
    from: i64,
    /// The revision of the ledger that their states were taken from, unless it changed meanwhile.
    pub revision: Option<u64>,
    pub reasons: HashMap<Symbol, ParkCounts>,
}

/// The parks of one pipeline.
#[derive(Debug, Default)]
pub struct PipelineIndex {
    pub name: Arc<str>,
    pub retention: Retention,
    /// These four are as in `PipelineParks`.
    pub(super) loaded: bool,
    pub(super) missed: u64,
    pub(super) error: Option<KafkaError>,
    pub(super) read_at: Option<Millis>,
    /// Whether the parks past the limit are to be counted again at once, if the ledger has changed since.
    pub(super) wants_recount: bool,
    /// Counts the times that what was read had to be forgotten, as when the topic was made again.
    pub(super) epoch: u32,
    pub(super) partitions: BTreeMap<i32, PartitionIndex>,
    pub(super) names: [TextPool; COLUMNS],
}

impl PipelineIndex {
    pub(super) fn label(&self, entry: &ParkEntry, column: TextColumn) -> &Arc<str> {
        self.names[column as usize].label(entry.symbol(column))
    }

    pub(super) fn text(&self, entry: &ParkEntry, column: TextColumn) -> Option<Arc<str>> {
        (entry.symbol(column) != NONE).then(|| self.label(entry, column).clone())
    }

    /// The topic that the park itself names.
    pub fn target(&self, entry: &ParkEntry) -> Option<Arc<str>> {
        self.text(entry, TextColumn::Target).filter(|_| entry.readable)
    }

    /// Its `recipients` read "(others)" if they are too many to be kept, and only its record can then tell them.
    pub fn key(&self, entry: &ParkEntry) -> ParkKey<'_> {
        let recipients =
            (entry.symbol(TextColumn::Recipients) != NONE).then(|| &**self.label(entry, TextColumn::Recipients));
        ParkKey { position: entry.position, identity: entry.identity, recipients }
    }

    /// Whether the index has the park's own list of recipients.
    pub fn has_recipients(&self, entry: &ParkEntry) -> bool {
        entry.symbol(TextColumn::Recipients) != OTHER
    }

    pub fn entries(&self) -> impl Iterator<Item = &ParkEntry> {
        self.partitions.values().flat_map(|it| &it.entries)
    }

    pub fn entry(&self, partition: i32, offset: i64) -> Option<&ParkEntry> {
        let entries = &self.partitions.get(&partition)?.entries;
        entries.get(entries.binary_search_by_key(&offset, |entry| entry.position.offset).ok()?)
    }

    /// The counts of the parks past the limit, by reason, and whether their states are still true.
    pub(super) fn unlisted_tallies(&self, revision: Option<u64>) -> impl Iterator<Item = (Symbol, &ParkCounts, bool)> {
        self.partitions.values().flat_map(|it| &it.unlisted).flat_map(move |unlisted| {
            let current = revision.is_some() && unlisted.revision == revision;
            unlisted.reasons.iter().map(move |(reason, tally)| (*reason, tally, current))
        })
    }

    /// How many parks are counted but not listed.
    pub fn unlisted(&self) -> u64 {
        self.unlisted_tallies(None).map(|(_, tally, _)| tally.count).sum()
    }

    pub fn listed(&self) -> u64 {
        self.partitions.values().map(|it| it.entries.len() as u64).sum()
    }

    /// The offsets read, and all the offsets. `None` until the topic has been reached.
    pub fn progress(&self) -> Option<(u64, u64)> {
        let sum =
            |to: fn(&PartitionIndex) -> i64| self.partitions.values().map(|it| (to(it) - it.start).max(0) as u64).sum();
        (!self.partitions.is_empty()).then(|| (sum(|it| it.next), sum(|it| it.end.max(it.next))))
    }

    /// The offsets that are known to be there and have not been read.
    pub(super) fn unread(&self) -> u64 {
        self.progress().map_or(0, |(read, all)| all - read)
    }

    /// The offset to read next, for each partition.
    pub(super) fn cursors(&self) -> Offsets {
        self.partitions.iter().map(|(id, partition)| (*id, partition.next)).collect()
    }

    /// Forgets a topic that was deleted. Names stay, so that a group that was picked keeps its meaning.
    pub(super) fn clear(&mut self) {
        self.epoch += u32::from(!self.partitions.is_empty());
        self.partitions.clear();
    }

    /// Takes in a partition's offsets, and drops what retention has deleted. Gives the offsets that went unread.
    pub(super) fn set_offsets(&mut self, id: i32, start: i64, end: i64) -> u64 {
        let partition =
            self.partitions.entry(id).or_insert_with(|| PartitionIndex { next: start, ..PartitionIndex::default() });
        let missed = u64::try_from(start - partition.next).unwrap_or(0);
        partition.entries.drain(..partition.entries.partition_point(|entry| entry.position.offset < start));
        if partition.entries.len() < partition.entries.capacity() / 4 {
            partition.entries.shrink_to_fit();
        }
        // Counts do not say which offsets they came from, so what is left of them has to be counted again.
        if partition.unlisted.take_if(|unlisted| unlisted.from < start).is_some() {
            partition.next = start;
        }
        (partition.start, partition.end, partition.next) = (start, end, partition.next.max(start));
        missed
    }

    /// Drops the entries at the partitions and offsets that `is_gone` picks.
    pub(super) fn forget(&mut self, is_gone: impl Fn(i32, i64) -> bool) {
        for (id, partition) in &mut self.partitions {
            partition.entries.retain(|entry| !is_gone(*id, entry.position.offset));
        }
    }

    /// Notes that a partition holds no more records below `next`.
    pub(super) fn advance(&mut self, id: i32, next: i64) {
        if let Some(partition) = self.partitions.get_mut(&id) {
            partition.next = partition.next.max(next);
        }
    }

    /// Goes back to count the unlisted parks again, if their states came from another revision of the ledger.
    pub(super) fn recount(&mut self, revision: u64) {
        for partition in self.partitions.values_mut() {
            if let Some(stale) = partition.unlisted.take_if(|unlisted| unlisted.revision != Some(revision)) {
                partition.next = stale.from;
            }
        }
    }
}

/// A park that a walk came to.
#[derive(Clone, Copy)]
pub struct FoundPark<'a> {
    pub pipeline: PipelineId,
    pub index: &'a PipelineIndex,
    pub entry: &'a ParkEntry,
    pub state: Option<ParkState>,
}

/// How far every partition of each pipeline reached at some moment, with the epoch of its topic.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Horizon(pub(super) BTreeMap<PipelineId, (u32, Offsets)>);

impl Horizon {
    /// False if a topic was made again between the two.
    pub fn same_topics(&self, other: &Self) -> bool {
        self.0.iter().all(|(pipeline, own)| other.0.get(pipeline).is_none_or(|other| own.0 == other.0))
    }

    /// Where a partition ended. Nothing is within the horizon of a pipeline, a topic or a partition that came later.
    pub(super) fn end(&self, pipeline: PipelineId, epoch: u32, partition: i32) -> i64 {
        let ends = self.0.get(&pipeline).filter(|(then, _)| *then == epoch);
        ends.and_then(|(_, ends)| ends.get(&partition).copied()).unwrap_or(0)
    }
}

#[derive(Debug, Default)]
pub struct Index {
    pipelines: BTreeMap<PipelineId, PipelineIndex>,
    /// Stands for a pipeline that has not been read yet.
    empty: PipelineIndex,
    limit: u64,
    /// Room for grouping, kept because allocators hold on to what each short-lived thread has freed.
    pub(super) members: Mutex<Vec<PackedPark>>,
}

impl Index {
    /// Lists up to `limit` parks over all the pipelines.
    pub fn new(limit: u64) -> Self {
        Self { limit, ..Self::default() }
    }

    pub fn of(&self, pipeline: PipelineId) -> &PipelineIndex {
        self.pipelines.get(&pipeline).unwrap_or(&self.empty)
    }

    /// A pipeline's part, which is added if it is new.
    pub(super) fn include(&mut self, pipeline: PipelineId, name: &str) -> &mut PipelineIndex {
        self.pipelines.entry(pipeline).or_insert_with(|| PipelineIndex { name: name.into(), ..Default::default() })
    }

    pub fn pipelines(&self) -> impl Iterator<Item = (PipelineId, &PipelineIndex)> {
        self.pipelines.iter().map(|(pipeline, index)| (*pipeline, index))
    }

    /// The offsets that retention deleted before they could be read, over all pipelines.
    pub fn missed(&self) -> u64 {
        self.pipelines.values().map(|index| index.missed).sum()
    }

    pub fn horizon(&self) -> Horizon {
        let ends = |index: &PipelineIndex| index.partitions.iter().map(|(id, it)| (*id, it.end.max(it.next))).collect();
        Horizon(self.pipelines().map(|(pipeline, index)| (pipeline, (index.epoch, ends(index)))).collect())
    }

    /// How many offsets of a pipeline are still to be read below `horizon`.
    pub(super) fn short_of(&self, horizon: &Horizon, pipeline: PipelineId) -> u64 {
        let Some((_, ends)) = horizon.0.get(&pipeline) else { return 0 };
        let left = |(id, it): (&i32, &PartitionIndex)| u64::try_from(it.end.min(*ends.get(id)?) - it.next).ok();
        self.of(pipeline).partitions.iter().filter_map(left).sum()
    }

    /// Adds parks in the order that they were read. One that is already in is ignored.
    pub(super) fn add(&mut self, id: PipelineId, parks: impl IntoIterator<Item = Decoded>, standings: &dyn Standings) {
        let mut room = self.limit.saturating_sub(self.pipelines.values().map(PipelineIndex::listed).sum());
        let Some(index) = self.pipelines.get_mut(&id) else { return };
        for park in parks {
            let position = park.position;
            let partition = index.partitions.get_mut(&position.partition);
            let Some(partition) = partition.filter(|it| position.offset >= it.next) else { continue };
            partition.next = position.offset + 1;
            if room > 0 && partition.unlisted.is_none() {
                room -= 1;
                partition.entries.push_back(entry(&park, &mut index.names));
                continue;
            }
            let revision = standings.revision();
            let unlisted =
                partition.unlisted.get_or_insert(Unlisted { from: position.offset, revision, reasons: HashMap::new() });
            unlisted.revision = revision.filter(|_| unlisted.revision == revision);
            let reason = index.names[TextColumn::Reason as usize].intern(Some(&park.cause));
            let state = standings.state(id, park.key());
            unlisted.reasons.entry(reason).or_default().add(park.failed_at(), position.timestamp, state);
        }
    }
}

fn entry(decoded: &Decoded, names: &mut [TextPool; COLUMNS]) -> ParkEntry {
    use TextColumn::{Destination, Event, Reason, Recipients, Step, Target, Tenant};
    let symbols = [Reason, Step, Tenant, Event, Destination, Target, Recipients];
    let symbols = symbols.map(|column| names[column as usize].intern(decoded.text(column)));
    let park = decoded.park.as_ref().ok();
    let came_at = park.and_then(|park| park.came_at);
    ParkEntry {
        hours_waited: came_at.map_or(0, |at| (decoded.failed_at().saturating_sub(at) / HOUR + 1).clamp(0, 255) as u8),
        partial: park.is_some_and(|park| park.partial),
        retried: park.is_some_and(|park| park.retried),
        incomplete: park.is_some_and(|park| park.incomplete),
        position: decoded.position,
        failed_at: decoded.failed_at(),
        identity: decoded.identity(),
        hazard: park.and_then(|park| park.hazard),
        size: decoded.size,
        readable: park.is_some() && symbols[Target as usize] != OTHER,
        symbols,
        known: AtomicU32::new(u32::MAX),
    }
}
