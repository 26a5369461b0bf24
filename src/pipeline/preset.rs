//! A preset: a format, with the names that its writer uses by default. Dead-letter conventions are TOML files.

use std::sync::LazyLock;

use super::convention::{Convention, relabelled};
use super::{Format, FormatTable, MixedFormat, OutputTopic, Pipeline, PipelineId, ReplayTarget};
use crate::runtime::prelude::*;

/// The preset of a pipeline whose whole format is in the profile.
pub const CUSTOM: &str = "custom";

/// The preset of a dead-letter topic of no known convention.
pub const PLAIN: &str = "plain";

/// The preset of the parks that a skip writes.
pub const SKIPPED: &str = "parkwatch";

/// Discovery tries them in this order: first those whose header names no other writer would use. A skipped record keeps
/// its own headers, which may be any of the others'.
const FILES: [(&str, &str); 13] = [
    (SKIPPED, include_str!("presets/parkwatch.toml")),
    ("connect", include_str!("presets/connect.toml")),
    ("spring", include_str!("presets/spring.toml")),
    ("streams", include_str!("presets/streams.toml")),
    ("share-group", include_str!("presets/share-group.toml")),
    ("smallrye", include_str!("presets/smallrye.toml")),
    ("micronaut", include_str!("presets/micronaut.toml")),
    ("watermill", include_str!("presets/watermill.toml")),
    ("spring-cloud-stream", include_str!("presets/spring-cloud-stream.toml")),
    ("wolverine", include_str!("presets/wolverine.toml")),
    ("silverback", include_str!("presets/silverback.toml")),
    ("karafka", include_str!("presets/karafka.toml")),
    ("arroyo", include_str!("presets/arroyo.toml")),
];

/// A preset's file. Its names are defaults, written as those of `Preset` are.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct PresetFile {
    topic: Option<String>,
    group: Option<String>,
    dlq_topic: Option<String>,
    #[serde(default)]
    other_dlq_topics: Vec<String>,
    /// Has custom pipelines understand its headers too, asking the lowest rank first. Giving a preset one changes the
    /// identities of those pipelines' parks.
    custom_rank: Option<u8>,
    format: FormatTable,
}

#[derive(Clone)]
pub struct Preset {
    pub name: &'static str,
    pub format: Arc<dyn Format>,
    pub overrides: Overrides,
    pub topic: Option<String>,
    /// In this and in `dlq_topic`, `{topic}` stands for the consumer's topic.
    pub group: Option<String>,
    /// The writer's default. `{group}` stands for the consumer's group.
    pub dlq_topic: Option<String>,
    /// Other names that are usual for it, written likewise.
    pub other_dlq_topics: Vec<String>,
    pub target: ReplayTarget,
    pub outputs: Vec<OutputTopic>,
    /// Keys of a pipeline's table that only this preset's own code reads.
    pub own_keys: &'static [&'static str],
    /// Comments that `init` adds to a pipeline's table, on keys that it cannot find out.
    pub hints: &'static [&'static str],
    /// Formats that read the records which they recognise, whatever a profile overrides.
    pub defers_to: Vec<Arc<dyn Format>>,
}

/// What a profile's `format` table may change in a preset.
#[derive(Clone)]
pub enum Overrides {
    /// Any key of this convention. It has the `custom_rank` of its file.
    Any(Arc<Convention>, Option<u8>),
    /// These keys, which only describe a park.
    Only(&'static [&'static str]),
}

/// The built-in dead-letter conventions.
pub fn conventions() -> &'static [Preset] {
    static ALL: LazyLock<[Preset; FILES.len()]> =
        LazyLock::new(|| FILES.map(|(name, text)| Preset::built_in(name, text)));
    &*ALL
}

impl Preset {
    /// One that replays to where each park came from, and has no default names.
    pub fn new(name: &'static str, format: Arc<dyn Format>, overrides: Overrides) -> Self {
        let (target, outputs) = (ReplayTarget::Origin, Vec::new());
        Self {
            name,
            format,
            overrides,
            topic: None,
            group: None,
            dlq_topic: None,
            other_dlq_topics: Vec::new(),
            target,
            outputs,
            own_keys: &[],
            hints: &[],
            defers_to: Vec::new(),
        }
    }

    /// The preset that a TOML file of the program describes.
    #[expect(clippy::expect_used, reason = "the files are part of the program, and every test reads them")]
    pub fn built_in(name: &'static str, text: &str) -> Self {
        Self::from_file(name, text).expect("a preset's file is valid")
    }

    /// The preset `plain`. A record that one of `known` recognises is read and replayed as that preset says.
    pub fn plain(known: &[Preset]) -> Self {
        Self::built_in(PLAIN, include_str!("presets/plain.toml")).among(known)
    }

    /// This preset, for a topic that may hold the parks of any of `known` too.
    pub fn among(self, known: &[Preset]) -> Self {
        if !self.defers_to.is_empty() {
            return self;
        }
        let others =
            known.iter().filter(|it| it.target == ReplayTarget::Origin && ![self.name, PLAIN].contains(&it.name));
        let (defers_to, main) = (others.map(|preset| preset.format.clone()).collect_vec(), self.format.clone());
        let last_resort = known.iter().find(|it| it.name == PLAIN).map(|plain| plain.format.clone());
        let format = Arc::new(MixedFormat { first: None, main, others: defers_to.clone(), last_resort });
        Self { defers_to, format, ..self }
    }

