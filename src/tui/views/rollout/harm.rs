//! Whether the deploy hurt, signal by signal.

use crate::rollout::Rollout;
use crate::rollout::deploy::{ChangeResult, DeployReport, SignalChange};
use crate::tui::prelude::*;

fn look(theme: &Theme, result: ChangeResult) -> (&'static str, Style) {
    match result {
        ChangeResult::Worse => ("✗", theme.bad),
        ChangeResult::TooLittleData => ("?", theme.info),
        ChangeResult::Better | ChangeResult::NoChange => ("✓", theme.good),
    }
}

pub fn headline(theme: &Theme, report: &DeployReport) -> Line<'static> {
    let style = if report.deploy.is_some() { look(theme, report.result()).1 } else { theme.dim };
    Line::styled(clean(&report.headline()).into_owned(), style.bold())
}

pub fn lines(scene: &Scene, rollout: &Rollout) -> Vec<Line<'static>> {
    let theme = scene.theme;
    let Some(report) = rollout.deploy else {
        return vec![Line::styled("To judge a deploy, give the pods' metrics or --deployed-at.", theme.dim)];
    };
    let setting = report.setting().into_iter().map(|sentence| Line::styled(sentence, theme.dim));
    let advice = (report.signals.is_empty() && rollout.pods.is_some()).then(|| {
        Line::styled(format!("{} lists the pods' metrics, to watch one.", scene.keys.name(Action::Metrics)), theme.dim)
    });
    let first = report.signals.is_empty().then(|| headline(theme, report));
    first.into_iter().chain(report.signals.iter().map(|row| signal(theme, row))).chain(setting).chain(advice).collect()
}

fn signal(theme: &Theme, row: &SignalChange) -> Line<'static> {
    let (sign, style) = look(theme, row.result);
    let title = if row.result == ChangeResult::Worse || row.is_new { theme.text.bold() } else { theme.text };
    let mut line =
        spans![span!(style; "{sign} {:<15}  ", row.result.to_string()), span!(title; clean(&row.title()).into_owned())];
    line.extend(row.new.iter().flat_map(|_| {
        [span!("  {}", row.levels()), span!(style; row.low.map(|_| format!("  {}", row.size())).unwrap_or_default())]
    }));
    line.extend(row.note.iter().map(|note| span!(theme.dim; "  {}", clean(note))));
    line
}
