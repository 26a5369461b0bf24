use proptest::prelude::*;

use super::*;

pub const T0: Millis = 1_800_000_000_000;

pub fn at(second: i64) -> Millis {
    T0 + second * 1000
}

/// A pod on the new code that started at a second of the test's clock.
pub fn reading(started: i64, header: i64, body: i64) -> Reading {
    let started = Some(at(started) as f64 / 1000.0);
    let mut reading = Reading { started, reports: header + body > 0, new_code: true, ..Reading::default() };
    reading.counters[Counter::New] = header as f64;
    reading.counters[Counter::Old] = body as f64;
    reading
}

pub fn old_code(started: i64) -> Reading {
    Reading { new_code: false, ..reading(started, 0, 0) }
}

pub fn fleet() -> Fleet {
    Fleet::new(T0, 20_000)
}

pub fn round(fleet: &mut Fleet, second: i64, pods: &[(&str, Option<Reading>)]) {
    for (name, reading) in pods {
        fleet.observe(name, at(second), reading.clone().ok_or_else(|| "refused".to_owned()));
    }
    fleet.end_round(at(second), |name| pods.iter().any(|(listed, _)| *listed == name));
}

fn peak_per_second(report: &FleetReport) -> f64 {
    report.windows[0].series.iter().map(Split::total).fold(0.0, f64::max).round()
}

fn increase(report: &FleetReport) -> (f64, f64) {
    (report.watched[Counter::New].round(), report.watched[Counter::Old].round())
}

#[test]
fn a_restart_counts_from_zero_even_past_the_old_value() {
    for before in [1_000_000, 10] {
        let mut fleet = fleet();
        round(&mut fleet, 0, &[("a", Some(reading(-900, before, 5)))]);
        round(&mut fleet, 5, &[("a", Some(reading(2, 270, 30)))]);
        let report = fleet.report(at(5));
        assert_eq!((increase(&report), report.share, &report.restarts), ((270.0, 30.0), Some(0.9), &vec![at(2)]));
    }
}

#[test]
fn a_restart_shows_without_a_start_time() {
    let mut fleet = fleet();
    let timeless = |header| Some(Reading { started: None, ..reading(0, header, 0) });
    round(&mut fleet, 0, &[("a", timeless(9000))]);
    round(&mut fleet, 5, &[("a", timeless(40))]);
    assert_eq!(increase(&fleet.report(at(5))), (40.0, 0.0));
}

#[test]
fn a_missed_scrape_a_new_pod_and_a_vanished_pod_make_no_spike() {
    let mut fleet = fleet();
    let steady = |second: i64| Some(reading(-900, 1_000_000 + 100 * second, 0));
    round(&mut fleet, 0, &[("a", steady(0)), ("gone", steady(0))]);
    round(&mut fleet, 5, &[("a", None), ("gone", steady(5))]);
    round(&mut fleet, 10, &[("a", None), ("joined", steady(10))]);
    round(&mut fleet, 30, &[("a", steady(30)), ("joined", steady(30)), ("born", Some(reading(20, 1000, 0)))]);
    let report = fleet.report(at(30));
    assert_eq!(increase(&report), (3000.0 + 500.0 + 2000.0 + 1000.0, 0.0));
    assert_eq!((peak_per_second(&report), report.size()), (300.0, 3));
}

#[test]
fn a_page_cut_at_a_line_end_is_a_failed_scrape_and_no_zero() {
    for cut in [reading(-900, 5500, 0), Reading { started: None, ..reading(0, 5500, 80) }, old_code(-900)] {
        let mut fleet = fleet();
        round(&mut fleet, 0, &[("a", Some(reading(-900, 5000, 70)))]);
        round(&mut fleet, 5, &[("a", Some(cut))]);
        let report = fleet.report(at(5));
        assert_eq!((report.pods[0].state, report.old), (PodState::Down, Some(70)));
        round(&mut fleet, 10, &[("a", Some(reading(-900, 6000, 90)))]);
        assert_eq!(increase(&fleet.report(at(10))), (1000.0, 20.0));
    }
}

#[test]
fn a_load_balancer_is_named_and_makes_no_spike() {
    let mut fleet = fleet();
    for second in 0..=10 {
        let started = if second % 2 == 0 { -90_000 } else { -50_000 };
        round(&mut fleet, second, &[("service", Some(reading(started, (second - started) * 100, 0)))]);
    }
    let report = fleet.report(at(10));
    assert!(report.trouble().unwrap().contains("load balancer"));
    assert_eq!(peak_per_second(&report), 100.0);
}

#[test]
fn a_pod_that_does_not_report_is_unknown_and_an_absent_counter_is_zero() {
    let mut fleet = fleet();
    round(&mut fleet, 0, &[("old", Some(old_code(-900))), ("down", None)]);
    let report = fleet.report(at(0));
    assert_eq!((report.new, report.old, report.mismatch, report.share), (None, None, None, None));
    round(&mut fleet, 5, &[("new", Some(reading(-900, 12, 0))), ("idle", Some(reading(-900, 0, 0)))]);
    let report = fleet.report(at(5));
    assert_eq!((report.new, report.old), (Some(12), Some(0)));
    assert_eq!(report.pods.iter().map(|pod| pod.state).collect::<Vec<_>>(), [PodState::Idle, PodState::Reporting]);
    assert_eq!(fleet.report(at(60)).count(PodState::Down), 2);
}

#[test]
fn one_body_keeps_the_share_below_all() {
    let mut fleet = fleet();
    round(&mut fleet, 0, &[("a", Some(reading(-900, 1, 0)))]);
    round(&mut fleet, 5, &[("a", Some(reading(-900, 1 << 60, 1)))]);
    let report = fleet.report(at(5));
    assert!([report.share, report.windows[0].share, report.pods[0].share].iter().all(|share| share.unwrap() < 1.0));
}

#[test]
fn batch_time_is_compared_before_and_after() {
    let batches = |mut reading: Reading, count: f64, each: f64| {
        reading.counters[Counter::Batches] = count;
        reading.counters[Counter::BatchMs] = count * each;
        reading.counters[Counter::ParseParks] = count * each / 100.0;
        Some(reading)
    };
    let mut fleet = fleet();
    round(&mut fleet, 0, &[("a", batches(old_code(-900), 0.0, 0.0))]);
    round(&mut fleet, 60, &[("a", batches(old_code(-900), 10.0, 80.0))]);
    round(&mut fleet, 120, &[("a", batches(reading(61, 900, 100), 10.0, 20.0))]);
    let FleetReport { before, after, .. } = fleet.report(at(120));
    assert_eq!((before.batch_ms, before.parse_parks_per_pod_minute), (Some(80.0), Some(8.0)));
    assert_eq!((after.batch_ms, after.parse_parks_per_pod_minute), (Some(20.0), Some(2.0)));
}

proptest! {
    /// A pod consumes 100 a second; each step is a scrape, a missed scrape or a restart.
    #[test]
    fn no_history_shows_more_than_was_consumed(steps in prop::collection::vec(0..6u8, 2..12)) {
        let (mut fleet, mut started, mut second) = (fleet(), -5000, 0);
        for step in steps {
            second += 5;
            if step == 0 {
                started = second - 2;
            }
            round(&mut fleet, second, &[("a", (step != 1).then(|| reading(started, (second - started) * 100, 0)))]);
        }
        let report = fleet.report(at(second));
        prop_assert!(peak_per_second(&report) <= 100.0);
        prop_assert!(report.windows[0].series.iter().all(|split| split.new >= 0.0));
    }
}
