//! Parks that lack a part of their record. A plan checks that each one's original can be read, and a run sends that.

use std::ops::ControlFlow::{Break, Continue};

use super::originals::{NoOriginal, OriginReader, WantedOriginal};
use crate::pipeline::{Lacks, Pipeline};
use crate::record::Outgoing;
use crate::replay::ledger::OriginLog;
use crate::replay::plan::{Candidate, Reason};
use crate::replay::{Fingerprint, Plan, ReplayContext};
use crate::runtime::prelude::*;

#[derive(Clone, Copy, Debug)]
pub struct IncompletePark {
    lacks: Lacks,
    /// `None` if it does not name its original's offset.
    wanted: Option<WantedOriginal>,
}

impl IncompletePark {
    /// `None` for a park that lacks nothing. `held` is what the park itself would send.
    pub fn of(pipeline: &Pipeline, park: &Record, origin: Option<(i32, i64)>, held: &Outgoing) -> Option<Self> {
        let lacks = Some(pipeline.format.lacks(park)).filter(|lacks| lacks.anything())?;
        Some(Self { lacks, wanted: origin.map(|origin| WantedOriginal::new(park, origin, lacks, held)) })
    }

    /// A park that holds the value can go without its key or its headers, if the operator accepts that.
    fn object(&self, candidate: &mut Candidate, why: &str) {
        let Lacks { key, value, headers } = self.lacks;
        let parts = [(key, "key"), (value, "value"), (headers, "headers")];
        let parts = parts.iter().filter(|(is_lacking, _)| *is_lacking).map(|(_, name)| name).join(" or ");
        let reason = if value { Reason::NoOriginal } else { Reason::Inexact };
        candidate.object(reason, format!("their writer did not keep the record's {parts}, and {why}"));
    }

    /// Whether it is sent as it is, now that its original is `missing`. The plan must have shown it as `inexact`, which
    /// it did not if the original was still there. `planned` is its origin as the plan found it.
    fn goes_as_it_is(&self, plan: &Plan, planned: Option<&OriginLog>, missing: NoOriginal) -> bool {
        let was_in_log = self.wanted.zip(planned).is_some_and(|(wanted, log)| {
            log.starts.get(wanted.partition as usize).is_some_and(|start| wanted.offset >= *start)
        });
        let went_since_plan = missing == NoOriginal::MadeAgain || (missing == NoOriginal::Expired && was_in_log);
        !self.lacks.value && plan.includes(Reason::Inexact.name()) && !went_since_plan
    }
}

/// Reads the parks of the candidates at `places` again. `take` gets each one's place, its record, where it says that its
/// original is, and what it would itself send.
pub(super) fn read_candidates(
    (replays, pipeline): (&ReplayContext, &Pipeline),
    candidates: &[Candidate],
    places: &[usize],
    job: &Job,
    mut take: impl FnMut(usize, &Record, Option<(i32, i64)>, Outgoing),
) -> Result<()> {
    replays.read_parks(pipeline, places.iter().map(|at| (candidates[*at].parks[0], *at)), job, |at, record| {
        if let (Ok(park), Ok(held)) = (pipeline.format.park(record), pipeline.format.outgoing(record)) {
            take(at, record, park.origin, held);
        }
    })
}

