//! Tells which of a run's records a new park, or a record on a retry topic, is another failure of.

use xxhash_rust::xxh3::xxh3_64;

use crate::replay::quick_map::QuickMap;
use crate::runtime::prelude::*;

/// Where a record is on the targets.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct TargetOffset {
    pub target: usize,
    pub partition: i32,
    pub offset: i64,
}

/// Hashes of a record's key and value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fingerprint {
    pub key: Option<u64>,
    pub value: u64,
}

impl Fingerprint {
    pub fn of(key: Option<&[u8]>, value: Option<&[u8]>) -> Self {
        Self { key: key.map(xxh3_64), value: value.map_or(0, xxh3_64) }
    }

    pub fn of_record(record: &Record) -> Self {
        Self::of(record.key.as_deref(), record.value.as_deref())
    }
}

/// A record that the run sent: its slot, and its event.
pub type SentRecord = (u32, Identity);

/// The best that a failed record says about where it came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OriginHint {
    /// It has this run's headers.
    Headers(SentRecord),
    /// It names this place on a target.
    Origin(TargetOffset),
    /// It says nothing, and these are the bytes that failed.
    Bytes(Fingerprint),
}

/// What a run has sent, by each hint.
#[derive(Default)]
pub struct SentRecords {
    by_place: QuickMap<TargetOffset, SentRecord>,
    /// By the hash of the value, oldest first, each with the hash of its key.
    by_value: QuickMap<u64, Vec<(Option<u64>, SentRecord)>>,
    has_bytes: HashSet<u32>,
    /// The record that each park, by its partition and offset, was taken for on its bytes alone.
    taken: QuickMap<(i32, i64), SentRecord>,
    /// Each slot and follower that has such a park.
    is_taken: HashSet<(u32, u8)>,
}

impl SentRecords {
    pub fn add_bytes(&mut self, own: SentRecord, bytes: Fingerprint) {
        let alike = self.by_value.entry(bytes.value).or_default();
        alike.extend(self.has_bytes.insert(own.0).then_some((bytes.key, own)));
    }

    pub fn add_place(&mut self, own: SentRecord, place: TargetOffset) {
        self.by_place.insert(place, own);
    }

    /// Every record that fits the hint, newest first. Records with equal bytes cannot be told apart.
    pub fn matches(&self, hint: OriginHint) -> Vec<SentRecord> {
        match hint {
            OriginHint::Headers(own) => vec![own],
            OriginHint::Origin(place) => Vec::from_iter(self.by_place.get(&place).copied()),
            OriginHint::Bytes(Fingerprint { key, value }) => {
                let alike = self.by_value.get(&value).into_iter().flatten().rev();
                alike.filter(|(sent, _)| key.is_none() || *sent == key).map(|(_, own)| *own).collect()
            }
        }
    }

    /// The one record that the park at `at` is counted against. Among equal bytes each park of a group takes another.
    pub fn take(&mut self, hint: OriginHint, follower: u8, at: (i32, i64)) -> Option<SentRecord> {
        if !matches!(hint, OriginHint::Bytes(_)) {
            return self.matches(hint).pop();
        }
        if let Some(own) = self.taken.get(&at) {
            return Some(*own);
        }
        let own = self.matches(hint).into_iter().find(|(slot, _)| !self.is_taken.contains(&(*slot, follower)))?;
        self.is_taken.insert((own.0, follower));
        self.taken.insert(at, own);
        Some(own)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::replay::fixtures::identity;

    #[test]
    fn each_park_of_equal_bytes_counts_against_one_record_however_often_it_is_read() {
        let (mut sent, bytes) = (SentRecords::default(), Fingerprint::of(Some(b"k"), Some(b"same")));
        (0..2).for_each(|slot| sent.add_bytes((slot, identity(slot)), bytes));
        let mut slot_of = |bytes, offset| sent.take(OriginHint::Bytes(bytes), 0, (0, offset)).map(|(slot, _)| slot);
        assert_eq!(slot_of(Fingerprint::of(Some(b"other"), Some(b"same")), 6), None);
        assert_eq!([7, 7, 8, 9].map(|offset| slot_of(bytes, offset)), [Some(1), Some(1), Some(0), None]);
        assert!(sent.take(OriginHint::Bytes(bytes), 1, (0, 10)).is_some(), "another group can park the same record");
    }
}
