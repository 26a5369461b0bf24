//! The snapshot's loops: what the tag events show and what the definitions predict, with each finding once.

use super::load::Flows;
use super::{Activity, Bulk, Cycle, Live};
use crate::app::Snapshot;
use crate::record::{Millis, text};

pub struct Loops<'a> {
    /// `None` until the topic has answered.
    pub activity: Option<&'a Activity>,
    /// The predicted cycles that are not running. `None` without definitions.
    pub cycles: Option<Vec<&'a Cycle>>,
    pub flows: &'a Flows,
    /// The part of the topic that was read over the last window.
    pub coverage: Option<f64>,
    /// How long the watch has seen of the topic.
    pub watched: Option<Millis>,
    /// How long the broker has been silent, if that is long enough to matter.
    pub stale_for: Option<Millis>,
}

impl Snapshot {
    pub fn loops(&self) -> Loops<'_> {
        let events = self.events.as_deref();
        let activity = events.map(|events| &events.activity);
        let live = activity.map_or(&[][..], |activity| &activity.live);
        let is_waiting = |cycle: &&Cycle| !live.iter().any(|one| one.is_run_of(cycle));
        Loops {
            activity,
            cycles: self.flows.definitions.as_ref().map(|all| all.cycles.iter().filter(is_waiting).collect()),
            flows: &self.flows,
            coverage: events.map(|events| events.coverage.since(events.as_of - events.activity.window).fraction),
            watched: events.map(|events| events.as_of - events.since),
            stale_for: events.and_then(|events| events.stale_for(self.now)),
        }
    }
}

impl<'a> Loops<'a> {
    pub fn live(&self) -> &'a [Live] {
        self.activity.map_or(&[], |activity| &activity.live)
    }

    pub fn ended(&self) -> &'a [Live] {
        self.activity.map_or(&[], |activity| &activity.ended)
    }

    pub fn bulk(&self) -> &'a [Bulk] {
        self.activity.map_or(&[], |activity| &activity.bulk)
    }

    /// What the live findings, or the lack of them, rest on. `None` until the topic has answered.
    pub fn evidence(&self) -> Option<String> {
        let (activity, coverage) = (self.activity?, self.coverage?);
        let read = if coverage < 1.0 { format!("{} sampled", text::share(coverage)) } else { "all read".into() };
        let mut evidence = format!("{} ({read})", text::age(self.watched?.min(activity.window)));
        if let Some(silence) = self.stale_for {
            evidence += &format!(", {} ago", text::age(silence));
        }
        Some(evidence)
    }

    /// Why there may be more than is listed.
    pub fn caveats(&self, now: Millis) -> Vec<String> {
        let mut caveats = Vec::new();
        match (&self.flows.error, self.flows.read_at) {
            (Some(error), Some(at)) => {
                caveats.push(format!("Definitions are stale, {} old: {error}", text::age(now - at)))
            }
            (Some(error), None) => caveats.push(format!("No definitions: {error}")),
            (None, _) => {}
        }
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
