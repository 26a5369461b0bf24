//! How to reach one cluster. The user's properties say how to connect, and all that safety rests on is set here.

use rdkafka::ClientConfig;
use rdkafka::client::DefaultClientContext;
use rdkafka::error::KafkaError;
use rdkafka::types::RDKafkaType;

use super::property_names::{check_property_name, is_about_the_connection, refuse_java_login};
use super::token::{TokenLogin, is_token_key, names_token_source};
use crate::http::SocksProxy;
use crate::runtime::Secret;
use crate::runtime::prelude::*;

#[derive(Clone, Debug)]
pub struct ClusterConfig {
    pub name: String,
    pub brokers: String,
    /// librdkafka's properties, as given. Only those about the connection are used.
    pub properties: BTreeMap<String, Secret>,
    /// If set, every connection goes through it: to the brokers, the registry and the token endpoint.
    pub proxy: Option<SocksProxy>,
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

    /// Whether parkwatch gets it a token.
    fn has_token_login(&self) -> bool {
        self.uses("sasl") && names_token_source(&self.properties)
    }

    /// How it is logged in to, without the user's name: on some services that is half of the secret.
    pub fn login(&self) -> String {
        let has_certificate =
            ["ssl.certificate.location", "ssl.certificate.pem", "ssl.keystore.location"].map(|key| self.property(key));
        let login = match self.property("sasl.mechanism") {
            _ if self.has_token_login() => "a token".into(),
            Some(mechanism) if self.uses("sasl") => format!("a {mechanism} login"),
            _ if self.uses("ssl") && has_certificate.iter().any(Option::is_some) => "a client certificate".into(),
            _ => "no login".into(),
        };
        let is = |key, values: &[&str]| self.property(key).is_some_and(|it| values.contains(&&*it.to_lowercase()));
        let tls = match () {
            () if !self.uses("ssl") => "without TLS",
            () if is("enable.ssl.certificate.verification", &["false", "f", "0"]) => {
                "over TLS that checks no certificate"
            }
            () if is("ssl.endpoint.identification.algorithm", &["none"]) => "over TLS that checks no host name",
            () => "over TLS",
        };
        format!("{tls}, with {login}")
    }
}

/// The name of the cluster that flags alone describe.
pub const DEFAULT_CLUSTER: &str = "kafka";

/// Whether a property is for the cluster's schema registry. librdkafka never sees it.
pub fn is_registry_key(key: &str) -> bool {
    ["schema.registry.", "basic.auth.", "bearer.auth."].iter().any(|start| key.starts_with(start))
}

/// Refuses what librdkafka would, and gives the keys that will be ignored. No message quotes a secret.
pub fn check_properties(cluster: &ClusterConfig) -> Result<Vec<&str>> {
    let mut ignored = Vec::new();
    for (key, value) in cluster.properties.iter().filter(|(key, _)| !is_token_key(key)) {
        refuse_java_login(key)?;
        check_property_name(key)?;
        if !is_about_the_connection(key) {
            ignored.extend((!is_registry_key(key)).then_some(key.as_str()));
        } else if ClientConfig::new().set(key, value.expose()).create_native_config().is_err() {
            bail!(refused(key));
        }
    }
    check_login(cluster)?;
    Ok(ignored)
}

fn refused(key: &str) -> String {
    match key {
        "security.protocol" => "`security.protocol` is plaintext, ssl, sasl_plaintext or sasl_ssl".into(),
        "sasl.jaas.config" => "cannot read `sasl.jaas.config`; give Java's file with --command-config, \
                               or give `sasl.username` and `sasl.password`"
            .into(),
        _ => format!("librdkafka does not accept the value of `{key}`; see its CONFIGURATION.md"),
    }
}

