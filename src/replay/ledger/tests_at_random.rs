//! The packed lists, their indexes and the quick check of a plan, against plain lists on seeded ledgers.

use fastrand::Rng;

use super::packed_events::PackedEvents;
use super::*;
use crate::pipeline::Recipient;
use crate::record::{Identity, Position};
use crate::replay::fixtures::{dlq, entry, identity, plan};

/// Few enough that plans often meet.
const EVENTS: u32 = 60;
const TOPICS: [&str; 2] = ["dlq", "other"];

fn park(n: u32) -> Position {
    let far = |shift: u32| (i64::from(n) - 9) << (n * shift % 56);
    let offset = if n.is_multiple_of(5) { far(7) } else { i64::from(n) / 4 - 9 };
    Position { partition: n as i32 % 2 * 300, offset, timestamp: far(11) }
}

fn random_event(rng: &mut Rng, rider: Option<Rider>) -> Listed {
    let names = [None, None, Some("a"), Some("b"), Some("a,b")];
    let becomes = (rng.u8(..4) == 0).then(|| identity(rng.u32(..EVENTS)));
    Listed {
        identity: (rng.u8(..100) > 0).then(|| identity(rng.u32(..EVENTS))),
        parks: (0..[0, 1, 1, 1, 2, 3][rng.usize(1..6) * usize::from(rng.u8(..100) > 0)])
            .map(|_| park(rng.u32(..2 * EVENTS)))
            .collect(),
        recipients: Recipient::all_of([names[rng.usize(..names.len())]]),
        edit: (rider.is_none() && rng.u8(..4) == 0).then(|| ListedEdit { bytes: identity(rng.u32(..)), becomes }),
        rider,
    }
}

/// A ledger, and beside it each run's events as they were listed.
#[derive(Default)]
struct TwoFolds {
    ledger: Ledger,
    plain: Vec<Vec<Listed>>,
    /// Whether runs are seldom left holding parks, so that many plans have no rival.
    is_tidy: bool,
}

impl TwoFolds {
    fn write(&mut self, id: &str, held: Option<(i64, u64)>, event: Event) -> i64 {
        let (offset, (claim, seq)) = (self.ledger.next_offset(), held.unzip());
        self.ledger.apply(offset, Entry { claim, seq, ..entry(id, event) });
        offset
    }

    /// Lists, plans or dismisses some events, and takes a run some way.
    fn step(&mut self, id: &str, rng: &mut Rng) {
        let sent = rng.u32(1..4);
        let mut events = Vec::from_iter((0..sent).map(|_| random_event(rng, None)));
        events.extend(rng.bool().then(|| random_event(rng, Some(Rider { slot: 0, follower: 1 }))));
        assert_eq!(Vec::from_iter(PackedEvents::of(&events).unpack()), events);
        let (first, second) = events.split_at(rng.usize(..=events.len()));
        for (part, events) in [(1, second), (0, first)] {
            self.write(id, None, Event::Listed { part, events: events.to_vec() });
        }
        let dlq = dlq(TOPICS[rng.usize(..2)]);
        if rng.u8(..10) == 0 {
            self.write(id, None, Event::Dismissed { dlq, note: String::new(), parts: 2 });
            return;
        }
        let proof = [DoneWhen::Copied, DoneWhen::default(), plan(0).proof][rng.usize(..3)].clone();
        let (plan, seen) = (Plan { dlq, proof, ..plan(sent as usize) }, self.ledger.next_offset() - rng.i64(0..16));
        let refusal = events.iter().find_map(|event| match event.identity.filter(|_| !event.parks.is_empty()) {
            Some(identity) => self.ledger.check_event(&plan, event, identity, seen).err(),
            None => Some("it lists an event without an identity or a park".into()),
        });
        self.write(id, None, Event::Planned { plan: Box::new(plan), note: String::new(), parts: 2, seen });
        assert_eq!(self.ledger.refusal(id), refusal.as_deref());
        if refusal.is_none() {
            self.plain.push(events);
            self.send(id, sent, rng);
        }
    }

