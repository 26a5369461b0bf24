//! Moves every client off a broker that has stopped answering, as soon as Kafka itself has given that broker up.
//!
//! A frozen broker keeps its connections open. librdkafka waits a minute for its answer, and sends its questions about
//! new leaders to that same broker. A shorter timeout would also fail large fetches over slow links. So one thread asks
//! every second which brokers are in the cluster. When that changes, it has every client ask a broker that does answer.
//! A client that sees a broker missing from such an answer drops its requests to it, and looks for the new leaders.

use super::KafkaError;
use super::connections::Connections;
use super::descriptions::Brokers;
use super::pool::ClientPool;
use super::request::{AdminRequest, TIMEOUT};
use super::sys::{Replies, query};
use crate::runtime::limits;
use crate::runtime::prelude::*;

const EVERY: Duration = Duration::from_secs(1);
/// How many times the clients are told of one change. One that is still connecting misses the first.
const REMINDERS: u32 = 3;

/// The thread also drops the pool's idle clients, and ends with the connections.
pub(super) fn watch(connections: &Arc<Connections>, pool: &Arc<ClientPool>) {
    let (mut known, mut reminders) = (connections.broker_ids(), 0);
    let (connections, pool) = (Arc::downgrade(connections), Arc::downgrade(pool));
    let work = move || {
        loop {
            std::thread::sleep(EVERY);
            let Some(connections) = connections.upgrade() else { return };
            pool.upgrade().inspect(|pool| pool.drop_idle_clients());
            let Ok((answering, brokers)) = list_brokers(&connections) else { continue };
            if !brokers.keys().eq(&known) {
                (known, reminders) = (brokers.keys().copied().collect(), REMINDERS);
                log::info!("the cluster's brokers are now {known:?}");
            }
            connections.answered(Some(answering));
            connections.learn(brokers);
            if reminders > 0 {
                reminders -= 1;
                for client in connections.open_clients() {
                    Replies::new(&client, query::brokers()).ask(Some(answering), TIMEOUT);
                }
            }
        }
    };
    if let Err(error) = std::thread::Builder::new().name("failover".into()).spawn(work) {
        let shortage = limits::note_thread_failure();
        log::error!("cannot watch for failovers: {error}; {shortage}");
    }
}

/// The broker that answered, and its list.
fn list_brokers(connections: &Connections) -> Result<(i32, Brokers), KafkaError> {
    let client = connections.general()?;
    let next_brokers = connections.one_by_one();
    AdminRequest::start(&client, query::brokers(), "the list of brokers", TIMEOUT, next_brokers).first_answer()
}
