//! How to reach each cluster, from the profile, `-F`, `-X` and `-b`, each overriding those before it.

use std::path::Path;

use super::Options;
use super::properties::{BOOTSTRAP, Properties};
use crate::kafka::{ClusterConfig, DEFAULT_CLUSTER};
use crate::runtime::prelude::*;
use crate::runtime::{FilePath, Secret};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ClusterTable {
    brokers: Option<BrokerList>,
    properties_file: Option<FilePath>,
    #[serde(default)]
    properties: Properties,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(untagged, expecting = r#"expected "host:port,host:port", or a list of such"#)]
enum BrokerList {
    Joined(String),
    Listed(Vec<String>),
}

/// `ambient` is the connection that the environment offers. It is used only if nothing else names brokers, so that
/// its login never goes to another cluster.
pub(super) fn resolve(
    tables: BTreeMap<String, ClusterTable>,
    options: &Options,
    ambient: impl FnOnce() -> Result<Option<Vec<(&'static str, String)>>>,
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
        if ambient.is_some() || options.names_a_connection() {
            let base: &mut Properties = bases.entry(DEFAULT_CLUSTER.to_owned()).or_default();
            ambient.iter().flatten().for_each(|(key, value)| base.set(key, value));
        }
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
            Some(BrokerList::Joined(brokers)) => properties.set(BOOTSTRAP, &brokers),
            Some(BrokerList::Listed(brokers)) => properties.set(BOOTSTRAP, &brokers.join(",")),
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
