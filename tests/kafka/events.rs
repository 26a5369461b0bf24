//! The reader of the busy topic, as `loops` and `rollout` show it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::posthog::{Pipeline, event_at, tag_change};
use crate::support::{Parkwatch, Rec, kafka, now_ms};

/// About 1 KB that does not compress.
fn bulky(partition: i32, has_header: bool) -> Rec {
    let noise: String = std::iter::repeat_with(fastrand::alphanumeric).take(700).collect();
    let record = event_at(42, "$pageview", &json!({"noise": noise}), now_ms()).partition(partition);
    if has_header { record } else { record.without_header("team_id") }
}

fn parkwatch(pipeline: &Pipeline) -> Parkwatch {
    Parkwatch::with_profile(&pipeline.profile("no-ledger"))
}

/// A command's JSON while each 50 ms brings what `tick` gives.
fn under_load(pipeline: &Pipeline, args: &[&str], tick: impl Fn() -> Vec<Rec> + Sync) -> Value {
    let done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while !done.load(Ordering::Relaxed) {
                kafka().produce(&pipeline.events, tick());
                std::thread::sleep(Duration::from_millis(50));
            }
        });
        let outcome = scope.spawn(|| parkwatch(pipeline).json(args)).join();
        done.store(true, Ordering::Relaxed);
        outcome.unwrap()
    })
}

#[test]
fn a_sample_of_a_skewed_topic_gives_the_true_share() {
    let pipeline = Pipeline::create(kafka());
    kafka().grow_topic(&pipeline.events, 12);
    // Four in five go to one partition, without the header. An equal read of each partition would say 92%.
    let tick = || (0..110).map(|n| if n < 22 { bulky(1 + n % 11, true) } else { bulky(0, false) }).collect();
    let wire = &under_load(&pipeline, &["--budget", "200KB", "rollout", "--for", "20s"], tick)["wire"];
    let figure = |name: &str| wire[name].as_f64().unwrap();
    assert!(figure("coverage") < 0.7 && figure("records") > 500.0, "{wire}");
    assert!((figure("header") / figure("records") - 0.2).abs() < 0.1, "{wire}");
    assert!((figure("share") - 0.2).abs() < 0.1 && figure("margin") > 0.0, "{wire}");
}

#[test]
fn a_loop_is_found_in_a_sample_which_shows_its_coverage() {
    let pipeline = Pipeline::create(kafka());
    let record = |n: i32| match n % 20 {
        turn @ (0 | 10) => {
            let workflow = if turn == 0 { "a" } else { "b" };
            tag_change(42, "acme", workflow, true, Some(workflow), now_ms()).partition(n % 3)
        }
        _ => bulky(n % 3, true),
    };
    let found =
        under_load(&pipeline, &["--budget", "200KB", "loops", "--for", "12s"], || (0..120).map(record).collect());
    assert!(found["coverage"].as_f64().unwrap() < 0.7, "{found}");
    assert_eq!(found["live"][0]["workflows"], json!(["a", "b"]));
}

#[test]
fn traffic_within_the_budget_is_read_whole() {
    let pipeline = Pipeline::create(kafka());
    let wire = &under_load(&pipeline, &["rollout", "--for", "3s"], || (0..3).map(|n| bulky(n, true)).collect())["wire"];
    assert!(wire["coverage"] == 1.0 && wire["records"].as_u64() > Some(0) && wire["body"] == 0, "{wire}");
}

#[test]
fn a_read_of_the_past_slows_down_and_skips_nothing() {
    let pipeline = Pipeline::create(kafka());
    let old = (0..30).map(|n| bulky(n % 3, false).at(now_ms() - 3 * 3_600_000));
    kafka().produce(&pipeline.events, old);
    for _ in 0..20 {
        kafka().produce(&pipeline.events, (0..30).map(|n| bulky(n % 3, true)));
    }
    let read = |from| parkwatch(&pipeline).json(&["--budget", "150KB", "rollout", "--from", from])["wire"].clone();
    let start = std::time::Instant::now();
    let (all, recent) = (read("start"), read("2h"));
    assert!(start.elapsed() > Duration::from_secs(4), "1.3 MB took {:?}", start.elapsed());
    assert_eq!((&all["records"], &all["body"], &all["coverage"]), (&json!(630), &json!(30), &json!(1.0)));
    assert_eq!((&recent["records"], &recent["body"]), (&json!(600), &json!(0)));
}
