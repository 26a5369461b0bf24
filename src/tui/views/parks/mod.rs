//! The Parks view: the dead letters in groups, down to the parks of one group.

mod browser;
mod detail;
mod excerpts;
mod export;
mod list;
mod overview;

use self::browser::{Browser, IndexAnswer};
use self::list::ParkList;
use super::own_word;
use crate::filter::Field;
use crate::parks::{GroupBy, GroupKey, GroupOrder, GroupSort, Groups, ParkGroup, Pick, Reach, Selection, Unsettled};
use crate::tui::prelude::*;

pub use browser::heading;
pub use export::export_markdown;
pub use overview::{discovery_notes, draw_head, overview, reason_lines};

const SORTS: [GroupSort; 9] = {
    use GroupSort::*;
    [Count, Waiting, Last, First, Trend, Tenants, Expires, Name, Pipeline]
};

impl IndexAnswer for Groups {
    type Key = GroupKey;
    type Order = GroupOrder;

    fn ask(cx: &Cx, selection: Selection, order: GroupOrder, most: usize) -> Task<(Self, Selection)> {
        cx.app.parks.groups(selection, order, most)
    }

    fn pick(keys: Vec<GroupKey>) -> Pick {
        Pick::Groups(keys)
    }

    fn successor(&self, key: &GroupKey) -> Option<GroupKey> {
        let keys = || self.list.iter().map(|group| &group.key);
        keys().find(|own| *own == key).or_else(|| keys().find(|own| own.continues(key))).cloned()
    }

    fn extent(&self) -> (usize, u64) {
        (self.list.len(), self.count as u64)
    }

    fn counts(&self) -> (u64, Option<Unsettled>, &Reach) {
        (self.tally.count, self.unsettled(), &self.reach)
    }
}

#[derive(Default)]
pub struct ParksView {
    browser: Browser<Groups>,
    /// The [`subject`] to put the cursor on, once it is listed.
    wanted: Option<String>,
    preview: Option<ParkList>,
    moved: bool,
}

impl ParksView {
    /// For the parks of some pipelines only.
    pub fn of(selection: Selection) -> Self {
        let mut view = Self::default();
        view.browser.selection = selection;
        view
    }

    fn has_several_pipelines(&self, scene: &Scene) -> bool {
        scene.pipelines.all().len() > 1 && self.browser.selection.pipeline.is_none()
    }

    /// What the pipelines in this view call the field that their parks are grouped by.
    fn word(&self, by: GroupBy, scene: &Scene) -> String {
        let field = match by {
            GroupBy::Tenant => Field::Tenant,
            GroupBy::Event => Field::Event,
            GroupBy::Destination => Field::Destination,
            _ => return by.name().into(),
        };
        let all = scene.pipelines.all();
        own_word(all.iter().filter(|it| self.browser.selection.covers(it.id)).cloned(), field, by.name())
    }

    fn columns(&self, groups: &Groups, scene: &Scene) -> Vec<Column> {
        let (_, sort, reversed) = self.browser.order;
        let title = |name: &str, own: GroupSort| heading(name, own == sort, reversed);
        // The column that the rows are sorted by shows at any width.
        let from = |own: GroupSort, width: u16| if own == sort { 0 } else { width };
        let digits = (count(groups.tally.count).len() as u16).max(6);
        let several = if self.has_several_pipelines(scene) && groups.by != GroupBy::Pipeline { 60 } else { u16::MAX };
        let tenants = title(&(self.word(GroupBy::Tenant, scene) + "s"), GroupSort::Tenants);
        vec![
            Column::right(title("parks", GroupSort::Count), digits),
            Column::right(title("waiting", GroupSort::Waiting), digits.max(8)),
            Column::right("Held", digits).only_if(groups.has_held()),
            Column::fill(title("pipeline", GroupSort::Pipeline), 1).when_wider(from(GroupSort::Pipeline, several)),
            Column::fill(title(&self.word(groups.by, scene), GroupSort::Name), 2),
            Column::right(tenants.clone(), tenants.chars().count() as u16)
                .when_wider(from(GroupSort::Tenants, 130))
                .only_if(groups.list.iter().any(|group| group.tenants > Some(0))),
            Column::right(title("first", GroupSort::First), 7).when_wider(from(GroupSort::First, 140)),
            Column::right(title("last", GroupSort::Last), 7).when_wider(from(GroupSort::Last, 90)),
            Column::left(title("trend", GroupSort::Trend), 8).when_wider(from(GroupSort::Trend, 70)),
            Column::right(title("expires", GroupSort::Expires), 10).when_wider(from(GroupSort::Expires, 130)),
        ]
    }
}

/// What reveals one pipeline's reason, since two can have the same. A pipeline's name alone reveals its largest.
pub fn subject(pipeline: &str, reason: &str) -> String {
    format!("{pipeline}\n{reason}")
}

fn cells<'a>(group: &'a ParkGroup, groups: &Groups, mark: Span<'a>, scene: &Scene<'a>) -> Vec<Line<'a>> {
    let (theme, tally) = (scene.theme, &group.tally);
    let ago = |at| Line::styled(detail::ago(at, scene.now), theme.dim);
    let waiting = if tally.waiting().is_some_and(|waiting| waiting > 0) { theme.accent } else { theme.dim };
    vec![
        count(tally.count).into(),
        Line::styled(or_unknown(tally.waiting(), count), waiting),
        Line::styled(or_unknown(tally.held(), count), if tally.held() > Some(0) { theme.info } else { theme.dim }),
        Line::styled(group.pipeline_text(), theme.info),
        spans![mark, clean(&group.key.label)],
        or_unknown(group.tenants, count).into(),
        ago(tally.first),
        ago(tally.last),
        Line::styled(spark(&detail::trend(group, groups, scene), 8, None), theme.accent),
        Line::styled(group.expiry_text(scene.now), detail::expiry_style(group, scene)),
    ]
}