    /// Its pipeline on one cluster. `named` gives the topics and groups that are not the usual ones, by a profile's keys.
    pub fn pipeline(
        mut self,
        name: &str,
        cluster: &str,
        dlq_topic: &str,
        named: impl Fn(&str) -> Option<String>,
    ) -> Pipeline {
        let rename = |key, usual: &mut String| *usual = named(key).unwrap_or(usual.clone());
        self.outputs.iter_mut().for_each(|output| rename(output.key, &mut output.topic));
        if let ReplayTarget::Staging { topic, group } = &mut self.target {
            rename("staging_topic", topic);
            rename("worker_group", group);
        }
        let topic = named("topic").or(self.topic.take());
        Pipeline {
            id: PipelineId::default(),
            name: name.to_owned(),
            preset: self.name.to_owned(),
            cluster: cluster.to_owned(),
            group: named("group").or_else(|| self.group_for(topic.as_deref()?)),
            topic,
            group_aliases: Vec::new(),
            retry_topics: BTreeMap::new(),
            dlq_topic: dlq_topic.to_owned(),
            dlq_cluster: cluster.to_owned(),
            format: self.format,
            target: self.target,
            outputs: self.outputs,
            start_hook: None,
            stop_hook: None,
            discovered: None,
        }
    }

    fn with_format(self, main: Arc<dyn Format>) -> Self {
        let others = self.defers_to.clone();
        Self {
            format: if others.is_empty() {
                main
            } else {
                Arc::new(MixedFormat { first: None, main, others, last_resort: None })
            },
            ..self
        }
    }

    fn from_file(name: &'static str, text: &str) -> Result<Self, String> {
        let file: PresetFile = toml::from_str(text).map_err(|error| error.to_string())?;
        let convention = Arc::new(Convention::new(file.format, Vec::new(), None)?);
        let unnamed = Self::new(name, convention.clone(), Overrides::Any(convention, file.custom_rank));
        let PresetFile { topic, group, dlq_topic, other_dlq_topics, .. } = file;
        Ok(Self { topic, group, dlq_topic, other_dlq_topics, ..unnamed })
    }

    pub fn custom(table: FormatTable) -> Result<Self, String> {
        if !table.keys().any(|key| ["reason", "exceptions"].contains(&key)) {
            let advice = "to override a preset, set the pipeline's `preset`";
            return Err(format!("missing field `reason` or `exceptions`; {advice}"));
        }
        let ranked = conventions().iter().filter_map(|preset| match &preset.overrides {
            Overrides::Any(convention, rank) => Some(((*rank)?, convention.clone())),
            Overrides::Only(_) => None,
        });
        let others = BTreeMap::from_iter(ranked).into_values().collect();
        let convention = Arc::new(Convention::new(table, others, None)?);
        Ok(Self::new(CUSTOM, convention.clone(), Overrides::Any(convention, None)))
    }

    /// This preset, with the keys of a profile's `format` table in place of its own.
    pub fn overridden(self, table: FormatTable) -> Result<Self, String> {
        let format: Arc<dyn Format> = match &self.overrides {
            Overrides::Any(convention, _) => Arc::new(convention.overridden(table)?),
            Overrides::Only(keys) => {
                if let Some(key) = table.keys().find(|key| !keys.contains(key)) {
                    let needs = format!("the preset `{}` needs its own `{key}` to replay safely", self.name);
                    return Err(format!("{needs}; you can set `{}`", keys.join("`, `")));
                }
                Arc::new(relabelled(self.format.clone(), table)?)
            }
        };
        Ok(self.with_format(format))
    }

    pub fn group_for(&self, topic: &str) -> Option<String> {
        Some(self.group.as_ref()?.replace("{topic}", topic))
    }

    /// `None` if it has no usual one, or if that is named after a topic that is not known, or after a group.
    pub fn dlq_topic_for(&self, topic: Option<&str>) -> Option<String> {
        self.dlq_topic_of_group(topic, None)
    }

    /// `None` if it has no usual one, or if that is named after a topic or a group that is not known.
    pub fn dlq_topic_of_group(&self, topic: Option<&str>, group: Option<&str>) -> Option<String> {
        [("{topic}", topic), ("{group}", group)].into_iter().try_fold(self.dlq_topic.clone()?, |name, (hole, value)| {
            Some(if name.contains(hole) { name.replace(hole, value?) } else { name })
        })
    }

    /// The group that a dead-letter topic of this origin is named after, if its name is the writer's default.
    pub fn group_in<'a>(&self, dlq_topic: &'a str, origin: &str) -> Option<&'a str> {
        let start = self.dlq_topic.as_ref()?.strip_suffix("{group}")?.replace("{topic}", origin);
        dlq_topic.strip_prefix(&start).filter(|group| !group.is_empty())
    }

    /// Every usual name of its dead-letter topic, the default first. `{topic}` and `{group}` stand for those names.
    pub fn dlq_topic_patterns(&self) -> impl Iterator<Item = &str> {
        self.dlq_topic.iter().chain(&self.other_dlq_topics).map(String::as_str)
    }
}

#[cfg(test)]
mod tests;
