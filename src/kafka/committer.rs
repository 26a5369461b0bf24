//! The only way to change a group's commit. It takes a `Permit`, and never joins the group.

use super::request::TIMEOUT;
use super::sys::{Client, ClientKind, query};
use super::{Cluster, KafkaError, settings};
use crate::runtime::Permit;
use crate::runtime::prelude::*;

/// A connection for one change. Nothing leaves it once it is dropped.
pub struct Committer {
    cluster: Arc<Cluster>,
    client: Arc<Client>,
    group: String,
    timeout: Duration,
}

impl Committer {
    /// It gives up on its request `timeout` after `set` is called.
    pub fn connect(_: &Permit, cluster: &Arc<Cluster>, group: &str, timeout: Duration) -> Result<Self, KafkaError> {
        // A producer cannot join a group, and its sockets drop what they hold when they are closed.
        let mut config = settings::producer(&cluster.config, timeout);
        config.set("enable.idempotence", "false").set("group.id", group);
        // librdkafka would warn that a producer has no use for `group.id`.
        config.set_log_level(rdkafka::config::RDKafkaLogLevel::Error);
        let client = cluster.connections.connect(config, ClientKind::Producer(timeout))?;
        // This teaches the client the brokers' ids. If it fails, `set` does too, and says why.
        drop(client.rdkafka().fetch_cluster_id(TIMEOUT));
        Ok(Self { cluster: cluster.clone(), client, group: group.to_owned(), timeout })
    }

    /// Sets the commit of one partition. False if the broker refuses, as it does while the group has members.
    /// After an error the commit may have been set.
    pub fn set(self, topic: &str, partition: i32, offset: i64) -> Result<bool, KafkaError> {
        let Self { cluster, client, group, timeout } = &self;
        let query = query::set_commit(group, topic, partition, offset).map_err(|code| client.error(code, topic))?;
        cluster.await_coordinator(client, group, cluster.send_to_coordinator(client, group, query, *timeout))
    }
}

impl Drop for Committer {
    fn drop(&mut self) {
        self.client.state().sockets.shut_down();
    }
}
