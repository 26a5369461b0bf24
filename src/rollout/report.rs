//! Rollouts in words, as text and as JSON.

use itertools::Itertools;
use serde::{Serialize, Serializer};

use super::deploy::DeployReport;
use super::fleet::FleetReport;
use super::pod::{PodReport, PodState};
use super::reading::Counter;
use super::spec::{RolloutForm, TEAM_ID};
use super::verdict::{Rollout, Verdict};
use super::wire::{SenderRow, WireReport};
use crate::record::text::{self, count, or_unknown, share, table};
use crate::runtime::Report;

/// The rows of each list that the text shows. JSON has them all.
const ROWS: usize = 20;

/// Either of the first two parts is null without its source.
#[derive(Serialize)]
struct TeamIdJson<'a> {
    wire: Option<WireJson<'a>>,
    metrics: Option<&'a FleetReport>,
    verdict: Verdict,
    #[serde(skip_serializing_if = "Option::is_none")]
    deploy: Option<&'a DeployReport>,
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
        if self.form != RolloutForm::TeamId {
            return self.own_json().serialize(serializer);
        }
        let wire = self.topic.map(|topic| {
            let covered = topic.coverage.overall();
            WireJson { report: &topic.wire, coverage: covered.fraction, margin: covered.margin, expired: topic.expired }
        });
        TeamIdJson { wire, metrics: self.scraped(), verdict: self.verdict(), deploy: self.deploy }.serialize(serializer)
    }
}

/// Several at once. In JSON the first one's fields stand at the top, as they do when it is alone.
pub struct RolloutsReport<'a>(pub Vec<Rollout<'a>>);

impl Serialize for RolloutsReport<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct RolloutsJson<'a> {
            #[serde(flatten)]
            first: Option<&'a Rollout<'a>>,
            #[serde(skip_serializing_if = "Option::is_none")]
            rollouts: Option<&'a [Rollout<'a>]>,
        }
        RolloutsJson { first: self.0.first(), rollouts: (self.0.len() > 1).then_some(&self.0) }.serialize(serializer)
    }
}

impl Report for RolloutsReport<'_> {
    fn text(&self) -> String {
        let title = |it: &Rollout| (self.0.len() > 1).then(|| format!("# {}", text::clean(it.name())));
        self.0.iter().flat_map(|it| title(it).into_iter().chain([it.text()])).join("\n\n")
    }
}

impl Report for Rollout<'_> {
    fn text(&self) -> String {
        let mut parts = Vec::from_iter((self.form != RolloutForm::None).then(|| self.summary()));
        parts.extend(self.wire().into_iter().flat_map(|wire| self.senders(wire)));
        parts.extend(self.pods_text());
        if let Some(fleet) = self.scraped().filter(|_| self.form == RolloutForm::TeamId) {
            let impact = fleet.impact().map(|(label, before, after)| vec![label.into(), before, after]);
            parts.push(table(&["", ">BEFORE (BODY)", ">AFTER (HEADER)"], impact));
            let cells = |(times, failure): &(u64, String)| vec![count(*times), failure.clone()];
            parts.extend(list("Failures since the pods started", &[">COUNT", "FAILURE"], &fleet.failures(), cells));
        }
        parts.extend(self.deploy.map(Report::text));
        parts.join("\n\n")
    }
}

