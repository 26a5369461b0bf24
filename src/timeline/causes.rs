//! The entries about causes: the largest over all pipelines, and what is missing of their topics.

use std::ops::RangeInclusive;

use super::entry::{Caveat, CaveatKind, EntrySubject, IncidentEntry, TimelineKind};
use super::episodes::{CauseEpisodes, ENOUGH_PARKS, Episode, Onset, QuietTimes, episodes};
use super::progress::ConsumerProgress;
use super::sentence::{Sentence, quote, say, time_beside};
use super::totals::{CauseSummary, PeriodTotals};
use crate::parks::ParkTimes;
use crate::record::text::age;
use crate::runtime::prelude::*;

const MOST_CAUSES: usize = 25;
/// How many of them are the main causes, which the Markdown names.
const MAIN_CAUSES: RangeInclusive<usize> = 3..=10;
/// Past the first few, a cause is no main one if the largest has over this many times its parks.
const FAR_SMALLER: u64 = 10;
/// How many pipelines a caveat names.
const NAMED: usize = 3;

/// What the bounds kept out of the timeline.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Omitted {
    pub causes: u64,
    /// Those of the causes that are shown.
    pub episodes: u64,
    /// The parks of both.
    pub parks: u64,
    pub ledger_entries: u64,
}

#[derive(Default)]
pub(super) struct LargestCauses {
    largest: Vec<CauseEpisodes>,
    /// In the period, shown or not.
    pub causes: u64,
    /// Of those that are not among `largest`.
    dropped: Option<PeriodTotals>,
    unreadable: Vec<(Arc<str>, String)>,
    /// The pipelines that each remark is about.
    remarks: BTreeMap<(CaveatKind, &'static str), Vec<Arc<str>>>,
}

impl LargestCauses {
    pub fn add(&mut self, mut topic: ParkTimes, from: Millis) {
        self.note_holes(&topic, from);
        let causes = std::mem::take(&mut topic.causes);
        for cause in causes.into_iter().filter_map(|cause| episodes(cause, &topic, from)) {
            self.causes += 1;
            self.largest.push(cause);
        }
        let name = |cause: &CauseEpisodes| (cause.summary.pipeline.clone(), cause.summary.cause.clone());
        let parks = |cause: &CauseEpisodes| cause.summary.totals.parks;
        self.largest.sort_by(|a, b| parks(b).cmp(&parks(a)).then_with(|| name(a).cmp(&name(b))));
        self.dropped = self.totals_after(MOST_CAUSES);
        self.largest.truncate(MOST_CAUSES);
    }

    /// Of all causes but the `largest` first. `None` if there are no others.
    pub fn totals_after(&self, largest: usize) -> Option<PeriodTotals> {
        let kept = self.largest.iter().skip(largest).map(|cause| cause.summary.totals);
        kept.chain(self.dropped).reduce(PeriodTotals::plus)
    }

    pub fn parks(&self) -> u64 {
        self.totals_after(0).map_or(0, |all| all.parks)
    }

    /// The largest first.
    pub fn main_causes(&self) -> Vec<CauseSummary> {
        let most = self.largest.first().map_or(0, |cause| cause.summary.totals.parks);
        let ranked = self.largest.iter().map(|cause| &cause.summary).take(*MAIN_CAUSES.end()).enumerate();
        let main =
            ranked.filter(|(rank, cause)| rank < MAIN_CAUSES.start() || cause.totals.parks * FAR_SMALLER >= most);
        main.map(|(_, cause)| cause.clone()).collect()
    }

