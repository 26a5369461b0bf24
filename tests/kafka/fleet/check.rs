//! The verdict and the other gates, over a consumer whose pods, commits and topic all move together.

use std::sync::Arc;

use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use serde_json::{Value, json};

use super::pods::{Fault, Pod, Ticker, metrics_table};
use crate::support::posthog::{Pipeline, event, tag_change};
use crate::support::{Outcome, PATIENCE, Parkwatch, kafka, now_ms, rig, unique, wait_until};

/// Three pods, each on a partition of its own.
struct Consumer {
    pipeline: Pipeline,
    pods: Arc<[Pod; 3]>,
}

impl Consumer {
    fn new() -> Self {
        Self { pipeline: Pipeline::create(kafka()), pods: Arc::new([(); 3].map(|()| Pod::start())) }
    }

    /// Events arrive with the header, and each pod counts its own before the group commits.
    fn traffic(&self) -> Ticker {
        let (pipeline, pods) = (self.pipeline.clone(), self.pods.clone());
        Ticker::start(move || {
            let offsets = kafka().produce(&pipeline.events, (0..3).map(|at| event(7, "$pageview").partition(at)));
            pods.iter().for_each(|pod| pod.process().header += 1);
            kafka().commit(
                &pipeline.group,
                &pipeline.events,
                &Vec::from_iter((0..).zip(offsets.iter().map(|at| at + 1))),
            );
        })
    }

    fn scraping(&self, pods: usize) -> Parkwatch {
        Parkwatch::with_profile(&(self.pipeline.profile("unused") + &metrics_table(&self.pods[..pods])))
    }

    /// `more` goes on from the `[metrics]` table.
    fn with_settings(&self, more: &str) -> Parkwatch {
        Parkwatch::with_profile(&(self.pipeline.profile("unused") + &metrics_table(&*self.pods) + more))
    }

    /// Laps of a loop of two workflows, a millisecond apart however slowly they are sent.
    fn laps(&self, count: i64) {
        let start = now_ms();
        let lap =
            |lap| [("a", "x"), ("b", "y")].map(|(flow, tag)| tag_change(7, "acme", tag, true, Some(flow), start + lap));
        kafka().produce(&self.pipeline.events, (0..count).flat_map(lap));
    }

    /// Waits for a scrape of this pod that began after the call.
    fn await_scrape(&self, pod: usize) {
        let before = self.pods[pod].process().scrapes;
        wait_until("a scrape", || self.pods[pod].process().scrapes >= before + 2);
    }

    /// Waits for a whole round of `traffic` that began after the call, with its commit.
    fn await_traffic(&self) {
        let before = self.pods[0].process().header;
        wait_until("traffic", || self.pods[0].process().header >= before + 3);
    }

    /// Runs `check`, and does something that begins and ends within its window.
    #[track_caller]
    fn check_while(&self, gates: &str, happen: impl FnOnce()) -> Outcome {
        let args: Vec<_> = ["check", "--for", "8s"].into_iter().chain(gates.split(' ')).collect();
        self.scraping(3).countdown(&args).ends_after(happen)
    }
}

fn results(outcome: &Outcome) -> Value {
    let gates = outcome.json()["gates"].take();
    gates.as_array().unwrap().iter().map(|gate| json!([gate["gate"], gate["result"], gate["value"]])).collect()
}

#[test]
fn every_gate_passes_on_a_finished_rollout() {
    let consumer = Consumer::new();
    let _traffic = consumer.traffic();
    let gates = "--fallback-can-go --min-share 100% --no-mismatch --max-new-parks 0 --max-lag 100 --no-loops";
    let args: Vec<_> = "check --for 8s --wait 60s".split(' ').chain(gates.split(' ')).collect();
    consumer.scraping(3).run(&args).exits(0).prints("the fallback can go").prints("100% of").prints("0 new parks");
}

#[test]
fn without_a_time_of_its_own_a_verdict_needs_the_profiles_window() {
    let consumer = Consumer::new();
    let _traffic = consumer.traffic();
    let glances = ["rollout", "status"].map(|command| consumer.scraping(3).spawn(&[command]));
    let check = consumer.with_settings("window = '16s'").run(&["check", "--fallback-can-go", "--json"]);
    assert!(check.exits(0).json()["window_seconds"].as_i64() >= Some(16));
    for glance in glances {
        glance.wait().exits(0).prints("the fallback cannot be judged").prints("of the 15m needed");
    }
    consumer.scraping(3).run(&["check", "--fallback-can-go", "--wait", "5m"]).exits(2).warns("at least the 15m");
}

