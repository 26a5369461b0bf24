use super::Standing::*;
use super::*;
use crate::pipeline::ParkKey;
use crate::record::Position;
use crate::replay::fixtures::{dlq, entry, identity, key, listed, park, pipeline, plan};

#[test]
fn a_run_is_taken_only_by_a_pipeline_that_sends_and_proves_as_its_plan_does() {
    let own_proof = plan(1).proof;
    let fits = |plan: Plan| plan.fits(&pipeline(), &own_proof, || Some("here".into()));
    assert!(!fits(Plan { proof: DoneWhen::Worker { passed: Vec::new(), topic_id: None }, ..plan(1) }));
    assert!(fits(plan(1)) && fits(Plan { cluster_id: Some("here".into()), ..plan(1) }));
    assert!(!fits(Plan { group: "other".into(), ..plan(1) }));
    assert!(!fits(Plan { cluster_id: Some("there".into()), ..plan(1) }));
}

#[derive(Default)]
struct Log(Ledger);

impl Log {
    fn write(&mut self, id: &str, held: Option<(i64, u64)>, event: Event) -> i64 {
        let (offset, (claim, seq)) = (self.0.next_offset(), held.unzip());
        let entry = Entry { claim, seq, ..entry(id, event) };
        self.0.apply(offset, Entry::decode(offset, &serde_json::to_vec(&entry).unwrap()).unwrap());
        offset
    }

    fn plan(&mut self, id: &str, plan: Plan, events: &[Listed], seen: i64) -> bool {
        let parts = Event::list(events).map(|part| self.write(id, None, part)).count() as u32;
        self.write(id, None, Event::Planned { plan: Box::new(plan), note: String::new(), parts, seen });
        self.0.run(id).is_some()
    }

    fn claim(&mut self, id: &str, after: Option<i64>) -> i64 {
        self.write(
            id,
            None,
            Event::Claimed { after, token: 1, lease_ms: 20_000, delivery_timeout_ms: 8000, proxy_wait_ms: None },
        )
    }

    /// Plans, sends and settles one event.
    fn replay(&mut self, id: &str, event: u32, state: RecordState) {
        self.replay_listed(id, listed([event]).remove(0), state);
    }

    fn replay_listed(&mut self, id: &str, event: Listed, state: RecordState) {
        assert!(self.plan(id, plan(1), &[event], self.0.next_offset()));
        let claim = self.claim(id, None);
        let marks = |state| vec![Mark { state, records: 1, slots: vec![(0, 1)], origins: vec![], why: None }];
        self.write(id, Some((claim, 1)), sending(1));
        let (to, until) = (Cursor::Slot(1), Ends::default());
        self.write(id, Some((claim, 2)), Event::Sent { to, until, marks: marks(RecordState::Sent) });
        self.write(id, Some((claim, 3)), Event::Outcomes { batch: 0, marks: marks(state) });
        self.write(id, Some((claim, 4)), Event::Finished);
    }

    fn standing(&self, event: u32) -> Standing {
        self.0.standing(&dlq("dlq"), Twins::Separate, key(park(event), event))
    }
}

fn sending(to: u32) -> Event {
    let (ends, ids, clear) = Default::default();
    Event::Sending { to: Cursor::Slot(to), records: to.into(), ends, ids, clear }
}

#[test]
fn of_two_plans_for_one_park_the_first_in_the_ledger_wins() {
    let mut log = Log::default();
    assert!(log.plan("a", plan(2), &listed([1, 2]), 0));
    assert!(!log.plan("b", plan(2), &listed([2, 3]), 0));
    assert!(log.0.refusal("b").unwrap().contains("belong to the run a"));
    assert_eq!([1, 3].map(|event| log.standing(event)), [Held(0), Waiting]);
}

#[test]
fn a_plan_made_before_a_whole_run_of_its_event_is_refused() {
    let mut log = Log::default();
    log.replay("a", 1, RecordState::Confirmed);
    let twin = [Listed { identity: Some(identity(1)), parks: vec![park(9)], ..Listed::default() }];
    assert!(!log.plan("stale", plan(1), &twin, 0));
    assert!(log.plan("fresh", plan(1), &twin, log.0.next_offset()));
}

