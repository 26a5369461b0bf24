//! Replays on screen: the list of runs, one run's records and audit trail, and every dialog that leads to a write.

mod details;
mod dismiss;
mod figures;
mod list;
mod overview;
mod plan;
mod planning;
mod records;
mod run;
mod steer;

use crate::parks::Selection;
use crate::replay::ParkChoice;
use crate::tui::prelude::*;

pub use figures::banner;
pub use list::ReplaysView;
pub use overview::overview;
pub use plan::{PlanDialog, PlanRequest};
pub use planning::refusal;
pub use steer::confirm_quit;

/// Opens the dialog for `action`, which is a replay, a dismissal or its undoing.
pub fn act_on(action: Action, selection: Selection, cx: &mut Cx) {
    act_on_subject(action, ParkChoice::Parks(selection), cx);
}

fn act_on_subject(action: Action, subject: ParkChoice, cx: &mut Cx) {
    match action {
        Action::Replay => cx.push(plan::PlanDialog::new(plan::PlanRequest::Parks(subject), cx)),
        _ => cx.push(dismiss::DismissDialog::new(subject, action == Action::Restore, cx)),
    }
}

/// The hint for a backfill, if any pipeline can have one.
pub fn backfill_hint(config: &Config) -> Option<Hint> {
    super::lago::backfill::pipelines(config).next().map(|_| Action::Backfill.hint())
}

pub fn open_backfill(cx: &mut Cx) {
    cx.go(Tab::Replays);
    cx.push(super::lago::backfill::BackfillForm::new(cx.config));
}
