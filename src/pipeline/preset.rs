//! A preset: a format, with the names that its writer uses by default. Dead-letter conventions are TOML files.

use std::sync::LazyLock;

use super::convention::{Convention, Relabelled};
use super::{Format, FormatTable, OutputTopic, ReplayTarget};
use crate::runtime::prelude::*;

/// The preset of a pipeline whose whole format is in the profile.
pub const CUSTOM: &str = "custom";

/// Discovery tries them in this order.
const FILES: [(&str, &str); 2] =
    [("connect", include_str!("presets/connect.toml")), ("spring", include_str!("presets/spring.toml"))];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct PresetFile {
    topic: Option<String>,
    group: Option<String>,
    dlq_topic: Option<String>,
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
    pub dlq_topic: Option<String>,
    pub target: ReplayTarget,
    pub outputs: Vec<OutputTopic>,
    /// Keys of a pipeline's table that only this preset's own code reads.
    pub own_keys: &'static [&'static str],
    /// Comments that `init` adds to a pipeline's table, on keys that it cannot find out.
    pub hints: &'static [&'static str],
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
#[expect(clippy::expect_used, reason = "the files are part of the program, and every test reads them")]
pub fn conventions() -> &'static [Preset] {
    static ALL: LazyLock<[Preset; FILES.len()]> =
        LazyLock::new(|| FILES.map(|(name, text)| Preset::from_file(name, text).expect("a preset's file is valid")));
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
            target,
            outputs,
            own_keys: &[],
            hints: &[],
        }
    }

    fn from_file(name: &'static str, text: &str) -> Result<Self, String> {
        let file: PresetFile = toml::from_str(text).map_err(|error| error.to_string())?;
        let convention = Arc::new(Convention::new(file.format, Vec::new(), None)?);
        let unnamed = Self::new(name, convention.clone(), Overrides::Any(convention, file.custom_rank));
        Ok(Self { topic: file.topic, group: file.group, dlq_topic: file.dlq_topic, ..unnamed })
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
                Arc::new(Relabelled::new(self.format, table)?)
            }
        };
        Ok(Self { format, ..self })
    }

    pub fn group_for(&self, topic: &str) -> Option<String> {
        Some(self.group.as_ref()?.replace("{topic}", topic))
    }

    /// `None` if it has no usual one, or if that is named after a topic that is not known.
    pub fn dlq_topic_for(&self, topic: Option<&str>) -> Option<String> {
        let name = self.dlq_topic.as_ref()?;
        if name.contains("{topic}") { Some(name.replace("{topic}", topic?)) } else { Some(name.clone()) }
    }
}
