//! The rollouts to watch: the profile's `[rollouts.NAME]`, the one that the flags define, and the built-in one.

use toml::Spanned;

use super::options::Keys;
use super::resolved::Config;
use crate::filter::{Filter, GroupingField};
use crate::pipeline::Pipeline;
use crate::rollout::{Metrics, RolloutFlags, RolloutForm, RolloutPods, RolloutSpec, TEAM_ID};
use crate::runtime::TomlFile;
use crate::runtime::prelude::*;

const MOST_ROLLOUTS: usize = 20;

pub(super) type RolloutTables = BTreeMap<String, Spanned<RolloutTable>>;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub(super) struct RolloutTable {
    topic: Option<String>,
    group: Option<String>,
    new: Option<String>,
    by: Option<Keys>,
    new_series: Option<String>,
    old_series: Option<String>,
    metrics: Option<Metrics>,
}

impl RolloutTable {
    fn of_flags(flags: &RolloutFlags, group: Option<String>) -> Self {
        let RolloutFlags { topic, new, by, new_series, old_series, .. } = flags.clone();
        Self { topic, group, new, by: Some(Keys::Many(by)), new_series, old_series, metrics: None }
    }

    /// `key` spells a key as the user did: as a flag, or as in the profile.
    fn resolve(self, name: String, config: &Config, key: fn(&str) -> String) -> Result<RolloutSpec> {
        let in_key = |name: &'static str| move |why: String| anyhow!("{}: {why}", key(name));
        let by = self.by.iter().flat_map(|by| by.names()).map(|field| GroupingField::parse(field));
        let by: Vec<_> = by.collect::<Result<_, _>>().map_err(in_key("by"))?;
        let topic = self
            .topic
            .map(|topic| config.require_cluster().and_then(|()| config.topic_named(&topic, &config.pipelines)));
        let topic = topic.transpose().map_err(|why| in_key("topic")(why.to_string()))?;
        let new = self.new.as_ref().map(|text| {
            ensure!(!text.trim().is_empty(), "{} is empty", key("new"));
            let topic = topic.as_ref().with_context(|| format!("{} needs {}", key("new"), key("topic")))?;
            let filter = Filter::parse(text, now()).and_then(|it| it.check_for_plain_records(&topic.name).map(|()| it));
            filter.map_err(|why| in_key("new")(why.to_string()))
        });
        let new = new.transpose()?;
        ensure!(by.is_empty() || new.is_some(), "{} needs {}", key("by"), key("new"));
        let series = match (self.new_series, self.old_series) {
            (Some(new), Some(old)) => {
                Some([new.parse().map_err(in_key("new_series"))?, old.parse().map_err(in_key("old_series"))?])
            }
            (None, None) => None,
            _ => bail!("give both {} and {}", key("new_series"), key("old_series")),
        };
        let pods = match self.metrics {
            Some(metrics) => {
                metrics.check().map_err(|why| in_key("metrics")(why.into()))?;
                ensure!(metrics.is_set(), "{} needs urls or prometheus", key("metrics"));
                RolloutPods::Own(Box::new(metrics))
            }
            // Beside a vendor's pipeline, [metrics] are that consumer's pods, and no other service's.
            None if config.metrics.is_set() && (series.is_some() || !config.names_team_id) => RolloutPods::Shared,
            None if series.is_some() => {
                bail!("{} needs the pods' metrics: --metrics URL, or [metrics]", key("new_series"))
            }
            None => RolloutPods::None,
        };
        let form = if new.is_some() || series.is_some() { RolloutForm::Own } else { RolloutForm::None };
        Ok(RolloutSpec { name, form, topic, new, by, series, pods, pipeline: None, group: self.group })
    }
}

impl Config {
    /// Whether the rollout's pods or `--deployed-at` can tell when its deploy began.
    pub fn can_know_deploy(&self, rollout: &RolloutSpec) -> bool {
        rollout.has_pods() || self.deployed_at.is_some()
    }
}

