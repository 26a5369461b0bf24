//! Alerts: rules say what is wrong just now, and this keeps what they say from flapping.

pub mod rules;
mod settings;
mod stalls;
pub mod worker;

use crate::runtime::millis;
use crate::runtime::prelude::*;

pub use settings::{AlertSettings, Rule};

/// Further findings of a rule are counted but not listed, so that one rule cannot crowd out another.
const MOST_PER_RULE: usize = 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    Critical,
    Warning,
    /// Rings no bell.
    Notice,
}

impl Severity {
    pub fn of(rule: Rule) -> Self {
        match rule {
            Rule::Mismatch | Rule::UnparkedErrors | Rule::ParkWrites | Rule::Stalled => Self::Critical,
            Rule::Loop | Rule::WrongTopic | Rule::SkipStopped => Self::Critical,
            Rule::ShareFalling | Rule::ParkSurge | Rule::ParksExpiring | Rule::StaleSource => Self::Warning,
            Rule::NewReason | Rule::RunStopped | Rule::Regression => Self::Warning,
            Rule::BulkTagging => Self::Notice,
        }
    }
}

/// How long a rule must hold before it is raised. These two compare figures that arrive at different times.
fn delay(rule: Rule) -> Millis {
    if matches!(rule, Rule::ShareFalling | Rule::UnparkedErrors) { 8000 } else { 0 }
}

/// What a rule finds wrong at one moment.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Finding {
    pub rule: Rule,
    /// Tells this rule's findings apart, and names the evidence to the view that holds it.
    pub subject: String,
    /// Tells findings of one subject apart, where two pipelines can have it.
    #[serde(skip)]
    pub pipeline: Option<String>,
    /// Takes the subject's place in telling findings apart, where the subject can be renamed.
    #[serde(skip)]
    pub subject_id: Option<u32>,
    pub summary: String,
    /// It is at most a warning, whatever its rule.
    #[serde(skip)]
    pub is_minor: bool,
}

impl Finding {
    pub fn new(rule: Rule, subject: impl Into<String>, summary: String) -> Self {
        Self { rule, subject: subject.into(), pipeline: None, subject_id: None, summary, is_minor: false }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Alert {
    /// Counts up as alerts are raised, so one that clears and comes back is a new alert.
    pub id: u64,
    #[serde(flatten)]
    pub finding: Finding,
    pub severity: Severity,
    pub since: Millis,
    pub acknowledged: bool,
    /// The rule no longer holds, and the alert goes if that lasts.
    pub clearing: bool,
}

#[derive(Clone, Debug)]
struct AlertEntry {
    alert: Alert,
    raised: bool,
    last_found: Millis,
}

#[derive(Clone, Debug, Default)]
pub struct Alerts {
    clear_after: Millis,
    off: Vec<Rule>,
    entries: BTreeMap<(Rule, String, Option<String>), AlertEntry>,
    raised: u64,
    unlisted: usize,
}

impl Alerts {
    pub fn new(settings: &AlertSettings) -> Self {
        Self { clear_after: millis(settings.clear_after), off: settings.off.clone(), ..Self::default() }
    }

    /// Takes in all that the rules find now, and returns the alerts that this raises.
    pub fn update(&mut self, now: Millis, mut findings: Vec<Finding>) -> Vec<Alert> {
        self.entries.values_mut().for_each(|entry| entry.alert.clearing = true);
        self.unlisted = 0;
        findings.retain(|finding| !self.off.contains(&finding.rule));
        findings.into_iter().for_each(|finding| self.found(now, finding));
        let lingers = |entry: &AlertEntry| entry.raised && now - entry.last_found < self.clear_after;
        self.entries.retain(|_, entry| !entry.alert.clearing || lingers(entry));
        let is_due =
            |entry: &&mut AlertEntry| !entry.raised && now - entry.alert.since >= delay(entry.alert.finding.rule);
        let raise = |entry: &mut AlertEntry| {
            self.raised += 1;
            (entry.raised, entry.alert.id) = (true, self.raised);
            entry.alert.clone()
        };
        self.entries.values_mut().filter(is_due).map(raise).collect()
    }

    fn found(&mut self, now: Millis, finding: Finding) {
        let subject = finding.subject_id.map_or_else(|| finding.subject.clone(), |id| id.to_string());
        let key = (finding.rule, subject, finding.pipeline.clone());
        if let Some(entry) = self.entries.get_mut(&key) {
            (entry.alert.finding, entry.alert.clearing, entry.last_found) = (finding, false, now);
        } else if self.entries.keys().filter(|(rule, ..)| *rule == finding.rule).count() < MOST_PER_RULE {
            let severity =
                Severity::of(finding.rule).max(if finding.is_minor { Severity::Warning } else { Severity::Critical });
            let alert = Alert { id: 0, finding, severity, since: now, acknowledged: false, clearing: false };
            self.entries.insert(key, AlertEntry { alert, raised: false, last_found: now });
        } else {
            self.unlisted += 1;
        }
    }

    pub fn acknowledge(&mut self, id: u64, acknowledged: bool) {
        if let Some(entry) = self.entries.values_mut().find(|entry| entry.raised && entry.alert.id == id) {
            entry.alert.acknowledged = acknowledged;
        }
    }

    pub fn report(&self) -> AlertsReport {
        let mut list: Vec<_> = self.entries.values().filter(|it| it.raised).map(|it| it.alert.clone()).collect();
        list.sort_by_key(|alert| (alert.acknowledged, alert.severity, std::cmp::Reverse(alert.id)));
        AlertsReport { list, unlisted: self.unlisted }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct AlertsReport {
    /// Those that nobody has acknowledged first, then by severity, then the newest.
    pub list: Vec<Alert>,
    pub unlisted: usize,
}

impl AlertsReport {
    /// The id of the newest alert that deserves a bell.
    pub fn newest_loud(&self) -> u64 {
        self.list.iter().filter(|alert| alert.severity != Severity::Notice).map(|alert| alert.id).max().unwrap_or(0)
    }
}

#[cfg(test)]
mod tests;
