//! The entries of every pipeline's dead letters, in the order of their offsets.

use std::ops::Range;
use std::sync::atomic::{AtomicU32, Ordering};

use super::names::{COLUMNS, NONE, OTHER, Symbol, TextColumn};
use super::packed::PackedPark;
use super::texts::ParkTexts;
use super::{Causes, Decoded, ParkCounts, ParkState, Standings};
use crate::kafka::{KafkaError, Offsets, Span, TopicSettings};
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
    /// Whether some of its labels are in a value that could not be decoded.
    pub(super) lacks_labels: bool,
    pub(super) symbols: [Symbol; COLUMNS],
    pub(super) shape: Symbol,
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

/// The parks of one partition. Each park from `low` up to `next` is either listed or counted in `unlisted`, and none
/// below `low` is counted there.
#[derive(Debug, Default)]
pub(super) struct PartitionIndex {
    /// The listed parks, in the order of their offsets. They are in two parts since those in the middle go first.
    pub older: VecDeque<ParkEntry>,
    pub newer: VecDeque<ParkEntry>,
    /// The partition's offsets when they were last asked for, and its end when they first were.
    pub start: i64,
    pub end: i64,
    pub first_end: i64,
    /// How far back it has been read, and how far back it ever was.
    pub low: i64,
    pub lowest_read: i64,
    /// The offset to read next at the live end.
    pub next: i64,
    /// By their offsets without the lowest `block_bits`.
    pub unlisted: BTreeMap<i64, Unlisted>,
    pub block_bits: u32,
}

/// A block of neighbouring parks that have no place in the index. They are only counted.
#[derive(Debug)]
pub(super) struct Unlisted {
    pub offsets: Range<i64>,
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
    /// Whether some parks were read without schemas that may be about to come.
    pub(super) awaits_schemas: bool,
    /// The offsets behind an open transaction, which no reader of committed records gets yet.
    pub(super) held_back: u64,
    /// Counts the times that what was read had to be forgotten, as when the topic was made again.
    pub(super) epoch: u32,
    pub(super) partitions: BTreeMap<i32, PartitionIndex>,
    pub(super) names: ParkTexts,
}

impl PipelineIndex {
    pub(super) fn label(&self, entry: &ParkEntry, column: TextColumn) -> &Arc<str> {
        self.names[column].label(entry.symbol(column))
    }

    pub(super) fn text(&self, entry: &ParkEntry, column: TextColumn) -> Option<Arc<str>> {
        (entry.symbol(column) != NONE).then(|| self.label(entry, column).clone())
    }

    /// The causes of the parks that it has now.
    pub fn causes(&self) -> Arc<Causes> {
        let (shapes, stamp) = (self.names.shapes.all(), (self.names.shapes.parks, self.listed(), self.progress()));
        let listed = self.entries().map(|entry| (entry.shape, entry.symbol(TextColumn::Outline), 1));
        let unlisted = self.unlisted_tallies(None).map(|(at, tally, _)| (at, shapes[at as usize].outline, tally.count));
        self.names.causes.lock().get(stamp, listed.chain(unlisted), (shapes, &self.names[TextColumn::Outline]))
    }

    /// The name of a park's group.
    pub fn reason(&self, entry: &ParkEntry) -> Arc<str> {
        let causes = self.causes();
        causes.list[causes.place(entry.shape)].name.clone()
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
        self.partitions.values().flat_map(PartitionIndex::entries)
    }

    pub fn entry(&self, partition: i32, offset: i64) -> Option<&ParkEntry> {
        self.partitions.get(&partition)?.entry_from(offset).filter(|entry| entry.position.offset == offset)
    }

    /// Whether the park at this place may be among those that are only counted.
    pub(super) fn may_be_unlisted(&self, Position { partition, offset, .. }: Position) -> bool {
        let mut blocks = self.partitions.get(&partition).into_iter().flat_map(|it| it.unlisted.values());
        blocks.any(|block| block.offsets.contains(&offset)) && self.entry(partition, offset).is_none()
    }

    /// The counts of the parks past the limit, by reason, and whether their states are still true.
    pub(super) fn unlisted_tallies(&self, revision: Option<u64>) -> impl Iterator<Item = (Symbol, &ParkCounts, bool)> {
        self.partitions.values().flat_map(|it| it.unlisted.values()).flat_map(move |unlisted| {
            let current = revision.is_some() && unlisted.revision == revision;
            unlisted.reasons.iter().map(move |(reason, tally)| (*reason, tally, current))
        })
    }

    /// How many parks are counted but not listed.
    pub fn unlisted(&self) -> u64 {
        self.unlisted_tallies(None).map(|(_, tally, _)| tally.count).sum()
    }

    pub fn listed(&self) -> u64 {
        self.partitions.values().map(PartitionIndex::listed).sum()
    }

    /// The offsets read, and all the offsets. `None` until the topic has been reached.
    pub fn progress(&self) -> Option<(u64, u64)> {
        let sum = |offsets: fn(&PartitionIndex) -> i64| self.partitions.values().map(|it| offsets(it) as u64).sum();
        (!self.partitions.is_empty()).then(|| (sum(|it| it.next - it.low), sum(|it| it.end.max(it.next) - it.start)))
    }

