//! Outcomes come from committed records: an aborted output is no success, and an aborted park no failure.

use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};

use super::shop::{START, Shop, count, fields, latest_run};
use crate::support::{PATIENCE, Parkwatch, Rec, StandIn, kafka, lago, unique};

/// Writes the records to the log in a transaction, and aborts it.
fn write_and_abort(topic: &str, records: impl Iterator<Item = Rec>) {
    let producer: BaseProducer = kafka().config().set("transactional.id", unique("aborter")).create().unwrap();
    producer.init_transactions(PATIENCE).unwrap();
    producer.begin_transaction().unwrap();
    for record in records {
        let headers = record.headers.iter().fold(OwnedHeaders::new(), |headers, (name, value)| {
            headers.insert(Header { key: str::from_utf8(name).unwrap(), value: value.as_ref() })
        });
        let mut out = BaseRecord::to(topic).partition(0).headers(headers);
        (out.key, out.payload) = (record.key.as_ref(), record.value.as_ref());
        producer.send(out).map_err(|(error, _)| error).unwrap();
    }
    producer.flush(PATIENCE).unwrap();
    producer.abort_transaction(PATIENCE).unwrap();
}

#[test]
fn an_aborted_park_is_no_new_park() {
    let shop = Shop::new();
    shop.park(&shop.billing, &shop.orders(3));
    let own = shop.clone();
    let _consumer = StandIn::start(kafka(), &shop.billing, &shop.topic, move |_, batch| {
        write_and_abort(&own.dlq, batch.iter().map(|order| own.spring_park(&own.billing, order)));
        true
    });
    let parkwatch = shop.parkwatch(&shop.spring("billing", &shop.billing));
    parkwatch.run(&START).exits(0);
    assert!(count(&shop.dlq) >= 6, "the aborted parks are in the log");
    assert_eq!(fields(&latest_run(&parkwatch), "state confirmed reparked"), "done 3 0");
    assert_eq!(fields(&parkwatch.json(&["parks"]), "total waiting"), "3 0");
}

#[test]
fn an_aborted_output_confirms_nothing() {
    let lago = lago::Pipeline::create(kafka());
    kafka().produce(&lago.dlq, (0..3).map(|n| lago::Event::new(format!("tx-{n}")).park("build_enriched_event")));
    let enriched = lago.enriched.clone();
    let _processor = StandIn::start(kafka(), &lago.group, &lago.raw, move |_, batch| {
        write_and_abort(&enriched, batch.iter().map(|event| lago::enriched(&event.json())));
        true
    });
    let parkwatch = Parkwatch::with_profile(&lago.profile(&kafka().create_ledger()));
    parkwatch.run(&START).exits(1);
    assert_eq!(fields(&latest_run(&parkwatch), "confirmed no_output"), "0 3");
    assert_eq!(fields(&parkwatch.json(&["parks"]), "waiting"), "3");
}
