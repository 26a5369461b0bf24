//! When a run pauses by itself. Each reason says what happened, and what to do.

use super::consumer::Lagging;
use super::tracker::Tracker;
use crate::replay::RecordState::{Confirmed, NoOutput, Planned, Reparked, Unknown, Valueless};
use crate::replay::{Counts, Guard, Plan, ReplaySettings, Run};
use crate::runtime::prelude::*;

#[derive(Clone, Debug, PartialEq)]
pub struct GuardPause {
    pub guard: Guard,
    pub why: String,
}

pub fn pause(guard: Guard, why: String) -> Option<GuardPause> {
    Some(GuardPause { guard, why })
}

pub fn span(time: Duration) -> String {
    text::age(time.as_millis() as i64)
}

pub fn fault(why: &str) -> GuardPause {
    GuardPause { guard: Guard::Fault, why: format!("{why}. Nothing is lost: mend that, then resume") }
}

/// Why the settled canary failed, if it did.
pub fn canary(run: &Run, valueless_advice: &str) -> Option<GuardPause> {
    let (before, sent_before) = run.canary?;
    let outcomes = run.counts.since(&before);
    let no_output_is_bad = !run.plan.is_partial() || outcomes[Confirmed] == 0;
    let is_bad = |state| match state {
        Reparked | Valueless => true,
        // It is the best that a share group's records can do, and a person reviews such a canary.
        Unknown => !run.plan.share_group,
        NoOutput => no_output_is_bad,
        _ => false,
    };
    let bad = outcomes.iter().filter(|(state, _)| is_bad(*state));
    let bad = bad.map(|(state, n)| format!("{n} {}", state.label())).join(", ");
    let advice = match outcomes[Valueless] {
        0 => {
            "Mend the consumer, then resume to try a new canary, or overrule it (--skip-canary) to send the rest anyway"
        }
        _ => valueless_advice,
    };
    let why = format!("the canary of {} failed: {bad}. {advice}", run.sent - sent_before);
    (!bad.is_empty()).then_some(GuardPause { guard: Guard::Canary, why })
}

/// The pause for a person to judge a canary that did not fail, if `why` gives a reason and there is more to send.
pub fn review(run: &Run, why: impl FnOnce(&Counts) -> Option<&'static str>) -> Option<GuardPause> {
    let (found, left) = (why(&run.counts.since(&run.canary?.0))?, run.counts[Planned]);
    let why = format!("{found}, then resume to send the other {}", count(left));
    (left > 0).then_some(GuardPause { guard: Guard::Review, why })
}

pub fn stalled_rider(plan: &Plan, group: &str, records: usize, stalled: Duration) -> GuardPause {
    let why = format!(
        "everything is sent, and {} has processed it. But the group {group} failed on {} of these events too, and has not \
         committed for {}. Its parks stay held: get it running, then resume. If it is gone for good, abort",
        plan.reader(),
        count(records as u64),
        span(stalled)
    );
    GuardPause { guard: Guard::Stalled, why }
}

/// What a run that is not paused is waiting for, if that is worth saying.
pub fn waiting_for(plan: &Plan, tracker: &Tracker, now: Duration) -> Option<String> {
    const WORTH_SAYING: Duration = Duration::from_secs(10);
    let (group, stalled) = (plan.reader(), tracker.stalled_for(0, now));
    match (tracker.consumer.lagging(), tracker.retrying() as u64) {
        _ if plan.share_group => (tracker.unconsumed(0) > 0).then(|| format!("Watching for new parks of {group}")),
        (Some(lag), _) => Some(format!("Waiting for {group} to catch up: its lag grew to {}", count(lag.now))),
        _ if stalled > WORTH_SAYING => {
            let members = if tracker.consumer.has_no_members() { ", and it has no members" } else { "" };
            Some(format!("Waiting for {group} to commit: none for {}{members}", span(stalled)))
        }
        (None, 0) => None,
        (None, retrying) => Some(format!("Waiting for the retry topics: {} failed again", plural(retrying, "record"))),
    }
}

/// Pauses for records that parked again, or whose outputs lack their value. A canary is judged whole instead.
pub fn outcomes(run: &Run, tracker: &Tracker, settings: &ReplaySettings, valueless_advice: &str) -> Option<GuardPause> {
    if run.canary.is_some() {
        return None;
    }
    let (reparked, valueless) = tracker.unrecorded_failures(run.guarded_from);
    let (reparked, valueless) = (reparked + run.guarded[Reparked], valueless + run.guarded[Valueless]);
    if valueless > 0 {
        let why = format!("{} came out with the value <nil>. {valueless_advice}", plural(valueless, "event"));
        return pause(Guard::Valueless, why);
    }
    let advice =
        "See the new parks and mend their cause, then resume; or overrule this (--max-reparks N) to let some through";
    pause(Guard::Reparks, format!("{} parked again. {advice}", plural(reparked, "record")))
        .filter(|_| reparked > settings.max_reparks)
}

/// Pauses for a consumer that has stopped or fallen behind, and for outputs that cannot be read in time.
pub fn consumer(run: &Run, tracker: &Tracker, settings: &ReplaySettings, now: Duration) -> Option<GuardPause> {
    let group = run.plan.reader();
    let patience = tracker.consumer.patience(settings, now);
    if tracker.stalled_for(0, now) > patience {
        let waiting = plural(tracker.unconsumed(0) as u64, "sent record");
        let members = if tracker.consumer.has_no_members() { "no members, and " } else { "" };
        let why = format!(
            "the consumer {group} has stopped committing: {members}no commit for {}, with {waiting} waiting",
            span(tracker.stalled_for(0, now))
        );
        return pause(Guard::Stalled, why + ". Get it running, then resume");
    }
    // Nothing is sent while the lag is high, so a lag that then does not fall is not the run's doing.
    let is_stuck = |lag: &Lagging| now - lag.since > settings.stall_after * 3 && run.counts[Planned] > 0;
    if let Some(lag) = tracker.consumer.lagging().filter(is_stuck) {
        let why = format!(
            "the lag of {group} grew from {} to {} besides this run's records, and does not fall while nothing is sent",
            count(lag.lowest),
            count(lag.now)
        );
        return pause(Guard::Lag, why + ". Let it catch up, then resume");
    }
    if tracker.unread_for(now) > settings.longest_stall() {
        let why = format!(
            "the reading of outcomes is more than {} behind, so parkwatch cannot tell what became of the records",
            span(settings.longest_stall())
        );
        let advice = ". Resume with a larger budget (--budget), unless a transaction is stuck open";
        return pause(Guard::Outcomes, why + advice);
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bad_outcomes_fail_a_canary_and_later_pause_the_run() {
        let (tracker, settings) = (Tracker::default(), ReplaySettings::default());
        let guards = |state| {
            let mut run = Run::default();
            (run.counts[state], run.guarded[state]) = (1, 1);
            let later = outcomes(&run, &tracker, &settings, "");
            run.canary = Some((Counts::default(), 0));
            [canary(&run, ""), later].map(|pause| Some(pause?.guard))
        };
        assert_eq!(guards(Reparked), [Some(Guard::Canary), Some(Guard::Reparks)]);
        assert_eq!(guards(Valueless), [Some(Guard::Canary), Some(Guard::Valueless)]);
        assert_eq!([Unknown, NoOutput].map(guards), [[Some(Guard::Canary), None]; 2]);
        assert_eq!(guards(Confirmed), [None, None]);
    }
}