#[test]
fn a_plan_is_refused_if_another_dead_letter_topics_run_has_taken_its_record_meanwhile() {
    let mut log = Log::default();
    let from = |topic, target: &str| Plan { dlq: dlq(topic), targets: vec![target.into()], ..plan(1) };
    let from = |topic, target| Plan { proof: DoneWhen::default(), ..from(topic, target) };
    assert!(log.plan("billing", from("billing-dlq", "orders"), &listed([1]), 0));
    assert!(!log.plan("shipping", from("shipping-dlq", "orders"), &listed([1]), 0));
    assert!(log.plan("elsewhere", from("refunds-dlq", "refunds"), &listed([1]), 0));
    assert!(log.plan("overruled", from("shipping-dlq", "orders"), &listed([1]), log.0.next_offset()));
}

#[test]
fn a_successor_knows_how_long_an_earlier_holders_proxy_can_hold_records() {
    let mut log = Log::default();
    assert!(log.plan("a", plan(1), &listed([1]), 0));
    let proxy_wait_ms = Some(3_600_000);
    let claim = Event::Claimed { after: None, token: 1, lease_ms: 20_000, delivery_timeout_ms: 8000, proxy_wait_ms };
    let claim = log.write("a", None, claim);
    let batch = log.write("a", Some((claim, 1)), sending(1));
    assert_eq!(log.0.run("a").unwrap().earlier_proxy_wait, None);
    let successor = log.claim("a", Some(batch));
    log.claim("a", Some(successor));
    assert_eq!(log.0.run("a").unwrap().earlier_proxy_wait, Some(std::time::Duration::from_secs(3620)));
}

#[test]
fn each_outcome_gives_its_standing() {
    let mut log = Log::default();
    for (event, state, standing) in [
        (0, RecordState::Confirmed, Replayed(0)),
        (1, RecordState::Reparked, Replayed(1)),
        (2, RecordState::NoOutput, Waiting),
        (3, RecordState::Unknown, Unknown(3)),
    ] {
        log.replay(&format!("r{event}"), event, state);
        assert_eq!(log.standing(event), standing);
    }
    assert_eq!(log.0.standing(&dlq("dlq"), Twins::Separate, key(park(7), 1)), Waiting, "the new park");
    let recreated = Position { timestamp: 2000, ..park(0) };
    assert_eq!(log.0.standing(&dlq("dlq"), Twins::Separate, key(recreated, 0)), Waiting);
}

#[test]
fn a_claim_must_name_the_holders_last_entry_and_then_fences_it() {
    let mut log = Log::default();
    log.plan("a", plan(1), &listed([1]), 0);
    let first = log.claim("a", None);
    let heartbeat = log.write("a", Some((first, 2)), Event::Heartbeat);
    log.write("a", Some((first, 1)), sending(1));
    log.claim("a", Some(first));
    assert_eq!(log.0.run("a").unwrap().holder.as_ref().unwrap().claim, first);
    let second = log.claim("a", Some(heartbeat));
    log.write("a", Some((first, 3)), sending(1));
    let run = log.0.run("a").unwrap();
    assert_eq!((run.holder.as_ref().unwrap().claim, run.in_flight()), (second, None));
}

#[test]
fn an_aborted_run_keeps_only_its_batch_in_flight() {
    let mut log = Log::default();
    log.plan("a", plan(2), &listed([1, 2]), 0);
    let claim = log.claim("a", None);
    log.write("a", Some((claim, 1)), sending(1));
    log.write("a", None, Event::Aborted { note: String::new() });
    assert_eq!([1, 2].map(|event| log.standing(event)), [Held(0), Waiting]);
}

#[test]
fn a_large_plan_counts_from_its_last_entry() {
    let (mut log, events) = (Log::default(), listed(0..9000));
    log.write("cut", None, Event::list(&events).next().unwrap());
    assert_eq!(log.standing(1), Waiting);
    log.write("cut", None, Event::Planned { plan: Box::new(plan(9000)), note: String::new(), parts: 3, seen: 0 });
    assert!(log.0.run("cut").is_none());
    assert!(log.plan("whole", plan(9000), &events, 0));
    assert_eq!(log.standing(8999), Held(0));
}

