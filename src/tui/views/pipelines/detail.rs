//! What is known of the row under the cursor: in a panel with the table, and in full on a screen of its own.

use crate::app::{GUESS_MARK, PipelineRow, PipelineSort, PipelinesReport};
use crate::parks::Selection;
use crate::tui::prelude::*;
use crate::tui::views::parks::{draw_head, reason_lines};

const LABEL: usize = 11;
/// The rows that a chart and a few causes need under the facts.
const CHART_AND_CAUSES: u16 = 14;

/// What the view says while it has no rows.
pub fn why_empty(scene: &Scene) -> String {
    let Some(discovery) = &scene.snapshot.discovery else { return "The profile has no pipeline.".into() };
    let none = (!scene.snapshot.is_discovering()).then(|| "No dead-letter topic was found.".to_owned());
    let said = none.into_iter().chain([discovery.headline()]).chain(discovery.caveats()).chain(discovery.remarks());
    said.map(|sentence| clean(&sentence).into_owned()).join("\n")
}

pub fn draw(area: Rect, buf: &mut Buffer, scene: &Scene, report: &PipelinesReport, row: Option<&PipelineRow>) {
    let inner = panel(area, buf, scene.theme, title(row));
    let [inner, right] =
        if is_wide(area) { horizontal![*=1, *=1].spacing(3).areas(inner) } else { [inner, Rect::ZERO] };
    let text = Vec::from_iter(facts(report, row, scene).iter().flat_map(|line| wrap(line, inner.width)));
    let note = match text.len().saturating_sub(inner.height.into()) {
        0 => row.map_or(&report.total, |row| &row.figures).headline(),
        hidden => format!("{} more ({})", plural(hidden as u64, "line"), scene.keys.name(Action::Details)),
    };
    corner(area, buf, Line::styled(note, scene.theme.dim));
    let [facts, rest] = vertical![==text.len() as u16 + 1, *=1].areas(inner);
    lines(facts, buf, text);
    let [chart, causes] = match rest.height {
        _ if !right.is_empty() => [rest, right],
        height @ CHART_AND_CAUSES.. => vertical![==(height / 2).min(14), *=1].spacing(1).areas(rest),
        _ => [rest, Rect::ZERO],
    };
    let shown = row.map_or(&report.rows[..], std::slice::from_ref);
    let is_shown = |name: &str| shown.iter().any(|row| row.pipeline.name == name);
    if chart.height >= Chart::LEAST_HEIGHT {
        let chart = Rect { height: chart.height.min(20), ..chart };
        draw_head(chart, buf, scene, row.map_or(&report.total, |row| &row.figures), is_shown);
    }
    lines(causes, buf, reason_lines(scene, causes, is_shown));
}

fn title(row: Option<&PipelineRow>) -> String {
    row.map_or("Total".into(), |row| clean(&row.pipeline.name).into_owned())
}

fn facts(report: &PipelinesReport, row: Option<&PipelineRow>, scene: &Scene) -> Vec<Line<'static>> {
    let (theme, figures) = (scene.theme, row.map_or(&report.total, |row| &row.figures));
    let fact = |label: &str, style: Style, text: &str| field(theme, label, LABEL, span!(style; clean(text)));
    let cause = figures.top_cause.as_ref().map(|(reason, parks)| format!("{} × {reason}", count(*parks)));
    let cause = cause.map(|cause| fact("top cause", Style::new(), &cause));
    let expires = figures.expires.map(|at| {
        let when = format!("{}: the first may go at {}", figures.expiry_text(scene.now), text::time(at));
        fact("expires", Style::new(), &when)
    });
    let mut facts = Vec::new();
    let Some(row) = row else {
        if let Some(discovery) = report.discovery {
            facts.push(fact("discovery", Style::new(), &discovery.headline()));
            facts.extend(discovery.caveats().iter().map(|caveat| fact("", theme.warn, caveat)));
            facts.extend(discovery.remarks().iter().map(|remark| fact("", theme.dim, remark)));
        }
        if report.rows.iter().any(|row| !row.guess_mark().is_empty()) {
            facts.push(fact(
                "",
                theme.dim,
                &format!("{GUESS_MARK} marks guessed settings. Select the row to see them."),
            ));
        }
        facts.extend(report.problems().iter().map(|problem| fact("", theme.bad, problem)));
        facts.extend(cause.into_iter().chain(expires));
        return facts;
    };
    let pipeline = row.pipeline;
    let list = |names: Vec<&str>| if names.is_empty() { text::UNKNOWN.into() } else { names.join(", ") };
    let (origins, groups) = (list(pipeline.origins()), list(pipeline.groups()));
    let cluster = if scene.config.clusters.len() > 1 { format!(" on {}", pipeline.dlq_cluster) } else { String::new() };
    facts.push(fact("topic", Style::new(), &format!("{}{cluster}, preset {}", pipeline.dlq_topic, pipeline.preset)));
    facts.push(fact("origin", Style::new(), &format!("{origins}, consumer group {groups}")));
    facts.extend(row.problems().iter().map(|problem| fact("not ready", theme.bad, problem)));
    facts.extend(pipeline.guesses().iter().map(|guess| fact("guessed", theme.warn, guess)));
    facts.extend(cause.into_iter().chain(expires));
    let unlisted = row.parks.map(|parks| parks.summary.unlisted).filter(|parks| *parks > 0);
    let unlisted = unlisted.map(|parks| format!("{} past the limit are only counted", plural(parks, "park")));
    facts.extend(unlisted.map(|note| fact("unlisted", theme.warn, &note)));
    facts
}

pub struct PipelineDetails {
    /// Of one pipeline, or of those in the total.
    selection: Selection,
    pager: Pager,
}

impl PipelineDetails {
    pub fn of(selection: Selection) -> Self {
        Self { selection, pager: Pager::default() }
    }
}

impl View for PipelineDetails {
    fn title(&self) -> String {
        "Pipeline details".into()
    }

    fn draw(&mut self, area: Rect, buf: &mut Buffer, scene: &Scene) {
        let all = scene.pipelines.all();
        let report = PipelinesReport::new(
            all.iter().filter(|it| self.selection.covers(it.id)),
            scene.snapshot,
            scene.config,
            PipelineSort::default(),
        );
        let row = report.rows.iter().find(|row| Some(row.pipeline.id) == self.selection.pipeline);
        let inner = panel(area, buf, scene.theme, title(row));
        corner(area, buf, Line::styled(row.map_or(&report.total, |row| &row.figures).headline(), scene.theme.dim));
        self.pager.draw(inner, buf, scene.theme, &facts(&report, row, scene));
    }

    fn act(&mut self, action: Action, _: &mut Cx) {
        self.pager.act(action);
    }
}
