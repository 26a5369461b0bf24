//! One line of the timeline, with the facts behind it, and one remark on what the timeline lacks.

use super::episodes::{ENDED_RULE, Episode, GroupAdvance, QUIET_RULE};
use super::sentence::{Sentence, as_time, time_beside};
use crate::edit::EditSpec;
use crate::record::text::or_unknown;
use crate::replay::skip::SkipSummary;
use crate::replay::{Dismissal, RunSummary, Who};
use crate::runtime::prelude::*;

pub(super) const PODS_LIMIT: &str = "Deploys are told by the start times of the pods that run now. A deploy whose pods \
    have all been replaced since cannot be seen, and a restart of the same code looks like a deploy.";
/// How many pods the facts of a deploy name.
const NAMED_PODS: usize = 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum TimelineKind {
    CauseBegan,
    CauseReturned,
    /// It began before the period.
    CauseOngoing,
    /// Nothing shows that it was absent before.
    CauseFirstSeen,
    CauseLastSeen,
    /// It came back later, or nothing shows that its consumer went on working.
    CauseQuiet,
    CauseEnded,
    Deploy,
    PodStarted,
    ReplayPlanned,
    ReplayPaused,
    ReplayResumed,
    ReplayTakenOver,
    ReplayAborted,
    ReplayDone,
    ReplayIncomplete,
    /// Records parked again, or arrived twice, after the run had settled them.
    ReplayTrouble,
    Skip,
    Dismissal,
    DismissalUndone,
}

/// What sort of news an entry is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tone {
    Bad,
    Unsettled,
    Good,
    Deploy,
    Action,
}

impl TimelineKind {
    pub fn label(self) -> &'static str {
        self.wording().0
    }

    pub fn tone(self) -> Tone {
        self.wording().1
    }

    fn wording(self) -> (&'static str, Tone) {
        match self {
            Self::CauseBegan => ("Cause began", Tone::Bad),
            Self::CauseReturned => ("Cause returned", Tone::Bad),
            Self::CauseOngoing => ("Cause ongoing", Tone::Bad),
            Self::CauseFirstSeen => ("First seen", Tone::Bad),
            Self::CauseLastSeen => ("Last seen", Tone::Unsettled),
            Self::CauseQuiet => ("Went quiet", Tone::Unsettled),
            Self::CauseEnded => ("Cause ended", Tone::Good),
            Self::Deploy => ("Deploy", Tone::Deploy),
            Self::PodStarted => ("Pod started", Tone::Deploy),
            Self::ReplayPlanned => ("Replay planned", Tone::Action),
            Self::ReplayPaused => ("Replay paused", Tone::Unsettled),
            Self::ReplayResumed => ("Replay resumed", Tone::Action),
            Self::ReplayTakenOver => ("Replay taken over", Tone::Action),
            Self::ReplayAborted => ("Replay aborted", Tone::Unsettled),
            Self::ReplayDone => ("Replay done", Tone::Good),
            Self::ReplayIncomplete => ("Replay incomplete", Tone::Bad),
            Self::ReplayTrouble => ("Replay trouble", Tone::Bad),
            Self::Skip => ("Skip", Tone::Action),
            Self::Dismissal => ("Dismissal", Tone::Action),
            Self::DismissalUndone => ("Dismissal undone", Tone::Action),
        }
    }
}

/// Pods of one service that started close together.
#[derive(Clone, Debug, Serialize)]
pub struct PodStarts {
    pub service: Option<String>,
    pub rollout: Option<String>,
    /// In the order of their starts.
    pub pods: Vec<PodStart>,
    /// All the service's pods, whether they answer or not.
    pub of_pods: usize,
}

#[derive(Clone, Debug, Serialize)]
pub struct PodStart {
    pub name: String,
    #[serde(serialize_with = "as_time")]
    pub started: Millis,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum EntrySubject {
    Cause(Box<Episode>),
    Deploy(PodStarts),
    /// As it stands now.
    Run(Box<RunSummary>),
    Skip(Box<SkipSummary>),
    Dismissal(Box<Dismissal>),
}

#[derive(Clone, Debug, Serialize)]
pub struct IncidentEntry {
    /// Stays the same while a cause goes on, though the time and the kind of its last entry change.
    #[serde(skip)]
    pub id: Arc<str>,
    #[serde(rename = "time", serialize_with = "as_time")]
    pub at: Millis,
    pub kind: TimelineKind,
    #[serde(rename = "text")]
    pub sentence: Sentence,
    /// `None` unless a person did it.
    pub by: Option<Who>,
    pub note: Option<String>,
    #[serde(flatten)]
    pub subject: EntrySubject,
}

impl IncidentEntry {
    pub(super) fn new(id: String, at: Millis, kind: TimelineKind, sentence: Sentence, subject: EntrySubject) -> Self {
        Self { id: id.into(), at, kind, sentence, by: None, note: None, subject }
    }

