//! Puts one frame together: the header, the open view, its dialogs, the toast, the status row and the footer.

use bytesize::ByteSize;
use ratatui::widgets::Clear;

use super::state::{Shell, Toast};
use crate::app::Placed;
use crate::replay::LedgerHealth;
use crate::rollout::pod::PodState;
use crate::runtime::{SourceKind, SourceState};
use crate::tui::prelude::*;
use crate::tui::theme::color;
use crate::tui::views;

pub const SMALLEST: Size = Size::new(40, 12);
/// A frame costs memory and time for every cell, and a terminal can claim any size.
const LARGEST: Size = Size::new(1000, 300);
/// The order in which tabs lose their names.
const LEAST_NEEDED_FIRST: [Tab; Tab::ALL.len()] = {
    use Tab::*;
    [Overview, Timeline, Tail, Pipelines, Loops, Replays, Rollout, Parks, Consumers]
};

impl Shell {
    pub fn draw(&mut self, size: Size) -> Buffer {
        let area = Rect::new(0, 0, size.width.min(LARGEST.width), size.height.min(LARGEST.height));
        let mut buf = Buffer::empty(area);
        self.is_too_small = size.width < SMALLEST.width || size.height < SMALLEST.height;
        if self.is_too_small {
            let text = format!("Too small: {size}, needs {SMALLEST}");
            notice(area, &mut buf, self.shared.appearance.theme(), &text);
        } else {
            self.draw_all(area, &mut buf);
        }
        self.shared.appearance.fit_to_terminal(&mut buf);
        buf
    }

    fn draw_all(&mut self, area: Rect, buf: &mut Buffer) {
        let (scene, tabs) = (self.shared.scene(), self.shown_tabs());
        let [header, alert, body, status, footer] = vertical![==1, ==1, *=1, ==1, ==1].areas(area);
        let inset = |row: Rect| row.inner(Margin::new(1, 0));
        let stack = &mut self.stacks[self.tab as usize];
        let room = Size::new(body.width - 4, body.height - 2);
        let screen = stack.iter().rposition(|view| view.dialog(room).is_none()).unwrap_or(0);
        // A toast covers nothing. It gets rows of its own under the view, but none that a dialog needs.
        let dialog_height = stack.last().and_then(|top| top.dialog(room)).map(|size| size.height);
        let spare = dialog_height.map_or(body.height / 2, |height| room.height.saturating_sub(height));
        let toast = self.toast.iter().flat_map(|toast| toast_rows(toast, scene.theme, inset(body).width)).collect_vec();
        let [body, below] = vertical![*=1, ==toast.len().min(spare.min(body.height / 2).into()) as u16].areas(body);
        for view in &mut stack[screen..] {
            let inside = match view.dialog(room) {
                Some(size) => dialog(body, buf, scene.theme, &view.title(), size),
                None => body,
            };
            view.draw(inside, buf, &scene);
        }
        // Last, so that no view can cover the profile's name.
        draw_header(inset(header), buf, &scene, &tabs, self.tab);
        views::alerts::line(inset(alert), buf, &scene);
        let toast_area = if toast.len() > below.height.into() { below.union(status) } else { below };
        if !toast_area.intersects(status) {
            draw_status(inset(status), buf, &scene, self.shared.frozen_since.map(|since| since.elapsed()));
        }
        let is_cut = draw_toast(inset(toast_area), buf, toast);
        if let Some(toast) = &mut self.toast {
            toast.is_hidden_by_dialog = is_cut && dialog_height.is_some();
        }
        if let Some(top) = stack.last() {
            draw_footer(inset(footer), buf, &scene, top.as_ref(), stack.len() > 1);
        }
    }
}

/// Fades what is behind a dialog, draws its border, and returns its inside.
fn dialog(body: Rect, buf: &mut Buffer, theme: &Theme, title: &str, inside: Size) -> Rect {
    buf.set_style(body, Style::reset().patch(theme.border));
    let (width, height) = (inside.width.saturating_add(4), inside.height.saturating_add(2));
    // A sliver of the view at each side would only be noise.
    let width = if width.saturating_add(10) >= body.width { body.width } else { width };
    let area = body.centered(Constraint::Length(width), Constraint::Length(height));
    Clear.render(area.outer(Margin::new(1, 0)).intersection(body), buf);
    frame(area, buf, theme.accent, Line::styled(clean(title), theme.title))
}

fn toast_rows(toast: &Toast, theme: &Theme, width: u16) -> Vec<Line<'static>> {
    let (style, sign) = if toast.until.is_some() { (theme.accent, "•") } else { (theme.bad, "✗") };
    wrap(&spans![span!(style.bold(); "{sign}  "), span!(style.bold(); "{}", clean(&toast.text))], width)
}

