use super::*;
use crate::consumers::Consumer;
use crate::consumers::lag::tests::{follow, offsets};
use crate::parks::{ParkCounts, Retention};
use crate::pipeline::PipelineId;
use crate::rollout::fleet::tests::{at, fleet, reading, round};
use crate::runtime::SourceId;

/// A pod scraped every five seconds for ten minutes, with its counters at each second.
pub fn scraped(counters: impl Fn(i64) -> Vec<(Counter, i64)>) -> FleetReport {
    let mut fleet = fleet();
    for second in (0..=600).step_by(5) {
        let mut reading = reading(-900, 1, 0);
        counters(second).into_iter().for_each(|(counter, value)| reading.counters[counter] = value as f64);
        round(&mut fleet, second, &[("a", Some(reading)), ("b", None)]);
    }
    fleet.report(at(600))
}

pub fn summary(rule: impl Fn(Rules) -> Option<Finding>) -> Option<String> {
    rule(Rules { settings: &AlertSettings::default(), now: at(600), launch: at(0) }).map(|finding| finding.summary)
}

fn after(second: i64, now: i64) -> i64 {
    (now - second).max(0)
}

#[test]
fn a_mismatch_counts_only_within_the_window() {
    let mismatch = |second| {
        let fleet = scraped(|now| vec![(Counter::Mismatch, 9 + after(second, now).min(1))]);
        summary(|rules| rules.mismatch(None, Some(&fleet)))
    };
    assert_eq!([mismatch(500), mismatch(100)], [Some("1 event named two teams in 5m".into()), None]);
}

#[test]
fn a_share_must_fall_far_and_beyond_chance() {
    let falling = |rate: i64, percent: i64| {
        let body = |now| after(540, now) * rate * percent / 100;
        let fleet = scraped(|now| vec![(Counter::New, 1 + now * rate - body(now)), (Counter::Old, body(now))]);
        summary(|rules| rules.share_falling(&Rollout::default(), "counter", &fleet.windows))
    };
    assert_eq!(falling(100, 20).unwrap(), "the header's share fell from 100% to 80.0% on the counter");
    assert_eq!([falling(100, 2), falling(1, 8)], [None, None]);
}

#[test]
fn failed_park_writes_alert_while_they_rise() {
    let failing = |each| {
        let fleet = scraped(|now| vec![(Counter::ParkFailures, 7 + after(590, now) * each)]);
        summary(|rules| rules.park_writes(&fleet))
    };
    assert!(failing(1).unwrap().starts_with("10 failed park writes in 5m"));
    assert_eq!(failing(0), None);
}

#[test]
fn a_stall_takes_a_minute_and_something_unread() {
    let stalled = |seconds, end| {
        let lag = follow(seconds, |_| vec![offsets(5, end)]).report();
        let consumer = Consumer { group: "g".into(), lag, ..Consumer::default() };
        summary(|rules| rules.stalls(&[Arc::new(consumer.clone())]).pop())
    };
    assert_eq!(stalled(61, 9).unwrap(), "g has not committed on 1 partition for 1m, lag 4");
    assert_eq!([stalled(30, 9), stalled(61, 5)], [None, None]);
}

#[test]
fn a_pod_that_stays_down_is_stale() {
    let fleet = scraped(|_| vec![]);
    assert!(summary(|rules| rules.stale_pods(&fleet)).unwrap().starts_with("1 of 2 pods are down; b has"));
    assert_eq!(summary(|rules| Rules { launch: at(590), ..rules }.stale_pods(&fleet)), None);
}

#[test]
fn a_source_is_stale_only_while_it_fails() {
    let stale = |state, last_ok| {
        let source = SourceHealth { id: SourceId::kafka("c", "t"), label: "t".into(), state, error: None, last_ok };
        summary(|rules| rules.stale_source(&source))
    };
    assert_eq!(stale(SourceState::Connecting, None).unwrap(), "t has not answered for 10m: still connecting");
    assert_eq!([stale(SourceState::Down, Some(at(571))), stale(SourceState::Ok, Some(at(0)))], [None, None]);
}

#[test]
fn parks_alert_when_they_surge_and_once_the_topic_is_read_for_a_new_reason() {
    let rules = |per_minute, first, loaded| {
        let (mut tally, expiring) = (ParkCounts::default(), ParkCounts::default());
        tally.first = at(first);
        let reasons = vec![ReasonSummary { reason: "why".into(), id: 2, tally: tally.clone() }];
        let (pipeline, minutes, retention) = ("p".into(), [per_minute; 60], Retention::default());
        let summary = Summary {
            pipeline,
            progress: None,
            tally,
            waiting: None,
            unlisted: 0,
            older_unread: 0,
            minutes,
            whole_minutes: 60,
            reasons,
            retention,
            expiring,
        };
        let parks = PipelineParks { id: PipelineId(0), summary, loaded, missed: 0, error: None, read_at: None };
        let found = Rules { settings: &AlertSettings::default(), now: at(600), launch: 0 }.parks(&parks);
        Vec::from_iter(found.iter().map(|finding| finding.rule))
    };
    assert_eq!([rules(100, 599, false), rules(99, 599, true)], [[Rule::ParkSurge], [Rule::NewReason]]);
    assert_eq!(rules(99, 299, true), []);
}

#[test]
fn a_run_is_stopped_while_it_holds_parks_and_nobody_works_on_it() {
    let is_stopped = |ledger, state, over| {
        let runs = vec![RunSummary { state, over, ..RunSummary::default() }].into();
        let replays = ReplaysReport { ledger, runs, ..ReplaysReport::default() };
        summary(|rules| rules.stopped_runs(&replays).pop()).is_some()
    };
    let known = |state, over| is_stopped(LedgerHealth::Readable, state, over);
    assert!(known(RunState::Paused, false) && known(RunState::Interrupted, false) && known(RunState::Aborted, false));
    assert!(!known(RunState::Running, false) && !known(RunState::Aborted, true));
    assert!(!is_stopped(LedgerHealth::default(), RunState::Interrupted, false));
}