/// Reads the original of each candidate that needs one, and objects where there is none. Their targets must have been
/// checked. Nothing is kept of an original but its hashes.
pub fn check_originals(
    replays: &ReplayContext,
    pipeline: &Pipeline,
    plan: &mut Plan,
    candidates: &mut [Candidate],
    job: &Job,
) -> Result<()> {
    let mut parks = BTreeMap::new();
    let needing =
        candidates.iter().positions(|it| it.incomplete && it.is_asked_for() && it.is_sendable()).collect_vec();
    read_candidates((replays, pipeline), candidates, &needing, job, |at, record, origin, held| {
        parks.extend(IncompletePark::of(pipeline, record, origin, &held).map(|park| (at, park)));
    })?;
    let mut by_topic = BTreeMap::<Arc<str>, (Vec<usize>, Vec<WantedOriginal>)>::new();
    for (at, park) in &parks {
        match candidates[*at].target.clone().zip(park.wanted) {
            Some((topic, wanted)) => by_topic.entry(topic).or_default().extend([(*at, wanted)]),
            None => park.object(&mut candidates[*at], NoOriginal::NotNamed.why()),
        }
    }
    for (topic, (places, wanted)) in by_topic {
        job.stage(format!("Reading the originals from {topic}"));
        let mut found = vec![Err(NoOriginal::NotRead); wanted.len()];
        let note = |at, original: Result<&Record, _>| found[at] = original.map(Fingerprint::of_record);
        let read = replays.read_originals_if_able(pipeline, &topic, &wanted, job, note)?;
        let refusal = read.map(|log| plan.origins.insert(topic.to_string(), log)).err();
        for (at, found) in places.into_iter().zip(found) {
            match (&refusal, found) {
                (None, Ok(original)) => candidates[at].original = Some(original),
                (None, Err(missing)) => parks[&at].object(&mut candidates[at], missing.why()),
                (Some(refusal), _) => parks[&at].object(&mut candidates[at], refusal),
            }
        }
    }
    Ok(())
}

/// A record that is about to be sent.
pub struct LoadedPark {
    pub partial: bool,
    /// The topic that it came from, if that is known.
    pub origin: Option<String>,
    pub record: Outgoing,
    /// Set until its original has been looked for.
    pub incomplete: Option<IncompletePark>,
    /// The park without its value, if the record is to be edited.
    pub park: Option<Box<Record<'static>>>,
    /// Whether the record's value is the park's own, and not taken out of it or read from the origin.
    pub is_parks_value: bool,
}

type LoadedPage = Vec<Result<LoadedPark, &'static str>>;

/// Puts each incomplete park's original in its place, or withholds it. The page is cut to as many as have `most_bytes`
/// of originals, and keeps at least its first.
pub fn load_originals(
    replays: &ReplayContext,
    pipeline: &Pipeline,
    plan: &Plan,
    page: &mut LoadedPage,
    most_bytes: usize,
    job: &Job,
) -> Result<()> {
    let mut originals = PageOriginals { most_bytes, length: page.len(), ..PageOriginals::default() };
    for (topic, planned) in &plan.origins {
        let own = page.iter().take(originals.length).enumerate().filter_map(|(at, loaded)| {
            Some((at, loaded.as_ref().ok().filter(|loaded| loaded.origin.as_ref() == Some(topic))?.incomplete?.wanted?))
        });
        let (places, wanted): (Vec<_>, Vec<_>) = own.unzip();
        if places.is_empty() {
            continue;
        }
        let mut reader = OriginReader::open(replays, pipeline, topic, Priority::Outcomes)?;
        if reader.log().id.zip(planned.id.as_ref()).is_some_and(|(now, then)| now != *then) {
            places.iter().for_each(|at| originals.add(*at, Err(NoOriginal::MadeAgain)));
            continue;
        }
        let mut unread = BTreeSet::from_iter(places.iter().copied());
        reader.read(&wanted, job, |at, original| {
            originals.add(places[at], original);
            unread.remove(&places[at]);
            if unread.first().is_some_and(|first| *first < originals.length) { Continue(()) } else { Break(()) }
        })?;
    }
    page.truncate(originals.length);
    for (at, entry) in page.iter_mut().enumerate() {
        let Ok(loaded) = entry else { continue };
        let Some(park) = loaded.incomplete.take() else { continue };
        let unread = if park.wanted.is_some() { NoOriginal::NotRead } else { NoOriginal::NotNamed };
        let planned = loaded.origin.as_ref().and_then(|topic| plan.origins.get(topic));
        match originals.found.remove(&at).unwrap_or(Err(unread)) {
            Ok((original, _)) => {
                loaded.is_parks_value &= loaded.record.value == original.value;
                loaded.record = original
            }
            Err(missing) if park.goes_as_it_is(plan, planned, missing) => {}
            Err(missing) => *entry = Err(missing.why()),
        }
    }
    Ok(())
}

