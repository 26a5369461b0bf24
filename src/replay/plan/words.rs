//! What the plan of a replay or a backfill says.

use serde_json::{Value, json};

use super::PlanLineKind::{Risk, Routine};
use super::sheet::{SheetPart, name_topics};
use super::{EditPreview, PlanLine, PlanSheet, Proposal};
use crate::replay::DoneWhen;
use crate::runtime::prelude::*;

const HEADINGS: [&str; 5] = [">RECORDS", "FROM", "TO", "GROUP", ">LEFT OUT"];

/// How the runs of several plans are carried out.
#[derive(Clone, Copy)]
pub enum RunOrder {
    AtOnce,
    InTurn,
}

/// Such as "Send 903 records from orders-dlt to orders on prod (kafka:9092)".
fn headline(plans: &[Proposal]) -> String {
    let sending = || plans.iter().filter(|it| !it.is_empty()).map(|it| &it.plan);
    let Some(first) = sending().next() else {
        return match plans {
            [only] => format!("Nothing to send for {}", only.pipeline.name),
            _ => "Nothing to send".into(),
        };
    };
    let records = sending().map(|plan| plan.records).sum();
    let from = name_topics(sending().map(|plan| &plan.dlq.topic), "dead-letter topic");
    let what = match &first.backfill {
        Some(backfill) if backfill.partial => format!("Send {} for a partial backfill", plural(records, "event")),
        Some(_) => format!("Send {} for a full backfill", plural(records, "event")),
        None if sending().all(|plan| plan.is_copy()) => format!("Copy {} from {from}", plural(records, "record")),
        None => format!("Send {} from {from}", plural(records, "record")),
    };
    let is_staged = sending().exactly_one().is_ok_and(|plan| plan.is_staged());
    let staging = if is_staged { "the staging topic " } else { "" };
    let to = name_topics(sending().flat_map(|plan| &plan.targets), "topic");
    let clusters = sending().map(|plan| &plan.cluster).unique().join(" and ");
    let edited = if first.edit.is_some() { ", with your edit" } else { "" };
    format!("{what} to {staging}{to} on {clusters}{edited}")
}

/// Such as "at most 500 a second". A rate of 0 is no cap.
fn cap(rate: u64) -> String {
    if rate == 0 { "no cap on the rate".into() } else { format!("at most {} a second", count(rate)) }
}

fn least_time(seconds: u64) -> String {
    if seconds == 0 { String::new() } else { format!(", so it takes {} or more", text::age(seconds as i64 * 1000)) }
}

/// What the paces of several runs add up to.
fn total_pace(plans: &[Proposal], order: RunOrder) -> Option<String> {
    let sending = plans.iter().filter(|it| !it.is_empty()).collect_vec();
    let (runs, seconds) = (sending.len(), sending.iter().map(|it| it.least_seconds()));
    let rates = || sending.iter().map(|it| u64::from(it.plan.rate));
    (runs > 1).then(|| match order {
        RunOrder::AtOnce => {
            let total = cap(if rates().contains(&0) { 0 } else { rates().sum() });
            format!("the {runs} runs start at once, with {total} in all{}", least_time(seconds.max().unwrap_or(0)))
        }
        RunOrder::InTurn => format!(
            "the {runs} runs go one after another{}. If one pauses or fails, the rest do not start",
            least_time(seconds.sum())
        ),
    })
}

impl Proposal {
    pub fn headline(&self) -> String {
        text::clean(&headline(std::slice::from_ref(self))).into_owned()
    }

    /// All that one yes covers. The refusals of a plan with nothing to send do not stop the others.
    pub fn sheet(plans: &[Self], order: RunOrder, now: Millis) -> PlanSheet {
        let (headline, has_work) = (headline(plans), plans.iter().any(|plan| !plan.is_empty()));
        let obstacles = |plan: &Self| {
            let refusals = plan.refusals.iter().filter(|_| !has_work || !plan.is_empty()).unique();
            refusals.map(PlanLine::refusal).chain(plan.left_out.lines()).collect_vec()
        };
        if let [plan] = plans {
            return PlanSheet::new(&headline, has_work, [obstacles(plan), plan.details(now)].concat());
        }
        let is_on_one_cluster = plans.iter().map(|it| &it.plan.cluster).all_equal();
        let part = |it: &Self| {
            let (plan, from) = (&it.plan, &it.plan.dlq.topic);
            let shares_topic = plans.iter().filter(|other| other.plan.dlq.topic == *from).count() > 1;
            let group = if plan.is_copy() || plan.reader().is_empty() { text::UNKNOWN } else { plan.reader() };
            let to = match name_topics(&plan.targets, "topic") {
                _ if it.is_empty() => text::UNKNOWN.into(),
                to if is_on_one_cluster => to,
                to => format!("{to} on {}", plan.cluster),
            };
            // Without its duration, the pace of most plans is the same line.
            let (selection, course) = (vec![Routine.line("Selection", &plan.selection)], it.course(""));
            let mut lines = [obstacles(it), selection, course, it.findings()].concat();
            lines.retain(|line| line.kind != Routine || line.diff.is_none());
            SheetPart {
                name: if shares_topic { format!("{from} ({group})") } else { from.clone() },
                cells: vec![count(plan.records), from.clone(), to, group.into(), count(it.left_out.total())],
                has_work: !it.is_empty(),
                lines,
            }
        };
        let mut sheet = PlanSheet::of_several(&headline, &HEADINGS, plans.iter().map(part).collect());
        let at = sheet.lines.iter().position(|line| line.label == "Pace").unwrap_or(sheet.lines.len());
        sheet.lines.splice(at..at, total_pace(plans, order).map(|pace| Routine.line("Total pace", pace)));
        sheet.lines.extend(plans.iter().find(|it| !it.is_empty()).and_then(Self::note_line));
        sheet
    }

