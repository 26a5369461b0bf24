//! The flags that every command takes.

use std::path::PathBuf;
use std::str::FromStr;

use etcetera::BaseStrategy;
use serde::{Deserialize, Deserializer};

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
    /// A profile
    #[arg(short, long, value_name = "FILE", global = true, conflicts_with = "profile")]
    pub config: Option<PathBuf>,
    /// The profile NAME.toml in the user's config folder
    #[arg(short, long, value_name = "NAME", global = true)]
    pub profile: Option<String>,
    /// A pipeline to watch: posthog, lago, connect or spring
    #[arg(long, value_name = "NAME", global = true, value_delimiter = ',')]
    pub preset: Vec<String>,
    /// Only this pipeline of the profile
    #[arg(long, value_name = "NAME", global = true, value_delimiter = ',')]
    pub pipeline: Vec<String>,
    /// A pod's metrics page; with dns+ before it, that of every address of its host
    #[arg(long, value_name = "URL", global = true)]
    pub metrics: Vec<String>,
    /// Workflow definitions: the PostHog API's reply, or a plain JSON list
    #[arg(long, value_name = "FILE", global = true)]
    pub flows: Option<PathBuf>,
    /// Count draft workflows as switched on
    #[arg(long, global = true)]
    pub drafts: bool,
    /// The dead-letter topic, in place of the preset's
    #[arg(long, value_name = "NAME", global = true)]
    pub dlq_topic: Option<String>,
    /// The consumer's group, in place of the preset's
    #[arg(long, value_name = "NAME", global = true)]
    pub group: Option<String>,
    /// Write nothing and run no hook
    #[arg(long, global = true)]
    pub read_only: bool,
    /// A built-in theme, or one of the user's
    #[arg(long, value_name = "NAME", global = true)]
    pub theme: Option<String>,
    /// Bytes fetched per second [default: 10MB]
    #[arg(long, value_name = "RATE|off", global = true)]
    pub budget: Option<ByteRate>,
    #[command(flatten)]
    pub screen: super::Screen,
}

impl Options {
    pub fn names_a_connection(&self) -> bool {
        self.brokers.is_some() || self.properties_file.is_some() || !self.properties.is_empty()
    }

    /// The file that `-c` or `-p` names.
    pub fn profile_path(&self) -> anyhow::Result<Option<PathBuf>> {
        match &self.profile {
            Some(name) => Ok(Some(user_folder()?.join(format!("{name}.toml")))),
            None => Ok(self.config.clone()),
        }
    }
}

/// Where the user's profiles and themes are.
pub fn user_folder() -> anyhow::Result<PathBuf> {
    Ok(etcetera::choose_base_strategy()?.config_dir().join("parkwatch"))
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
