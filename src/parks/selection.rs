//! A set of parks, and the one walk that finds them for the view, export and replay alike.

use super::group_key::GroupMembers;
use super::search::{ParkVerdict, RecordsToRead};
use super::{FoundPark, GroupKey, Horizon, Index, ParkEntry, ParkState, PipelineIndex, Search, Standings};
use crate::filter::Filter;
use crate::pipeline::PipelineId;
use crate::record::UndecodedCount;
use crate::runtime::prelude::*;

/// How many records are asked for at a time, for a filter that needs them.
const ROUND: usize = 100_000;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Selection {
    /// `None` for every pipeline.
    pub pipeline: Option<PipelineId>,
    /// Leaves out every pipeline but these.
    pub among: Option<BTreeSet<PipelineId>>,
    pub search: Option<Search>,
    pub pick: Pick,
    /// Leaves out the parks that are outside it.
    pub horizon: Option<Horizon>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Pick {
    #[default]
    All,
    Groups(Vec<GroupKey>),
    /// Pipelines and positions.
    Parks(BTreeSet<(PipelineId, Position)>),
}

/// What a walk could and could not judge.
#[derive(Clone, Debug, Default)]
pub struct Reach {
    /// The listed parks that the filter was put to.
    pub searched: u64,
    /// Those of them whose records have to be read first.
    pub undecided: u64,
    /// Those that it cannot judge, since their records could not be decoded.
    pub undecodable: UndecodedCount,
    /// How many of these are neither replayed nor dismissed.
    pub undecodable_open: u64,
    /// The selected parks that lack a label, such as the tenant, which is in a value that could not be decoded.
    pub unlabelled: u64,
    /// The parks past the index's limit that may belong to the selection.
    pub unlisted: u64,
    /// The offsets that the index has yet to read.
    pub unindexed: u64,
    /// The parks that may belong to the selection, but had not been read when it was shown.
    pub unshown: u64,
    /// The offsets behind an open transaction.
    pub held_back: u64,
    /// Whether a topic was made again, or read anew, since the selection was bounded. Its parks are then left out.
    pub is_outdated: bool,
}

impl Reach {
    /// Completes "The filter matches", so that it never matches everything or nothing in silence.
    pub fn matching(&self, matches: u64) -> String {
        match matches {
            _ if self.undecided > 0 => format!("{} so far, of {}", text::count(matches), plural(self.searched, "park")),
            0 => format!("none of {}", plural(self.searched, "park")),
            _ if matches == self.searched => format!("all of {}", plural(matches, "park")),
            _ => format!("{} of {}", text::count(matches), plural(self.searched, "park")),
        }
    }

    /// Why the answer is not the whole truth, if it is not.
    pub fn caveats(&self) -> impl Iterator<Item = String> + use<> {
        let say = |parks: u64, text: &str| (parks > 0).then(|| text.replace("{}", &plural(parks, "park")));
        let unlisted =
            "{} past the limit: counted by reason, but not listed, searched or replayed. Raise [parks] limit.";
        let caveats = [
            say(self.unindexed, "Up to {} not read yet."),
            say(self.unshown, "Up to {} left out, which had not been read when the list was shown."),
            self.is_outdated.then(|| "A dead-letter topic was made again, or read anew, and is left out.".to_owned()),
            say(self.undecided, "{} not searched yet."),
            say(self.unlisted, unlisted),
            self.undecodable.sentence("park", ", so the filter cannot judge or select them"),
        ];
        caveats.into_iter().flatten()
    }

    /// What else a reader of the answer should know.
    pub fn notes(&self) -> impl Iterator<Item = String> + use<> {
        let unlabelled = UndecodedCount { count: self.unlabelled, why: None };
        let unlabelled = unlabelled.sentence("park", ", so labels that are in the value are missing");
        let advice = "The record view says why; --registry or --schema gives a schema.";
        let held_back =
            format!("Up to {} behind an open transaction cannot be read yet.", plural(self.held_back, "park"));
        unlabelled.map(|note| format!("{note} {advice}")).into_iter().chain((self.held_back > 0).then_some(held_back))
    }

    pub fn require_current(&self) -> Result<()> {
        ensure!(
            !self.is_outdated,
            "a dead-letter topic was made again, or read anew, since these parks were chosen; choose them again"
        );
        Ok(())
    }
}

impl Selection {
    pub fn matching(pipeline: Option<PipelineId>, filter: Option<Filter>) -> Self {
        Self { pipeline, search: filter.map(Search::new), ..Self::default() }
    }

    pub fn at(pipeline: PipelineId, positions: impl IntoIterator<Item = Position>) -> Self {
        let parks = positions.into_iter().map(|position| (pipeline, position)).collect();
        Self { pick: Pick::Parks(parks), ..Self::default() }
    }

    pub fn filter(&self) -> Option<&Filter> {
        self.search.as_ref().map(Search::filter)
    }

    /// The headers and paths that the filter names and no record had.
    pub fn warnings(&self) -> Vec<String> {
        self.search.as_ref().map(Search::warnings).unwrap_or_default()
    }

    /// Whether any park of this pipeline could be in it.
    pub fn covers(&self, pipeline: PipelineId) -> bool {
        self.pipeline.is_none_or(|only| only == pipeline)
            && self.among.as_ref().is_none_or(|among| among.contains(&pipeline))
            && match &self.pick {
                Pick::All => true,
                Pick::Groups(groups) => groups.iter().flat_map(GroupKey::pipelines).contains(&pipeline),
                Pick::Parks(parks) => parks.iter().any(|park| park.0 == pipeline),
            }
    }

    /// For a plan and the ledger. It may hold a record's text.
    pub fn describe(&self) -> String {
        let pick = match &self.pick {
            Pick::All => "all parks".to_owned(),
            Pick::Groups(groups) => match groups.as_slice() {
                [group] => format!("parks of {} {}", group.by.name(), text::shorten(&group.label, 120)),
                _ => format!("parks of {}", plural(groups.len() as u64, "marked group")),
            },
            Pick::Parks(parks) => plural(parks.len() as u64, "chosen park"),
        };
        let pick = match self.among.as_ref().filter(|_| self.pipeline.is_none()) {
            Some(among) => format!("{pick} of {}", plural(among.len() as u64, "pipeline")),
            None => pick,
        };
        self.filter().map_or(pick.clone(), |filter| format!("{pick} that match {}", filter.text()))
    }
}

impl Index {
    /// The selection without any park that has yet to be read.
    pub fn bounded(&self, selection: &Selection) -> Selection {
        Selection { horizon: selection.horizon.clone().or_else(|| Some(self.horizon_of_read())), ..selection.clone() }
    }

    /// Visits the selection's parks, by pipeline, partition and offset.
    pub fn walk<'a>(&'a self, selection: &Selection, ledger: &dyn Standings, take: impl FnMut(FoundPark<'a>)) -> Reach {
        self.classify(selection, ledger, take, |_| {})
    }

    /// The next records that the selection's filter needs, and how many it needs in all.
    pub(super) fn unread(&self, selection: &Selection, standings: &dyn Standings) -> Option<(RecordsToRead, u64)> {
        let mut next = None;
        let note = |FoundPark { pipeline, index, entry, .. }| {
            let new =
                || RecordsToRead { pipeline, positions: Vec::new(), name: index.name.clone(), epoch: index.epoch };
            let unread = next.get_or_insert_with(new);
            if unread.pipeline == pipeline && unread.positions.len() < ROUND {
                unread.positions.push(entry.position);
            }
        };
        let reach = self.classify(selection, standings, |_| {}, note);
        Some((next?, reach.undecided))
    }

    fn classify<'a>(
        &'a self,
        selection: &Selection,
        standings: &dyn Standings,
        mut matching: impl FnMut(FoundPark<'a>),
        mut undecided: impl FnMut(FoundPark<'a>),
    ) -> Reach {
        let mut reach = Reach::default();
        let mut progress = selection.search.as_ref().map(|search| (search.filter(), search.lock()));
        for (pipeline, index) in self.pipelines().filter(|(pipeline, _)| selection.covers(*pipeline)) {
            let picked = picker(&selection.pick, pipeline, index);
            for (&partition, listed) in &index.partitions {
                let bounds = selection.horizon.as_ref().map(|it| it.bounds(pipeline, index.epoch, partition));
                let (covered, end) = bounds.map_or((0..i64::MAX, i64::MAX), |it| (it.covered, it.end));
                let place = (pipeline, index.epoch, partition);
                let mut judge = progress.as_mut().map(|(filter, progress)| progress.judge(filter, place));
                let within = listed.entries().take_while(|entry| entry.position.offset < end);
                for entry in within.filter(|entry| picked(entry)) {
                    if !covered.contains(&entry.position.offset) {
                        reach.unshown += 1;
                        continue;
                    }
                    let park = FoundPark { pipeline, index, entry, state: entry.state(pipeline, index, standings) };
                    reach.searched += 1;
                    match judge.as_mut().map_or(ParkVerdict::Matches, |judge| judge(&park)) {
                        ParkVerdict::Matches => {
                            reach.unlabelled += u64::from(entry.lacks_labels);
                            matching(park);
                        }
                        ParkVerdict::Differs => {}
                        ParkVerdict::Undecodable => {
                            let is_settled = matches!(park.state, Some(ParkState::Replayed | ParkState::Dismissed));
                            reach.undecodable.count += 1;
                            reach.undecodable_open += u64::from(!is_settled);
                        }
                        ParkVerdict::Unread => {
                            reach.undecided += 1;
                            undecided(park);
                        }
                    }
                }
            }
            reach.unindexed += index.unread();
            reach.held_back += index.held_back;
            reach.is_outdated |= selection.horizon.as_ref().is_some_and(|it| it.is_outdated(pipeline, index));
            reach.unlisted += unlisted(index, &selection.pick, pipeline);
        }
        reach.undecodable.why = progress.and_then(|(_, progress)| progress.decode_failure.clone());
        reach
    }
}

fn picker<'a>(pick: &'a Pick, pipeline: PipelineId, index: &PipelineIndex) -> Box<dyn Fn(&ParkEntry) -> bool + 'a> {
    match pick {
        Pick::All => Box::new(|_| true),
        Pick::Groups(groups) => {
            let members = GroupMembers::new(groups, pipeline, index);
            Box::new(move |entry| members.holds(entry))
        }
        Pick::Parks(parks) => Box::new(move |entry| parks.contains(&(pipeline, entry.position))),
    }
}

fn unlisted(index: &PipelineIndex, pick: &Pick, pipeline: PipelineId) -> u64 {
    // A park that was shown can have lost its place to a newer one since.
    if let Pick::Parks(parks) = pick {
        return parks.iter().filter(|park| park.0 == pipeline && index.may_be_unlisted(park.1)).count() as u64;
    }
    let members = if let Pick::Groups(keys) = pick { Some(GroupMembers::new(keys, pipeline, index)) } else { None };
    let may_be_picked = |shape| members.as_ref().is_none_or(|members| members.may_hold_unlisted(shape));
    index.unlisted_tallies(None).filter(|(reason, ..)| may_be_picked(*reason)).map(|(_, tally, _)| tally.count).sum()
}
