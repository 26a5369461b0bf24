//! A partial pass is safe only on a consumer that honours its flag. One that ignores it gives the event a full pass, and
//! bills it twice. So each hold sends such records one at a time, in a form that does no harm, until it has seen one
//! come out expanded and not enriched.

use std::time::Duration;

use crate::replay::RecordState::Confirmed;
use crate::replay::sender::Holder;
use crate::replay::{Event, Item, SendError, World};

const IGNORED: &str = "the processor does not honour `reprocess`: an event that asked for its expanded records alone was \
                       enriched again. The run was ended, and nothing overrides that. Only Lago from v1.44.0 until \
                       September 2026 can make a partial pass";
const NO_PROBE: &str = "the next event cannot show harmlessly whether the processor honours `reprocess`: none of its outputs \
                        was found. Abort, and choose events that were enriched; those that never were need --full";

const LONG_SEARCH: Duration = Duration::from_secs(2);

fn needs_flag(item: &Item) -> bool {
    item.partial && item.load.is_ok()
}

impl<W: World> Holder<'_, W> {
    /// Cuts the next batch down to what may go on the evidence so far. False if that is nothing for now.
    pub async fn limit_to_probe(&mut self, items: &mut Vec<Item>) -> Result<bool, SendError> {
        match items.iter().position(needs_flag).filter(|_| !self.tracker.is_flag_honoured()) {
            None => {}
            Some(0) if self.tracker.is_waiting() => return Ok(false),
            Some(0) => {
                items.truncate(1);
                // After an earlier hold's evidence, one event as it is may stand in for a probe that cannot be made.
                // Version 1 confirmed a record without looking at the enriched topic, so its word is no evidence.
                let was_honoured =
                    self.run(|run| run.plan.is_partial() && run.plan.version > 1 && run.counts[Confirmed] > 0)?;
                if !self.world.make_harmless(&mut items[0]).await? && !was_honoured {
                    return Err(SendError::Lasting(NO_PROBE.into()));
                }
            }
            Some(first) => items.truncate(first),
        }
        Ok(true)
    }

    /// For a record that an earlier holder's batch lacks, and that has to go before any probe can.
    pub async fn disarm(&mut self, item: &mut Item) -> Result<(), SendError> {
        if needs_flag(item) && !self.tracker.is_flag_honoured() {
            self.world.make_harmless(item).await?;
        }
        Ok(())
    }

    /// Comes before any outcome is recorded, since a partial record without an output would count as a success.
    pub async fn judge_silence(&mut self) -> Result<(), SendError> {
        let (silent, began) = (self.tracker.silent(), self.world.now());
        if !silent.is_empty() {
            let dropped = self.world.may_have_dropped(&silent).await?;
            self.tracker.judge_silent(&dropped);
            if self.world.now() - began > LONG_SEARCH {
                self.tracker.forgive_stalls(self.world.now());
            }
        }
        Ok(())
    }

    pub async fn end_if_flag_is_ignored(&mut self) -> Result<(), SendError> {
        if self.tracker.is_flag_ignored() && !self.run(|run| run.aborted)? {
            self.record(Event::Aborted { note: IGNORED.into() }).await?;
        }
        Ok(())
    }
}