/// The originals of a page, which come in their topics' order and not in the page's.
#[derive(Default)]
struct PageOriginals {
    /// By place in the page, each with its size.
    found: BTreeMap<usize, Result<(Outgoing, usize), NoOriginal>>,
    bytes: usize,
    most_bytes: usize,
    /// How much of the page there is room for.
    length: usize,
}

impl PageOriginals {
    fn add(&mut self, at: usize, original: Result<&Record, NoOriginal>) {
        if at >= self.length {
            return;
        }
        let copy = |it: &Record| (Outgoing { partition: Some(it.partition), ..Outgoing::copy_of(it) }, it.size());
        self.bytes += original.map_or(0, Record::size);
        self.found.insert(at, original.map(copy));
        while self.bytes > self.most_bytes
            && let Some(last) = self.found.last_entry().filter(|last| *last.key() > 0)
        {
            self.length = *last.key();
            self.bytes -= last.remove().map_or(0, |(_, size)| size);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::replay::fixtures::{candidate, plan, reasons};

    fn at_offset(offset: i64, lacks: Lacks) -> IncompletePark {
        let wanted = WantedOriginal::new(&Record::default(), (0, offset), lacks, &Outgoing::default());
        IncompletePark { lacks, wanted: Some(wanted) }
    }

    const KEY: Lacks = Lacks { key: true, value: false, headers: false };
    const VALUE: Lacks = Lacks { value: true, ..KEY };

    #[test]
    fn only_a_park_that_holds_the_value_can_be_included_without_its_original() {
        let objections = |lacks| {
            let mut candidate = candidate(0);
            at_offset(0, lacks).object(&mut candidate, "");
            (reasons(&candidate), candidate.is_sendable())
        };
        assert_eq!([KEY, VALUE].map(objections), [(vec![Reason::Inexact], true), (vec![Reason::NoOriginal], false)]);
    }

    #[test]
    fn a_park_goes_as_it_is_only_if_the_plan_showed_it_as_included() {
        let (including, log) =
            (Plan { included: vec!["inexact".into()], ..plan(1) }, OriginLog { id: None, starts: vec![5] });
        let goes = |plan, offset, lacks, missing| at_offset(offset, lacks).goes_as_it_is(plan, Some(&log), missing);
        assert!(goes(&including, 4, KEY, NoOriginal::Expired) && goes(&including, 5, KEY, NoOriginal::Different));
        assert!(!goes(&including, 5, KEY, NoOriginal::Expired) && !goes(&including, 4, KEY, NoOriginal::MadeAgain));
        assert!(!goes(&including, 4, VALUE, NoOriginal::Expired) && !goes(&plan(1), 4, KEY, NoOriginal::Expired));
    }

    #[test]
    fn a_page_ends_before_the_first_original_that_has_no_room() {
        let length = |most_bytes, order: [usize; 4]| {
            let mut page = PageOriginals { most_bytes, length: 4, ..PageOriginals::default() };
            let record = Record { value: Some(vec![0; 10].into()), ..Record::default() };
            order.into_iter().for_each(|at| page.add(at, Ok(&record)));
            assert_eq!(Vec::from_iter(page.found.into_keys()), Vec::from_iter(0..page.length));
            page.length
        };
        for order in [[0, 1, 2, 3], [3, 2, 1, 0], [2, 0, 3, 1]] {
            assert_eq!([40, 25, 5].map(|most_bytes| length(most_bytes, order)), [4, 2, 1]);
        }
    }
}
