//! Replays on screen: the list of runs, one run's records and audit trail, and every dialog that leads to a write.

mod backfill;
mod dismiss;
mod dossier;
mod figures;
mod list;
mod overview;
mod plan;
mod planning;
mod records;
mod run;
mod steer;

pub use figures::banner;
pub use list::ReplaysView;
pub use overview::overview;
pub use steer::confirm_quit;

use crate::engine::replays::Subject;
use crate::tui::prelude::*;
use crate::watch::parks::Selection;

/// Opens the dialog for `action`, which is a replay, a dismissal or its undoing.
pub fn act_on(action: Action, selection: Selection, cx: &mut Cx) {
    act_on_subject(action, Subject::Parks(selection), cx);
}

fn act_on_subject(action: Action, subject: Subject, cx: &mut Cx) {
    match action {
        Action::Replay => cx.push(plan::PlanDialog::new(plan::Request::Parks(subject), cx)),
        _ => cx.push(dismiss::DismissDialog::new(subject, action == Action::Restore, cx)),
    }
}

/// The hint for a backfill, if any pipeline can have one.
pub fn backfill_hint(config: &Config) -> Option<Hint> {
    backfill::pipelines(config).next().map(|_| Action::Backfill.hint())
}

pub fn open_backfill(cx: &mut Cx) {
    cx.go(Tab::Replays);
    cx.push(backfill::BackfillForm::new(cx.config));
}
