use super::*;

pub fn at(second: i64) -> Millis {
    1_800_000_000_000 + second * 1000
}

pub fn offsets(committed: i64, end: i64) -> PartitionOffsets {
    PartitionOffsets { committed: Some(committed), start: 0, end }
}

/// Reads the offsets once a second.
pub fn follow(seconds: i64, partitions: impl Fn(i64) -> Vec<PartitionOffsets>) -> Lag {
    let mut lag = Lag::new(60_000);
    (0..=seconds).for_each(|second| lag.observe(at(second), (0..).zip(partitions(second)).collect()));
    lag
}

/// A consumer commits every five seconds.
pub fn committing(second: i64) -> i64 {
    second - second % 5
}

#[test]
fn the_sawtooth_of_commits_is_keeping_up_at_every_moment() {
    for seconds in 6..90 {
        let report = follow(seconds, |now| vec![offsets(committing(now) * 100, now * 100 + 30)]).report();
        assert_eq!(report.state, LagState::KeepingUp, "after {seconds}s");
        assert!(seconds < 10 || report.rate == Some(100.0), "{:?} after {seconds}s", report.rate);
    }
}

#[test]
fn a_slower_consumer_is_falling_behind() {
    let report = follow(30, |now| vec![offsets(committing(now) * 60, now * 100)]).report();
    assert_eq!((report.state, report.lag, report.catch_up_seconds), (LagState::FallingBehind, Some(1200), None));
    assert_eq!(report.oldest_unread_at, Some(at(19)));
    assert_eq!(report.trend[52..56], [None, Some(0.0), Some(200.0), Some(400.0)]);
}

#[test]
fn the_time_to_catch_up_is_that_of_the_slowest_partition() {
    let report = follow(20, |now| vec![offsets(now * 1000, 25_000), offsets(now * 10, 1200)]).report();
    assert_eq!((report.catch_up_seconds, report.outlook().as_str()), (Some(100), "caught up in 1m"));
    let report = follow(70, |now| vec![offsets(now * 1000, 80_000), offsets(7, 9)]).report();
    assert_eq!((report.catch_up_seconds, report.outlook().as_str()), (None, "stalled on 1 partition"));
}

#[test]
fn a_marker_at_the_end_is_no_lag_and_starts_no_stall() {
    let mut lag = follow(0, |_| vec![offsets(10, 11)]);
    assert_eq!(lag.probes(at(0)), [(0, 10..11)]);
    lag.probed(at(0), 0, UnreadRecords { offsets: 10..11, records: 0, oldest: None });
    (1..200).for_each(|second| lag.observe(at(second), [(0, offsets(10, 11))].into()));
    assert_eq!((lag.report().lag, lag.report().state, lag.probes(at(200))), (Some(0), LagState::KeepingUp, vec![]));
    lag.observe(at(200), [(0, offsets(10, 14))].into());
    assert_eq!((lag.report().lag_text().as_str(), lag.probes(at(200))), ("≤3", vec![(0, 10..14)]));
    lag.probed(at(200), 0, UnreadRecords { offsets: 10..14, records: 2, oldest: Some(at(199)) });
    assert_eq!((lag.report().lag_text().as_str(), lag.report().state), ("2", LagState::KeepingUp));
}

#[test]
fn a_commit_below_the_start_counts_from_the_start() {
    let report = follow(5, |_| vec![PartitionOffsets { committed: Some(3), start: 9000, end: 9000 }]).report();
    assert_eq!((report.lag, report.expired), (Some(0), 8997));
}

#[test]
fn retention_moving_the_start_is_not_the_consumer_moving() {
    let report = follow(70, |now| vec![PartitionOffsets { committed: Some(3), start: now * 10, end: 9000 }]).report();
    assert_eq!((report.state, report.rate), (LagState::Stalled, Some(0.0)));
}

#[test]
fn no_commits_and_a_commit_past_the_end_are_unknown_lag() {
    let never = |end| PartitionOffsets { committed: None, start: 0, end };
    for partitions in [vec![never(50)], vec![never(0)], vec![offsets(900, 4)], vec![offsets(1, 5), never(50)]] {
        let report = follow(5, |_| partitions.clone()).report();
        assert_eq!((report.state, report.lag, report.catch_up_seconds), (LagState::NoCommits, None, None));
    }
    assert_eq!(follow(5, |_| vec![offsets(5, 5), never(0)]).report().lag, Some(0));
}

#[test]
fn an_old_unread_record_shows_a_stall_from_before_the_watch() {
    let mut lag = follow(9, |_| vec![offsets(5, 9)]);
    assert_eq!(lag.report().state, LagState::Unknown);
    lag.probed(at(9), 0, UnreadRecords { offsets: 5..9, records: 4, oldest: Some(at(-3600)) });
    assert_eq!((lag.report().state, lag.report().oldest_unread_at), (LagState::Stalled, Some(at(-3600))));
}

#[test]
fn a_record_after_a_long_quiet_is_no_stall() {
    let report = follow(300, |now| vec![offsets(5, if now < 298 { 5 } else { 6 })]).report();
    assert_eq!((report.state, report.lag), (LagState::KeepingUp, Some(1)));
}

#[test]
fn backlogs_are_probed_a_few_at_a_time_and_in_turn() {
    let mut lag = follow(1, |now| vec![offsets(now, 1_000_000 + now); 20]);
    let first = lag.probes(at(1));
    for (partition, offsets) in first.clone() {
        let unread = UnreadRecords { offsets: offsets.start..offsets.start + 1, records: 1, oldest: Some(0) };
        lag.probed(at(1), partition, unread);
    }
    assert_eq!((first.len(), lag.probes(at(2)).len()), (12, 0));
    assert_eq!(lag.probes(at(4)), [(12, 1..1_000_001)]);
}
