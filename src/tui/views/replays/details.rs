//! The details of the run on screen, which are not in the snapshot and must be asked for.

use super::figures::{self, LABEL};
use crate::edit::EditSpec;
use crate::replay::{Audit, RunSummary, TrailStep};
use crate::runtime::Report;
use crate::tui::prelude::*;
use crate::tui::views::CleanupNote;

#[derive(Default)]
pub struct RunDetails {
    /// The run as it was when its audit was last asked for.
    asked: Option<RunSummary>,
    audit: Option<Audit>,
    auditing: Option<Task<Audit>>,
    cleanup: CleanupNote,
}

impl RunDetails {
    /// Keeps up with `run`, and says whether its first audit is still awaited.
    pub fn follow(&mut self, run: &RunSummary, cx: &Cx) -> bool {
        if self.asked.as_ref().is_some_and(|asked| asked.id != run.id) {
            *self = Self::default();
        }
        if let Some(audit) = self.auditing.as_ref().and_then(Task::poll) {
            (self.audit, self.auditing) = (audit.ok(), None);
        }
        self.cleanup.follow(run, cx);
        if self.auditing.is_none() && self.asked.as_ref() != Some(run) {
            (self.auditing, self.asked) = (Some(cx.app.replays.audit(&run.id)), Some(run.clone()));
        }
        self.auditing.is_some() && self.audit.is_none()
    }

    fn audit(&self, run: &RunSummary) -> Option<&Audit> {
        self.audit.as_ref().filter(|audit| audit.summary.id == run.id)
    }

    /// Copies the run as text for an incident report.
    pub fn copy(&self, run: &RunSummary, cx: &mut Cx) {
        let advice = self.cleanup.advice().map(|advice| format!("\n\n{advice}")).unwrap_or_default();
        cx.follow(cx.app.replays.audit(&run.id), move |audit, cx| cx.copy(audit.text() + &advice));
    }

    /// What the run is waiting for and what went wrong, then its plan.
    pub fn description(&self, run: &RunSummary, scene: &Scene) -> Vec<Line<'static>> {
        let theme = scene.theme;
        let mut description = figures::notices(run, scene);
        let audit = self.audit(run);
        description.extend(audit.iter().flat_map(|audit| &audit.explanations).map(|it| {
            let style = figures::record_style(it.state, run.ends_as_consumed, theme);
            let records = span!(style; "{} {}", count(it.count), it.state.label());
            spans![span!(theme.dim; "•  "), records, span!(": {}", clean(&it.why))]
        }));
        let notes = scene.snapshot.replays.hold(&run.id).into_iter().flat_map(|hold| hold.remarks());
        for note in self.cleanup.text().filter(|_| audit.is_some()).into_iter().chain(notes) {
            let sign = |at| span!(theme.info; if at == 0 { "•  " } else { "   " });
            description.extend(note.lines().enumerate().map(|(at, line)| spans![sign(at), clean(line).into_owned()]));
        }
        if !description.is_empty() {
            description.push(Line::default());
        }
        let facts = facts(run, audit, scene).into_iter().filter(|(_, value)| !value.is_empty());
        description.extend(facts.map(|(label, value)| field(theme, label, LABEL, clean(&value).into_owned())));
        description
    }

    /// Who did what, oldest first.
    pub fn trail(&self, run: &RunSummary, theme: &Theme) -> Vec<Line<'static>> {
        let steps = self.audit(run).into_iter().flat_map(|audit| &audit.trail).map(|line| &line.step);
        let line = |step: &TrailStep| {
            let (action, who) = (span!(theme.title; "{:<9}", step.action), clean(&step.by.to_string()).into_owned());
            let text = spans![action, span!(theme.info; who), span!("  {}", clean(&step.detail))];
            field(theme, &text::clock(step.at), LABEL, text)
        };
        steps.map(line).collect()
    }
}

fn facts(run: &RunSummary, audit: Option<&Audit>, scene: &Scene) -> [(&'static str, String); 11] {
    let is_ours =
        figures::is_held_here(run, scene) && run.holder.as_ref().is_some_and(|who| who.pid == std::process::id());
    let holder = if is_ours { Some("this process".into()) } else { run.holder_process() };
    let planned = format!("{} by {}, {}", plural(run.planned, "record"), run.by, text::time(run.planned_at));
    let cap = if run.rate == 0 { "none".into() } else { format!("{} a second", count(run.rate.into())) };
    [
        ("From", if run.backfill { String::new() } else { run.dlq_topic.clone() }),
        ("To", run.target()),
        ("Consumer", run.settled_by.clone().unwrap_or_default()),
        ("Selection", run.selection.clone()),
        ("Edit", run.edit.as_ref().map(EditSpec::describe).unwrap_or_default()),
        ("Planned", planned),
        ("Note", run.note.clone()),
        ("Included", audit.map(|audit| audit.included.join(", ")).unwrap_or_default()),
        ("Doubled", audit.map(|audit| audit.doubled_origins.join(", ")).unwrap_or_default()),
        ("Run by", holder.unwrap_or_default()),
        ("Rate cap", if run.over { String::new() } else { cap }),
    ]
}
