//! The few clients through which all the readers of one cluster fetch.
//!
//! A client has one fetch at a time on each broker. A reader whose queue is full is left out of the next fetch, which
//! may then wait at the end of other topics, so one with a backlog is fast only on a client of its own. For each kind
//! of settings, a few clients therefore serve one reader each. All other readers share one, which takes little at a
//! time. Readers move between the two as they fall behind and catch up.

use std::sync::atomic::{AtomicBool, Ordering};

use super::connections::Connections;
use super::error::{KafkaError, topic_subject};
use super::options::FetchSettings;
use super::request::TIMEOUT;
use super::sys::{Client, ClientKind, Fetcher, Query, Replies};
use super::{Isolation, settings};
use crate::runtime::Budget;
use crate::runtime::prelude::*;

/// How many clients with the same settings serve one reader each.
const MOST_EXCLUSIVE: usize = 4;
const KEEP_IDLE_FOR: Duration = Duration::from_secs(15);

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
    is_outdated: Arc<AtomicBool>,
}

impl Seat {
    /// If so, the reader should take another.
    pub fn is_outdated(&self) -> bool {
        self.is_outdated.load(Ordering::Relaxed)
    }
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
        clients.retain(|it| it.client.is_fetching() || is_sound(&it.client));
        let has_room = |client: &Client| match settings.is_shared {
            true => client.is_fetching_from(topic) != Some(true),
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
            Replies::new(client, Query::topics(&[topic].into(), false)).ask(broker, TIMEOUT);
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
