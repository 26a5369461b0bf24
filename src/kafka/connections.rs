//! What all the clients of one cluster share: which brokers are in it, and word of each other.

use std::collections::BTreeMap;
use std::sync::{Arc, Once};

use parking_lot::Mutex;
use rdkafka::ClientConfig;
use rdkafka::types::RDKafkaType;

use super::client::{Client, OpenClients, Renewed};
use super::{ClusterConfig, KafkaError, failover, settings};
use crate::runtime::{Budget, Priority};

/// Each broker's advertised `host:port`, by its id.
pub(super) type Brokers = BTreeMap<i32, String>;

pub(super) struct Connections {
    config: ClusterConfig,
    pub open: OpenClients,
    general: Renewed,
    brokers: Mutex<Brokers>,
    last_to_answer: Mutex<Option<i32>>,
    watching: Once,
}

impl Connections {
    pub fn new(config: ClusterConfig) -> Self {
        Self {
            config,
            open: OpenClients::default(),
            general: Renewed::default(),
            brokers: Mutex::default(),
            last_to_answer: Mutex::default(),
            watching: Once::new(),
        }
    }

    /// A new client. It also starts from the brokers that are known, since those that the user named may be down.
    pub fn connect(
        &self,
        config: &ClientConfig,
        kind: RDKafkaType,
        meter: Option<(Arc<Budget>, Priority)>,
    ) -> Result<Client, KafkaError> {
        let (mut config, known) = (config.clone(), Vec::from_iter(self.brokers.lock().values().cloned()));
        if known.len() > 1 {
            config.set("bootstrap.servers", format!("{},{}", self.config.brokers, known.join(",")));
        }
        Client::new(&self.config, &config, kind, meter, &self.open)
    }

    /// The client for questions about topics and brokers.
    pub fn general(&self) -> Result<Arc<Client>, KafkaError> {
        self.general
            .get(|| self.connect(&settings::consumer(&self.config, false), RDKafkaType::RD_KAFKA_CONSUMER, None))
    }

    /// Empty until the cluster has answered.
    pub fn broker_ids(&self) -> Vec<i32> {
        self.brokers.lock().keys().copied().collect()
    }

    /// Takes the brokers that the cluster has just listed, and keeps watch on them from the first time on.
    pub fn learn(self: &Arc<Self>, brokers: Brokers) {
        if !brokers.is_empty() {
            *self.brokers.lock() = brokers;
            self.watching.call_once(|| failover::watch(self));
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

pub(super) fn address(host: &str, port: impl std::fmt::Display) -> String {
    if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
}
