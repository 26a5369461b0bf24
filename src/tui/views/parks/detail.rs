//! The panel about the group under the cursor.

use crate::parks::{Groups, ParkGroup, ParkState, Retention};
use crate::tui::prelude::*;

const LABEL: usize = 9;

pub fn ago(at: Millis, now: Millis) -> String {
    or_unknown((at >= 0).then_some(at), |at| text::age(now.saturating_sub(at)))
}

pub fn trend(group: &ParkGroup) -> Vec<Option<f64>> {
    group.trend.iter().map(|parks| (group.unlisted == 0).then_some(f64::from(*parks))).collect()
}

pub fn expiry_style(group: &ParkGroup, scene: &Scene) -> Style {
    let soon = scene.now + scene.config.alerts.expiring_within.as_millis() as Millis;
    if group.expires().is_some_and(|at| at < soon) { scene.theme.warn } else { scene.theme.dim }
}

pub fn draw(area: Rect, buf: &mut Buffer, scene: &Scene, groups: &Groups, group: &ParkGroup) {
    let theme = scene.theme;
    let inner = panel(area, buf, theme, group.pipeline_text());
    let describe = |state| Some(format!("{} {}", count(group.tally.in_state(state).filter(|n| *n > 0)?), state.name()));
    corner(area, buf, Line::styled(ParkState::ALL.into_iter().filter_map(describe).join(", "), theme.dim));
    let [left, right] = horizontal![*=3, *=if inner.width >= 110 { 2 } else { 0 }].spacing(0).areas(inner);
    let left = Rect { width: left.width - if right.is_empty() { 0 } else { 3 }, ..left };
    let facts = facts(group, scene);
    let mut text = wrap(&Line::raw(clean(&group.key.label)).bold(), left.width);
    text.truncate(usize::from(left.height).saturating_sub(facts.len()).max(1));
    lines(left, buf, text.into_iter().chain(facts));
    if !right.is_empty() && group.unlisted == 0 {
        let [top, bars, axis] = vertical![==1, *=1, ==1].areas(right);
        chart(bars, buf, &trend(group), None, theme.accent);
        let step = text::age((groups.span.end - groups.span.start) / group.trend.len() as Millis);
        let peak = count(group.trend.iter().copied().max().unwrap_or(0).into());
        lines(top, buf, [Line::styled(format!("at most {peak} in {step}"), theme.dim)]);
        let start = format!("{} ago", ago(groups.span.start, groups.span.end));
        split_line(axis, buf, Line::styled(start, theme.dim), Line::styled("now", theme.dim));
    }
}

fn facts<'a>(group: &'a ParkGroup, scene: &Scene) -> Vec<Line<'a>> {
    let (theme, tally) = (scene.theme, &group.tally);
    let dim = |text: String| Span::styled(text, theme.dim);
    let when = |at| [Span::raw(text::time(at)), dim(format!(" {} ago", ago(at, scene.now)))];
    let mut seen = Line::from_iter(when(tally.first));
    seen.extend([dim("  last ".into())].into_iter().chain(when(tally.last)));
    let mut tenants = spans![or_unknown(group.tenants, |tenants| format!("{} hit, most:", count(tenants))), "  "];
    for (tenant, parks) in &group.top_tenants {
        tenants.extend([Span::styled(clean(tenant), theme.info), dim(format!(" ×{}  ", count(*parks)))]);
    }
    let expires = match (group.retention, group.expires()) {
        (Retention::Unknown, _) => spans![text::UNKNOWN, dim("  the topic's retention is not known".into())],
        (Retention::For(_), None) => spans![text::UNKNOWN, dim("  none of these needs a replay".into())],
        (_, at) => {
            let at = at.map(|at| format!("  the oldest unsettled park may go at {}", text::time(at)));
            let expiry = Span::styled(group.expiry_text(scene.now), expiry_style(group, scene)).not_dim();
            spans![expiry, dim(at.unwrap_or_default())]
        }
    };
    let hazard = group.hazards.map(|(parks, hazard)| format!("▲ {}: {}", plural(parks, "park"), hazard.why));
    let hazard = hazard.map(|hazard| ("unsafe", Line::styled(hazard, theme.warn)));
    let hits = (group.pipelines.len() > 1).then(|| ("hits", Line::styled(group.pipelines.join(", "), theme.info)));
    let facts = hits.into_iter().chain([("first", seen), ("tenants", tenants), ("expires", expires)]).chain(hazard);
    facts.map(|(label, value)| field(theme, label, LABEL, value)).collect()
}
