//! Alerts: the line that every view shows, the list, and the way from each alert to its evidence.

use super::rollout::Section;
use crate::alerts::rules::PODS;
use crate::alerts::{Alert, Finding, Rule, Severity};
use crate::tui::prelude::*;

fn label(theme: &Theme, alert: &Alert) -> Span<'static> {
    let (sign, style) = match alert.severity {
        _ if alert.acknowledged => ("✓", theme.dim),
        _ if alert.clearing => ("·", theme.dim),
        Severity::Critical => ("▲", theme.bad.bold()),
        Severity::Warning => ("△", theme.warn.bold()),
        Severity::Notice => ("•", theme.info),
    };
    span!(style; "{sign} {}", alert.finding.rule.label())
}

/// The alert on the line: the most pressing that nobody has acknowledged.
fn foremost<'a>(scene: &Scene<'a>) -> Option<&'a Alert> {
    scene.snapshot.alerts.list.first().filter(|alert| !alert.acknowledged)
}

/// The second row of the screen. It never says that all is well, since a rule without data finds nothing either.
pub fn line(area: Rect, buf: &mut Buffer, scene: &Scene) {
    let (theme, alerts) = (scene.theme, &scene.snapshot.alerts);
    let hint = |words: &str, action| {
        spans![span!(theme.dim; "{words} ("), span!(theme.key; scene.keys.name(action)), span!(theme.dim; ")")]
    };
    let all = (alerts.list.len() + alerts.unlisted) as u64;
    match foremost(scene) {
        Some(alert) => {
            let mut hints = hint("why", Action::Evidence);
            if all > 1 {
                // On a small screen the alert needs the room.
                let more = if area.width < 100 { format!("{} more", all - 1) } else { plural(all - 1, "more alert") };
                hints.extend(hint(&format!("  {more}"), Action::Alerts));
            }
            split_line(area, buf, spans![label(theme, alert), " ", clean(&alert.finding.summary)], hints);
        }
        None if all > 0 => {
            let words = Line::styled(format!("✓ {} acknowledged", plural(all, "alert")), theme.dim);
            split_line(area, buf, words, hint("list", Action::Alerts));
        }
        None => {}
    }
}

/// Opens the evidence for the alert on the line.
pub fn show_foremost(cx: &mut Cx) {
    match foremost(cx) {
        Some(alert) => show(&alert.finding, cx),
        None => cx.toast("No alert is waiting"),
    }
}

fn show(finding: &Finding, cx: &mut Cx) {
    let subject = finding.subject.as_str();
    match finding.rule {
        Rule::Mismatch => cx.reveal(Tab::Rollout, Section::Mismatches.name()),
        Rule::ShareFalling => cx.reveal(Tab::Rollout, Section::Senders.of(subject)),
        Rule::UnparkedErrors | Rule::ParkWrites => cx.reveal(Tab::Rollout, Section::Impact.name()),
        Rule::Regression => cx.reveal(Tab::Rollout, Section::Impact.of(subject)),
        Rule::NewReason => {
            cx.reveal(Tab::Parks, super::parks::subject(finding.pipeline.as_deref().unwrap_or_default(), subject));
        }
        Rule::ParkSurge | Rule::ParksExpiring => cx.reveal(Tab::Parks, subject),
        Rule::Loop | Rule::BulkTagging => cx.reveal(Tab::Loops, subject),
        Rule::SkipStopped => cx.reveal(Tab::Consumers, subject),
        Rule::WrongTopic | Rule::RunStopped => cx.reveal(Tab::Replays, subject),
        Rule::Stalled => cx.reveal(Tab::Consumers, subject),
        Rule::StaleSource if subject == PODS => cx.reveal(Tab::Rollout, Section::Pods.name()),
        Rule::StaleSource => {
            cx.go(Tab::Overview);
            cx.push(super::SourcesView::default());
        }
    }
}

#[derive(Default)]
pub struct AlertsView {
    table: Table<u64>,
}

impl AlertsView {
    fn chosen<'a>(&self, scene: &Scene<'a>) -> Option<&'a Alert> {
        self.table.pick(&scene.snapshot.alerts.list, |alert| alert.id)
    }
}

impl View for AlertsView {
    fn title(&self) -> String {
        "Alerts".into()
    }

    fn draw(&mut self, area: Rect, buf: &mut Buffer, scene: &Scene) {
        let (theme, alerts) = (scene.theme, &scene.snapshot.alerts);
        if alerts.list.is_empty() {
            return notice(panel(area, buf, theme, "Alerts"), buf, theme, "No rule has raised an alert.");
        }
        let [list, detail] = vertical![*=1, ==(area.height / 3).min(6)].areas(area);
        let inside = panel(list, buf, theme, "Alerts");
        if alerts.unlisted > 0 {
            corner(list, buf, Line::styled(format!("{} more are not listed", alerts.unlisted), theme.warn));
        }
        let columns = [Column::left("Alert", 13), Column::right("For", 6), Column::fill("What", 1)];
        let cells = |alert: &Alert| {
            let style = if alert.acknowledged || alert.clearing { theme.dim } else { theme.text };
            let summary = Line::styled(clean(&alert.finding.summary).into_owned(), style);
            vec![label(theme, alert).into(), text::age(scene.now - alert.since).into(), summary]
        };
        self.table.draw(inside, buf, theme, &columns, &alerts.list, |alert| alert.id, cells);
        if let Some(alert) = self.chosen(scene) {
            let states = [(alert.acknowledged, ", acknowledged"), (alert.clearing, ", clearing")];
            let states: String = states.iter().filter(|(is, _)| *is).map(|(_, word)| *word).collect();
            let inside = panel(detail, buf, theme, format!("Since {}{states}", text::clock(alert.since)));
            lines(inside, buf, wrap(&Line::raw(clean(&alert.finding.summary)), inside.width));
        }
    }

    fn keys(&self, scene: &Scene) -> Vec<Hint> {
        let Some(alert) = self.chosen(scene) else { return Vec::new() };
        let acknowledge = Action::Acknowledge.labelled(if alert.acknowledged { "raise again" } else { "acknowledge" });
        vec![Action::Open.labelled("evidence"), acknowledge, Action::Copy.hint()]
    }

    fn act(&mut self, action: Action, cx: &mut Cx) {
        match (action, self.chosen(cx)) {
            (Action::Open, Some(alert)) => {
                cx.pop();
                show(&alert.finding, cx);
            }
            (Action::Acknowledge, Some(alert)) => cx.app.acknowledge(alert.id, !alert.acknowledged),
            (Action::Copy, Some(alert)) => cx.copy(clean(&alert.finding.summary)),
            _ => drop(self.table.act(action)),
        }
    }
}
