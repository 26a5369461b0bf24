//! What the way that a run stopped means, and what the operator can do next.

use super::{RunState, RunSummary};
use crate::record::text::{clean, plural};
use crate::replay::RecordState::{self, *};
use crate::replay::sender::Ending;
use crate::replay::{Guard, SendError};

/// A way past the guard that paused a run, other than mending the cause.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Overrule {
    Canary,
    Reparks,
    Hooks,
    Budget,
}

impl RunSummary {
    pub fn overrule(&self) -> Option<Overrule> {
        match self.guard {
            Some(Guard::Reparks) => Some(Overrule::Reparks),
            Some(Guard::Hook) => Some(Overrule::Hooks),
            Some(Guard::Outcomes) => Some(Overrule::Budget),
            _ => (self.canary_failed && self.state == RunState::Paused).then_some(Overrule::Canary),
        }
    }

    /// The states whose parks are left for the operator to replay or dismiss.
    pub fn leftovers(&self) -> Vec<RecordState> {
        let states = [Reparked, NoOutput, Unknown, Failed].into_iter().chain(self.over.then_some(Planned));
        states.filter(|state| self.records[*state] > 0 && !self.backfill).collect()
    }

    /// The question to ask if the run has paused for a person to look at its canary.
    pub fn review_question(&self) -> Option<String> {
        let rest = plural(self.records[Planned], "event");
        (self.guard == Some(Guard::Review)).then(|| format!("Send the other {rest} to {}", self.target()))
    }

    /// Why the run is not done, and the command to give next. `None` only if it is done.
    pub fn why_not_done(&self) -> Option<String> {
        let (id, why) = (&self.id, self.why.as_deref().map(clean));
        Some(match (self.state, why) {
            (RunState::Done, _) => return None,
            (RunState::Paused, why) => {
                format!("paused: {}.\nTo carry on: parkwatch replay resume {id}", why.unwrap_or_default())
            }
            (RunState::Incomplete, _) => {
                format!("not every record got through; `parkwatch replay show {id} --records` lists them")
            }
            (state, Some(why)) => format!("the run is {}: {why}", state.label()),
            (state, None) => format!("the run is {}", state.label()),
        })
    }
}

/// Why this process no longer holds a run. `None` if the run finished, paused or was aborted.
pub fn why_hold_was_lost(ending: &Result<Ending, SendError>) -> Option<String> {
    Some(match ending {
        Ok(Ending::AtRest) => return None,
        Ok(Ending::Held(run)) => format!("nothing was sent from here: the run is {run}"),
        Ok(Ending::Deposed) => "this process fell silent for a whole lease, and another took the run over".into(),
        Err(error) => format!("{error}; the run keeps its records"),
    })
}

#[cfg(test)]
mod tests {
    use super::RunState::*;
    use super::*;

    #[test]
    fn only_a_run_that_is_done_has_nothing_to_explain() {
        let why = |state| RunSummary { id: "r-1".into(), state, ..RunSummary::default() }.why_not_done();
        assert_eq!(why(Done), None);
        assert!([Running, Interrupted, Aborted, Incomplete].map(why).iter().all(Option::is_some));
        assert!(why(Paused).unwrap().ends_with("parkwatch replay resume r-1"));
    }

    #[test]
    fn each_guard_has_its_own_way_on() {
        let paused = |guard, canary_failed| RunSummary { state: Paused, guard, canary_failed, ..RunSummary::default() };
        assert_eq!(paused(Some(Guard::Reparks), true).overrule(), Some(Overrule::Reparks));
        assert_eq!(paused(None, true).overrule(), Some(Overrule::Canary));
        assert_eq!(paused(Some(Guard::Review), false).overrule(), None);
        assert!(paused(Some(Guard::Review), false).review_question().is_some());
        assert_eq!(paused(Some(Guard::Canary), true).review_question(), None);
    }

    #[test]
    fn unsent_records_are_left_over_only_once_the_run_is_over() {
        let mut run = RunSummary::default();
        (run.records[Planned], run.records[Sent], run.records[Failed]) = (1, 1, 1);
        assert_eq!(run.leftovers(), [Failed]);
        assert_eq!(RunSummary { over: true, ..run.clone() }.leftovers(), [Failed, Planned]);
        assert_eq!(RunSummary { backfill: true, ..run }.leftovers(), []);
    }
}
