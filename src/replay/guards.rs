//! When a run pauses by itself. Each reason says what happened, and what to do.

use std::time::Duration;

use super::ReplaySettings;
use super::tracker::Tracker;
use crate::formats::text::{age, count, plural};
use crate::ledger::RecordState::{Confirmed, Consumed, NoOutput, Planned, Reparked, Unknown, Valueless};
use crate::ledger::{Guard, Plan, Run};

const NO_VALUE: &str = "If their metric has an expression, it was not evaluated, since ClickHouse cannot rebuild them \
                        exactly: abort, and backfill that metric from Kafka. If they only lack its property, resume";

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Trip {
    pub guard: Guard,
    pub why: String,
}

pub(super) fn span(time: Duration) -> String {
    age(time.as_millis() as i64)
}

pub(super) fn fault(why: &str) -> Trip {
    Trip { guard: Guard::Fault, why: format!("{why}. Nothing is lost: mend that, then resume") }
}

/// Why the settled canary failed, if it did.
pub(super) fn canary(run: &Run) -> Option<Trip> {
    let (before, sent_before) = run.canary?;
    let outcomes = run.counts.since(&before);
    let no_output_is_bad = !run.plan.is_partial() || outcomes[Confirmed] == 0;
    let is_bad = |state| matches!(state, Reparked | Valueless | Unknown) || (state == NoOutput && no_output_is_bad);
    let bad: Vec<_> = outcomes
        .iter()
        .filter(|(state, _)| is_bad(*state))
        .map(|(state, n)| format!("{n} {}", state.label()))
        .collect();
    let advice = match outcomes[Valueless] {
        0 => "Mend the consumer, then resume to try a new canary, or resume with --skip-canary to send the rest anyway",
        _ => NO_VALUE,
    };
    let why = format!("the canary of {} failed: {}. {advice}", run.sent - sent_before, bad.join(", "));
    (!bad.is_empty()).then_some(Trip { guard: Guard::Canary, why })
}

/// Why a person has to judge a canary that did not fail, if that is so and there is more to send.
pub(super) fn review(run: &Run, settings: &ReplaySettings) -> Option<Trip> {
    let (outcomes, left) = (run.counts.since(&run.canary?.0), run.counts[Planned]);
    let found = match () {
        () if run.plan.is_staged() || left == 0 => return None,
        () if outcomes[Consumed] > 0 => {
            "the canary was consumed, but parkwatch cannot tell whether it failed again. Check that it was processed"
        }
        () if outcomes[Confirmed] == 0 => {
            "the canary had no output, which is right for events without a charge but proves nothing. Check the processor"
        }
        () if run.plan.is_partial() && settings.review_canary => "the canary passed. Check its grouped_by",
        () => return None,
    };
    Some(Trip { guard: Guard::Review, why: format!("{found}, then resume to send the other {}", count(left)) })
}

/// Another group's parks ride on the run, and keep it from ending while that group does not read their records.
pub(super) fn stalled_rider(plan: &Plan, tracker: &Tracker, settings: &ReplaySettings, now: Duration) -> Option<Trip> {
    let mut followers = (0..).zip(plan.followers());
    let (number, stalled) = followers.find(|(number, _)| tracker.stalled_for(*number, now) > settings.stall_after)?;
    let why = format!(
        "everything is sent, and {} has settled it. But the group {} failed on {} of these events too, and has not committed for {}. Its \
         parks stay held: get it running, then resume",
        plan.group,
        stalled.group,
        count(tracker.unconsumed(number) as u64),
        span(settings.stall_after)
    );
    Some(Trip { guard: Guard::Stalled, why })
}

pub(super) fn check(run: &Run, tracker: &Tracker, settings: &ReplaySettings, now: Duration) -> Option<Trip> {
    let (group, trip) = (&run.plan.group, |guard, why| Some(Trip { guard, why }));
    // A canary is judged whole, once it has settled.
    if run.canary.is_none() {
        let (reparked, valueless) = tracker.alarms(run.guarded_from);
        let (reparked, valueless) = (reparked + run.guarded[Reparked], valueless + run.guarded[Valueless]);
        if valueless > 0 {
            return trip(
                Guard::Valueless,
                format!("{} came out with the value <nil>. {NO_VALUE}", plural(valueless, "event")),
            );
        }
        if reparked > settings.max_reparks {
            let advice = "See the new parks and mend their cause, then resume; --max-reparks N lets some through";
            return trip(Guard::Reparks, format!("{} parked again. {advice}", plural(reparked, "record")));
        }
    }
    if run.plan.is_staged() {
        return None;
    }
    if tracker.stalled_for(0, now) > settings.stall_after {
        let waiting = plural(tracker.unconsumed(0) as u64, "sent record");
        let why = format!(
            "the consumer {group} has stopped committing: no commit for {}, with {waiting} waiting",
            span(settings.stall_after)
        );
        return trip(Guard::Stalled, why + ". Get it running, then resume");
    }
    // Nothing is sent while the lag is high, so a lag that stays high is not the run's doing alone.
    if let Some((_, lowest, lag)) = tracker.lagging().filter(|(since, ..)| now - *since > settings.stall_after / 3) {
        let why = format!("the lag of {group} grew from {} to {}", count(lowest), count(lag));
        return trip(Guard::Lag, why + ". Let it catch up, then resume, perhaps at a lower rate");
    }
    if tracker.unread_for(now) > settings.stall_after {
        let why = format!("the reading of outcomes is more than {} behind", span(settings.stall_after));
        return trip(Guard::Outcomes, why + ". Resume with a larger --budget, or at a lower rate");
    }
    None
}
