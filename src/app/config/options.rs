//! The flags that every command takes, and a profile's settings for the budget, the terminal and the keys.

use std::path::PathBuf;
use std::str::FromStr;

use etcetera::BaseStrategy;
use serde::Deserializer;
use toml::Spanned;

use crate::http::SocksProxy;
use crate::rollout::RolloutFlags;
use crate::runtime::prelude::*;
use crate::runtime::{FilePath, TomlFile};

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Connection and profile")]
pub struct Options {
    /// Bootstrap brokers, as host:port,host:port
    #[arg(short, long, value_name = "LIST", global = true)]
    pub brokers: Option<String>,
    /// A librdkafka connection property
    #[arg(short = 'X', value_name = "KEY=VALUE", global = true)]
    pub properties: Vec<String>,
    /// A kcat properties file
    #[arg(short = 'F', value_name = "FILE", global = true)]
    pub properties_file: Option<PathBuf>,
    /// A Java client.properties file, as Kafka's own tools take
    #[arg(long, value_name = "FILE", global = true)]
    pub command_config: Option<PathBuf>,
    /// Make every connection through this proxy, as `ssh -D` opens one: socks5://HOST:PORT
    #[arg(long, value_name = "URL", global = true)]
    pub proxy: Option<String>,
    /// A schema registry, for Avro, Protobuf and JSON Schema
    #[arg(long, value_name = "URL", global = true)]
    pub registry: Option<String>,
    /// An .avsc, .proto or descriptor file for the values of a topic, or of all
    #[arg(long, value_name = "[TOPIC=]FILE[#MESSAGE]", global = true)]
    pub schema: Vec<String>,
    /// The same as --schema, for keys
    #[arg(long, value_name = "[TOPIC=]FILE[#MESSAGE]", global = true)]
    pub key_schema: Vec<String>,
    /// A profile: a TOML file that describes clusters and pipelines
    #[arg(short, long, value_name = "FILE", global = true, conflicts_with = "profile")]
    pub config: Option<PathBuf>,
    /// The profile NAME.toml in the user's config folder
    #[arg(short, long, value_name = "NAME", global = true)]
    pub profile: Option<String>,
    /// A pipeline to watch, by its convention: posthog, posthog-ingestion, lago, connect, spring, spring-cloud-stream,
    /// streams, share-group, smallrye, micronaut, karafka, watermill, arroyo, wolverine, silverback, parkwatch or plain
    #[arg(long, value_name = "NAME", global = true, value_delimiter = ',')]
    pub preset: Vec<String>,
    /// Only this pipeline: one of the profile, or a discovered one by its dead-letter topic
    #[arg(long, value_name = "NAME", global = true, value_delimiter = ',')]
    pub pipeline: Vec<String>,
    /// A pod's metrics page; with dns+ before it, that of every address of its host
    #[arg(long, value_name = "URL", global = true)]
    pub metrics: Vec<String>,
    /// A header for each request for metrics, such as X-Scope-OrgID=prod
    #[arg(long, value_name = "NAME=VALUE", global = true)]
    pub metrics_header: Vec<String>,
    /// Workflow definitions: the PostHog API's reply, or a plain JSON list
    #[arg(long, value_name = "FILE", global = true)]
    pub flows: Option<PathBuf>,
    /// Count draft workflows as switched on
    #[arg(long, global = true)]
    pub drafts: bool,
    /// The dead-letter topic, in place of the preset's or the discovered ones
    #[arg(long, value_name = "NAME", global = true)]
    pub dlq_topic: Option<String>,
    /// The consumer's group, in place of the preset's or the guessed one. Without pipelines, the only group to show
    #[arg(long, value_name = "NAME", global = true)]
    pub group: Option<String>,
    /// Write nothing and run no hook
    #[arg(long, global = true)]
    pub read_only: bool,
    /// terminal, dark, light, high-contrast, colour-blind, or the name or path of your own
    #[arg(long, value_name = "NAME", global = true)]
    pub theme: Option<String>,
    /// How many bytes a second may be fetched from Kafka [default: 10MB]
    #[arg(long, value_name = "RATE|off", global = true)]
    pub budget: Option<ByteRate>,
    #[command(flatten)]
    pub screen: Screen,
    /// Only some commands take these.
    #[arg(skip)]
    pub rollout: RolloutFlags,
}

impl Options {
    pub fn with_rollout(&self, flags: &RolloutFlags) -> Self {
        Self { rollout: flags.clone(), ..self.clone() }
    }

    pub fn names_a_connection(&self) -> bool {
        let has_file = self.properties_file.is_some() || self.command_config.is_some();
        self.brokers.is_some() || has_file || !self.properties.is_empty()
    }

