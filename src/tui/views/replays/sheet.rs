//! A plan on screen. Its headline stays above its lines, which scroll, and the question stays under them.

use crate::edit::{DiffLine, DiffLineKind, EditDiff};
use crate::replay::plan::{PlanLine, PlanLineKind, PlanSheet, PlanTable};
use crate::tui::prelude::*;

/// Only a table makes the dialog wider.
const WIDEST: u16 = 110;

pub fn refusal(why: &str, theme: &Theme) -> Line<'static> {
    signed(theme.bad, "✗", why)
}

/// A sentence behind its sign, under which it does not wrap.
pub fn signed(style: Style, sign: &str, text: &str) -> Line<'static> {
    spans![span!(style; "{sign}  "), span!(style; "{}", clean(text))]
}

/// The sentences of plans and runs name flags. On screen they name the key that does the same.
pub fn with_keys(text: &str, keys: &Keymap) -> String {
    let flags = [
        ("--settled-by", Action::SettledBy),
        ("--skip-canary", Action::Overrule),
        ("--skip-hooks", Action::Overrule),
        ("--max-reparks N", Action::Overrule),
        ("--budget", Action::Overrule),
    ];
    let key = |action| format!("the key {}", keys.name(action));
    let mut text = flags.into_iter().fold(text.to_owned(), |text, (flag, action)| text.replace(flag, &key(action)));
    for (flag, action) in [(" --include ", Action::Include), (" --to ", Action::Target)] {
        let parts = text.rsplit_once(flag).and_then(|(before, rest)| Some((before, rest.split_once(' ')?.1)));
        if let Some((before, rest)) = parts.filter(|(_, rest)| rest.starts_with("sends them")) {
            text = format!("{before} {} {rest}", key(action));
        }
    }
    text
}

/// As [`with_keys`], for a plan in which the group that failed can be named.
pub fn with_group_key(text: &str, keys: &Keymap) -> String {
    let remedy = format!("press {} to name the group that failed", keys.name(Action::FailedGroup));
    text.replace("give --group", &remedy).replace("check --group", &remedy)
}

fn plan_line(line: &PlanLine, before: Option<&PlanLine>, scene: &Scene) -> Line<'static> {
    let theme = scene.theme;
    let (label, style) = match line.kind {
        PlanLineKind::Refusal => (theme.bad.bold(), theme.bad),
        PlanLineKind::Risk => (theme.warn.bold(), theme.warn),
        PlanLineKind::Advice => (theme.info.bold(), theme.info),
        PlanLineKind::Edit | PlanLineKind::LeftOut => (theme.title, theme.text),
        PlanLineKind::Routine => (theme.dim, theme.text),
    };
    let text = clean(&line.text);
    let text = match (line.kind, before) {
        (_, Some(before)) if line.label == "becomes" => underline_edit(&clean(&before.text), &text, theme),
        (PlanLineKind::Edit | PlanLineKind::Routine, _) => spans![text.into_owned()],
        _ => spans![span!(style; with_keys(&text, scene.keys))],
    };
    [span!(label; line.lead())].into_iter().chain(text).collect()
}

/// `after`, with the part that differs from `before` underlined.
fn underline_edit(before: &str, after: &str, theme: &Theme) -> Line<'static> {
    let same = |(a, b): (char, char)| (a == b).then(|| a.len_utf8());
    let start: usize = before.chars().zip(after.chars()).map_while(same).sum();
    let tails = before[start..].chars().rev().zip(after[start..].chars().rev());
    let end = after.len() - tails.map_while(same).sum::<usize>();
    let (head, changed, tail) = (&after[..start], &after[start..end], &after[end..]);
    spans![span!("{head}"), span!(theme.key.underlined(); "{changed}"), span!("{tail}")]
}

fn diff_lines(diff: &EditDiff, theme: &Theme) -> Vec<Line<'static>> {
    let line = |line: &DiffLine| {
        let style = match line.kind {
            DiffLineKind::Context => theme.dim,
            DiffLineKind::Removed => theme.bad,
            DiffLineKind::Added => theme.good,
        };
        spans![span!(style; "    {}  ", line.kind.sign()), span!(style; "{}", line.text)]
    };
    let rest = diff.left_out_note().map(|note| Line::styled(format!("       {note}"), theme.warn));
    diff.lines.iter().map(line).chain(rest).collect()
}

#[derive(Default)]
pub struct PlanLayout {
    heading: Vec<Line<'static>>,
    /// Goes before the text.
    table: PlanTable,
    text: Vec<Line<'static>>,
    /// How many of the lines reach to the last risk, and what joins the heading if those do not fit.
    risks: Option<(usize, Line<'static>)>,
    /// What stays in sight above the controls.
    pub foot: Vec<Line<'static>>,
    /// The rows that the dialog draws under the foot.
    pub controls: u16,
    pub pager: Pager,
    /// Whether the last draw had no room for all of the heading and the foot.
    is_cut: bool,
}

impl PlanLayout {
    pub fn show_text(&mut self, text: Vec<Line<'static>>) {
        *self = Self { text, pager: std::mem::take(&mut self.pager), is_cut: self.is_cut, ..Self::default() };
    }