    pub(super) fn done_by(self, by: &Who, note: &str) -> Self {
        Self { by: Some(by.clone()), note: Some(note.to_owned()).filter(|note| !note.trim().is_empty()), ..self }
    }

    /// Labels and values. A value can hold any text.
    pub fn facts(&self) -> Vec<(&'static str, String)> {
        let mut facts = match &self.subject {
            EntrySubject::Cause(episode) => cause_facts(episode, self.at),
            EntrySubject::Deploy(starts) => {
                let pod = |pod: &PodStart| ("", format!("{}  {}", time_beside(pod.started, self.at), pod.name));
                let named = starts.pods.iter().take(NAMED_PODS).map(pod);
                let more = (starts.pods.len() > NAMED_PODS).then(|| format!("{} more", starts.pods.len() - NAMED_PODS));
                let pods = ("Pods", format!("{} of {}", starts.pods.len(), starts.of_pods));
                [pods].into_iter().chain(named).chain(more.map(|more| ("", more))).collect()
            }
            EntrySubject::Run(run) => vec![
                ("Now", run.headline()),
                (run.why_label(), run.why.clone().unwrap_or_default()),
                ("Pipeline", run.pipeline.clone()),
                ("Selection", run.selection.clone()),
                ("Edit", run.edit.as_ref().map(EditSpec::describe).unwrap_or_default()),
                ("Target", run.target()),
                ("Planned", format!("{} by {}", time_beside(run.planned_at, self.at), run.by)),
                ("Run's note", if self.kind == TimelineKind::ReplayPlanned { String::new() } else { run.note.clone() }),
            ],
            EntrySubject::Skip(skip) => {
                [("Now", skip.headline())].into_iter().chain(skip.advice().into_iter().map(|line| ("", line))).collect()
            }
            EntrySubject::Dismissal(dismissal) => vec![("Id", dismissal.id.clone())],
        };
        facts.retain(|(_, value)| !value.is_empty());
        facts
    }

    /// How an entry of its kind is told, where that needs saying.
    pub fn method(&self) -> Option<&'static str> {
        match self.kind {
            TimelineKind::CauseQuiet => Some(QUIET_RULE),
            TimelineKind::CauseLastSeen | TimelineKind::CauseEnded => Some(ENDED_RULE),
            TimelineKind::Deploy | TimelineKind::PodStarted => Some(PODS_LIMIT),
            _ => None,
        }
    }
}

fn cause_facts(episode: &Episode, at: Millis) -> Vec<(&'static str, String)> {
    let time = |time| time_beside(time, at);
    let top = episode.top_tenants.iter().map(|it| format!("{} ({})", it.tenant, count(it.count))).join(", ");
    let more = if episode.tenants > Some(episode.top_tenants.len() as u64) { ", …" } else { "" };
    let peak =
        episode.peak.map(|peak| format!("{} in the minute from {}", plural(peak.parks, "park"), time(peak.from)));
    let at_least = if episode.all_counted { "" } else { "at least " };
    let parks =
        format!("{at_least}{} in the period, {} waiting", count(episode.parks), or_unknown(episode.waiting, count));
    let evidence = episode.evidence.iter().map(|GroupAdvance { group, topic, offsets }| {
        format!("{group} has committed {} of {topic} that came after the last park", plural(*offsets, "offset"))
    });
    vec![
        ("Evidence", evidence.format("; ").to_string()),
        ("Parks", parks),
        ("First", time(episode.first)),
        ("Last", time(episode.last)),
        ("Peak", peak.unwrap_or_default()),
        ("Tenants", episode.tenants.map(|all| format!("{}: {top}{more}", count(all))).unwrap_or_default()),
    ]
}

/// The gravest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum CaveatKind {
    /// A source cannot be read.
    Unreadable,
    /// Only a part of a source has been read.
    Partial,
    /// The timeline has a bound.
    LeftOut,
    /// There is nothing to read it from.
    NoSource,
    /// Retention, and how the entries are told.
    Remark,
}

#[derive(Clone, Debug, Serialize)]
pub struct Caveat {
    pub kind: CaveatKind,
    #[serde(rename = "text")]
    pub sentence: Sentence,
    /// What the Markdown says in its place, to a reader who does not run parkwatch.
    #[serde(skip)]
    pub(super) exported: Option<Sentence>,
}

impl Caveat {
    pub(super) fn exported_as(self, exported: Option<Sentence>) -> Self {
        Self { exported, ..self }
    }
}

impl CaveatKind {
    pub(super) fn saying(self, sentence: Sentence) -> Caveat {
        Caveat { kind: self, exported: Some(sentence.clone()), sentence }
    }
}
