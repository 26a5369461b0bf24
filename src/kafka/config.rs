//! How to reach one cluster.

use std::collections::BTreeMap;

use crate::runtime::Secret;

#[derive(Clone, Debug)]
pub struct ClusterConfig {
    pub name: String,
    pub brokers: String,
    /// librdkafka's properties, as given. Only those about the connection are used.
    pub properties: BTreeMap<String, Secret>,
}

impl ClusterConfig {
    /// The cluster as a confirmation names it.
    pub fn describe(&self) -> String {
        if self.name == DEFAULT_CLUSTER { self.brokers.clone() } else { format!("{} ({})", self.name, self.brokers) }
    }

    pub fn property(&self, key: &str) -> Option<&str> {
        self.properties.get(key).map(Secret::expose)
    }

    /// Whether `security.protocol` has this layer, `ssl` or `sasl`.
    pub fn uses(&self, layer: &str) -> bool {
        self.property("security.protocol").is_some_and(|protocol| protocol.to_lowercase().contains(layer))
    }

    /// How it is logged in to, without the user's name: on some services that is half of the secret.
    pub fn login(&self) -> String {
        let has_certificate =
            ["ssl.certificate.location", "ssl.certificate.pem", "ssl.keystore.location"].map(|key| self.property(key));
        let login = match self.property("sasl.mechanism") {
            Some(mechanism) if self.uses("sasl") => format!("a {mechanism} login"),
            _ if self.uses("ssl") && has_certificate.iter().any(Option::is_some) => "a client certificate".into(),
            _ => "no login".into(),
        };
        format!("{} TLS, with {login}", if self.uses("ssl") { "over" } else { "without" })
    }
}

/// The name of the cluster that flags alone describe.
pub const DEFAULT_CLUSTER: &str = "kafka";
