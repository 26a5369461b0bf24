//! What is known of one partition: which of its offsets have been read, and which of their parks are listed.

use std::ops::Range;

use super::index::{PartitionIndex, Unlisted};
use super::names::Symbol;
use super::{ParkEntry, ParkState};
use crate::runtime::prelude::*;

/// Retention that cuts into one block of unlisted parks has only that block read again.
const MOST_BLOCKS: usize = 16;

/// All that is kept of a park which is not listed.
pub(super) struct CountedPark {
    pub position: Position,
    pub failed_at: Millis,
    pub reason: Symbol,
    pub state: Option<ParkState>,
}

impl PartitionIndex {
    /// Nothing has been read. The reading goes on from `from` in both directions.
    pub fn new(start: i64, from: i64, end: i64) -> Self {
        Self { start, low: from, lowest_read: from, next: from, first_end: end, end, ..Self::default() }
    }

    /// In the order of their offsets.
    pub fn entries(&self) -> impl Iterator<Item = &ParkEntry> {
        self.older.iter().chain(&self.newer)
    }

    pub fn listed(&self) -> u64 {
        (self.older.len() + self.newer.len()) as u64
    }

    /// The first entry at `offset` or after it.
    pub fn entry_from(&self, offset: i64) -> Option<&ParkEntry> {
        self.older.get(place_of(&self.older, offset)).or_else(|| self.newer.get(place_of(&self.newer, offset)))
    }

    /// The offsets before those that have been read.
    pub fn older_unread(&self) -> Range<i64> {
        self.start..self.low
    }

    /// Whether it has been followed to where it ended when the reading began.
    pub fn has_newest(&self) -> bool {
        self.next >= self.first_end.min(self.end)
    }

    /// Drops what retention has deleted. Gives the offsets that went without ever having been read.
    pub fn set_start(&mut self, start: i64) -> u64 {
        // An answer about offsets can be older than what a fetch has shown.
        if start <= self.start {
            return 0;
        }
        let missed = (start.min(self.lowest_read) - self.start) + (start - self.next).max(0);
        for entries in [&mut self.older, &mut self.newer] {
            entries.drain(..place_of(entries, start));
        }
        self.release_spare_memory();
        self.read_again_below(start);
        (self.start, self.lowest_read, self.next) = (start, self.lowest_read.max(start), self.next.max(start));
        missed as u64
    }

    /// Takes the offsets below `offset` for unread. A block's counts cannot be split, so each goes whole.
    /// Entries stay, until the reading comes to them and replaces them.
    pub fn read_again_below(&mut self, offset: i64) {
        self.low = self.low.max(offset);
        while let Some(first) = self.unlisted.first_entry().filter(|first| first.get().offsets.start < self.low) {
            self.low = self.low.max(first.remove().offsets.end);
        }
    }

    /// Goes back to read the blocks that `is_wrong` picks, and all below them.
    pub fn count_again(&mut self, is_wrong: impl Fn(&Self, &Unlisted) -> bool) {
        if let Some(last) = self.unlisted.values().rfind(|block| is_wrong(self, block)) {
            self.read_again_below(last.offsets.end);
        }
    }

    /// Takes in every park from `from` up to where the reading had come back to, in the order of their offsets.
    pub fn add_older(&mut self, from: i64, mut entries: Vec<ParkEntry>) {
        let first_newer = self.newer.front().map_or(i64::MAX, |entry| entry.position.offset);
        let newer = entries.split_off(entries.partition_point(|entry| entry.position.offset < first_newer));
        replace(&mut self.older, from..self.low, entries);
        replace(&mut self.newer, from..self.low, newer);
        (self.low, self.lowest_read) = (from, self.lowest_read.min(from));
    }

    /// Counts a park that is no longer listed. `revision` is that of the ledger which gave its state.
    pub fn count_unlisted(&mut self, park: &CountedPark, revision: Option<u64>) {
        let offset = park.position.offset;
        // It will be counted when the reading comes to it again.
        if offset < self.low {
            return;
        }
        let empty = || Unlisted { offsets: offset..offset + 1, revision, reasons: HashMap::new() };
        let block = self.unlisted.entry(offset >> self.block_bits).or_insert_with(empty);
        block.widen(offset..offset + 1, revision);
        block.reasons.entry(park.reason).or_default().add(park.failed_at, park.position.timestamp, park.state);
        while self.unlisted.len() > MOST_BLOCKS {
            self.double_blocks();
        }
    }

    fn double_blocks(&mut self) {
        self.block_bits += 1;
        for (number, block) in std::mem::take(&mut self.unlisted) {
            match self.unlisted.get_mut(&(number >> 1)) {
                Some(neighbour) => neighbour.absorb(block),
                None => drop(self.unlisted.insert(number >> 1, block)),
            }
        }
    }

    /// How many parks are known to be at the offsets of a block, listed or not.
    pub fn parks_within(&self, block: &Unlisted) -> u64 {
        let listed = |entries| place_of(entries, block.offsets.end) - place_of(entries, block.offsets.start);
        (listed(&self.older) + listed(&self.newer)) as u64 + block.reasons.values().map(|it| it.count).sum::<u64>()
    }

    pub fn release_spare_memory(&mut self) {
        for entries in [&mut self.older, &mut self.newer] {
            if entries.len() < entries.capacity() / 3 {
                entries.shrink_to(entries.len() + entries.len() / 4);
            }
        }
    }
}

impl Unlisted {
    fn widen(&mut self, offsets: Range<i64>, revision: Option<u64>) {
        self.offsets = self.offsets.start.min(offsets.start)..self.offsets.end.max(offsets.end);
        self.revision = revision.filter(|_| self.revision == revision);
    }

    fn absorb(&mut self, other: Self) {
        self.widen(other.offsets, other.revision);
        other.reasons.iter().for_each(|(reason, tally)| self.reasons.entry(*reason).or_default().merge(tally, true));
    }
}

/// How many of the entries are below `offset`.
fn place_of(entries: &VecDeque<ParkEntry>, offset: i64) -> usize {
    entries.partition_point(|entry| entry.position.offset < offset)
}

/// Puts `new` in the place of the entries at `offsets`.
fn replace(entries: &mut VecDeque<ParkEntry>, offsets: Range<i64>, new: Vec<ParkEntry>) {
    let (before, through) = (place_of(entries, offsets.start), place_of(entries, offsets.end));
    entries.rotate_left(before);
    entries.drain(..through - before);
    new.into_iter().rev().for_each(|entry| entries.push_front(entry));
    entries.rotate_right(before);
}
