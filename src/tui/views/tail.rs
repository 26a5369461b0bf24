//! The Tail view: the records of any topic, as they come or from some time or offset on.

use std::cell::Cell;
use std::rc::Rc;

use super::RecordView;
use super::filter_bar::FilterBar;
use super::topic_dialog::TopicDialog;
use crate::filter::{Filter, FilterError};
use crate::kafka::Topic;
use crate::schema::SchemaWait;
use crate::tail::{RunningTail, TailPace, TailRecord, TailRequest, TailStart, TailStats};
use crate::tui::prelude::*;

const MOST_ROWS: usize = 5000;
/// How many rows are kept ready below the cursor, when it does not follow.
const AHEAD: usize = 1000;
pub const LIVE: TailStart = TailStart::Last(20);
const PLACES: &str = "A time (08:40, 2h, 2026-03-05T08:40Z), an offset (1200, or #3:1200 in partition 3), the last \
                      records of each partition (last 100), start or end";

/// The start of a record. Enter fetches the whole of it.
struct TailRow {
    position: Position,
    /// The latest timestamp of its partition so far, which merges partitions without reordering any.
    order: Millis,
    key: String,
    reason: Option<String>,
    value: String,
}

impl TailRow {
    fn of(record: &TailRecord) -> Self {
        let (position, [key, value]) = (record.0.record.position(), record.key_and_value(60, 300));
        Self { position, order: position.timestamp, key, reason: record.reason().map(|reason| reason + "  "), value }
    }
}

enum TailChange {
    Topic(Topic),
    Start(TailStart),
}

pub struct TailView {
    topic: Option<Topic>,
    start: TailStart,
    filter: Option<Filter>,
    feed: Option<RunningTail<TailRow>>,
    stats: TailStats,
    failure: Option<(String, Instant)>,
    rows: Vec<TailRow>,
    latest: HashMap<i32, Millis>,
    table: Table<Position>,
    /// The end of the rows that the cursor keeps to, until it is moved.
    anchor: Option<Action>,
    bar: FilterBar,
    /// What a dialog has asked for.
    change: Rc<Cell<Option<TailChange>>>,
}

impl TailView {
    pub fn at(topic: Option<Topic>, start: TailStart, filter: Option<Filter>) -> Self {
        let (feed, stats, failure, rows, latest, table, bar, change) = Default::default();
        let anchor = Some(if start == LIVE { Action::Bottom } else { Action::Top });
        Self { topic, start, filter, feed, stats, failure, rows, latest, table, anchor, bar, change }
    }

    fn restart(&mut self) {
        *self = Self { change: self.change.clone(), ..Self::at(self.topic.take(), self.start, self.filter.take()) };
    }

    fn is_following(&self) -> bool {
        self.anchor == Some(Action::Bottom)
    }

    fn apply(&mut self, change: TailChange, scene: &Scene) {
        match change {
            TailChange::Start(start) => self.start = start,
            TailChange::Topic(topic) => {
                self.filter.take_if(|filter| check_filter(filter, &topic, scene).is_err());
                (self.topic, self.start) = (Some(topic), LIVE);
            }
        }
        self.restart();
    }

    fn ask_topic(&self, cx: &mut Cx) {
        let change = self.change.clone();
        TopicDialog::open(cx, move |topic| change.set(Some(TailChange::Topic(topic))));
    }

    fn ask_place(&self, cx: &mut Cx) {
        let change = self.change.clone();
        cx.push(TextDialog::new("Jump to", PLACES, "", move |text, _| {
            place(text).map(|start| change.set(Some(TailChange::Start(start)))).ok_or_else(|| PLACES.into())
        }));
    }

    fn take_rows(&mut self) {
        let Some(feed) = &self.feed else { return };
        let room = if self.is_following() { AHEAD } else { (self.table.index + AHEAD).saturating_sub(self.rows.len()) };
        let before = self.rows.len();
        for row in feed.items.try_iter().take(room) {
            let latest = self.latest.entry(row.position.partition).or_insert(row.order);
            *latest = row.order.max(*latest);
            self.rows.push(TailRow { order: *latest, ..row });
        }
        if self.rows.len() > before {
            // Live rows stay in the order that they came in, so that one with a wrong clock still shows.
            self.rows[if self.start == LIVE { before } else { 0 }..].sort_by_key(|row| row.order);
            self.rows.drain(..self.rows.len().saturating_sub(MOST_ROWS));
        }
        self.stats = feed.stats();
        if let Some(Err(error)) = feed.task.poll() {
            (self.feed, self.failure) = (None, Some((format!("{error:#}"), Instant::now())));
        }
    }

