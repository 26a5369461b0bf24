//! How to reach each cluster, from the profile, `-F`, `-X` and `-b`, in rising order of say.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Result, ensure};
use serde::Deserialize;

use super::properties::{BOOTSTRAP, Properties};
use super::{FilePath, Options, Secret};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ClusterTable {
    brokers: Option<Brokers>,
    properties_file: Option<FilePath>,
    #[serde(default)]
    properties: Properties,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(untagged, expecting = r#"expected "host:port,host:port", or a list of such"#)]
enum Brokers {
    Joined(String),
    Listed(Vec<String>),
}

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
        if self.name == DEFAULT { self.brokers.clone() } else { format!("{} ({})", self.name, self.brokers) }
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
pub(super) const DEFAULT: &str = "kafka";

/// `ambient` is the connection that the environment offers. It is used only if nothing else names brokers, so that
/// its login never goes to another cluster.
pub(super) fn resolve(
    tables: BTreeMap<String, ClusterTable>,
    options: &Options,
    ambient: impl FnOnce() -> Result<Option<Properties>>,
) -> Result<BTreeMap<String, ClusterConfig>> {
    let flags = from_flags(options)?;
    ensure!(
        !flags.0.contains_key(BOOTSTRAP) || tables.len() <= 1,
        "the flags cannot say which of the profile's {} clusters their brokers are for; set `brokers` in the profile",
        tables.len()
    );
    let mut bases = BTreeMap::new();
    for (name, table) in tables {
        bases.insert(name, table.properties()?);
    }
    if bases.is_empty() {
        let ambient = if flags.0.contains_key(BOOTSTRAP) { None } else { ambient()? };
        let base = ambient.or_else(|| options.names_a_connection().then(Properties::default));
        bases.extend(base.map(|base| (DEFAULT.to_owned(), base)));
    }
    bases.into_iter().map(|(name, base)| Ok((name.clone(), one(name, base, flags.clone())?))).collect()
}

fn from_file(path: Option<&Path>) -> Result<Properties> {
    Ok(path.map(Properties::from_file).transpose()?.unwrap_or_default())
}

fn from_flags(options: &Options) -> Result<Properties> {
    let mut properties = from_file(options.properties_file.as_deref())?;
    properties.extend(Properties::from_flags(&options.properties)?);
    options.brokers.iter().for_each(|brokers| properties.set(BOOTSTRAP, brokers));
    Ok(properties)
}

impl ClusterTable {
    fn properties(self) -> Result<Properties> {
        let mut properties = from_file(self.properties_file.as_deref())?;
        properties.extend(self.properties);
        match self.brokers {
            Some(Brokers::Joined(brokers)) => properties.set(BOOTSTRAP, &brokers),
            Some(Brokers::Listed(brokers)) => properties.set(BOOTSTRAP, &brokers.join(",")),
            None => {}
        }
        Ok(properties)
    }
}

fn one(name: String, mut properties: Properties, flags: Properties) -> Result<ClusterConfig> {
    properties.extend(flags);
    let Properties(mut properties) = properties;
    let listed = properties.remove(BOOTSTRAP).unwrap_or_else(|| Secret::new(""));
    let brokers: Vec<&str> = listed.expose().split([',', ' ']).filter(|broker| !broker.is_empty()).collect();
    ensure!(!brokers.is_empty(), "the cluster `{name}` has no brokers; give -b HOST:PORT, or `brokers` in the profile");
    // The brokers are shown on screen and recorded in the ledger.
    ensure!(
        !listed.expose().contains('@'),
        "the brokers of `{name}` are HOST:PORT alone; a login goes in `sasl.username` and `sasl.password`"
    );
    Ok(ClusterConfig { name, brokers: brokers.join(","), properties })
}