#[test]
fn overlapping_backfills_exclude_each_other() {
    let backfill = |codes: &[&str], since, until| {
        let codes = codes.iter().map(|code| code.to_string()).collect();
        let scope = Scope { organization: "org".into(), codes, since, until, ..Scope::default() };
        let source = BackfillSource::Table { ingested_until: 0 };
        Plan { backfill: Some(Backfill { scope, partial: true, source, first: vec![] }), ..plan(1) }
    };
    let mut log = Log::default();
    assert!(log.plan("a", backfill(&["calls"], Some(10), Some(20)), &[], 0));
    assert!(!log.plan("b", backfill(&[], Some(19), None), &[], 9));
    assert!(log.plan("c", backfill(&["calls"], Some(20), None), &[], 9));
    assert!(log.plan("d", backfill(&["storage"], None, None), &[], 9));
}

#[test]
fn a_dismissal_spares_held_parks_and_can_be_undone() {
    let mut log = Log::default();
    log.plan("a", plan(1), &listed([1]), 0);
    log.write("d", None, Event::list(&listed([1, 2])).next().unwrap());
    log.write("d", None, Event::Dismissed { dlq: dlq("dlq"), note: "test data".into(), parts: 1 });
    assert_eq!([1, 2].map(|event| log.standing(event)), [Held(0), Dismissed]);
    assert!(!log.plan("b", plan(1), &listed([2]), 0));
    log.write("u", None, Event::list(&listed([2])).next().unwrap());
    log.write("u", None, Event::Restored { dlq: dlq("dlq"), note: String::new(), parts: 1 });
    assert_eq!(log.standing(2), Waiting);
}

#[test]
fn an_entry_that_cannot_be_read_is_an_error() {
    assert_eq!(Entry::decode(4, br#"{"v":3,"event":"new"}"#), Err(UnreadableEntry::Newer { offset: 4, version: 3 }));
    for bytes in [&b""[..], b"\xff", br#"{"v":1,"at":0,"id":"r","event":"new"}"#] {
        assert_eq!(Entry::decode(4, bytes), Err(UnreadableEntry::Foreign { offset: 4 }));
    }
}

#[test]
fn a_park_stays_replayed_when_its_topic_is_described_in_another_way() {
    let mut log = Log::default();
    log.replay("a", 1, RecordState::Confirmed);
    assert_eq!(log.0.standing(&dlq("dlq"), Twins::Broadcast, key(park(1), 77)), Replayed(0));
    assert!(log.plan("b", plan(1), &listed([2]), log.0.next_offset()));
    let renamed = [Listed { identity: Some(identity(78)), parks: vec![park(2)], ..Listed::default() }];
    assert!(!log.plan("c", plan(1), &renamed, log.0.next_offset()));
}

#[test]
fn one_topic_name_on_two_clusters_is_two_topics_and_a_moved_cluster_is_one() {
    let cluster = |name: &str, id: &str| Some(ClusterName { name: name.into(), id: Some(id.into()) });
    let on = |name, id| Dlq { cluster: cluster(name, id), ..dlq("dlq") };
    let mut log = Log::default();
    assert!(log.plan("a", Plan { dlq: on("eu", "1"), ..plan(1) }, &listed([1]), 0));
    let standing = |dlq| log.0.standing(&dlq, Twins::Separate, key(park(1), 1));
    assert_eq!([on("us", "2"), on("europe", "1"), on("eu", "3")].map(standing), [Waiting, Held(0), Held(0)]);
}

#[test]
fn a_replay_covers_a_later_twin_only_for_the_recipients_that_it_was_for() {
    let mut log = Log::default();
    let for_a = Listed { recipients: crate::pipeline::Recipient::all_of([Some("a")]), ..listed([1]).remove(0) };
    log.replay_listed("r", for_a, RecordState::Confirmed);
    let twin = |twins, recipients| log.0.standing(&dlq("dlq"), twins, ParkKey { recipients, ..key(park(9), 1) });
    let by_recipient = [Some("a"), Some("b"), Some("a,b"), None].map(|named| twin(Twins::ByRecipient, named));
    assert_eq!(by_recipient, [Replayed(0), Waiting, Waiting, Waiting]);
    assert_eq!([Some("a"), Some("b")].map(|group| twin(Twins::Broadcast, group)), [Replayed(0), Unknown(0)]);
}
