//! What is asked for about the run in sight: its audit trail, and what a backfill leaves to clean up.

use super::figures::{self, LABEL};
use crate::record::text::{count, plural};
use crate::replay::{Audit, RunSummary};
use crate::runtime::Task;
use crate::tui::prelude::*;
use crate::vendors::Cleanup;

#[derive(Default)]
pub struct RunDetails {
    /// The run as it was when its audit was last asked for.
    asked: Option<RunSummary>,
    audit: Option<Audit>,
    auditing: Option<Task<Audit>>,
    cleanup: Option<Result<Cleanup, String>>,
    counting: Option<Task<Option<Cleanup>>>,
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
        if let Some(cleanup) = self.counting.as_ref().and_then(Task::poll) {
            (self.cleanup, self.counting) = (cleanup.map_err(|error| format!("{error:#}")).transpose(), None);
        }
        if self.auditing.is_none() && self.asked.as_ref() != Some(run) {
            if run.backfill && run.over && run.sent > 0 && self.asked.as_ref().is_none_or(|asked| !asked.over) {
                self.counting = Some(cx.app.replays.cleanup(&run.id));
            }
            (self.auditing, self.asked) = (Some(cx.app.replays.audit(&run.id)), Some(run.clone()));
        }
        self.auditing.is_some() && self.audit.is_none()
    }

    fn audit(&self, run: &RunSummary) -> Option<&Audit> {
        self.audit.as_ref().filter(|audit| audit.summary.id == run.id)
    }

    /// Copies the run as text for an incident report.
    pub fn copy(&self, run: &RunSummary, cx: &mut Cx) {
        let Some(audit) = self.audit(run) else { return };
        let cleanup = self.cleanup.iter().flatten().map(Cleanup::text);
        cx.copy([audit.text()].into_iter().chain(cleanup).collect::<Vec<_>>().join("\n\n"));
    }

    /// What the run needs now, then what it is.
    pub fn story(&self, run: &RunSummary, scene: &Scene) -> Vec<Line<'static>> {
        let theme = scene.theme;
        let mut story = figures::news(run, scene);
        let audit = self.audit(run);
        story.extend(audit.iter().flat_map(|audit| &audit.explanations).map(|it| {
            let state =
                span!(figures::record_style(it.state, run.ends_as_consumed, theme); "{} {}", count(it.count), it.state.label());
            spans![span!(theme.dim; "•  "), state, span!(": {}", clean(&it.why))]
        }));
        let cleanup = self.cleanup.as_ref().filter(|_| audit.is_some()).map(|cleanup| match cleanup {
            Ok(cleanup) => cleanup.text(),
            Err(error) => format!("The duplicate rows cannot be counted now: {error}"),
        });
        let notes = scene.snapshot.replays.hold(&run.id).into_iter().flat_map(|hold| hold.notes.iter().rev());
        for note in cleanup.iter().chain(notes) {
            let sign = |at| span!(theme.info; if at == 0 { "•  " } else { "   " });
            story.extend(note.lines().enumerate().map(|(at, line)| spans![sign(at), clean(line).into_owned()]));
        }
        if !story.is_empty() {
            story.push(Line::default());
        }
        let facts = facts(run, audit, scene).into_iter().filter(|(_, value)| !value.is_empty());
        story.extend(facts.map(|(label, value)| field(theme, label, LABEL, clean(&value).into_owned())));
        story
    }

    /// Who did what, oldest first.
    pub fn trail(&self, run: &RunSummary, theme: &Theme) -> Vec<Line<'static>> {
        let steps = self.audit(run).into_iter().flat_map(|audit| &audit.trail).map(|line| &line.step);
        let line = |step: &crate::replay::TrailStep| {
            let (who, detail) = (step.by.to_string(), clean(&step.detail));
            let text = spans![
                span!(theme.title; "{:<9}", step.action),
                span!(theme.info; "{}", clean(&who)),
                span!("  {detail}")
            ];
            field(theme, &text::clock(step.at), LABEL, text)
        };
        steps.map(line).collect()
    }
}

fn facts(run: &RunSummary, audit: Option<&Audit>, scene: &Scene) -> [(&'static str, String); 8] {
    let is_ours = scene.snapshot.replays.hold(&run.id).is_some_and(|hold| hold.ending.is_none());
    let holder = run.holder.as_ref().map(|who| match is_ours && who.pid == std::process::id() {
        true => "this process".into(),
        false => format!("{who}, process {}", who.pid),
    });
    let planned = format!("{} by {}, {}", plural(run.planned, "record"), run.by, text::time(run.planned_at));
    let cap = if run.rate == 0 { "none".into() } else { format!("{} a second", count(run.rate.into())) };
    [
        ("Selection", run.selection.clone()),
        ("Target", format!("{} on {}", run.targets.join(", "), run.cluster)),
        ("Planned", planned),
        ("Note", run.note.clone()),
        ("Included", audit.map(|audit| audit.included.join(", ")).unwrap_or_default()),
        ("Doubled", audit.map(|audit| audit.doubled_origins.join(", ")).unwrap_or_default()),
        ("Held by", holder.unwrap_or_default()),
        ("Rate cap", if run.over { String::new() } else { cap }),
    ]
}
