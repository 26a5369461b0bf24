//! Each cluster's connection, from the profile, `--command-config`, `-F`, `-X` and `-b`, each overriding those before it.

use super::Options;
use super::properties::{BOOTSTRAP, Properties};
use super::token::{AwsIamTable, OidcTable, TokenCommand, token_properties};
use crate::http::SocksProxy;
use crate::kafka::{ClusterConfig, DEFAULT_CLUSTER, TOKEN_COMMAND, names_token_source};
use crate::runtime::prelude::*;
use crate::runtime::{FilePath, Secret};
use crate::schema::{RegistryTable, URL_PROPERTY};
use crate::vendors::lago::variables;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ClusterTable {
    brokers: Option<BrokerList>,
    proxy: Option<SocksProxy>,
    command_config: Option<FilePath>,
    properties_file: Option<FilePath>,
    #[serde(default)]
    properties: Properties,
    oidc: Option<OidcTable>,
    aws_iam: Option<AwsIamTable>,
    token_command: Option<TokenCommand>,
    registry: Option<RegistryTable>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(untagged, expecting = r#"expected "host:port,host:port", or a list of such"#)]
enum BrokerList {
    Joined(String),
    Listed(Vec<String>),
}

pub type ClusterConfigs = BTreeMap<String, ClusterConfig>;

/// With `ambient`, the environment may offer a connection. It is used only if nothing else names brokers, so that its
/// login never goes to another cluster. Also gives the keys of Java's files that were ignored.
pub fn resolve(
    tables: BTreeMap<String, ClusterTable>,
    general_proxy: Option<&SocksProxy>,
    options: &Options,
    ambient: bool,
) -> Result<(ClusterConfigs, BTreeSet<String>)> {
    let flags = from_flags(options)?;
    if flags.values.contains_key(BOOTSTRAP) && tables.len() > 1 {
        let clusters = format!("the profile's {} clusters", tables.len());
        bail!("the flags cannot say which of {clusters} their brokers are for; set `brokers` in the profile");
    }
    let mut bases = BTreeMap::new();
    for (name, table) in tables {
        bases.insert(name, (table.proxy.clone(), table.properties()?));
    }
    if bases.is_empty() {
        let ambient = if ambient && !flags.values.contains_key(BOOTSTRAP) { variables::connection()? } else { None };
        if ambient.is_some() || options.names_a_connection() {
            let (_, base) = bases.entry(DEFAULT_CLUSTER.to_owned()).or_default();
            ambient.iter().flatten().for_each(|(key, value)| base.set(key, value));
        }
    }
    let (mut clusters, mut ignored) = (ClusterConfigs::new(), BTreeSet::new());
    for (name, (proxy, mut properties)) in bases {
        properties.extend(flags.clone());
        ignored.append(&mut properties.ignored);
        let proxy = options.parsed_proxy()?.or(proxy).or(general_proxy.cloned());
        clusters.insert(name.clone(), connection(name, properties, proxy)?);
    }
    Ok((clusters, ignored))
}

fn from_flags(options: &Options) -> Result<Properties> {
    let mut properties = Properties::from_files(options.command_config.as_deref(), options.properties_file.as_deref())?;
    properties.extend(Properties::from_pairs(&options.properties)?);
    options.registry.iter().for_each(|url| properties.set(URL_PROPERTY, url));
    options.brokers.iter().for_each(|brokers| properties.set(BOOTSTRAP, brokers));
    Ok(properties)
}

impl ClusterTable {
    fn properties(self) -> Result<Properties> {
        let mut properties = Properties::from_files(self.command_config.as_deref(), self.properties_file.as_deref())?;
        let mut of_token = Properties::default();
        for (key, value) in token_properties(self.oidc, self.aws_iam, self.token_command)? {
            properties.values.entry("security.protocol".into()).or_insert_with(|| Secret::new("sasl_ssl"));
            of_token.set(key, &value);
        }
        properties.extend(of_token);
        properties.extend(self.properties);
        let registry = self.registry.as_ref().map(RegistryTable::properties).transpose()?;
        let mut of_registry = Properties::default();
        registry.iter().flatten().for_each(|(key, value)| of_registry.set(key, value));
        properties.extend(of_registry);
        match self.brokers {
            Some(BrokerList::Joined(brokers)) => properties.set(BOOTSTRAP, &brokers),
            Some(BrokerList::Listed(brokers)) => properties.set(BOOTSTRAP, &brokers.join(",")),
            None => {}
        }
        Ok(properties)
    }
}

fn connection(name: String, properties: Properties, proxy: Option<SocksProxy>) -> Result<ClusterConfig> {
    let Properties { values: mut properties, foreign_class, .. } = properties;
    let has_own_login = names_token_source(&properties) || properties.contains_key("sasl.password");
    if let Some(class) = foreign_class.filter(|_| !has_own_login) {
        let advice =
            format!("give `{TOKEN_COMMAND}` in its place; docs/reference/logins.md has recipes for Google and Azure");
        bail!("the login of `{name}` needs the class {}, which only Java can run; {advice}", text::clean(&class));
    }
    let listed = properties.remove(BOOTSTRAP).unwrap_or_else(|| Secret::new(""));
    let brokers: Vec<&str> = listed.expose().split([',', ' ']).filter(|broker| !broker.is_empty()).collect();
    ensure!(!brokers.is_empty(), "the cluster `{name}` has no brokers; give -b HOST:PORT, or `brokers` in the profile");
    // The brokers are shown on screen and recorded in the ledger.
    let advice = "a login goes in `sasl.username` and `sasl.password`";
    ensure!(!listed.expose().contains('@'), "the brokers of `{name}` are HOST:PORT alone; {advice}");
    Ok(ClusterConfig { name, brokers: brokers.join(","), properties, proxy })
}
