//! The entries of every pipeline's dead letters, in the order of their offsets.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use parking_lot::Mutex;

use super::names::{COLUMNS, NONE, OTHER, Symbol, TextColumn, TextPool};
use super::totals::PackedPark;
use super::{Decoded, ParkCounts, ParkState, Standings};
use crate::pipeline::{Hazard, ParkKey, PipelineId};
use crate::record::{Identity, Millis, Position};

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
    /// False if the record is no park of its format, or if its target is past the bound on names.
    pub readable: bool,
    pub(super) symbols: [Symbol; COLUMNS],
    /// The ledger's revision when it was last asked about this park, and in the low three bits its answer.
    known: AtomicU32,
}

const HOUR: Millis = 3_600_000;

impl ParkEntry {
    /// At least an hour before it failed, which allows for clocks and for parks that do not say.
    pub fn came_at(&self) -> Millis {
        self.failed_at.saturating_sub(HOUR * Millis::from(self.hours_waited.max(1)))
    }

    /// Asks the ledger once for each of its revisions.
    pub(super) fn state(
        &self,
        pipeline: PipelineId,
        shelf: &PipelineIndex,
        standings: &dyn Standings,
    ) -> Option<ParkState> {
        let revision = (standings.revision()? as u32) << 3;
        if let Some(state) = ParkState::ALL.get((self.known.load(Ordering::Relaxed) ^ revision) as usize) {
            return Some(*state);
        }
        let state = standings.state(pipeline, shelf.key(self))?;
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
    pub fn of(span: Option<Millis>, has_other_bound: bool) -> Self {
        span.map_or(if has_other_bound { Self::Unknown } else { Self::Forever }, Self::For)
    }

    /// The earliest time at which retention may delete a record with this timestamp.
    pub fn takes(self, timestamp: Option<Millis>) -> Option<Millis> {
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
    low: i64,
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
    /// Counts the times that the topic was found to be a new one.
    pub(super) epoch: u32,
    pub(super) lanes: BTreeMap<i32, PartitionIndex>,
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
        self.lanes.values().flat_map(|lane| &lane.entries)
    }

    pub fn entry(&self, partition: i32, offset: i64) -> Option<&ParkEntry> {
        let entries = &self.lanes.get(&partition)?.entries;
        entries.get(entries.binary_search_by_key(&offset, |entry| entry.position.offset).ok()?)
    }

    /// The counts of the parks past the limit, by reason, and whether their states are still true.
    pub(super) fn unlisted_tallies(&self, revision: Option<u64>) -> impl Iterator<Item = (Symbol, &ParkCounts, bool)> {
        self.lanes.values().flat_map(|lane| &lane.unlisted).flat_map(move |unlisted| {
            let current = revision.is_some() && unlisted.revision == revision;
            unlisted.reasons.iter().map(move |(reason, tally)| (*reason, tally, current))
        })
    }

    /// How many parks are counted but not listed.
    pub fn unlisted(&self) -> u64 {
        self.unlisted_tallies(None).map(|(_, tally, _)| tally.count).sum()
    }

    pub fn listed(&self) -> u64 {
        self.lanes.values().map(|lane| lane.entries.len() as u64).sum()
    }

    /// The offsets read, and all the offsets. `None` until the topic has been reached.
    pub fn progress(&self) -> Option<(u64, u64)> {
        let sum =
            |to: fn(&PartitionIndex) -> i64| self.lanes.values().map(|lane| (to(lane) - lane.low).max(0) as u64).sum();
        (!self.lanes.is_empty()).then(|| (sum(|lane| lane.next), sum(|lane| lane.end.max(lane.next))))
    }

    /// The offset to read next, for each partition.
    pub fn cursors(&self) -> impl Iterator<Item = (i32, i64)> {
        self.lanes.iter().map(|(partition, lane)| (*partition, lane.next))
    }

    /// Forgets a topic that was deleted. Names stay, so that a group that was picked keeps its meaning.
    pub fn clear(&mut self) {
        self.epoch += u32::from(!self.lanes.is_empty());
        self.lanes.clear();
    }

    /// Takes in a partition's offsets, and drops what retention has deleted. Gives the offsets that went unread.
    pub fn set_offsets(&mut self, partition: i32, low: i64, end: i64) -> u64 {
        let lane =
            self.lanes.entry(partition).or_insert_with(|| PartitionIndex { next: low, ..PartitionIndex::default() });
        let missed = u64::try_from(low - lane.next).unwrap_or(0);
        lane.entries.drain(..lane.entries.partition_point(|entry| entry.position.offset < low));
        if lane.entries.len() < lane.entries.capacity() / 4 {
            lane.entries.shrink_to_fit();
        }
        // Counts do not say which offsets they came from, so what is left of them has to be counted again.
        if lane.unlisted.take_if(|unlisted| unlisted.from < low).is_some() {
            lane.next = low;
        }
        (lane.low, lane.end, lane.next) = (low, end, lane.next.max(low));
        missed
    }

    /// Drops the entries at the partitions and offsets that `is_gone` picks, and gives how many those were.
    pub fn forget(&mut self, is_gone: impl Fn(i32, i64) -> bool) -> u64 {
        let before = self.listed();
        for (partition, lane) in &mut self.lanes {
            lane.entries.retain(|entry| !is_gone(*partition, entry.position.offset));
        }
        before - self.listed()
    }

    /// Notes that a partition holds no more records below `next`.
    pub fn advance(&mut self, partition: i32, next: i64) {
        if let Some(lane) = self.lanes.get_mut(&partition) {
            lane.next = lane.next.max(next);
        }
    }

    /// Goes back to count the unlisted parks again, if their states came from another revision of the ledger.
    pub fn recount(&mut self, revision: u64) {
        for lane in self.lanes.values_mut() {
            if let Some(stale) = lane.unlisted.take_if(|unlisted| unlisted.revision != Some(revision)) {
                lane.next = stale.from;
            }
        }
    }
}

/// How far every partition reached at some moment.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Horizon(pub(super) Vec<(u32, BTreeMap<i32, i64>)>);

impl Horizon {
    /// False if a topic was made again between the two.
    pub fn same_topics(&self, other: &Self) -> bool {
        self.0.iter().zip(&other.0).all(|(own, other)| own.0 == other.0)
    }
}

#[derive(Debug)]
pub struct Index {
    /// One for each pipeline, in the profile's order.
    pub shelves: Vec<PipelineIndex>,
    limit: u64,
    /// Room for grouping, kept because allocators hold on to what each short-lived thread has freed.
    pub(super) members: Mutex<Vec<PackedPark>>,
}

impl Index {
    /// Lists up to `limit` parks over all the pipelines.
    pub fn new(pipelines: impl IntoIterator<Item = String>, limit: u64) -> Self {
        Self {
            shelves: pipelines
                .into_iter()
                .map(|name| PipelineIndex { name: name.into(), ..PipelineIndex::default() })
                .collect(),
            limit,
            members: Mutex::default(),
        }
    }

