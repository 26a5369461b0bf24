//! What something else has replayed since the plan is not sent again, and only committed outputs count.

use std::collections::BTreeSet;
use std::time::Duration;

use rdkafka::producer::{BaseProducer, BaseRecord, Producer};

use super::*;
use crate::support::{PATIENCE, unique};

impl Site {
    /// Pauses a slow run once it has sent `records`, and gives the events that it has not sent.
    fn pause_after(&self, mut holder: Running, records: i64, events: &[Event]) -> Vec<Event> {
        self.await_target(records);
        holder.signal(libc::SIGTERM);
        holder.wait().exits(1);
        let sent: BTreeSet<String> = self.sent().iter().map(transaction).collect();
        events.iter().filter(|event| !sent.contains(&event.transaction)).cloned().collect()
    }

    fn resume(&self) -> Running {
        self.parkwatch.spawn(&["replay", "resume", &self.id(), "--yes", "--rate", "0"])
    }

    fn await_processor(&self) {
        let ends: Vec<_> = kafka().ends(&self.lago.raw).into_iter().map(Some).collect();
        wait_until("the processor", || kafka().committed(&self.lago.group, &self.lago.raw) == ends);
    }
}

#[test]
fn parks_that_a_script_replays_during_a_pause_are_not_sent_whether_enriched_or_queued() {
    let (site, events) = (Site::new(""), events_of("prepaid", 200));
    site.lago.playing(Reprocess).failing("fetch_subscription").ingest(events.iter().map(Event::raw));
    let processor = site.lago.processor();
    let left = site.pause_after(site.start(&["--rate", "5", "--canary", "1"]), 202, &events);
    kafka().produce(&site.lago.raw, left[..50].iter().map(Event::raw));
    site.await_processor();
    drop(processor);
    kafka().produce(&site.lago.raw, left[50..86].iter().map(Event::raw));
    let (before, holder) = (site.on_target(), site.resume());
    site.await_target(before + 1);
    let _processor = site.lago.processor();
    holder.wait().exits(1).prints("86 records failed: something else has replayed its event");
    assert_eq!((fields(&site.run(), "state sent confirmed"), site.outputs()), ("incomplete 114 114".into(), [200; 3]));
    site.start(&[]).wait().exits(0).prints("Nothing to send");
}

#[test]
fn events_that_a_script_replays_while_a_run_is_sending_are_not_sent() {
    for is_backfill in [false, true] {
        let (site, events) = (Site::new(""), events_of("prepaid", 100));
        site.lago.playing(Reprocess).failing("fetch_subscription").ingest(events.iter().map(Event::raw));
        let _processor = site.lago.processor();
        let slowly = ["--full", "--rate", "1", "--canary", "1"];
        let holder = if is_backfill { site.backfill(&slowly) } else { site.start(&slowly[1..]) };
        site.await_target(102);
        kafka().produce(&site.lago.raw, events[80..].iter().map(Event::raw));
        site.parkwatch.run(&["replay", "rate", &site.id(), "0", "--yes"]).exits(0);
        holder.wait().exits(1).prints("20 records failed: something else has replayed its event");
        assert_eq!(site.outputs(), [100; 3]);
    }
}

#[test]
fn flagged_parks_that_a_script_replays_during_a_pause_are_not_sent() {
    let (site, events) = (Site::new(""), events(60));
    site.lago.playing(Reprocess).failing("fetch_subscription").ingest(events.iter().map(flagged));
    let _processor = site.lago.processor();
    let left = site.pause_after(site.start(&["--rate", "2", "--canary", "1"]), 62, &events);
    kafka().produce(&site.lago.raw, left[..10].iter().map(flagged));
    site.await_processor();
    site.resume().wait().exits(1).prints("10 records failed: something else has replayed its event");
    assert_eq!(site.outputs(), [0, 60, 0]);
}

#[test]
fn an_aborted_enriched_record_neither_confirms_an_event_nor_shows_it_as_replayed() {
    let site = Site::new("");
    let (events, enriched) = (site.park(3), site.lago.enriched.clone());
    let producer: BaseProducer = kafka().config().set("transactional.id", unique("lago")).create().unwrap();
    producer.init_transactions(PATIENCE).unwrap();
    let aborting = StandIn::start(kafka(), &site.lago.group, &site.lago.raw, move |_, batch| {
        for record in batch {
            producer.begin_transaction().unwrap();
            let output = lago::enriched(&record.json());
            producer.send(BaseRecord::<(), _>::to(&enriched).payload(output.text())).unwrap();
            while producer.in_flight_count() > 0 {
                producer.poll(Duration::from_millis(10));
            }
            let ended = if number(&record) == 1 {
                producer.abort_transaction(PATIENCE)
            } else {
                producer.commit_transaction(PATIENCE)
            };
            ended.unwrap();
        }
        true
    });
    site.start(&["--canary", "0"]).wait().exits(1);
    assert_eq!(fields(&site.run(), "state confirmed no_output"), "incomplete 2 1");
    drop(aborting);
    let _processor = site.lago.processor();
    site.start(&[]).wait().exits(0).prints("1 planned, 1 sent: 1 confirmed");
    let sent_twice = site.sent().iter().filter(|record| transaction(record) == events[1].transaction).count();
    assert_eq!((sent_twice, site.waiting()), (2, 0.into()));
}

#[test]
fn a_later_holder_searches_only_what_was_enriched_since_the_last_batches() {
    let (site, events) = (Site::new(""), events_of("prepaid", 300));
    site.lago.playing(Reprocess).failing("fetch_subscription").ingest(events.iter().map(Event::raw));
    let _processor = site.lago.processor();
    let left = site.pause_after(site.start(&["--rate", "5", "--canary", "1"]), 320, &events);
    kafka().expire(&site.lago.enriched, 0, 1);
    kafka().produce(&site.lago.raw, left[200..].iter().map(Event::raw));
    site.await_processor();
    // This holder finds them, and stops long before their turn. The next has to find them again.
    let (before, slowly) = (site.on_target(), ["replay", "resume", &site.id(), "--yes"].map(String::from));
    site.pause_after(site.parkwatch.spawn(&slowly.each_ref().map(String::as_str)), before + 20, &events);
    site.resume().wait().exits(1).prints(&format!("{} records failed: something else", left.len() - 200));
    assert_eq!(site.outputs(), [300; 3]);
}
