//! What the dialogs for a replay and a dismissal share: the wait for a plan, and the way that it is laid out.

use super::figures;
use crate::replay::plan::Omissions;
use crate::tui::prelude::*;

pub const LABEL: usize = 14;
const WIDEST: u16 = 110;

/// Gives a task's answer, or else its progress.
type PollPlans<T> = Box<dyn Fn() -> Result<anyhow::Result<Vec<T>>, Progress>>;

pub enum PendingPlans<T> {
    Waiting(PollPlans<T>, Progress),
    Failed(String),
    /// One plan for each pipeline. These, and nothing newer, are what a yes carries out.
    Ready(Vec<T>),
}

impl<T: 'static> PendingPlans<T> {
    pub fn of<A: 'static>(task: Task<A>, plans: fn(A) -> Vec<T>) -> Self {
        let poll = move || task.poll().map(|answer| answer.map(plans)).ok_or_else(|| task.progress());
        Self::Waiting(Box::new(poll), Progress::default())
    }

    /// Says whether the plans are still awaited.
    pub fn poll(&mut self) -> bool {
        let Self::Waiting(poll, progress) = self else { return false };
        match poll() {
            Ok(Ok(plans)) => *self = Self::Ready(plans),
            Ok(Err(error)) => *self = Self::Failed(format!("{error:#}")),
            Err(latest) => *progress = latest,
        }
        matches!(self, Self::Waiting(..))
    }

    pub fn plans(&mut self) -> &mut [T] {
        if let Self::Ready(plans) = self { plans } else { &mut [] }
    }

    /// What to show, with `describe` for each plan once they have come.
    pub fn text(&self, scene: &Scene, describe: impl Fn(&T) -> Vec<Line<'static>>) -> Vec<Line<'static>> {
        let theme = scene.theme;
        match self {
            Self::Waiting(_, progress) => {
                let label = if progress.label.is_empty() { "Planning".into() } else { figures::progress(progress) };
                let share = progress.total.map(|total| progress.done as f64 / total as f64);
                let bar = share.into_iter().flat_map(|share| bar(share, 34, theme.accent, theme));
                let spinner = span!(theme.accent; "{}  ", spinner(scene.now));
                vec![spans![spinner, label], bar.collect(), Line::styled("Nothing has been written.", theme.dim)]
            }
            Self::Failed(why) => vec![refusal(why, theme)],
            Self::Ready(plans) => plans.iter().map(describe).collect::<Vec<_>>().join(&Line::default()),
        }
    }
}

pub fn refusal(why: &str, theme: &Theme) -> Line<'static> {
    spans![span!(theme.bad; "✗  "), span!(theme.bad; "{}", clean(why))]
}

pub fn fact(theme: &Theme, label: &str, text: &str) -> impl Iterator<Item = Line<'static>> {
    let labels = std::iter::once(label).chain(std::iter::repeat(""));
    labels.zip(text.lines()).map(|(label, line)| field(theme, label, LABEL, clean(line).into_owned()))
}

pub fn left_out(omissions: &Omissions, theme: &Theme) -> impl Iterator<Item = Line<'static>> {
    let labels = std::iter::once("Left out").chain(std::iter::repeat(""));
    labels.zip(omissions.iter()).map(|(label, left)| {
        let what = span!(theme.warn; left.headline());
        let offer = span!(theme.dim; if left.can_be_overruled { " (can be included)" } else { "" });
        field(theme, label, LABEL, spans![what, span!(": {}", clean(&left.why)), offer])
    })
}

/// A plan on screen: its text scrolls, while the verdict and the question stay in sight under it.
#[derive(Default)]
pub struct PlanLayout {
    pub text: Vec<Line<'static>>,
    pub verdict: Vec<Line<'static>>,
    /// The rows that the dialog draws under the verdict.
    pub controls: u16,
    pub pager: Pager,
    /// Whether the last draw had no room for all of the verdict.
    is_cut: bool,
}

impl PlanLayout {
    fn footer_height(&self, width: u16) -> u16 {
        let rows = wrapped_height(&self.verdict, width).saturating_add(self.controls);
        rows.saturating_add(u16::from(rows > 0))
    }

    pub fn size(&self, screen: Size) -> Size {
        let width = screen.width.min(WIDEST);
        Size::new(width, wrapped_height(&self.text, width).saturating_add(self.footer_height(width)))
    }

    /// The answer, unless it is a yes to something that could not be seen whole.
    pub fn accept(&self, answer: Option<bool>) -> Option<bool> {
        answer.filter(|yes| !(*yes && self.is_cut))
    }

    /// Returns the room for the controls.
    pub fn draw(&mut self, area: Rect, buf: &mut Buffer, scene: &Scene) -> Rect {
        let theme = scene.theme;
        let foot = self.footer_height(area.width).min(area.height.saturating_sub(1));
        self.is_cut = foot < self.footer_height(area.width);
        let [text, foot] = vertical![*=1, ==foot].areas(area);
        let [rule, verdict, controls] = vertical![==foot.height.min(1), *=1, ==self.controls].areas(foot);
        self.pager.draw(text, buf, theme, &self.text);
        let more = self.pager.more_below(scene.keys);
        let width = usize::from(area.width).saturating_sub(if more.is_empty() { 0 } else { more.chars().count() + 2 });
        split_line(rule, buf, span!(theme.border; "─".repeat(width)), span!(theme.warn; more));
        lines(verdict, buf, self.verdict.iter().flat_map(|line| wrap(line, area.width)));
        if self.is_cut {
            lines(controls, buf, [refusal("Enlarge the window to go on.", theme)]);
        }
        if self.is_cut { Rect::ZERO } else { controls }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_yes_counts_only_if_the_whole_verdict_was_in_sight() {
        let answers =
            |is_cut| [true, false].map(|yes| PlanLayout { is_cut, ..PlanLayout::default() }.accept(Some(yes)));
        assert_eq!((answers(false), answers(true)), ([Some(true), Some(false)], [None, Some(false)]));
    }
}
