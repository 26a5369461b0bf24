//! Runs that something else started.

use serde_json::json;

use super::*;
use crate::support::posthog;

#[test]
fn lagos_own_reprocess_shows_without_a_total() {
    let (site, events) = (Site::new(""), events(20));
    kafka().produce(&site.lago.raw, events.iter().map(flagged).chain([Event::new("live").raw()]));
    kafka().produce(&site.lago.raw, [flagged(&Event::new("ours")).header("parkwatch-run", "r-1")]);
    let expanded = |event: &Event| ["a", "b"].map(|charge| lago::expanded(&event.raw().json(), charge, json!({})));
    kafka().produce(&site.lago.expanded, events[..12].iter().flat_map(expanded));
    kafka().commit(&site.lago.group, &site.lago.raw, &[(0, 15)]);
    wait_until("the reprocess", || {
        let status = site.parkwatch.json(&["status", "--for", "5s"]);
        fields(&status["replays"]["outside"][0], "seen consumed produced lag total") == "20 15 12 5 null"
    });
    let status = site.parkwatch.run(&["status", "--for", "5s"]).prints("started elsewhere");
    assert!(!status.stdout.contains("No replays yet"), "{status:?}");
}

#[test]
fn a_worker_that_was_scaled_up_by_hand_shows_with_its_lag() {
    let posthog = posthog::Pipeline::create(kafka());
    kafka().produce(&posthog.dlq, (0..900).map(|n| posthog.park(posthog::event(42, "x"), n, "filter", "boom")));
    let parkwatch = Parkwatch::with_profile(&posthog.profile(&kafka().create_ledger()));
    let (mut status, mut commit) = (parkwatch.spawn(&["status", "--for", "7s", "--json"]), 0);
    while status.is_running() {
        commit += 1;
        kafka().commit(&posthog.worker_group, &posthog.dlq, &[(0, commit)]);
        std::thread::sleep(std::time::Duration::from_millis(200));
    }
    let status = status.wait().exits(0).json();
    let run = &status["replays"]["outside"][0];
    let [consumed, lag, total] = ["consumed", "lag", "total"].map(|name| run[name].as_i64().unwrap());
    assert!(
        (1..=commit).contains(&consumed) && lag >= 900 - commit && total == consumed + lag && run["produced"].is_null(),
        "{run}"
    );
    assert_eq!((&status["parks"]["waiting"], &status["replays"]["ready"]), (&json!(900), &json!(true)));
}
