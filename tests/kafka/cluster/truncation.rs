//! An unclean election cuts logs from 100 records to 90, and they grow back to 105 before parkwatch looks again.

use std::time::Duration;

use parkwatch::kafka::{FetchMode, Read, Reader, ReaderOptions};
use parkwatch::runtime::Priority;

use super::{Site, client, parks};
use crate::support::{Rec, ThreeBrokers, unique, wait_for, wait_until};

const MAY_LOSE_RECORDS: [(&str, &str); 2] = [("unclean.leader.election.enable", "true"), ("min.insync.replicas", "1")];

fn heartbeats(count: usize) -> impl Iterator<Item = Rec> {
    (0..count).map(|_| Rec::new(r#"{"v":1,"at":0,"id":"r-0","event":"heartbeat"}"#))
}

#[test]
fn a_log_that_was_cut_back_and_has_grown_again_is_not_taken_for_the_same() {
    let cluster = ThreeBrokers::take();
    let (cut, whole): (&[i32], &[i32]) = (&[1, 2], &[3]);
    let with_cut_parks = Site::placed(&cluster, [whole, cut, whole], &MAY_LOSE_RECORDS, unique("group"));
    let with_cut_ledger = Site::placed(&cluster, [whole, whole, cut], &MAY_LOSE_RECORDS, unique("group"));
    let (dlq, ledger) = (&with_cut_parks.dlq, &with_cut_ledger.ledger);
    let write = |numbers: std::ops::Range<usize>| {
        let kafka = cluster.fresh_client();
        kafka.produce(ledger, heartbeats(numbers.len()));
        kafka.produce(dlq, parks(numbers))[0]
    };
    write(0..90);
    cluster.stop(2);
    write(1000..1010);
    let [mut parks_view, mut ledger_view] =
        [&with_cut_parks, &with_cut_ledger].map(|site| site.parkwatch.terminal(&[], 200, 40));
    parks_view.sees("100 waiting").sees("kafka ok");
    ledger_view.sees("0 waiting").sees("kafka ok");
    // A reader that is started again where it stands, as one is at an open transaction, must notice too.
    let options = ReaderOptions::new(Priority::Parks, FetchMode::Follow);
    let mut restarted = Reader::new(&client(&cluster.address(3), &[]), dlq, options);
    restarted.start(0, 0);
    wait_until("the reader", || restarted.poll(Duration::ZERO, |_| {}).is_ok() && restarted.positions()[&0] == 100);
    restarted.start(0, 100);

    [&mut parks_view, &mut ledger_view].into_iter().for_each(|view| view.signal(libc::SIGSTOP));
    cluster.stop(1);
    cluster.start(2);
    wait_until("the unclean election", || [dlq, ledger].iter().all(|topic| cluster.leader(topic, 0) == 2));
    assert_eq!(write(2000..2015), 90);
    [&mut parks_view, &mut ledger_view].into_iter().for_each(|view| view.signal(libc::SIGCONT));

    ledger_view.sees("lost entries");
    parks_view.sees("105 waiting").press("3").press("/\"order 20\"\r").sees("matches 16 of 105");
    let first_read = wait_for("the restarted reader", || {
        let mut reads = Vec::new();
        drop(restarted.poll(Duration::ZERO, |read| match read {
            Read::Record(record) => reads.push(format!("record {}", record.offset)),
            Read::Jump { from, to, .. } => reads.push(format!("jump from {from} to {to}")),
            Read::End { .. } => {}
        }));
        reads.into_iter().next()
    });
    assert_eq!(first_read, "jump from 100 to 0");
}

#[test]
fn records_that_the_target_has_lost_are_unknown_before_others_can_take_their_offsets() {
    let cluster = ThreeBrokers::take();
    let site = Site::placed(&cluster, [&[1, 2], &[3], &[3]], &MAY_LOSE_RECORDS, unique("group")).with("");
    cluster.kafka.produce(&site.dlq, parks(0..5));
    cluster.stop(2);
    let replay = site.parkwatch.spawn(&["replay", "start", "--yes"]);
    wait_until("the records", || cluster.fresh_client().ends(&site.input) == [5]);
    cluster.stop(1);
    cluster.start(2);
    replay.wait().exits(1).prints("5 records unknown");
}
