//! Which of the events in its scope a backfill sends.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::Reason;
use crate::formats::{Identity, Millis, Position};

/// A backfill's selection, in the form that its source is read by.
#[derive(Debug)]
pub enum Picked {
    /// In the order of the topic.
    Kafka(Vec<Position>),
    Clickhouse(Sieve),
}

/// One record of an event on the raw topic, where every retry and replay leaves another.
#[derive(Clone, Copy, Debug)]
pub struct Copy {
    pub identity: Identity,
    pub partition: i32,
    /// False for a copy that a replay or a reprocess made, which may have lost the event's `source`.
    pub original: bool,
    pub offset: i64,
    pub timestamp: Millis,
    /// The event's own time.
    pub time: Millis,
}

impl Copy {
    pub fn position(&self) -> Position {
        Position { partition: self.partition, offset: self.offset, timestamp: self.timestamp }
    }

    /// For each event: the copy to send, which is its last original, and since when it is known to have been there.
    pub fn best(copies: &mut [Self]) -> impl Iterator<Item = (&Self, Millis)> {
        copies.sort_unstable_by_key(|copy| (copy.identity, copy.original, copy.timestamp, copy.partition, copy.offset));
        copies.chunk_by(|a, b| a.identity == b.identity).filter_map(|event| {
            let since = event.iter().filter(|copy| copy.original).map(|copy| copy.timestamp).min();
            Some((event.last()?, since.unwrap_or(Millis::MIN)))
        })
    }
}

/// Everything that keeps an event out of a backfill.
#[derive(Debug, Default)]
pub struct Sieve {
    /// Events that their parks keep out.
    pub barred: HashMap<Identity, (Reason, Arc<str>)>,
    /// Events that are on the raw topic, and that the consumer has not come to.
    pub queued: HashSet<Identity>,
    /// Sorted.
    pub enriched: Vec<Identity>,
    /// Before this time, an event may have been enriched without a trace being left.
    pub blind_before: Option<Millis>,
}

impl Sieve {
    /// Why an event that has been there `since` stays out, if it does.
    pub fn bar(&self, identity: Identity, since: Millis) -> Option<(Reason, &str)> {
        if self.enriched.binary_search(&identity).is_ok() {
            Some((Reason::AlreadyEnriched, "a second enriched record could be charged twice"))
        } else if let Some((reason, why)) = self.barred.get(&identity) {
            Some((*reason, why))
        } else if self.queued.contains(&identity) {
            Some((Reason::Queued, "they are on the raw topic, and the consumer has yet to read them"))
        } else if self.blind_before.is_some_and(|horizon| since < horizon) {
            Some((
                Reason::Unverified,
                "the enriched topic no longer reaches back to them, so they may have been enriched",
            ))
        } else {
            None
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_original_is_sent_and_a_mere_copy_has_no_known_age() {
        let copy = |event: u8, offset, original| Copy {
            identity: Identity::of(&[&[event]]),
            partition: 0,
            original,
            offset,
            timestamp: offset,
            time: 0,
        };
        let mut copies = [copy(1, 10, true), copy(1, 20, true), copy(1, 30, false), copy(2, 40, false)];
        let mut best: Vec<_> = Copy::best(&mut copies).map(|(copy, since)| (copy.offset, since)).collect();
        best.sort_unstable();
        assert_eq!(best, [(20, 10), (40, Millis::MIN)]);
    }
}
