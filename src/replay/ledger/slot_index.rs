//! Finds the slots that list an event, or a park, among those of all runs.

use std::cmp::Reverse;
use std::hash::{BuildHasher, Hash};
use std::marker::PhantomData;
use std::sync::OnceLock;

use hashbrown::HashTable;

use super::packed_events::PackedEvents;
use super::slots::RunSlots;
use crate::runtime::prelude::*;

/// What slots are found by. A part has one row for each.
pub trait SlotKey: Eq + Copy {
    /// Neighbouring rows of one block share an entry of the table.
    fn block(self) -> impl Hash + Eq;
    fn rows(part: &PackedEvents) -> usize;
    fn in_row(part: &PackedEvents, row: usize) -> Self;
    fn event_of(part: &PackedEvents, row: usize) -> usize;
}

impl SlotKey for Identity {
    fn block(self) -> impl Hash + Eq {
        self
    }

    fn rows(part: &PackedEvents) -> usize {
        part.event_count()
    }

    fn in_row(part: &PackedEvents, row: usize) -> Self {
        part.identity(row)
    }

    fn event_of(_: &PackedEvents, row: usize) -> usize {
        row
    }
}

impl SlotKey for Position {
    /// A plan lists its parks in their order.
    fn block(self) -> impl Hash + Eq {
        (self.partition, self.offset / 8)
    }

    fn rows(part: &PackedEvents) -> usize {
        part.park_count()
    }

    fn in_row(part: &PackedEvents, row: usize) -> Self {
        part.park(row)
    }

    fn event_of(part: &PackedEvents, row: usize) -> usize {
        part.event_of(row)
    }
}

/// Numbers the rows of all its parts in turn, and keeps only those numbers: the keys stay in the parts.
#[derive(Clone, Debug, Default)]
pub struct SlotIndex<K> {
    parts: Vec<IndexedPart>,
    rows: usize,
    /// How many rows begin a block.
    blocks: usize,
    /// Those rows, by the block's hash. It is made when it is first asked, and again once it is full.
    table: OnceLock<HashTable<u32>>,
    hasher: foldhash::fast::RandomState,
    key: PhantomData<K>,
}

#[derive(Clone, Debug)]
struct IndexedPart {
    first_row: u32,
    run: u32,
    first_slot: u32,
    events: Arc<PackedEvents>,
}

impl IndexedPart {
    /// Each row from this one on, with its key.
    fn keys<K: SlotKey>(&self, from: u32) -> impl Iterator<Item = (u32, K)> {
        (from..).zip(((from - self.first_row) as usize..K::rows(&self.events)).map(|row| K::in_row(&self.events, row)))
    }

    fn block_starts<K: SlotKey>(&self) -> impl Iterator<Item = (u32, K)> {
        self.keys::<K>(self.first_row).dedup_by(|(_, a), (_, b)| a.block() == b.block())
    }
}

impl<K: SlotKey> SlotIndex<K> {
    pub fn add(&mut self, run: u32, slots: &RunSlots) {
        let first_new = self.parts.len();
        for (first_slot, events) in slots.parts().iter().cloned() {
            let part = IndexedPart { first_row: self.rows as u32, run, first_slot, events };
            self.rows += K::rows(&part.events);
            self.blocks += part.block_starts::<K>().count();
            self.parts.push(part);
        }
        // A table that grew by itself would be in memory twice, and fetch its keys from all over.
        if let Some(table) = self.table.take().filter(|table| table.capacity() >= self.blocks) {
            self.table = self.filled(table, &self.parts[first_new..]).into();
        }
    }

    fn filled(&self, mut table: HashTable<u32>, parts: &[IndexedPart]) -> HashTable<u32> {
        let hash = |(_, key): (u32, K)| self.hasher.hash_one(key.block());
        let rehash = |row: &u32| self.part_of(*row).keys(*row).next().map_or(0, hash);
        for part in parts {
            part.block_starts().for_each(|start| _ = table.insert_unique(hash(start), start.0, rehash));
        }
        table
    }

    fn part_of(&self, row: u32) -> &IndexedPart {
        &self.parts[self.parts.partition_point(|part| part.first_row <= row) - 1]
    }

    /// The runs and the slots that list `key`, latest first.
    pub fn find(&self, key: K) -> impl Iterator<Item = (u32, u32)> + use<K> {
        let table = self.table.get_or_init(|| self.filled(HashTable::with_capacity(self.blocks), &self.parts));
        let mut found = Vec::new();
        for &start in table.iter_hash(self.hasher.hash_one(key.block())) {
            let part = self.part_of(start);
            let block = part.keys::<K>(start).take_while(|(_, other)| other.block() == key.block());
            for (row, _) in block.filter(|(_, other)| *other == key) {
                found.push((
                    part.run,
                    part.first_slot + K::event_of(&part.events, (row - part.first_row) as usize) as u32,
                ));
            }
        }
        found.sort_unstable_by_key(|slot| Reverse(*slot));
        found.into_iter()
    }

    pub fn has(&self, key: K) -> bool {
        self.find(key).next().is_some()
    }
}