    pub fn pipelines(&self) -> impl Iterator<Item = (PipelineId, &PipelineIndex)> {
        (0..).map(PipelineId).zip(&self.shelves)
    }

    pub fn horizon(&self) -> Horizon {
        let ends =
            |shelf: &PipelineIndex| shelf.lanes.iter().map(|(id, lane)| (*id, lane.end.max(lane.next))).collect();
        Horizon(self.shelves.iter().map(|shelf| (shelf.epoch, ends(shelf))).collect())
    }

    /// How many offsets of a pipeline are still to be read below `horizon`.
    pub fn short_of(&self, horizon: &Horizon, pipeline: PipelineId) -> u64 {
        let (lanes, (_, ends)) = (&self.shelves[pipeline.0].lanes, &horizon.0[pipeline.0]);
        let left = |(partition, lane): (&i32, &PartitionIndex)| Some(lane.end.min(*ends.get(partition)?) - lane.next);
        lanes.iter().filter_map(left).map(|left| left.max(0) as u64).sum()
    }

    /// Adds parks in the order that they were read. One that is already in is ignored.
    pub fn add(&mut self, pipeline: PipelineId, parks: impl IntoIterator<Item = Decoded>, standings: &dyn Standings) {
        let mut room = self.limit.saturating_sub(self.shelves.iter().map(PipelineIndex::listed).sum());
        let shelf = &mut self.shelves[pipeline.0];
        for park in parks {
            let position = park.position;
            let Some(lane) = shelf.lanes.get_mut(&position.partition).filter(|lane| position.offset >= lane.next)
            else {
                continue;
            };
            lane.next = position.offset + 1;
            if room > 0 && lane.unlisted.is_none() {
                room -= 1;
                lane.entries.push_back(entry(&park, &mut shelf.names));
                continue;
            }
            let revision = standings.revision();
            let unlisted =
                lane.unlisted.get_or_insert(Unlisted { from: position.offset, revision, reasons: HashMap::new() });
            unlisted.revision = revision.filter(|_| unlisted.revision == revision);
            let reason = shelf.names[TextColumn::Reason as usize].intern(Some(&park.cause));
            let state = standings.state(pipeline, park.key());
            unlisted.reasons.entry(reason).or_default().add(park.failed_at(), position.timestamp, state);
        }
    }
}

fn entry(decoded: &Decoded, names: &mut [TextPool; COLUMNS]) -> ParkEntry {
    use TextColumn::{Destination, Event, Reason, Recipients, Step, Target, Tenant};
    let symbols = [Reason, Step, Tenant, Event, Destination, Target, Recipients];
    let symbols = symbols.map(|column| names[column as usize].intern(decoded.text(column)));
    let came_at = decoded.park.as_ref().ok().and_then(|park| park.came_at);
    ParkEntry {
        hours_waited: came_at.map_or(0, |at| (decoded.failed_at().saturating_sub(at) / HOUR + 1).clamp(0, 255) as u8),
        partial: decoded.park.as_ref().is_ok_and(|park| park.partial),
        retried: decoded.park.as_ref().is_ok_and(|park| park.retried),
        position: decoded.position,
        failed_at: decoded.failed_at(),
        identity: decoded.identity(),
        hazard: decoded.park.as_ref().ok().and_then(|park| park.hazard),
        size: decoded.size,
        readable: decoded.park.is_ok() && symbols[Target as usize] != OTHER,
        symbols,
        known: AtomicU32::new(u32::MAX),
    }
}
