//! Conventions whose real writers do not run here, on records made as their sources make them.

use super::replayed;
use super::shop::{DRY_RUN, START, count, fields, first_plan, latest_run};
use crate::support::{Parkwatch, Rec, StandIn, kafka, unique};

/// A topic of three partitions with a consumer that takes everything, and an empty dead-letter topic.
struct Service {
    topic: String,
    dlq: String,
    group: String,
    ledger: String,
    _consumer: StandIn,
}

impl Service {
    fn start() -> Self {
        let [topic, dlq, group] = ["orders", "orders-failed", "shop"].map(unique);
        kafka().create_topic(&topic, 3);
        kafka().create_topic(&dlq, 1);
        kafka().commit_ends(&group, &topic);
        let _consumer = StandIn::start(kafka(), &group, &topic, |_, _| true);
        Self { topic, dlq, group, ledger: kafka().create_ledger(), _consumer }
    }

    /// Parks a record with these headers added: `name=value|name=value`, in which `TOPIC` and `GROUP` stand for its own.
    fn park(&self, record: Rec, headers: &str) {
        let headers = headers.replace("TOPIC", &self.topic).replace("GROUP", &self.group);
        let pairs = headers.split('|').filter_map(|header| header.split_once('='));
        kafka().produce(&self.dlq, [pairs.fold(record.partition(0), |park, (name, value)| park.header(name, value))]);
    }

    /// `more` is appended to the pipeline's table.
    fn parkwatch(&self, preset: &str, more: &str) -> Parkwatch {
        let Self { topic, dlq, group, ledger, .. } = self;
        let names = format!("topic = '{topic}'\ngroup = '{group}'\ndlq_topic = '{dlq}'");
        Parkwatch::with_profile(&format!(
            "{}[pipelines.shop]\npreset = '{preset}'\n{names}\n{more}",
            kafka().profile(ledger)
        ))
    }
}

/// Its key hashes to another partition than its own.
fn original() -> Rec {
    let mut record = Rec::new(b"\x00{\"price\": 1.10}\xff").key(b"order-1").partition(2);
    record.headers.push((b"null".into(), None));
    record.header("trace", [0, 0xfe]).header("trace", "again").header("x-source-system", "web").header("id", "7")
}

fn is_listed_and_replayed_exactly(preset: &str, reason: &str, headers: &str) {
    let service = Service::start();
    service.park(original(), headers);
    let parkwatch = service.parkwatch(preset, "");
    let report = parkwatch.json(&["parks"]);
    assert!(report["waiting"] == 1 && fields(&report["groups"][0], "reason").contains(reason), "{report}");
    parkwatch.run(&START).exits(0);
    assert_eq!(replayed(&service.topic), [original()]);
    assert_eq!(fields(&latest_run(&parkwatch), "state confirmed"), "done 1");
    assert_eq!(parkwatch.json(&["parks"])["waiting"], 0);
}

#[test]
fn micronaut() {
    let headers = "micronaut-kafka-exception-class=java.lang.IllegalStateException|\
                   micronaut-kafka-exception-message=no stock|micronaut-kafka-original-topic=TOPIC|\
                   micronaut-kafka-original-partition=2|micronaut-kafka-original-offset=41";
    is_listed_and_replayed_exactly("micronaut", "IllegalStateException: no stock", headers);
}

#[test]
fn smallrye() {
    let headers = "dead-letter-exception-class-name=java.lang.IllegalStateException|dead-letter-reason=no stock|\
                   dead-letter-topic=TOPIC|dead-letter-partition=2|dead-letter-offset=41|\
                   dead-letter-exception-class-name=a.Older|dead-letter-reason=older|\
                   dead-letter-topic=TOPIC|dead-letter-partition=1|dead-letter-offset=3";
    is_listed_and_replayed_exactly("smallrye", "IllegalStateException: no stock", headers);
}

#[test]
fn karafka() {
    let headers = "source_topic=TOPIC|source_partition=2|source_offset=41|source_consumer_group=GROUP|\
                   source_attempts=3|source_trace_id=a1";
    is_listed_and_replayed_exactly("karafka", "(no reason given)", headers);
}

#[test]
fn arroyo() {
    is_listed_and_replayed_exactly("arroyo", "(no reason given)", "original_partition=2|original_offset=41");
}

#[test]
fn wolverine() {
    let headers = "attempts=3|deliver-by=2020-01-01 00:00:00:000000 Z|exception-type=System.TimeoutException|\
                   exception-message=no stock|exception-stack=   at Shop.Handle()|failed-at=1772700000000|\
                   original-destination=kafka://topic/TOPIC|original-partition=2|original-offset=41";
    is_listed_and_replayed_exactly("wolverine", "TimeoutException: no stock", headers);
}

#[test]
fn silverback() {
    let headers = "x-failed-attempts=3|x-source-topic=TOPIC|x-source-consumer-group-id=GROUP|x-source-partition=2|\
                   x-source-offset=41|x-failure-reason=System.TimeoutException in Shop|x-source-timestamp=2026";
    is_listed_and_replayed_exactly("silverback", "TimeoutException in Shop", headers);
}

#[test]
fn posthog_ingestion() {
    let headers = "dlq_reason=no such team|dlq_step=resolveTeamStep|dlq_timestamp=2026-11-03T09:04:05.120Z|\
                   dlq_topic=TOPIC|dlq_partition=2|dlq_offset=41";
    is_listed_and_replayed_exactly("posthog-ingestion", "resolveTeamStep: no such team", headers);
}

#[test]
fn plain_replays_a_known_conventions_park_as_that_convention() {
    let headers = "source_topic=TOPIC|source_partition=2|source_offset=41|source_attempts=3";
    is_listed_and_replayed_exactly("plain", "(no reason given)", headers);
}

#[test]
fn plain_records_go_as_they_are_and_only_on_the_operators_word() {
    let service = Service::start();
    let park = |n: u8| original().key([n]).header("error", "no stock").partition(0);
    service.park(park(1), "");
    let parkwatch = service.parkwatch("plain", "");
    assert_eq!(parkwatch.json(&["parks"])["groups"][0]["reason"], "no stock");
    assert_eq!(first_plan(&parkwatch.json(&DRY_RUN)), "0 planned, 1 inexact");
    parkwatch.run(&START).prints("--include inexact").prints("raw_copies");
    assert_eq!(count(&service.topic), 0);

    parkwatch.run(&["replay", "start", "--yes", "--include", "inexact"]).exits(0).prints("goes as it is");
    service.park(park(2), "");
    service.parkwatch("plain", "format = { raw_copies = true }").run(&START).exits(0).prints("goes as it is");
    let sent = replayed(&service.topic).into_iter().map(|record| record.partition(0));
    assert_eq!(Vec::from_iter(sent), [park(1), park(2)]);
}