/// A login that cannot work is a fault of the configuration, so it is found before any connection is tried.
fn check_login(cluster: &ClusterConfig) -> Result<()> {
    let mechanism = cluster.property("sasl.mechanism");
    let token = TokenLogin::of(&cluster.properties, &cluster.brokers)?;
    if cluster.uses("sasl") && token.is_none() && mechanism != Some("OAUTHBEARER") {
        ensure!(
            matches!(mechanism, Some("PLAIN" | "SCRAM-SHA-256" | "SCRAM-SHA-512")),
            "a SASL login needs `sasl.mechanism`: PLAIN, SCRAM-SHA-256, SCRAM-SHA-512, OAUTHBEARER or AWS_MSK_IAM"
        );
        for key in ["sasl.username", "sasl.password"] {
            ensure!(
                cluster.property(key).is_some_and(|value| !value.is_empty()),
                "a SASL login needs `{key}`, or `sasl.jaas.config`"
            );
        }
    }
    if cluster.uses("ssl") {
        for key in cluster.properties.keys().filter(|key| key.ends_with(".location")) {
            let path = cluster.property(key).filter(|path| *path != "probe" && !path.contains("-----BEGIN"));
            if let Some((path, Err(error))) = path.map(|path| (path, std::fs::File::open(path))) {
                bail!("cannot read {path}, which `{key}` names: {error}");
            }
        }
        // With no brokers, a client loads its certificates and key, and connects nowhere.
        let mut config = common(cluster);
        config.remove("bootstrap.servers");
        let client = config.create_native_config().and_then(|native| {
            rdkafka::client::Client::new(&config, native, RDKafkaType::RD_KAFKA_PRODUCER, DefaultClientContext)
        });
        let remedy =
            "the files must be PEM, and an encrypted key needs `ssl.key.password`; Java's stores need --command-config";
        client.map_err(|error| match error {
            KafkaError::ClientCreation(why) => anyhow!("cannot set up TLS: {why}; {remedy}"),
            _ => anyhow!("cannot set up TLS with these properties"),
        })?;
    }
    Ok(())
}

/// OpenSSL is built in, so the paths compiled into it are those of the machine that built it.
fn host_certificates() -> String {
    let found = openssl_probe::probe();
    let path = found.cert_file.or(found.cert_dir.into_iter().next());
    path.map_or_else(|| "probe".into(), |path| path.to_string_lossy().into_owned())
}

/// What every client has.
fn common(cluster: &ClusterConfig) -> ClientConfig {
    // As in `cli::main`, for a process that does not start there.
    openssl::init();
    let mut config = ClientConfig::new();
    config.set("client.id", "parkwatch").set("reconnect.backoff.max.ms", "2000").set("socket.keepalive.enable", "true");
    config.set("socket.nagle.disable", "true").set("socket.connection.setup.timeout.ms", "4000");
    if cluster.uses("ssl") && cluster.property("ssl.ca.pem").is_none() {
        config.set("ssl.ca.location", host_certificates());
    }
    for (key, value) in cluster.properties.iter().filter(|(key, _)| is_about_the_connection(key) && !is_token_key(key))
    {
        config.set(key, value.expose());
    }
    if cluster.has_token_login() {
        config.set("sasl.mechanism", "OAUTHBEARER").remove("enable.sasl.oauthbearer.unsecure.jwt");
    }
    config.set("bootstrap.servers", &cluster.brokers);
    if cluster.proxy.is_some() {
        // Each connection's tunnel is opened where its name would be resolved, and no name may be looked up here.
        config.set("broker.address.ttl", "0").set("client.dns.lookup", "use_all_dns_ips");
    }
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

/// An idempotent producer, which gives up on a record `timeout` after it was handed over.
pub(super) fn producer(cluster: &ClusterConfig, timeout: Duration) -> ClientConfig {
    let mut config = common(cluster);
    config.set("enable.idempotence", "true").set("acks", "all").set("partitioner", "murmur2_random");
    config.set("delivery.timeout.ms", timeout.as_millis().to_string());
    config.set("batch.size", "262144").set("retry.backoff.max.ms", "300");
    // The broker knows the topic's limit, and its refusal is reported against the record.
    config.set("message.max.bytes", "1000000000").set("queue.buffering.max.messages", "0");
    config
}
