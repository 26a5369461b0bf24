//! Each cluster's librdkafka properties, from the profile, `-F`, `-X` and `-b`, each overriding those before it.

use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;
use serde::Deserializer;
use serde::de::IntoDeserializer;

use super::Options;
use crate::kafka::{ClusterConfig, DEFAULT_CLUSTER};
use crate::runtime::prelude::*;
use crate::runtime::{FilePath, Secret, read_text};
use crate::schema::{RegistryTable, URL_PROPERTY};
use crate::vendors::lago::variables;

pub const BOOTSTRAP: &str = "bootstrap.servers";

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ClusterTable {
    brokers: Option<BrokerList>,
    properties_file: Option<FilePath>,
    #[serde(default)]
    properties: Properties,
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
/// login never goes to another cluster.
pub fn resolve(tables: BTreeMap<String, ClusterTable>, options: &Options, ambient: bool) -> Result<ClusterConfigs> {
    let flags = from_flags(options)?;
    if flags.0.contains_key(BOOTSTRAP) && tables.len() > 1 {
        let clusters = format!("the profile's {} clusters", tables.len());
        bail!("the flags cannot say which of {clusters} their brokers are for; set `brokers` in the profile");
    }
    let mut bases = BTreeMap::new();
    for (name, table) in tables {
        bases.insert(name, table.properties()?);
    }
    if bases.is_empty() {
        let ambient = if ambient && !flags.0.contains_key(BOOTSTRAP) { variables::connection()? } else { None };
        if ambient.is_some() || options.names_a_connection() {
            let base: &mut Properties = bases.entry(DEFAULT_CLUSTER.to_owned()).or_default();
            ambient.iter().flatten().for_each(|(key, value)| base.set(key, value));
        }
    }
    bases.into_iter().map(|(name, base)| Ok((name.clone(), connection(name, base, flags.clone())?))).collect()
}

fn from_optional_file(path: Option<&Path>) -> Result<Properties> {
    Ok(path.map(Properties::from_file).transpose()?.unwrap_or_default())
}

fn from_flags(options: &Options) -> Result<Properties> {
    let mut properties = from_optional_file(options.properties_file.as_deref())?;
    for pair in &options.properties {
        let (key, value) = split(pair).context("-X takes KEY=VALUE")?;
        properties.set(key, value);
    }
    options.registry.iter().for_each(|url| properties.set(URL_PROPERTY, url));
    options.brokers.iter().for_each(|brokers| properties.set(BOOTSTRAP, brokers));
    Ok(properties)
}

impl ClusterTable {
    fn properties(self) -> Result<Properties> {
        let mut properties = from_optional_file(self.properties_file.as_deref())?;
        properties.extend(self.properties);
        let registry = self.registry.as_ref().map(RegistryTable::properties).transpose()?;
        registry.iter().flatten().for_each(|(key, value)| properties.set(key, value));
        match self.brokers {
            Some(BrokerList::Joined(brokers)) => properties.set(BOOTSTRAP, &brokers),
            Some(BrokerList::Listed(brokers)) => properties.set(BOOTSTRAP, &brokers.join(",")),
            None => {}
        }
        Ok(properties)
    }
}

fn connection(name: String, mut properties: Properties, flags: Properties) -> Result<ClusterConfig> {
    properties.extend(flags);
    let Properties(mut properties) = properties;
    let listed = properties.remove(BOOTSTRAP).unwrap_or_else(|| Secret::new(""));
    let brokers: Vec<&str> = listed.expose().split([',', ' ']).filter(|broker| !broker.is_empty()).collect();
    ensure!(!brokers.is_empty(), "the cluster `{name}` has no brokers; give -b HOST:PORT, or `brokers` in the profile");
    // The brokers are shown on screen and recorded in the ledger.
    let advice = "a login goes in `sasl.username` and `sasl.password`";
    ensure!(!listed.expose().contains('@'), "the brokers of `{name}` are HOST:PORT alone; {advice}");
    Ok(ClusterConfig { name, brokers: brokers.join(","), properties, proxy: None })
}

/// Each property under one name, so that a later source replaces an earlier one whichever alias it uses.
#[derive(Clone, Debug, Default)]
pub struct Properties(pub BTreeMap<String, Secret>);

impl Properties {
    pub fn set(&mut self, key: &str, value: &str) {
        let key = match key {
            "metadata.broker.list" => BOOTSTRAP,
            "sasl.mechanisms" => "sasl.mechanism",
            key => key,
        };
        match (key, jaas_login(value)) {
            // kcat reads the Java client's form of a login, so files made for it may hold one.
            ("sasl.jaas.config", Some((username, password))) => {
                self.set("sasl.username", &username);
                self.set("sasl.password", &password);
            }
            ("sasl.mechanism", _) => drop(self.0.insert(key.to_owned(), Secret::new(value.to_uppercase()))),
            // Java's way to say `none`.
            ("ssl.endpoint.identification.algorithm", _) if value.is_empty() => self.set(key, "none"),
            _ if key.starts_with("kcat.") || key.starts_with("kafkacat.") => {}
            _ => drop(self.0.insert(key.to_owned(), Secret::new(value))),
        }
    }

    pub fn extend(&mut self, later: Self) {
        self.0.extend(later.0);
    }

    pub fn from_file(path: &Path) -> Result<Self> {
        let mut properties = Self::default();
        for (line, number) in read_text(path)?.split(['\n', '\r']).map(str::trim).zip(1..) {
            if !line.is_empty() && !line.starts_with(['#', '!']) {
                let place = format!("{}, line {number}", path.display());
                let (key, value) = split(line).with_context(|| format!("{place}: expected KEY=VALUE, on one line"))?;
                let value = value.trim_start();
                // A password may really have quotes around it.
                let is_quoted = value.starts_with(['"', '\'']) && !key.ends_with("password");
                ensure!(!is_quoted, "{place}: quotes would be part of the value; remove them");
                properties.set(key, value);
            }
        }
        Ok(properties)
    }
}

/// Errors name keys, so what does not look like one is refused here, unquoted: it may be a piece of a secret.
fn split(pair: &str) -> Option<(&str, &str)> {
    let (key, value) = pair.split_once('=')?;
    let key = key.trim();
    let is_a_name = !key.is_empty() && key.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '.' | '_'));
    is_a_name.then_some((key, value))
}

