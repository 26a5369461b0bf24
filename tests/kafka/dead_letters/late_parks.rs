//! A consumer may commit first and park later. Such a park still counts against the run that sent its record.

use super::new_parks::Keeps;
use super::shop::{DRY_RUN, START, fields, first_plan, latest_run, run_id};
use crate::support::kafka;

const CLUES: [Keeps; 3] = [Keeps::Headers, Keeps::Origin, Keeps::Bytes];

#[test]
fn a_late_park_during_a_run_is_recorded_and_pauses_it() {
    for keeps in CLUES {
        let (shop, parkwatch) = keeps.shop(12);
        let holder = parkwatch.spawn(&START);
        shop.await_sent(10);
        kafka().commit_ends(&shop.billing, &shop.topic);
        shop.await_sent(12);
        kafka().produce(&shop.dlq, [keeps.park(&shop.sent()[3])]);
        holder.wait().exits(1).warns("1 record parked again");
        let run = latest_run(&parkwatch);
        assert_eq!(fields(&run, "guard confirmed reparked"), "reparks 9 1", "{keeps:?}");
        parkwatch.run(&["replay", "show", &run_id(&run)]).prints("1 record parked again after having settled");
    }
}

#[test]
fn a_late_park_during_a_pause_stops_the_rest_from_going() {
    let (shop, parkwatch) = Keeps::Bytes.shop(40);
    let _consumer = shop.consumer(&shop.billing, |_| None);
    let mut holder = parkwatch.spawn(&[&START[..], &["--canary", "1", "--rate", "1"]].concat());
    shop.await_sent(2);
    holder.signal(libc::SIGTERM);
    holder.wait().exits(1);
    let (id, sent) = (run_id(&latest_run(&parkwatch)), shop.sent());
    kafka().produce(&shop.dlq, [Keeps::Bytes.park(&sent[0])]);

    let resume = ["replay", "resume", &id, "--yes", "--rate", "500"];
    parkwatch.run(&resume).exits(1).warns("1 record parked again");
    assert_eq!(shop.sent(), sent);
    parkwatch.run(&resume).exits(1).prints("40 sent: 39 confirmed, 1 re-parked");
}

#[test]
fn a_late_park_after_a_run_shows_wherever_the_run_does() {
    for keeps in CLUES {
        let (shop, parkwatch) = keeps.shop(4);
        let _consumer = shop.consumer(&shop.billing, |_| None);
        let id = run_id(&parkwatch.json(&START)["runs"][0]);
        let mut terminal = parkwatch.terminal(&[], 80, 24);
        terminal.sees("✓ done");
        kafka().produce(&shop.dlq, [keeps.park(&shop.sent()[2])]);

        let (shown, status) = (parkwatch.json(&["replay", "show", &id]), parkwatch.json(&["status", "--for", "1s"]));
        for run in [&latest_run(&parkwatch), &shown, &status["replays"]["runs"][0]] {
            assert_eq!(fields(run, "state confirmed reparked"), "incomplete 3 1", "{keeps:?}");
        }
        let leftovers = parkwatch.json(&[&DRY_RUN[..], &["--run", &id]].concat());
        assert_eq!(first_plan(&leftovers), "1 planned, 1 already-replayed", "{keeps:?}");
        terminal.sees("▲ incomplete");
    }
}
