//! `parkwatch rollout`: the Rollout view's content, as text or JSON.

use serde::Serialize;

use super::period::{Period, require_events};
use super::{Failure, Outcome, output};
use crate::app::{Options, Watch};
use crate::record::text::{self, count, or_unknown, share};
use crate::rollout::Rollout;
use crate::rollout::fleet::FleetReport;
use crate::rollout::pod::PodState;
use crate::rollout::reading::Counter;
use crate::rollout::verdict::Verdict;
use crate::rollout::wire::{Culprit, WireReport};
use crate::vendors::posthog::park::is_posthog;

/// The rows of each list that the text shows. JSON has them all.
const ROWS: usize = 20;

#[derive(Debug, clap::Args)]
pub struct RolloutArgs {
    #[command(flatten)]
    period: Period,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

/// The rollout as JSON. Either part is null without its source.
#[derive(Serialize)]
pub struct Report<'a> {
    wire: Option<WirePart<'a>>,
    metrics: Option<&'a FleetReport>,
    verdict: &'a Verdict,
}

#[derive(Serialize)]
struct WirePart<'a> {
    #[serde(flatten)]
    report: &'a WireReport,
    coverage: Option<f64>,
    margin: Option<f64>,
    expired: u64,
}

impl<'a> Report<'a> {
    pub fn new(rollout: &'a Rollout) -> Self {
        Self {
            wire: rollout.wire.map(|report| WirePart {
                report,
                coverage: rollout.coverage,
                margin: rollout.margin,
                expired: rollout.expired,
            }),
            metrics: rollout.metrics.filter(|fleet| fleet.as_of.is_some()),
            verdict: &rollout.verdict,
        }
    }
}

pub fn run(options: &Options, args: &RolloutArgs) -> Outcome {
    let mut config = super::load(options, Some("posthog"))?;
    config.pipelines.retain(|pipeline| is_posthog(pipeline));
    if !Rollout::is_set(&config) {
        return Err(Failure::usage("nothing to watch: give -b HOST:PORT with the posthog preset, or --metrics URL"));
    }
    let watch = Watch { metrics: true, lag: config.metrics.is_set(), events: true, ..Watch::default() };
    let (app, snapshot) = args.period.watch(config, watch)?;
    let rollout = args.period.rollout(&snapshot, app.config());
    if args.json { output::json(&Report::new(&rollout)) } else { output::print(describe(&rollout)) }?;
    match rollout.metrics.and_then(|fleet| Some((fleet.is_stale(), fleet.trouble()?))) {
        Some((true, why)) => return Err(Failure::source(format!("cannot read the metrics: {why}"))),
        Some((false, why)) => output::note(format!("parkwatch: a scrape failed: {why}")),
        None => {}
    }
    require_events(&snapshot)
}

/// A line for each source, and the verdict.
pub fn summary(rollout: &Rollout) -> String {
    let figures = |part, [header, body, mismatch]: [Option<u64>; 3], note| {
        [or_unknown(part, share)]
            .into_iter()
            .chain([header, body, mismatch].map(|n| or_unknown(n, count)))
            .chain([note])
    };
    let counter = rollout.metrics.map(|fleet| {
        let pods =
            format!("{}/{} pods report; counts since they started", fleet.count(PodState::Reporting), fleet.size());
        let counted = fleet.header.zip(fleet.body).filter(|(header, body)| header + body > 0);
        let lifetime = counted.map(|(header, body)| header as f64 / (header + body) as f64);
        let increase = |counter| fleet.share.map(|_| fleet.watched[counter].round() as u64);
        let watched = figures(
            fleet.share,
            [Counter::Header, Counter::Body, Counter::Mismatch].map(increase),
            "their increase while watching".into(),
        );
        [("counter", figures(lifetime, [fleet.header, fleet.body, fleet.mismatch], pods)), ("  lately", watched)]
    });
    let topic = rollout.wire.map(|wire| {
        ("topic", figures(wire.share, [wire.header, wire.body, wire.mismatch].map(Some), rollout.coverage_text()))
    });
    let rows = counter
        .into_iter()
        .flatten()
        .chain(topic)
        .map(|(name, cells)| [name.to_owned()].into_iter().chain(cells).collect());
    let table = output::table(&["SOURCE", ">SHARE", ">HEADER", ">BODY", ">MISMATCH", ""], rows);
    format!("{table}\n\nVerdict: {}", rollout.verdict)
}

fn describe(rollout: &Rollout) -> String {
    let mut parts = vec![summary(rollout)];
    if let Some(wire) = rollout.wire {
        let header = |row: &Culprit| row.header_team.map_or(row.cause.name().into(), |team| team.to_string());
        for (title, rows) in [("No usable header", &wire.senders), ("Mismatches", &wire.mismatches)] {
            let cells = |row: &Culprit| {
                let (team, event) = (row.body_team.as_deref().unwrap_or("none"), row.event.as_deref());
                let event = event.unwrap_or(text::UNKNOWN);
                vec![header(row), team.into(), event.into(), count(row.count), row.sample.to_string()]
            };
            parts.extend(list(title, &["HEADER", "BODY TEAM", "EVENT", ">RECORDS", "SAMPLE"], rows, cells));
        }
    }
    if let Some(fleet) = rollout.metrics.filter(|fleet| fleet.as_of.is_some()) {
        parts.extend(pods(fleet));
        let impact = fleet.impact().map(|(label, before, after)| vec![label.into(), before, after]);
        parts.push(output::table(&["", ">BEFORE (BODY)", ">AFTER (HEADER)"], impact));
        let cells = |(times, failure): &(u64, String)| vec![count(*times), failure.clone()];
        parts.extend(list("Failures since the pods started", &[">COUNT", "FAILURE"], &fleet.failures(), cells));
    }
    parts.join("\n\n")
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
    (!rows.is_empty())
        .then(|| format!("{title}{part}:\n{}", output::table(headings, rows.iter().take(ROWS).map(cells))))
}
