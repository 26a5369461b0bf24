//! Which of the events in its scope a backfill sends.

use crate::pipeline::ParkKey;
use crate::replay::ledger::{Standing, Twins};
use crate::replay::plan::{Candidate, Reason};
use crate::replay::{Dlq, Ledger, Listed};
use crate::runtime::prelude::*;
use crate::vendors::lago::StoredEvent;

/// One record of an event on the raw topic, where every retry and replay leaves another.
#[derive(Clone, Copy, Debug)]
pub struct RawCopy {
    pub identity: Identity,
    pub partition: i32,
    /// False for a copy that a replay or a reprocess made, which may have lost the event's `source`.
    pub original: bool,
    /// Whether the consumer evaluates no expression on it.
    pub evaluated: bool,
    pub offset: i64,
    pub timestamp: Millis,
    /// The event's own time.
    pub time: Millis,
}

impl RawCopy {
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
pub struct Exclusions {
    pub partial: bool,
    /// Events that their parks keep out.
    pub barred: HashMap<Identity, (Reason, Arc<str>)>,
    /// Events with a park that the backfill settles. The park has what ClickHouse lacks of them.
    pub parked: HashSet<Identity>,
    /// Events that are on the raw topic, and that the consumer has not come to.
    pub queued: HashSet<Identity>,
    /// Sorted.
    pub enriched: Vec<Identity>,
    /// Before this time, an event may have been enriched without a trace being left.
    pub blind_before: Option<Millis>,
    /// Whether the operator takes events that ClickHouse cannot rebuild exactly.
    pub takes_inexact: bool,
    /// ClickHouse's rows that are the same event as the row before them, by their own identities.
    pub repeated_rows: HashSet<Identity>,
    /// The event of the last row that `note_row` took.
    pub last_event: Option<Identity>,
}

impl Exclusions {
    /// Takes the open parks of the events. Gives those that the backfill settles: only a full one, as it is planned, can.
    pub fn take_parks(
        &mut self,
        candidates: Vec<Candidate>,
        include: &[Reason],
        can_settle: bool,
        from_table: bool,
    ) -> Vec<(Identity, Listed)> {
        let needs_replay = (Reason::Parked, "they failed and are parked, so replay their parks instead".into());
        let mut settled = Vec::new();
        for candidate in candidates {
            match if can_settle { candidate.barred(include) } else { Some(&needs_replay) } {
                Some(objection) => drop(self.barred.insert(candidate.identity, objection.clone())),
                // A park that asks for a partial pass is of a reprocess's copy, which has lost what the event had.
                None if candidate.partial && from_table && !self.takes_inexact => {}
                None => settled.push((candidate.identity, candidate.into_listed())),
            }
        }
        settled
    }

    /// Why an event that has been there `since` stays out, if it does.
    pub fn bar(&self, identity: Identity, since: Millis) -> Option<(Reason, &str)> {
        if !self.partial && self.is_enriched(identity) {
            Some((Reason::AlreadyEnriched, "a second enriched record could be charged twice"))
        } else if let Some((reason, why)) = self.barred.get(&identity) {
            Some((*reason, why))
        } else if self.queued.contains(&identity) {
            Some((Reason::Queued, "they are on the raw topic, and the consumer has yet to read them"))
        } else if self.blind_before.is_some_and(|horizon| since < horizon) {
            let why = "the enriched topic no longer reaches back to them, so they may have been enriched";
            Some((Reason::Unverified, why))
        } else {
            None
        }
    }

    fn is_enriched(&self, identity: Identity) -> bool {
        self.enriched.binary_search(&identity).is_ok()
    }

    /// As `bar`, for the copy of an event that is on the raw topic.
    pub fn bar_copy(&self, copy: &RawCopy, since: Millis) -> Option<(Reason, &str)> {
        let is_inexact = !copy.original && !self.takes_inexact;
        self.bar(copy.identity, since).or(is_inexact.then_some((Reason::Inexact, Self::ONLY_A_COPY)))
    }

    pub const ONLY_A_COPY: &'static str =
        "the raw topic has only a reprocess's copy of them, which may have been rebuilt without its `source`";

    /// Takes each of ClickHouse's rows in its order, before it is judged. An event has two rows, a millisecond apart,
    /// once a backfill has sent it with the time that the consumer gave it.
    pub fn note_row(&mut self, row: &StoredEvent) {
        let event = self.judge_stored(row).ok().map(|(_, identity)| identity);
        if event.is_some() && std::mem::replace(&mut self.last_event, event) == event {
            self.repeated_rows.insert(row.identity());
        }
    }

    /// The time and the identity under which a stored event goes, or why it stays out.
    pub fn judge_stored(&self, event: &StoredEvent) -> Result<(Millis, Identity), (Reason, &str)> {
        let possible = event.possible_identities();
        if self.repeated_rows.contains(&possible[0].1) {
            let why = "ClickHouse has their events twice, a millisecond apart, and each goes once";
            return Err((Reason::Duplicate, why));
        }
        if let Some(bar) = possible.iter().find_map(|(_, identity)| self.bar(*identity, Millis::MAX)) {
            return Err(bar);
        }
        match possible.into_iter().find(|(_, identity)| self.is_exact(*identity)) {
            Some(exact) => Ok(exact),
            None if self.takes_inexact => Ok(possible[0]),
            None => Err((Reason::Inexact, self.why_inexact())),
        }
    }

    /// ClickHouse's raw row does not say whether an expression is still to run, or an in-advance charge still due. An
    /// enriched row holds the expression's result, which is all that a partial pass needs. A park holds everything.
    pub fn is_exact(&self, identity: Identity) -> bool {
        if self.partial { self.is_enriched(identity) } else { self.parked.contains(&identity) }
    }

