//! The `[loops]` table: what counts as a loop, and where the workflows' definitions come from.

use std::path::Path;

use url::Url;

use super::LoopThresholds;
use crate::http::SocksProxy;
use crate::runtime::prelude::*;
use crate::runtime::{FilePath, Secret};

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct LoopSettings {
    /// This many laps within `window` make a loop.
    pub laps: usize,
    #[serde(with = "humantime_serde")]
    pub window: Duration,
    /// A team's tag writes in a minute that count as bulk tagging.
    pub bulk_per_minute: u64,
    pub flows_file: Option<FilePath>,
    /// PostHog's address, for links and for the API.
    pub url: Option<Url>,
    /// The projects whose workflows are read from the API.
    pub projects: Vec<u32>,
    pub token: Option<Secret>,
    pub ca_file: Option<FilePath>,
    #[serde(with = "humantime_serde")]
    pub refresh: Duration,
    /// Whether a draft counts as switched on.
    pub drafts: bool,
    #[serde(skip)]
    pub proxy: Option<SocksProxy>,
}

impl Default for LoopSettings {
    fn default() -> Self {
        Self {
            laps: 3,
            window: Duration::from_secs(600),
            bulk_per_minute: 300,
            flows_file: None,
            url: None,
            projects: Vec::new(),
            token: None,
            ca_file: None,
            refresh: Duration::from_secs(60),
            drafts: false,
            proxy: None,
        }
    }
}

impl LoopSettings {
    pub fn check(&self) -> Result<(), &'static str> {
        let is_plain = |url: &Url| {
            let has_extras = !url.username().is_empty() || url.password().or(url.query()).or(url.fragment()).is_some();
            matches!(url.scheme(), "http" | "https") && !has_extras
        };
        let uses_api = !self.projects.is_empty();
        let rules = [
            ((2..=100).contains(&self.laps), "`laps` is from 2 to 100"),
            ((1..=30 * 86_400).contains(&self.window.as_secs()), "`window` is from 1s to 30d"),
            ((1..=86_400).contains(&self.refresh.as_secs()), "`refresh` is from 1s to 1d"),
            (self.bulk_per_minute > 0, "`bulk_per_minute` is at least 1"),
            (self.url.as_ref().is_none_or(is_plain), "`url` is like https://us.posthog.com, with no login or query"),
            (!uses_api || self.url.is_some(), "`projects` needs `url`, PostHog's address"),
            (uses_api || self.token.is_none(), "`token` needs `projects`, the ids of the projects to read"),
            (!uses_api || self.flows_file.is_none(), "give `flows_file` or `projects`, not both"),
        ];
        rules.into_iter().find(|(holds, _)| !holds).map_or(Ok(()), |(_, why)| Err(why))
    }

    pub fn with_flags(mut self, flows_file: Option<&Path>, drafts: bool) -> Self {
        if let Some(path) = flows_file {
            (self.flows_file, self.projects) = (Some(FilePath(path.into())), Vec::new());
        }
        self.drafts |= drafts;
        self
    }

    /// The slowest loop spreads its laps over the whole window, and a watch may begin just after one of them.
    pub fn time_to_see_a_loop(&self) -> Millis {
        let laps = self.laps as Millis;
        self.window_millis() * laps / (laps - 1)
    }

    pub fn thresholds(&self) -> LoopThresholds {
        LoopThresholds { laps: self.laps, window: self.window_millis(), bulk_per_minute: self.bulk_per_minute }
    }

    pub fn window_millis(&self) -> Millis {
        self.window.as_millis() as Millis
    }
}
