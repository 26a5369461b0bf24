//! Puts the entries of every source in order, and says what could not be read.

use super::actions::ledger_entries;
use super::causes::{LargestCauses, Omitted};
use super::deploys::ServicePods;
use super::entry::{Caveat, CaveatKind, IncidentEntry, PODS_LIMIT};
use super::episodes::{ENDED_RULE, Episode, QuietTimes};
use super::progress::ConsumerProgress;
use super::sentence::{Sentence, as_time, say};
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
        if self.complete { "Nothing was found in this period." } else { "Nothing was found in what could be read." }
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

    fn start(&self) -> Millis {
        self.from.unwrap_or(0)
    }

    pub fn add_parks(&mut self, topic: ParkTimes) {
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
                let (entries, earlier) = ledger_entries(ledger, self.only.as_deref(), (self.start(), self.now));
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
        let (has_ends, earlier) = (entries.iter().any(|it| it.method().is_some()), self.earlier_ledger_entries);
        let left_out = format!("Left out: {} of replays, skips and dismissals.", plural(earlier, "earlier step"));
        let remarks = [
            (earlier > 0, CaveatKind::LeftOut, left_out.as_str()),
            (clusters.is_empty(), CaveatKind::NoSource, "Only deploys are shown, since no brokers were given."),
            (!self.has_pods, CaveatKind::NoSource, "Deploys are not shown: give the pods' metrics with --metrics URL."),
            (self.has_pods, CaveatKind::Remark, PODS_LIMIT),
            (has_ends, CaveatKind::Remark, ENDED_RULE),
        ];
        caveats.append(&mut self.caveats);
        caveats.extend(remarks.into_iter().filter(|it| it.0).map(|(_, kind, words)| kind.saying(say(words))));
        caveats.sort_by_key(|caveat| caveat.kind);
        entries.append(&mut self.entries);
        entries.sort_by_key(|entry| entry.at);
        TimelineReport {
            profile: profile.into(),
            clusters,
            pipelines: self.only.map(|only| only.iter().map(|pipeline| pipeline.name.clone()).sorted().collect()),
            from: self.from,
            until: self.now,
            complete: !caveats.iter().any(is_hole),
            causes: has_all_parks.then_some(self.causes.causes),
            parks: has_all_parks.then_some(self.causes.parks),
            entries,
            left_out: Omitted { ledger_entries: earlier, ..self.causes.omitted() },
            caveats,
        }
    }
}