#[test]
fn a_body_after_the_first_ten_seconds_keeps_the_fallback_and_ends_the_watch() {
    let consumer = Consumer::new();
    let _traffic = consumer.traffic();
    let mut check = consumer.scraping(3).countdown(&["check", "--fallback-can-go"]);
    check.has_watched(14);
    consumer.pods[1].process().body += 1;
    check.wait().exits(1).prints("still needed").warns("need 15m to pass");
}

#[test]
fn without_a_time_of_its_own_the_gate_on_loops_waits_for_a_slow_one() {
    let (quiet, looping) = (Consumer::new(), Consumer::new());
    let _traffic = [quiet.traffic(), looping.traffic()];
    let clear = quiet.with_settings("[loops]\nwindow = '10s'").spawn(&["check", "--no-loops", "--json"]);
    let mut check = looping.scraping(3).countdown(&["check", "--no-loops"]);
    for seconds in [0, 6, 12] {
        check.has_watched(seconds);
        looping.laps(1);
    }
    check.wait().exits(1).prints("1 loop: team 7");
    assert!(clear.wait().exits(0).json()["window_seconds"].as_i64() >= Some(15));
}

#[test]
fn a_loop_that_ended_within_the_window_fails_its_gate() {
    let consumer = Consumer::new();
    let parkwatch = consumer.with_settings("[loops]\nwindow = '2s'");
    let check = parkwatch.countdown(&["check", "--for", "10s", "--no-loops"]);
    check.ends_after(|| consumer.laps(4)).exits(1).prints("1 loop: team 7");
}

#[test]
fn a_sample_or_an_unreadable_tag_event_does_not_rule_out_loops() {
    let (busy, odd) = (Consumer::new(), Consumer::new());
    let outcome = odd.check_while("--no-loops --json", || {
        kafka().produce(&odd.pipeline.events, [event(7, "$account_tag_added")]);
    });
    assert_eq!(
        results(&outcome.exits(1).prints("1 tag event could not be read"))[0],
        json!(["no-loops", "no_data", null])
    );

    let events = busy.pipeline.events.clone();
    let _flood = Ticker::start(move || drop(kafka().produce(&events, (0..100).map(|_| event(7, "e")))));
    let outcome = busy.scraping(3).run(&["--budget", "30KB", "check", "--for", "8s", "--no-loops"]);
    outcome.exits(1).prints("NO DATA").prints("a loop can hide");
}

#[test]
fn a_source_that_first_answers_late_has_not_seen_the_window() {
    let consumer = Consumer::new();
    let _traffic = consumer.traffic();
    consumer.pods[2].process().fault = Fault::HangsUp;
    let outcome = consumer.check_while("--min-share 100%", || {
        consumer.pods[2].process().fault = Fault::None;
        consumer.await_scrape(2);
    });
    outcome.exits(1).prints("NO DATA").prints("a pod was first read");

    let late = Pipeline { events: unique("late"), ..consumer.pipeline.clone() };
    // The dead-letter topic answers from the start, so the watch does not give up as cut off.
    let gates = ["check", "--for", "12s", "--no-mismatch", "--max-new-parks", "0", "--no-loops", "--json"];
    let parkwatch = Parkwatch::with_profile(&late.profile("unused"));
    // Nothing shows when `check` finds the topic. A second one that waits for it passes a whole window after that.
    let witness = parkwatch.countdown(&["check", "--for", "5s", "--wait", "1h", "--no-mismatch"]);
    let mut check = parkwatch.countdown(&gates);
    check.has_watched(1);
    let mut _traffic = None;
    let outcome = check.ends_after(|| {
        kafka().create_topic(&late.events, 1);
        _traffic = Some(Ticker::start(move || drop(kafka().produce(&late.events, [event(7, "e")]))));
        witness.wait().exits(0);
    });
    let outcome = outcome.exits(1).prints("the topic was first read");
    assert_eq!(
        results(&outcome),
        json!([["no-mismatch", "no_data", 0.0], ["max-new-parks", "pass", 0.0], ["no-loops", "no_data", null]])
    );
}

#[test]
fn a_gate_on_the_topic_does_not_pass_for_a_second_pipeline_that_it_never_read() {
    let (first, second) = (Consumer::new(), Consumer::new());
    let _traffic = first.traffic();
    let parkwatch = first.with_settings(&second.pipeline.table().replace("pipelines.posthog", "pipelines.second"));
    parkwatch.run(&["check", "--for", "2s", "--no-loops"]).exits(2).warns("--pipeline");
    parkwatch.run(&["check", "--for", "2s", "--wait", "60s", "--no-loops", "--pipeline", "posthog"]).exits(0);
    parkwatch.run(&["loops", "--for", "0s"]).exits(0).warns("Only the events of the pipeline posthog");
}

