//! What the list of groups and the list of parks share: a live answer, the filter, marks, and the actions on them.

use std::rc::Rc;

use super::{export, overview};
use crate::filter::Field;
use crate::parks::{Horizon, Pick, PipelineParks, Reach, Search, Selection, Unsettled};
use crate::tui::prelude::*;
use crate::tui::views::filter_bar::FilterBar;
use crate::tui::views::replays;

/// How many rows are asked for at first, and at most, as the cursor goes down.
const FIRST_ROWS: usize = 500;
const MOST_ROWS: usize = 32_000;

/// An answer of the index that is shown as rows.
pub trait IndexAnswer: Sized {
    type Key: Clone + Ord;
    type Order: Copy + Default;

    fn ask(cx: &Cx, selection: Selection, order: Self::Order, most: usize) -> Task<(Self, Selection)>;
    fn pick(keys: Vec<Self::Key>) -> Pick;
    /// The row that has the parks of an earlier answer's row, where rows can change their names.
    fn successor(&self, _key: &Self::Key) -> Option<Self::Key> {
        None
    }
    /// The rows that it holds, and that there are.
    fn extent(&self) -> (usize, u64);
    /// Its parks, and those of them that may need a replay.
    fn counts(&self) -> (u64, Option<Unsettled>, &Reach);
}

pub struct MarkedRows<K> {
    keys: BTreeSet<K>,
    /// The rows that have taken in a marked row. Only the parks of that row are marked.
    partly: BTreeSet<K>,
    all: bool,
}

impl<K: Ord> MarkedRows<K> {
    fn none() -> Self {
        Self { keys: BTreeSet::new(), partly: BTreeSet::new(), all: false }
    }

    fn any(&self) -> bool {
        self.all || !self.keys.is_empty()
    }

    /// The cells that a mark takes on each row.
    pub fn width(&self) -> u16 {
        if self.any() { 2 } else { 0 }
    }

    pub fn span(&self, key: &K, theme: &Theme) -> Span<'static> {
        match self.all || self.keys.contains(key) {
            true => Span::styled("● ", theme.warn),
            false if self.partly.contains(key) => Span::styled("◐ ", theme.warn),
            false => Span::raw(if self.any() { "  " } else { "" }),
        }
    }
}

/// How the reading of records for the filter stands.
#[derive(strum::EnumIs)]
enum Searching {
    Idle,
    Running(Task<()>),
    Stopped,
}

pub struct Browser<L: IndexAnswer> {
    pub selection: Selection,
    pub order: L::Order,
    pub table: Table<L::Key>,
    pub bar: FilterBar,
    pub marks: MarkedRows<L::Key>,
    /// What is on screen, and the selection bounded to just that.
    shown: Option<(Rc<L>, Selection)>,
    task: Option<Task<(L, Selection)>>,
    /// The index's version at the last request, when that was, and how long to leave before the next.
    asked: Option<(u64, Instant, Duration)>,
    most: usize,
    searching: Searching,
}

impl<L: IndexAnswer> Default for Browser<L> {
    fn default() -> Self {
        let (selection, order, table, bar) = Default::default();
        let (marks, searching) = (MarkedRows::none(), Searching::Idle);
        Self { selection, order, table, bar, marks, shown: None, task: None, asked: None, most: FIRST_ROWS, searching }
    }
}

/// A column's name, with an arrow if the rows are sorted by it.
pub fn heading(name: &str, is_sorted: bool, reversed: bool) -> String {
    let arrow = if reversed { "↑" } else { "↓" };
    let (first, rest) = name.split_at_checked(1).unwrap_or(("", name));
    format!("{}{rest}{}", first.to_uppercase(), if is_sorted { arrow } else { "" })
}

impl<L: IndexAnswer> Browser<L> {
    pub fn answer(&self) -> Option<Rc<L>> {
        self.shown.as_ref().map(|(answer, _)| answer.clone())
    }

    /// After a change of what the rows are. The old ones go at once, so that no key can act on them.
    pub fn start_again(&mut self) {
        self.sort(self.order);
        self.marks = MarkedRows::none();
    }