    /// Everything but the headline, the refusals and what is left out.
    fn details(&self, now: Millis) -> Vec<PlanLine> {
        let (pipeline, selection) = (&self.pipeline.name, &self.plan.selection);
        let whose = if *pipeline == self.plan.dlq.topic { String::new() } else { format!("{pipeline}: ") };
        let mut lines = vec![Routine.line("Selection", format!("{whose}{selection}"))];
        lines.extend(self.note_line());
        if let Some((oldest, newest)) = self.times {
            let (from, to) = (text::age(now - newest), text::age(now - oldest));
            let ages = if from == to { from } else { format!("{from} to {to}") };
            lines.push(Routine.line("Age", format!("{ages} old; the oldest is from {}", text::time(oldest))));
        }
        [lines, self.course(&least_time(self.least_seconds())), self.findings()].concat()
    }

    /// How its run goes, and when that is done. `duration` follows the rate.
    fn course(&self, duration: &str) -> Vec<PlanLine> {
        if self.is_empty() {
            return Vec::new();
        }
        let mut lines = vec![Routine.line("Pace", self.pace(duration)), Routine.line("Done when", self.done_when())];
        if self.plan.backfill.is_none() && self.plan.records > 1 {
            let order = "as on the dead-letter topic, partition by partition; newer records are already ahead of them";
            lines.push(Routine.line("Order", order));
        }
        lines
    }

    /// What the checks found, and what the edit does.
    fn findings(&self) -> Vec<PlanLine> {
        let mut lines = self.facts.clone();
        if !self.is_empty() && matches!(self.plan.proof, DoneWhen::NoPark { blind: true, .. }) {
            let why = "parkwatch cannot tell if one fails again, so records end as consumed, not confirmed";
            lines.push(Risk.line("No outcome", why));
        }
        lines.extend(self.included.iter().map(|it| Risk.line("Included", format!("{}: {}", it.headline(), it.why))));
        lines.extend(self.edit.iter().flat_map(EditPreview::lines));
        lines
    }

    fn note_line(&self) -> Option<PlanLine> {
        (!self.note.is_empty()).then(|| Routine.line("Note", &self.note))
    }

    /// How long the cap on its rate makes it take.
    fn least_seconds(&self) -> u64 {
        let (records, rate) = (self.plan.records, u64::from(self.plan.rate));
        if rate == 0 || records <= rate { 0 } else { records / rate }
    }

    fn pace(&self, duration: &str) -> String {
        let (records, rate) = (self.plan.records, cap(self.plan.rate.into()) + duration);
        let needs_review = self.plan.share_group || matches!(self.plan.proof, DoneWhen::NoPark { blind: true, .. });
        let rest = if needs_review { "wait until you resume the run" } else { "follow only if it gets through" };
        match u64::from(self.plan.canary) {
            0 => format!("{rate}; no canary, so it does not try a few records before it sends the rest"),
            canary if canary >= records => rate,
            canary => format!("{rate}; a canary of {} goes first, and the rest {rest}", count(canary)),
        }
    }

    fn done_when(&self) -> String {
        let what = match &self.plan.proof {
            DoneWhen::Copied => return "the target has each copy".into(),
            _ if self.plan.share_group => "has had time to park each record again, which proves nothing".into(),
            DoneWhen::Output { enriched, expanded } => {
                let enriched = enriched.iter().filter(|_| !self.plan.is_partial());
                format!("consumes each event, and it shows on {}", enriched.chain(expanded).join(" or "))
            }
            DoneWhen::NoPark { blind: true, .. } | DoneWhen::Worker { .. } => {
                "commits past each record, which is all that can be known".into()
            }
            DoneWhen::NoPark { followers, .. } => {
                let topics = followers.iter().take(1).flat_map(|own| &own.retries).map(|it| &it.topic).join(", ");
                let retried = if topics.is_empty() { topics } else { format!(" none is still in {topics},") };
                format!("commits past each record,{retried} and none is parked again")
            }
        };
        format!("{} {what}", self.plan.reader())
    }

    pub fn to_json(&self, now: Millis) -> Value {
        json!({
            "pipeline": self.pipeline.name,
            "planned": self.plan.records,
            "targets": self.plan.targets,
            "cluster": self.plan.cluster,
            "copies": self.plan.is_copy(),
            "settled_by": (!self.plan.is_copy()).then(|| self.plan.reader()),
            "retry_topic": self.retry_topic,
            "edit": self.edit,
            "rate": self.plan.rate,
            "canary": self.plan.canary,
            "oldest": self.times.map(|(oldest, _)| text::time(oldest)),
            "newest": self.times.map(|(_, newest)| text::time(newest)),
            "left_out": self.left_out,
            "included": self.included,
            "details": self.details(now),
            "refusals": self.refusals,
        })
    }
}
