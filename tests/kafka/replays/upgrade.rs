//! Runs that version 1 of the ledger recorded are finished, and their parks stay settled.

use serde_json::json;

use super::*;
use crate::support::now_ms;

const ID: &str = "r-00000001";

/// An event's identity, as the ledger's format defines it.
fn identity(event: &Event, time: &str) -> String {
    let fields = [&event.organization, &event.subscription, &event.transaction, &event.code, time];
    let bytes = fields.map(|field| [&(field.len() as u64).to_be_bytes(), field.as_bytes()].concat()).concat();
    format!("{:032x}", xxhash_rust::xxh3::xxh3_128(&bytes))
}

impl Site {
    /// Writes a run whose first batch was confirmed, and which was then paused. `plan` has what tells it from others.
    fn write_paused_run(&self, mut plan: Value, listed: Vec<Value>, (to, marks): (Value, Value)) {
        let lago::Pipeline { raw, dlq, group, .. } = &self.lago;
        let common = json!({
            "pipeline": "lago", "dlq_topic": dlq, "cluster": "main", "cluster_id": null, "targets": [raw], "group": group,
            "selection": "all", "included": [], "rate": 500, "canary": 0, "hash": "xxh3-128",
        });
        plan.as_object_mut().unwrap().extend(common.as_object().unwrap().clone());
        let in_state = |state: &str| {
            let mut mark = marks.clone();
            mark["state"] = state.into();
            [mark]
        };
        let parts = usize::from(!listed.is_empty());
        let of_operator = [
            json!({"listed": {"part": 0, "events": listed}}),
            json!({"planned": {"plan": plan, "note": "", "parts": parts, "seen": 0}}),
            json!({"claimed": {"after": null, "token": 1, "lease_ms": 20000, "delivery_timeout_ms": 8000}}),
        ];
        let of_holder = [
            json!({"sending": {"to": to, "records": marks["records"], "ends": {raw: [0, 0, 0]}, "ids": {}}}),
            json!({"sent": {"to": to, "until": {raw: kafka().ends(raw)}, "marks": in_state("sent")}}),
            json!({"outcomes": {"batch": 0, "marks": in_state("confirmed")}}),
            json!({"paused": {"guard": null, "why": "its holder quit"}}),
            json!("released"),
        ];
        let by = json!({"user": "oncall", "host": "web-1", "pid": 1});
        let of_operator = of_operator[1 - parts..].iter().map(|event| json!({"by": by, "event": event}));
        let of_holder =
            (1..).zip(of_holder).map(|(seq, event)| json!({"claim": 1 + parts, "seq": seq, "event": event}));
        let entry = |mut entry: Value| {
            (entry["v"], entry["at"], entry["id"]) = (json!(1), json!(now_ms()), json!(ID));
            Rec::new(entry.to_string())
        };
        kafka().produce(&self.ledger, of_operator.chain(of_holder).map(entry));
    }

    /// A replay of these parks, which were listed with these times, and of which the first two have gone.
    fn write_paused_replay(&self, events: &[Event], times: &[&str]) {
        self.lago.playing(Reprocess).failing("fetch_subscription").ingest(events.iter().map(Event::raw));
        let parks = kafka().read_all(&self.lago.dlq);
        let listed = |n: usize| json!([identity(&events[n], times[n]), [[0, n, parks[n].timestamp]]]);
        let proof = json!({"kind": "output", "enriched": self.lago.enriched, "expanded": null});
        self.lago.playing(Reprocess).ingest(events[..2].iter().map(Event::raw));
        self.write_paused_run(
            json!({"proof": proof, "records": events.len(), "backfill": null}),
            (0..events.len()).map(listed).collect(),
            (json!({"slot": 2}), json!({"records": 2, "slots": [[0, 2]]})),
        );
    }

    /// A partial backfill of 20 events, of which the first five have gone.
    fn write_paused_backfill(&self, generation: lago::Generation) {
        self.lago.playing(generation).ingest(events_of("prepaid", 20).iter().map(Event::raw));
        let scope = json!({"organization": "org-1", "subscriptions": [], "codes": [], "since": null, "until": null});
        let source = json!({"kind": "kafka", "starts": [0, 0, 0], "ends": [20, 0, 0], "id": null});
        let proof = json!({"kind": "output", "enriched": null, "expanded": self.lago.expanded});
        self.write_paused_run(
            json!({"proof": proof, "records": 20, "backfill": {"scope": scope, "partial": true, "source": source}}),
            Vec::new(),
            (json!({"offset": [0, 4]}), json!({"records": 5})),
        );
    }

    fn resume_old_run(&self) -> crate::support::Outcome {
        self.parkwatch.run(&["replay", "resume", ID, "--yes"])
    }
}

#[test]
fn a_paused_replay_is_finished_without_what_a_script_has_replayed_since() {
    let (site, events) = (Site::new(""), events_of("prepaid", 8));
    site.write_paused_replay(&events, &["1772700000123"; 8]);
    site.lago.playing(Reprocess).ingest([events[7].raw()]);
    let _processor = site.lago.processor();
    site.resume_old_run().exits(1).prints("8 planned, 7 sent: 7 confirmed, 1 failed");
    assert_eq!((site.lost_and_doubled(&events[2..7]), site.outputs()), ((0, 0), [8; 3]));
}

#[test]
fn parks_that_were_listed_under_another_identity_stay_settled_or_held_and_go_once() {
    let (site, time) = (Site::new(""), r#""2026-03-05T8:40:00Z""#);
    let events: Vec<_> =
        events_of("prepaid", 4).into_iter().map(|event| Event { timestamp: time.into(), ..event }).collect();
    site.write_paused_replay(&events, &[time; 4]);
    // With the outputs gone, only the ledger knows.
    kafka().delete_topic(&site.lago.enriched);
    kafka().create_topic(&site.lago.enriched, 1);
    let _processor = site.lago.processor();
    let plan = site.parkwatch.json(&["replay", "start", "--dry-run"]);
    assert_eq!(left_out(&plan), reasons([("already-replayed", 2), ("held", 2)]));
    site.resume_old_run().exits(1).prints("2 confirmed, 2 failed");
    site.start(&[]).wait().exits(0).prints("2 planned, 2 sent: 2 confirmed");
    assert_eq!((site.lost_and_doubled(&events[2..]), site.outputs()[2], site.waiting()), ((0, 0), 4, 0.into()));
}

#[test]
fn a_paused_partial_backfill_is_finished_only_on_a_processor_that_honours_the_flag() {
    for (generation, ending, outputs) in
        [(Reprocess, "done 20", [20, 35, 20]), (BeforeReprocess, "aborted 6", [21, 21, 20])]
    {
        let site = Site::new("");
        site.write_paused_backfill(generation);
        let _processor = site.lago.playing(generation).start();
        let ended = site.resume_old_run();
        assert_eq!((fields(&site.run(), "state sent"), site.outputs()), (ending.into(), outputs), "{ended:?}");
    }
}
