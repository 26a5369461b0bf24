//! Connection properties under librdkafka's names, from a kcat file, a Java file, a profile's table or `-X`.

use std::path::Path;

use serde::Deserializer;
use serde::de::IntoDeserializer;

use super::java::{self, JaasEntry};
use crate::kafka::{TOKEN_COMMAND, TOKEN_ENDPOINT};
use crate::runtime::prelude::*;
use crate::runtime::{FilePath, Secret, read_text};

pub const BOOTSTRAP: &str = "bootstrap.servers";
const JAAS: &str = "sasl.jaas.config";

/// Each property under one name, so that a later source replaces an earlier one whichever alias it uses.
#[derive(Clone, Debug, Default)]
pub struct Properties {
    pub values: BTreeMap<String, Secret>,
    /// The keys of a Java file that mean nothing here.
    pub ignored: BTreeSet<String>,
    /// A class that a Java file's login rests on, and that only Java can run.
    pub foreign_class: Option<String>,
}

impl Properties {
    pub fn set(&mut self, key: &str, value: &str) {
        let key = match key {
            "metadata.broker.list" => BOOTSTRAP,
            "sasl.mechanisms" => "sasl.mechanism",
            key => key,
        };
        match (key, (key == JAAS).then(|| jaas_login(value)).flatten()) {
            // kcat reads the Java client's form of a login, so files made for it may hold one.
            (JAAS, Some((username, password))) => {
                self.set("sasl.username", &username);
                self.set("sasl.password", &password);
            }
            ("sasl.mechanism", _) => drop(self.values.insert(key.to_owned(), Secret::new(value.to_uppercase()))),
            // Java's way to say `none`.
            ("ssl.endpoint.identification.algorithm", _) if value.is_empty() => self.set(key, "none"),
            _ if key.starts_with("kcat.") || key.starts_with("kafkacat.") => {}
            _ => drop(self.values.insert(key.to_owned(), Secret::new(value))),
        }
    }

    pub fn extend(&mut self, later: Self) {
        // A certificate or a key may be given as a file or as text, and either replaces the other.
        for (stem, form) in later.values.keys().filter_map(|key| key.rsplit_once('.')) {
            match form {
                "location" => self.values.remove(&format!("{stem}.pem")),
                "pem" => self.values.remove(&format!("{stem}.location")),
                _ => None,
            };
        }
        if later.values.contains_key(TOKEN_COMMAND) {
            self.values.remove(TOKEN_ENDPOINT);
        }
        self.values.extend(later.values);
        self.ignored.extend(later.ignored);
        self.foreign_class = later.foreign_class.or(self.foreign_class.take());
    }

    /// Java's file, and kcat's over it.
    pub fn from_files(java: Option<&Path>, kcat: Option<&Path>) -> Result<Self> {
        let mut properties = java.map(Self::from_java_file).transpose()?.unwrap_or_default();
        if let Some(path) = kcat {
            let read = Self::from_kcat_file(path);
            let hint = "this is no kcat file; Java's client.properties goes in --command-config, or a profile's `command_config`";
            properties.extend(if path.is_file() { read.map_err(|error| anyhow!("{hint}: {error:#}")) } else { read }?);
        }
        Ok(properties)
    }

    /// Each is `KEY=VALUE`.
    pub fn from_pairs(pairs: &[String]) -> Result<Self> {
        let mut properties = Self::default();
        for pair in pairs {
            let (key, value) = split(pair).context("-X takes KEY=VALUE")?;
            properties.set(key, value);
        }
        Ok(properties)
    }

    fn from_java_file(path: &Path) -> Result<Self> {
        let java::JavaConnection { properties: translated, ignored, foreign_class } = java::read(path)?;
        let mut properties = Self { ignored, foreign_class, ..Self::default() };
        translated.iter().for_each(|(key, value)| properties.set(key, value.expose()));
        Ok(properties)
    }

    fn from_kcat_file(path: &Path) -> Result<Self> {
        let mut properties = Self::default();
        for (line, number) in read_text(path)?.split(['\n', '\r']).map(str::trim).zip(1..) {
            if !line.is_empty() && !line.starts_with(['#', '!']) {
                let place = format!("{}, line {number}", path.display());
                let (key, value) = split(line).with_context(|| format!("{place}: expected KEY=VALUE, on one line"))?;
                let value = value.trim_start();
                // A password may really have quotes around it.
                let is_quoted = value.starts_with(['"', '\'']) && !key.ends_with("password");
                ensure!(!is_quoted, "{place}: quotes would be part of the value; remove them");
                let is_escaped = value.contains('\\') && ([BOOTSTRAP, JAAS].contains(&key) || key.ends_with(".url"));
                ensure!(!is_escaped, "{place}: a backslash would be part of the value of `{key}`");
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

/// Java has two layers of escapes here, and which of them a backslash belongs to is known only in Java's own file.
fn jaas_login(config: &str) -> Option<(String, String)> {
    let entry = JaasEntry::parse(config).ok().filter(|_| !config.contains('\\'))?;
    Some((entry.option("username")?.to_owned(), entry.option("password")?.to_owned()))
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
        let read = Properties::from_files(None, Some(file.path()))?.values;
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
    fn what_only_java_can_read_names_the_other_flag() {
        for text in [
            "bootstrap.servers=k\\:9092",
            "security.protocol: SSL",
            "sasl.jaas.config=x.PlainLoginModule required \\\n",
        ] {
            assert!(read(text).unwrap_err().to_string().contains("--command-config"), "{text}");
        }
    }

    #[test]
    fn a_later_file_replaces_earlier_text_of_the_same_certificate() {
        let pairs = |pair: &str| Properties::from_pairs(&[pair.into(), "ssl.key.pem=k".into()]).unwrap();
        let mut properties = pairs("ssl.ca.pem=text");
        properties.extend(pairs("ssl.ca.location=ca.pem"));
        assert_eq!(Vec::from_iter(properties.values.keys()), ["ssl.ca.location", "ssl.key.pem"]);
    }

    #[test]
    fn a_line_that_is_no_property_is_not_quoted() {
        for line in ["sasl.password: Hunter2=", "SHVudGVyMg==", "Hunter2"] {
            let error = format!("{:#}", read(&format!("# login\n{line}\n")).unwrap_err());
            assert!(error.ends_with("line 2: expected KEY=VALUE, on one line"), "{error}");
        }
    }
}
