//! The pipelines to watch: presets, with the names that the profile and the flags override.

use std::sync::LazyLock;

use toml::Spanned;

use super::Options;
use super::cluster::ClusterConfigs;
use crate::kafka::check_topic_name;
use crate::pipeline::{CUSTOM, FormatTable, Overrides, Pipeline, Preset, ReplayTarget, conventions};
use crate::runtime::TomlFile;
use crate::runtime::hook::Hook;
use crate::runtime::prelude::*;
use crate::vendors::lago::clickhouse::ClickHouseSettings;
use crate::vendors::{lago, posthog};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct PipelineTable {
    /// The pipeline's own name, if left out.
    preset: Option<Spanned<String>>,
    cluster: Option<Spanned<String>>,
    topic: Option<TopicName>,
    group: Option<String>,
    group_aliases: Option<Vec<String>>,
    /// Each with the group that reads it.
    retry_topics: Option<BTreeMap<TopicName, String>>,
    dlq_topic: Option<TopicName>,
    dlq_cluster: Option<Spanned<String>>,
    enriched_topic: Option<TopicName>,
    expanded_topic: Option<TopicName>,
    staging_topic: Option<TopicName>,
    worker_group: Option<String>,
    start_hook: Option<Hook>,
    stop_hook: Option<Hook>,
    pub clickhouse: Option<ClickHouseSettings>,
    /// Overrides keys of the `preset`. Without one, it describes a custom pipeline.
    format: Option<Spanned<FormatTable>>,
}