    fn status(&self, scene: &Scene) -> Line<'static> {
        let (theme, stats) = (scene.theme, &self.stats);
        let mode = match self.start {
            _ if self.is_following() => Span::styled("following", theme.good),
            LIVE => Span::styled(format!("held, {} follows", scene.keys.name(Action::Bottom)), theme.warn),
            TailStart::Time(time) => Span::styled(format!("from {}", text::time(time)), theme.info),
            TailStart::Offset(_, offset) => Span::styled(format!("from offset {offset}"), theme.info),
            TailStart::Last(records) => Span::styled(format!("the last {records} of each partition"), theme.info),
            _ => Span::styled("from the start", theme.info),
        };
        let skipped = (stats.skipped > 0).then(|| span!(theme.warn; "{} skipped  ", count(stats.skipped)));
        let behind = (stats.behind > 100).then(|| span!(theme.dim; "{} to read  ", count(stats.behind)));
        skipped.into_iter().chain(behind).chain([mode]).collect()
    }

    fn notes(&self, theme: &Theme) -> Vec<Line<'static>> {
        let error = self.failure.as_ref().map(|(why, _)| why).or(self.stats.error.as_ref().map(|error| &error.message));
        let error = error.map(|error| Line::styled(format!("✗ {}", clean(error)), theme.bad));
        let filter = self.filter.as_ref().map(|filter| {
            let matches =
                format!("  matches {} of {} read", count(self.stats.matched), plural(self.stats.read, "record"));
            spans!["/ ", Span::styled(clean(filter.text()).into_owned(), theme.key), Span::styled(matches, theme.dim)]
        });
        let warnings = self.stats.warnings.iter().cloned().chain(self.stats.undecoded_notes());
        let warnings = warnings.map(|why| Line::styled(format!("▲ {}", clean(&why)), theme.warn));
        error.into_iter().chain(filter).chain(warnings).collect()
    }
}

/// Refuses a filter that asks for what this topic's records cannot have.
fn check_filter(filter: &Filter, topic: &Topic, scene: &Scene) -> Result<(), FilterError> {
    if scene.pipelines.parking_on(topic).is_empty() { filter.check_for_plain_records(&topic.name) } else { Ok(()) }
}

fn cells<'a>(row: &'a TailRow, scene: &Scene) -> Vec<Line<'a>> {
    let (theme, at) = (scene.theme, row.position.timestamp);
    let is_today = (0..86_400_000).contains(&(scene.now + 60_000).saturating_sub(at));
    vec![
        Line::styled(if is_today { text::clock(at) } else { text::time(at).chars().take(10).collect() }, theme.dim),
        Line::styled(row.position.to_string(), theme.dim),
        Line::styled(row.key.as_str(), theme.info),
        spans![Span::styled(row.reason.as_deref().unwrap_or_default(), theme.warn), row.value.as_str()],
    ]
}

impl View for TailView {
    fn title(&self) -> String {
        "Tail".into()
    }

    fn draw(&mut self, area: Rect, buf: &mut Buffer, scene: &Scene) {
        let (theme, area) = (scene.theme, self.bar.draw(area, buf, scene.theme));
        let inner = panel(area, buf, theme, format!("Tail {}", self.topic.as_ref().map_or("", |topic| &topic.name)));
        corner(area, buf, self.status(scene));
        let notes: Vec<_> = self.notes(theme).iter().flat_map(|note| wrap(note, inner.width)).collect();
        let [top, inner] = vertical![==(notes.len() as u16).min(inner.height / 2), *=1].areas(inner);
        lines(top, buf, notes);
        if self.topic.is_none() {
            return notice(inner, buf, theme, &format!("Press {} to choose a topic.", scene.keys.name(Action::Topic)));
        }
        if self.rows.is_empty() {
            let why = match &self.stats {
                _ if self.failure.is_some() => "",
                stats if stats.throttled => "Waiting for the budget, which parks and replays have first.",
                stats if !stats.checked || stats.behind > 0 => "Reading…",
                _ => "No records yet.",
            };
            return notice(inner, buf, theme, why);
        }
        if let Some(end) = self.anchor {
            self.table.act(end);
        }
        let place = self.rows.last().map_or(0, |row| row.position.to_string().len() as u16 + 1).max(6);
        let columns = [
            Column::left("Time", 10),
            Column::left("Offset", place),
            Column::fill("Key", 1).when_wider(100),
            Column::fill("Value", 4),
        ];
        self.table.draw(inner, buf, theme, &columns, &self.rows, |row| row.position, |row| cells(row, scene));
    }