#[test]
fn the_verdict_is_withheld_for_an_unseen_pod() {
    let consumer = Consumer::new();
    let _traffic = consumer.traffic();
    let check = consumer.scraping(2).countdown(&["check", "--for", "10s", "--fallback-can-go"]);
    check.ends_after(|| consumer.await_traffic()).exits(1).prints("NO DATA").prints("a pod is unseen");
}

#[test]
fn the_verdict_and_the_share_are_withheld_for_a_pod_on_old_code() {
    let consumer = Consumer::new();
    consumer.pods[2].process().old_code = true;
    let _traffic = consumer.traffic();
    let outcome = consumer.check_while("--fallback-can-go --min-share 50% --json", || consumer.await_traffic());
    assert_eq!(results(&outcome), json!([["min-share", "no_data", 1.0], ["fallback-can-go", "no_data", null]]));
    outcome.exits(1).prints(&format!("1 pod on old code: {}", consumer.pods[2].address));
}

#[test]
fn no_gate_about_messages_passes_for_an_idle_consumer() {
    let gates =
        ["check", "--for", "3s", "--fallback-can-go", "--min-share", "0", "--no-mismatch", "--no-loops", "--json"];
    let outcome = Consumer::new().scraping(3).run(&gates).exits(1).prints("the consumer is idle");
    assert!(results(&outcome).as_array().unwrap().iter().all(|gate| gate[1] == "no_data" && gate[2].is_null()));
}

#[test]
fn a_single_body_message_keeps_the_fallback() {
    let consumer = Consumer::new();
    let _traffic = consumer.traffic();
    let outcome = consumer.check_while("--fallback-can-go --min-share 100%", || {
        // An increase is spread over the time since the scrape before it, all of which must be in the window.
        consumer.await_scrape(1);
        consumer.pods[1].process().body += 1;
    });
    let outcome = outcome.exits(1).prints("still needed: pods took 1 team id from the body");
    outcome.warns("failed: --min-share 1, --fallback-can-go");
}

#[test]
fn what_happens_on_the_topics_fails_its_gate() {
    let consumer = Consumer::new();
    let Pipeline { events, dlq, .. } = &consumer.pipeline;
    let park = |offset| consumer.pipeline.park(event(7, "e"), offset, "filter", "boom");
    kafka().produce(dlq, (0..20).map(park));
    let gates = "--no-mismatch --max-new-parks 2 --max-lag 5 --no-loops --fallback-can-go --json";
    let outcome = consumer.check_while(gates, || {
        consumer.laps(4);
        let odd = [event(7, "e").set_header("team_id", "8"), event(7, "e").without_header("team_id")];
        kafka().produce(events, odd);
        kafka().produce(dlq, (20..23).map(park));
    });
    let expected = json!([
        ["no-mismatch", "fail", 1.0],
        ["max-new-parks", "fail", 3.0],
        ["max-lag", "fail", 10.0],
        ["no-loops", "fail", 1.0],
        ["fallback-can-go", "fail", null],
    ]);
    assert_eq!(results(&outcome.exits(1)), expected);
}

/// Writes `count` records to a topic in a transaction, and leaves that open.
fn open_transaction(topic: &str, count: usize) -> BaseProducer {
    let producer: BaseProducer = kafka().config().set("transactional.id", unique("tx")).create().unwrap();
    producer.init_transactions(PATIENCE).unwrap();
    producer.begin_transaction().unwrap();
    (0..count).for_each(|_| producer.send(BaseRecord::<(), _>::to(topic).payload("{}")).unwrap());
    producer.flush(PATIENCE).unwrap();
    producer
}

const NO_NEW_PARKS: &str = "--max-new-parks 0 --json";

#[test]
fn only_committed_records_are_new_parks() {
    let consumer = Consumer::new();
    // This park is from before the window.
    open_transaction(&consumer.pipeline.dlq, 1).commit_transaction(PATIENCE).unwrap();
    let outcome = consumer.check_while(NO_NEW_PARKS, || {
        open_transaction(&consumer.pipeline.dlq, 5).abort_transaction(PATIENCE).unwrap();
    });
    assert_eq!(results(&outcome.exits(0))[0], json!(["max-new-parks", "pass", 0.0]));
    let outcome = consumer.check_while(NO_NEW_PARKS, || {
        open_transaction(&consumer.pipeline.dlq, 5).abort_transaction(PATIENCE).unwrap();
        open_transaction(&consumer.pipeline.dlq, 2).commit_transaction(PATIENCE).unwrap();
    });
    assert_eq!(results(&outcome.exits(1))[0], json!(["max-new-parks", "fail", 2.0]));
}

