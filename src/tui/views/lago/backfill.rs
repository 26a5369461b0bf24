//! The form that says which events a backfill selects. It stays open under the plan, to be corrected.

use crate::pipeline::Pipeline;
use crate::replay::Scope;
use crate::tui::prelude::*;
use crate::tui::views::replays::{PendingPlans, PlanDialog, refusal};
use crate::vendors::lago::is_lago;
use crate::vendors::{BackfillRequest, SourceChoice};

const LABEL: usize = 15;
const ADVICE_ROWS: u16 = 2;
const SOURCES: [(&str, SourceChoice); 3] =
    [("auto", SourceChoice::Auto), ("kafka", SourceChoice::Kafka), ("clickhouse", SourceChoice::Clickhouse)];

/// Each text field's label, what it means when empty, and its advice.
const TEXTS: [(&str, &str, &str); 5] = [
    ("Organization", "required", "The organization's id, which Parks calls the tenant."),
    ("Subscriptions", "all", "External subscription ids, with commas between them."),
    ("Metric codes", "all", "Billable metrics' codes, with commas between them."),
    ("Since", "the first event", "By the event's own time: an age such as 2h, or a time such as 2026-03-05T08:40:00Z."),
    ("Until", "the last event", "Events from this time on are left out. A time without a zone is UTC."),
];

/// The key for a backfill, if any pipeline can have one.
pub fn hint(scene: &Scene) -> Option<Hint> {
    (!pipelines(scene).is_empty()).then(|| Action::Backfill.hint())
}

pub fn open(cx: &mut Cx) {
    cx.go(Tab::Replays);
    cx.push(BackfillForm::new(pipelines(cx)));
}

fn plan(request: BackfillRequest, cx: &mut Cx) {
    let propose =
        move |choices, cx: &Cx| PendingPlans::of(cx.app.backfills.propose(request.clone(), choices), |one| vec![one]);
    cx.push(PlanDialog::new("Backfill plan", cx, Box::new(propose)));
}

/// The pipelines that can have a backfill.
fn pipelines(scene: &Scene) -> Vec<Arc<Pipeline>> {
    scene.pipelines.all().iter().filter(|pipeline| is_lago(pipeline)).cloned().collect()
}

struct Choice {
    label: &'static str,
    advice: &'static str,
    options: Vec<String>,
    chosen: usize,
}

struct BackfillForm {
    pipelines: Vec<Arc<Pipeline>>,
    texts: [Prompt; TEXTS.len()],
    /// The kind, the source and the pipeline.
    choices: [Choice; 3],
    row: usize,
    error: Option<String>,
}

impl BackfillForm {
    fn new(pipelines: Vec<Arc<Pipeline>>) -> Self {
        let choice = |label, advice, options| Choice { label, advice, options, chosen: 0 };
        let kind = "Partial makes the expanded records again, and nothing else. Full processes events that were never enriched.";
        let source = "Auto reads Kafka, unless ClickHouse has more of the events. For a full backfill it reads Kafka if that has any.";
        let names = pipelines.iter().map(|pipeline| clean(&pipeline.name).into()).collect();
        let choices = [
            choice("Kind", kind, vec!["partial".into(), "full".into()]),
            choice("Source", source, SOURCES.map(|(name, _)| name.into()).into()),
            choice("Pipeline", "Whose raw topic the events go to.", names),
        ];
        Self { pipelines, texts: Default::default(), choices, row: 0, error: None }
    }

    fn rows(&self) -> usize {
        TEXTS.len() + self.choices.iter().filter(|choice| choice.options.len() > 1).count()
    }

    /// The request, or the row that is wrong and why.
    fn request(&self, now: Millis) -> Result<BackfillRequest, (usize, &'static str)> {
        let [organization, subscriptions, codes, ..] = self.texts.each_ref().map(|prompt| prompt.value().trim());
        let list =
            |text: &str| text.split(',').map(str::trim).filter(|name| !name.is_empty()).map(String::from).collect();
        let how_to_write = "Give an age such as 2h, or a time such as 2026-03-05T08:40:00Z.";
        let bound = |row: usize| match self.texts[row].value().trim() {
            "" => Ok(None),
            typed => crate::filter::instant(typed, now).map(Some).ok_or((row, how_to_write)),
        };
        let (since, until) = (bound(3)?, bound(4)?);
        if organization.is_empty() {
            return Err((0, "A backfill needs an organization."));
        } else if since.zip(until).is_some_and(|(since, until)| since >= until) {
            return Err((4, "Until must be later than Since."));
        }
        let [kind, source, pipeline] = self.choices.each_ref().map(|choice| choice.chosen);
        let pipeline = self.pipelines.get(pipeline).ok_or((0, "No pipeline of this profile has backfills."))?.id;
        let (subscriptions, codes) = (list(subscriptions), list(codes));
        let scope = Scope { organization: organization.into(), subscriptions, codes, since, until };
        Ok(BackfillRequest { pipeline, scope, partial: kind == 0, source: SOURCES[source].1 })
    }