fn jaas_login(config: &str) -> Option<(String, String)> {
    static OPTION: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(r#"(\w+)\s*=\s*(?:"([^"\\]*)"|'([^'\\]*)')\s*(?:;|\s|$)"#).ok());
    if !config.contains("LoginModule") {
        return None;
    }
    let option = |name: &str| {
        let mut options = OPTION.as_ref()?.captures_iter(config).map(|found| found.extract().1);
        options.find(|[found, _]| *found == name).map(|[_, value]| value.to_owned())
    };
    Some((option("username")?, option("password")?))
}

impl<'de> Deserialize<'de> for Properties {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut properties = Self::default();
        for (key, value) in BTreeMap::<String, Secret>::deserialize(deserializer)? {
            if key.ends_with(".location") && value.expose() != "probe" {
                let path: Result<_, D::Error> = FilePath::deserialize(value.expose().into_deserializer());
                properties.set(&key, &path?.to_string_lossy());
            } else {
                properties.set(&key, value.expose());
            }
        }
        Ok(properties)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Result<Vec<String>> {
        let file = tempfile::NamedTempFile::new()?;
        std::fs::write(&file, text)?;
        let Properties(read) = Properties::from_file(file.path())?;
        Ok(read.iter().map(|(key, value)| format!("{key}={}", value.expose())).collect())
    }

    #[test]
    fn a_file_made_for_kcat_or_java_reads_the_same() {
        let expected = ["bootstrap.servers=k:9092", "sasl.mechanism=PLAIN", "sasl.password=a=b #c", "sasl.username=me"];
        for text in [
            "bootstrap.servers=k:9092\nsasl.mechanism=PLAIN\nsasl.username=me\nsasl.password=a=b #c",
            "# login\rbootstrap.servers=k:9092\rsasl.mechanism=plain\rsasl.username=me\rsasl.password=a=b #c",
            "\u{feff}# login\r\nmetadata.broker.list = k:9092\r\n\r\n sasl.mechanisms = PLAIN \r\nsasl.username=me\r\nsasl.password=a=b #c\r\n",
            "bootstrap.servers=k:9092\nsasl.mechanism=PLAIN\nsasl.jaas.config=x.PlainLoginModule required password='a=b #c' username=\"me\";",
        ] {
            assert_eq!(read(text).unwrap(), expected);
        }
    }

    #[test]
    fn quotes_are_named_as_the_fault() {
        assert!(read("sasl.username=\"me\"").unwrap_err().to_string().contains("line 1: quotes"));
    }

    #[test]
    fn a_line_that_is_no_property_is_not_quoted() {
        for line in ["sasl.password: Hunter2=", "SHVudGVyMg==", "Hunter2"] {
            let error = format!("{:#}", read(&format!("# login\n{line}\n")).unwrap_err());
            assert!(error.ends_with("line 2: expected KEY=VALUE, on one line"), "{error}");
        }
    }
}