    pub fn sort(&mut self, order: L::Order) {
        (self.order, self.task, self.asked) = (order, None, None);
        (self.shown, self.table, self.most) = (None, Table::default(), FIRST_ROWS);
    }

    fn set_search(&mut self, search: Option<Search>) {
        (self.selection.search, self.searching) = (search, Searching::Idle);
        self.start_again();
    }

    pub fn input(&mut self, event: &Event) {
        if let Some(filter) = self.bar.input(event, &|_| Ok(())) {
            self.set_search(filter.map(Search::new));
        }
    }

    /// Undoes one thing: the reading of records, the marks, or a filter other than the `inherited` one.
    pub fn back(&mut self, inherited: Option<&Search>, cx: &mut Cx) -> bool {
        if self.searching.is_running() && self.selection.search.as_ref() != inherited {
            self.searching = Searching::Stopped;
            cx.toast("Search stopped");
        } else if self.marks.any() {
            self.marks = MarkedRows::none();
        } else if self.selection.search.as_ref() != inherited {
            self.set_search(inherited.cloned());
        } else {
            return false;
        }
        true
    }

    pub fn tick(&mut self, cx: &mut Cx) -> bool {
        self.take_answer(cx);
        self.search(cx);
        self.refresh(cx) || self.is_eager(cx)
    }

