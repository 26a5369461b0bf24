//! The ledger's entries. They hold positions and hashes, never an event's body or a secret.

use super::{Cursor, Dlq, Ends, Listed, Plan, RecordState, SkipEvent};
use crate::runtime::prelude::*;

/// The format that this release writes, and the newest that it reads.
pub const VERSION: u32 = 2;

/// How many parks one `listed` entry holds, which keeps it near 250 KB.
const PARKS_PER_ENTRY: usize = 4000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub v: u32,
    /// The writer's wall clock. It is shown, and never decides anything.
    pub at: Millis,
    /// The run, the dismissal or the skip.
    pub id: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub by: Option<Who>,
    /// The offset of the claim that a holder writes under.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub claim: Option<i64>,
    /// Rises with each entry under a claim, so that one which was given up for lost cannot count if it lands later.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seq: Option<u64>,
    pub event: Event,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, derive_more::Display)]
#[display("{user}@{host}")]
pub struct Who {
    pub user: String,
    pub host: String,
    pub pid: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    /// One part of the parks of the `planned`, `dismissed` or `restored` entry that follows.
    Listed { part: u32, events: Vec<Listed> },
    /// Creates a run. `seen` is how much of the ledger the planner had read.
    Planned { plan: Box<Plan>, note: String, parts: u32, seen: i64 },
    /// The listed parks are not to be replayed.
    Dismissed {
        #[serde(flatten)]
        dlq: Dlq,
        note: String,
        parts: u32,
    },
    /// The listed parks are no longer dismissed.
    Restored {
        #[serde(flatten)]
        dlq: Dlq,
        note: String,
        parts: u32,
    },
    /// Takes the run. `after` is the last holder's entry that the claimant saw. By `token` it knows the claim as its own.
    Claimed {
        after: Option<i64>,
        token: u64,
        lease_ms: u64,
        delivery_timeout_ms: u64,
        /// If it reaches the targets through a proxy, for how long that can hold records back and still deliver them.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        proxy_wait_ms: Option<u64>,
    },
    /// Renews the lease.
    Heartbeat,
    /// The holder gives up its claim.
    Released,
    /// Announces a batch, from the run's cursor to `to`. `ids` are the targets' topic ids.
    Sending {
        to: Cursor,
        records: u64,
        ends: Ends,
        ids: BTreeMap<String, String>,
        /// True if the holder has read the target up to `ends`, and nothing else has replayed an event that is still to go.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        clear: bool,
    },
    /// The batch in flight is in doubt, and its holder has long been waiting for proof of what arrived.
    AwaitingProof,
    /// The batch ended at `to`, which may be short of its plan. Its records lie below `until` on the targets.
    Sent { to: Cursor, until: Ends, marks: Vec<Mark> },
    /// What became of some records of a batch that was sent.
    Outcomes { batch: u32, marks: Vec<Mark> },
    /// These slots had settled as processed, and then parked again after all.
    ParkedLate { slots: Vec<u32> },
    /// The replay worker's commits on the dead-letter topic itself, which Kafka forgets once the worker is idle.
    WorkerPassed { passed: Vec<i64> },
    /// The canary has settled.
    Canary { passed: bool },
    /// A new cap, in records a second. 0 is no cap.
    Rate { rate: u32 },
    /// The hook that starts or stops the replay worker has run.
    Hook { hook: HookKind, ok: bool, status: String },
    /// `guard` is `None` where a person paused the run.
    Paused { guard: Option<Guard>, why: String },
    /// Lifts the pause at the offset `pause`, and no later one.
    Resumed { pause: i64, skip_canary: bool },
    /// Nothing more is sent, and the unsent parks wait again.
    Aborted { note: String },
    /// The source is used up, and every record is settled.
    Finished,
    /// The holder of an aborted run has searched the target for late records.
    Audited,
    /// Records that arrived after they were given up for lost. `origins` may list only the first of them.
    Doubled { records: u64, origins: Vec<String>, slots: Vec<u32> },
    /// A step of a skip, which is no run.
    Skip(SkipEvent),
}

impl Event {
    /// The `listed` entries that carry `events`.
    pub fn list(events: &[Listed]) -> impl ExactSizeIterator<Item = Self> {
        let (mut starts, mut room) = (Vec::new(), 0);
        for (at, event) in events.iter().enumerate() {
            // An event with very many parks is still one element. Its parks are 30 bytes each, and its recipients 11.
            let size = event.parks.len() + event.recipients.len().div_ceil(4) + usize::from(event.edit.is_some());
            if room < size.min(PARKS_PER_ENTRY) {
                starts.push(at);
                room = PARKS_PER_ENTRY;
            }
            room = room.saturating_sub(size);
        }
        (0..starts.len()).map(move |part| {
            let end = starts.get(part + 1).copied().unwrap_or(events.len());
            Self::Listed { part: part as u32, events: events[starts[part]..end].to_vec() }
        })
    }

    /// The same, and then the entry that `last` makes of their number.
    pub fn list_before(events: &[Listed], last: impl FnOnce(u32) -> Self) -> impl Iterator<Item = Self> {
        let parts = Self::list(events);
        let last = last(parts.len() as u32);
        parts.chain([last])
    }
}

/// Some records of one batch that reached a state.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mark {
    pub state: RecordState,
    pub records: u64,
    /// Those that are among the run's listed parks, as ranges of their places: the first, and one past the last.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub slots: Vec<(u32, u32)>,
    /// A backfill's exceptions. It may list only the first of them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub origins: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub why: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum HookKind {
    Start,
    Stop,
}

/// What paused a run, where no person did.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Guard {
    Canary,
    /// The canary did not fail, but a person has to judge it.
    Review,
    Reparks,
    Valueless,
    Stalled,
    Lag,
    Outcomes,
    /// A source or the target failed.
    Fault,
    Hook,
    NoWorker,
    WorkerStuck,
    WrongTopic,
}