    pub fn show_sheet(&mut self, sheet: &PlanSheet, scene: &Scene) {
        let theme = scene.theme;
        let (mut text, mut labels, mut risks_end) = (Vec::new(), Vec::new(), 0);
        for (at, line) in sheet.lines.iter().enumerate() {
            text.push(plan_line(line, sheet.lines[..at].last(), scene));
            text.extend(line.diff.iter().flat_map(|diff| diff_lines(diff, theme)));
            if line.kind <= PlanLineKind::Risk {
                labels.push(line.label.to_lowercase());
                risks_end = text.len();
            }
        }
        self.show_text(text);
        let warning = format!("Read below: {}", labels.iter().unique().join(", "));
        self.risks = (risks_end > 0).then(|| (risks_end, signed(theme.warn.bold(), "▲", &warning)));
        self.heading = vec![Line::styled(sheet.headline.clone(), theme.title)];
        self.table = sheet.table.clone();
    }

    /// With a blank row under it. No row is wider than `width`.
    fn table_rows(&self, width: u16, scene: &Scene) -> Vec<Line<'static>> {
        let table = self.table.fitted(Some(width));
        let mut rows = Vec::from_iter(table.iter().map(|row| fit(plan_line(row, None, scene), width)));
        if let Some(headings) = rows.first_mut() {
            headings.style = scene.theme.heading;
            rows.push(Line::default());
        }
        rows
    }

    fn foot_height(&self, width: u16) -> u16 {
        let rows = wrapped_height(&self.foot, width).saturating_add(self.controls);
        rows.saturating_add(u16::from(rows > 0))
    }

    pub fn size(&self, screen: Size) -> Size {
        let table = self.table.fitted(Some(screen.width));
        let needed = table.iter().map(|row| Line::raw(row.lead() + &row.text).width()).max().unwrap_or(0);
        let width = screen.width.min(u16::try_from(needed).unwrap_or(u16::MAX).max(WIDEST));
        let heading = wrapped_height(&self.heading, width).saturating_add(self.heading.len() as u16);
        let parts = [
            heading,
            u16::try_from(table.len() + usize::from(!table.is_empty())).unwrap_or(u16::MAX),
            wrapped_height(&self.text, width).max(1),
            self.foot_height(width),
        ];
        Size::new(width, parts.into_iter().fold(0, u16::saturating_add))
    }

    /// Whether what a yes would do could be seen whole.
    pub fn is_whole(&self) -> bool {
        !self.is_cut
    }

    /// Returns the room for the controls.
    pub fn draw(&mut self, area: Rect, buf: &mut Buffer, scene: &Scene) -> Rect {
        let (theme, width) = (scene.theme, area.width);
        let mut heading = Vec::from_iter(self.heading.iter().flat_map(|line| wrap(line, width)));
        let foot = self.foot_height(width);
        let room = area.height.saturating_sub(foot).saturating_sub(heading.len() as u16);
        self.is_cut = room == 0;
        // The row under the headline is blank, unless the risks need it or the screen is very small.
        let table = self.table_rows(width, scene);
        let body = [&table[..], &self.text].concat();
        let to_last_risk = |(end, _): &(usize, _)| wrapped_height(&body[..table.len() + end], width);
        let needed = self.risks.as_ref().map_or(0, to_last_risk);
        match &self.risks {
            Some((_, warning)) if needed > room && room > 1 => heading.push(warning.clone()),
            _ if needed < room && room > 1 && !heading.is_empty() => heading.push(Line::default()),
            _ => {}
        }
        let foot = foot.min(area.height.saturating_sub(1));
        let [above, foot] = vertical![*=1, ==foot].areas(area);
        let [top, text] = vertical![==heading.len() as u16, *=1].areas(above);
        let [rule, foot, controls] = vertical![==foot.height.min(1), *=1, ==self.controls].areas(foot);
        lines(top, buf, heading);
        self.pager.draw(text, buf, theme, &body);
        let more = self.pager.more_below(scene.keys);
        let length = usize::from(width).saturating_sub(if more.is_empty() { 0 } else { more.chars().count() + 2 });
        split_line(rule, buf, span!(theme.border; "─".repeat(length)), span!(theme.dim; more));
        lines(foot, buf, self.foot.iter().flat_map(|line| wrap(line, width)));
        if self.is_cut {
            lines(controls, buf, [refusal("Enlarge the window to go on.", theme)]);
        }
        if self.is_cut { Rect::ZERO } else { controls }
    }
}
