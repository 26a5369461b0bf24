use super::episodes::GroupAdvance;
use super::sentence::say;
use super::*;
use crate::parks::{CauseTimes, ParkCounts, ParkState, ParkTimes, TimedPark};
use crate::replay::{Entry, Ledger, LedgerHealth};
use crate::rollout::fleet::FleetReport;
use crate::rollout::pod::{PodReport, PodState};
use crate::runtime::Report;
use crate::runtime::prelude::*;

const SECOND: Millis = 1000;
const MINUTE: Millis = 60 * SECOND;
/// 2026-03-05T12:00:00Z
const NOW: Millis = 1_772_712_000_000;

/// Parks at equal gaps, the first of them some minutes ago.
fn burst(minutes_ago: i64, parks: i64, gap: Millis) -> Vec<Millis> {
    (0..parks).map(|number| NOW - minutes_ago * MINUTE + number * gap).collect()
}

fn cause(name: &str, bursts: &[Vec<Millis>]) -> CauseTimes {
    let park = |at| TimedPark { at, state: Some(ParkState::Waiting), tenant: 0 };
    CauseTimes { name: name.into(), parks: bursts.concat().into_iter().rev().map(park).collect(), ..Default::default() }
}

fn topic(causes: impl IntoIterator<Item = CauseTimes>) -> ParkTimes {
    let causes = causes.into_iter().collect();
    ParkTimes { pipeline: "orders".into(), causes, read_until: Some(NOW), ..ParkTimes::default() }
}

fn report(from: Option<Millis>, fill: impl FnOnce(&mut TimelineBuilder)) -> TimelineReport {
    let mut builder = TimelineBuilder::new(from, NOW, None);
    fill(&mut builder);
    builder.find_ends(|episode, _| match &*episode.cause {
        "stopped" => Err(say("its group has stopped")),
        _ => Ok(vec![GroupAdvance { group: "shop".into(), topic: "orders".into(), offsets: 500 }]),
    });
    builder.finish("prod", vec!["kafka:9092".into()])
}

fn last_two_hours(topic: ParkTimes) -> TimelineReport {
    report(Some(NOW - 120 * MINUTE), |builder| builder.add_parks(topic))
}

/// Each entry's kind, and how many minutes ago it was.
fn outline(report: &TimelineReport) -> String {
    report.entries.iter().map(|it| format!("{} {}", it.kind.label(), (NOW - it.at) / MINUTE)).join(", ")
}

fn outline_of(bursts: &[Vec<Millis>]) -> String {
    outline(&last_two_hours(topic([cause("timeout", bursts)])))
}

#[test]
fn a_cause_has_ended_only_after_a_quiet_that_is_long_for_it() {
    assert_eq!(outline_of(&[burst(60, 61, SECOND)]), "Cause began 60, Cause ended 59");
    assert_eq!(outline_of(&[burst(5, 61, SECOND)]), "Cause began 5, Last seen 4");
    assert_eq!(outline_of(&[burst(100, 11, 7 * MINUTE)]), "Cause began 100, Last seen 30");
    assert_eq!(outline_of(&[burst(100, 9, SECOND)]), "Cause began 100");
}

#[test]
fn a_quiet_cause_has_not_ended_unless_its_consumer_went_on() {
    let report = last_two_hours(topic(["stopped", "timeout"].map(|name| cause(name, &[burst(60, 61, SECOND)]))));
    assert_eq!(outline(&report), "Cause began 60, Cause began 60, Went quiet 59, Cause ended 59");
    let text = report.text();
    assert!(text.contains("none since. It may not be fixed: its group has stopped. 61 waiting now."), "{text}");
    assert!(text.contains("none since, while `shop` went on consuming."), "{text}");
}

#[test]
fn a_topic_that_is_not_read_to_its_end_ends_no_cause() {
    let report = last_two_hours(ParkTimes { read_until: None, ..topic([cause("timeout", &[burst(60, 61, SECOND)])]) });
    assert_eq!((&*outline(&report), report.complete, report.parks), ("Cause began 60, Last seen 59", false, None));
    assert!(report.text().contains("Not read to the end, so no cause counts as ended: `orders`."));
}

#[test]
fn bursts_are_episodes_and_the_last_must_outlast_the_pauses_between_them() {
    let bursts = |last| [burst(110, 61, SECOND), burst(last, 61, SECOND)];
    assert_eq!(outline_of(&bursts(90)), "Cause began 110, Went quiet 109, Cause returned 90, Cause ended 89");
    assert_eq!(outline_of(&bursts(50)), "Cause began 110, Went quiet 109, Cause returned 50, Last seen 49");
}

