use TeamHeader::{Malformed, Missing, Usable};

use super::*;
use crate::rollout::{BodyTeam, TeamHeader, TeamIds};

fn add(wire: &mut Wire, at: Millis, header: TeamHeader, body: BodyTeam, event: &str) {
    let record = Record { offset: at, timestamp: at, ..Record::default() };
    TeamIds { header, body, event: Some(event.into()) }.count_in(wire, &record, at);
}

#[test]
fn a_mismatch_is_a_part_of_header_and_needs_a_json_object() {
    let mut wire = Wire::default();
    for body in [BodyTeam::Is(7), BodyTeam::NotAnObject, BodyTeam::Is(8), BodyTeam::Other("\"7\"".into())] {
        add(&mut wire, 1000, Usable(7), body, "e");
    }
    add(&mut wire, 1000, Usable(7), BodyTeam::Missing, "e");
    add(&mut wire, 2000, Missing, BodyTeam::Is(7), "$identify");
    add(&mut wire, 3000, Missing, BodyTeam::Is(7), "$identify");
    add(&mut wire, 2000, Malformed, BodyTeam::Is(7), "$identify");
    let report = wire.report(4000);
    assert_eq!((report.records, report.new, report.old, report.mismatch), (8, 5, 3, 3));
    let senders: Vec<_> =
        report.senders.iter().map(|row| (row.team().unwrap().cause, row.count, row.sample.offset)).collect();
    assert_eq!(senders, [(HeaderFault::Missing, 2, 3000), (HeaderFault::Malformed, 1, 2000)]);
    let bodies = report.mismatches.iter().map(|row| row.team().unwrap().body_team.as_deref()).sorted().collect_vec();
    assert_eq!(bodies, [None, Some("\"7\""), Some("8")]);
}

#[test]
fn windows_hold_only_their_own_time() {
    let mut wire = Wire::default();
    let now = 10 * 3_600_000;
    add(&mut wire, now - 600_000, Missing, BodyTeam::Is(1), "e");
    add(&mut wire, now, Usable(1), BodyTeam::Is(1), "e");
    for at in [Millis::MAX, Millis::MIN, -1] {
        add(&mut wire, at, Missing, BodyTeam::Is(1), "e");
    }
    assert_eq!(wire.report(now).windows.map(|window| window.share), [Some(1.0), Some(0.5), Some(0.5)]);
}

#[test]
fn endless_event_names_stay_bounded_and_hide_no_steady_sender() {
    let mut wire = Wire::default();
    for n in 0..50_000 {
        add(&mut wire, n * 1000, Missing, BodyTeam::Is(1), &format!("event {n}"));
        if n % 100 == 0 {
            add(&mut wire, n * 1000, Missing, BodyTeam::Is(2), "steady");
        }
    }
    let report = wire.report(50_000_000);
    assert_eq!((report.senders[0].label(), report.senders[0].count), (Some("steady"), 500));
    assert_eq!(report.old - report.senders.iter().map(|row| row.count).sum::<u64>(), 50_000 - 199);
    assert_eq!(wire.seconds.len(), KEPT_SECONDS);
}
