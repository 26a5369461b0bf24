//! One group on one topic: its members and rebalances, and each partition's owner and commit.

use std::cmp::Reverse;

use super::skip;
use super::words::{outlook, rate};
use crate::consumers::{Consumer, LagState, PartitionLag};
use crate::tui::prelude::*;

/// Figures that are older than this show their age.
const FRESH: Millis = 5000;

#[derive(Default)]
pub struct PartitionTable {
    table: Table<i32>,
    worst_first: bool,
}

impl PartitionTable {
    pub fn new(worst_first: bool) -> Self {
        Self { table: Table::default(), worst_first }
    }

    pub fn chosen<'a>(&self, consumer: &'a Consumer) -> Option<&'a PartitionLag> {
        self.table.pick(&consumer.lag.partitions, |row| row.partition)
    }

    pub fn act(&mut self, action: Action) {
        self.table.act(action);
        if action == Action::Sort {
            *self = Self::new(!self.worst_first);
        }
    }

    pub fn draw(&mut self, area: Rect, buf: &mut Buffer, scene: &Scene, consumer: &Consumer, is_focused: bool) {
        let (theme, lag) = (scene.theme, &consumer.lag);
        let topic = consumer.topic.as_ref().map(|topic| format!(" on {topic}")).unwrap_or_default();
        let age = lag.read_at.map(|at| scene.now - at).filter(|age| *age > FRESH);
        let age = age.map(|age| format!("as of {} ago, ", text::age(age))).unwrap_or_default();
        let beside = age + if self.worst_first { "worst first" } else { "by partition" };
        // A long title would hide the figures' age.
        let (title, room) =
            (format!("{}{topic}", consumer.group), usize::from(area.width).saturating_sub(beside.len() + 12));
        let inside = pane(area, buf, theme, &text::shorten(&clean(&title), room.max(10)), is_focused);
        corner(area, buf, Line::styled(beside, theme.dim));
        let notes =
            Vec::from_iter(self.notes(consumer, scene, is_focused).iter().flat_map(|note| wrap(note, inside.width)));
        let room = if lag.partitions.is_empty() { inside.height } else { inside.height.saturating_sub(2).min(5) };
        let [top, list] = vertical![==(notes.len() as u16).min(room), *=1].areas(inside);
        lines(top, buf, notes);
        let mut rows = Vec::from_iter(&lag.partitions);
        if self.worst_first {
            rows.sort_by_key(|row| Reverse((row.state, row.lag)));
        }
        let longest_owner = rows.iter().map(|row| row.owner().len()).max().unwrap_or(0);
        let columns = [
            Column::right("#", 4),
            Column::right("Committed", 14).when_wider(70),
            Column::right("End", 14).when_wider(112),
            Column::right("Lag", if list.width > 90 { 12 } else { 9 }),
            Column::right("Rate", 7).when_wider(110),
            Column::right("Oldest", 6).when_wider(90),
            Column::left("Owner", longest_owner.clamp(5, usize::from(list.width / 5).max(5)) as u16).when_wider(55),
            Column::fill("State", 1),
        ];
        let (offset, has_reader) = (|offset: i64| count(offset.max(0) as u64), consumer.has_reader());
        let cells = |row: &&PartitionLag| {
            let figures = [
                row.partition.to_string(),
                or_unknown(row.committed, offset),
                offset(row.end),
                row.lag_text(),
                rate(row.rate),
                lag.age_text(row.oldest_unread_at),
                clean(&row.owner()).into_owned(),
            ];
            let words = consumer.partition_outlook(row);
            figures.map(Line::raw).into_iter().chain([outlook(theme, row.state, has_reader, words)]).collect()
        };
        self.table.focused = is_focused;
        if !is_focused {
            self.table.act(Action::Top);
        }
        if !rows.is_empty() {
            self.table.draw(list, buf, theme, &columns, &rows, |row| row.partition, cells);
        }
    }

    fn notes(&self, consumer: &Consumer, scene: &Scene, is_focused: bool) -> Vec<Line<'static>> {
        let note = |text: &str, style| Line::styled(clean(text).into_owned(), style);
        let theme = scene.theme;
        let faults = consumer.error.clone().into_iter().chain(consumer.lag.loss());
        let mut notes = Vec::from_iter(faults.map(|fault| note(&fault, theme.bad)));
        for skip in scene.snapshot.unfinished_skips.iter().filter(|it| skip::is_of(it, consumer)) {
            let key = scene.keys.name(Action::Skip);
            let remedy = if skip.is_abandoned(scene.now) {
                format!(". {key} on that partition finishes it")
            } else {
                String::new()
            };
            notes.push(note(&format!("{}, {}{remedy}", skip.by, skip.what()), theme.warn));
        }
        notes.push(note(&consumer.describe_group(scene.now), theme.text));
        if consumer.topic.is_none() && consumer.error.is_none() {
            notes.push(note("It has no commit or partition on a topic that this login may see.", theme.dim));
        }
        let is_beside_the_profile = scene.snapshot.other_consumers.iter().any(|other| std::ptr::eq(&**other, consumer));
        if is_beside_the_profile && consumer.lag.state == LagState::Stalled {
            notes.push(note(
                "It is no pipeline's group, so it raises no alert. [discovery] in the profile covers it.",
                theme.warn,
            ));
        }
        // The column has no room for a long name.
        if is_focused && let Some(row) = self.chosen(consumer).filter(|row| row.member.is_some()) {
            notes.push(note(&format!("Partition {} is assigned to {}", row.partition, row.owner()), theme.dim));
        }
        notes
    }
}