    fn send(&mut self, id: &str, sent: u32, rng: &mut Rng) {
        let claimed =
            Event::Claimed { after: None, token: 1, lease_ms: 1, delivery_timeout_ms: 1, proxy_wait_ms: None };
        let (claim, to) = (self.write(id, None, claimed), Cursor::Slot(sent));
        let marks = |state| vec![Mark { state, records: sent.into(), slots: vec![(0, 9)], origins: vec![], why: None }];
        let (ends, ids, clear) = Default::default();
        let steps = [
            Event::Sending { to: to.clone(), records: sent.into(), ends, ids, clear },
            Event::Sent { to, until: Ends::default(), marks: marks(RecordState::Sent) },
            Event::Outcomes { batch: 0, marks: marks(RecordState::ALL[rng.usize(4..RecordState::ALL.len())]) },
        ];
        for (seq, event) in (1..).zip(steps).take(rng.usize(..if self.is_tidy { 200 } else { 12 })) {
            self.write(id, Some((claim, seq)), event);
        }
        if rng.bool() {
            self.write(id, None, Event::Aborted { note: String::new() });
        }
    }

    /// The replays from a topic that list a wanted event, latest first, by searching all of them.
    fn search(&self, topic: &str, is_wanted: impl Fn(&Listed) -> bool) -> Vec<(usize, u32, Option<Identity>)> {
        let runs = self.ledger.runs().iter().zip(&self.plain).enumerate();
        let runs = runs.filter(|(_, (run, _))| run.plan.dlq.topic == topic && !run.plan.is_copy());
        let all = runs.flat_map(|(number, (_, events))| (0..).zip(events).map(move |(place, it)| (number, place, it)));
        let mut found =
            Vec::from_iter(all.filter(|(.., it)| is_wanted(it)).map(|(run, at, it)| (run, at, it.identity)));
        found.reverse();
        found
    }

    fn compare(&self) {
        for (run, events) in self.ledger.runs().iter().zip(&self.plain) {
            assert_eq!(run.slots.sent().chain(run.slots.riding()).count(), events.len());
            for (slot, event) in run.slots.iter().zip(events) {
                let (place, follower) = (slot.place, u8::from(event.rider.is_some()));
                assert_eq!((Some(slot.identity), slot.park, slot.follower), (event.identity, event.parks[0], follower));
                assert_eq!(Vec::from_iter(run.slots.parks_of(place)), event.parks);
                assert_eq!(
                    (run.slots.recipients_of(place), run.slots.edit_of(place)),
                    (&*event.recipients, event.edit)
                );
            }
        }
        for (topic, n) in itertools::iproduct!(TOPICS, 0..2 * EVENTS) {
            let (dlq, identity) = (dlq(topic), identity(n));
            let listings = self.ledger.listings(&dlq, identity).map(|(_, run, it)| (run, it.place, Some(it.identity)));
            assert_eq!(Vec::from_iter(listings), self.search(topic, |event| event.identity == Some(identity)));
            let last = self.search(topic, |event| event.parks.contains(&park(n))).first().and_then(|found| found.2);
            assert_eq!(self.ledger.listed_as(&dlq, park(n)), last);
        }
    }
}

#[test]
fn the_fold_finds_and_refuses_what_plain_lists_do() {
    let (mut runs, steps) = (0, 60);
    for seed in 0..100 {
        let (mut folds, mut rng) = (TwoFolds { is_tidy: seed % 2 == 0, ..TwoFolds::default() }, Rng::with_seed(seed));
        (0..steps).for_each(|step| folds.step(&format!("r-{step}"), &mut rng));
        folds.compare();
        runs += folds.plain.len();
    }
    assert!((20 * steps..88 * steps).contains(&runs), "plans must be both taken and refused, but {runs} were taken");
}