impl PipelineTable {
    /// The topics that a preset has defaults for, by key.
    fn topics(&mut self) -> [(&'static str, &mut Option<TopicName>); 4] {
        [
            ("topic", &mut self.topic),
            ("enriched_topic", &mut self.enriched_topic),
            ("expanded_topic", &mut self.expanded_topic),
            ("dlq_topic", &mut self.dlq_topic),
        ]
    }

    /// The first key that is set, and that the preset has no use for.
    fn unused_key(&self, preset: &Preset) -> Option<&'static str> {
        let to_origin = preset.target == ReplayTarget::Origin;
        let is_staged = matches!(preset.target, ReplayTarget::Staging { .. });
        let unused_by_target = [
            ("group_aliases", self.group_aliases.is_some() && !to_origin),
            ("retry_topics", self.retry_topics.is_some() && !to_origin),
            ("enriched_topic", self.enriched_topic.is_some()),
            ("expanded_topic", self.expanded_topic.is_some()),
            ("clickhouse", self.clickhouse.is_some()),
            ("staging_topic", self.staging_topic.is_some() && !is_staged),
            ("worker_group", self.worker_group.is_some() && !is_staged),
        ];
        let is_own = |key| preset.own_keys.contains(&key) || preset.outputs.iter().any(|output| output.key == key);
        unused_by_target.into_iter().find(|(key, unused)| *unused && !is_own(key)).map(|(key, _)| key)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct TopicName(pub String);

impl TryFrom<String> for TopicName {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        check_topic_name(&name).map(|()| Self(name))
    }
}

pub(super) type Tables = BTreeMap<String, Spanned<PipelineTable>>;

/// Applies `--preset` and `--pipeline`, which choose among a profile's pipelines, and the flags that rename.
pub(super) fn choose(mut tables: Tables, options: &Options, discovers: bool) -> Result<Tables> {
    if !options.preset.is_empty() {
        tables.retain(|name, table| options.preset.contains(&preset_of(name, table.get_ref())));
    }
    for preset in &options.preset {
        find_preset(preset).map_err(|message| anyhow!("--preset: {message}"))?;
        if !tables.iter().any(|(name, table)| preset_of(name, table.get_ref()) == *preset) {
            tables.insert(preset.clone(), Spanned::new(0..0, PipelineTable::default()));
        }
    }
    for name in options.pipeline.iter().filter(|_| !discovers) {
        let known = tables.keys().map(String::as_str);
        ensure!(tables.contains_key(name), "--pipeline: {}", unknown("pipeline", name, known));
    }
    tables.retain(|name, _| options.pipeline.is_empty() || options.pipeline.contains(name));
    if (options.dlq_topic.is_some() || options.group.is_some()) && tables.len() > 1 {
        bail!("--dlq-topic and --group rename one pipeline; choose it with --preset or --pipeline");
    }
    let dlq_topic =
        options.dlq_topic.clone().map(TopicName::try_from).transpose().map_err(|why| anyhow!("--dlq-topic: {why}"))?;
    for table in tables.values_mut().map(Spanned::get_mut) {
        table.dlq_topic = dlq_topic.clone().or(table.dlq_topic.take());
        if table.group.as_ref().zip(options.group.as_ref()).is_some_and(|(own, other)| own != other) {
            // They describe the profile's group, whose parks must not pass for another's.
            (table.group_aliases, table.retry_topics) = (None, None);
        }
        table.group = options.group.clone().or(table.group.take());
    }
    Ok(tables)
}

pub(super) fn preset_of(name: &String, table: &PipelineTable) -> String {
    table.preset.as_ref().map_or(name, Spanned::get_ref).clone()
}

/// Lets Lago's variables name what its pipelines leave unnamed, and says whether there is such a pipeline.
pub(super) fn name_from_variables(tables: &mut Tables) -> Result<bool> {
    let (preset, mut found) = (lago::preset::preset(), false);
    for (_, table) in tables.iter_mut().filter(|(name, table)| preset_of(name, table.get_ref()) == preset.name) {
        let table = table.get_mut();
        for (key, topic) in table.topics().into_iter().filter(|(_, topic)| topic.is_none()) {
            *topic = lago::variables::topic(key)?.map(TopicName);
        }
        let input = table.topic.as_ref().map(|topic| &topic.0).or(preset.topic.as_ref());
        table.group = table.group.take().or_else(|| lago::variables::group(input?));
        found = true;
    }
    Ok(found)
}

/// In the order in which discovery asks whether they recognise a record. Lago's must read the value, so it comes late.
pub fn presets() -> Vec<Preset> {
    static ALL: LazyLock<Vec<Preset>> = LazyLock::new(|| {
        let posthog = [posthog::preset::preset(), posthog::preset::ingestion()];
        let mut all = [&posthog, conventions(), &[lago::preset::preset()]].concat();
        all.push(Preset::plain(&all));
        all
    });
    ALL.clone()
}

fn find_preset(name: &str) -> Result<Preset, String> {
    if name == CUSTOM {
        let what = "a custom pipeline is a profile's `[pipelines.NAME.format]` table";
        return Err(format!("{what}; choose one with --pipeline"));
    }
    let known = || presets().into_iter().map(|preset| preset.name);
    presets().into_iter().find(|preset| preset.name == name).ok_or_else(|| unknown("preset", name, known()))
}

fn unknown<'a>(what: &str, name: &str, known: impl Iterator<Item = &'a str>) -> String {
    let known: Vec<_> = known.collect();
    match text::nearest(name, known.iter().copied()) {
        Some(near) => format!("unknown {what} `{name}`; did you mean `{near}`?"),
        None => format!("unknown {what} `{name}`; there are: {}", known.join(", ")),
    }
}

/// The cluster that a key names, or the only one.
pub(super) fn cluster_name(
    named: Option<&Spanned<String>>,
    clusters: &ClusterConfigs,
    file: &TomlFile,
) -> Result<Option<String>> {
    let Some(name) = named else { return Ok(clusters.keys().exactly_one().ok().cloned()) };
    if !clusters.contains_key(name.get_ref()) {
        let known = clusters.keys().map(String::as_str);
        return Err(file.fault(Some(name.span()), &unknown("cluster", name.get_ref(), known)));
    }
    Ok(Some(name.get_ref().clone()))
}

