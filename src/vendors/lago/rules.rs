//! The verdict on a replayed event, and the probe of a partial pass.
//!
//! A partial pass is safe only on a processor that honours its flag. One that ignores it gives the event a full pass, and
//! bills it twice. So each hold sends such records one at a time, in a form that does no harm, until it has seen one
//! come out expanded and not enriched.

use crate::replay::RecordState::{Confirmed, NoOutput, NothingDue, Reparked, Unknown, Valueless};
use crate::replay::sender::{Circumstances, Evidence, Holder, NOT_SETTLED, OUTPUTS_DELETED, RecordVerdict, RunRules};
use crate::replay::{Arrival, Counts, Event, Plan, ReplaySettings, Run, SendError, SourceItem, World};
use crate::runtime::prelude::*;

const IGNORED: &str = "the processor does not honour `reprocess`: an event that asked for its expanded records alone was \
                       enriched again. The run was ended, and nothing overrides that. Only Lago from v1.44.0 until \
                       September 2026 can make a partial pass";
const NO_PROBE: &str = "the next event is no safe test of whether the processor honours `reprocess`: none of its outputs \
                        was found. Abort, and choose events that were enriched; those that never were need --full";

const FULL_PASS: &str = "the processor ignored `reprocess`, and enriched it again";
const REPEATED: &str = "it was sent once and enriched twice: the processor restarted, or something else sent it too";
const DROPPED: &str = "it had an expanded record, and got none now. Unless its charge is gone, the processor dropped it \
                       on a temporary error, as it does with what was ingested in the last 12 hours. Send it again";
const LONG_SEARCH: Duration = Duration::from_secs(2);

/// What these rules need of the outside, besides what every holder does.
#[allow(async_fn_in_trait)]
pub trait ProcessorWorld: World {
    /// Edits a partial item so that a full pass of it would do no harm. False if that cannot be done.
    async fn make_harmless(&mut self, item: &mut SourceItem) -> Result<bool, SendError>;

    /// Those of these partial records, all without an output, that the processor may have dropped without a park.
    async fn may_have_dropped(&mut self, silent: &[Arrival]) -> Result<HashSet<Identity>, SendError>;

    /// Called before a canary is sent, and with `None` once it has settled, to show what it changed.
    async fn canary(&mut self, items: Option<&[SourceItem]>);
}

pub struct OutputRules;

fn needs_flag(item: &SourceItem) -> bool {
    item.partial && item.load.is_ok()
}

impl<W: ProcessorWorld> RunRules<W> for OutputRules {
    const VALUELESS_ADVICE: &str = "If their metric has an expression, it was not evaluated, since ClickHouse cannot rebuild \
        them exactly: abort, and backfill that metric from Kafka. If they only lack its property, resume";

    fn new(_: &Run, _: bool) -> Self {
        Self
    }

    fn verdict(plan: &Plan, evidence: &Evidence, around: Circumstances) -> RecordVerdict {
        verdict(plan, evidence, around)
    }

    fn review(plan: &Plan, canary: &Counts, settings: &ReplaySettings) -> Option<&'static str> {
        if canary[Confirmed] == 0 {
            Some(
                "the canary had no output, which is right for events without a charge but proves nothing. Check the processor",
            )
        } else {
            (plan.is_partial() && settings.review_canary).then_some("the canary passed. Check its grouped_by")
        }
    }

    async fn limit_batch(holder: &mut Holder<'_, W, Self>, items: &mut Vec<SourceItem>) -> Result<bool, SendError> {
        match items.iter().position(needs_flag).filter(|_| !holder.tracker.is_flag_honoured()) {
            None => {}
            Some(0) if holder.tracker.is_waiting() => return Ok(false),
            Some(0) => {
                items.truncate(1);
                // After an earlier hold's evidence, one event as it is may stand in for a probe that cannot be made.
                // Version 1 confirmed a record without looking at the enriched topic, so its word is no evidence.
                let was_honoured =
                    holder.run(|run| run.plan.is_partial() && run.plan.version > 1 && run.counts[Confirmed] > 0)?;
                if !holder.world.make_harmless(&mut items[0]).await? && !was_honoured {
                    return Err(SendError::Lasting(NO_PROBE.into()));
                }
            }
            Some(first) => items.truncate(first),
        }
        Ok(true)
    }

    /// Such a record has to go before any probe can.
    async fn before_resending(holder: &mut Holder<'_, W, Self>, item: &mut SourceItem) -> Result<(), SendError> {
        if needs_flag(item) && !holder.tracker.is_flag_honoured() {
            holder.world.make_harmless(item).await?;
        }
        Ok(())
    }

    /// A partial record without an output would count as a success, so its silence is looked into first.
    async fn after_reading(holder: &mut Holder<'_, W, Self>) -> Result<(), SendError> {
        if holder.tracker.is_flag_ignored() && !holder.run(|run| run.aborted)? {
            holder.record(Event::Aborted { note: IGNORED.into() }).await?;
        }
        let (silent, began) = (holder.tracker.silent(), holder.world.now());
        if !silent.is_empty() {
            let dropped = holder.world.may_have_dropped(&silent).await?;
            holder.tracker.judge_silent(&dropped, DROPPED);
            if holder.world.now() - began > LONG_SEARCH {
                holder.tracker.forgive_stalls(holder.world.now());
            }
        }
        Ok(())
    }

    async fn on_canary(holder: &mut Holder<'_, W, Self>, items: Option<&[SourceItem]>) {
        holder.world.canary(items).await;
    }
}

fn verdict(plan: &Plan, seen: &Evidence, around: Circumstances) -> RecordVerdict {
    match () {
        () if around.parked_again => (Reparked, None),
        () if seen.partial && seen.full_output.is_some() => (Unknown, Some(FULL_PASS)),
        () if !around.read => (Unknown, Some(NOT_SETTLED)),
        () if seen.valueless => (Valueless, None),
        () if seen.partial && seen.partial_output => (Confirmed, None),
        () if seen.full_output.is_some() => (Confirmed, seen.full_output_twice.then_some(REPEATED)),
        () if around.has_gap => (Unknown, Some(OUTPUTS_DELETED)),
        () if seen.partial && plan.backfill.is_none() => (NothingDue, None),
        () => (NoOutput, None),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::replay::fixtures::plan;

    #[test]
    fn only_the_output_that_a_record_asked_for_confirms_it() {
        let read = Circumstances { read: true, ..Circumstances::default() };
        let state = |partial, enriched: bool, partial_output, around| {
            let seen =
                Evidence { partial, full_output: enriched.then_some((0, 0)), partial_output, ..Evidence::default() };
            verdict(&plan(1), &seen, around).0
        };
        assert_eq!([state(false, true, false, read), state(true, false, true, read)], [Confirmed; 2]);
        assert_eq!([state(false, false, true, read), state(true, false, false, read)], [NoOutput, NothingDue]);
        let unsure = [state(true, true, true, read), state(false, true, false, Circumstances::default())];
        assert_eq!(unsure, [Unknown, state(false, false, false, Circumstances { has_gap: true, ..read })]);
        assert_eq!(state(false, true, false, Circumstances { parked_again: true, ..read }), Reparked);
    }
}
