//! The Consumers view: every group on each of its topics, and the partitions of the one under the cursor.

mod chart;
mod groups;
mod partitions;
mod skip;
mod words;

use self::groups::GroupTable;
use self::partitions::PartitionTable;
use super::RecordView;
use crate::consumers::{Attention, Consumer, LagState, unread};
use crate::kafka::Topic;
use crate::tui::prelude::*;

pub use groups::overview;

#[derive(Default)]
pub struct ConsumersView {
    groups: GroupTable,
    partitions: PartitionTable,
    /// Whether the keys go to the partitions.
    is_in_partitions: bool,
    /// Part of the name of a group, a topic or a pipeline.
    filter: String,
    prompt: Option<Prompt>,
    /// The search for the record to open.
    opening: Option<(Topic, Task<Position>)>,
}

impl ConsumersView {
    fn rows<'a>(&self, scene: &Scene<'a>) -> Vec<&'a Consumer> {
        let (snapshot, wanted) = (scene.snapshot, self.filter.to_lowercase());
        let matches = |consumer: &&Consumer| {
            let mut names = [&consumer.group].into_iter().chain(&consumer.topic).chain(&consumer.pipeline);
            wanted.is_empty() || names.any(|name| name.to_lowercase().contains(&wanted))
        };
        let all = snapshot.consumers.iter().chain(&snapshot.other_consumers).map(AsRef::as_ref);
        self.groups.order.sort(all.filter(matches))
    }

    fn chosen<'a>(&self, scene: &Scene<'a>) -> Option<&'a Consumer> {
        let mut all = scene.snapshot.consumers.iter().chain(&scene.snapshot.other_consumers);
        let key = self.groups.selected()?;
        all.find(|consumer| consumer.group == key.1 && consumer.key() == *key).map(AsRef::as_ref)
    }

    fn enter_partitions(&mut self, consumer: &Consumer) {
        self.groups.select(consumer);
        self.partitions = PartitionTable::new(consumer.lag.state == LagState::Stalled);
        self.is_in_partitions = true;
    }

    fn open_next_record(&mut self, consumer: &Consumer, cx: &mut Cx) {
        let (Some(name), Some(partition)) = (&consumer.topic, self.partitions.chosen(consumer)) else { return };
        let (topic, context, partition) =
            (Topic::on(&consumer.cluster, name), cx.app.context.clone(), partition.clone());
        if partition.committed.is_none() {
            cx.toast("The group has no commit here, so this is the partition's first record");
        }
        let sought = topic.clone();
        let find = move |_: &Job| unread::first_position(context.cluster(&sought.cluster)?, &sought.name, &partition);
        self.opening = Some((topic, cx.app.context.task(find)));
    }

    fn draw_groups(&mut self, area: Rect, buf: &mut Buffer, scene: &Scene, rows: &[&Consumer], notes: Vec<Line>) {
        let theme = scene.theme;
        let title =
            if self.filter.is_empty() { "Consumers".into() } else { format!("Consumers: {}", clean(&self.filter)) };
        let inside = pane(area, buf, theme, &title, !self.is_in_partitions);
        let groups = plural(rows.iter().map(|row| (&row.cluster, &row.group)).unique().count() as u64, "group");
        let listed =
            if scene.snapshot.group_listing.is_some() { format!("{groups} seen") } else { "listing…".into() };
        corner(area, buf, Line::styled(format!("{listed}, {}", self.groups.order.name()), theme.dim));
        let [list, below] = vertical![*=1, ==(notes.len() as u16).min(inside.height / 2)].areas(inside);
        lines(below, buf, notes);
        self.groups.draw(list, buf, scene, rows);
        match &scene.snapshot.group_listing {
            _ if !rows.is_empty() => {}
            _ if !self.filter.is_empty() => {
                notice(list, buf, theme, "No group, topic or pipeline has that in its name.")
            }
            _ if scene.config.clusters.is_empty() => notice(list, buf, theme, "The profile has no cluster."),
            Some(listing) if listing.error.is_none() => notice(list, buf, theme, "No group that this login may see."),
            _ => {}
        }
    }
}

impl View for ConsumersView {
    fn title(&self) -> String {
        "Consumers".into()
    }

