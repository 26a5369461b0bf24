//! Replays: what a plan leaves out, and how a holder sends each record once and learns what became of it.
//!
//! The holder does no I/O and reads no clock. It asks a `World`, which is Kafka in the product, and a seeded
//! simulation of crashes, freezes and lost acknowledgements in the tests.

mod control;
mod history;
mod late_parks;
mod late_records;
pub mod ledger;
mod ledger_topic;
mod origin;
mod outside;
mod outside_watch;
pub mod plan;
mod planner;
pub mod report;
mod run_records;
mod running;
pub mod sender;
mod service;
mod settings;
mod source;
mod standings;

pub use control::Overruled;
pub use history::EventHistory;
pub use ledger::{
    Backfill, BackfillSource, Claim, ClusterName, Counts, Cursor, Dismissal, Dlq, DoneWhen, Ends, Entry, Event,
    FollowedGroup, Guard, HookKind, Ledger, Listed, Plan, RecordState, Retry, Rider, Run, Scope, Standing, TrailStep,
    Twins, VERSION, Who, raise,
};
pub use ledger_topic::{LedgerHealth, LedgerWriter, SharedLedger};
pub use origin::retries;
pub use outside::OutsideRun;
pub use plan::{Candidate, Choices, IndexedPark, LeftOut, Omissions, Proposal, Reason, group_by_event};
pub use planner::{DismissalPlan, ParkChoice, Readiness};
pub use report::{Audit, RecordRow, RunState, RunSummary, records};
pub use run_records::RunRecords;
pub use running::HoldStatus;
pub use sender::{
    Arrival, Clue, Ending, Fingerprint, Item, LogEnds, Place, Purpose, SendError, SentRecords, Sight, Sighting,
    TopicEndsAndIds, WorkerStatus, World, hold,
};
pub use service::{Replays, ReplaysReport};
pub use settings::ReplaySettings;
pub use source::{EXPIRED, Feed, PAGE};
pub use standings::{ByLedger, LedgerStandings, dlq_of};
