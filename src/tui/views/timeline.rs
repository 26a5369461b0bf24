//! The Timeline view: what happened, in order, and the facts of the entry under the cursor.

use super::parks::export_markdown;
use super::rollout::Section;
use crate::filter;
use crate::runtime::Report;
use crate::timeline::{
    Caveat, CaveatKind, EntrySubject, ExampleReader, IncidentEntry, ProgressReader, Sentence, SentencePart,
    TimelineReport, Tone,
};
use crate::tui::prelude::*;

const HOUR: Millis = 3_600_000;
const PERIODS: [TimelinePeriod; 5] = {
    use TimelinePeriod::*;
    [Last(HOUR), Last(6 * HOUR), Last(24 * HOUR), Last(7 * 24 * HOUR), Since(None)]
};
/// Building the timeline walks every park, so it may take only this small a part of the time.
const PAUSE_PER_COST: u32 = 20;
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
const LABEL: usize = 12;

#[derive(Clone, Copy, PartialEq)]
enum TimelinePeriod {
    Last(Millis),
    /// `None` is the start of the topics.
    Since(Option<Millis>),
}

impl Default for TimelinePeriod {
    fn default() -> Self {
        Self::Last(24 * HOUR)
    }
}

impl TimelinePeriod {
    fn start(self, now: Millis) -> Option<Millis> {
        match self {
            Self::Last(span) => Some(now - span),
            Self::Since(from) => from,
        }
    }

    fn title(self) -> String {
        match self {
            Self::Last(HOUR) => "Timeline of the last hour".into(),
            Self::Last(span) if span <= 24 * HOUR => format!("Timeline of the last {} hours", span / HOUR),
            Self::Last(span) => format!("Timeline of the last {} days", span / (24 * HOUR)),
            Self::Since(Some(from)) => format!("Timeline since {}", text::time(from)),
            Self::Since(None) => "Timeline from the start of the topics".into(),
        }
    }
}

#[derive(Default)]
pub struct TimelineView {
    period: TimelinePeriod,
    /// What the dialog for the period's start has accepted.
    typed: Arc<Mutex<Option<TimelinePeriod>>>,
    /// The words that it is narrowed to.
    words: String,
    prompt: Option<Prompt>,
    readers: Arc<Mutex<(ProgressReader, ExampleReader)>>,
    report: Option<TimelineReport>,
    task: Option<Task<(TimelineReport, Duration)>>,
    /// The version of the parks and the ledger at the last request, when that was, and how long to leave after it.
    asked: Option<(u64, Instant, Duration)>,
    table: Table<Arc<str>>,
    /// Until the operator moves it, the cursor stays on the latest entry.
    has_moved: bool,
}

impl TimelineView {
    fn chosen(&self) -> Option<&IncidentEntry> {
        self.table.pick(&self.report.as_ref()?.entries, |entry| entry.id.clone())
    }

    fn set_period(&mut self, period: TimelinePeriod) {
        (self.period, self.report, self.task, self.asked) = (period, None, None, None);
    }

    fn set_words(&mut self, words: String) {
        if words != self.words {
            (self.words, self.has_moved) = (words, false);
            self.set_period(self.period);
        }
    }

    fn ask(&mut self, cx: &Cx) {
        let version = cx.app.parks.version();
        // Time alone ends a cause, and neither a skip nor a pod moves the version.
        let is_due = |(seen, at, pause): (u64, Instant, Duration)| {
            !cx.frozen && at.elapsed() > if seen == version { pause * 3 } else { pause }
        };
        if self.task.is_none() && self.asked.is_none_or(is_due) {
            let (app, from, readers) = (cx.app.clone(), self.period.start(now()), self.readers.clone());
            let words = self.words.clone();
            self.asked = Some((version, Instant::now(), SHORTEST_PAUSE));
            self.task = Some(cx.app.context.task(move |job| {
                let started = Instant::now();
                Ok((app.timeline(from, &words, &app.ledger.health(), &mut readers.lock(), job), started.elapsed()))
            }));
        }
    }

