//! What the newest records of a topic show. Anyone who can write to the topic can forge all of it.

use super::words::{NameSays, Words};
use crate::kafka::check_topic_name;
use crate::pipeline::{PLAIN, Preset, ReplayTarget, Retrying};
use crate::record::{Header, RUN_HEADER};
use crate::runtime::prelude::*;

/// The most pairs of an origin and a group that are kept for one convention.
const MOST_SOURCES: usize = 20;
const LONGEST_GROUP: usize = 255;
/// How many of a record's headers are searched for words.
const MOST_HEADERS: usize = 50;

#[derive(Clone, Debug, Default)]
pub struct TopicEvidence {
    pub records: u64,
    /// By the convention's place among the presets.
    pub conventions: BTreeMap<usize, SeenParks>,
    /// Records of no known convention that have a header for an error, and one for the topic that they came from.
    pub home_made: SeenParks,
    /// Records of no known convention that have a header for an error.
    pub with_error: u64,
    /// Parks that are still on their way through retry topics.
    pub retrying: u64,
    /// Parks that a replay has copied here.
    pub staged: u64,
    /// Parks that name this very topic as their origin: someone sent them back, failure headers and all.
    pub sent_back: u64,
}

#[derive(Clone, Debug, Default)]
pub struct SeenParks {
    pub count: u64,
    pub sources: BTreeSet<NamedSource>,
}

/// What a park says of where it failed.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct NamedSource {
    pub origin: Option<String>,
    pub group: Option<String>,
}

impl SeenParks {
    fn add(&mut self, origin: Option<String>, group: Option<String>) {
        self.count += 1;
        let is_sound = origin.as_deref().is_none_or(|origin| check_topic_name(origin).is_ok())
            && group.as_ref().is_none_or(|group| group.len() <= LONGEST_GROUP);
        if is_sound && self.sources.len() < MOST_SOURCES {
            self.sources.insert(NamedSource { origin, group });
        }
    }
}

impl TopicEvidence {
    pub fn add(&mut self, topic: &str, record: &Record, presets: &[Preset]) {
        self.records += 1;
        self.retrying += u64::from(presets.iter().any(|preset| preset.format.retrying(record) == Retrying::Yes));
        let Some((place, preset)) = presets.iter().find_position(|preset| preset.format.recognises(record)) else {
            return self.add_unknown(topic, record, presets);
        };
        let park = preset.format.park(record).unwrap_or_default();
        let is_staged = matches!(preset.target, ReplayTarget::Staging { .. });
        self.staged += u64::from(is_staged && record.header(RUN_HEADER).is_some());
        self.sent_back += u64::from(park.target.as_deref() == Some(topic));
        self.conventions.entry(place).or_default().add(park.target, park.recipients.filter(|_| !is_staged));
    }

    fn add_unknown(&mut self, topic: &str, record: &Record, presets: &[Preset]) {
        let name = |header: &Header| String::from_utf8_lossy(&header.name[..header.name.len().min(100)]).into_owned();
        let filled =
            || record.headers.iter().take(MOST_HEADERS).filter(|it| it.value.as_ref().is_some_and(|it| !it.is_empty()));
        if !filled().any(|header| Words::of(&name(header)).say() <= NameSays::PerhapsFailures) {
            return;
        }
        self.with_error += 1;
        let plain = presets.iter().find(|preset| preset.name == PLAIN);
        if let Some(origin) = plain.and_then(|plain| plain.format.park(record).ok()?.target) {
            self.sent_back += u64::from(origin == topic);
            self.home_made.add(Some(origin), None);
        }
    }

    /// How many records look like dead letters by themselves.
    pub fn parks(&self) -> u64 {
        self.conventions.values().map(|seen| seen.count).sum::<u64>() + self.home_made.count
    }

    pub fn is_most(&self, records: u64) -> bool {
        records * 2 > self.records
    }

    /// The convention of the most records, unless most follow none. A tie goes to the one that is asked first.
    pub fn main_convention(&self) -> Option<usize> {
        let unknown = self.records - self.conventions.values().map(|seen| seen.count).sum::<u64>();
        let (place, _) = self.conventions.iter().rev().max_by_key(|(_, seen)| seen.count)?;
        (!self.is_most(unknown)).then_some(*place)
    }
}
