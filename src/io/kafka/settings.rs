//! librdkafka's properties: the user's say how to connect, and everything that safety rests on is set here.

use anyhow::{Result, bail};
use rdkafka::ClientConfig;
use rdkafka::error::KafkaError;
use rdkafka::types::RDKafkaConfRes;

use crate::config::ClusterConfig;

/// Only properties that start so are passed on. A list of what is forbidden would miss aliases and new properties.
const CONNECTION: &[&str] = &[
    "api.version.",
    "broker.",
    "builtin.features",
    "client.",
    "connections.",
    "debug",
    "enable.sasl.",
    "enable.ssl.",
    "log_level",
    "receive.message.max.bytes",
    "reconnect.",
    "sasl.",
    "security.",
    "socket.",
    "ssl.",
];

fn is_about_the_connection(key: &str) -> bool {
    CONNECTION.iter().any(|start| key.starts_with(start))
}

/// Refuses what librdkafka would, and gives the keys that will be ignored.
pub fn check_properties(cluster: &ClusterConfig) -> Result<Vec<&str>> {
    let mut ignored = Vec::new();
    for (key, value) in &cluster.properties {
        match ClientConfig::new().set(key, value.expose()).create_native_config() {
            Err(KafkaError::ClientConfig(RDKafkaConfRes::RD_KAFKA_CONF_UNKNOWN, ..)) => {
                bail!("`{key}` is no librdkafka property; see its CONFIGURATION.md")
            }
            _ if !is_about_the_connection(key) => ignored.push(key.as_str()),
            Err(_) => bail!("librdkafka does not accept the value of `{key}`; see its CONFIGURATION.md"),
            Ok(_) => {}
        }
    }
    Ok(ignored)
}

/// What every client has.
pub(super) fn common(cluster: &ClusterConfig) -> ClientConfig {
    let mut config = ClientConfig::new();
    config.set("client.id", "parkwatch").set("reconnect.backoff.max.ms", "2000").set("socket.keepalive.enable", "true");
    config.set("socket.nagle.disable", "true").set("socket.connection.setup.timeout.ms", "4000");
    for (key, value) in cluster.properties.iter().filter(|(key, _)| is_about_the_connection(key)) {
        config.set(key, value.expose());
    }
    config.set("bootstrap.servers", &cluster.brokers);
    config.set("allow.auto.create.topics", "false").set("enable.metrics.push", "false");
    config.set("topic.metadata.propagation.max.ms", "3000");
    config.set_log_level(rdkafka::config::RDKafkaLogLevel::Debug);
    config
}

/// A consumer without a group, which stores no offset and never jumps by itself.
pub(super) fn consumer(cluster: &ClusterConfig, committed_only: bool) -> ClientConfig {
    let mut config = common(cluster);
    config.set("enable.auto.commit", "false").set("enable.auto.offset.store", "false");
    config.set("auto.offset.reset", "error").set("enable.partition.eof", "true");
    config.set("isolation.level", if committed_only { "read_committed" } else { "read_uncommitted" });
    config
}
