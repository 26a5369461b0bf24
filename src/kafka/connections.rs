//! What all the clients of one cluster share: which brokers are in it, the token, and word of each other.

use std::sync::Weak;

use rdkafka::ClientConfig;

use super::descriptions::Brokers;
use super::sys::{Client, ClientKind};
use super::token::TokenKeeper;
use super::{ClusterConfig, KafkaError, settings};
use crate::runtime::prelude::*;

pub(super) struct Connections {
    pub config: ClusterConfig,
    pub token: Option<Arc<TokenKeeper>>,
    open: Mutex<Vec<Weak<Client>>>,
    general: Mutex<Option<Arc<Client>>>,
    for_groups: Mutex<Option<Arc<Client>>>,
    brokers: Mutex<Brokers>,
    last_to_answer: Mutex<Option<i32>>,
}

impl Connections {
    pub fn new(config: ClusterConfig) -> Self {
        let (open, general, for_groups, brokers, last_to_answer) = Default::default();
        Self { token: TokenKeeper::of(&config), config, open, general, for_groups, brokers, last_to_answer }
    }

    /// A new client. It also starts from the brokers that are known, since those that the user named may be down.
    pub fn connect(&self, mut config: ClientConfig, kind: ClientKind) -> Result<Arc<Client>, KafkaError> {
        self.token.iter().try_for_each(TokenKeeper::require)?;
        let known = Vec::from_iter(self.brokers.lock().values().cloned());
        if known.len() > 1 {
            config.set("bootstrap.servers", format!("{},{}", self.config.brokers, known.join(",")));
        }
        let client = Arc::new(Client::new(&config, kind, &self.config.brokers, self.config.proxy.as_ref())?);
        self.token.iter().for_each(|token| token.supply(&client));
        client.serve(Duration::ZERO);
        let mut open = self.open.lock();
        open.retain(|client| client.strong_count() > 0);
        open.push(Arc::downgrade(&client));
        Ok(client)
    }

    pub fn open_clients(&self) -> Vec<Arc<Client>> {
        self.open.lock().iter().filter_map(Weak::upgrade).collect()
    }

    /// The client for questions about topics and brokers.
    pub fn general(&self) -> Result<Arc<Client>, KafkaError> {
        self.kept_in(&self.general, None)
    }

    /// The one client for questions about all groups.
    ///
    /// It needs a `group.id`, and an invented one fails under ACLs, so it borrows the name of the first group asked
    /// about. It never subscribes or is assigned a partition, so it joins nothing and has nothing to commit.
    pub fn for_groups(&self, group: &str) -> Result<Arc<Client>, KafkaError> {
        self.kept_in(&self.for_groups, Some(group))
    }

    /// The client in `slot`, or a new one after a request has timed out.
    fn kept_in(&self, slot: &Mutex<Option<Arc<Client>>>, group: Option<&str>) -> Result<Arc<Client>, KafkaError> {
        let mut slot = slot.lock();
        if let Some(client) = slot.take().filter(|client| !client.has_timed_out()) {
            client.serve(Duration::ZERO);
            return Ok(slot.insert(client).clone());
        }
        let mut config = settings::consumer(&self.config, false);
        config.extend(group.map(|group| ("group.id".to_owned(), group.to_owned())));
        Ok(slot.insert(self.connect(config, ClientKind::Admin)?).clone())
    }

    /// Empty until the cluster has answered.
    pub fn broker_ids(&self) -> Vec<i32> {
        self.brokers.lock().keys().copied().collect()
    }

    /// Takes the brokers that the cluster has just listed.
    pub fn learn(&self, brokers: Brokers) {
        if !brokers.is_empty() {
            *self.brokers.lock() = brokers;
        }
    }

    /// `None` says that no broker did.
    pub fn answered(&self, broker: Option<i32>) {
        *self.last_to_answer.lock() = broker;
    }

    /// If not, the list of brokers is unknown or may be out of date.
    pub fn has_answered(&self) -> bool {
        self.last_to_answer.lock().is_some()
    }

    /// For a question that any broker can answer: gives one broker after another, from the last that answered.
    pub fn one_by_one(&self) -> impl FnMut() -> Vec<i32> + use<> {
        let (mut ids, last) = (self.broker_ids(), *self.last_to_answer.lock());
        fastrand::shuffle(&mut ids);
        ids.sort_by_key(|id| Some(*id) != last);
        let mut ids = ids.into_iter().cycle();
        move || Vec::from_iter(ids.next())
    }
}
