//! The first and the last row: who and where we are, and which keys work.

use ratatui::style::Color;

use crate::app::Placed;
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
