//! Puts the entries of every source in order, and says what could not be read.

use super::actions::ledger_entries;
use super::causes::{LargestCauses, Omitted};
use super::deploys::ServicePods;
use super::entry::{Caveat, CaveatKind, EntrySubject, IncidentEntry, PODS_LIMIT, TimelineKind};
use super::episodes::{Episode, QuietTimes};
use super::narrowing::Narrowing;
use super::progress::ConsumerProgress;
use super::sentence::{Sentence, as_time, say};
use super::totals::{CauseSummary, PeriodTotals};
use crate::parks::ParkTimes;
use crate::pipeline::{DiscoveryReport, Pipeline};
use crate::replay::{Ledger, LedgerHealth};
use crate::runtime::prelude::*;

#[derive(Clone, Debug, Serialize)]
pub struct TimelineReport {
    pub profile: String,
    pub clusters: Vec<String>,
    /// The pipelines that it is narrowed to.
    pub pipelines: Option<Vec<String>>,
    /// The words that it is narrowed to.
    pub matching: Option<String>,
    /// `None` is the start of the topics.
    #[serde(serialize_with = "as_optional_time")]
    pub from: Option<Millis>,
    #[serde(serialize_with = "as_time")]
    pub until: Millis,
    /// Whether every source that there is was read whole.
    pub complete: bool,
    /// In the period, shown or not. `None` unless every topic was read.
    pub causes: Option<u64>,
    pub parks: Option<u64>,
    pub waiting: Option<u64>,
    /// Those that a replay has taken, with no outcome so far.
    pub unsettled: Option<u64>,
    /// The largest few, largest first.
    pub main_causes: Vec<CauseSummary>,
    /// How many other causes were found, and their totals.
    #[serde(skip)]
    pub(super) smaller_causes: Option<(u64, PeriodTotals)>,
    /// Oldest first.
    pub entries: Vec<IncidentEntry>,
    pub left_out: Omitted,
    /// The gravest first.
    pub caveats: Vec<Caveat>,
}

fn as_optional_time<S: serde::Serializer>(at: &Option<Millis>, serializer: S) -> Result<S::Ok, S::Error> {
    at.map(text::time).serialize(serializer)
}

impl TimelineReport {
    /// Such as "3 causes, 1,204 parks".
    pub fn totals(&self) -> Option<String> {
        Some(format!("{}, {}", plural(self.causes?, "cause"), plural(self.parks?, "park")))
    }

    /// What stands in place of the entries, if there are none.
    pub fn nothing(&self) -> &'static str {
        match (self.complete, &self.matching) {
            (false, _) => "Nothing was found in what could be read.",
            (true, Some(_)) => "No topic or cause with those words has anything in this period.",
            (true, None) => "Nothing was found in this period.",
        }
    }

    /// Whether the entry is about a cause that is not among the main ones.
    pub fn is_minor(&self, entry: &IncidentEntry) -> bool {
        matches!(entry.subject, EntrySubject::Cause(_)) && self.rank(entry).is_none()
    }

    /// Whether the entry is about a cause that has more parks than any of several others.
    pub fn is_of_biggest_cause(&self, entry: &IncidentEntry) -> bool {
        matches!(&self.main_causes[..], [first, second, ..] if first.totals.parks > second.totals.parks)
            && self.rank(entry) == Some(0)
    }

    /// A real error of the entry's cause, if it is a main one.
    pub fn example(&self, entry: &IncidentEntry) -> Option<&str> {
        self.main_causes[self.rank(entry)?].example.as_deref()
    }

    fn rank(&self, entry: &IncidentEntry) -> Option<usize> {
        let EntrySubject::Cause(episode) = &entry.subject else { return None };
        self.main_causes.iter().position(|main| main.pipeline == episode.pipeline && main.cause == episode.cause)
    }

    /// For a failed search for the parks that came after their runs had ended.
    pub fn note_unsearched_runs(&mut self, why: &str) {
        let sentence = say("Parks that came after their replay had ended are not counted against it: ").quote(why);
        self.caveats.push(CaveatKind::Partial.saying(sentence));
        self.caveats.sort_by_key(|caveat| caveat.kind);
        self.complete = false;
    }

    /// The first source that cannot be read.
    pub fn failure(&self) -> Option<&Sentence> {
        self.caveats.iter().find(|caveat| caveat.kind == CaveatKind::Unreadable).map(|caveat| &caveat.sentence)
    }
}

/// Takes one source at a time, so that none is locked while another is worked on.
#[derive(Default)]
pub struct TimelineBuilder {
    from: Option<Millis>,
    now: Millis,
    only: Option<Vec<Arc<Pipeline>>>,
    narrowing: Narrowing,
    causes: LargestCauses,
    may_lack_topics: bool,
    has_pods: bool,
    earlier_ledger_entries: u64,
    entries: Vec<IncidentEntry>,
    caveats: Vec<Caveat>,
}

impl TimelineBuilder {
    /// `only` narrows what is taken from the ledger.
    pub fn new(from: Option<Millis>, now: Millis, only: Option<Vec<Arc<Pipeline>>>) -> Self {
        Self { from, now, only, ..Self::default() }
    }

    /// Keeps only the causes that have each word in their name or their topic's. Add the ledger after the parks.
    pub fn matching(self, words: &str) -> Self {
        Self { narrowing: Narrowing::new(words), ..self }
    }

    fn start(&self) -> Millis {
        self.from.unwrap_or(0)
    }

