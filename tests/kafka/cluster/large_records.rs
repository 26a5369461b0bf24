//! Records that fit their topics only when compressed.

use std::time::Duration;

use rdkafka::producer::{BaseProducer, BaseRecord, Producer};

use super::{Site, parks};
use crate::support::{PATIENCE, StandIn, kafka};

#[test]
fn a_record_that_fits_its_topics_only_when_compressed_is_delivered_once() {
    let site = Site::new(kafka(), &[("max.message.bytes", "1048588")]);
    let large: String = (0..80_000).map(|line| format!(r#"{{"line":{line},"sku":"abc"}},"#)).collect();
    assert!(large.len() > 2_000_000);
    kafka().produce(&site.dlq, parks(0..15));
    let compressing: BaseProducer = kafka().config().set("compression.codec", "lz4").create().unwrap();
    compressing.send(BaseRecord::<(), _>::to(&site.dlq).payload(&large)).unwrap();
    compressing.poll(Duration::ZERO);
    compressing.flush(PATIENCE).unwrap();
    assert_eq!(kafka().produce(&site.dlq, parks(15..30))[0], 16);
    let _consumer = StandIn::start(kafka(), &site.group, &site.input, |_, _| true);

    site.parkwatch.run(&["replay", "start", "--yes"]).exits(0);

    site.assert_each_park_was_sent_once(kafka());
}
