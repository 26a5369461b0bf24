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
    let (pipeline, dlq_topic) = ("orders".into(), "orders".into());
    ParkTimes { pipeline, dlq_topic, oldest: Some(0), causes, read_until: Some(NOW), ..ParkTimes::default() }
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
    let sentence = "timeout in orders: 61 dead letters in the period. It began before the period, at 09:50:00Z.";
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
    assert_eq!(sentence(120), "timeout in orders: the first of 5,122 dead letters.");
    assert!(sentence(60).starts_with("timeout in orders: at least 62 dead letters in the period."));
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
    let left_out = "Left out: 4,976 smaller causes and 16 smaller episodes, with 5,136 parks.";
    assert_eq!(report.caveats[0].sentence.to_string(), left_out);
    let folded = "Not listed: 4,998 smaller causes, with 5,006 dead letters; 16 smaller bursts of the causes above.";
    assert!(text.contains(folded) && !text.contains("Left out"), "{text}");
    assert!(
        text.contains("`error 4990`") && text.contains("500 dead letters") && text.contains("11:00:09Z **Last seen")
    );
}

#[test]
fn a_cause_that_is_as_old_as_its_topics_parks_is_only_first_seen() {
    let causes = [("old", 90), ("as old", 89), ("new", 60)].map(|(name, ago)| cause(name, &[burst(ago, 20, SECOND)]));
    let report = last_two_hours(ParkTimes { oldest: Some(NOW - 90 * MINUTE), ..topic(causes) });
    let expected = "First seen 90, Cause ended 89, First seen 89, Cause ended 88, Cause began 60, Cause ended 59";
    assert_eq!(outline(&report), expected);
    assert!(!report.text().contains("gone"));
}

fn incident(words: &str) -> TimelineReport {
    let mut builder = TimelineBuilder::new(None, NOW, None).matching(words);
    let mut currency = cause("Invalid currency <*>", &[burst(60, 600, SECOND)]);
    currency.parks[..590].iter_mut().for_each(|park| park.state = Some(ParkState::Replayed));
    currency.parks[590].state = Some(ParkState::Held);
    let noise = |(name, parks)| cause(name, &[burst(2, parks, SECOND)]);
    let payments = topic([currency, noise(("timeout", 59))]);
    builder.add_parks(ParkTimes { pipeline: "billing".into(), dlq_topic: "payments-dlt".into(), ..payments });
    builder.add_parks(topic([("timeout", 90), ("refused", 70), ("no stock", 60), ("stopped", 2)].map(noise)));
    builder.find_ends(|_, _| Ok(vec![GroupAdvance { group: "shop".into(), topic: "payments".into(), offsets: 500 }]));
    builder.finish("prod", vec!["kafka:9092".into()])
}

#[test]
fn the_markdown_opens_with_the_main_causes_and_counts_the_rest() {
    let mut report = incident("");
    report.main_causes[0].example = Some("Invalid currency `eur`\x1b[2J".into());
    report.main_causes[1].example = Some("timeout".into());
    assert_eq!(report.entries.iter().filter(|entry| report.is_minor(entry)).count(), 3);
    insta::assert_snapshot!(report.text());
}

#[test]
fn words_narrow_it_to_topics_and_causes_and_the_totals_follow() {
    let totals = |words| incident(words).totals().unwrap();
    assert_eq!(["PAYMENTS", "billing"].map(totals), ["2 causes, 659 parks"; 2]);
    assert_eq!(["timeout", " timeout  orders"].map(totals), ["2 causes, 149 parks", "1 cause, 90 parks"]);
    let text = incident("timeout").text();
    assert!(text.contains("that match `timeout`") && !text.contains("currency") && !text.contains("counts as ended"));
    assert!(incident("nonsense").text().contains("No topic or cause with those words"));
}

#[test]
fn narrowed_to_a_cause_it_keeps_what_people_did_on_its_topic() {
    let mut builder = TimelineBuilder::new(None, 1_798_760_000_000, None).matching("currency");
    for (name, error) in [("orders-dlt", "bad currency"), ("usage-dlq", "timeout")] {
        builder.add_parks(ParkTimes { dlq_topic: name.into(), ..topic([cause(error, &[burst(60, 2, SECOND)])]) });
    }
    builder.add_ledger("ledger", &LedgerHealth::Readable, &fold(RUNS));
    let text = builder.finish("prod", vec!["kafka:9092".into()]).text();
    assert!(text.contains("r-00000006") && text.contains("Dismissal") && !text.contains("usage-dlq"), "{text}");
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
    assert!(text.contains(r"| `a \| b ' <img"), "{text}");
    for line in text.lines() {
        let mut outside_code: String = line.split('`').step_by(2).collect();
        if line.starts_with('|') {
            assert_eq!(line.replace(r"\|", "").matches('|').count(), 7, "{line}");
            outside_code = outside_code.replace('|', "");
        }
        assert!(line.matches('`').count() % 2 == 0 && !line.contains("``"), "{line}");
        assert!(!outside_code.contains(['|', '<', '@', '\\', '\x1b']) && !outside_code.contains("http"), "{line}");
    }
}
