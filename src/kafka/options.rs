//! What a reader asks for, and the size and timing of fetches that follow from it.

use std::collections::BTreeMap;

use crate::runtime::Priority;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ReaderOptions {
    pub priority: Priority,
    pub isolation: Isolation,
    pub mode: FetchMode,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Isolation {
    /// Skips aborted records, and stops at a partition's first open transaction.
    Committed,
    Uncommitted,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FetchMode {
    /// Waits at a partition's end, and gets each new record at once.
    Follow,
    /// As `Follow`, for a busy topic. The broker gathers records, or it would answer once for every batch written.
    FollowInBulk,
    /// Never waits for new records, since a fetch that waits at one partition's end holds up the next.
    Scan,
    /// As `Scan`, taking little from each partition, since whatever is fetched past a sample's end is wasted.
    Sample,
    /// As `Scan`, for a few records.
    Probe { max_bytes: u64 },
}

impl ReaderOptions {
    /// Reads committed records only. The ledger is the exception: nothing writes to it in a transaction.
    pub fn new(priority: Priority, mode: FetchMode) -> Self {
        let isolation = if priority == Priority::Ledger { Isolation::Uncommitted } else { Isolation::Committed };
        Self { priority, isolation, mode }
    }

    pub(super) fn is_urgent(&self) -> bool {
        matches!(self.priority, Priority::Ledger | Priority::Outcomes)
    }

    /// librdkafka's properties for these options, under a budget of so many bytes a second.
    pub(super) fn properties(&self, budget: Option<u64>) -> BTreeMap<&'static str, u64> {
        let usual = fetch_size(budget.filter(|_| self.priority != Priority::Ledger));
        // A full queue pauses the fetches. One fetch unpacks to about three times its size, so without a budget there is
        // room for two, and the next is fetched while the last is read.
        let (fetch, queue) = match self.mode {
            FetchMode::Probe { max_bytes } => (max_bytes.min(usual), max_bytes.min(usual) * 2),
            _ => (usual, usual * if budget.is_some() { 2 } else { 6 }),
        };
        let wait = match self.mode {
            FetchMode::Follow | FetchMode::FollowInBulk if self.is_urgent() => 100,
            FetchMode::Follow | FetchMode::FollowInBulk => 400,
            FetchMode::Scan | FetchMode::Sample | FetchMode::Probe { .. } => 10,
        };
        let per_partition = if self.mode == FetchMode::Sample { (fetch / 16).max(SMALLEST_FETCH) } else { fetch };
        BTreeMap::from([
            // librdkafka refuses a `fetch.max.bytes` below this, which a consumer has no other use for.
            ("message.max.bytes", 1000),
            ("fetch.max.bytes", fetch),
            ("max.partition.fetch.bytes", per_partition),
            ("fetch.min.bytes", if self.mode == FetchMode::FollowInBulk { fetch / 4 } else { 1 }),
            ("fetch.wait.max.ms", wait),
            ("queued.max.messages.kbytes", queue / 1024),
            ("fetch.queue.backoff.ms", 5),
            ("fetch.error.backoff.ms", 200),
        ])
    }
}

const SMALLEST_FETCH: u64 = 1024;

/// A broker always sends one whole batch, however large, so a small fetch never sticks.
pub fn fetch_size(budget: Option<u64>) -> u64 {
    budget.map_or(1 << 20, |rate| (rate / 10).clamp(SMALLEST_FETCH, 1 << 20))
}
