use super::Ruling::{Fail, NoData, Pass};
use super::plan::parse_share;
use super::rules::*;
use super::*;
use crate::alerts::rules::tests::scraped;
use crate::consumers::Consumer;
use crate::consumers::lag::tests::{follow, offsets};
use crate::rollout::Rollout;
use crate::rollout::busy_topic::BusyTopicReport;
use crate::rollout::fleet::tests::{T0, at, fleet, old_code, reading, round};
use crate::rollout::reading::Counter;
use crate::rollout::share::{Split, windows};
use crate::runtime::prelude::*;
use crate::runtime::{SourceId, Sources};

pub const WINDOW: Millis = 60_000;
pub const NOW: Millis = T0 + WINDOW;

/// A topic watched for the whole window, with these counts in each second. Every record that was read had a header.
pub fn topic(read: u64, mismatches: u64, skipped: u64) -> BusyTopicReport {
    let mut topic = BusyTopicReport { since: T0, as_of: NOW, is_live: true, ..BusyTopicReport::default() };
    topic.wire.windows = windows(T0, NOW, |_, _| Split { new: read as f64, old: 0.0, mismatch: mismatches as f64 });
    (0..60).for_each(|second| topic.coverage.add(at(second), read, read, skipped));
    topic
}

fn unread() -> Rollout<'static> {
    Rollout { now: NOW, window: WINDOW, ..Rollout::default() }
}

fn rulings(rollout: Rollout, least: f64) -> [Ruling; 2] {
    [min_share(&rollout, least).result, no_mismatch(&rollout).result]
}

#[test]
fn the_topic_passes_a_gate_only_if_it_was_read_throughout() {
    let on = |topic, topic_error, least| rulings(Rollout { topic: Some(&topic), topic_error, ..unread() }, least);
    assert_eq!([on(topic(100, 0, 0), None, 1.0), on(topic(100, 1, 900), None, 1.0)], [[Pass, Pass], [NoData, Fail]]);
    assert_eq!(on(topic(100, 0, 900), None, 0.99), [Pass, NoData], "a sample shows a share, but no absence");
    let late = BusyTopicReport { since: at(1), ..topic(100, 0, 0) };
    let silent = BusyTopicReport { as_of: at(30), ..topic(100, 0, 0) };
    for (topic, error) in [(late, None), (silent, None), (topic(0, 0, 0), None), (topic(100, 0, 0), Some("down"))] {
        assert_eq!(on(topic, error, 0.5), [NoData; 2]);
    }
    assert_eq!((rulings(unread(), 0.0), fallback_can_go(&unread()).result), ([NoData; 2], NoData));
}

#[test]
fn the_counter_passes_a_gate_only_if_every_pod_reported_throughout() {
    let with = |second_pod: fn(i64) -> _, least| {
        let mut fleet = fleet();
        for now in [0, 30, 60] {
            round(&mut fleet, now, &[("a", Some(reading(-900, 1 + now * 9, now))), ("b", second_pod(now))]);
        }
        rulings(Rollout { metrics: Some(&fleet.report(NOW)), ..unread() }, least)
    };
    let idle = |_| Some(reading(-900, 1, 0));
    assert_eq!([with(idle, 0.9), with(idle, 0.91)], [[Pass, Pass], [Fail, Pass]]);
    let late = |now| (now > 0).then(|| reading(-900, 1, 0));
    assert_eq!([with(|_| None, 0.5), with(|_| Some(old_code(-900)), 0.5), with(late, 0.5)], [[NoData; 2]; 3]);
}

#[test]
fn what_one_pod_saw_is_enough_to_fail() {
    let fleet = scraped(|now| vec![(Counter::Mismatch, now / 590), (Counter::Old, now / 590)]);
    let rollout = Rollout { metrics: Some(&fleet), now: at(600), ..unread() };
    assert_eq!([no_mismatch(&rollout).result, fallback_can_go(&rollout).result], [Fail; 2]);
}

#[test]
fn lag_and_parks_pass_only_if_everything_was_read() {
    let read = Arc::new(Consumer { lag: follow(5, |_| vec![offsets(5, 9)]).report(), ..Consumer::default() });
    let failing = Arc::new(Consumer { error: Some("down".into()), ..Consumer::clone(&read) });
    let both = [read, failing];
    assert_eq!([max_lag(&both[..1], None, 4), max_lag(&both, None, 3)].map(|gate| gate.result), [Pass, Fail]);
    let parks = [max_new_parks(&[], None, T0, 9), max_new_parks(&[Arc::default()], None, T0, 9)];
    assert!(
        parks
            .into_iter()
            .chain([max_lag(&both, None, 4), max_lag(&[], None, 4), max_lag(&both[..1], Some("a broker is down"), 4)])
            .all(|gate| gate.result == NoData)
    );
}

#[test]
fn silence_takes_the_time_of_the_profile_unless_another_is_chosen() {
    let setup = CheckSetup { busy_topics: 1, time_to_see_a_loop: 900_000, ..CheckSetup::default() };
    let plan =
        |gates, chosen| CheckPlan::new(gates, chosen, None, &setup).map(|it| (it.window.as_secs(), it.loops_need));
    let no_loops = Gates { no_loops: true, ..Gates::default() };
    assert_eq!(plan(no_loops.clone(), None), Ok((900, 900_000)));
    assert_eq!(plan(no_loops, Some(Duration::from_secs(5))), Ok((5, 0)));
    assert!(plan(Gates::default(), None).unwrap_err().contains("at least one gate"));
    assert!(plan(Gates { max_lag: Some(0), ..Gates::default() }, None).unwrap_err().contains("needs brokers"));
}

#[test]
fn a_source_that_is_down_is_blamed_only_for_a_lack_of_data() {
    let sources = Sources::default();
    sources.report::<()>(&SourceId::kafka("main", "orders"), Err("refused"));
    let conclude = |result| {
        CheckReport { gates: vec![Gate::new("g", result, None, "".into())], window: 0 }.conclude(&sources.list())
    };
    assert_eq!([conclude(Pass), conclude(Fail)], [Ok(()), Err(CheckFailure::NotPassed("failed: --g".into()))]);
    assert_eq!(conclude(NoData), Err(CheckFailure::SourceDown("no data for --g: refused".into())));
    assert!(is_cut_off(&sources.list()) && !is_cut_off(&[]));
    sources.expect(&SourceId::kafka("main", "still connecting"));
    assert!(!is_cut_off(&sources.list()));
}

#[test]
fn a_share_is_a_percentage_or_a_fraction() {
    let shares = ["99.5%", "0.995", "99.5", "1", "1%", "100"].map(|text| parse_share(text).unwrap());
    assert_eq!(shares, [0.995, 0.995, 0.995, 1.0, 0.01, 1.0]);
    assert!(["101", "-1", "NaN", "most", ""].iter().all(|text| parse_share(text).is_err()));
}