    /// clap does not parse it, since clap's errors would quote a password.
    pub fn parsed_proxy(&self) -> Result<Option<SocksProxy>> {
        self.proxy.as_deref().map(str::parse).transpose().map_err(|why| anyhow!("--proxy: {why}"))
    }

    /// The file that `-c` or `-p` names.
    pub fn profile_path(&self) -> Result<Option<PathBuf>> {
        match &self.profile {
            Some(name) => Ok(Some(user_folder()?.join(format!("{name}.toml")))),
            None => Ok(self.config.clone()),
        }
    }
}

/// Where the user's profiles and themes are.
pub fn user_folder() -> Result<PathBuf> {
    Ok(etcetera::choose_base_strategy()?.config_dir().join("parkwatch"))
}

/// The names that `-p` takes, in order.
pub fn profile_names() -> Result<Vec<String>> {
    let folder = user_folder()?;
    let files = match folder.read_dir() {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(Vec::new()),
        files => files.with_context(|| format!("cannot read {}", folder.display()))?,
    };
    let name = |path: PathBuf| Some(path.file_name()?.to_str()?.strip_suffix(".toml")?.to_owned());
    Ok(files.flatten().map(|file| file.path()).filter(|path| path.is_file()).filter_map(name).sorted().collect())
}

/// Bytes a second, or no limit.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ByteRate(pub Option<u64>);

impl Default for ByteRate {
    fn default() -> Self {
        Self(Some(10_000_000))
    }
}

impl FromStr for ByteRate {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.eq_ignore_ascii_case("off") {
            return Ok(Self(None));
        }
        match text.trim_end_matches("/s").parse::<bytesize::ByteSize>() {
            Ok(size) if size.0 >= 1000 => Ok(Self(Some(size.0))),
            _ => Err("a budget is bytes a second, from 1KB up, such as 500KB or 10MB, or `off`".into()),
        }
    }
}

impl<'de> Deserialize<'de> for ByteRate {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, clap::Args)]
#[serde(default, deny_unknown_fields)]
#[command(next_help_heading = "Terminal")]
pub struct Screen {
    /// How many colours the terminal has [default: from NO_COLOR, COLORTERM and TERM]
    #[arg(long, global = true, value_name = "DEPTH")]
    pub colors: Option<Colors>,
    /// Draw the dashboard with ASCII alone
    #[arg(long, global = true)]
    pub ascii: bool,
    /// Append the dashboard's log to this file
    #[arg(long, global = true, value_name = "FILE")]
    #[serde(deserialize_with = "file_path")]
    pub log_file: Option<PathBuf>,
}

fn file_path<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<PathBuf>, D::Error> {
    FilePath::deserialize(deserializer).map(|path| Some(path.0))
}

/// A setting that only the dashboard can check, with the file and line to name if it is wrong.
#[derive(Clone, Debug, Default)]
pub struct Placed<T> {
    pub value: T,
    /// Ends where a message can follow.
    pub place: String,
}

impl<T> Placed<T> {
    pub(super) fn new(value: Spanned<T>, file: &TomlFile) -> Self {
        Self { place: file.fault(Some(value.span()), "").to_string(), value: value.into_inner() }
    }
}

/// The keys of each remapped action, by its name.
pub type Remapped = BTreeMap<String, Placed<Keys>>;

#[derive(Clone, Debug, Deserialize)]
#[serde(untagged, expecting = "write one in quotes, or a list of them")]
pub enum Keys {
    One(String),
    Many(Vec<String>),
}

impl Keys {
    pub fn names(&self) -> &[String] {
        match self {
            Self::One(name) => std::slice::from_ref(name),
            Self::Many(names) => names,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Colors {
    None,
    #[serde(rename = "16")]
    #[value(name = "16")]
    Basic,
    #[serde(rename = "256")]
    #[value(name = "256")]
    Indexed,
    True,
}

impl Screen {
    /// These settings, with the profile's where they say nothing.
    pub fn or(self, profile: Self) -> Self {
        let (colors, log_file) = (self.colors.or(profile.colors), self.log_file.or(profile.log_file));
        Self { colors, ascii: self.ascii || profile.ascii, log_file }
    }

    pub fn colors(&self) -> Colors {
        let variable = |name| std::env::var(name).unwrap_or_default();
        self.colors.unwrap_or_else(|| match (variable("COLORTERM").as_str(), variable("TERM").as_str()) {
            _ if !variable("NO_COLOR").is_empty() => Colors::None,
            (_, "dumb" | "vt100" | "vt102" | "vt220") => Colors::None,
            ("truecolor" | "24bit", _) => Colors::True,
            (_, "" | "ansi" | "linux" | "rxvt" | "screen" | "xterm" | "xterm-color" | "xterm-16color") => Colors::Basic,
            _ => Colors::Indexed,
        })
    }
}