impl Rollout<'_> {
    /// Its name in a heading.
    pub fn title(&self) -> String {
        match self.form {
            RolloutForm::TeamId => "Team id source".into(),
            RolloutForm::Own => format!("Rollout {}", text::clean(self.name())),
            RolloutForm::None if self.spec.is_some_and(|spec| spec.name.is_empty() || spec.name == TEAM_ID) => {
                "Deploy".into()
            }
            RolloutForm::None => format!("Deploy {}", text::clean(self.name())),
        }
    }

    /// A line for each source, and the verdict.
    pub fn summary(&self) -> String {
        let is_team_id = self.form == RolloutForm::TeamId;
        let row = |source: &str, part, counts: [Option<u64>; 3], note| {
            let counts = counts.into_iter().take(if is_team_id { 3 } else { 2 }).map(|n| or_unknown(n, count));
            [source.to_owned(), or_unknown(part, share)].into_iter().chain(counts).chain([note]).collect()
        };
        let mut rows = Vec::new();
        if let Some(fleet) = self.metrics {
            let pods =
                format!("{}/{} pods report; counts since they started", fleet.count(PodState::Reporting), fleet.size());
            let counted = fleet.new.zip(fleet.old).filter(|(new, old)| new + old > 0);
            let lifetime = counted.map(|(new, old)| new as f64 / (new + old) as f64);
            rows.push(row("counter", lifetime, [fleet.new, fleet.old, fleet.mismatch], pods));
            let increase = |counter| fleet.share.map(|_| fleet.watched[counter].round() as u64);
            let increases = [Counter::New, Counter::Old, Counter::Mismatch].map(increase);
            rows.push(row("  lately", fleet.share, increases, "their increase while watching".into()));
        }
        if let Some(topic) = self.topic {
            let (wire, is_counted) = (&topic.wire, topic.caveats.problems.is_empty());
            let counts = [wire.new, wire.old, wire.mismatch].map(|count| is_counted.then_some(count));
            rows.push(row("topic", wire.share, counts, self.coverage_text()));
        }
        let counts: &[_] = if is_team_id { &[">HEADER", ">BODY", ">MISMATCH"] } else { &[">NEW", ">OLD"] };
        let table = table(&[&["SOURCE", ">SHARE"], counts, &[""]].concat(), rows);
        let notes = self.notes().iter().map(|note| format!("\n{}", text::clean(note))).join("");
        format!("{table}{notes}\n\nVerdict: {}", self.verdict())
    }

    /// Each field or metric that was never seen, and so spoils a share.
    pub fn problems(&self) -> impl Iterator<Item = &String> {
        let on_topic = self.topic.into_iter().flat_map(|topic| &topic.caveats.problems);
        on_topic.chain(self.metrics.into_iter().flat_map(|fleet| &fleet.problems))
    }

    /// What the counts on the topic leave out.
    pub fn notes(&self) -> &[String] {
        self.topic.map_or(&[], |topic| &topic.caveats.notes)
    }

    /// The fields that tell senders apart.
    pub fn sender_heading(&self) -> String {
        let fields = self.spec.into_iter().flat_map(|spec| &spec.by).map(|field| text::clean(field.name())).join(", ");
        if fields.is_empty() { "Sender (--by names a field)".into() } else { fields }
    }

    fn senders(&self, wire: &WireReport) -> Vec<String> {
        let cells = |row: &SenderRow| {
            let teams = row.team().into_iter().flat_map(|team| {
                [team.header_team.map_or(team.cause.name().into(), |team| team.to_string()), team.body_team().into()]
            });
            teams
                .chain([row.label().unwrap_or(text::UNKNOWN).into(), count(row.count), row.sample.to_string()])
                .collect()
        };
        if self.form != RolloutForm::TeamId {
            let heading = self.sender_heading();
            return Vec::from_iter(list(
                "Still on the old form",
                &[&heading, ">RECORDS", "SAMPLE"],
                &wire.senders,
                cells,
            ));
        }
        let headings = ["HEADER", "BODY TEAM", "EVENT", ">RECORDS", "SAMPLE"];
        let lists = [("No usable header", &wire.senders), ("Mismatches", &wire.mismatches)];
        lists.into_iter().filter_map(|(title, rows)| list(title, &headings, rows, cells)).collect()
    }

    fn pods_text(&self) -> Option<String> {
        let (fleet, form) = self.fleet().filter(|(fleet, _)| fleet.as_of.is_some())?;
        let (has_code, has_counts) = (self.form != RolloutForm::TeamId, form != RolloutForm::None);
        let is_shown = [true, true, has_code, has_counts, has_counts, true, true];
        let headings = ["POD", "STATE", "CODE", ">SHARE", ">PER SECOND", "STARTED", ""];
        let cells = |pod: &PodReport| {
            let (state, code) = (form.pod_state(pod.state).into(), self.code_of(pod).unwrap_or(text::UNKNOWN).into());
            let (part, rate) = (or_unknown(pod.share, share), or_unknown(pod.rate, text::compact));
            let (started, error) = (or_unknown(pod.started_at, text::time), pod.error.clone().unwrap_or_default());
            only([pod.name.clone(), state, code, part, rate, started, error], is_shown)
        };
        list("Pods", &only(headings, is_shown), &fleet.pods, cells)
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
        match self.fleet().map(|(fleet, _)| fleet.trouble()) {
            None => "No metrics: give --metrics URL, or [metrics] in the profile.".into(),
            Some(None) => "Waiting for the first scrape.".into(),
            Some(Some(why)) => text::clean(&why).into(),
        }
    }
}

fn only<T, const N: usize>(cells: [T; N], is_shown: [bool; N]) -> Vec<T> {
    cells.into_iter().zip(is_shown).filter_map(|(cell, is_shown)| is_shown.then_some(cell)).collect()
}

fn list<T>(title: &str, headings: &[&str], rows: &[T], cells: impl Fn(&T) -> Vec<String>) -> Option<String> {
    let part = if rows.len() > ROWS { format!(" (the first {ROWS}; --json has more)") } else { String::new() };
    (!rows.is_empty()).then(|| format!("{title}{part}:\n{}", table(headings, rows.iter().take(ROWS).map(cells))))
}
