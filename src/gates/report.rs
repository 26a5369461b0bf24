//! What each gate found, and what that means for the check as a whole.

use serde::{Serialize, Serializer};

use crate::record::Millis;
use crate::record::text::table;
use crate::rollout::deploy::DeployReport;
use crate::rollout::verdict::span;
use crate::runtime::{Report, SourceHealth, SourceKind, SourceState};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
pub enum Ruling {
    #[strum(to_string = "pass")]
    Pass,
    #[strum(to_string = "FAIL")]
    Fail,
    #[strum(to_string = "NO DATA")]
    NoData,
}

impl Ruling {
    /// What was seen is enough to fail. To pass, nothing may have gone unseen.
    pub fn of(failed: bool, saw_all: bool) -> Self {
        match (failed, saw_all) {
            (true, _) => Self::Fail,
            (false, true) => Self::Pass,
            (false, false) => Self::NoData,
        }
    }
}

#[derive(Debug, Serialize)]
pub struct Gate {
    pub gate: &'static str,
    pub result: Ruling,
    pub value: Option<f64>,
    pub limit: Option<f64>,
    pub figure: String,
    /// Its name, where several are judged.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rollout: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deploy: Option<DeployReport>,
}

impl Gate {
    pub fn new(gate: &'static str, result: Ruling, value: Option<u64>, figure: String) -> Self {
        Self { gate, result, value: value.map(|value| value as f64), limit: None, figure, rollout: None, deploy: None }
    }

    pub(super) fn of_rollout(self, name: &str, is_one_of_several: bool) -> Self {
        Self { rollout: is_one_of_several.then(|| name.to_owned()), ..self }
    }

    pub fn topic_unread(gate: &'static str) -> Self {
        Self::new(gate, Ruling::NoData, None, "the topic has not been read".into())
    }

    pub fn flag(&self) -> String {
        let limit = self.limit.map(|limit| format!(" {}", (limit * 1e12).round() / 1e12));
        let rollout = self.rollout.as_ref().map(|name| format!(" ({name})"));
        format!("--{}{}{}", self.gate, limit.unwrap_or_default(), rollout.unwrap_or_default())
    }
}

pub struct CheckReport {
    pub gates: Vec<Gate>,
    pub window: Millis,
}

#[derive(Debug, PartialEq)]
pub enum CheckFailure {
    NotPassed(String),
    /// No gate failed, but one lacks data and a source is down.
    SourceDown(String),
}

impl CheckReport {
    pub fn first_not_passing(&self) -> Option<&Gate> {
        self.gates.iter().find(|gate| gate.result != Ruling::Pass)
    }

    /// A share or a lag can recover, while what the other gates fail on has happened.
    pub fn has_failed_for_good(&self) -> bool {
        self.gates.iter().any(|gate| gate.result == Ruling::Fail && !matches!(gate.gate, "min-share" | "max-lag"))
    }

    pub fn conclude(&self, sources: &[SourceHealth]) -> Result<(), CheckFailure> {
        let flags = |result| Vec::from_iter(self.gates.iter().filter(|gate| gate.result == result).map(Gate::flag));
        let (failed, unknown) = (flags(Ruling::Fail).join(", "), flags(Ruling::NoData).join(", "));
        let down = sources.iter().find(|source| source.state == SourceState::Down);
        match down.and_then(|source| source.error.as_ref()) {
            _ if !failed.is_empty() => Err(CheckFailure::NotPassed(format!("failed: {failed}"))),
            _ if unknown.is_empty() => Ok(()),
            Some(error) => Err(CheckFailure::SourceDown(format!("no data for {unknown}: {error}"))),
            None => Err(CheckFailure::NotPassed(format!("no data for {unknown}"))),
        }
    }
}

impl Serialize for CheckReport {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (passed, seconds) = (self.first_not_passing().is_none(), self.window / 1000);
        serde_json::json!({ "passed": passed, "window_seconds": seconds, "gates": self.gates }).serialize(serializer)
    }
}

impl Report for CheckReport {
    fn text(&self) -> String {
        let rows = self.gates.iter().map(|gate| vec![gate.result.to_string(), gate.flag(), gate.figure.clone()]);
        let over = if self.window > 0 { format!(" OVER {}", span(self.window)) } else { String::new() };
        let gates = table(&["RESULT", "GATE", &format!("FIGURE{over}")], rows);
        let deploys = self.gates.iter().filter_map(|gate| gate.deploy.as_ref()).filter(|it| it.deploy.is_some());
        deploys.fold(gates, |text, deploy| format!("{text}\n\n{}", deploy.text()))
    }
}

/// Whether there are sources, and every one has failed without ever answering. To watch longer is then pointless.
pub fn is_cut_off(sources: &[SourceHealth]) -> bool {
    // A token is no reading, and may come while the brokers refuse it.
    let mut sources = sources.iter().filter(|source| source.id.kind != SourceKind::Token).peekable();
    sources.peek().is_some() && sources.all(|source| source.state == SourceState::Down && source.last_ok.is_none())
}
