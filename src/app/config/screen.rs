//! `[screen]` and `[keys]`: what the terminal can show, where the dashboard's log goes, and remapped keys.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Deserializer};
use toml::Spanned;

use crate::runtime::{FilePath, TomlFile};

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
#[serde(untagged, expecting = "write a key in quotes, or a list of them")]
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