#[test]
fn a_cause_that_fails_at_random_is_one_episode_that_has_not_ended() {
    for (seed, mean) in (0..200u64).cartesian_product([SECOND, MINUTE, 5 * MINUTE]) {
        let mut state = seed;
        let mut gap = || {
            state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
            (-(((state >> 11) + 1) as f64 / (1u64 << 53) as f64).ln() * mean as f64) as Millis
        };
        let times = std::iter::successors(Some(NOW - gap()), |at| Some(at - gap())).take(20).collect();
        let report = report(None, |builder| builder.add_parks(topic([cause("timeout", &[times])])));
        let kinds = Vec::from_iter(report.entries.iter().map(|entry| entry.kind));
        assert_eq!(kinds, [TimelineKind::CauseBegan, TimelineKind::CauseLastSeen], "seed {seed}, mean {mean}");
    }
}

#[test]
fn no_beginning_is_claimed_before_the_period_or_at_the_edge_of_retention() {
    let report = last_two_hours(topic([cause("timeout", &[burst(130, 121, 10 * SECOND)])]));
    assert_eq!(outline(&report), "Cause ongoing 120, Cause ended 110");
    let sentence = "timeout in orders: 61 parks. It began before the period, at 09:50:00Z.";
    assert_eq!(report.entries[0].sentence.to_string(), sentence);

    let causes = [cause("old", &[burst(90, 61, SECOND)]), cause("new", &[burst(60, 61, SECOND)])];
    let report = last_two_hours(ParkTimes { whole_since: Some(NOW - 90 * MINUTE), ..topic(causes) });
    assert_eq!(outline(&report), "First seen 90, Cause ended 89, Cause began 60, Cause ended 59");
    assert!(report.text().contains("Retention may have deleted parks of the period: `orders`."));
}

#[test]
fn parks_past_the_limit_are_counted_and_are_no_pause() {
    let mut unlisted = ParkCounts::default();
    (unlisted.count, unlisted.first, unlisted.last) = (5000, NOW - 108 * MINUTE, NOW - 31 * MINUTE);
    let listed = cause("timeout", &[burst(110, 61, SECOND), burst(30, 61, SECOND)]);
    let topic = topic([CauseTimes { unlisted, ..listed }]);
    let sentence = |from| {
        let report = report(Some(NOW - from * MINUTE), |builder| builder.add_parks(topic.clone()));
        assert_eq!((report.entries.len(), report.complete), (2, false), "{}", outline(&report));
        report.entries[0].sentence.to_string()
    };
    assert_eq!(sentence(120), "timeout in orders: 5,122 parks.");
    assert!(sentence(60).starts_with("timeout in orders: at least 62 parks."));
}

#[test]
fn tenants_the_peak_and_what_waits_are_those_of_the_episode() {
    let mut timeout = cause("timeout", &[burst(60, 20, 10 * SECOND), burst(57, 10, SECOND)]);
    (0..).zip(&mut timeout.parks).for_each(|(number, park)| park.tenant = 2 + u32::from(number % 3 > 0));
    timeout.parks[0].state = Some(ParkState::Replayed);
    let tenants = ["(none)", "(others)", "acme", "globex"].map(Arc::from).into();
    let report = last_two_hours(ParkTimes { tenants, ..topic([timeout]) });
    assert_eq!(
        report.entries[0].facts().iter().map(|(label, value)| format!("{label} {value}")).collect_vec(),
        [
            "Evidence shop has committed 500 offsets of orders that came after the last park",
            "Parks 30 in the period, 29 waiting",
            "First 11:00:00Z",
            "Last 11:03:10Z",
            "Peak 16 parks in the minute from 11:02:10Z",
            "Tenants 2: globex (20), acme (10)"
        ]
    );
}

#[test]
fn the_largest_causes_and_episodes_are_shown_and_the_rest_counted() {
    let small = (0..5000).map(|number| cause(&format!("error {number}"), &[burst(30, 1 + number / 4990, SECOND)]));
    let hourly = Vec::from_iter((1..=20).map(|hour| burst(hour * 60, if hour == 10 { 500 } else { 10 }, SECOND)));
    let report = report(None, |builder| builder.add_parks(topic(small.chain([cause("hourly", &hourly)]))));
    assert_eq!((report.causes, report.parks, report.entries.len()), (Some(5001), Some(5700), 24 + 4 * 2));
    let text = report.text();
    assert!(text.contains("Left out: 4,976 smaller causes and 16 smaller episodes, with 5,136 parks."), "{text}");
    assert!(text.contains("`error 4999`") && text.contains("500 parks") && text.contains("11:00:09Z **Last seen"));
}