    fn keys(&self, _: &Scene) -> Vec<Hint> {
        [Action::Open, Action::Filter, Action::Topic, Action::Jump].map(Action::hint).into()
    }

    fn act(&mut self, action: Action, cx: &mut Cx) {
        if action == Action::Topic {
            return self.ask_topic(cx);
        }
        let (Some(topic), known) = (self.topic.clone(), cx.config.known_topics(&cx.pipelines.all())) else { return };
        match action {
            Action::Open => {
                self.table.selected().into_iter().for_each(|at| RecordView::open(topic.clone(), *at, cx));
                self.anchor.take_if(|_| !self.rows.is_empty());
            }
            Action::Filter => self.bar.open(self.filter.as_ref()),
            Action::Jump => self.ask_place(cx),
            Action::Left | Action::Right => {
                let at = known.iter().position(|own| *own == topic).unwrap_or(0);
                let next = (at + if action == Action::Right { 1 } else { known.len() - 1 }) % known.len();
                self.apply(TailChange::Topic(known[next].clone()), cx);
            }
            _ => {
                self.table.act(action);
                let follows = action == Action::Bottom || (self.is_following() && action == Action::Down);
                self.anchor = (follows && self.start == LIVE).then_some(Action::Bottom);
            }
        }
    }

    fn back(&mut self, _: &mut Cx) -> bool {
        let is_undone = self.filter.take().is_some() || std::mem::replace(&mut self.start, LIVE) != LIVE;
        if is_undone {
            self.restart();
        }
        is_undone
    }

    fn tick(&mut self, cx: &mut Cx) -> bool {
        self.change.take().into_iter().for_each(|change| self.apply(change, cx));
        // Rows must not move under a cursor that the operator has placed.
        if self.stats.has_late_schemas && self.anchor.is_some() && !cx.frozen {
            self.restart();
        }
        self.topic = self.topic.take().or_else(|| cx.pipelines.all().first()?.topics().into_iter().next());
        let may_start =
            self.feed.is_none() && self.failure.as_ref().is_none_or(|(_, at)| at.elapsed() > Duration::from_secs(3));
        if let Some(topic) = self.topic.clone().filter(|_| may_start) {
            let pace = if self.start == LIVE { TailPace::StayLive } else { TailPace::SideBySide };
            // A filter would seldom find anything among the last few records.
            let start = if self.start == LIVE && self.filter.is_some() { TailStart::Back(500) } else { self.start };
            let request =
                TailRequest { topic, start, pace, filter: self.filter.clone(), schema_wait: SchemaWait::Briefly };
            self.feed = Some(RunningTail::start(&cx.app.context, &cx.app.parks, request, AHEAD, TailRow::of));
        }
        if !cx.frozen || self.rows.is_empty() {
            self.take_rows();
        }
        self.failure.take_if(|_| self.stats.started && self.feed.is_some());
        let awaits_rows = !self.stats.checked || (self.rows.is_empty() && self.stats.behind > 0);
        self.feed.is_some() && self.failure.is_none() && awaits_rows
    }

    fn typing(&self) -> bool {
        self.bar.is_open()
    }

    fn input(&mut self, event: &Event, cx: &mut Cx) {
        let check = |filter: &Filter| self.topic.as_ref().map_or(Ok(()), |topic| check_filter(filter, topic, cx));
        if let Some(filter) = self.bar.input(event, &check) {
            self.filter = filter;
            self.restart();
        }
    }

    /// A tail that nobody looks at must not spend the budget.
    fn hide(&mut self) {
        if self.is_following() {
            self.restart();
        }
    }
}

/// `3:1200` could be a time of day, so an offset in one partition has a `#` before it, unless it can be nothing else.
fn place(text: &str) -> Option<TailStart> {
    match text.strip_prefix('#') {
        Some(offset) => TailStart::offset(offset),
        None if matches!(text, "end" | "now") => Some(LIVE),
        None if text.starts_with("last") => text["last".len()..].trim().parse().ok().map(TailStart::Last),
        None if text == "start" => Some(TailStart::Beginning),
        None if text.bytes().all(|byte| byte.is_ascii_digit()) => TailStart::offset(text),
        None => crate::filter::instant(text, now()).map(TailStart::Time).or_else(|| TailStart::offset(text)),
    }
}