    fn value(&self, row: usize, theme: &Theme) -> Line<'_> {
        let Some(choice) = row.checked_sub(TEXTS.len()).map(|at| &self.choices[at]) else {
            let typed = self.texts[row].value();
            return if typed.is_empty() { Line::styled(TEXTS[row].1, theme.dim) } else { Line::raw(typed) };
        };
        let option = |(at, name)| match at == choice.chosen {
            true => span!(theme.title; "● {name}  "),
            false => span!(theme.dim; "○ {name}  "),
        };
        choice.options.iter().enumerate().map(option).collect()
    }

    fn label_and_advice(&self, row: usize) -> (&'static str, &'static str) {
        let choice = || &self.choices[row - TEXTS.len()];
        TEXTS.get(row).map_or_else(|| (choice().label, choice().advice), |(label, _, advice)| (*label, *advice))
    }
}

impl View for BackfillForm {
    fn title(&self) -> String {
        "Backfill".into()
    }

    fn dialog(&self, _: Size) -> Option<Size> {
        Some(Size::new(68, self.rows() as u16 + ADVICE_ROWS + 1))
    }

    fn draw(&mut self, area: Rect, buf: &mut Buffer, scene: &Scene) {
        let theme = scene.theme;
        let [fields, _, advice] = vertical![*=1, ==1, ==ADVICE_ROWS].areas(area);
        let first = (self.row + 1).saturating_sub(fields.height.into());
        for (row, area) in (first..self.rows()).zip(fields.rows()) {
            let (label, is_current) = (self.label_and_advice(row).0, row == self.row);
            let label = format!("{} {label:<LABEL$}", if is_current { "▸" } else { " " });
            match self.texts.get(row) {
                Some(prompt) if is_current => prompt.draw(area, buf, theme, &label),
                _ => {
                    let label = Line::from(span!(if is_current { theme.key } else { theme.text }; label));
                    let [head, value] = horizontal![==label.width() as u16, *=1].areas(area);
                    lines(head, buf, [label]);
                    lines(value, buf, [self.value(row, theme)]);
                }
            }
        }
        let hint = Line::styled(self.label_and_advice(self.row).1, theme.dim);
        lines(advice, buf, wrap(&self.error.as_ref().map_or(hint, |why| refusal(why, theme)), advice.width));
    }

    fn typing_keys(&self) -> &'static [(&'static str, &'static str)] {
        &[("↵", "plan"), ("tab", "next field"), ("← →", "choose"), ("esc", "cancel")]
    }

    fn typing(&self) -> bool {
        true
    }

    fn input(&mut self, event: &Event, cx: &mut Cx) {
        self.error = None;
        let (rows, code) = (self.rows(), event.as_key_press_event().map(|key| key.code));
        match self.texts.get_mut(self.row).unwrap_or(&mut Prompt::default()).handle(event) {
            Typed::Cancel => cx.pop(),
            Typed::Tab | Typed::Down => self.row = (self.row + 1) % rows,
            Typed::BackTab | Typed::Up => self.row = (self.row + rows - 1) % rows,
            // An age counts back from the real time, which a frozen screen does not show.
            Typed::Submit => match self.request(now()) {
                Ok(request) => plan(request, cx),
                Err((row, why)) => (self.row, self.error) = (row, Some(why.into())),
            },
            _ => {
                let Some(choice) = self.row.checked_sub(TEXTS.len()).map(|at| &mut self.choices[at]) else { return };
                let step = match code {
                    Some(KeyCode::Right | KeyCode::Char(' ')) => 1,
                    Some(KeyCode::Left) => choice.options.len() - 1,
                    _ => 0,
                };
                choice.chosen = (choice.chosen + step) % choice.options.len();
            }
        }
    }
}
