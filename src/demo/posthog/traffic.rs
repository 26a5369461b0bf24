//! The events that ingestion writes, and which of them carry the header yet. Topics and groups have their default names.

use serde_json::json;

use crate::demo::broker::DemoRecord;
use crate::demo::clock::{Tick, utc};

pub const EVENTS: &str = "clickhouse_events_json";
pub const DEAD_LETTERS: &str = "cdp_events_dlq";
pub const STAGING: &str = "cdp_events_dlq_replay";
pub const GROUP: &str = "cdp-processed-events-consumer";
/// One for each pod.
pub const PARTITIONS: i32 = 3;

const TEAMS: [u32; 10] = [2, 2, 2, 7, 7, 42, 42, 118, 305, 1204];
const NAMES: [&str; 6] = ["$pageview", "$pageview", "$autocapture", "$autocapture", "$feature_flag_called", "checkout"];
const PAGES: [&str; 5] = ["/", "/pricing", "/docs", "/signup", "/billing"];

/// Seconds after the start: most producers send the header by the first, and the one behind `$identify` by the second.
const MOST_SEND_HEADER: u64 = 120;
const ALL_SEND_HEADER: u64 = 300;
const MISMATCHES_AT: [u64; 4] = [2, 5, 40, 170];

pub fn uuid() -> String {
    let bits = fastrand::u128(..);
    let part = |shift: u32, digits: u32| (bits >> shift) & ((1 << (4 * digits)) - 1);
    format!("{:08x}-{:04x}-4{:03x}-8{:03x}-{:012x}", part(96, 8), part(80, 4), part(64, 3), part(48, 3), part(0, 12))
}

/// An event with its header. `properties` is JSON text.
pub fn event(team: u32, name: &str, properties: &str, at_ms: i64) -> DemoRecord {
    let (uuid, person, time) = (uuid(), fastrand::u32(..500), utc(at_ms, "%Y-%m-%d %H:%M:%S%.3f"));
    let value = format!(
        r#"{{"uuid":"{uuid}","event":"{name}","properties":{},"timestamp":"{time}","team_id":{team},"project_id":{team},"distinct_id":"user-{person}","elements_chain":"","created_at":"{time}","captured_at":"{time}","person_id":"00000000-0000-4000-8000-{person:012}","person_properties":"{{\"plan\":\"pro\"}}","person_created_at":"2026-01-05 09:00:00","person_mode":"full"}}"#,
        json!(properties),
    );
    let headers = vec![("team_id", team.to_string()), ("productTrack", "general".into())];
    DemoRecord { key: Some(uuid), value: value.into(), headers, partition: fastrand::i32(0..PARTITIONS), at_ms }
}

pub fn page_event(team: u32, name: &str, at_ms: i64) -> DemoRecord {
    let page = PAGES[fastrand::usize(..PAGES.len())];
    event(team, name, &format!(r#"{{"$current_url":"https://app.example.com{page}","$browser":"Firefox"}}"#), at_ms)
}

/// An event whose header names another team than its body.
pub fn mismatch(at_ms: i64) -> DemoRecord {
    let mut event = page_event(305, "checkout", at_ms);
    event.headers[0].1 = "118".into();
    // A pod on the old code would not notice it.
    DemoRecord { partition: 0, ..event }
}

pub fn events(tick: Tick) -> Vec<DemoRecord> {
    let swell = (tick.second() as f64 / 45.0).sin() * 4.0;
    let mut events: Vec<_> = (0..(22.0 + swell) as u32 + fastrand::u32(..6)).map(|_| ordinary(tick)).collect();
    if tick.new_second().is_some_and(|second| MISMATCHES_AT.contains(&second)) {
        events.push(mismatch(tick.now_ms));
    }
    events
}

fn ordinary(tick: Tick) -> DemoRecord {
    let team = TEAMS[fastrand::usize(..TEAMS.len())];
    let name = if fastrand::u32(..40) == 0 { "$identify" } else { NAMES[fastrand::usize(..NAMES.len())] };
    let mut event = page_event(team, name, tick.now_ms);
    let old_producers = 0.45 * (1.0 - tick.second() as f64 / MOST_SEND_HEADER as f64);
    if name == "$identify" && tick.second() < ALL_SEND_HEADER && team == 1204 {
        event.headers[0].1 = "undefined".into();
    } else if (name == "$identify" && tick.second() < ALL_SEND_HEADER) || fastrand::f64() < old_producers {
        event.headers.remove(0);
    }
    event
}
