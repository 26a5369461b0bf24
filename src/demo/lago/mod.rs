//! Lago, twenty minutes after two bugs were fixed. One parked events with ISO 8601 timestamps. The other left
//! `grouped_by` empty on expanded records, which a colleague is repairing with Lago's own task, one organization
//! at a time. The first organization is left for the user.

mod event;
mod history;

use anyhow::Result;

use self::event::{DEAD_LETTERS, DemoEvent, ENRICHED, EXPANDED, PARTITIONS, RAW};
use self::history::PastEvents;
use super::broker::{self, Broker, DemoGroup};
use super::clock::Tick;

/// A plan may replay a park only while the enriched topic reaches back to it. At this rate, written a second at a
/// time so that it compresses, the mock keeps several hours.
const EVENTS_PER_SECOND: u64 = 6;
const REPROCESS_EVERY_SECONDS: u64 = 150;
const REPROCESSED_PER_SECOND: usize = 10;

pub struct DemoLago {
    processor: DemoGroup,
    history: PastEvents,
    next_number: u64,
}

impl DemoLago {
    pub fn create(broker: &Broker, now_ms: i64) -> Result<Self> {
        broker.create_topic(RAW, PARTITIONS)?;
        broker.create_topic(ENRICHED, PARTITIONS)?;
        broker.create_topic(EXPANDED, 1)?;
        broker.create_topic(DEAD_LETTERS, 1)?;
        let history = PastEvents::write(broker, now_ms);
        let processor = broker.group("lago_dev_events-raw", RAW, &history.raw_ends)?;
        processor.commit();
        Ok(Self { processor, history, next_number: history::EVENTS })
    }

    pub fn tick(&mut self, broker: &Broker, tick: Tick) {
        self.process(broker, tick.now_ms);
        let Some(second) = tick.new_second() else { return };
        for _ in 0..EVENTS_PER_SECOND - 2 + fastrand::u64(..5) {
            broker.send(RAW, &DemoEvent::numbered(self.next_number, tick.now_ms).raw());
            self.next_number += 1;
        }
        let (round, second) = (second / REPROCESS_EVERY_SECONDS, second % REPROCESS_EVERY_SECONDS);
        let organization = event::ORGANIZATIONS[1 + round as usize % (event::ORGANIZATIONS.len() - 1)];
        let selected = self.history.misgrouped().filter(|event| event.organization == organization);
        for event in selected.skip(second as usize * REPROCESSED_PER_SECOND).take(REPROCESSED_PER_SECOND) {
            broker.send(RAW, &event.reprocess(tick.now_ms));
        }
    }

    /// The events processor with both bugs fixed. It drops what does not decode.
    fn process(&mut self, broker: &Broker, now_ms: i64) {
        let batch = self.processor.take(2000);
        for raw in batch.iter().map(broker::json) {
            let Some(event) = DemoEvent::decode(&raw) else { continue };
            if raw["source_metadata"]["reprocess"] != true {
                broker.send(ENRICHED, &event.enriched(now_ms));
            }
            event.expanded(true, now_ms).for_each(|record| broker.send(EXPANDED, &record));
        }
        if !batch.is_empty() {
            broker.flush();
            self.processor.commit();
        }
    }
}
