//! Replays from keys: the plan, the question, and control of a run.

use serde_json::Value;

use crate::support::keys::{DOWN, ENTER, ESC};
use crate::support::*;

/// A Lago pipeline with parks of one reason.
struct Desk {
    lago: lago::Pipeline,
    ledger: String,
    events: Vec<lago::Event>,
}

impl Desk {
    fn with_parks(count: usize) -> Self {
        let (lago, ledger) = (lago::Pipeline::create(kafka()), kafka().create_ledger());
        let events: Vec<_> = (0..count).map(|n| lago::Event::new(format!("tx-{n}"))).collect();
        kafka().produce(&lago.dlq, events.iter().map(|event| event.park("build_enriched_event")));
        Self { lago, ledger, events }
    }

    /// `top` goes before the profile's tables, and `replay` into its `[replay]`.
    fn parkwatch(&self, top: &str, replay: &str) -> Parkwatch {
        Parkwatch::with_profile(&format!("name = 'prod'\n{top}\n{}[replay]\n{replay}", self.lago.profile(&self.ledger)))
    }

    fn runs(&self) -> Value {
        self.parkwatch("", "").json(&["replay", "list"])["runs"].clone()
    }

    fn sent(&self) -> i64 {
        kafka().ends(&self.lago.raw).iter().sum()
    }

    #[track_caller]
    fn assert_nothing_written(&self) {
        assert_eq!((self.sent(), kafka().ends(&self.ledger)[0]), (0, 0));
    }

    #[track_caller]
    fn assert_each_sent_once(&self) {
        let mut sent: Vec<_> = kafka().read_all(&self.lago.raw).iter().map(|raw| raw.text().to_owned()).collect();
        let mut parked: Vec<_> = self.events.iter().map(lago::Event::parked_bytes).collect();
        sent.sort();
        parked.sort();
        assert_eq!(sent, parked);
    }
}

fn at_parks(parkwatch: &Parkwatch) -> Terminal {
    let mut terminal = parkwatch.terminal(&[], 80, 24);
    terminal.sees("q quit").press("3").sees("│▸");
    terminal
}

/// Starts a run that is slow enough to interfere with, and returns once it is past its canary.
fn start_slow_run(desk: &Desk, replay: &str) -> Terminal {
    let mut terminal = at_parks(&desk.parkwatch("", &format!("rate = 2\ncanary = 1\n{replay}")));
    terminal.press("r").sees("Yes, send").press("y").sees("p pause");
    wait_until("the run to pass its canary", || desk.sent() > 1);
    terminal
}

fn gone(terminal: &mut Terminal, words: &str) {
    terminal.until("the dialog to close", |screen| !screen.contains(words));
}

#[test]
fn it_shows_all_four_things_and_replays_the_parked_bytes_from_a_key() {
    let desk = Desk::with_parks(25);
    let posthog = posthog::Pipeline::create(kafka());
    kafka()
        .produce(&posthog.dlq, [posthog.park(posthog::event(7, "checkout"), 0, "filter", "Global variable not found")]);
    let _processor = desk.lago.processor();
    let parkwatch = Parkwatch::with_profile(&(desk.lago.profile(&desk.ledger) + &posthog.table()));
    let mut terminal = parkwatch.terminal(&[], 80, 24);
    terminal.sees("26 waiting").sees("filter: Global").sees("No replays yet").sees("replays ready");

    // Twelve events with the header and four without are a share of 75%.
    let lap = |n: i64| {
        let (at, tag) = (now_ms() - 1000 + n * 10, |added, workflow, at| {
            posthog::tag_change(42, "acc-1", "vip", added, Some(workflow), at)
        });
        [tag(true, "wf-add", at), tag(false, "wf-remove", at + 5)]
    };
    let old_producer = (0..4).map(|_| posthog::event(7, "$identify").without_header("team_id"));
    kafka().produce(&posthog.events, (0..6).flat_map(lap).chain(old_producer));
    terminal.sees("75.0%").sees("still needed").sees("LOOP").sees("team 42").sees("wf-add").sees("wf-remove");

    terminal.press("3").sees("│▸").press("r").sees("Send 25 records");
    let plan = terminal.sees("[ No ]").text();
    assert!(plan.contains(&desk.lago.raw) && plan.contains(&kafka().brokers), "{plan}");
    desk.assert_nothing_written();
    terminal.press("y").sees("✓ done");
    desk.assert_each_sent_once();
    assert!(kafka().read_all(&desk.lago.raw).iter().all(|raw| raw.key.as_deref() == Some(b"org-1-sub-1")));
    let run = &desk.runs()[0];
    assert_eq!([&run["planned"], &run["sent"], &run["confirmed"], &run["reparked"]], [25, 25, 25, 0]);

    terminal.press("1").sees("1 waiting").press("3").sees("│▸").press("gr");
    terminal.sees("25 already-replayed").sees("Nothing to send").press("yn");
    gone(&mut terminal, "Replay plan");
    assert!(terminal.press("q").wait().success());
    desk.assert_each_sent_once();
}

