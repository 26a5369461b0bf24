//! What the two bugs left on Lago's topics before the demo starts.

use super::event::{DEAD_LETTERS, DemoEvent, ENRICHED, EXPANDED, PARTITIONS, RAW};
use crate::demo::broker::{Broker, DemoRecord};
use crate::demo::clock::MINUTE_MS;

pub const EVENTS: u64 = 2800;
const SPAN_MS: i64 = 160 * MINUTE_MS;
const FIXED_AGO_MS: i64 = 20 * MINUTE_MS;

#[derive(PartialEq)]
enum PastOutcome {
    Misgrouped,
    IsoTimestamp,
    /// A script has since replayed some of these, which a plan must notice.
    NoSubscription {
        replayed: bool,
    },
    /// Enriched but not expanded, so that a plan leaves it out.
    FailedPush,
}

fn outcome(number: u64) -> PastOutcome {
    match number {
        _ if number % 3 == 1 && number > 90 => PastOutcome::IsoTimestamp,
        1500..1560 => PastOutcome::NoSubscription { replayed: number < 1518 },
        2000 | 2001 | 2003 | 2004 => PastOutcome::FailedPush,
        _ => PastOutcome::Misgrouped,
    }
}

pub struct PastEvents {
    fixed_ms: i64,
    pub raw_ends: [i64; PARTITIONS as usize],
}

impl PastEvents {
    pub fn write(broker: &Broker, now_ms: i64) -> Self {
        let mut history = Self { fixed_ms: now_ms - FIXED_AGO_MS, raw_ends: Default::default() };
        for number in 0..EVENTS {
            let event = history.event(number);
            history.ingest(broker, &event, event.at_ms);
            process(broker, &event, &outcome(number));
        }
        for number in (0..EVENTS).filter(|&number| outcome(number) == PastOutcome::NoSubscription { replayed: true }) {
            let (event, at_ms) = (history.event(number), history.fixed_ms + MINUTE_MS);
            history.ingest(broker, &event, at_ms);
            broker.send(ENRICHED, &event.enriched(at_ms));
            event.expanded(true, at_ms).for_each(|record| broker.send(EXPANDED, &record));
        }
        history
    }

    fn event(&self, number: u64) -> DemoEvent {
        let at_ms = self.fixed_ms - SPAN_MS + SPAN_MS * number as i64 / EVENTS as i64;
        let mut event = DemoEvent::numbered(number, at_ms);
        event.iso = outcome(number) == PastOutcome::IsoTimestamp;
        event
    }

    fn ingest(&mut self, broker: &Broker, event: &DemoEvent, at_ms: i64) {
        let raw = DemoRecord { at_ms, ..event.raw() };
        self.raw_ends[raw.partition as usize] += 1;
        broker.send(RAW, &raw);
    }

    pub fn misgrouped(&self) -> impl Iterator<Item = DemoEvent> {
        (0..EVENTS).filter(|&number| outcome(number) == PastOutcome::Misgrouped).map(|number| self.event(number))
    }
}

/// The events processor, with both bugs.
fn process(broker: &Broker, event: &DemoEvent, outcome: &PastOutcome) {
    let park = |code, message, cause: &str| broker.send(DEAD_LETTERS, &event.park(code, message, cause));
    match outcome {
        PastOutcome::Misgrouped => {
            broker.send(ENRICHED, &event.enriched(event.at_ms));
            event.expanded(false, event.at_ms).for_each(|record| broker.send(EXPANDED, &record));
        }
        PastOutcome::IsoTimestamp => {
            let cause = format!("strconv.ParseFloat: parsing \"{}\": invalid syntax", event.timestamp_text());
            park("build_enriched_event", "Error while converting event to enriched event", &cause);
        }
        PastOutcome::NoSubscription { .. } => {
            park("fetch_subscription", "Error fetching subscription", "record not found")
        }
        PastOutcome::FailedPush => {
            broker.send(ENRICHED, &event.enriched(event.at_ms));
            park("", "", &format!("failed to push to {EXPANDED} topic"));
        }
    }
}
