//! How to reach each cluster, from the profile, `-F`, `-X` and `-b`, in rising order of say.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;

use super::{FilePath, Options, Secret, read_text};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ClusterTable {
    brokers: Option<Brokers>,
    properties_file: Option<FilePath>,
    #[serde(default)]
    properties: BTreeMap<String, Secret>,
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
}

/// The name of the cluster that flags alone describe.
pub(super) const DEFAULT: &str = "kafka";

pub(super) fn resolve(
    mut tables: BTreeMap<String, ClusterTable>,
    options: &Options,
) -> Result<BTreeMap<String, ClusterConfig>> {
    ensure!(
        options.brokers.is_none() || tables.len() <= 1,
        "-b cannot say which of the profile's {} clusters it means; set `brokers` in the profile",
        tables.len()
    );
    if tables.is_empty()
        && (options.brokers.is_some() || options.properties_file.is_some() || !options.properties.is_empty())
    {
        tables.insert(DEFAULT.into(), ClusterTable::default());
    }
    tables.into_iter().map(|(name, table)| Ok((name.clone(), one(name, table, options)?))).collect()
}

fn one(name: String, table: ClusterTable, options: &Options) -> Result<ClusterConfig> {
    let mut properties = BTreeMap::new();
    let mut add = |more: Vec<(String, Secret)>| {
        for (key, value) in more {
            let key = if key == "metadata.broker.list" { BOOTSTRAP.into() } else { key };
            properties.insert(key, value);
        }
    };
    let bootstrap = |brokers: String| vec![(BOOTSTRAP.to_owned(), Secret::new(brokers))];
    add(table.properties_file.as_deref().map(read_properties).transpose()?.unwrap_or_default());
    add(table.properties.into_iter().collect());
    match table.brokers {
        Some(Brokers::Joined(brokers)) => add(bootstrap(brokers)),
        Some(Brokers::Listed(brokers)) => add(bootstrap(brokers.join(","))),
        None => {}
    }
    add(options.properties_file.as_deref().map(read_properties).transpose()?.unwrap_or_default());
    add(options.properties.iter().map(|pair| property(pair).context("-X takes KEY=VALUE")).collect::<Result<_>>()?);
    add(options.brokers.clone().map(bootstrap).unwrap_or_default());
    match properties.remove(BOOTSTRAP).filter(|brokers| !brokers.expose().trim().is_empty()) {
        Some(brokers) => Ok(ClusterConfig { name, brokers: brokers.expose().trim().to_owned(), properties }),
        None => bail!("the cluster `{name}` has no brokers; give -b HOST:PORT, or `brokers` in the profile"),
    }
}

const BOOTSTRAP: &str = "bootstrap.servers";

fn property(pair: &str) -> Option<(String, Secret)> {
    let (key, value) = pair.split_once('=').filter(|(key, _)| !key.trim().is_empty())?;
    Some((key.trim().to_owned(), Secret::new(value.trim())))
}

fn read_properties(path: &Path) -> Result<Vec<(String, Secret)>> {
    let text = read_text(path)?;
    let lines = text.lines().map(str::trim).zip(1..).filter(|(line, _)| !line.is_empty() && !line.starts_with('#'));
    lines
        .map(|(line, number)| {
            property(line).with_context(|| format!("{}, line {number}: expected KEY=VALUE", path.display()))
        })
        .collect()
}
