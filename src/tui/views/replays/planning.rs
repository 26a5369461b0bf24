//! What the dialogs for a replay and a dismissal share: the wait for a plan, and the way that it is laid out.

use super::figures;
use crate::replay::Omissions;
use crate::runtime::{Progress, Task};
use crate::tui::prelude::*;

pub const LABEL: usize = 14;
const WIDEST: u16 = 110;

/// Looks in on a task: its answer, or else how far it is.
type Poll<T> = Box<dyn Fn() -> Result<anyhow::Result<Vec<T>>, Progress>>;

pub enum Planning<T> {
    Waiting(Poll<T>, Progress),
    Failed(String),
    /// One plan for each pipeline. These, and nothing newer, are what a yes carries out.
    Ready(Vec<T>),
}

impl<T: 'static> Planning<T> {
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
        let what = span!(theme.warn; "{} {}", text::count(left.count), left.reason.name());
        let doubt = span!(theme.dim; if left.doubt { " (can be included)" } else { "" });
        field(theme, label, LABEL, spans![what, span!(": {}", clean(&left.why)), doubt])
    })
}

/// A plan on screen: its text scrolls, while the verdict and the question stay in sight under it.
#[derive(Default)]
pub struct Sheet {
    pub text: Vec<Line<'static>>,
    pub verdict: Vec<Line<'static>>,
    /// The rows that the dialog draws under the verdict.
    pub controls: u16,
    pub pager: Pager,
    /// Whether the last draw had no room for all of the verdict. No yes counts then.
    pub is_cut: bool,
}

impl Sheet {
    fn foot(&self, width: u16) -> u16 {
        let rows = wrapped_height(&self.verdict, width).saturating_add(self.controls);
        rows.saturating_add(u16::from(rows > 0))
    }

    pub fn size(&self, screen: Size) -> Size {
        let width = screen.width.min(WIDEST);
        Size::new(width, wrapped_height(&self.text, width).saturating_add(self.foot(width)))
    }

    /// Returns the room for the controls.
    pub fn draw(&mut self, area: Rect, buf: &mut Buffer, scene: &Scene) -> Rect {
        let theme = scene.theme;
        let foot = self.foot(area.width).min(area.height.saturating_sub(1));
        self.is_cut = foot < self.foot(area.width);
        let [text, foot] = vertical![*=1, ==foot].areas(area);
        let [rule, verdict, controls] = vertical![==foot.height.min(1), *=1, ==self.controls].areas(foot);
        self.pager.draw(text, buf, theme, &self.text);
        let more = match self.pager.below() {
            0 => String::new(),
            rows => format!("↓ {} more ({})", text::plural(rows as u64, "line"), scene.keys.name(Action::Down)),
        };
        let width = usize::from(area.width).saturating_sub(if more.is_empty() { 0 } else { more.chars().count() + 2 });
        split_line(rule, buf, span!(theme.border; "─".repeat(width)), span!(theme.warn; more));
        lines(verdict, buf, self.verdict.iter().flat_map(|line| wrap(line, area.width)));
        if self.is_cut {
            lines(controls, buf, [refusal("Enlarge the window to go on.", theme)]);
        }
        if self.is_cut { Rect::ZERO } else { controls }
    }
}