/// Says whether some of it had no room.
fn draw_toast(area: Rect, buf: &mut Buffer, mut rows: Vec<Line<'static>>) -> bool {
    let is_cut = rows.len() > area.height.into();
    rows.truncate(area.height.into());
    if let Some(last) = rows.last_mut().filter(|_| is_cut) {
        last.push_span(" …");
    }
    lines(area, buf, rows);
    is_cut
}

/// The colour that the profile gives its name.
pub fn profile_color(config: &Config) -> anyhow::Result<Option<Color>> {
    let parse = |Placed { value, place }: &Placed<String>| color(value).map_err(|why| anyhow::anyhow!("{place}{why}"));
    config.color.as_ref().map(parse).transpose()
}

/// The profile's name and `read-only` always show. On a narrow screen "parkwatch" is dropped, then tabs' names.
fn draw_header(area: Rect, buf: &mut Buffer, scene: &Scene, tabs: &[Tab], open: Tab) {
    let (theme, config) = (scene.theme, scene.config);
    let color = profile_color(config).ok().flatten().unwrap_or(Color::Reset);
    let name = fit(Line::raw(clean(&config.name)), (area.width / 3).max(14));
    let mut profile = spans![span!(Style::new().fg(color).bold().reversed(); " {name} ")];
    if config.read_only {
        profile.push_span(span!(theme.warn.bold(); " read-only"));
    }
    let variant = |brand: bool, pad: &str, unnamed: &[Tab]| {
        let mut row = if brand { spans![span!(theme.accent.bold(); "parkwatch ")] } else { Line::default() };
        row.extend(profile.spans.iter().cloned().chain([Span::raw(" ")]));
        for &tab in tabs {
            let key = scene.keys.keys(tab.action()).first().map(|key| format!(" {}", key.short())).unwrap_or_default();
            match tab == open {
                true => row.push_span(span!(theme.badge; "{key} {tab:?} ")),
                false if unnamed.contains(&tab) => row.push_span(span!(theme.key; key)),
                false => row.extend([span!(theme.key; key), span!(" {tab:?}{pad}")]),
            }
        }
        row
    };
    let order = LEAST_NEEDED_FIRST;
    let shorter = (0..=order.len()).map(|unnamed| (false, "", &order[..unnamed]));
    let variants = [(true, " ", &order[..0]), (false, " ", &order[..0])].into_iter().chain(shorter);
    let mut rows = variants.map(|(brand, pad, unnamed)| variant(brand, pad, unnamed));
    let fitting = rows.find(|row| row.width() <= usize::from(area.width));
    lines(area, buf, [fitting.unwrap_or_else(|| profile.clone() + span!(theme.title; " {open:?}"))]);
}

/// As many of the view's keys as fit, then the keys for help and for leaving.
fn draw_footer(area: Rect, buf: &mut Buffer, scene: &Scene, view: &dyn View, is_nested: bool) {
    let item = |key: String, label: &str| [span!(scene.theme.key; key), span!(scene.theme.dim; " {label}  ")];
    if view.typing() {
        let items = view.typing_keys().iter().flat_map(|(key, label)| item(key.to_string(), label));
        return Line::from_iter(items).render(area, buf);
    }
    let bound = |hint: &Hint| !scene.keys.keys(hint.action).is_empty();
    let items = |hints: Vec<Hint>| hints.into_iter().filter(bound).map(|h| item(scene.keys.name(h.action), h.label));
    let leave = if is_nested { Action::Back } else { Action::Quit };
    let last = Line::from_iter(items(vec![Action::Help.hint(), leave.hint()]).flatten());
    let mut offered = view.keys(scene);
    if !view.is_dialog() {
        offered.retain(|hint| hint.action != Action::Freeze);
        let place = if scene.frozen { 0 } else { offered.len() };
        offered.insert(place, Action::Freeze.labelled(if scene.frozen { "unfreeze" } else { "freeze" }));
    }
    let mut row = Line::default();
    for item in items(offered) {
        if row.width() + item.iter().map(Span::width).sum::<usize>() + last.width() > usize::from(area.width) + 2 {
            break;
        }
        row.extend(item);
    }
    row.extend(last.spans);
    row.render(area, buf);
}