    /// The offsets that are still to be read going backwards.
    pub(super) fn older_unread(&self) -> u64 {
        self.partitions.values().map(|it| (it.low - it.start) as u64).sum()
    }

    pub(super) fn has_newest(&self) -> bool {
        self.partitions.values().all(PartitionIndex::has_newest)
    }

    /// Every park that failed after this time is listed.
    pub(super) fn listed_since(&self) -> Millis {
        let read_back_to = |it: &PartitionIndex| match it.entry_from(it.low) {
            _ if !it.has_newest() => Millis::MAX,
            _ if it.older_unread().is_empty() => Millis::MIN,
            oldest => oldest.map_or(Millis::MAX, |entry| entry.failed_at),
        };
        let unlisted = self.unlisted_tallies(None).map(|(_, tally, _)| tally.last);
        self.partitions.values().map(read_back_to).chain(unlisted).max().unwrap_or(Millis::MAX)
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

    /// Has a partition of which nothing has been read be followed from `from`, and read backwards from there.
    pub(super) fn begin_partition(&mut self, span: Span, from: i64) {
        self.partitions.insert(span.partition, PartitionIndex::new(span.start, from, span.end));
    }

    /// Takes in a partition's offsets, and drops what retention has deleted. Gives the offsets that went unread.
    pub(super) fn set_offsets(&mut self, id: i32, start: i64, end: i64) -> u64 {
        self.partitions.entry(id).or_insert_with(|| PartitionIndex::new(start, start, end)).end = end;
        self.set_start(id, start)
    }

    pub(super) fn set_start(&mut self, id: i32, start: i64) -> u64 {
        self.partitions.get_mut(&id).map_or(0, |partition| partition.set_start(start))
    }

    /// Drops the parks that compaction has removed. `left` has the offsets that remain in `span`, in order.
    pub(super) fn keep_only(&mut self, span: Span, left: &[i64]) {
        let Some(partition) = self.partitions.get_mut(&span.partition) else { return };
        let stays = |offset: i64| !(span.start..span.end).contains(&offset) || left.binary_search(&offset).is_ok();
        for entries in [&mut partition.older, &mut partition.newer] {
            entries.retain(|entry| stays(entry.position.offset));
        }
        partition.count_again(|partition, block @ Unlisted { offsets, .. }| {
            let remaining =
                left.partition_point(|it| *it < offsets.end) - left.partition_point(|it| *it < offsets.start);
            span.start <= offsets.start && offsets.end <= span.end && remaining as u64 != partition.parks_within(block)
        });
    }

    /// Notes that a partition holds no more records below `next`.
    pub(super) fn advance(&mut self, id: i32, next: i64) {
        if let Some(partition) = self.partitions.get_mut(&id) {
            partition.next = partition.next.max(next);
        }
    }

    /// Goes back to count the unlisted parks again, if their states came from another revision of the ledger.
    pub(super) fn recount(&mut self, revision: u64) {
        self.partitions.values_mut().for_each(|it| it.count_again(|_, block| block.revision != Some(revision)));
    }

    pub(super) fn read_unlisted_again(&mut self) {
        self.partitions.values_mut().for_each(|partition| partition.count_again(|_, _| true));
    }

    /// From each partition's first entry, or first offset that has been read, up to its live end.
    pub(super) fn known_spans(&self) -> Vec<Span> {
        let start = |it: &PartitionIndex| it.entries().next().map_or(it.low, |entry| entry.position.offset.min(it.low));
        self.partitions.iter().map(|(&partition, it)| Span { partition, start: start(it), end: it.next }).collect()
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

#[derive(Debug, Default)]
pub struct Index {
    pub(super) pipelines: BTreeMap<PipelineId, PipelineIndex>,
    /// Stands for a pipeline that has not been read yet.
    empty: PipelineIndex,
    pub(super) limit: u64,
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

    /// What any of these pipelines of one topic has yet to read going backwards. The partition of which least has been
    /// read comes first.
    pub(super) fn older_spans(&self, pipelines: impl Iterator<Item = PipelineId>) -> Vec<Span> {
        let partitions = pipelines.flat_map(|pipeline| &self.of(pipeline).partitions);
        let least_read = partitions.into_grouping_map().max_by_key(|_, partition| partition.low).into_iter();
        let spans = least_read.sorted_by_key(|(id, partition)| (partition.first_end - partition.low, **id));
        spans
            .map(|(&partition, it)| Span { partition, start: it.start, end: it.low })
            .filter(|it| it.offsets() > 0)
            .collect()
    }
}

pub(super) fn entry(decoded: &Decoded, names: &mut ParkTexts) -> ParkEntry {
    use TextColumn::{Destination, Event, Outline, Recipients, Step, Target, Tenant};
    let symbols = [Outline, Step, Tenant, Event, Destination, Target, Recipients];
    let symbols = symbols.map(|column| names.columns[column as usize].intern(decoded.text(column)));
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
        lacks_labels: decoded.lacks_labels,
        readable: park.is_some() && symbols[Target as usize] != OTHER,
        shape: names.shapes.intern(&decoded.reason, symbols[Outline as usize]),
        symbols,
        known: AtomicU32::new(u32::MAX),
    }
}