#[test]
fn an_open_transaction_neither_passes_for_no_parks_nor_hides_those_before_it() {
    let consumer = Consumer::new();
    let dlq = &consumer.pipeline.dlq;
    let park = || kafka().produce(dlq, [consumer.pipeline.park(event(7, "e"), 0, "filter", "boom")]);
    let older = open_transaction(dlq, 3);
    let outcome = consumer.check_while(NO_NEW_PARKS, || drop(park())).exits(1).prints("open transaction");
    assert_eq!(results(&outcome)[0], json!(["max-new-parks", "no_data", null]));
    older.abort_transaction(PATIENCE).unwrap();

    let mut newer = None;
    let outcome = consumer.check_while(NO_NEW_PARKS, || {
        park();
        newer = Some(open_transaction(dlq, 3));
    });
    assert_eq!(results(&outcome.exits(1).prints("at least 1: 3 offsets"))[0], json!(["max-new-parks", "fail", null]));
}

#[test]
fn waiting_ends_when_the_gates_pass_or_at_the_deadline() {
    let consumer = Consumer::new();
    let Pipeline { events, group, .. } = &consumer.pipeline;
    kafka().produce(events, (0..9).map(|_| event(7, "e")));
    let parkwatch = consumer.scraping(3);
    let mut patient = parkwatch.countdown(&["check", "--for", "1s", "--wait", "1h", "--max-lag", "0"]);
    parkwatch.run(&["check", "--for", "1s", "--wait", "3s", "--max-lag", "0"]).exits(1).prints("9 on");
    patient.terminal.sees("--max-lag 0: 9 on");
    kafka().commit_ends(group, events);
    patient.wait().exits(0).prints("pass");
}

#[test]
fn a_read_of_the_past_judges_all_that_it_read() {
    let consumer = Consumer::new();
    kafka()
        .produce(&consumer.pipeline.events, [event(7, "nightly").without_header("team_id").at(now_ms() - 7_200_000)]);
    let verdict = consumer.scraping(3).json(&["rollout", "--from", "start"])["verdict"].take();
    assert!(verdict["answer"] == "still_needed" && verdict["window_seconds"].as_i64() >= Some(7200), "{verdict}");
}

#[test]
fn cycles_are_judged_from_a_file_with_drafts_on_request() {
    let flow = |id: &str, status: &str, hears: &str, sets: &str| {
        let filters =
            json!({ "events": [{ "id": "$account_tag_added" }], "properties": [{ "key": "tag", "value": hears }] });
        let inputs = json!({ "tags": { "value": [sets] }, "tags_mode": { "value": "set" } });
        let action = json!({ "config": { "template_id": "template-posthog-tag-account", "inputs": inputs } });
        json!({ "id": id, "status": status, "trigger": { "type": "event", "filters": filters }, "actions": [action] })
    };
    let parkwatch = Parkwatch::new();
    let flows =
        parkwatch.write("flows.json", json!([flow("a", "active", "x", "y"), flow("b", "draft", "y", "x")]).to_string());
    parkwatch.run(&["check", "--no-cycles", "--flows", &flows]).exits(0).prints("0 cycles in 2 workflows");
    parkwatch.run(&["check", "--no-cycles", "--flows", &flows, "--drafts"]).exits(1).prints("a → b → a");
}

#[test]
fn a_wrong_command_exits_2_and_a_source_out_of_reach_exits_3() {
    let closed = rig().var("CLOSED_ADDRESS");
    let parkwatch = Parkwatch::new();
    parkwatch.run(&["-b", closed, "--preset", "lago", "check"]).exits(2).warns("at least one gate");
    parkwatch.run(&["-b", closed, "check", "--fallback-can-go"]).exits(2).warns("metrics");
    let gates = ["-b", closed, "check", "--no-mismatch", "--max-lag", "5", "--max-new-parks", "0", "--json"];
    let outcome = parkwatch.run(&gates).exits(3).warns(closed);
    assert!(results(&outcome).as_array().unwrap().iter().all(|gate| gate[1] == "no_data" && gate[2].is_null()));
}