pub(super) fn resolve(
    name: &str,
    spanned: &Spanned<PipelineTable>,
    clusters: &ClusterConfigs,
    file: &TomlFile,
) -> Result<Pipeline> {
    let mut table = spanned.get_ref().clone();
    let fault = |message: String| match spanned.span() {
        span if span.is_empty() => anyhow!("{message}"),
        span => file.fault(Some(span), &message),
    };
    let needs = |what: &str| fault(format!("the pipeline `{name}` needs {what}"));
    let find =
        |named: &Spanned<String>| find_preset(named.get_ref()).map_err(|why| file.fault(Some(named.span()), &why));
    let preset = match (&table.preset, table.format.take()) {
        (None, None) => find_preset(name).map_err(|_| needs("a `preset`"))?,
        (Some(named), None) => find(named)?,
        // Taken for a custom pipeline, it would replay with none of that preset's safeguards.
        (None, Some(_)) if find_preset(name).is_ok_and(|preset| matches!(preset.overrides, Overrides::Only(_))) => {
            return Err(needs(&format!("`preset = \"{name}\"` or `preset = \"{CUSTOM}\"`, since it has a `format`")));
        }
        (named, Some(format)) => {
            let (span, format) = (format.span(), format.into_inner());
            let lacks_target = !format.names_origin() && table.topic.is_none();
            let preset = match named.as_ref().filter(|named| named.get_ref() != CUSTOM) {
                Some(named) => find(named)?.overridden(format),
                None => Preset::custom(format),
            };
            match preset.map_err(|why| file.fault(Some(span), &why))? {
                preset if preset.name != CUSTOM || !lacks_target => preset,
                _ => return Err(needs("a `topic`, or an `origin_topic` in its `format`")),
            }
        }
    };
    let cluster = cluster_name(table.cluster.as_ref(), clusters, file)?
        .ok_or_else(|| needs("a `cluster`, since there are several"))?;
    let dlq_cluster = cluster_name(table.dlq_cluster.as_ref(), clusters, file)?.unwrap_or_else(|| cluster.clone());
    if let Some(key) = table.unused_key(&preset) {
        return Err(fault(format!("`{key}` means nothing to the preset `{}`", preset.name)));
    }
    let mut named = BTreeMap::from_iter(table.topics().map(|(key, topic)| (key, topic.take().map(|topic| topic.0))));
    let staging_topic = table.staging_topic.map(|topic| topic.0);
    named.extend([("group", table.group), ("staging_topic", staging_topic), ("worker_group", table.worker_group)]);
    let named = |key: &str| named.get(key).cloned().flatten();
    let pipeline = preset.clone().pipeline(name, &cluster, "", named);
    let usual_dlq = || preset.dlq_topic_of_group(pipeline.topic.as_deref(), pipeline.group.as_deref());
    let pipeline = Pipeline {
        dlq_topic: named("dlq_topic")
            .or_else(usual_dlq)
            .ok_or_else(|| needs("--dlq-topic, or `dlq_topic` in the profile"))?,
        dlq_cluster,
        group_aliases: table.group_aliases.unwrap_or_default(),
        retry_topics: table.retry_topics.into_iter().flatten().map(|(topic, group)| (topic.0, group)).collect(),
        start_hook: table.start_hook,
        stop_hook: table.stop_hook,
        ..pipeline
    };
    check(&pipeline, preset.topic.as_deref()).map_err(|error| fault(error.to_string()))?;
    Ok(pipeline)
}

/// Names are compared whatever their clusters, since two entries of a profile may be one cluster.
fn check(pipeline: &Pipeline, usual_input: Option<&str>) -> Result<()> {
    for hook in pipeline.hooks().into_iter().flatten() {
        ensure!(!hook.command.is_empty(), "a hook's `command` needs at least the program to run");
    }
    if !pipeline.is_staged() && pipeline.hooks().iter().any(Option::is_some) {
        let has_both = pipeline.hooks().iter().all(Option::is_some);
        ensure!(has_both, "a skip stops and starts the consumer, so give both `stop_hook` and `start_hook`");
        ensure!(pipeline.group.is_some(), "`stop_hook` and `start_hook` need the `group` whose consumer they are for");
    }
    if pipeline.staging_topic().zip(usual_input).is_some_and(|(staging, input)| staging.ends_with(input)) {
        bail!("`staging_topic` is an events topic: a park sent there would be stored and delivered twice");
    }
    let mut keys = BTreeMap::new();
    for named in pipeline.named_topics() {
        if let Some(other) = keys.insert(named.topic.name.clone(), named.key) {
            bail!("`{}` and `{other}` are both `{}`; each needs a topic of its own", named.key, named.topic.name);
        }
    }
    Ok(())
}

/// The cluster of the profile's first pipeline, by name, or else its first cluster.
pub(super) fn first_cluster(tables: &Tables, clusters: &ClusterConfigs) -> Option<String> {
    let named = tables.values().find_map(|table| table.get_ref().cluster.as_ref()).map(Spanned::get_ref);
    named.filter(|name| clusters.contains_key(*name)).or(clusters.keys().next()).cloned()
}
