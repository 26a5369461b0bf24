//! Everything outside that the steps of a skip need.

use crate::kafka::Offsets;
use crate::record::Delivery;
use crate::replay::ledger::{Skip, SkipEvent};
use crate::replay::{HookKind, SendError};
use crate::runtime::prelude::*;

/// The group at one moment.
#[derive(Clone, Debug)]
pub struct GroupLook {
    /// `None` where they cannot be seen, which is not the same as none.
    pub members: Option<usize>,
    /// On each partition of the stuck topic.
    pub commits: Offsets,
}

/// An offset below which lies every record that had been appended to the park's partition.
#[derive(Clone, Copy, Debug)]
pub struct ProvenEnd {
    pub end: i64,
    /// False where the brokers may answer otherwise than Apache Kafka's, so that this may prove nothing.
    pub is_trusted: bool,
}

/// The product's world blocks, so its futures are always ready. The simulation's yields, to interleave operators.
#[allow(async_fn_in_trait)]
pub trait SkipWorld {
    /// A clock that never goes back, and that runs on while the host sleeps.
    fn now(&self) -> Duration;

    /// Whether the operator is quitting.
    fn is_leaving(&self) -> bool;

    /// Whether the park goes through a proxy.
    fn is_proxied(&self) -> bool;

    /// The skip, by as much of the ledger as has been read.
    fn skip(&self) -> Option<Skip>;

    /// What is being done or waited for.
    fn status(&mut self, status: String);

    /// Something that the operator must read, and that stays out of the ledger.
    fn say(&mut self, note: String);

    /// `None` if this operator has no such hook.
    fn hook_timeout(&self, hook: HookKind) -> Option<Duration>;

    /// Whether it succeeded, and its status.
    async fn run_hook(&mut self, hook: HookKind) -> (bool, String);

    async fn sleep(&mut self, time: Duration);

    /// Writes an entry, under a claim and a number if `held`, and reads it back. After an error it may still land.
    async fn append(&mut self, held: Option<(i64, u64)>, event: SkipEvent) -> Result<(), SendError>;

    async fn look(&mut self) -> Result<GroupLook, SendError>;

    /// Reads the record and connects, so that `send_park` waits for nothing. It fails if the record has gone.
    async fn load_record(&mut self) -> Result<(), SendError>;

    /// Where the park's partition ends now.
    async fn park_end(&mut self) -> Result<i64, SendError>;

    /// `None` while the partition may be hiding records.
    async fn proven_end(&mut self) -> Result<Option<ProvenEnd>, SendError>;

    /// The offset of that skip's park, if it is among these offsets of the park's partition.
    async fn find_park(&mut self, skip: &str, from: i64, until: i64) -> Result<Option<i64>, SendError>;

    /// `renewed` is when the lease began. The park must not leave this process once that lease could be over.
    async fn send_park(&mut self, renewed: Duration) -> Delivery;

    /// Sets the commit, within the lease as `send_park` does. False if it was not set, as when a member has joined.
    /// After a passing error it may have been.
    async fn move_commit(&mut self, renewed: Duration) -> Result<bool, SendError>;
}
