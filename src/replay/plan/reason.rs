//! Why a plan leaves something out.

use std::collections::BTreeMap;

use clap::ValueEnum;
use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Reason {
    /// Some of its outputs exist, and would repeat
    PartlyProcessed,
    /// The evidence of an earlier replay has expired
    Unverified,
    /// PostHog's worker has committed past it on the dead-letter topic
    WorkerPassed,
    /// An earlier run could not learn what became of it
    Unknown,
    #[value(skip)]
    CrossTenant,
    #[value(skip)]
    CrashesWorker,
    #[value(skip)]
    Unreadable,
    #[value(skip)]
    UnsafeTarget,
    #[value(skip)]
    Held,
    #[value(skip)]
    Queued,
    #[value(skip)]
    Parked,
    #[value(skip)]
    OtherSource,
    #[value(skip)]
    AlreadyEnriched,
    #[value(skip)]
    AlreadyReplayed,
    #[value(skip)]
    Duplicate,
    #[value(skip)]
    Dismissed,
}

impl Reason {
    pub fn name(self) -> String {
        serde_json::json!(self).as_str().unwrap_or_default().to_owned()
    }

    /// Whether the operator may bring such records back. Only these can be named on the command line.
    pub fn is_doubt(self) -> bool {
        self.to_possible_value().is_some()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct LeftOut {
    pub reason: Reason,
    pub count: u64,
    pub why: String,
    /// Whether the operator may include them.
    pub doubt: bool,
    /// The first few, as partition:offset.
    pub examples: Vec<String>,
}

/// What a plan leaves out, or includes against a doubt, by reason and explanation.
#[derive(Clone, Debug, Default)]
pub struct Omissions(BTreeMap<Reason, Vec<LeftOut>>);

/// The most explanations that one reason lists apart.
const MOST_WHYS: usize = 20;

impl Omissions {
    pub fn add(&mut self, reason: Reason, why: &str, count: u64, example: Option<impl ToString>) {
        let known = self.0.entry(reason).or_default();
        let why = if known.len() < MOST_WHYS || known.iter().any(|left| left.why == why) {
            why
        } else {
            "for other such causes"
        };
        let at = known.iter().position(|left| left.why == why).unwrap_or_else(|| {
            known.push(LeftOut { reason, count: 0, why: why.into(), doubt: reason.is_doubt(), examples: Vec::new() });
            known.len() - 1
        });
        let left = &mut known[at];
        left.count += count;
        left.examples.extend(example.filter(|_| left.examples.len() < 3).map(|example| example.to_string()));
    }

    pub fn iter(&self) -> impl Iterator<Item = &LeftOut> {
        self.0.values().flatten().filter(|left| left.count > 0)
    }
}

impl Serialize for Omissions {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.iter())
    }
}