/// How far the numbers on screen can be trusted, and the time that they are from.
fn draw_status(area: Rect, buf: &mut Buffer, scene: &Scene, frozen_for: Option<Duration>) {
    let theme = scene.theme;
    let clock = span!(theme.dim; text::clock(scene.now));
    let clock = match frozen_for {
        Some(time) => spans![span!(theme.alarm; " FROZEN {} ", text::age(time.as_millis() as i64)), " ", clock],
        None => spans![clock],
    };
    let kinds = [
        (SourceKind::Kafka, "kafka"),
        (SourceKind::Token, "token"),
        (SourceKind::Metrics, "metrics"),
        (SourceKind::Flows, "flows"),
    ];
    let sources = kinds.into_iter().filter_map(|(kind, name)| sources(scene, kind, name));
    let mut items: Vec<_> = sources.chain(replays(scene)).chain(sampling(scene)).collect();
    let is_trouble = |item: &Line| item.spans.iter().any(|span| span.style == theme.bad);
    if items.iter().any(is_trouble) {
        items.push(spans![span!(theme.key; scene.keys.name(Action::Sources)), span!(theme.dim; " why")]);
    }
    // Where room is short, what is well gives way to what is not.
    let room = usize::from(area.width).saturating_sub(clock.width());
    while items.iter().map(|item| item.width() + 2).sum::<usize>() > room {
        let is_well = |item: &Line| item.spans.get(1).is_some_and(|state| state.style == theme.good);
        let Some(at) = items.iter().skip(1).position(is_well) else { break };
        items.remove(at + 1);
    }
    let row = items.into_iter().map(|item| item.spans).collect::<Vec<_>>().join(&Span::raw("  "));
    split_line(area, buf, row, clock);
}

/// Whether a replay could start, known before it is needed.
fn replays(scene: &Scene) -> Option<Line<'static>> {
    let (theme, replays) = (scene.theme, &scene.snapshot.replays);
    let ready = replays.readiness.iter().filter(|pipeline| pipeline.ready).count();
    let is_unreadable = matches!(replays.ledger, LedgerHealth::Down(_) | LedgerHealth::Broken(_));
    let (style, state) = match replays.readiness.len() {
        _ if scene.pipelines.all().is_empty() => return None,
        _ if is_unreadable => (theme.bad, "not ready".into()),
        0 => (theme.dim, "checking".into()),
        _ if replays.ledger == LedgerHealth::Missing && !scene.config.read_only => (theme.warn, "need a ledger".into()),
        _ if ready == 0 => (theme.bad, "not ready".into()),
        all if ready < all => (theme.bad, format!("{ready}/{all} ready")),
        _ if scene.config.read_only => (theme.warn, "off".into()),
        _ => (theme.good, "ready".into()),
    };
    Some(item(theme, "replays", style, state))
}

/// How much of the busy topic the budget has let through lately, unless it was all.
fn sampling(scene: &Scene) -> Option<Line<'static>> {
    let topic = scene.snapshot.busy_topic().filter(|topic| topic.stale_for(scene.now).is_none())?;
    let fraction = Some(topic.coverage.since(scene.now - 60_000).fraction).filter(|fraction| *fraction < 1.0)?;
    let mut line = item(scene.theme, "sampled", scene.theme.warn, text::share(fraction));
    let budget = scene.config.budget.map(|bytes| ByteSize(bytes).display().si());
    line.extend(budget.map(|budget| span!(scene.theme.dim; " ({budget}/s budget)")));
    Some(line)
}

fn item(theme: &Theme, name: &'static str, style: Style, state: impl Into<String>) -> Line<'static> {
    spans![span!(theme.dim; "{name} "), Span::styled(state.into(), style)]
}

/// One word for all the sources of a kind, if there are any.
fn sources(scene: &Scene, kind: SourceKind, name: &'static str) -> Option<Line<'static>> {
    let theme = scene.theme;
    let all: Vec<_> = scene.snapshot.sources.iter().filter(|source| source.id.kind == kind).collect();
    let count = |state| all.iter().filter(|source| source.state == state).count();
    let (ok, down) = (count(SourceState::Ok), count(SourceState::Down));
    let (style, state) = match all.iter().filter_map(|source| source.last_ok).max() {
        _ if all.is_empty() && (kind != SourceKind::Kafka || scene.config.clusters.is_empty()) => return None,
        _ if down > 0 && ok > 0 => (theme.bad, format!("{down}/{} down", all.len())),
        Some(last_ok) if down > 0 => (theme.bad, format!("down {}", text::age(scene.now - last_ok))),
        None if down > 0 => (theme.bad, "down".into()),
        _ if all.is_empty() || ok < all.len() => (theme.warn, "connecting".into()),
        _ => match scene.snapshot.metrics.as_ref().filter(|_| kind == SourceKind::Metrics) {
            Some(fleet) => {
                let (pods, down) = (fleet.pods.len(), fleet.count(PodState::Down));
                (if down > 0 { theme.warn } else { theme.good }, format!("{}/{pods}", pods - down))
            }
            None => (theme.good, "ok".into()),
        },
    };
    Some(item(theme, name, style, state))
}