    fn note_holes(&mut self, topic: &ParkTimes, from: Millis) {
        use CaveatKind::{Partial, Remark};
        if let Some(error) = &topic.error {
            return self.unreadable.push((topic.pipeline.clone(), error.clone()));
        }
        let is_read = !topic.is_loading;
        let is_past_limit = topic.causes.iter().any(|it| it.unlisted.count > 0 && it.unlisted.last >= from);
        let holes = [
            (topic.is_loading, Partial, "Still being read, so causes and parks are missing"),
            (is_read && topic.read_until.is_none(), Partial, "Not read to the end, so no cause counts as ended"),
            (is_past_limit, Partial, "More parks than the limit under [parks], so pauses in a cause can be missed"),
            (topic.undated > 0, Partial, "Parks that carry no time are left out"),
            (is_read && topic.whole_since > Some(from), Remark, "Retention may have deleted parks of the period"),
        ];
        for (_, kind, words) in holes.into_iter().filter(|(applies, ..)| *applies) {
            self.remarks.entry((kind, words)).or_default().push(topic.pipeline.clone());
        }
    }

    /// Kafka keeps no history of commits, but a cause that came back had not ended anyway.
    pub fn find_ends(&mut self, mut progress: impl FnMut(&Episode, QuietTimes) -> ConsumerProgress) {
        for episode in self.largest.iter_mut().filter_map(|cause| cause.shown.last_mut()) {
            match episode.quiet.map(|times| progress(episode, times)) {
                Some(Ok(evidence)) => (episode.ended, episode.evidence) = (true, evidence),
                Some(Err(why)) => episode.doubt = Some(why),
                None => {}
            }
        }
    }

    pub fn omitted(&self) -> Omitted {
        let shown = self.largest.iter().flat_map(|cause| &cause.shown);
        Omitted {
            causes: self.causes - self.largest.len() as u64,
            episodes: self.largest.iter().map(|cause| cause.summary.episodes_left_out).sum(),
            parks: self.parks() - shown.map(|episode| episode.parks).sum::<u64>(),
            ledger_entries: 0,
        }
    }

    pub fn caveats(&self) -> Vec<Caveat> {
        let by_error = self.unreadable.iter().sorted().map(|(name, error)| (error, name.clone())).into_group_map();
        let mut by_error = by_error.into_iter().sorted_by(|a, b| a.1.cmp(&b.1));
        let unreadable = |names: &[Arc<str>]| say("The parks of ").then(list(names)).say(" cannot be read");
        let mut failures =
            Vec::from_iter(by_error.by_ref().take(NAMED).map(|(why, names)| unreadable(&names).say(": ").quote(why)));
        let others = Vec::from_iter(by_error.flat_map(|(_, names)| names));
        failures.extend((!others.is_empty()).then(|| unreadable(&others).say(" either.")));
        let mut caveats = Vec::from_iter(failures.into_iter().map(|it| CaveatKind::Unreadable.saying(it)));
        for ((kind, words), names) in &self.remarks {
            caveats.push(kind.saying(say(format!("{words}: ")).then(list(names)).say(".")));
        }
        let Omitted { causes, episodes, parks, .. } = self.omitted();
        let left_out = [(causes, "smaller cause"), (episodes, "smaller episode")].into_iter().filter(|it| it.0 > 0);
        let left_out = left_out.map(|(number, noun)| plural(number, noun)).join(" and ");
        let left_out = (parks > 0).then(|| say(format!("Left out: {left_out}, with {}.", plural(parks, "park"))));
        // The Markdown leaves out more, and counts that itself.
        caveats.into_iter().chain(left_out.map(|it| CaveatKind::LeftOut.saying(it).exported_as(None))).collect()
    }

