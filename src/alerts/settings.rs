//! `[alerts]`: the rules, their thresholds, and how an alert makes itself heard.

use crate::runtime::hook::Hook;
use crate::runtime::prelude::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Rule {
    Mismatch,
    ShareFalling,
    ParkSurge,
    NewReason,
    UnparkedErrors,
    ParkWrites,
    Stalled,
    ParksExpiring,
    StaleSource,
    Loop,
    BulkTagging,
    WrongTopic,
    RunStopped,
    SkipStopped,
    Regression,
}

impl Rule {
    /// Its word on the alert line.
    pub fn label(self) -> &'static str {
        match self {
            Self::Mismatch => "MISMATCH",
            Self::ShareFalling => "SHARE",
            Self::ParkSurge => "SURGE",
            Self::NewReason => "NEW REASON",
            Self::UnparkedErrors => "DROPPING",
            Self::ParkWrites => "PARK WRITES",
            Self::Stalled => "STALLED",
            Self::ParksExpiring => "EXPIRING",
            Self::StaleSource => "STALE",
            Self::Loop => "LOOP",
            Self::BulkTagging => "BULK TAGS",
            Self::WrongTopic => "WRONG TOPIC",
            Self::RunStopped => "RUN STOPPED",
            Self::SkipStopped => "SKIP STOPPED",
            Self::Regression => "WORSE",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AlertSettings {
    /// How far back the rules that count look.
    #[serde(with = "humantime_serde")]
    pub window: Duration,
    pub mismatches: u64,
    /// In percentage points.
    pub share_drop: f64,
    pub parks_per_minute: u64,
    pub unparked_errors: u64,
    pub park_write_failures: u64,
    #[serde(with = "humantime_serde")]
    pub stalled_after: Duration,
    #[serde(with = "humantime_serde")]
    pub expiring_within: Duration,
    #[serde(with = "humantime_serde")]
    pub stale_after: Duration,
    #[serde(with = "humantime_serde")]
    pub clear_after: Duration,
    pub off: Vec<Rule>,
    pub bell: bool,
    pub hook: Option<Hook>,
}

impl Default for AlertSettings {
    fn default() -> Self {
        Self {
            window: Duration::from_secs(5 * 60),
            mismatches: 1,
            share_drop: 5.0,
            parks_per_minute: 100,
            unparked_errors: 1,
            park_write_failures: 1,
            stalled_after: Duration::from_secs(60),
            expiring_within: Duration::from_secs(24 * 3600),
            stale_after: Duration::from_secs(30),
            clear_after: Duration::from_secs(60),
            off: Vec::new(),
            bell: false,
            hook: None,
        }
    }
}

impl AlertSettings {
    pub fn check(&self) -> Result<(), &'static str> {
        let counts = [self.mismatches, self.parks_per_minute, self.unparked_errors, self.park_write_failures];
        let faults = [
            (!(1..=3600).contains(&self.window.as_secs()), "window must be from 1s to 1h"),
            (counts.contains(&0), "a count must be at least 1; to silence a rule, name it in off"),
            (!(self.share_drop > 0.0 && self.share_drop <= 100.0), "share_drop is in points, above 0 and up to 100"),
            (self.stalled_after.as_secs() == 0, "stalled_after must be at least 1s"),
            (self.hook.as_ref().is_some_and(|hook| hook.command.is_empty()), "the hook's command is empty"),
        ];
        faults.iter().find(|(wrong, _)| *wrong).map_or(Ok(()), |(_, fault)| Err(fault))
    }
}
