//! What a reader asks for, and the size and timing of fetches that follow from it.

use crate::runtime::prelude::*;

const SMALLEST_FETCH: u64 = 1024;
const SHORTEST_WAIT_MS: u64 = 10;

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
}

/// Readers with equal settings can use the same clients.
#[derive(Clone, PartialEq)]
pub(super) struct FetchSettings {
    pub priority: Priority,
    pub isolation: Isolation,
    pub is_shared: bool,
    /// librdkafka's.
    pub properties: BTreeMap<&'static str, u64>,
}

impl FetchSettings {
    /// For a reader that has a client to itself, under a budget of so many bytes a second.
    pub fn new(options: ReaderOptions, budget: Option<u64>) -> Self {
        let ReaderOptions { priority, isolation, mode } = options;
        let usual = fetch_size(budget.filter(|_| priority != Priority::Ledger));
        // A full queue pauses the fetches. One fetch unpacks to about three times its size, so without a budget there is
        // room for two, and the next is fetched while the last is read.
        let (fetch, fetches_in_queue) = match mode {
            FetchMode::Probe { max_bytes } => (max_bytes.clamp(SMALLEST_FETCH, usual), 2),
            _ => (usual, if budget.is_some() { 2 } else { 6 }),
        };
        let wait = match mode {
            FetchMode::Follow | FetchMode::FollowInBulk if options.is_urgent() => 100,
            FetchMode::Follow | FetchMode::FollowInBulk => 400,
            FetchMode::Scan | FetchMode::Sample | FetchMode::Probe { .. } => SHORTEST_WAIT_MS,
        };
        let per_partition = if mode == FetchMode::Sample { (fetch / 16).max(SMALLEST_FETCH) } else { fetch };
        let properties = BTreeMap::from([
            // librdkafka refuses a `fetch.max.bytes` below this, which a consumer has no other use for.
            ("message.max.bytes", 1000),
            ("fetch.max.bytes", fetch),
            ("max.partition.fetch.bytes", per_partition),
            ("fetch.min.bytes", if mode == FetchMode::FollowInBulk { fetch / 4 } else { 1 }),
            ("fetch.wait.max.ms", wait),
            ("queued.max.messages.kbytes", fetch * fetches_in_queue / 1024),
            ("fetch.queue.backoff.ms", 5),
            ("fetch.error.backoff.ms", 200),
        ]);
        Self { priority, isolation, is_shared: false, properties }
    }

    /// The same, for a client that any number of readers share.
    pub fn shared(&self) -> Self {
        let usual = self.properties["fetch.max.bytes"];
        let fetch = (usual / 8).max(16 << 10).min(usual);
        let mut properties = self.properties.clone();
        properties.extend([
            ("fetch.max.bytes", fetch),
            // A record keeps its whole response in memory, so nothing more is fetched for a reader that holds one.
            ("queued.min.messages", 1),
            // Each response lists every partition, so there must not be one for every new record.
            ("fetch.min.bytes", fetch / 2),
            // A reader misses the fetch that follows its records, and so may wait for two.
            ("fetch.wait.max.ms", (self.properties["fetch.wait.max.ms"] / 2).max(SHORTEST_WAIT_MS)),
        ]);
        Self { is_shared: true, properties, ..*self }
    }
}

/// A broker always sends one whole batch, however large, so a small fetch never sticks.
pub fn fetch_size(budget: Option<u64>) -> u64 {
    budget.map_or(1 << 20, |rate| (rate / 10).clamp(SMALLEST_FETCH, 1 << 20))
}
