//! Why a plan leaves something out.

use strum::{EnumMessage, IntoStaticStr, VariantArray};

use super::{PlanLine, PlanLineKind};
use crate::pipeline::HazardKind;
use crate::replay::ledger::Plan;
use crate::runtime::prelude::*;

/// An operator may overrule those that have a message, which is their help.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, IntoStaticStr, EnumMessage, VariantArray)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Reason {
    #[strum(message = "Some of its outputs exist, and would repeat")]
    PartlyProcessed,
    #[strum(message = "Its error is not known to come before every output")]
    UnknownError,
    #[strum(message = "It cannot be rebuilt exactly as it first came")]
    Inexact,
    #[strum(message = "The target is compacted, and has a later value for its key")]
    Superseded,
    #[strum(message = "The evidence of an earlier replay has expired")]
    Unverified,
    #[strum(message = "The replay worker has committed past it on the dead-letter topic")]
    WorkerPassed,
    #[strum(message = "An earlier run could not learn what became of it")]
    Unknown,
    #[strum(message = "The target has it already, from a run that left its park waiting")]
    AlreadyCopied,
    CrossTenant,
    CrashesWorker,
    Unreadable,
    NoOriginal,
    EditFailed,
    UnsafeTarget,
    NoPartialPass,
    OtherGroup,
    Held,
    Queued,
    Parked,
    OtherSource,
    AlreadyEnriched,
    AlreadyReplayed,
    Duplicate,
    Dismissed,
}

impl Reason {
    /// Those that the operator overruled for a plan.
    pub fn included_in(plan: &Plan) -> Vec<Self> {
        Self::overrulable().map(|(reason, _)| reason).filter(|reason| plan.includes(reason.name())).collect()
    }

    pub fn name(self) -> &'static str {
        self.into()
    }

    /// The reasons that an operator may overrule, each with a line on what it means.
    pub fn overrulable() -> impl Iterator<Item = (Self, &'static str)> {
        Self::VARIANTS.iter().filter_map(|reason| Some((*reason, reason.get_message()?)))
    }

    pub fn can_be_overruled(self) -> bool {
        self.get_message().is_some()
    }

    pub fn of(hazard: HazardKind) -> &'static [Self] {
        match hazard {
            HazardKind::CrossTenant => &[Self::CrossTenant],
            HazardKind::Poison => &[Self::CrashesWorker],
            HazardKind::PartlyProcessed => &[Self::PartlyProcessed],
            HazardKind::UnknownError => &[Self::UnknownError],
            HazardKind::UnknownStage => &[Self::UnknownError, Self::Inexact],
            HazardKind::Inexact => &[Self::Inexact],
            HazardKind::Misplaced => &[Self::UnsafeTarget],
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct LeftOut {
    pub reason: Reason,
    pub count: u64,
    pub why: String,
    /// Whether the operator may include them.
    #[serde(rename = "doubt")]
    pub can_be_overruled: bool,
    /// The first few, as partition:offset.
    pub examples: Vec<String>,
}

impl LeftOut {
    /// Such as "12 duplicate".
    pub fn headline(&self) -> String {
        format!("{} {}", count(self.count), self.reason.name())
    }
}

/// What a plan leaves out, or includes against an objection, by reason and explanation.
#[derive(Clone, Debug, Default)]
pub struct Omissions(BTreeMap<Reason, Vec<LeftOut>>);

/// The most explanations that one reason lists apart.
const MOST_EXPLANATIONS: usize = 20;

impl Omissions {
    pub fn add(&mut self, reason: Reason, why: &str, count: u64, example: Option<impl ToString>) {
        let known = self.0.entry(reason).or_default();
        let has_room = known.len() < MOST_EXPLANATIONS || known.iter().any(|left| left.why == why);
        let why = if has_room { why } else { "for other reasons of this kind" };
        let at = known.iter().position(|left| left.why == why).unwrap_or_else(|| {
            let can_be_overruled = reason.can_be_overruled();
            known.push(LeftOut { reason, count: 0, why: why.into(), can_be_overruled, examples: Vec::new() });
            known.len() - 1
        });
        let left = &mut known[at];
        left.count += count;
        left.examples.extend(example.filter(|_| left.examples.len() < 3).map(|example| example.to_string()));
    }

    pub fn iter(&self) -> impl Iterator<Item = &LeftOut> {
        self.0.values().flatten().filter(|left| left.count > 0)
    }

    pub fn total(&self) -> u64 {
        self.iter().map(|left| left.count).sum()
    }

    pub fn lines(&self) -> impl Iterator<Item = PlanLine> {
        self.iter().map(|left| {
            let mut fact = format!("{}: {}", left.headline(), left.why);
            if !left.examples.is_empty() {
                fact += &format!(" (such as {})", left.examples.join(", "));
            }
            if left.can_be_overruled {
                fact += &format!("; --include {} sends them anyway", left.reason.name());
            }
            PlanLineKind::LeftOut.line("Left out", fact)
        })
    }
}

impl Serialize for Omissions {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.iter())
    }
}
