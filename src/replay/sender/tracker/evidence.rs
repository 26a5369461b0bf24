//! What the outputs, the retry topics and the dead letters have shown of one sent record, and the verdict on it.

use crate::replay::RecordState::{self, *};
use crate::replay::{BackfillSource, DoneWhen, Plan, Reason};

const BLIND: &str = "it was consumed, but its outputs were deleted before they were read";
const LATE: &str = "it did not settle in time";
const STILL_RETRYING: &str = "it failed again, and its retry topics did not let it go in time";
const FULL_PASS: &str = "the processor ignored `reprocess`, and enriched it again";
const REPEATED: &str = "it was sent once and enriched twice: the processor restarted, or something else sent it too";
const UNRECOGNISABLE: &str = "if it failed again, that cannot be told from other failures";
const UNFOLLOWED: &str = "it went to a retry topic whose group is not known";

/// A record on a retry topic, by the topic's place among its follower's retries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hop {
    pub follower: u8,
    pub retry: usize,
    pub partition: i32,
    pub offset: i64,
}

#[derive(Clone, Debug, Default)]
pub struct Evidence {
    pub batch: u32,
    /// Whether the record asks for the expanded output alone.
    pub partial: bool,
    /// The partition and offset of its first enriched record, and whether there is another.
    pub enriched: Option<(i32, i64)>,
    pub enriched_twice: bool,
    pub expanded: bool,
    pub valueless: bool,
    /// Whether its lack of any output has been looked into.
    pub silence_judged: bool,
    /// A bit for each follower in which it parked again.
    pub reparked: u32,
    pub hops: Vec<Hop>,
}

/// What is known of a record beyond its own evidence.
#[derive(Clone, Copy, Debug, Default)]
pub struct Circumstances {
    /// Whether its group has let it go, and every output has been read to ends that were taken after that.
    pub read: bool,
    /// Whether some outputs were deleted before they were read.
    pub has_gap: bool,
    /// Whether a park or a retry came that may be its own with other bytes.
    pub has_look_alike: bool,
    /// Whether it went to a retry topic whose progress cannot be followed.
    pub escaped: bool,
}

impl Evidence {
    pub fn has_parked(&self, follower: u8) -> bool {
        self.reparked >> follower & 1 == 1
    }

    /// Good news needs something that was seen. Silence counts only where bad news would have been recognised.
    pub fn verdict(&self, plan: &Plan, follower: u8, around: Circumstances) -> (RecordState, Option<&'static str>) {
        // In a ledger of version 1, `consumed` is never final for such a run.
        let only_consumed = |why| (if plan.is_pending(Consumed) { Unknown } else { Consumed }, Some(why));
        match &plan.proof {
            _ if self.has_parked(follower) => (Reparked, None),
            _ if self.partial && self.enriched.is_some() => (Unknown, Some(FULL_PASS)),
            _ if !around.read && self.hops.iter().any(|hop| hop.follower == follower) => {
                (Unknown, Some(STILL_RETRYING))
            }
            _ if !around.read => (Unknown, Some(LATE)),
            _ if self.valueless => (Valueless, None),
            _ if self.partial && self.expanded => (Confirmed, None),
            _ if self.enriched.is_some() => (Confirmed, self.enriched_twice.then_some(REPEATED)),
            _ if around.has_gap => (Unknown, Some(BLIND)),
            DoneWhen::NoPark { .. } if around.escaped => only_consumed(UNFOLLOWED),
            DoneWhen::NoPark { blind, .. } if *blind || around.has_look_alike => only_consumed(UNRECOGNISABLE),
            DoneWhen::NoPark { .. } => (Confirmed, None),
            _ if self.partial && plan.backfill.is_none() => (NothingDue, None),
            _ => (NoOutput, None),
        }
    }
}

/// Whether the value `<nil>` can be the run's doing. An event that lacks its metric's property gets it on any pass.
pub fn may_lose_values(plan: &Plan) -> bool {
    let is_rebuilt = plan.backfill.as_ref().is_some_and(|it| matches!(it.source, BackfillSource::Clickhouse { .. }));
    is_rebuilt && (plan.version == 1 || plan.includes(Reason::Inexact.name()))
}