    fn draw(&mut self, area: Rect, buf: &mut Buffer, scene: &Scene) {
        let [area, field] = vertical![*=1, ==u16::from(self.prompt.is_some())].areas(area);
        self.prompt.iter().for_each(|prompt| prompt.draw(field, buf, scene.theme, " / "));
        let rows = self.rows(scene);
        let notes = scene.snapshot.group_listing.iter().flat_map(|listing| listing.notes());
        let notes = notes
            .filter(|_| !self.is_in_partitions)
            .map(|note| Line::styled(clean(&note).into_owned(), scene.theme.warn));
        // Where there are no rows, the whole reason has room.
        let notes =
            notes.flat_map(|note| if rows.is_empty() { wrap(&note, area.width - 4) } else { vec![note] }).collect_vec();
        // The pane that has the keys gets the most room.
        let most = if self.is_in_partitions { area.height / 3 } else { area.height * 3 / 5 };
        let needed = u16::try_from(rows.len() + notes.len() + 3).unwrap_or(u16::MAX);
        let height = if rows.is_empty() { area.height } else { needed.min(most.max(4)) };
        let [top, bottom] = vertical![==height, *=1].areas(area);
        self.draw_groups(top, buf, scene, &rows, notes);
        match self.chosen(scene) {
            Some(consumer) => {
                let [partitions, plot] = list_and_detail(bottom, 60, 0);
                self.partitions.draw(partitions, buf, scene, consumer, self.is_in_partitions);
                if !plot.is_empty() {
                    chart::draw(plot, buf, scene, consumer);
                }
            }
            None => self.is_in_partitions = false,
        }
    }

    fn keys(&self, scene: &Scene) -> Vec<Hint> {
        let Some(consumer) = self.chosen(scene) else { return vec![Action::Filter.hint()] };
        if !self.is_in_partitions {
            return vec![
                Action::Open.labelled("partitions"),
                Action::Filter.hint(),
                Action::Sort.hint(),
                Action::Skips.hint(),
            ];
        }
        let unread = self.partitions.chosen(consumer).filter(|partition| partition.lag > Some(0));
        let open = unread.map(|it| {
            Action::Open.labelled(if it.state == LagState::Stalled { "stuck record" } else { "next record" })
        });
        let skip = match self.partitions.chosen(consumer).and_then(|it| skip::unfinished(consumer, it.partition, scene))
        {
            Some(_) => Some(Action::Skip.labelled("finish skip")),
            None => unread.map(|_| Action::Skip.hint()),
        };
        open.into_iter()
            .chain(skip)
            .chain([
                Action::Right.labelled("next group"),
                Action::Sort.hint(),
                Action::Skips.hint(),
                Action::Back.hint(),
            ])
            .collect()
    }

    fn act(&mut self, action: Action, cx: &mut Cx) {
        match (action, self.chosen(cx)) {
            (Action::Open, Some(consumer)) if self.is_in_partitions => return self.open_next_record(consumer, cx),
            (Action::Open, Some(consumer)) => self.enter_partitions(consumer),
            (Action::Skip, Some(consumer)) => {
                self.partitions.chosen(consumer).into_iter().for_each(|it| skip::open(consumer, it.partition, cx))
            }
            (Action::Skips, _) => cx.push(skip::SkipList::default()),
            (Action::Filter, _) => (self.prompt, self.is_in_partitions) = (Some(Prompt::new(&self.filter)), false),
            (Action::Left, _) => self.groups.act(Action::Up),
            (Action::Right, _) => self.groups.act(Action::Down),
            _ if self.is_in_partitions => self.partitions.act(action),
            _ => self.groups.act(action),
        }
        self.opening = None;
    }

    fn back(&mut self, _: &mut Cx) -> bool {
        self.opening = None;
        std::mem::take(&mut self.is_in_partitions) || !std::mem::take(&mut self.filter).is_empty()
    }

    fn tick(&mut self, cx: &mut Cx) -> bool {
        let chosen = self.groups.selected().map(|key| key.1.clone());
        cx.app.consumers.attend(&Attention { in_sight: self.groups.in_sight.clone(), chosen });
        match self.opening.as_ref().and_then(|(topic, task)| Some((topic.clone(), task.poll()?))) {
            Some((topic, Ok(position))) => RecordView::open(topic, position, cx),
            Some((_, Err(error))) => cx.error(format!("{error:#}")),
            None => return self.opening.is_some(),
        }
        self.opening = None;
        true
    }

    fn typing(&self) -> bool {
        self.prompt.is_some()
    }

    fn input(&mut self, event: &Event, _: &mut Cx) {
        let Some(prompt) = &mut self.prompt else { return };
        match prompt.handle(event) {
            Typed::Changed => self.filter = prompt.value().trim().to_owned(),
            Typed::Submit => self.prompt = None,
            Typed::Cancel => (self.prompt, self.filter) = (None, String::new()),
            _ => {}
        }
    }

    /// `subject` is a pipeline or a group. Any other shows the list from its top.
    fn reveal(&mut self, subject: &str, cx: &mut Cx) {
        *self = Self::default();
        let is_named = |it: &&Consumer| !it.is_discovered && it.pipeline.as_deref() == Some(subject);
        let rows = self.rows(cx);
        let stalled = || rows.iter().copied().filter(|it| it.group == subject).max_by_key(|it| it.lag.state);
        if let Some(consumer) = rows.iter().copied().find(is_named).or_else(stalled) {
            self.enter_partitions(consumer);
        }
    }

    fn hide(&mut self) {
        self.opening = None;
    }
}
