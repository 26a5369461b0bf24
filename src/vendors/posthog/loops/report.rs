//! What the tag events show and what the definitions predict, with each finding once: in words, as text and as JSON.

use serde::{Serialize, Serializer};
use serde_json::json;

use super::load::Flows;
use super::{BulkTagging, Cycle, Explanation, LiveLoop, TagActivity};
use crate::record::{Millis, text};
use crate::rollout::busy_topic::BusyTopicReport;
use crate::runtime::Report;

#[derive(Clone, Copy)]
pub struct LoopsReport<'a> {
    /// `None` until the topic has answered, like `activity`.
    pub topic: Option<&'a BusyTopicReport>,
    pub topic_error: Option<&'a str>,
    pub activity: Option<&'a TagActivity>,
    pub flows: &'a Flows,
    pub now: Millis,
}

impl<'a> LoopsReport<'a> {
    pub fn live(&self) -> &'a [LiveLoop] {
        self.activity.map_or(&[], |activity| &activity.live)
    }

    pub fn ended(&self) -> &'a [LiveLoop] {
        self.activity.map_or(&[], |activity| &activity.ended)
    }

    pub fn bulk(&self) -> &'a [BulkTagging] {
        self.activity.map_or(&[], |activity| &activity.bulk)
    }

    /// The predicted cycles that are not running. `None` without definitions.
    pub fn cycles(&self) -> Option<Vec<&'a Cycle>> {
        let is_waiting = |cycle: &&Cycle| !self.live().iter().any(|one| one.is_run_of(cycle));
        Some(self.flows.definitions.as_ref()?.cycles.iter().filter(is_waiting).collect())
    }

    /// The part of the topic that was read over the last window.
    pub fn coverage(&self) -> Option<f64> {
        let topic = self.topic?;
        Some(topic.coverage.since(topic.as_of - self.activity?.window).fraction)
    }

    /// How long the topic has been watched.
    pub fn watched(&self) -> Option<Millis> {
        self.topic.map(|topic| topic.as_of - topic.since)
    }

    /// Whether the live findings rest on the whole topic, up to now.
    pub fn is_whole(&self) -> bool {
        self.coverage() == Some(1.0) && self.topic.is_some_and(|topic| topic.stale_for(self.now).is_none())
    }

    /// What the live findings, or the lack of them, rest on. `None` until the topic has answered.
    pub fn evidence(&self) -> Option<String> {
        let (coverage, watched) = (self.coverage()?, self.watched()?.min(self.activity?.window));
        let read = if coverage < 1.0 { format!("{} sampled", text::share(coverage)) } else { "all read".into() };
        let stale = self.topic?.stale_for(self.now).map(|silence| format!(", {} ago", text::age(silence)));
        Some(format!("{} ({read}){}", text::age(watched), stale.unwrap_or_default()))
    }

    /// How many are live, and how many predicted.
    pub fn summary(&self) -> String {
        let live = match self.evidence() {
            Some(evidence) => format!("{} in {evidence}", some_or_no(self.live().len(), "live loop")),
            None => format!("Live loops: {} (no topic was read)", text::UNKNOWN),
        };
        let Some((cycles, all)) = self.cycles().zip(self.flows.definitions.as_ref()) else {
            return format!("{live}\nPredicted cycles: {} (no definitions; see --flows)", text::UNKNOWN);
        };
        let other = if cycles.len() < all.cycles.len() { "other " } else { "" };
        let found = some_or_no(cycles.len(), &format!("{other}predicted cycle"));
        format!("{live}\n{found} in {}", text::plural(all.workflows as u64, "workflow"))
    }

    /// A line for each workflow that could not be read.
    pub fn unreadable(&self) -> impl Iterator<Item = String> {
        let rows = self.flows.definitions.iter().flat_map(|all| &all.unreadable);
        rows.map(|row| {
            let name = row.name.as_ref().map(|name| format!(" ({name})")).unwrap_or_default();
            format!("  {}", text::clean(&format!("{}{name}: {}", row.workflow, row.reason)))
        })
    }

    /// Why there may be more than is listed.
    pub fn caveats(&self) -> Vec<String> {
        let mut caveats = Vec::from_iter(self.flows.error.as_ref().map(|error| match self.flows.read_at {
            Some(at) => format!("Definitions are stale, {} old: {error}", text::age(self.now - at)),
            None => format!("No definitions: {error}"),
        }));
        if self.flows.partial {
            caveats.push("The file is only one page of the workflows, so cycles may be missing.".into());
        }
        if let Some(all) = self.flows.definitions.as_ref().filter(|all| !all.unreadable.is_empty()) {
            caveats.push(format!("{} could not be read.", text::plural(all.unreadable.len() as u64, "workflow")));
        }
        if let Some(activity) = self.activity.filter(|activity| activity.unreadable_events > 0) {
            caveats.push(format!("{} could not be read.", text::plural(activity.unreadable_events, "tag event")));
        }
        caveats
    }
}