#[test]
fn nothing_is_written_without_a_yes_that_was_typed_at_a_plan_in_sight() {
    let desk = Desk::with_parks(3);
    let mut terminal = at_parks(&desk.parkwatch("", ""));
    for no in [ENTER, "n", ESC] {
        terminal.press("r").sees("[ No ]").press(no);
        gone(&mut terminal, "Replay plan");
    }
    // More than a frame's worth of keys, so that some come when the plan is ready.
    terminal.press(&format!("r{}", "y".repeat(300))).sees("[ No ]").press("n");
    gone(&mut terminal, "Replay plan");
    terminal.press("r").sees("[ No ]").press("\x1b[200~y\r\x1b[201~").sees("Paste ignored");
    terminal.resize(20, 5);
    assert!(terminal.sees("Too small").press("yq").wait().success());

    let mut terminal = at_parks(&desk.parkwatch("read_only = true", ""));
    terminal.press("r").sees("Send 3 records").sees("Read-only").press("yl\rn");
    gone(&mut terminal, "Replay plan");
    assert!(terminal.press("q").wait().success());
    desk.assert_nothing_written();
}

#[test]
fn a_run_that_ends_while_a_plan_is_open_does_not_cover_its_target() {
    let desk = Desk::with_parks(3);
    let mut terminal = at_parks(&desk.parkwatch("", ""));
    terminal.press("r").sees("Yes, send").press("y").sees("p pause");
    kafka().produce(&desk.lago.dlq, [lago::Event::new("later").park("build_enriched_event")]);
    terminal.press("3").sees("4 parks  1 waiting").sees("│▸").press("r").sees("Send 1 record");
    let question = |screen: String| {
        let headline = screen.lines().skip_while(|row| !row.contains("Send 1 record")).take(2);
        headline.chain(screen.lines().filter(|row| row.contains("[ No ]"))).map(String::from).collect::<Vec<_>>()
    };
    let before = question(terminal.sees("[ No ]").text());
    assert!(before.concat().contains(&kafka().brokers), "{before:?}");
    let _processor = desk.lago.processor();
    assert_eq!(question(terminal.sees("is done").text()), before);
}

#[test]
fn a_profile_can_ask_for_its_name_and_the_yes_covers_only_what_was_shown() {
    let desk = Desk::with_parks(3);
    let _processor = desk.lago.processor();
    let mut terminal = at_parks(&desk.parkwatch("confirm_by_name = true", ""));
    terminal
        .press("r")
        .sees("Send 3 records")
        .sees("[ No ]")
        .press("y")
        .sees("Type prod to confirm")
        .press("y\r")
        .sees("No match");
    desk.assert_nothing_written();
    kafka().produce(&desk.lago.dlq, [lago::Event::new("late").park("build_enriched_event")]);
    terminal.press("\x7fprod\r").sees("✓ done").press("1").sees("1 waiting");
    desk.assert_each_sent_once();
}