    pub fn covered<'a>(&self, scene: &Scene<'a>) -> impl Iterator<Item = &'a PipelineParks> {
        scene.snapshot.parks.iter().filter(|parks| self.selection.covers(parks.id))
    }

    fn is_of_all_pipelines(&self) -> bool {
        matches!(self.selection, Selection { pipeline: None, among: None, pick: Pick::All, .. })
    }

    fn may_lack_topics(&self, scene: &Scene) -> bool {
        self.is_of_all_pipelines() && scene.snapshot.is_discovering()
    }

    /// Whether the first rows are on their way.
    fn is_eager(&self, scene: &Scene) -> bool {
        let is_loading = self.covered(scene).any(|parks| !parks.loaded && parks.error.is_none());
        let is_coming =
            is_loading || scene.snapshot.parks.len() < scene.pipelines.all().len() || self.searching.is_running();
        is_coming && !scene.frozen && self.answer().is_none_or(|answer| answer.extent().0 == 0)
    }

    /// Asks again if the answer may have changed, and says whether one is awaited.
    pub fn refresh(&mut self, cx: &mut Cx) -> bool {
        self.take_answer(cx);
        let wants_more = |answer: Rc<L>| {
            let (held, all) = answer.extent();
            held == self.most && all > held as u64 && self.table.index + 100 > held && held < MOST_ROWS
        };
        if self.answer().is_some_and(wants_more) {
            (self.most, self.asked) = (self.most * 4, None);
        }
        let version = cx.app.parks.version();
        let least = Duration::from_millis(if self.is_eager(cx) { 50 } else { 400 });
        let is_due = |(seen, at, pause): (u64, Instant, Duration)| {
            !cx.frozen && at.elapsed() > if seen == version { pause.max(least) * 20 } else { pause.max(least) }
        };
        if self.task.is_none() && self.asked.is_none_or(is_due) {
            let horizon = self.shown.as_ref().filter(|_| cx.frozen).and_then(|(_, shown)| shown.horizon.clone());
            self.task = Some(L::ask(cx, Selection { horizon, ..self.selection.clone() }, self.order, self.most));
            self.asked = Some((version, Instant::now(), Duration::ZERO));
        }
        self.task.is_some()
    }

    fn take_answer(&mut self, cx: &mut Cx) {
        // Most answers take less than a frame, and waiting for those spares a blank one.
        let patience = Duration::from_millis(if self.shown.is_none() { 5 } else { 0 });
        let Some(answer) = self.task.as_ref().and_then(|task| task.wait(patience)) else { return };
        self.task = None;
        if let Some((_, at, pause)) = &mut self.asked {
            *pause = (at.elapsed() * 4).min(Duration::from_secs(2));
        }
        match answer {
            Ok((answer, bounded)) => {
                self.follow_rows(&answer);
                self.shown = Some((Rc::new(answer), bounded));
            }
            Err(error) => cx.error(format!("{error:#}")),
        }
    }

    /// The cursor follows its row into a more general one. A mark never does, or it would gain parks unseen.
    fn follow_rows(&mut self, answer: &L) {
        self.table.selected().and_then(|key| answer.successor(key)).into_iter().for_each(|key| self.table.select(key));
        self.marks.partly.clear();
        for marked in Vec::from_iter(self.marks.keys.iter().cloned()) {
            match answer.successor(&marked) {
                Some(same) if same == marked => drop(self.marks.keys.replace(same)),
                wider => self.marks.partly.extend(wider),
            }
        }
    }

    fn search(&mut self, cx: &mut Cx) {
        let is_needed = self.task.is_none() && self.answer().is_some_and(|answer| answer.counts().2.undecided > 0);
        match &self.searching {
            Searching::Idle if is_needed => {
                self.searching = Searching::Running(cx.app.parks.search(self.selection.clone()))
            }
            Searching::Running(task) => match task.poll() {
                Some(Ok(())) => (self.searching, self.task, self.asked) = (Searching::Idle, None, None),
                Some(Err(error)) => {
                    cx.error(format!("The search stopped: {error:#}"));
                    self.searching = Searching::Stopped;
                }
                None => {}
            },
            _ => {}
        }
    }

    /// The marked rows, if there are any, bounded to what is on screen.
    fn marked(&self) -> Option<Selection> {
        let (_, shown) = self.shown.as_ref().filter(|_| self.marks.any())?;
        let pick = if self.marks.all { shown.pick.clone() } else { L::pick(self.marks.keys.iter().cloned().collect()) };
        Some(Selection { pick, ..shown.clone() })
    }

    fn under_cursor(&self) -> Option<Selection> {
        let (_, shown) = self.shown.as_ref().filter(|(answer, _)| answer.extent().0 > 0)?;
        Some(Selection { pick: L::pick(vec![self.table.selected()?.clone()]), ..shown.clone() })
    }

    pub fn keys(&self, scene: &Scene, own: impl IntoIterator<Item = Hint>) -> Vec<Hint> {
        let label = |action: Action, marked| if self.marks.any() { action.labelled(marked) } else { action.hint() };
        let mut own = own.into_iter();
        let mut keys = vec![Action::Open.hint(), label(Action::Replay, "replay marked"), Action::Filter.hint()];
        keys.extend(own.next());
        keys.extend([Action::Mark.hint(), Action::Sort.hint(), label(Action::Export, "export marked")]);
        keys.extend([label(Action::Dismiss, "dismiss marked"), Action::Restore.hint()]);
        keys.extend([Action::MarkAll.hint(), Action::Reverse.hint()].into_iter().chain(own));
        keys.retain(|hint| !(scene.config.read_only && matches!(hint.action, Action::Dismiss | Action::Restore)));
        keys
    }

    pub fn act(&mut self, action: Action, cx: &mut Cx) {
        match action {
            Action::Filter => self.bar.open(self.selection.filter()),
            Action::MarkAll => self.marks = MarkedRows { all: !self.marks.all, ..MarkedRows::none() },
            Action::Mark if self.marks.all => self.marks = MarkedRows::none(),
            Action::Mark => {
                if let Some(key) = self.table.selected().filter(|key| !self.marks.keys.remove(key)) {
                    self.marks.keys.insert(key.clone());
                }
                self.table.act(Action::Down);
            }
            Action::Export => {
                let Some(mut selection) = self.marked().or_else(|| Some(self.shown.as_ref()?.1.clone())) else {
                    return;
                };
                selection.horizon.iter_mut().for_each(Horizon::include_unread);
                export::parks(selection, cx);
            }
            Action::Replay | Action::Dismiss | Action::Restore => {
                let Some(selection) = self.marked().or_else(|| self.under_cursor()) else { return };
                // Marks that outlived their action would redirect the next one.
                self.marks = MarkedRows::none();
                replays::act_on(action, selection, cx);
            }
            _ => drop(self.table.act(action)),
        }
    }

    /// Draws the border, the totals and the notes, and returns the room for the rows.
    pub fn frame(&self, area: Rect, buf: &mut Buffer, scene: &Scene, title: String) -> Rect {
        let theme = scene.theme;
        let inner = panel(area, buf, theme, text::shorten(&title, usize::from(area.width).saturating_sub(44).max(20)));
        let notes: Vec<_> = self.notes(scene, inner.width).iter().flat_map(|note| wrap(note, inner.width)).collect();
        let [top, rows] = vertical![==(notes.len() as u16).min(inner.height / 2), *=1].areas(inner);
        lines(top, buf, notes);
        let is_reached = self.covered(scene).any(|parks| parks.summary.progress.is_some());
        let Some(answer) = self.answer().filter(|_| is_reached) else { return rows };
        let (parks, unsettled, reach) = answer.counts();
        let marks = if self.marks.all { "all marked  ".into() } else { format!("{} marked  ", self.marks.keys.len()) };
        let marks = Span::styled(if self.marks.any() { marks } else { String::new() }, theme.warn);
        let is_read = self.covered(scene).all(PipelineParks::is_current) && !self.may_lack_topics(scene);
        let at_least = |is_known: bool| if is_known && !is_read { "≥" } else { "" };
        let unsettled = span!(theme.accent; "  {}{}", at_least(unsettled.is_some()), Unsettled::describe(unsettled));
        if is_read || parks > 0 {
            corner(area, buf, spans![marks, at_least(true), plural(parks, "park"), unsettled]);
        }
        if parks == 0 && is_read && reach.caveats().next().is_none() {
            let words = if self.selection.search.is_some() { "Nothing matches." } else { "Nothing is parked." };
            notice(rows, buf, theme, words);
        }
        rows
    }

    /// Everything that keeps the rows from being the plain, whole truth.
    fn notes(&self, scene: &Scene, width: u16) -> Vec<Line<'static>> {
        let theme = scene.theme;
        let mut notes = overview::reading_notes(scene, |pipeline| self.selection.covers(pipeline), width);
        if self.is_of_all_pipelines() {
            notes.extend(overview::discovery_note(scene));
        }
        let Some(answer) = self.answer() else { return notes };
        let ((parks, unsettled, reach), (held, all)) = (answer.counts(), answer.extent());
        if let Some(filter) = self.selection.filter() {
            let text = Span::styled(text::shorten(&clean(filter.text()), 200).into_owned(), theme.key);
            notes.push(spans!["/ ", text, Span::styled(format!("  matches {}", reach.matching(parks)), theme.dim)]);
            let unknown = (filter.uses(Field::State) && unsettled.is_none())
                .then(|| "no state is known without the ledger".into());
            let warnings = self.selection.warnings().into_iter().chain(unknown);
            notes.extend(warnings.map(|warning| Line::styled(format!("▲ {}", clean(&warning)), theme.warn)));
        }
        if reach.undecided > 0 && !self.searching.is_stopped() {
            let label = format!("searching records, {} stops", scene.keys.name(Action::Back));
            notes.push(overview::progress(scene, &label, (reach.searched - reach.undecided, reach.searched), width));
        }
        let stopped = if self.searching.is_stopped() { reach.undecided } else { 0 };
        let caveats = Reach { undecided: stopped, unindexed: 0, ..reach.clone() }.caveats().chain(reach.notes());
        notes.extend(caveats.map(|caveat| Line::styled(format!("▲ {caveat}"), theme.warn)));
        if held >= MOST_ROWS && all > held as u64 {
            let shown = format!("The first {} rows of {}.", count(held as u64), count(all));
            notes.push(Line::styled(shown + " Filter or sort to see others.", theme.dim));
        }
        notes
    }
}
