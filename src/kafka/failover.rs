//! Moves every client off a broker that has stopped answering, as soon as Kafka itself has given that broker up.
//!
//! A frozen broker keeps its connections open. librdkafka waits a minute for its answer, and sends its questions about
//! new leaders to that same broker. A shorter timeout would also fail large fetches over slow links. So one thread asks
//! every second which brokers are in the cluster. When that changes, it has every client ask a broker that does answer.
//! A client that sees a broker missing from such an answer drops its requests to it, and looks for the new leaders.

use std::sync::Arc;
use std::time::Duration;

use rdkafka::bindings as rd;

use super::KafkaError;
use super::client::string;
use super::cluster::TIMEOUT;
use super::connections::{Brokers, Connections, address};
use super::request::{self, AdminRequest, array};
use crate::runtime::limits;

const EVERY: Duration = Duration::from_secs(1);
/// How many times the clients are told of one change. One that is still connecting misses the first.
const REMINDERS: u32 = 3;

/// The thread ends with the connections.
pub(super) fn watch(connections: &Arc<Connections>) {
    let (mut known, mut reminders) = (connections.broker_ids(), 0);
    let connections = Arc::downgrade(connections);
    let work = move || {
        loop {
            std::thread::sleep(EVERY);
            let Some(connections) = connections.upgrade() else { return };
            let Ok((answering, brokers)) = list_brokers(&connections) else { continue };
            if !brokers.keys().eq(&known) {
                (known, reminders) = (brokers.keys().copied().collect(), REMINDERS);
                log::info!("the cluster's brokers are now {known:?}");
            }
            connections.answered(Some(answering));
            connections.learn(brokers);
            if reminders > 0 {
                reminders -= 1;
                // SAFETY: a client is live while it is listed as open.
                connections.open.each(|client| unsafe { request::send_and_forget(client, answering, describe) });
            }
        }
    };
    if let Err(error) = std::thread::Builder::new().name("failover".into()).spawn(work) {
        let shortage = limits::note_thread_failure();
        log::error!("cannot watch for failovers: {error}; {shortage}");
    }
}

fn describe(client: *mut rd::rd_kafka_t, options: *mut rd::rd_kafka_AdminOptions_t, queue: *mut rd::rd_kafka_queue_t) {
    // SAFETY: a request passes its live client, options and queue.
    unsafe { rd::rd_kafka_DescribeCluster(client, options, queue) }
}

/// The broker that answered, and its list.
fn list_brokers(connections: &Connections) -> Result<(i32, Brokers), KafkaError> {
    let client = connections.general()?;
    let request = AdminRequest::start(&client, "the list of brokers", TIMEOUT, connections.one_by_one(), describe);
    // SAFETY: the nodes are read while `event` lives.
    request.first_answer(|event| unsafe {
        let nodes = array(|count| rd::rd_kafka_DescribeCluster_result_nodes(event.0, count));
        let broker = |&node| {
            (rd::rd_kafka_Node_id(node), address(&string(rd::rd_kafka_Node_host(node)), rd::rd_kafka_Node_port(node)))
        };
        Ok(nodes.iter().map(broker).collect())
    })
}