impl Serialize for LoopsReport<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (activity, flows) = (self.activity, self.flows);
        let definitions = flows.definitions.as_ref().map(|all| {
            json!({
                "origin": flows.origin,
                "workflows": all.workflows,
                "unreadable": all.unreadable,
                "read_at": flows.read_at.map(text::time),
                "stale": flows.error.is_some(),
                "partial": flows.partial,
            })
        });
        json!({
            "live": activity.map(|activity| &activity.live),
            "ended": activity.map(|activity| &activity.ended),
            "cycles": self.cycles(),
            "bulk": activity.map(|activity| &activity.bulk),
            "coverage": self.topic.map(|topic| topic.coverage.overall().fraction),
            "tag_events": activity.map(|activity| activity.tag_events),
            "unreadable_events": activity.map(|activity| activity.unreadable_events),
            "definitions": definitions,
        })
        .serialize(serializer)
    }
}

impl Report for LoopsReport<'_> {
    fn text(&self) -> String {
        let mut lines = Vec::new();
        for (state, loops) in [("LOOP", self.live()), ("ENDED", self.ended())] {
            for one in loops {
                lines.extend([String::new(), format!("{state} team {}  {}", one.team, one.explanation.route())]);
                let last = one.describe_last_lap(self.now);
                lines.push(format!("  {}, {}, last {last}", one.describe_laps(), one.describe_accounts()));
                lines.extend(explained(&one.explanation, state == "LOOP"));
            }
        }
        for cycle in self.cycles().iter().flatten() {
            let team = cycle.team.map(|team| format!(" team {team}")).unwrap_or_default();
            let state = cycle.certainty.word().to_uppercase();
            lines.extend([String::new(), format!("{state}{team}  {}", cycle.explanation.route())]);
            lines.extend(cycle.remarks().iter().map(|remark| format!("  {remark}")));
            lines.extend(explained(&cycle.explanation, true));
            if let Some(example) = &cycle.example {
                lines.push("  A run that repeats:".into());
                lines.extend(example.lines().iter().map(|(label, what)| format!("    {label:<7} {what}")));
            }
        }
        for bulk in self.bulk() {
            lines.extend([String::new(), format!("BULK team {}  {}", bulk.team, bulk.describe(self.now))]);
        }
        format!("{}{}", self.summary(), String::from_iter(lines.iter().map(|line| format!("\n{}", text::clean(line)))))
    }
}

fn some_or_no(count: usize, noun: &str) -> String {
    if count == 0 { format!("No {noun}s") } else { text::plural(count as u64, noun) }
}

fn explained(explanation: &Explanation, with_advice: bool) -> Vec<String> {
    let steps = explanation.steps.iter().map(|step| {
        let (from, to) = (step.from.label(), step.to.label());
        format!("  {from} {}, which triggers {to} ({})", step.action(), step.grounds())
    });
    let advice = [format!("  {}", explanation.advice()), format!("  {}", explanation.link)];
    steps.chain(advice.into_iter().filter(|_| with_advice)).collect()
}
