//! A row for each group and topic, in the Consumers view and on the Overview.

use std::cmp::Reverse;

use super::words::{outlook, rate};
use crate::consumers::{Consumer, ConsumerKey};
use crate::tui::prelude::*;

const TREND_CELLS: u16 = 20;

#[derive(Clone, Copy, Default, PartialEq)]
pub enum ConsumerOrder {
    /// The named pipelines' consumers, and then the others by urgency.
    #[default]
    Urgency,
    Lag,
    Name,
}

impl ConsumerOrder {
    pub fn name(self) -> &'static str {
        match self {
            Self::Urgency => "by urgency",
            Self::Lag => "by lag",
            Self::Name => "by name",
        }
    }

    /// Two pipelines can name one consumer, which gets one row.
    pub fn sort<'a>(self, consumers: impl Iterator<Item = &'a Consumer>) -> Vec<&'a Consumer> {
        let mut rows = Vec::from_iter(consumers.unique_by(|it| (&it.cluster, &it.group, &it.topic)));
        match self {
            Self::Urgency => rows.sort_by_cached_key(|row| row.is_discovered.then(|| row.urgency())),
            Self::Lag => rows.sort_by_cached_key(|row| Reverse(row.lag.known_lag())),
            Self::Name => rows.sort_by_key(|row| (&row.group, &row.topic)),
        }
        rows
    }
}

#[derive(Default)]
pub struct GroupTable {
    table: Table<ConsumerKey>,
    pub order: ConsumerOrder,
    /// Until then the cursor keeps to the top, whichever row that is.
    has_moved: bool,
    /// The groups that were last drawn.
    pub in_sight: BTreeSet<String>,
}

impl GroupTable {
    pub fn selected(&self) -> Option<&ConsumerKey> {
        self.table.selected()
    }

    pub fn select(&mut self, consumer: &Consumer) {
        self.table.select(consumer.key());
        self.has_moved = true;
    }

    pub fn act(&mut self, action: Action) {
        self.has_moved |= self.table.act(action);
        if action == Action::Sort {
            self.order = next_after(self.order, &[ConsumerOrder::Urgency, ConsumerOrder::Lag, ConsumerOrder::Name]);
            self.has_moved = false;
        }
    }

    pub fn draw(&mut self, area: Rect, buf: &mut Buffer, scene: &Scene, rows: &[&Consumer]) {
        let has_clusters = scene.config.clusters.len() > 1;
        let topic = |row: &Consumer| match &row.topic {
            Some(topic) if has_clusters => format!("{}/{topic}", row.cluster),
            topic => or_unknown(topic.clone(), |topic| topic),
        };
        let columns = [
            Column::left("Group", name_width(rows.iter().map(|row| row.group.len()), area.width / 4)),
            Column::left("Topic", name_width(rows.iter().map(|row| topic(row).len()), area.width / 6)).when_wider(60),
            Column::right("Members", 7).when_wider(70),
            Column::right("Rebalances", 10).when_wider(135),
            Column::right("Rate", 7).when_wider(100),
            Column::right("Lag", lag_width(rows)),
            Column::right("Oldest", 6).when_wider(110),
            Column::left("Lag, last 5m", TREND_CELLS).when_wider(160),
            Column::fill("State", 1),
        ];
        let cells = |row: &&Consumer| {
            let texts = [
                clean(&row.group).into_owned(),
                clean(&topic(row)).into_owned(),
                or_unknown(row.members, |members| count(members as u64)),
                or_unknown(row.rebalances, count),
                rate(row.lag.rate),
                row.lag.lag_text(),
                row.lag.age_text(row.lag.oldest_unread_at),
            ];
            texts.map(Line::raw).into_iter().chain([trend(row, scene), state(row, scene)]).collect()
        };
        if !self.has_moved {
            rows.first().into_iter().for_each(|top| self.table.select(top.key()));
        }
        self.table.draw(area, buf, scene.theme, &columns, rows, |row| row.key(), cells);
        self.in_sight = rows[self.table.in_sight()].iter().map(|row| row.group.clone()).collect();
    }
}

/// The inside of its panel on the Overview. Of more than fit, it shows the most urgent.
pub fn overview(area: Rect, buf: &mut Buffer, scene: &Scene) {
    let theme = scene.theme;
    let mut rows = ConsumerOrder::Urgency.sort(scene.snapshot.consumers.iter().map(AsRef::as_ref));
    let (all, height) = (rows.len(), usize::from(area.height));
    let has_heading = height > all;
    if all > height && height > 1 {
        rows.truncate(height - 1);
        let more =
            format!("and {} more: press {}", count((all - rows.len()) as u64), scene.keys.name(Action::Consumers));
        lines(Rect { y: area.bottom() - 1, height: 1, ..area }, buf, [Line::styled(more, theme.dim)]);
    }
    let title = |title: &'static str| if has_heading { title } else { "" };
    let is_on_many_topics = |row: &Consumer| rows.iter().filter(|other| other.group == row.group).count() > 1;
    let name = |row: &Consumer| match row.topic.as_ref().filter(|_| is_on_many_topics(row)) {
        Some(topic) => format!("{} on {topic}", row.group),
        None => row.group.clone(),
    };
    let columns = [
        Column::left(
            title("Group"),
            name_width(rows.iter().take(height).map(|row| name(row).len()), area.width * 2 / 5),
        ),
        Column::right(title("Rate"), 7).when_wider(60),
        Column::right(title("Lag"), lag_width(&rows) + if has_heading { 0 } else { 4 }),
        Column::right(title("Oldest"), 7).when_wider(90),
        Column::left(title("Lag, last 5m"), TREND_CELLS).when_wider(120),
        Column::fill(title("State"), 1),
    ];
    let cells = |row: &&Consumer| {
        let figure = row.lag.lag_text();
        let label = span!(theme.dim; if has_heading { "" } else { "lag " });
        let (name, oldest) = (clean(&name(row)).into_owned(), row.lag.age_text(row.lag.oldest_unread_at));
        vec![
            name.into(),
            rate(row.lag.rate).into(),
            spans![label, figure],
            oldest.into(),
            trend(row, scene),
            state(row, scene),
        ]
    };
    Table::plain().draw(area, buf, theme, &columns, &rows, |row| row.key(), cells);
}

fn name_width(lengths: impl Iterator<Item = usize>, most: u16) -> u16 {
    lengths.max().unwrap_or(0).clamp(5, usize::from(most).max(5)) as u16
}

/// Wide enough that the usual ups and downs do not move the columns.
fn lag_width(rows: &[&Consumer]) -> u16 {
    let longest = rows.iter().max_by_key(|row| row.lag.known_lag()).map_or(0, |row| row.lag.lag_text().len());
    (longest as u16 + 1).max(6)
}

fn trend(consumer: &Consumer, scene: &Scene) -> Line<'static> {
    Line::styled(spark(&consumer.lag.trend, TREND_CELLS, None), scene.theme.accent)
}

fn state(consumer: &Consumer, scene: &Scene) -> Line<'static> {
    let theme = scene.theme;
    match (&consumer.error, consumer.lag.read_at) {
        (None, _) => outlook(theme, consumer.lag.state, consumer.has_reader(), consumer.outlook()),
        (Some(_), Some(at)) => Line::styled(format!("✗ as of {} ago", text::age(scene.now - at)), theme.bad),
        (Some(_), None) if consumer.is_denied => Line::styled("✗ denied", theme.bad),
        (Some(error), None) => Line::styled(format!("✗ {}", clean(error)), theme.bad),
    }
}
