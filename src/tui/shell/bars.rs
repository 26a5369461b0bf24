//! The rows around the view: the header, the status row and the footer.

use bytesize::ByteSize;

use crate::app::Placed;
use crate::replay::LedgerHealth;
use crate::rollout::pod::PodState;
use crate::runtime::{SourceKind, SourceState};
use crate::tui::prelude::*;
use crate::tui::theme::color;

/// The colour that the profile gives its name.
pub fn profile_color(config: &Config) -> anyhow::Result<Option<Color>> {
    let parse = |Placed { value, place }: &Placed<String>| color(value).map_err(|why| anyhow::anyhow!("{place}{why}"));
    config.color.as_ref().map(parse).transpose()
}

/// The profile's name and `read-only` always show. On a narrow screen "parkwatch" is dropped, then the tabs' names.
pub fn header(area: Rect, buf: &mut Buffer, scene: &Scene, open: Tab) {
    let (theme, config) = (scene.theme, scene.config);
    let color = profile_color(config).ok().flatten().unwrap_or(Color::Reset);
    let name = fit(Line::raw(clean(&config.name)), (area.width / 3).max(14));
    let mut profile = spans![span!(Style::new().fg(color).bold().reversed(); " {name} ")];
    if config.read_only {
        profile.push_span(span!(theme.warn.bold(); " read-only"));
    }
    let variant = |brand: bool, pad: &str, all_named: bool| {
        let mut row = if brand { spans![span!(theme.accent.bold(); "parkwatch ")] } else { Line::default() };
        row.extend(profile.spans.iter().cloned().chain([Span::raw(" ")]));
        for tab in Tab::ALL {
            let key = scene.keys.name(tab.action());
            match tab == open {
                true => row.push_span(span!(theme.badge; " {key} {tab:?} ")),
                false if all_named => row.extend([span!(theme.key; " {key}"), span!(" {tab:?}{pad}")]),
                false => row.push_span(span!(theme.key; " {key} ")),
            }
        }
        row
    };
    let variants = [(true, " ", true), (false, " ", true), (false, "", true), (false, "", false)];
    let mut rows = variants.into_iter().map(|(brand, pad, all_named)| variant(brand, pad, all_named));
    let fitting = rows.find(|row| row.width() <= usize::from(area.width));
    lines(area, buf, [fitting.unwrap_or_else(|| profile.clone() + span!(theme.title; " {open:?}"))]);
}

/// As many of the view's keys as fit, then the keys for help and for leaving.
pub fn footer(area: Rect, buf: &mut Buffer, scene: &Scene, view: &dyn View, is_nested: bool) {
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
pub fn status(area: Rect, buf: &mut Buffer, scene: &Scene, frozen_for: Option<Duration>) {
    let theme = scene.theme;
    let clock = span!(theme.dim; text::clock(scene.now));
    let clock = match frozen_for {
        Some(time) => spans![span!(theme.alarm; " FROZEN {} ", text::age(time.as_millis() as i64)), " ", clock],
        None => spans![clock],
    };
    let kinds = [(SourceKind::Kafka, "kafka"), (SourceKind::Metrics, "metrics"), (SourceKind::Flows, "flows")];
    let sources = kinds.into_iter().filter_map(|(kind, name)| sources(scene, kind, name));
    let mut items: Vec<_> = sources.chain(replays(scene)).chain(reading(scene)).collect();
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
        _ if ready == 0 => (theme.bad, "not ready".into()),
        all if ready < all => (theme.bad, format!("{ready}/{all} ready")),
        _ if scene.config.read_only => (theme.warn, "off".into()),
        _ => (theme.good, "ready".into()),
    };
    Some(item(theme, "replays", style, state))
}

/// How much of the busy topic the budget has let through lately.
fn reading(scene: &Scene) -> Option<Line<'static>> {
    let topic = scene.snapshot.busy_topic().filter(|topic| topic.stale_for(scene.now).is_none())?;
    let fraction = topic.coverage.since(scene.now - 60_000).fraction;
    let style = if fraction < 1.0 { scene.theme.warn } else { scene.theme.good };
    let mut line = item(scene.theme, "reading", style, text::share(fraction));
    let budget = scene.config.budget.filter(|_| fraction < 1.0).map(|bytes| ByteSize(bytes).display().si());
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
