//! What the plan of a replay or a backfill says.

use serde_json::{Value, json};

use super::PlanLineKind::{Risk, Routine};
use super::sheet::{SheetPart, name_topics};
use super::{EditPreview, PlanLine, PlanSheet, Proposal};
use crate::replay::DoneWhen;
use crate::runtime::prelude::*;

const HEADINGS: [&str; 5] = [">RECORDS", "FROM", "TO", "GROUP", ">LEFT OUT"];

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

impl Proposal {
    pub fn headline(&self) -> String {
        text::clean(&headline(std::slice::from_ref(self))).into_owned()
    }

    /// All that one yes covers. The refusals of a plan with nothing to send do not stop the others.
    pub fn sheet(plans: &[Self], now: Millis) -> PlanSheet {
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
            let mut lines = [obstacles(it), vec![Routine.line("Selection", &plan.selection)], it.findings()].concat();
            lines.retain(|line| line.kind != Routine || line.diff.is_none());
            SheetPart {
                name: if shares_topic { format!("{from} ({group})") } else { from.clone() },
                cells: vec![count(plan.records), from.clone(), to, group.into(), count(it.left_out.total())],
                has_work: !it.is_empty(),
                lines,
            }
        };
        let mut sheet = PlanSheet::of_several(&headline, &HEADINGS, plans.iter().map(part).collect());
        if let Some(largest) = plans.iter().max_by_key(|it| it.plan.records).filter(|_| has_work) {
            sheet.lines.push(Routine.line("Pace", format!("the largest plan: {}", largest.pace())));
            sheet.lines.extend(largest.note_line());
        }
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
            lines.extend([Routine.line("Pace", self.pace()), Routine.line("Done when", self.done_when())]);
            if self.plan.backfill.is_none() && self.plan.records > 1 {
                let order =
                    "as on the dead-letter topic, partition by partition; newer records are already ahead of them";
                lines.push(Routine.line("Order", order));
            }
        }
        [lines, self.findings()].concat()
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

    fn pace(&self) -> String {
        let records = self.plan.records;
        let rate = match u64::from(self.plan.rate) {
            0 => "no cap on the rate".into(),
            rate if records <= rate => format!("at most {} a second", count(rate)),
            rate => {
                let least = text::age((records / rate) as i64 * 1000);
                format!("at most {} a second, so it takes {least} or more", count(rate))
            }
        };
        let needs_review = self.plan.share_group || matches!(self.plan.proof, DoneWhen::NoPark { blind: true, .. });
        let rest = if needs_review { "wait until you resume the run" } else { "follow only if it gets through" };
        match u64::from(self.plan.canary) {
            0 => format!("{rate}; no canary goes first as a test"),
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
