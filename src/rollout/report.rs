//! The rollout in words, as text and as JSON.

use serde::{Serialize, Serializer};

use super::fleet::FleetReport;
use super::pod::PodState;
use super::reading::Counter;
use super::verdict::{Rollout, Verdict};
use super::wire::{FaultGroup, WireReport};
use crate::record::text::{self, count, or_unknown, share, table};
use crate::runtime::Report;

/// The rows of each list that the text shows. JSON has them all.
const ROWS: usize = 20;

/// Either of the first two parts is null without its source.
#[derive(Serialize)]
struct RolloutJson<'a> {
    wire: Option<WireJson<'a>>,
    metrics: Option<&'a FleetReport>,
    verdict: Verdict,
}

#[derive(Serialize)]
struct WireJson<'a> {
    #[serde(flatten)]
    report: &'a WireReport,
    coverage: f64,
    margin: Option<f64>,
    expired: u64,
}

impl Serialize for Rollout<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let wire = self.topic.map(|topic| {
            let covered = topic.coverage.overall();
            WireJson { report: &topic.wire, coverage: covered.fraction, margin: covered.margin, expired: topic.expired }
        });
        RolloutJson { wire, metrics: self.scraped(), verdict: self.verdict() }.serialize(serializer)
    }
}

impl Report for Rollout<'_> {
    fn text(&self) -> String {
        let mut parts = vec![self.summary()];
        if let Some(wire) = self.wire() {
            let cells = |row: &FaultGroup| {
                let header = row.header_team.map_or(row.cause.name().into(), |team| team.to_string());
                let event = row.event.as_deref().unwrap_or(text::UNKNOWN);
                vec![header, row.body_team().into(), event.into(), count(row.count), row.sample.to_string()]
            };
            for (title, rows) in [("No usable header", &wire.senders), ("Mismatches", &wire.mismatches)] {
                parts.extend(list(title, &["HEADER", "BODY TEAM", "EVENT", ">RECORDS", "SAMPLE"], rows, cells));
            }
        }
        if let Some(fleet) = self.scraped() {
            parts.extend(pods(fleet));
            let impact = fleet.impact().map(|(label, before, after)| vec![label.into(), before, after]);
            parts.push(table(&["", ">BEFORE (BODY)", ">AFTER (HEADER)"], impact));
            let cells = |(times, failure): &(u64, String)| vec![count(*times), failure.clone()];
            parts.extend(list("Failures since the pods started", &[">COUNT", "FAILURE"], &fleet.failures(), cells));
        }
        parts.join("\n\n")
    }
}

impl Rollout<'_> {
    /// A line for each source, and the verdict.
    pub fn summary(&self) -> String {
        let row = |source: &str, part, counts: [Option<u64>; 3], note| {
            let [header, body, mismatch] = counts.map(|n| or_unknown(n, count));
            vec![source.to_owned(), or_unknown(part, share), header, body, mismatch, note]
        };
        let mut rows = Vec::new();
        if let Some(fleet) = self.metrics {
            let pods =
                format!("{}/{} pods report; counts since they started", fleet.count(PodState::Reporting), fleet.size());
            let counted = fleet.header.zip(fleet.body).filter(|(header, body)| header + body > 0);
            let lifetime = counted.map(|(header, body)| header as f64 / (header + body) as f64);
            rows.push(row("counter", lifetime, [fleet.header, fleet.body, fleet.mismatch], pods));
            let increase = |counter| fleet.share.map(|_| fleet.watched[counter].round() as u64);
            let increases = [Counter::Header, Counter::Body, Counter::Mismatch].map(increase);
            rows.push(row("  lately", fleet.share, increases, "their increase while watching".into()));
        }
        if let Some(wire) = self.wire() {
            let counts = [wire.header, wire.body, wire.mismatch].map(Some);
            rows.push(row("topic", wire.share, counts, self.coverage_text()));
        }
        let table = table(&["SOURCE", ">SHARE", ">HEADER", ">BODY", ">MISMATCH", ""], rows);
        format!("{table}\n\nVerdict: {}", self.verdict())
    }

    /// Since launch. The topic shows every team's and the counter only some, so the larger figure is the truer.
    pub fn mismatches(&self) -> Option<u64> {
        let read = self.wire().filter(|wire| wire.records > 0).map(|wire| wire.mismatch);
        let counted = self.metrics.filter(|fleet| fleet.mismatch.is_some());
        read.max(counted.map(|fleet| fleet.watched[Counter::Mismatch].round() as u64))
    }

    pub fn coverage_text(&self) -> String {
        let Some(topic) = self.topic else { return String::new() };
        let covered = topic.coverage.overall();
        match topic.expired {
            _ if covered.fraction >= 1.0 => "all read".into(),
            0 => format!("{} sampled, ±{}", share(covered.fraction), or_unknown(covered.margin, share)),
            expired => format!("{} read, {} expired", share(covered.fraction), count(expired)),
        }
    }

    pub fn why_no_metrics(&self) -> String {
        match self.metrics.map(FleetReport::trouble) {
            None => "No metrics: give --metrics URL, or [metrics] in the profile.".into(),
            Some(None) => "Waiting for the first scrape.".into(),
            Some(Some(why)) => text::clean(&why).into(),
        }
    }
}

fn pods(fleet: &FleetReport) -> Option<String> {
    list("Pods", &["POD", "STATE", ">SHARE", ">PER SECOND", "STARTED", ""], &fleet.pods, |pod| {
        let (part, rate) = (or_unknown(pod.share, share), or_unknown(pod.rate, text::compact));
        let (started, error) = (or_unknown(pod.started_at, text::time), pod.error.clone().unwrap_or_default());
        vec![pod.name.clone(), pod.state.name().into(), part, rate, started, error]
    })
}

fn list<T>(title: &str, headings: &[&str], rows: &[T], cells: impl Fn(&T) -> Vec<String>) -> Option<String> {
    let part = if rows.len() > ROWS { format!(" (the first {ROWS}; --json has more)") } else { String::new() };
    (!rows.is_empty()).then(|| format!("{title}{part}:\n{}", table(headings, rows.iter().take(ROWS).map(cells))))
}
