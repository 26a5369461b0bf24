//! Replays: what a plan leaves out, and how a holder sends each record once and learns what became of it.

mod context;
mod control;
mod editing;
#[cfg(test)]
pub mod fixtures;
mod history;
mod late;
pub mod ledger;
mod ledger_topic;
mod listed_parks;
mod loading;
mod origin;
mod outside;
pub mod plan;
mod planner;
mod proof;
mod quick_map;
mod redirect;
pub mod report;
mod run_records;
mod running;
pub mod sender;
mod service;
mod settings;
pub mod skip;
mod source;
mod standings;

pub use context::{ReplayContext, unconsumed};
pub use history::EventHistory;
pub use ledger::{
    Backfill, BackfillSource, Claim, ClusterName, Counts, Cursor, Dismissal, Dlq, DoneWhen, Ends, Entry, Event,
    FollowedGroup, Guard, HookKind, Ledger, Listed, Plan, RecordState, Retry, Rider, Run, Scope, TrailStep, VERSION,
    Who, raise,
};
pub use ledger_topic::{LedgerHealth, SharedLedger, follow_ledger};
pub use listed_parks::ListedParks;
pub use loading::{EXPIRED, PAGE_BYTES, PAGE_RECORDS, fetch_page};
pub use origin::{NotParkedAgain, OriginRules, retries};
pub use outside::{OUTSIDE_EVERY, OUTSIDE_IDLE, OUTSIDE_SHOWN_FOR, OutsideRun, RecentRate};
pub use plan::{RUN_INIT, is_missing_ledger};
pub use planner::{DismissalPlan, ParkChoice, Readiness, answered, commit_problem, write_problem};
pub use proof::{OutsideWatch, Proof, Proofs};
pub use redirect::CopyRules;
pub use report::{Audit, RecordRow, RunState, RunSummary, records};
pub use run_records::RunRecords;
pub use running::{HeldRun, HoldStatus, KafkaWorld, OtherWriters, Overruled, RunChecks, withhold};
pub use sender::{
    Arrival, Fingerprint, LogEnds, OriginHint, OutputEvent, OutputRecord, SendError, SentRecords, SourceItem,
    TopicEndsAndIds, World, hold,
};
pub use service::{Replays, ReplaysReport};
pub use settings::{LedgerConfig, ReplaySettings};
pub use source::ReplaySource;
pub use standings::{LedgerStandings, dlq_of};