    pub fn entries(&self) -> impl Iterator<Item = IncidentEntry> {
        self.largest.iter().flat_map(|cause| &cause.shown).flat_map(entries)
    }
}

fn list(names: &[Arc<str>]) -> Sentence {
    let named = names.iter().sorted().take(NAMED).map(quote).reduce(|all, name| all.say(", ").then(name));
    let more = (names.len() > NAMED).then(|| format!(" and {} more", count((names.len() - NAMED) as u64)));
    named.unwrap_or_default().say(more.unwrap_or_default())
}

/// Where it begins and, unless its parks are too few to tell anything, where it stops.
fn entries(episode: &Episode) -> impl Iterator<Item = IncidentEntry> {
    let entry = |end: &str, at, (kind, words): (TimelineKind, Sentence)| {
        let Episode { pipeline, cause, first, .. } = episode;
        let sentence = quote(cause).say(" in ").quote(pipeline).say(": ").then(words);
        let subject = EntrySubject::Cause(Box::new(episode.clone()));
        IncidentEntry::new(format!("{end} {first} {pipeline} {cause}"), at, kind, sentence, subject)
    };
    let has_end = episode.quiet.is_some() || episode.parks >= ENOUGH_PARKS as u64;
    let end = has_end.then(|| entry("last", episode.last, stop(episode)));
    [entry("first", episode.first_in_period, start(episode, has_end))].into_iter().chain(end)
}

fn parks(episode: &Episode) -> String {
    format!("{}{}", if episode.all_counted { "" } else { "at least " }, plural(episode.parks, "dead letter"))
}

fn waiting(episode: &Episode) -> String {
    episode.waiting.map(|parks| format!(" {} waiting now.", count(parks))).unwrap_or_default()
}

fn start(episode: &Episode, has_end: bool) -> (TimelineKind, Sentence) {
    let time = |at| time_beside(at, episode.first_in_period);
    let mut words = match episode.onset {
        Onset::BeforePeriod => format!("{} in the period", parks(episode)),
        _ if episode.parks == 1 => parks(episode),
        _ => format!("the first of {}", parks(episode)),
    };
    words.extend(episode.tenants.map(|tenants| format!(", of {}", plural(tenants, "tenant"))));
    if !has_end && episode.parks > 1 {
        words += &format!(", the last at {}", time(episode.last));
    }
    let (kind, onset) = match episode.onset {
        Onset::New => (TimelineKind::CauseBegan, String::new()),
        Onset::WithTopic => (TimelineKind::CauseFirstSeen, String::new()),
        Onset::After(pause) => (TimelineKind::CauseReturned, format!(", after {} without any", age(pause))),
        Onset::Unknown => {
            (TimelineKind::CauseFirstSeen, ". It may have begun earlier, since older ones are gone or unread".into())
        }
        Onset::BeforePeriod => {
            let or_earlier = if episode.may_be_older { " or earlier" } else { "" };
            (
                TimelineKind::CauseOngoing,
                format!(". It began before the period, at {}{or_earlier}", time(episode.first)),
            )
        }
    };
    (kind, say(format!("{words}{onset}.{}", if has_end { String::new() } else { waiting(episode) })))
}

fn stop(episode: &Episode) -> (TimelineKind, Sentence) {
    use TimelineKind::{CauseEnded, CauseLastSeen, CauseQuiet};
    let (kind, after) = match (episode.quiet, episode.came_back_after) {
        _ if episode.ended => {
            let groups = Vec::from_iter(episode.evidence.iter().map(|it| it.group.as_str().into()).unique());
            (CauseEnded, say(", and none since, while ").then(list(&groups)).say(" went on consuming"))
        }
        (Some(_), None) => {
            let why = episode.doubt.clone().map(|why| say(": ").then(why)).unwrap_or_default();
            (CauseQuiet, say(", and none since. It may not be fixed").then(why))
        }
        (Some(_), Some(pause)) => (CauseQuiet, say(format!(", and then none for {}", age(pause)))),
        (None, Some(pause)) => (CauseLastSeen, say(format!(". The next one on the topic is {} later", age(pause)))),
        (None, None) => (CauseLastSeen, say(" so far. It is not known to have ended")),
    };
    let lasted = age((episode.last - episode.first_in_period).max(1000));
    (kind, say(format!("{} in {lasted}", parks(episode))).then(after).say(".").say(waiting(episode)))
}
