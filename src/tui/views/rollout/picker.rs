//! The list of the pods' metrics, from which the operator picks those to watch for harm.

use crate::rollout::catalog::{MetricCatalog, SignalChoice};
use crate::tui::prelude::*;

pub struct MetricPicker {
    rollout: String,
    /// What was typed to narrow the list.
    words: Prompt,
    table: Table<String>,
    /// The choices, and the catalog that they were made from.
    choices: (Vec<SignalChoice>, Arc<MetricCatalog>),
    /// The names of the choices that are watched.
    watched: HashSet<String>,
}

impl MetricPicker {
    pub fn new(rollout: &str) -> Self {
        let (words, table, choices, watched) = Default::default();
        Self { rollout: rollout.to_owned(), words, table, choices, watched }
    }

    fn toggle(&mut self, cx: &mut Cx) {
        let spec = cx.config.rollouts.iter().find(|spec| spec.name == self.rollout);
        let choice = self.table.pick(&self.choices.0, |choice| choice.name.clone());
        let Some((pods, choice)) = spec.and_then(|spec| cx.app.pods_of(spec)).zip(choice) else { return };
        match pods.toggle(&choice.name, &choice.signal) {
            Ok(true) => cx.toast(format!("Watching {}", clean(&choice.signal.to_string()))),
            Ok(false) => cx.toast(format!("No longer watching {}", clean(&choice.name))),
            Err(error) => return cx.error(error),
        }
        cx.pop();
    }
}

impl View for MetricPicker {
    fn title(&self) -> String {
        "Watch a metric: more counts as worse".into()
    }

    fn dialog(&self, screen: Size) -> Option<Size> {
        Some(Size::new(screen.width.min(110), screen.height.min(24)))
    }

    fn tick(&mut self, cx: &mut Cx) -> bool {
        let Some(pods) = cx.snapshot.rollouts.pods.get(&self.rollout) else { return false };
        if !Arc::ptr_eq(&pods.catalog, &self.choices.1) {
            self.choices = (pods.catalog.choices(), pods.catalog.clone());
            let scraper =
                cx.config.rollouts.iter().find(|spec| spec.name == self.rollout).and_then(|it| cx.app.pods_of(it));
            let is_watched = |choice: &&SignalChoice| scraper.is_some_and(|it| it.watches(&choice.signal).is_some());
            self.watched = self.choices.0.iter().filter(is_watched).map(|choice| choice.name.clone()).collect();
        }
        false
    }

    fn draw(&mut self, area: Rect, buf: &mut Buffer, scene: &Scene) {
        let ([top, list], theme) = (vertical![==1, *=1].areas(area), scene.theme);
        self.words.draw(top, buf, theme, "Find: ");
        let words = self.words.value().to_lowercase();
        let has_words = |choice: &&SignalChoice| {
            let name = choice.name.to_lowercase();
            words.split_whitespace().all(|word| name.contains(word))
        };
        let rows = Vec::from_iter(self.choices.0.iter().filter(has_words));
        let cells = |choice: &&SignalChoice| {
            let mark = if self.watched.contains(&choice.name) { "✓" } else { "" };
            vec![
                Line::styled(mark, theme.good),
                Line::raw(clean(&choice.name).into_owned()),
                Line::styled(choice.what, theme.dim),
            ]
        };
        let columns = [Column::left("", 1), Column::fill("Metric", 1), Column::left("Watched as", 12)];
        self.table.draw(list, buf, theme, &columns, &rows, |choice| choice.name.clone(), cells);
        if rows.is_empty() {
            let why = if self.choices.0.is_empty() {
                "No pod has shown a counter or a histogram yet."
            } else {
                "Nothing matches."
            };
            notice(list, buf, theme, why);
        }
    }

    fn typing(&self) -> bool {
        true
    }

    fn typing_keys(&self) -> &'static [(&'static str, &'static str)] {
        &[("↵", "watch, or stop"), ("↑↓", "move"), ("esc", "close")]
    }

    fn input(&mut self, event: &Event, cx: &mut Cx) {
        match self.words.handle(event) {
            Typed::Submit => self.toggle(cx),
            Typed::Cancel => cx.pop(),
            Typed::Up => _ = self.table.act(Action::Up),
            Typed::Down => _ = self.table.act(Action::Down),
            Typed::Changed => self.table = Table::default(),
            _ => {}
        }
    }
}
