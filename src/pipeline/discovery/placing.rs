//! Makes the pipeline of a dead-letter topic: works out its convention, its origins and the groups that failed.

use wildmatch::WildMatch;

use super::evidence::{NamedSource, TopicEvidence};
use super::groups::{FailedGroup, listed};
use super::names::FoundPipeline;
use super::readers::Surroundings;
use super::words::Words;
use crate::pipeline::{Discovered, FailureRoute, PLAIN, Pipeline, Preset, ReplayTarget};
use crate::runtime::prelude::*;

/// A topic that has been taken for dead letters.
pub struct DeadLetterTopic<'a> {
    pub cluster: &'a str,
    pub topic: &'a str,
    /// The name of its pipeline.
    pub name: &'a str,
    pub seen: &'a TopicEvidence,
    /// The convention that its records first showed. It is kept, so that a mixed topic does not flip between two.
    pub convention: Option<usize>,
    /// The vendor's pipeline whose usual names it is among.
    pub by_names: Option<&'a FoundPipeline>,
    /// The group that `--group` names.
    pub group: Option<&'a str>,
}

impl DeadLetterTopic<'_> {
    pub fn pipeline(&self, presets: &[Preset], around: &Surroundings) -> Option<Pipeline> {
        let (preset, why) = self.preset(presets, around)?;
        let mut found =
            Discovered { guesses: vec![why], is_group_given: self.group.is_some(), ..Discovered::default() };
        let pipeline = match preset.target {
            ReplayTarget::Origin => self.to_origin(preset.clone().among(presets), around, &mut found),
            _ => self.of_vendor(preset, &mut found),
        };
        let others = self.seen.conventions.keys().map(|place| presets[*place].name).filter(|name| *name != preset.name);
        if let Some(others) = Some(others.collect_vec()).filter(|others| !others.is_empty()) {
            found.guesses.push(format!("it has parks of {} too", listed(&others)));
        }
        Some(Pipeline { group: self.group.map(String::from).or(pipeline.group), discovered: Some(found), ..pipeline })
    }

    /// With the reason for it.
    fn preset<'a>(&self, presets: &'a [Preset], around: &Surroundings) -> Option<(&'a Preset, String)> {
        if let Some(preset) = self.convention.map(|place| &presets[place]) {
            return Some((preset, format!("the preset is {}, judging by its newest records", preset.name)));
        }
        let origins = Words::of(self.topic).origins();
        let names_it = |preset: &&Preset| match preset.target {
            ReplayTarget::Origin => preset.dlq_topic_patterns().cartesian_product(&origins).any(|(pattern, origin)| {
                let pattern = pattern.replace("{topic}", origin).replace("{group}", "*");
                around.topics.contains(*origin) && WildMatch::new(&pattern).matches(self.topic)
            }),
            _ => self.by_names.is_some_and(|found| found.preset == preset.name),
        };
        if let Some(preset) = presets.iter().find(names_it).filter(|_| self.seen.records == 0) {
            return Some((preset, format!("the preset is {}, judging by its name, since it is empty", preset.name)));
        }
        let by = if self.seen.home_made.count > 0 { "headers" } else { "name" };
        let why = if self.seen.records == 0 { "none was read" } else { "most follow no known convention" };
        Some((
            presets.iter().find(|it| it.name == PLAIN)?,
            format!("it holds dead letters, judging by its {by}; {why}"),
        ))
    }

    fn to_origin(&self, preset: Preset, around: &Surroundings, found: &mut Discovered) -> Pipeline {
        let seen = self.seen.conventions.values().chain([&self.seen.home_made]);
        let sources = seen.flat_map(|seen| &seen.sources).collect_vec();
        let named = BTreeSet::from_iter(sources.iter().filter_map(|it| it.origin.as_deref()));
        let (known, unknown): (Vec<&str>, Vec<&str>) =
            named.iter().partition(|origin| around.topics.contains(**origin));
        // A pipeline's own topic is for the parks that name none.
        let has_unnamed = sources.is_empty() || sources.iter().any(|source| source.origin.is_none());
        let topic = has_unnamed.then(|| Words::of(self.topic).origin_among(around.topics)).flatten();
        if !known.is_empty() {
            found.guesses.push(format!("the origin is the topic that each park names, lately {}", listed(&known)));
        }
        if let Some(topic) = topic {
            let whose = if named.is_empty() { "" } else { " of the others" };
            found.guesses.push(format!("the origin{whose} is {topic}, judging by this topic's name"));
        }

        let no_source = NamedSource { origin: None, group: None };
        let mut routes = BTreeSet::new();
        for source in sources.iter().copied().chain(sources.is_empty().then_some(&no_source)) {
            let Some(origin) = source.origin.as_deref().or(topic).filter(|it| around.topics.contains(*it)) else {
                continue;
            };
            let by_readers = || FailedGroup::among_readers(self.topic, origin, (around.readers)());
            let guess = || source.group.as_deref().map_or_else(by_readers, FailedGroup::named_by_parks);
            let failed = self.group.is_none().then(guess).inspect(|failed| failed.note_in(found));
            let group = self.group.or(failed.as_ref().and_then(FailedGroup::name)).map(String::from);
            routes.insert(FailureRoute { origin: origin.to_owned(), group, is_named: source.group.is_some() });
        }
        found.routes = routes.into_iter().collect();
        if found.routes.is_empty() {
            found.problem = Some(match unknown.is_empty() {
                true => "its origin is not known; name its `topic` and `group` in a profile".into(),
                false => format!("its parks name {}, which this login cannot see on this cluster", listed(&unknown)),
            });
        } else if found.routes.iter().any(|route| route.group.is_some()) {
            found.problem = None;
        }
        let only_group = found.routes.iter().map(|route| route.group.clone()).all_equal_value().ok().flatten();
        let pipeline = preset.pipeline(self.name, self.cluster, self.topic, |_| None);
        Pipeline { topic: topic.map(String::from), group: only_group, ..pipeline }
    }

    /// A vendor's pipeline has more names than its parks tell. A topic of another environment is never taken for one.
    fn of_vendor(&self, preset: &Preset, found: &mut Discovered) -> Pipeline {
        let by_names = self.by_names.filter(|found| found.preset == preset.name);
        let name = |key: &str| match by_names {
            Some(names) => names.get(key).map(String::from),
            None => (key == "staging_topic").then(|| format!("{}_replay", self.topic)),
        };
        let pipeline = preset.clone().pipeline(self.name, self.cluster, self.topic, name);
        if by_names.is_none() && !pipeline.is_staged() {
            found.problem = Some("its consumer's topics do not have their usual names; name them in a profile".into());
            return Pipeline { topic: None, group: None, ..pipeline };
        }
        let (target, group) =
            (pipeline.target_topic().unwrap_or_default(), pipeline.target_group().unwrap_or_default());
        found
            .guesses
            .push(format!("replays go to {target}, for the group {group}, judging by the preset's usual names"));
        let doubts = by_names.iter().flat_map(|it| &it.names).filter(|it| it.key == "group" && !pipeline.is_staged());
        found.guesses.extend(doubts.filter_map(|name| name.warning.clone()));
        pipeline
    }
}
