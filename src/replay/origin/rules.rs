//! The verdict on a record that went back to its origin. Silence counts only where a new park would have been recognised.

use crate::replay::RecordState::{Confirmed, Consumed, Reparked, Unknown};
use crate::replay::sender::{Circumstances, Evidence, NOT_SETTLED, OUTPUTS_DELETED, RecordVerdict, RunRules};
use crate::replay::{Counts, DoneWhen, Plan, ReplaySettings, Run, World};

const STILL_RETRYING: &str = "it failed again, and was still in its retry topics when the run stopped waiting";
const UNRECOGNISABLE: &str = "if it failed again, that cannot be told from other failures";
const UNFOLLOWED: &str = "it went to a retry topic whose group is not known, or to another dead-letter topic";
const SHARE_GROUP: &str = "it was sent and has not parked again, but a share group's progress cannot be seen";

pub struct OriginRules;

impl<W: World> RunRules<W> for OriginRules {
    fn new(_: &Run, _: bool) -> Self {
        Self
    }

    fn verdict(plan: &Plan, _: &Evidence, around: Circumstances) -> RecordVerdict {
        verdict(plan, around)
    }

    fn review(plan: &Plan, canary: &Counts, _: &ReplaySettings) -> Option<&'static str> {
        if plan.share_group && canary[Unknown] > 0 {
            return Some(
                "the canary has not parked again, but parkwatch cannot see a share group's progress. Check that it was \
                 processed",
            );
        }
        let why =
            "the canary was consumed, but parkwatch cannot tell whether it failed again. Check that it was processed";
        (canary[Consumed] > 0).then_some(why)
    }
}

fn verdict(plan: &Plan, around: Circumstances) -> RecordVerdict {
    // In a ledger of version 1, `consumed` is never final for such a run.
    let only_consumed = |why| (if plan.is_pending(Consumed) { Unknown } else { Consumed }, Some(why));
    match around {
        Circumstances { parked_again: true, .. } => (Reparked, None),
        _ if plan.share_group => (Unknown, Some(SHARE_GROUP)),
        Circumstances { read: false, was_retried: true, .. } => (Unknown, Some(STILL_RETRYING)),
        Circumstances { read: false, .. } => (Unknown, Some(NOT_SETTLED)),
        Circumstances { has_gap: true, .. } => (Unknown, Some(OUTPUTS_DELETED)),
        Circumstances { escaped: true, .. } => only_consumed(UNFOLLOWED),
        _ if around.has_look_alike || matches!(plan.proof, DoneWhen::NoPark { blind: true, .. }) => {
            only_consumed(UNRECOGNISABLE)
        }
        _ => (Confirmed, None),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::replay::fixtures::plan;

    #[test]
    fn only_silence_that_was_read_and_could_be_understood_confirms() {
        let state = |blind, version, around| {
            let proof = DoneWhen::NoPark { followers: Vec::new(), aliases: Vec::new(), blind };
            verdict(&Plan { proof, version, ..plan(1) }, around).0
        };
        let read = Circumstances { read: true, ..Circumstances::default() };
        assert_eq!([state(false, 2, read), state(true, 2, read), state(true, 1, read)], [Confirmed, Consumed, Unknown]);
        for (around, expected) in [
            (Circumstances::default(), Unknown),
            (Circumstances { parked_again: true, ..read }, Reparked),
            (Circumstances { has_gap: true, ..read }, Unknown),
            (Circumstances { escaped: true, ..read }, Consumed),
            (Circumstances { has_look_alike: true, ..read }, Consumed),
        ] {
            assert_eq!(state(false, 2, around), expected, "{around:?}");
        }
    }

    #[test]
    fn a_share_groups_silence_proves_nothing() {
        let plan = Plan { proof: DoneWhen::default(), share_group: true, ..plan(1) };
        let state = |parked_again| verdict(&plan, Circumstances { read: true, parked_again, ..Default::default() }).0;
        assert_eq!([false, true].map(state), [Unknown, Reparked]);
    }
}