    pub fn add_parks(&mut self, mut topic: ParkTimes) {
        self.narrowing.drop_other_causes(&mut topic);
        self.causes.add(topic, self.start());
    }

    /// Asks what the consumer of each quiet cause has done since. It comes after every topic's parks.
    pub fn find_ends(&mut self, progress: impl FnMut(&Episode, QuietTimes) -> ConsumerProgress) {
        self.causes.find_ends(progress);
    }

    pub fn add_discovery(&mut self, discovery: &DiscoveryReport) {
        let missing = |why: &String| say("Dead-letter topics may be missing: ").quote(why);
        let mut caveats =
            Vec::from_iter(discovery.caveats().iter().map(|why| CaveatKind::Partial.saying(missing(why))));
        caveats.extend(discovery.error.iter().map(|why| CaveatKind::Unreadable.saying(missing(why))));
        if !discovery.finished && discovery.error.is_none() {
            caveats.push(CaveatKind::Partial.saying(say(discovery.headline())));
        }
        self.may_lack_topics |= !caveats.is_empty();
        self.caveats.extend(caveats);
    }

    pub fn add_pods(&mut self, pods: &ServicePods) {
        self.has_pods = true;
        self.entries.extend(pods.entries(self.start(), self.now));
        self.caveats.extend(pods.caveats(self.now));
    }

    /// A ledger that is half read would show runs as unfinished, so only a whole one gives entries.
    pub fn add_ledger(&mut self, topic: &str, health: &LedgerHealth, ledger: &Ledger) {
        let missing = |why: &str| say(format!("Replays, skips and dismissals are missing, since the ledger {why}"));
        let unreadable = |why: String| CaveatKind::Unreadable.saying(missing("cannot be read: ").quote(why));
        self.caveats.push(match health {
            LedgerHealth::Loading => CaveatKind::Partial.saying(missing("is still being read.")),
            LedgerHealth::Broken(why) => unreadable(why.clone()),
            LedgerHealth::Down(error) => unreadable(error.to_string()),
            LedgerHealth::Missing => CaveatKind::NoSource.saying(
                say("No replays, skips or dismissals are recorded: there is no ledger topic ").quote(topic).say("."),
            ),
            LedgerHealth::Readable => {
                let (entries, earlier) =
                    ledger_entries(ledger, self.only.as_deref(), &self.narrowing, (self.start(), self.now));
                self.earlier_ledger_entries = earlier;
                return self.entries.extend(entries);
            }
        });
    }

    pub fn finish(mut self, profile: &str, clusters: Vec<String>) -> TimelineReport {
        let is_hole = |caveat: &Caveat| caveat.kind <= CaveatKind::Partial;
        let mut caveats = self.causes.caveats();
        let has_all_parks = !self.may_lack_topics && !caveats.iter().any(is_hole) && !clusters.is_empty();
        let mut entries = Vec::from_iter(self.causes.entries());
        let earlier = self.earlier_ledger_entries;
        let left_out = format!("Left out: {} of replays, skips and dismissals.", plural(earlier, "earlier step"));
        let remarks = [
            (earlier > 0, CaveatKind::LeftOut, left_out.as_str()),
            (clusters.is_empty(), CaveatKind::NoSource, "Only deploys are shown, since no brokers were given."),
            (self.has_pods, CaveatKind::Remark, PODS_LIMIT),
        ];
        caveats.append(&mut self.caveats);
        caveats.extend(remarks.into_iter().filter(|it| it.0).map(|(_, kind, words)| kind.saying(say(words))));
        if !self.has_pods {
            let advice =
                CaveatKind::NoSource.saying(say("Deploys are not shown: give the pods' metrics with --metrics URL."));
            caveats.push(
                advice.exported_as(Some(say("Deploys are not shown, since the consumers' pods were not looked at."))),
            );
        }
        caveats.extend(rules(&entries).map(|rule| CaveatKind::Remark.saying(say(rule)).exported_as(None)));
        let (main_causes, all) = (self.causes.main_causes(), self.causes.totals_after(0));
        let smaller = self.causes.totals_after(main_causes.len());
        let total = |figure: fn(PeriodTotals) -> Option<u64>| all.map_or(Some(0), figure).filter(|_| has_all_parks);
        caveats.sort_by_key(|caveat| caveat.kind);
        entries.append(&mut self.entries);
        entries.sort_by_key(|entry| entry.at);
        TimelineReport {
            profile: profile.into(),
            clusters,
            pipelines: self.only.map(|only| only.iter().map(|pipeline| pipeline.name.clone()).sorted().collect()),
            matching: self.narrowing.words(),
            from: self.from,
            until: self.now,
            complete: !caveats.iter().any(is_hole),
            causes: has_all_parks.then_some(self.causes.causes),
            parks: total(|all| Some(all.parks)),
            waiting: total(|all| all.waiting),
            unsettled: total(|all| all.unsettled),
            smaller_causes: smaller.map(|totals| (self.causes.causes - main_causes.len() as u64, totals)),
            main_causes,
            entries,
            left_out: Omitted { ledger_entries: earlier, ..self.causes.omitted() },
            caveats,
        }
    }
}

/// What "went quiet" and "ended" mean, each only if one of the entries says it.
pub(super) fn rules<'a>(entries: impl IntoIterator<Item = &'a IncidentEntry>) -> impl Iterator<Item = &'static str> {
    let stops = entries.into_iter().filter(|it| matches!(it.kind, TimelineKind::CauseQuiet | TimelineKind::CauseEnded));
    stops.filter_map(IncidentEntry::method).unique()
}
