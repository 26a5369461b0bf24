//! Parks as the consumer writes them, and those that are there before the demo starts.

use super::traffic::{self, EVENTS, GROUP};
use crate::demo::broker::DemoRecord;
use crate::demo::clock::{MINUTE_MS, utc};

pub const MISMATCH: &str = "team_id_header_mismatch";

pub enum DemoFault {
    /// The body could not be used, for this reason.
    Parse(String),
    /// A destination of this team broke after a change, and has since been mended.
    Filter(u32),
    /// A passing fault of the platform, on this team's event.
    Process(u32),
}

impl DemoFault {
    pub fn step(&self) -> &'static str {
        match self {
            Self::Parse(_) => "parse",
            Self::Filter(_) => "filter",
            Self::Process(_) => "process",
        }
    }

    /// `event`, which was read at `offset`, as a park.
    pub fn park(&self, mut event: DemoRecord, offset: i64) -> DemoRecord {
        let (reason, class, team) = match self {
            Self::Parse(reason) => (reason.clone(), "", None),
            Self::Filter(team) => ("Global variable not found: group_0".into(), "drift", Some(team)),
            Self::Process(team) => {
                (format!("Redis command timed out after {}ms", fastrand::u32(5000..5100)), "platform", Some(team))
            }
        };
        let function = team.map(|team| format!("0192f0aa-0000-4000-8000-{team:012}"));
        event.headers.extend([
            ("dlq_step", self.step().into()),
            ("dlq_reason", reason),
            ("dlq_class", class.into()),
            ("dlq_hog_function_ids", function.unwrap_or_default()),
            ("dlq_hog_flow_ids", String::new()),
            ("dlq_kinds", team.map_or("", |_| "hog_function").into()),
            ("dlq_team_id", team.map(u32::to_string).unwrap_or_default()),
            ("dlq_timestamp", utc(event.at_ms, "%Y-%m-%dT%H:%M:%S%.3fZ")),
            ("dlq_topic", EVENTS.into()),
            ("dlq_partition", event.partition.to_string()),
            ("dlq_offset", offset.to_string()),
            ("dlq_consumer_group", GROUP.into()),
        ]);
        DemoRecord { partition: 0, ..event }
    }
}

/// A surge from a broken filter half an hour ago, amid a trickle of timeouts and a few bodies that were cut off.
pub fn history(now_ms: i64) -> Vec<DemoRecord> {
    let ago =
        |from_minutes: i64, to_minutes: i64| now_ms - fastrand::i64(to_minutes * MINUTE_MS..from_minutes * MINUTE_MS);
    let mut faults = Vec::new();
    for number in 0..378 {
        let team = [2, 2, 42, 305][number % 4];
        let at_ms = (ago(42, 18) + ago(42, 18)) / 2;
        faults.push((traffic::page_event(team, "checkout", at_ms), DemoFault::Filter(team)));
    }
    faults.extend((0..90).map(|_| (traffic::page_event(2, "$pageview", ago(60, 0)), DemoFault::Process(2))));
    for _ in 0..6 {
        let mut event = traffic::page_event(42, "$autocapture", ago(55, 5));
        event.value.truncate(fastrand::usize(90..130));
        let reason = format!("Unterminated string in JSON at position {}", event.value.len());
        faults.push((event, DemoFault::Parse(reason)));
    }
    faults.push((traffic::mismatch(ago(12, 10)), DemoFault::Parse(MISMATCH.into())));
    faults.sort_by_key(|(event, _)| event.at_ms);
    // Far from the offsets that the live topic will reach, or a later park would look like a duplicate.
    (900_000_000..).step_by(37).zip(faults).map(|(offset, (event, fault))| fault.park(event, offset)).collect()
}