impl View for ParksView {
    fn title(&self) -> String {
        "Parks".into()
    }

    fn draw(&mut self, area: Rect, buf: &mut Buffer, scene: &Scene) {
        let area = self.browser.bar.draw(area, buf, scene.theme);
        let groups = self.browser.answer().filter(|groups| !groups.list.is_empty());
        let about = if groups.is_some() && area.height >= 16 { (area.height / 4).clamp(7, 11) } else { 0 };
        // The groups get their border, their heading and a few notes, and a preview takes what is left.
        let listed = groups.as_ref().map_or(u16::MAX, |groups| groups.list.len().min(1000) as u16 + 6);
        let needed = if is_wide(area) { listed.min(area.height * 3 / 5).max(20) } else { listed.saturating_add(about) };
        let spare = Some(area.height.saturating_sub(needed)).filter(|spare| *spare >= 8 && groups.is_some());
        let [upper, bottom] = vertical![*=1, ==spare.unwrap_or(0)].areas(area);
        let [top, middle] = if groups.is_some() { list_and_detail(upper, 62, about) } else { [upper, Rect::ZERO] };
        let of = match &self.browser.selection {
            Selection { pipeline: Some(id), .. } => format!(" of {}", clean(&scene.pipelines.get(*id).name)),
            Selection { among: Some(among), .. } => format!(" of {}", plural(among.len() as u64, "pipeline")),
            _ => String::new(),
        };
        let inner =
            self.browser.frame(top, buf, scene, format!("Parks{of} by {}", self.word(self.browser.order.0, scene)));
        let Some(groups) = groups else { return };
        let (columns, browser) = (self.columns(&groups, scene), &mut self.browser);
        let row = |group| cells(group, &groups, browser.marks.span(&ParkGroup::key(group), scene.theme), scene);
        browser.table.draw(inner, buf, scene.theme, &columns, &groups.list, ParkGroup::key, row);
        let Some(group) = browser.table.pick(&groups.list, ParkGroup::key).filter(|_| !middle.is_empty()) else {
            return;
        };
        detail::draw(middle, buf, scene, &groups, group);
        let search = &browser.selection.search;
        self.preview.take_if(|list| !(spare.is_some() && list.is_of(&group.key, search.as_ref())));
        if spare.is_some() {
            self.preview.get_or_insert_with(|| ParkList::of(group.key(), search.clone())).preview(bottom, buf, scene);
        }
    }

    fn keys(&self, scene: &Scene) -> Vec<Hint> {
        self.browser
            .keys(scene, [Action::Regroup.hint(), Action::Copy.labelled("copy summary"), Action::Summary.hint()])
    }

    fn act(&mut self, action: Action, cx: &mut Cx) {
        let (by, sort, reversed) = self.browser.order;
        self.moved = true;
        match (action, self.browser.table.selected()) {
            (Action::Open, Some(key)) => cx.push(ParkList::of(key.clone(), self.browser.selection.search.clone())),
            (Action::Regroup, _) => {
                let across =
                    if self.has_several_pipelines(cx) { &[GroupBy::Cause, GroupBy::Pipeline][..] } else { &[] };
                self.browser.order.0 = next_after(by, &[&GroupBy::WITHIN_A_PIPELINE, across].concat());
                self.browser.start_again();
            }
            (Action::Sort, _) => self.browser.sort((by, next_after(sort, &SORTS), false)),
            (Action::Reverse, _) => self.browser.sort((by, sort, !reversed)),
            (Action::Copy | Action::Summary, _) => {
                let (Some(groups), config) = (self.browser.answer(), cx.config) else { return };
                let unreadable = self.browser.covered(cx).filter(|parks| parks.error.is_some());
                let unreadable = Vec::from_iter(unreadable.map(|parks| parks.summary.pipeline.as_str()));
                let summary = groups.markdown(&config.name, &self.browser.selection, &unreadable, cx.now);
                if action == Action::Copy { cx.copy(summary) } else { export::summary(summary, cx) }
            }
            _ => self.browser.act(action, cx),
        }
    }

    fn back(&mut self, cx: &mut Cx) -> bool {
        self.browser.back(None, cx)
    }

    fn tick(&mut self, cx: &mut Cx) -> bool {
        let is_busy = self.browser.tick(cx) | self.preview.as_mut().is_some_and(|list| list.refresh(cx));
        if let Some((groups, wanted)) = self.browser.answer().and_then(|groups| Some((groups, self.wanted.take()?))) {
            let is_wanted = |group: &&ParkGroup| {
                group.pipelines.iter().any(|name| wanted == **name || wanted == subject(name, &group.key.label))
            };
            let found = groups.list.iter().find(is_wanted);
            found.into_iter().for_each(|group| self.browser.table.select(group.key()));
        }
        // A preview is made while drawing, so a move of the cursor is followed up at once.
        is_busy || std::mem::take(&mut self.moved)
    }

    fn typing(&self) -> bool {
        self.browser.bar.is_open()
    }

    fn input(&mut self, event: &Event, _: &mut Cx) {
        self.browser.input(event);
    }

    /// `subject` is a reason. Anything else just shows every park.
    fn reveal(&mut self, subject: &str, _: &mut Cx) {
        *self = Self { wanted: Some(subject.into()), ..Self::default() };
    }
}
