//! The ledger: versioned entries in one partition, and the state that is their fold.
//!
//! The partition's order settles every race. Later releases must open the format, which `docs/architecture.md` describes.

mod batches;
mod dlq;
mod entry;
mod fold;
mod packed_events;
mod packed_numbers;
mod plan;
mod renamed;
mod run;
mod skip_entry;
mod skip_fold;
mod slot_index;
mod slots;
mod standing;
mod state;
#[cfg(test)]
mod tests;
#[cfg(test)]
mod tests_at_random;

pub use dlq::{ClusterName, Dlq};
pub use entry::{Entry, Event, Guard, HookKind, Mark, VERSION, Who};
pub use fold::{Dismissal, Ledger, UnreadableEntry};
pub use plan::{
    Backfill, BackfillSource, Cursor, DoneWhen, Ends, FollowedGroup, Listed, ListedEdit, OriginLog, Plan, Redirect,
    Retry, Rider, Scope, dense,
};
pub use renamed::Renaming;
pub use run::{Batch, Claim, Run, TrailStep};
pub use skip_entry::{SkipEvent, SkipIntent, SkipOutcome, SkipPark};
pub use skip_fold::{Skip, SkipClaim, SkipFold};
pub use slots::{RunSlots, Slot};
pub use standing::raise;
pub use state::{Counts, RecordState, Standing, Twins};