fn pod(name: &str, state: PodState, minutes_ago: Option<i64>) -> PodReport {
    let (error, down_since, share, rate, new, old, scraped_at) = Default::default();
    let started_at = minutes_ago.map(|minutes| NOW - minutes * MINUTE);
    PodReport { name: name.into(), state, error, down_since, share, rate, new, old, started_at, scraped_at }
}

fn of_pods(pods: Vec<PodReport>) -> TimelineReport {
    let fleet = &FleetReport { pods, ..FleetReport::default() };
    report(Some(NOW - 120 * MINUTE), |it| it.add_pods(&ServicePods { service: Some("shop"), rollout: None, fleet }))
}

#[test]
fn starts_close_together_are_a_deploy_and_one_alone_is_not() {
    let up = |name, minutes_ago| pod(name, PodState::Reporting, Some(minutes_ago));
    let mut pods = vec![up("a", 900), up("b", 100), up("c", 92), up("d", 84), up("e", 20)];
    pods.extend([pod("gone", PodState::Down, Some(50)), pod("bare", PodState::OldCode, None)]);
    let report = of_pods(pods);
    assert_eq!(outline(&report), "Deploy 100, Pod started 20");
    assert_eq!(report.entries[0].sentence.to_string(), "3 of 7 pods of shop started, the last at 10:36:00Z.");
    let text = report.text();
    assert!(text.contains("since a pod fails: `gone") && text.contains("no start time comes from 1 pod"), "{text}");
    assert!(report.failure().is_none() && of_pods(vec![pod("gone", PodState::Down, Some(50))]).failure().is_some());
}

fn fold(lines: &str) -> Ledger {
    let mut ledger = Ledger::default();
    for (offset, line) in (0..).zip(lines.lines()) {
        ledger.apply(offset, Entry::decode(offset, line.as_bytes()).unwrap());
    }
    ledger
}

fn of_ledger(lines: &str, from: Option<Millis>) -> TimelineReport {
    let mut builder = TimelineBuilder::new(from, 1_798_760_000_000, None);
    builder.add_ledger("ledger", &LedgerHealth::Readable, &fold(lines));
    builder.finish("prod", vec!["kafka:9092".into()])
}

const RUNS: &str = include_str!("../../tests/cases/ledger-v2.jsonl");

#[test]
fn the_ledger_gives_each_step_with_who_took_it_and_why() {
    let samples = [include_str!("../../tests/cases/ledger-v1.jsonl"), RUNS];
    let samples = samples.into_iter().chain([include_str!("../../tests/cases/ledger-v2-skips.jsonl")]);
    insta::assert_snapshot!(samples.map(|lines| of_ledger(lines, None).text()).join("\n\n"));
}

#[test]
fn a_run_that_is_not_over_is_shown_however_old_it_is() {
    let text = of_ledger(RUNS, Some(1_798_759_000_000)).text();
    assert!(text.contains("(before the period) **Replay planned:** `r-00000004`") && text.contains("It is paused now"));
    assert!(!text.contains("r-00000001") && !text.contains("Dismissal"), "{text}");
}

#[test]
fn a_source_that_cannot_be_read_is_named_before_the_entries() {
    let report = report(None, |builder| {
        builder.add_parks(ParkTimes { error: Some("not authorised".into()), ..topic([]) });
        builder.add_ledger("ledger", &LedgerHealth::Broken("it is cut short".into()), &fold(RUNS));
    });
    assert_eq!(report.failure().unwrap().to_string(), "The parks of orders cannot be read: not authorised");
    insta::assert_snapshot!(report.text());
}

#[test]
fn other_peoples_text_stays_text_in_markdown() {
    let hostile = "a | b ` <img src=x> [l](http://x) @here\n# h \x1b[2J \\";
    let lines = RUNS.replace(r#""test data""#, &serde_json::to_string(hostile).unwrap());
    let lines = lines.replace(r#""oncall""#, r#""@here""#);
    let report = report(None, |builder| {
        let causes = [hostile, ""].map(|name| cause(name, &[burst(60, 61, SECOND)]));
        builder.add_parks(ParkTimes { pipeline: "<b>".into(), ..topic(causes) });
        builder.add_parks(ParkTimes { error: Some(hostile.into()), ..topic([]) });
        builder.add_ledger("ledger", &LedgerHealth::Readable, &fold(&lines));
    });
    let text = report.text();
    assert_eq!(text.matches(r"`a | b ' <img src=x> [l](http://x) @here\n# h \x1b[2J \`").count(), 4, "{text}");
    for line in text.lines() {
        let outside_code: String = line.split('`').step_by(2).collect();
        assert!(line.matches('`').count() % 2 == 0 && !line.contains("``"), "{line}");
        assert!(!outside_code.contains(['|', '<', '@', '\\', '\x1b']) && !outside_code.contains("http"), "{line}");
    }
}
