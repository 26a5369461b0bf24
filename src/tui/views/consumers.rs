//! Each consumer's rate and lag, down to its partitions.

use crate::consumers::{Consumer, LagState, PartitionLag, TREND};
use crate::tui::prelude::*;

#[derive(Default)]
pub struct ConsumersView {
    /// The pipeline whose partitions are shown.
    pipeline: Option<String>,
    partitions: Table<i32>,
    worst_first: bool,
}

impl ConsumersView {
    /// Opens on a pipeline's consumer, with the partitions in trouble at the top.
    pub fn of(pipeline: &str) -> Self {
        Self { pipeline: Some(pipeline.into()), worst_first: true, ..Self::default() }
    }

    fn chosen(&self, consumers: &[Arc<Consumer>]) -> usize {
        consumers.iter().position(|consumer| Some(&consumer.pipeline) == self.pipeline.as_ref()).unwrap_or(0)
    }

    fn draw_partitions(&mut self, area: Rect, buf: &mut Buffer, scene: &Scene, consumer: &Consumer) {
        let theme = scene.theme;
        let inside = panel(area, buf, theme, clean(&consumer.topic));
        corner(area, buf, Line::styled(if self.worst_first { "worst first" } else { "by partition" }, theme.dim));
        let expired = consumer.lag.loss();
        let notes = consumer.error.iter().chain(&expired).map(|note| Line::styled(clean(note), theme.bad));
        let notes: Vec<_> = notes.flat_map(|note| wrap(&note, inside.width)).collect();
        let [top, list] = vertical![==notes.len().min(4) as u16, *=1].areas(inside);
        lines(top, buf, notes);
        let mut rows = Vec::from_iter(&consumer.lag.partitions);
        if self.worst_first {
            rows.sort_by_key(|row| std::cmp::Reverse((row.state, row.lag)));
        }
        let columns = [
            Column::right("#", 4),
            Column::right("Committed", 15).when_wider(100),
            Column::right("End", 15).when_wider(100),
            Column::right("Lag", 12),
            Column::right("Rate", 8).when_wider(60),
            Column::right("Oldest", 7).when_wider(50),
            Column::fill("State", 1),
        ];
        let offset = |offset: i64| count(offset.max(0) as u64);
        let cells = |row: &&PartitionLag| {
            let figures = [
                row.partition.to_string(),
                or_unknown(row.committed, offset),
                offset(row.end),
                row.lag_text(),
                rate(row.rate),
                consumer.lag.age_text(row.oldest_unread_at),
            ];
            figures.map(Line::raw).into_iter().chain([outlook(theme, row.state, row.outlook())]).collect()
        };
        self.partitions.draw(list, buf, theme, &columns, &rows, |row| row.partition, cells);
    }
}

impl View for ConsumersView {
    fn title(&self) -> String {
        "Consumers".into()
    }

    fn draw(&mut self, area: Rect, buf: &mut Buffer, scene: &Scene) {
        let consumers = &scene.snapshot.consumers;
        let [top, bottom] = vertical![==(consumers.len() as u16 + 3).min(area.height / 2), *=1].areas(area);
        let chosen = consumers.get(self.chosen(consumers));
        groups(panel(top, buf, scene.theme, "Consumers"), buf, scene, chosen.map(AsRef::as_ref));
        if let Some(consumer) = chosen {
            self.draw_partitions(bottom, buf, scene, consumer);
        }
    }

    fn keys(&self, scene: &Scene) -> Vec<Hint> {
        let next = (scene.snapshot.consumers.len() > 1).then(|| Action::Right.labelled("next group"));
        next.into_iter().chain([Action::Sort.hint()]).collect()
    }

    fn act(&mut self, action: Action, cx: &mut Cx) {
        self.partitions.act(action);
        let consumers = &cx.snapshot.consumers;
        self.worst_first ^= action == Action::Sort;
        let step = match action {
            Action::Right => 1,
            Action::Left => consumers.len().saturating_sub(1),
            Action::Sort => 0,
            _ => return,
        };
        let next = consumers.iter().cycle().nth(self.chosen(consumers) + step);
        (self.pipeline, self.partitions) = (next.map(|consumer| consumer.pipeline.clone()), Table::default());
    }
}

/// The inside of its panel on the Overview.
pub fn overview(area: Rect, buf: &mut Buffer, scene: &Scene) {
    groups(area, buf, scene, None);
}

fn groups(area: Rect, buf: &mut Buffer, scene: &Scene, chosen: Option<&Consumer>) {
    let (theme, consumers) = (scene.theme, &scene.snapshot.consumers);
    let has_heading = usize::from(area.height) > consumers.len();
    let title = |title: &'static str| if has_heading { title } else { "" };
    let longest = consumers.iter().map(|consumer| consumer.group.len()).max().unwrap_or(0);
    let columns = [
        Column::left(title("Group"), longest.clamp(5, usize::from(area.width * 2 / 5).max(5)) as u16),
        Column::right(title("Rate"), 7).when_wider(60),
        Column::right(title("Lag"), if area.width > 90 { 15 } else { 11 }),
        Column::right(title("Oldest"), 7).when_wider(90),
        Column::left(title("Lag, last 5m"), TREND as u16).when_wider(150),
        Column::fill(title("State"), 1),
    ];
    let cells = |consumer: &Arc<Consumer>| {
        let lag = &consumer.lag;
        let figure = lag.lag_text();
        let label = span!(theme.dim; if has_heading || figure.len() > 7 { "" } else { "lag " });
        let state = match (&consumer.error, lag.read_at) {
            (None, _) => outlook(theme, lag.state, lag.outlook()),
            (Some(_), Some(at)) => Line::styled(format!("✗ as of {} ago", text::age(scene.now - at)), theme.bad),
            (Some(error), None) => Line::styled(format!("✗ {}", clean(error)), theme.bad),
        };
        let (group, oldest) = (clean(&consumer.group).into_owned(), lag.age_text(lag.oldest_unread_at));
        let trend = Line::styled(spark(&lag.trend, TREND as u16, None), theme.accent);
        vec![group.into(), rate(lag.rate).into(), spans![label, figure], oldest.into(), trend, state]
    };
    let mut table = Table::default();
    table.focused = chosen.is_some();
    chosen.into_iter().for_each(|consumer| table.select(consumer.pipeline.clone()));
    table.draw(area, buf, theme, &columns, consumers, |consumer| consumer.pipeline.clone(), cells);
}

fn rate(rate: Option<f64>) -> String {
    or_unknown(rate, |rate| format!("{}/s", text::compact(rate)))
}

fn outlook(theme: &Theme, state: LagState, words: String) -> Line<'static> {
    let (sign, style) = match state {
        LagState::KeepingUp => ("✓", theme.good),
        LagState::CatchingUp => ("↓", theme.info),
        LagState::Unknown => ("·", theme.dim),
        LagState::FallingBehind => ("↑", theme.warn),
        LagState::NoCommits => ("?", theme.warn),
        LagState::Stalled => ("✗", theme.bad),
    };
    Line::styled(format!("{sign} {words}"), style)
}