#[test]
fn the_plan_takes_a_doubt_a_rate_a_canary_and_a_note() {
    let mut desk = Desk::with_parks(3);
    // Without a string among its properties no expression has run on it, so it goes byte for byte.
    desk.events.push(lago::Event { properties: r#"{"amount":1.10}"#.into(), ..lago::Event::new("partly") });
    kafka().produce(&desk.lago.dlq, [desk.events[3].park("flag_subscription_refresh")]);
    let _processor = desk.lago.processor();
    let mut terminal = desk.parkwatch("", "").terminal(&[], 120, 40);
    terminal.sees("4 waiting").press("r").sees("Send 3 records").sees("1 partly-processed");
    terminal.press("=fast\r").sees("a whole number").press("\x1577\r").sees("at most 77 a second");
    terminal.press("C2\r").sees("a canary of 2").press("mINC-42 quick\r").sees("INC-42 quick");
    terminal.press("i").sees("Include partly-processed").press(ENTER).sees("Send 4 records").sees("at most 77");
    terminal.sees("[ No ]");
    terminal.press("y").sees("✓ done").press(ENTER).sees("finished").press("c").sees("Copied");
    desk.assert_each_sent_once();
    let run = &desk.runs()[0];
    assert_eq!((run["rate"].as_u64(), run["note"].as_str()), (Some(77), Some("INC-42 quick")));
}

#[test]
fn a_missing_ledger_shows_from_launch_and_is_not_created_without_a_yes() {
    let desk = Desk { ledger: unique("no-ledger"), ..Desk::with_parks(2) };
    let mut read_only = desk.parkwatch("read_only = true", "").terminal(&[], 160, 40);
    read_only.sees("init --create-topics").press("r").sees("Refused").sees("Read-only").press("yn");
    let mut terminal = desk.parkwatch("", "").terminal(&[], 160, 40);
    terminal.sees("does not exist yet").sees("2 waiting").press("r").sees("Yes, create the ledger").press(ENTER);
    gone(&mut terminal, "Replay plan");
    assert!(terminal.press("q").wait().success());
    assert_eq!((desk.sent(), kafka().partitions(&desk.ledger)), (0, 0));
}

#[test]
fn switching_profiles_asks_first_and_leaves_the_run_paused() {
    let desk = Desk::with_parks(400);
    let _processor = desk.lago.processor();
    let parkwatch = desk.parkwatch("", "rate = 2\ncanary = 1");
    parkwatch
        .write(".config/parkwatch/staging.toml", lago::Pipeline::create(kafka()).profile(&kafka().create_ledger()));
    let mut terminal = at_parks(&parkwatch);
    terminal.press("r").sees("Yes, send").press("y").sees("p pause");
    terminal.press("P").sees("staging").press(ENTER).sees("Switch to staging?").press(ENTER);
    gone(&mut terminal, "This process holds");
    assert_eq!(desk.runs()[0]["state"], "running");
    terminal.press(ENTER).sees("This process holds").press("y").sees(" staging  ").sees("replays ready");
    let run = &desk.runs()[0];
    assert_eq!(
        (run["state"].as_str(), &run["holder"], &run["sent"]),
        (Some("paused"), &Value::Null, &desk.sent().into())
    );
}

#[test]
fn quitting_asks_and_a_hang_up_pauses_and_a_later_session_finishes() {
    let desk = Desk::with_parks(400);
    let _processor = desk.lago.processor();
    let assert_let_go = || {
        let run = &desk.runs()[0];
        assert_eq!((run["state"].as_str(), &run["holder"]), (Some("paused"), &Value::Null));
        assert_eq!(run["sent"], desk.sent());
    };
    let resume = || {
        let mut terminal = desk.parkwatch("", "").terminal(&[], 80, 24);
        terminal.sees("paused").press("4").sees("R resume").press("R").sees("[ No ]").press("y").sees("● running");
        terminal
    };

    let mut first = start_slow_run(&desk, "");
    first.press("\x1a").sees("Not suspended").press("q").sees("This process holds").press(ENTER);
    gone(&mut first, "This process holds");
    assert!(first.press("q").sees("This process holds").press("y").wait().success());
    first.sees("replay resume r-");
    assert_let_go();

    let mut second = resume();
    second.hang_up();
    assert!(second.wait().success());
    assert_let_go();

    resume().press("=0\r").sees("no cap").press("y").sees("✓ done");
    desk.assert_each_sent_once();
}

#[test]
fn another_operator_can_pause_abort_and_replay_the_rest() {
    let desk = Desk::with_parks(400);
    let _processor = desk.lago.processor();
    let mut holder = start_slow_run(&desk, "");
    let mut other = desk.parkwatch("", "").terminal(&[], 100, 30);
    other.sees("running").press("4").sees("p pause").press("p").sees("[ No ]").press("y").sees("R resume");
    holder.sees("is paused.");
    assert!(holder.press("q").wait().success());
    other.press("xwrong parks\r").sees("cannot be resumed").press("y").sees("r replay the rest");
    other.press("r").sees("Yes, send").press("y").sees("✓ done");
    desk.assert_each_sent_once();
    assert_eq!(desk.runs()[1]["state"], "aborted");
}

#[test]
fn a_killed_holders_run_is_taken_over_once_its_lease_is_out() {
    let desk = Desk::with_parks(400);
    let _processor = desk.lago.processor();
    drop(start_slow_run(&desk, "lease = '6s'"));
    let mut terminal = desk.parkwatch("", "").terminal(&[], 120, 30);
    terminal.sees("q quit").press("4").sees("R take over").press("R").sees("[ No ]").press("y").sees("Waiting");
    terminal.sees("this process").press("=0\r").sees("no cap").press("y").sees("✓ done");
    desk.assert_each_sent_once();
}

#[test]
fn a_failed_canary_can_be_overruled_and_what_is_left_dismissed_and_restored() {
    let desk = Desk::with_parks(5);
    let lago = desk.lago.clone();
    let _picky = StandIn::start(kafka(), &desk.lago.group, &desk.lago.raw, move |kafka, batch| {
        for raw in batch {
            match raw.json()["transaction_id"] == "tx-0" {
                true => kafka.produce(&lago.dlq, [lago::park(raw.text(), "fetch_subscription", "not found", now_ms())]),
                false => kafka.produce(&lago.enriched, [lago::enriched(&raw.json())]),
            };
        }
        true
    });
    let mut terminal = at_parks(&desk.parkwatch("", "canary = 2"));
    terminal.press("r").sees("Yes, send").press("y").sees("the canary of 2 failed").sees("O overrule canary");
    assert_eq!(desk.sent(), 2);
    terminal.press("O").sees("[ No ]").press("y").sees("▲ incomplete");
    desk.assert_each_sent_once();

    terminal.press(ENTER).sees("failed again").press(DOWN).press(ENTER).sees("1 record ").sees(":0");
    terminal.press(ENTER).sees("This event").press("4").sees("d dismiss the rest").press("d").sees("Dismiss 1 park ");
    terminal.press("\rtest data\r").sees("Yes, dismiss").press("y").sees("Dismissed 1 park");
    terminal.press("D").sees("test data").press("1").sees("0 waiting");
    terminal.press("3").sees("│▸").press("Gu").sees("Restore 1 park ").press(ENTER);
    terminal.sees("Yes, restore").press("y").sees("Restored 1 park").press("1").sees("1 waiting");
}

#[test]
fn more_new_parks_can_be_allowed_from_the_dashboard() {
    let desk = Desk::with_parks(60);
    let lago = desk.lago.clone();
    let _picky = StandIn::start(kafka(), &desk.lago.group, &desk.lago.raw, move |kafka, batch| {
        kafka
            .produce(&lago.dlq, batch.iter().map(|raw| lago::park(raw.text(), "fetch_subscription", "gone", now_ms())));
        true
    });
    let mut terminal = at_parks(&desk.parkwatch("", "canary = 0\nrate = 5"));
    terminal.press("r").sees("Yes, send").press("y").sees("O allow new parks");
    wait_until("the holder to let go", || desk.runs()[0]["holder"].is_null());
    terminal.press("O").sees("How many more").press("60\r").sees("past 60 new parks").press("y").sees("▲ incomplete");
    desk.assert_each_sent_once();
}

#[test]
fn the_budget_can_be_raised_from_the_dashboard() {
    let desk = Desk::with_parks(12);
    let lago = desk.lago.clone();
    let _noisy = StandIn::start(kafka(), &desk.lago.group, &desk.lago.raw, move |kafka, batch| {
        let noise = (0..400).map(|_| Rec::new((0..10_000).map(|_| fastrand::u8(..)).collect::<Vec<_>>()));
        kafka.produce(&lago.enriched, noise.chain(batch.iter().map(|raw| lago::enriched(&raw.json()))));
        true
    });
    let mut terminal = at_parks(&desk.parkwatch("budget = '20KB'", "stall_after = '3s'"));
    terminal.press("r").sees("Yes, send").press("y").sees("O raise budget");
    wait_until("the holder to let go", || desk.runs()[0]["holder"].is_null());
    terminal.press("O").sees("Bytes a second").press("off\r").sees("with no budget").press("y").sees("✓ done");
    desk.assert_each_sent_once();
}

#[test]
fn a_backfill_is_planned_from_a_form() {
    let desk = Desk::with_parks(0);
    let event =
        |n: usize| lago::Event { code: ["api_calls", "seats"][n % 2].into(), ..lago::Event::new(format!("tx-{n}")) };
    kafka().produce(&desk.lago.raw, (0..6).map(|n| event(n).raw()));
    let _processor = desk.lago.processor();
    wait_until("the events to be enriched", || kafka().ends(&desk.lago.expanded) == [6]);
    let mut terminal = desk.parkwatch("", "").terminal(&[], 120, 40);
    terminal.sees("replays ready").press("b\r").sees("needs an organization");
    terminal.press("org-1\t\tseats\tlately\r").sees("✗  Give an age").press("\x15\r");
    terminal.sees("Send 3 events for a partial backfill").sees("[ No ]").press("y").sees("✓ done");
    terminal.sees("grouped_by").sees("deduplicate_enriched_expanded");
    let flagged = |raw: &Rec| (raw.json()["source_metadata"]["reprocess"] == true).then(|| raw.json()["code"].clone());
    assert_eq!(kafka().read_all(&desk.lago.raw).iter().filter_map(flagged).collect::<Vec<_>>(), ["seats"; 3]);
}

#[test]
fn a_partial_backfill_waits_after_its_canary_with_its_groups_in_sight() {
    let desk = Desk::with_parks(0);
    desk.lago.playing(lago::Generation::Reprocess).ingest((0..30).map(|n| lago::Event::new(format!("tx-{n}")).raw()));
    let _processor = desk.lago.processor();
    let mut terminal = desk.parkwatch("", "").terminal(&[], 80, 24);
    terminal.sees("replays ready").press("borg-1\r").sees("Send 30 events").sees("[ No ]").press("y");
    terminal.sees("R resume").sees("Check its grouped_by").sees(r#"-> {"region":"eu"}"#);
    assert_eq!((desk.sent(), &desk.runs()[0]["guard"]), (40, &"review".into()));
    terminal.press("R").sees("[ No ]").press("y").sees("✓ done");
    assert_eq!((desk.sent(), kafka().ends(&desk.lago.enriched)), (60, vec![30]));
}

#[test]
fn without_an_expanded_topic_only_a_partial_backfill_is_refused() {
    let desk = Desk::with_parks(3);
    kafka().delete_topic(&desk.lago.expanded);
    kafka().produce(&desk.lago.raw, [lago::Event::new("lost").raw()]);
    kafka().commit_ends(&desk.lago.group, &desk.lago.raw);
    let _processor = desk.lago.playing(lago::Generation::AfterReprocess).start();
    let mut terminal = desk.parkwatch("", "").terminal(&[], 160, 40);
    terminal
        .sees("replays ready")
        .sees("3 waiting")
        .press("r")
        .sees("Send 3 records")
        .sees("[ No ]")
        .press("y")
        .sees("✓ done");
    terminal.press("borg-1\r").sees("there is no topic").press("yn");
    gone(&mut terminal, "there is no topic");
    assert_eq!(desk.sent(), 4);
    terminal.press("\t\t\t\t\t \r").sees("Send 1 event for a full backfill").sees("[ No ]").press("y");
    wait_until("the backfill", || {
        desk.runs().as_array().unwrap().iter().filter(|run| run["state"] == "done").count() == 2
    });
    let screen = terminal.sees("full backfill").until("its end", |screen| !screen.contains("running")).text();
    assert!(!screen.contains("rake") && kafka().ends(&desk.lago.enriched) == [4], "{screen}");
}