    pub fn why_inexact(&self) -> &'static str {
        match self.partial {
            true => "ClickHouse has no enriched row of them, so a metric's expression would not be evaluated",
            false => {
                "they have no park, and ClickHouse does not store `source`, so they would get no in-advance charge and a \
                 metric's expression would not be evaluated; --source kafka sends them exactly"
            }
        }
    }
}

/// Why a park that is not open keeps its event out. `own` is the backfill's place in the ledger, once it has one.
///
/// What was barred when the plan was made stays barred, however its park has fared since.
pub fn barred_by_ledger(ledger: &Ledger, dlq: &Dlq, key: ParkKey, partial: bool, own: Option<usize>) -> Option<Reason> {
    let seen = own.map_or(i64::MAX, |own| ledger.runs()[own].seen);
    let was_over = |run: usize| ledger.runs()[run].is_over() && ledger.runs()[run].last_held < Some(seen);
    let is_recent = || ledger.dismissal_of(dlq, key.position).is_some_and(|dismissal| dismissal.offset >= seen);
    match ledger.standing(dlq, Twins::Separate, key) {
        Standing::Held(run) | Standing::Replayed(run) if Some(run) != own && !was_over(run) => Some(Reason::Held),
        Standing::Dismissed if !partial || is_recent() => Some(Reason::Dismissed),
        _ => None,
    }
}

/// Whether a backfill that may read either source reads ClickHouse, given how many of its events each has.
///
/// For a full pass ClickHouse is exact only for parked events, and Kafka for all that it has.
pub fn prefers_table(in_table: u64, on_kafka: u64, partial: bool, takes_inexact: bool) -> bool {
    in_table > on_kafka && (partial || on_kafka == 0 || takes_inexact)
}

/// Chooses the partial records that go first, so that their canary can prove something.
#[derive(Debug, Default)]
pub struct CanaryChoice<T>(BTreeMap<(bool, bool, Identity), T>);

impl<T> CanaryChoice<T> {
    pub const SIZE: usize = 20;

    /// Best are events that had an expanded record, and so a charge, and then those that are simple to make harmless.
    /// Among equals the identity decides, which makes them a random sample.
    pub fn offer(&mut self, identity: Identity, had_output: bool, evaluated: bool, event: impl FnOnce() -> T) {
        let rank = (!had_output, !evaluated, identity);
        if self.0.len() < Self::SIZE || self.0.last_key_value().is_some_and(|(worst, _)| rank < *worst) {
            self.0.insert(rank, event());
        }
        if self.0.len() > Self::SIZE {
            self.0.pop_last();
        }
    }

    /// Best first.
    pub fn finish(self) -> Vec<T> {
        self.0.into_values().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::replay::Event;
    use crate::replay::fixtures::{candidate, dlq, entry, identity, key, listed, park, plan};

    #[test]
    fn a_park_keeps_its_event_out_unless_the_backfill_settles_it() {
        let outcome = |park: Candidate, can_settle| {
            let mut exclusions = Exclusions::default();
            let settled = exclusions.take_parks(vec![park], &[], can_settle, true).len();
            (settled, exclusions.bar(identity(1), 0).map(|(reason, _)| reason))
        };
        let unsafe_park = Candidate { objections: vec![(Reason::PartlyProcessed, "".into())], ..candidate(1) };
        assert_eq!([outcome(candidate(1), true), outcome(candidate(1), false)], [(1, None), (0, Some(Reason::Parked))]);
        assert_eq!(outcome(unsafe_park, true), (0, Some(Reason::PartlyProcessed)));
        assert_eq!(outcome(Candidate { partial: true, ..candidate(1) }, true), (0, None));
    }

    #[test]
    fn an_event_whose_park_another_run_holds_or_that_was_dismissed_stays_out() {
        let (mut ledger, note) = (Ledger::default(), String::new);
        let planned = Event::Planned { plan: Box::new(plan(1)), note: note(), parts: 1, seen: 0 };
        let dismissed = Event::Dismissed { dlq: dlq("dlq"), note: note(), parts: 1 };
        for (id, event, last) in [("r", 1, planned), ("d", 2, dismissed)] {
            for event in Event::list_before(&listed([event]), |_| last) {
                ledger.apply(ledger.next_offset(), entry(id, event));
            }
        }
        let bar = |event, partial, own| barred_by_ledger(&ledger, &dlq("dlq"), key(park(event), event), partial, own);
        assert_eq!([bar(1, true, None), bar(1, true, Some(0)), bar(3, false, None)], [Some(Reason::Held), None, None]);
        assert_eq!([bar(2, false, None), bar(2, true, Some(0))], [Some(Reason::Dismissed); 2]);
        assert_eq!(bar(2, true, None), None);
    }

    #[test]
    fn clickhouse_is_read_only_if_it_has_more_and_can_give_them_exactly() {
        assert!(prefers_table(2, 1, true, false) && prefers_table(1, 0, false, false));
        assert!(prefers_table(2, 1, false, true));
        assert!(!prefers_table(2, 1, false, false) && !prefers_table(1, 1, true, true));
    }

    #[test]
    fn the_last_original_is_sent_and_a_mere_copy_has_no_known_age() {
        let copy = |event, offset, original| {
            let (identity, timestamp) = (identity(event), offset);
            RawCopy { identity, partition: 0, original, evaluated: true, offset, timestamp, time: 0 }
        };
        let mut copies = [copy(1, 10, true), copy(1, 20, true), copy(1, 30, false), copy(2, 40, false)];
        let best = RawCopy::best(&mut copies).map(|(copy, since)| (copy.offset, since));
        assert_eq!(best.sorted().collect_vec(), [(20, 10), (40, Millis::MIN)]);
    }
}