/// The built-in one comes first, where it applies.
pub(super) fn resolve(
    tables: RolloutTables,
    (flags, group): (&RolloutFlags, Option<String>),
    config: &Config,
    file: &TomlFile,
) -> Result<Vec<RolloutSpec>> {
    ensure!(tables.len() <= MOST_ROLLOUTS, "a profile has at most {MOST_ROLLOUTS} rollouts");
    let mut rollouts = Vec::new();
    for (name, table) in tables {
        let span = Some(table.span());
        if name == TEAM_ID {
            return Err(file.fault(span, "`team-id` is the name of the built-in rollout; choose another"));
        }
        let spec = table.into_inner().resolve(name, config, |key| format!("`{key}`"));
        rollouts.push(spec.map_err(|why| file.fault(span, &why.to_string()))?);
    }
    if flags.define_one() {
        let topic = flags.topic.as_ref().map(|topic| topic.rsplit('/').next().unwrap_or_default());
        let metric = flags.new_series.as_ref().map(|series| series.split('{').next().unwrap_or_default().trim());
        let name = topic.or(metric).unwrap_or_default().to_owned();
        let as_flag = |key: &str| format!("--{}", key.replace('_', "-"));
        let config = Config { names_team_id: false, ..config.clone() };
        return Ok(vec![RolloutTable::of_flags(flags, group).resolve(name, &config, as_flag)?]);
    }
    // --pipeline and --preset take a pipeline's rollouts away with it.
    let is_of = |spec: &RolloutSpec, pipelines: &[Arc<Pipeline>]| pipelines.iter().any(|it| spec.is_consumed_by(it));
    let is_dropped =
        |it: &RolloutSpec| it.is_narrowed() && is_of(it, &config.profile_pipelines) && !is_of(it, &config.pipelines);
    rollouts.retain(|spec| flags.only.is_some() || !is_dropped(spec));
    let are_pods_taken = rollouts.iter().any(|spec| matches!(spec.pods, RolloutPods::Shared));
    let has_pods = config.metrics.is_set() && (config.names_team_id || !are_pods_taken);
    if has_pods || config.busy_topic().is_some() {
        let (pipeline, topic) = config.busy_topic().map(|(pipeline, topic)| (pipeline.name.clone(), topic)).unzip();
        let pods = if has_pods { RolloutPods::Shared } else { RolloutPods::None };
        rollouts.insert(
            0,
            RolloutSpec { name: TEAM_ID.into(), topic, pods, pipeline, group: group.clone(), ..RolloutSpec::default() },
        );
    }
    if let Some(only) = &flags.only {
        let known = rollouts.iter().map(|spec| format!("`{}`", spec.name)).join(", ");
        rollouts.retain(|spec| spec.name == *only);
        ensure!(
            !rollouts.is_empty(),
            "--rollout: there is no `{only}`; the profile has {}",
            if known.is_empty() { "none" } else { &known }
        );
    }
    if rollouts.is_empty() && flags.deployed_at.is_some() {
        rollouts.push(RolloutSpec::of_deploy(group));
    }
    Ok(rollouts)
}

/// Gives `--signal` and `--new-pods` to the pods of every rollout.
pub(super) fn apply_flags(config: &mut Config, flags: &RolloutFlags) -> Result<()> {
    let needs_pods = !flags.signal.is_empty() || flags.new_pods.is_some();
    ensure!(
        !needs_pods || config.rollouts.iter().any(RolloutSpec::has_pods),
        "--signal and --new-pods need --metrics URL, or [metrics]"
    );
    for spec in &mut config.rollouts {
        if let RolloutPods::Own(metrics) = &mut spec.pods {
            metrics.proxy = config.metrics.proxy.clone();
            flags.apply(metrics)?;
        }
    }
    flags.apply(&mut config.metrics)
}