    fn draw_list(&mut self, area: Rect, buf: &mut Buffer, scene: &Scene) {
        let words = if self.words.is_empty() { String::new() } else { format!(": {}", clean(&self.words)) };
        let (theme, inside) = (scene.theme, panel(area, buf, scene.theme, self.period.title() + &words));
        let Some(report) = &self.report else { return notice(inside, buf, theme, "Putting the timeline together…") };
        corner(area, buf, Line::styled(report.totals().unwrap_or_default(), theme.dim));
        let caveats = report.caveats.iter().filter(|it| it.kind != CaveatKind::Remark).map(|it| caveat(it, theme));
        let caveats = Vec::from_iter(caveats);
        let wrapped = Vec::from_iter(caveats.iter().flat_map(|line| wrap(line, inside.width)));
        let room = usize::from(inside.height / 4);
        let caveats = if wrapped.len() <= room { wrapped } else { caveats };
        let [list, foot] = vertical![*=1, ==caveats.len().min(room) as u16].areas(inside);
        lines(foot, buf, caveats);
        if report.entries.is_empty() {
            return notice(list, buf, theme, report.nothing());
        }
        if !self.has_moved {
            self.table.act(Action::Bottom);
        }
        let day = |at: Millis| at / (24 * HOUR);
        let has_other_days = report.entries.iter().any(|entry| day(entry.at) != day(report.until));
        let widest = report.entries.iter().map(|entry| entry.kind.label().len()).max().unwrap_or(0);
        let most_parks = report.main_causes.first().map_or(0, |cause| count(cause.totals.parks).len() + 1);
        let columns = [
            Column::left("Time (UTC)", if has_other_days { 14 } else { 10 }),
            Column::left("Event", widest.max(5) as u16),
            Column::fill("Pipeline", 2),
            Column::right("Parks", most_parks.max(5) as u16),
            Column::fill("What", 3),
        ];
        let cells = |entry: &IncidentEntry| {
            let time = text::time(entry.at).replace('T', " ");
            let time = time.get(if has_other_days { 5 } else { 11 }..19).unwrap_or(text::UNKNOWN);
            let sentence = || styled(&entry.sentence, theme.dim, theme.text);
            let weight = match () {
                () if report.is_of_biggest_cause(entry) => theme.text.bold(),
                () if report.is_minor(entry) => theme.dim,
                () => theme.text,
            };
            let (pipeline, parks, mut what) = match &entry.subject {
                EntrySubject::Cause(it) => {
                    let parks = format!("{}{}", if it.all_counted { "" } else { "≥" }, count(it.parks));
                    (&*it.pipeline, parks, Line::styled(clean(&it.cause).into_owned(), weight))
                }
                EntrySubject::Run(run) => (&*run.pipeline, String::new(), sentence()),
                _ => ("", String::new(), sentence()),
            };
            // On a narrow screen a note says more than the sentence's ids.
            if let Some(note) = &entry.note {
                what.spans.insert(0, span!(theme.accent; "\"{}\" ", text::shorten(&clean(note), 40)));
            }
            vec![
                Line::styled(time.to_owned(), theme.dim),
                kind(entry, theme).into(),
                Line::styled(clean(pipeline).into_owned(), weight),
                Line::styled(parks, weight),
                what,
            ]
        };
        self.table.draw(list, buf, theme, &columns, &report.entries, |entry| entry.id.clone(), cells);
    }
}

fn styled(sentence: &Sentence, words: Style, quoted: Style) -> Line<'static> {
    let span = |part: &SentencePart| match part {
        SentencePart::Words(text) => Span::styled(text.clone(), words),
        SentencePart::Quoted(text) => Span::styled(text.clone(), quoted),
    };
    sentence.0.iter().map(span).collect()
}

fn caveat(caveat: &Caveat, theme: &Theme) -> Line<'static> {
    match caveat.kind {
        CaveatKind::Unreadable => Line::styled(format!("▲ {}", caveat.sentence), theme.bad),
        CaveatKind::Partial | CaveatKind::LeftOut => Line::styled(format!("▲ {}", caveat.sentence), theme.warn),
        CaveatKind::NoSource | CaveatKind::Remark => Line::styled(caveat.sentence.to_string(), theme.dim),
    }
}

fn kind(entry: &IncidentEntry, theme: &Theme) -> Span<'static> {
    let style = match entry.kind.tone() {
        Tone::Bad => theme.bad,
        Tone::Unsettled => theme.warn,
        Tone::Good => theme.good,
        Tone::Deploy => theme.info,
        Tone::Action => theme.accent,
    };
    Span::styled(entry.kind.label(), style)
}

fn draw_entry(area: Rect, buf: &mut Buffer, scene: &Scene, entry: &IncidentEntry, example: Option<&str>) {
    let theme = scene.theme;
    let inside = panel(area, buf, theme, kind(entry, theme));
    let when = format!("{}, {} ago", text::time(entry.at), text::age(scene.now.saturating_sub(entry.at)));
    corner(area, buf, Line::styled(when, theme.dim));
    let gap = || (inside.height > 12).then(Line::default);
    let fact = |label, value: &str, style| field(theme, label, LABEL, Line::styled(clean(value).into_owned(), style));
    let mut text = vec![styled(&entry.sentence, theme.text, theme.info)];
    text.extend(gap());
    text.extend(entry.note.iter().map(|note| fact("Note", note, theme.accent)));
    text.extend(example.map(|error| fact("Example", error, theme.text)));
    text.extend(entry.facts().iter().map(|(label, value)| fact(label, value, theme.text)));
    text.extend(gap().zip(entry.method()).into_iter().flat_map(|(gap, how)| [gap, Line::styled(how, theme.dim)]));
    lines(inside, buf, text.iter().flat_map(|line| wrap(line, inside.width)));
}

