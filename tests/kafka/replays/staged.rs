//! PostHog's parks, staged for a worker that has the contract's hazards.

use std::sync::{Arc, Mutex};

use super::*;
use crate::support::{PrivateBroker, now_ms, posthog, rig};

struct Stage {
    posthog: posthog::Pipeline,
    parkwatch: Parkwatch,
    /// The key of every record in each batch that the worker got through.
    delivered: Arc<Mutex<Vec<Vec<u8>>>>,
}

/// Hooks that log their runs in the home.
const HOOKS: &str = r#"start_hook = { command = ["sh", "-c", "echo start $PARKWATCH_STAGING_TOPIC >>hooks"] }
stop_hook = { command = ["sh", "-c", "echo stop >>hooks"] }"#;

impl Stage {
    /// `more` ends the pipeline's table, and may start others.
    fn new(more: &str) -> Self {
        let posthog = posthog::Pipeline::create(kafka());
        let parkwatch = Parkwatch::with_profile(&format!("{}{more}\n", posthog.profile(&kafka().create_ledger())));
        Self { posthog, parkwatch, delivered: Arc::default() }
    }

    fn park(&self, count: i64) -> Vec<Rec> {
        let park = |n| self.posthog.park(posthog::event(42, &format!("event-{n}")), n, "filter", "no such global");
        let parks: Vec<Rec> = (0..count).map(park).collect();
        self.posthog.kafka.produce(&self.posthog.dlq, parks.clone());
        parks
    }

    /// Crashes, without a commit, on what the contract says it does, and on an event named `failing`.
    fn worker(&self, topic: &str, failing: &'static str) -> StandIn {
        let delivered = self.delivered.clone();
        StandIn::start(&self.posthog.kafka, &self.posthog.worker_group, topic, move |_, batch| {
            let survives = |record: &Rec| {
                let body: Value = serde_json::from_slice(record.value.as_ref()?).ok()?;
                serde_json::from_str::<Value>(body["properties"].as_str()?).ok()?;
                (record.header_text("dlq_step").is_some() && body["team_id"].is_number() && body["event"] != failing)
                    .then_some(())
            };
            let whole = batch.iter().all(|record| survives(record).is_some());
            delivered.lock().unwrap().extend(batch.into_iter().filter(|_| whole).map(|record| record.key.unwrap()));
            whole
        })
    }

    fn hooks(&self) -> String {
        std::fs::read_to_string(self.parkwatch.home().join("hooks"))
            .unwrap_or_default()
            .replace(&self.posthog.staging, "STAGING")
    }

    fn staged(&self) -> Vec<Rec> {
        self.posthog.kafka.read_all(&self.posthog.staging)
    }

    fn id(&self) -> String {
        latest_run(&self.parkwatch)["id"].as_str().unwrap().to_owned()
    }

    fn assert_delivered_once(&self, parks: &[Rec]) {
        let (mut delivered, mut keys) =
            (self.delivered.lock().unwrap().clone(), Vec::from_iter(parks.iter().flat_map(|park| park.key.clone())));
        delivered.sort();
        keys.sort();
        assert_eq!((delivered, self.staged().len()), (keys, parks.len()));
    }
}

