//! What the two bugs left on Lago's topics before the demo starts.

use super::event::Event;
use super::{DEAD_LETTERS, ENRICHED, EXPANDED, PARTITIONS, RAW};
use crate::demo::MINUTE_MS;
use crate::demo::broker::Broker;

pub const EVENTS: u64 = 2800;
const SPAN_MS: i64 = 160 * MINUTE_MS;
const FIXED_AGO_MS: i64 = 20 * MINUTE_MS;

#[derive(PartialEq)]
enum Fate {
    Misgrouped,
    IsoTimestamp,
    /// A script has since replayed some of these, which a plan must notice.
    NoSubscription {
        replayed: bool,
    },
    /// Enriched but not expanded, so that a plan leaves it out.
    FailedPush,
}

fn fate(number: u64) -> Fate {
    match number {
        _ if number % 3 == 1 && number > 90 => Fate::IsoTimestamp,
        1500..1560 => Fate::NoSubscription { replayed: number < 1518 },
        2000 | 2001 | 2003 | 2004 => Fate::FailedPush,
        _ => Fate::Misgrouped,
    }
}

pub struct History {
    fixed_ms: i64,
    pub raw_ends: [i64; PARTITIONS as usize],
}

impl History {
    pub fn write(broker: &Broker, now_ms: i64) -> Self {
        let mut history = Self { fixed_ms: now_ms - FIXED_AGO_MS, raw_ends: Default::default() };
        for number in 0..EVENTS {
            let event = history.event(number);
            history.ingest(broker, &event, event.at_ms);
            process(broker, &event, &fate(number));
        }
        for number in (0..EVENTS).filter(|&number| fate(number) == Fate::NoSubscription { replayed: true }) {
            let (event, at_ms) = (history.event(number), history.fixed_ms + MINUTE_MS);
            history.ingest(broker, &event, at_ms);
            broker.send(ENRICHED, &event.enriched(at_ms));
            event.expanded(true, at_ms).for_each(|record| broker.send(EXPANDED, &record));
        }
        history
    }

    fn event(&self, number: u64) -> Event {
        let at_ms = self.fixed_ms - SPAN_MS + SPAN_MS * number as i64 / EVENTS as i64;
        let mut event = Event::numbered(number, at_ms);
        event.iso = fate(number) == Fate::IsoTimestamp;
        event
    }

    fn ingest(&mut self, broker: &Broker, event: &Event, at_ms: i64) {
        let mut raw = event.raw();
        raw.at_ms = at_ms;
        self.raw_ends[raw.partition as usize] += 1;
        broker.send(RAW, &raw);
    }

    pub fn misgrouped(&self) -> impl Iterator<Item = Event> {
        (0..EVENTS).filter(|&number| fate(number) == Fate::Misgrouped).map(|number| self.event(number))
    }
}

/// The events processor as it was.
fn process(broker: &Broker, event: &Event, fate: &Fate) {
    let park = |code, message, cause: &str| broker.send(DEAD_LETTERS, &event.park(code, message, cause));
    match fate {
        Fate::Misgrouped => {
            broker.send(ENRICHED, &event.enriched(event.at_ms));
            event.expanded(false, event.at_ms).for_each(|record| broker.send(EXPANDED, &record));
        }
        Fate::IsoTimestamp => {
            let cause = format!("strconv.ParseFloat: parsing \"{}\": invalid syntax", event.timestamp_text());
            park("build_enriched_event", "Error while converting event to enriched event", &cause);
        }
        Fate::NoSubscription { .. } => park("fetch_subscription", "Error fetching subscription", "record not found"),
        Fate::FailedPush => {
            broker.send(ENRICHED, &event.enriched(event.at_ms));
            park("", "", &format!("failed to push to {EXPANDED} topic"));
        }
    }
}