fn open(entry: &IncidentEntry, cx: &mut Cx) {
    match &entry.subject {
        EntrySubject::Cause(episode) => cx.reveal(Tab::Parks, super::parks::subject(&episode.pipeline, &episode.cause)),
        EntrySubject::Deploy(pods) => cx.reveal(Tab::Rollout, Section::Pods.of(pods.rollout.as_deref().unwrap_or(""))),
        EntrySubject::Run(run) => cx.reveal(Tab::Replays, &run.id),
        EntrySubject::Skip(_) => cx.forward(Tab::Consumers, Action::Skips),
        EntrySubject::Dismissal(_) => cx.forward(Tab::Replays, Action::Dismissals),
    }
}

impl View for TimelineView {
    fn title(&self) -> String {
        "Timeline".into()
    }

    fn draw(&mut self, area: Rect, buf: &mut Buffer, scene: &Scene) {
        let [area, field] = vertical![*=1, ==u16::from(self.prompt.is_some())].areas(area);
        self.prompt.iter().for_each(|prompt| prompt.draw(field, buf, scene.theme, " Words of a topic or a cause: "));
        if self.report.as_ref().is_none_or(|report| report.entries.is_empty()) {
            return self.draw_list(area, buf, scene);
        }
        let [list, detail] = list_and_detail(area, 68, (area.height / 3).clamp(5, 12));
        self.draw_list(list, buf, scene);
        if let Some((report, entry)) = self.report.as_ref().zip(self.chosen()) {
            draw_entry(detail, buf, scene, entry, report.example(entry));
        }
    }

    fn keys(&self, _: &Scene) -> Vec<Hint> {
        let mut keys = Vec::from_iter(self.chosen().map(|_| Action::Open.hint()));
        keys.extend([Action::Filter.hint(), Action::Copy.labelled("copy Markdown"), Action::Export.hint()]);
        keys.extend([Action::Period.hint(), Action::Jump.labelled("start at")]);
        keys
    }

    fn act(&mut self, action: Action, cx: &mut Cx) {
        match (action, &self.report) {
            (Action::Period, _) if PERIODS.contains(&self.period) => self.set_period(next_after(self.period, &PERIODS)),
            (Action::Period, _) => self.set_period(PERIODS[0]),
            (Action::Jump, _) => {
                let (typed, advice) = (self.typed.clone(), "An age such as 2h, a UTC time such as 08:40, or start:");
                cx.push(TextDialog::new("Start the timeline at", advice, "", move |text, _| {
                    *typed.lock() = Some(TimelinePeriod::Since(filter::period_start(text, now())?));
                    Ok(())
                }));
            }
            (Action::Filter, _) => self.prompt = Some(Prompt::new(&self.words)),
            (Action::Open, _) => self.chosen().into_iter().for_each(|entry| open(entry, cx)),
            (Action::Copy, Some(report)) => cx.copy(report.text()),
            (Action::Export, Some(report)) => export_markdown("timeline", "the timeline", report.text() + "\n", cx),
            (Action::Copy | Action::Export, None) => cx.toast("The timeline is not ready yet"),
            _ => self.has_moved = action != Action::Bottom && (self.table.act(action) || self.has_moved),
        }
    }

    fn back(&mut self, _: &mut Cx) -> bool {
        let was_narrowed = !self.words.is_empty();
        self.set_words(String::new());
        was_narrowed
    }

    fn typing(&self) -> bool {
        self.prompt.is_some()
    }

    fn input(&mut self, event: &Event, _: &mut Cx) {
        let Some(prompt) = &mut self.prompt else { return };
        match (prompt.handle(event), prompt.value().trim().to_owned()) {
            (Typed::Submit, words) => self.set_words(words),
            (Typed::Cancel, _) => {}
            _ => return,
        }
        self.prompt = None;
    }

    fn tick(&mut self, cx: &mut Cx) -> bool {
        let typed = self.typed.lock().take();
        typed.into_iter().for_each(|period| self.set_period(period));
        self.ask(cx);
        // Most answers take less than a frame, and waiting for those spares a blank one.
        let patience = Duration::from_millis(if self.report.is_none() { 5 } else { 0 });
        let Some(answer) = self.task.as_ref().and_then(|task| task.wait(patience)) else { return self.task.is_some() };
        self.task = None;
        match (answer, &mut self.asked) {
            (Ok((report, cost)), Some((.., pause))) => {
                (self.report, *pause) = (Some(report), (cost * PAUSE_PER_COST).clamp(SHORTEST_PAUSE, LONGEST_PAUSE));
            }
            (Ok(_), None) => {}
            (Err(error), _) => cx.error(format!("{error:#}")),
        }
        false
    }
}