#[test]
fn safe_parks_are_staged_whole_and_every_hazard_is_left_out() {
    let stage = Stage::new(HOOKS);
    let (mut good, posthog) = (stage.park(25), &stage.posthog);
    let event = || posthog::event(42, "x");
    let with_body =
        |body: &str, offset| Rec { value: Some(body.into()), ..posthog.park(event(), offset, "filter", "boom") };
    let mut odd = posthog
        .park(event(), 100, "inputs", "boom")
        .header("twice", "a")
        .header("twice", [0xff])
        .header("parkwatch-run", "old");
    odd.headers.push((b"null".to_vec(), None));
    let hazards = [
        good[0].clone(),
        posthog.park(event().set_header("team_id", "7"), 101, "filter", "boom"),
        posthog.park(event().set_header("team_id", "7"), 102, "parse", "team_id_header_mismatch"),
        posthog.park(event(), 103, "filter", "boom").without_header("dlq_step"),
        with_body("not json", 104),
        with_body(r#"{"event":"x"}"#, 105),
        with_body(r#"{"team_id":42,"properties":"{"}"#, 106),
        Rec { value: None, ..with_body("", 107) },
    ];
    good.push(odd.clone());
    kafka().produce(&posthog.dlq, hazards.into_iter().chain([odd.clone()]));
    let _worker = stage.worker(&posthog.staging, "");
    let report = stage
        .parkwatch
        .json(&[&START[..], &["--include", "partly-processed,unverified,worker-passed,unknown"]].concat());
    assert_eq!(left_out(&report), reasons([("duplicate", 1), ("cross-tenant", 2), ("crashes-worker", 5)]));
    assert_eq!(fields(&report["runs"][0], "state sent consumed confirmed"), "done 26 26 0");
    stage.assert_delivered_once(&good);
    let copy = stage.staged().pop().unwrap();
    assert_eq!(copy.header_text("parkwatch-run"), Some(&*stage.id()));
    let bare = |record: Rec| {
        (record.value.clone(), record.without_header("parkwatch-run").without_header("parkwatch-origin").headers)
    };
    assert_eq!(bare(copy), bare(odd));
    assert_eq!((stage.hooks().as_str(), kafka().ends(&posthog.events)), ("start STAGING\nstop\n", vec![0, 0, 0]));
    kafka().produce(&posthog.dlq, [good[1].clone()]);
    stage.parkwatch.run(&START).exits(0).prints("Nothing to send");
    stage.parkwatch.run(&["replay", "show", &stage.id()]).prints("stop hook succeeded");
}

#[test]
fn without_hooks_the_steps_are_shown_and_a_killed_run_resumes() {
    let stage = Stage::new(&format!("[replay]\n{SHORT_LEASE}"));
    let parks = stage.park(120);
    let mut holder = stage.parkwatch.spawn(&[&START[..], &["--rate", "10"]].concat());
    wait_until("the canary", || stage.staged().len() == 10);
    assert!(holder.stderr().contains(&format!("CDP_DLQ_REPLAY_TOPIC={}", stage.posthog.staging)));
    let _worker = stage.worker(&stage.posthog.staging, "");
    wait_until("more to be staged", || kafka().ends(&stage.posthog.staging)[0] > 15);
    holder.signal(libc::SIGKILL);
    stage
        .parkwatch
        .run(&["replay", "resume", &stage.id(), "--yes", "--rate", "500"])
        .exits(0)
        .warns("scale the worker back to 0");
    stage.assert_delivered_once(&parks);
}

#[test]
fn a_stuck_worker_is_stopped_and_an_offset_moved_by_hand_is_not_taken_for_consumed() {
    let stage = Stage::new(&format!("{HOOKS}\n[replay]\nstall_after = '8s'\nworker_wait = '8s'\nrate = 10"));
    let (_parks, _worker) = (stage.park(40), stage.worker(&stage.posthog.staging, "event-10"));
    let stuck = format!("{}:0:10 (the park {}:0:10)", stage.posthog.staging, stage.posthog.dlq);
    let paused = stage.parkwatch.run(&START).exits(1).warns(&stuck).warns("also skips the good records");
    paused.prints("Staged and not consumed");
    assert_eq!((stage.staged().len(), stage.hooks()), (20, "start STAGING\nstop\n".into()), "one batch ahead at most");
    kafka().commit(&stage.posthog.worker_group, &stage.posthog.staging, &[(0, 15)]);
    stage
        .parkwatch
        .run(&["replay", "abort", &stage.id(), "--yes"])
        .exits(0)
        .prints("5 records unknown")
        .prints(":0:19");
    assert_eq!(fields(&latest_run(&stage.parkwatch), "state consumed unknown"), "aborted 10 5");
    let report = stage.parkwatch.json(&["replay", "start", "--dry-run"]);
    assert_eq!(left_out(&report), reasons([("already-replayed", 10), ("unknown", 5), ("held", 5)]));
}

#[test]
fn a_worker_on_the_dead_letter_topic_is_stopped_and_what_it_passed_is_not_staged() {
    let stage =
        Stage::new(&HOOKS.replace(">>hooks\"] }\nstop", ">>hooks; until [ -e joined ]; do sleep 0.1; done\"] }\nstop"));
    stage.park(30);
    let holder = stage.parkwatch.spawn(&START);
    wait_until("the start hook", || !stage.hooks().is_empty());
    let astray = stage.worker(&stage.posthog.dlq, "");
    wait_until("its commit", || kafka().committed(&stage.posthog.worker_group, &stage.posthog.dlq) == [Some(30)]);
    stage.parkwatch.write("joined", "");
    holder.wait().exits(1).warns("reads the dead-letter topic");
    drop(astray);
    assert_eq!((stage.staged().len(), stage.hooks()), (0, "start STAGING\nstop\n".into()));
    stage.parkwatch.run(&["status", "--for", "3s"]).prints("WRONG TOPIC");
    stage.parkwatch.run(&["replay", "resume", &stage.id(), "--yes"]).exits(1).prints("30 records failed");
    assert_eq!(left_out(&stage.parkwatch.json(&["replay", "start", "--dry-run"])), reasons([("worker-passed", 30)]));
    assert!(stage.staged().is_empty());
}

#[test]
fn a_failed_or_hung_hook_pauses_the_run_and_shows_its_output() {
    for (script, status) in [
        ("echo no such deployment; exit 3", "exit status: 3"),
        ("echo no such deployment; sleep 600", "killed after 1s"),
    ] {
        let stage = Stage::new(&format!("start_hook = {{ command = ['sh', '-c', '{script}'], timeout = '1s' }}"));
        stage.park(3);
        stage
            .parkwatch
            .run(&START)
            .exits(1)
            .prints("runs sh -c")
            .warns("It printed:\nno such deployment")
            .warns(status);
        assert_eq!(fields(&latest_run(&stage.parkwatch), "state guard sent"), "paused hook 0");
        let audit = stage.parkwatch.run(&["replay", "show", &stage.id()]).prints("start hook failed");
        assert!(!audit.stdout.contains("deployment"), "a hook's output stays out of the ledger");
        let _worker = stage.worker(&stage.posthog.staging, "");
        stage.parkwatch.run(&["replay", "resume", &stage.id(), "--yes", "--skip-hooks"]).exits(0);
    }
}

#[test]
fn dead_letters_on_another_cluster_are_staged_there() {
    let (other, events) = (PrivateBroker::new(), posthog::Pipeline::create(kafka()));
    let posthog = posthog::Pipeline { kafka: other.kafka.clone(), ..events.clone() };
    other.kafka.create_topic(&posthog.dlq, 1);
    let clusters = format!(
        "[clusters.main]\nbrokers = '{}'\n[clusters.dlq]\nbrokers = '{}'\n",
        kafka().brokers,
        other.kafka.brokers
    );
    let ledger = format!("[ledger]\ntopic = '{}'\n", kafka().create_ledger());
    let parkwatch = Parkwatch::with_profile(&format!(
        "{clusters}{ledger}{}cluster = 'main'\ndlq_cluster = 'dlq'\n",
        posthog.table()
    ));
    let stage = Stage { posthog, parkwatch, delivered: Arc::default() };
    let parks = stage.park(15);
    stage.parkwatch.run(&START).exits(1).warns("the staging topic").warns("init --create-topics");
    stage.parkwatch.run(&["init", "--create-topics"]).exits(0);
    let _worker = stage.worker(&stage.posthog.staging, "");
    stage.parkwatch.run(&START).exits(0).prints(&other.kafka.brokers);
    stage.assert_delivered_once(&parks);
    assert_eq!(kafka().ends(&events.staging), [0]);
}

#[test]
fn each_function_that_a_park_of_an_event_names_gets_it_once() {
    let stage = Stage::new("");
    let (posthog, event) = (&stage.posthog, posthog::event(42, "checkout"));
    let park = |functions: &str, flows: &str| {
        let park = posthog.park(event.clone(), 7, "filter", "boom").set_header("dlq_hog_function_ids", functions);
        kafka().produce(&posthog.dlq, [park.set_header("dlq_hog_flow_ids", flows)]);
    };
    let lists = || {
        let names = ["dlq_hog_function_ids", "dlq_hog_flow_ids", "dlq_kinds"];
        Vec::from_iter(stage.staged().iter().map(|it| names.map(|name| it.header_text(name).unwrap()).join(" | ")))
    };
    let waiting = || stage.parkwatch.json(&["parks"])["waiting"].clone();
    let _worker = stage.worker(&posthog.staging, "");
    park("fn-a", "");
    park("fn-b", "flow-1");
    stage.parkwatch.run(&START).exits(0);
    assert_eq!((lists(), waiting()), (vec!["fn-a,fn-b | flow-1 | hog_function,hog_flow".into()], 0.into()));

    park("fn-b", "");
    assert_eq!(waiting(), 0, "its function has had the event");
    park("fn-b,fn-c", "");
    assert_eq!(waiting(), 1);
    stage.parkwatch.run(&START).exits(0).prints("have not had it yet");
    assert_eq!((&lists()[1..], waiting()), (&["fn-c |  | hog_function".into()][..], 0.into()));
}

/// Runs the `kafka-consumer-groups.sh` command in `advice`, through the class that the script starts.
fn run_printed_reset(advice: &str) {
    let command = advice.split('`').find_map(|code| code.strip_prefix("kafka-consumer-groups.sh ")).expect(advice);
    let mut tool = rig().java(None);
    tool.arg("org.apache.kafka.tools.consumer.group.ConsumerGroupCommand").args(shlex::split(command).unwrap());
    let output = tool.output().unwrap();
    assert!(output.status.success(), "{output:?}");
}

#[test]
fn a_worker_that_lost_its_offsets_is_not_started_until_the_printed_command_has_reset_them() {
    let stage = Stage::new(HOOKS);
    let (parks, worker) = (stage.park(4), stage.worker(&stage.posthog.staging, ""));
    stage.parkwatch.run(&[&START[..], &["--filter", "not event = event-3"]].concat()).exits(0);
    drop(worker);
    stage.posthog.expire_worker_offsets();

    let plan = stage.parkwatch.run(&["replay", "start", "--dry-run"]).exits(1);
    let refusal = stage.parkwatch.run(&START).exits(1).warns("would deliver 3 consumed records again");
    assert_eq!((stage.staged().len(), stage.hooks()), (3, "start STAGING\nstop\n".into()), "{plan:?}");
    run_printed_reset(&refusal.stderr);
    let _worker = stage.worker(&stage.posthog.staging, "");
    stage.parkwatch.run(&START).exits(0);
    stage.assert_delivered_once(&parks);
}

#[test]
fn a_run_whose_worker_lost_its_offsets_during_a_pause_does_not_start_it() {
    let stage = Stage::new(&format!("{HOOKS}\n[replay]\nrate = 2\ncanary = 2\nstall_after = '3s'\nworker_wait = '3s'"));
    let (posthog, parks) = (&stage.posthog, stage.park(6));
    let holder = stage.parkwatch.spawn(&START);
    wait_until("the canary", || stage.staged().len() == 2);
    kafka().commit(&posthog.worker_group, &posthog.staging, &[(0, 2)]);
    holder.wait().exits(1).warns("is stuck");
    posthog.expire_worker_offsets();

    let resume = ["replay", "resume", &stage.id(), "--yes"];
    stage.parkwatch.run(&resume).exits(1).warns(&format!("{}:0 --reset-offsets --to-offset 2 ", posthog.staging));
    assert_eq!(stage.hooks(), "start STAGING\nstop\n");
    kafka().commit(&posthog.worker_group, &posthog.staging, &[(0, 2)]);
    let holder = stage.parkwatch.spawn(&resume);
    wait_until("the start hook", || stage.hooks().matches("start").count() == 2);
    let _worker = stage.worker(&posthog.staging, "");
    holder.wait().exits(0);
    assert_eq!(*stage.delivered.lock().unwrap(), Vec::from_iter(parks[2..].iter().flat_map(|park| park.key.clone())));
}

#[test]
fn parks_that_the_worker_passed_stay_left_out_after_its_commit_has_expired() {
    let stage = Stage::new("");
    let (posthog, _) = (&stage.posthog, stage.park(5));
    kafka().commit(&posthog.worker_group, &posthog.dlq, &[(0, 3)]);
    let worker = stage.worker(&posthog.staging, "");
    assert_eq!(left_out(&stage.parkwatch.json(&START)), reasons([("worker-passed", 3)]));
    drop(worker);
    posthog.expire_worker_offsets();
    let report = stage.parkwatch.run(&["replay", "start", "--dry-run", "--json"]).json();
    assert_eq!(left_out(&report), reasons([("worker-passed", 3), ("already-replayed", 2)]));
}

#[test]
fn a_hook_that_fails_can_be_skipped_from_the_dashboard() {
    let stage = Stage::new("start_hook = { command = ['false'] }\nstop_hook = { command = ['true'] }");
    let parks = stage.park(3);
    stage.parkwatch.run(&START).exits(1).warns("start hook");
    let _worker = stage.worker(&stage.posthog.staging, "");
    let mut terminal = stage.parkwatch.terminal(&[], 120, 40);
    terminal.sees("paused").press("4").sees("O skip hooks").press("O").sees("No hook runs").press("y").sees("✓ done");
    stage.assert_delivered_once(&parks);
}

#[test]
fn parks_are_staged_from_a_key() {
    let stage = Stage::new(HOOKS);
    let parks = stage.park(15);
    let _worker = stage.worker(&stage.posthog.staging, "");
    let mut terminal = stage.parkwatch.terminal(&[], 80, 24);
    terminal.sees("15 waiting").press("3").sees("│▸").press("r").sees("to the staging topic").sees("[ No ]").press("y");
    terminal.sees("✓ done").press("1").sees("0 waiting");
    stage.assert_delivered_once(&parks);
    assert_eq!(stage.hooks(), "start STAGING\nstop\n");
}

const EIGHT_DAYS: i64 = 8 * 24 * 3_600_000;

#[test]
fn parks_that_are_older_than_a_workers_offsets_could_be_are_doubted() {
    let stage = Stage::new("");
    stage.park(2);
    let old = stage.posthog.park(posthog::event(42, "old"), 7, "filter", "no such global");
    kafka().produce(&stage.posthog.dlq, [old.at(now_ms() - EIGHT_DAYS)]);
    let left = || left_out(&stage.parkwatch.json(&["replay", "start", "--dry-run"]));
    assert_eq!(left(), reasons([("unverified", 1)]));
    kafka().commit(&stage.posthog.worker_group, &stage.posthog.dlq, &[(0, 0)]);
    assert_eq!(left(), reasons([]));
}

#[test]
fn a_worker_without_offsets_is_not_started_on_old_records_that_nobody_saw_it_read() {
    let stage = Stage::new("[replay]\nworker_wait = '1s'");
    stage.park(2);
    stage.parkwatch.run(&START).exits(1);
    // Copies stand in for the same records a week later.
    let staged = stage.staged();
    kafka().produce(&stage.posthog.staging, staged.into_iter().map(|record| record.at(now_ms() - EIGHT_DAYS)));
    let resumed = stage.parkwatch.run(&["replay", "resume", &stage.id(), "--yes"]).exits(1);
    resumed.warns("--to-offset 4").warns("No holder saw it read the last 2 records");
}

#[test]
fn dismissing_one_functions_park_leaves_another_functions_waiting() {
    let stage = Stage::new("");
    let park = stage.posthog.park(posthog::event(42, "shared"), 0, "filter", "no such global");
    let of = |function| park.clone().without_header("dlq_hog_function_ids").header("dlq_hog_function_ids", function);
    kafka().produce(&stage.posthog.dlq, ["fn-a", "fn-b", "fn-b"].map(of));
    let dismiss = ["replay", "dismiss", "--filter", "offset = 1", "--note", "fn-b is gone", "--yes"];
    stage.parkwatch.run(&dismiss).exits(0).prints("Dismissed 2 parks");
    let _worker = stage.worker(&stage.posthog.staging, "");
    stage.parkwatch.run(&START).exits(0);
    assert_eq!(Vec::from_iter(stage.staged().iter().flat_map(|it| it.header_text("dlq_hog_function_ids"))), ["fn-a"]);
}
