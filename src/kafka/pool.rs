//! The few clients through which all the readers of one cluster fetch, and the size and timing of their fetches.
//!
//! A client has one fetch at a time on each broker. A reader whose queue is full is left out of the next fetch, which
//! may then wait at the end of other topics, so one with a backlog is fast only on a client of its own. For each kind
//! of settings, a few clients therefore serve one reader each. All other readers share one, which takes little at a
//! time. Readers move between the two as they fall behind and catch up.

use std::sync::atomic::{AtomicBool, Ordering};

use super::connections::Connections;
use super::error::{KafkaError, topic_subject};
use super::request::TIMEOUT;
use super::settings;
use super::sys::{Client, ClientKind, Fetcher, Replies, query};
use crate::runtime::Budget;
use crate::runtime::prelude::*;

/// How many clients with the same settings serve one reader each.
const MOST_EXCLUSIVE: usize = 4;
const KEEP_IDLE_FOR: Duration = Duration::from_secs(15);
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
    /// The same for a topic of very many partitions. Each fetch names them all, so it gathers for longer.
    FollowWide,
    /// Never waits for new records, since a fetch that waits at one partition's end holds up the next.
    Scan,
    /// As `Scan`, taking little from each partition, since whatever is fetched past a sample's end is wasted.
    Sample,
    /// As `Scan`, for a few records.
    Probe { max_bytes: u64 },
    /// As `Scan`, for the last records of a great many topics. These readers always share one client.
    Glance,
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
    /// For a reader that has a client to itself if it can, under a budget of so many bytes a second.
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
            // Its client fetches nothing else, so a fetch that waits holds nothing up.
            FetchMode::Follow if priority == Priority::Ledger => 1000,
            FetchMode::Follow | FetchMode::FollowInBulk if options.is_urgent() => 100,
            FetchMode::Follow | FetchMode::FollowInBulk => 400,
            FetchMode::FollowWide => 800,
            FetchMode::Scan | FetchMode::Sample | FetchMode::Probe { .. } | FetchMode::Glance => SHORTEST_WAIT_MS,
        };
        let per_partition = if mode == FetchMode::Sample { (fetch / 16).max(SMALLEST_FETCH) } else { fetch };
        let properties = BTreeMap::from([
            // librdkafka refuses a `fetch.max.bytes` below this, which a consumer has no other use for.
            ("message.max.bytes", 1000),
            ("fetch.max.bytes", fetch),
            ("max.partition.fetch.bytes", per_partition),
            (
                "fetch.min.bytes",
                if matches!(mode, FetchMode::FollowInBulk | FetchMode::FollowWide) { fetch / 4 } else { 1 },
            ),
            ("fetch.wait.max.ms", wait),
            ("queued.max.messages.kbytes", fetch * fetches_in_queue / 1024),
            // That size counts only values, and most of a park can be the stack trace in its headers.
            ("queued.min.messages", if priority == Priority::Parks { 3000 } else { 100_000 }),
            ("fetch.queue.backoff.ms", 5),
            ("fetch.error.backoff.ms", 200),
        ]);
        Self { priority, isolation, is_shared: mode == FetchMode::Glance, properties }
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
fn fetch_size(budget: Option<u64>) -> u64 {
    budget.map_or(1 << 20, |rate| (rate / 10).clamp(SMALLEST_FETCH, 1 << 20))
}

pub(super) struct ClientPool {
    connections: Arc<Connections>,
    budget: Arc<Budget>,
    clients: Mutex<Vec<PooledClient>>,
}

struct PooledClient {
    client: Arc<Client>,
    settings: FetchSettings,
    last_busy: Instant,
    is_outdated: Arc<AtomicBool>,
}

/// A reader's place on a client.
pub(super) struct Seat {
    pub fetcher: Fetcher,
    pub is_shared: bool,
    /// If so, the reader should take another.
    pub is_outdated: Arc<AtomicBool>,
}

impl ClientPool {
    pub fn new(connections: Arc<Connections>, budget: Arc<Budget>) -> Self {
        Self { connections, budget, clients: Mutex::default() }
    }

    /// `None` if the settings ask for an exclusive client, and all of those are taken.
    pub fn seat(&self, settings: &FetchSettings, topic: &str) -> Result<Option<Seat>, KafkaError> {
        let mut clients = self.clients.lock();
        // A reader that starts afresh after a failure gets new connections, and is told of no fault but its own.
        let is_sound = |client: &Client| !client.has_timed_out() && client.state().log.failure().is_none();
        let is_denied = |client: &Client| client.state().denied.lock().contains(topic);
        clients.retain(|it| it.client.is_fetching() || (is_sound(&it.client) && !is_denied(&it.client)));
        let has_room = |client: &Client| match settings.is_shared {
            true => client.is_fetching_from(topic) != Some(true) && !is_denied(client),
            false => !client.is_fetching(),
        };
        let index = match clients.iter().position(|it| it.settings == *settings && has_room(&it.client)) {
            Some(index) => index,
            None if !settings.is_shared && are_all_taken(&clients, settings) => return Ok(None),
            None => {
                let (client, settings) = (self.connect(settings)?, settings.clone());
                clients.push(PooledClient { client, settings, last_busy: Instant::now(), is_outdated: Arc::default() });
                clients.len() - 1
            }
        };
        let PooledClient { client, last_busy, is_outdated, .. } = &mut clients[index];
        *last_busy = Instant::now();
        if client.is_fetching_from(topic).is_some() {
            // It would take seconds to notice partitions that were added since it last read the topic.
            let broker = self.connections.one_by_one()().pop();
            Replies::new(client, query::topics(&[topic].into(), false)).ask(broker, TIMEOUT);
        }
        let fetcher = Fetcher::new(client.clone(), topic).map_err(|code| client.error(code, &topic_subject(topic)))?;
        Ok(Some(Seat { fetcher, is_shared: settings.is_shared, is_outdated: is_outdated.clone() }))
    }

    /// A new client, which is not in the pool.
    pub fn connect(&self, fetch: &FetchSettings) -> Result<Arc<Client>, KafkaError> {
        let mut config = settings::consumer(&self.connections.config, fetch.isolation == Isolation::Committed);
        config.extend(fetch.properties.iter().map(|(key, value)| (key.to_string(), value.to_string())));
        self.connections.connect(config, ClientKind::Fetching(self.budget.clone(), fetch.priority))
    }

    /// Whether the next reader with these settings would find no exclusive client.
    pub fn is_crowded(&self, settings: &FetchSettings) -> bool {
        are_all_taken(&self.clients.lock(), settings)
    }

    /// For a topic that was deleted. A client never forgets a partition's leader epoch, so it would take all that it
    /// hears about a new topic of that name for out of date, and fetch nothing.
    pub fn drop_clients_that_know(&self, topic: &str) {
        for outdated in self.clients.lock().extract_if(.., |it| it.client.is_fetching_from(topic).is_some()) {
            outdated.is_outdated.store(true, Ordering::Relaxed);
        }
    }

    pub fn drop_idle_clients(&self) {
        self.clients.lock().retain_mut(|it| {
            // Its log would pile up while none of its readers polls.
            it.client.serve(Duration::ZERO);
            if it.client.is_fetching() {
                it.last_busy = Instant::now();
            }
            it.last_busy.elapsed() < KEEP_IDLE_FOR
        });
    }
}

fn are_all_taken(clients: &[PooledClient], settings: &FetchSettings) -> bool {
    clients.iter().filter(|it| it.settings == *settings && it.client.is_fetching()).count() >= MOST_EXCLUSIVE
}
