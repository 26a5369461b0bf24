//! Opens the dialog that replays, dismisses or restores some parks.

use super::dismiss::DismissDialog;
use super::{PendingPlans, PlanDialog};
use crate::parks::Selection;
use crate::replay::{ParkChoice, RecordState, RunSummary};
use crate::tui::prelude::*;

/// `action` is `Replay`, `Dismiss` or `Restore`.
pub fn act_on(action: Action, selection: Selection, cx: &mut Cx) {
    open(action, ParkChoice::Parks(selection), cx);
}

/// As [`act_on`], for the parks of a run's records in some states.
pub fn act_on_run(action: Action, run: &RunSummary, states: Vec<RecordState>, cx: &mut Cx) {
    open(action, ParkChoice::Run { id: run.id.clone(), states }, cx);
}

fn open(action: Action, parks: ParkChoice, cx: &mut Cx) {
    if action != Action::Replay {
        return cx.push(DismissDialog::new(parks, action == Action::Restore, cx));
    }
    cx.push(PlanDialog::new("Replay plan", cx, move |choices, cx| {
        PendingPlans::of(cx.app.replays.propose(parks.clone(), choices), |all| all)
    }));
}
