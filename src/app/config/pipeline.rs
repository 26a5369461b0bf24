//! The pipelines to watch: presets, with the names that the profile and the flags override.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Result, anyhow, bail, ensure};
use serde::Deserialize;
use toml::Spanned;
use url::Url;

use super::{Options, variables};
use crate::kafka::{ClusterConfig, check_topic_name};
use crate::pipeline::{Custom, Pipeline, PipelineId, Preset, Route, presets};
use crate::record::text;
use crate::runtime::hook::Hook;
use crate::runtime::{FilePath, Secret, TomlFile};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct PipelineTable {
    /// The pipeline's own name, if left out.
    preset: Option<Spanned<String>>,
    cluster: Option<Spanned<String>>,
    pub topic: Option<TopicName>,
    pub group: Option<String>,
    group_aliases: Option<Vec<String>>,
    /// Each with the group that reads it.
    retry_topics: Option<BTreeMap<TopicName, String>>,
    pub dlq_topic: Option<TopicName>,
    dlq_cluster: Option<Spanned<String>>,
    pub enriched_topic: Option<TopicName>,
    pub expanded_topic: Option<TopicName>,
    staging_topic: Option<TopicName>,
    worker_group: Option<String>,
    start_hook: Option<Hook>,
    stop_hook: Option<Hook>,
    pub clickhouse: Option<ClickHouseSettings>,
    /// Makes it a custom pipeline.
    format: Option<Custom>,
}

/// Where a backfill finds the events that Kafka no longer has.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ClickHouseSettings {
    pub url: Url,
    pub database: Option<String>,
    pub username: Option<String>,
    pub password: Option<Secret>,
    pub ca_file: Option<FilePath>,
    pub raw_table: Option<String>,
    pub enriched_table: Option<String>,
    pub expanded_table: Option<String>,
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
pub(super) fn choose(mut tables: Tables, options: &Options) -> Result<Tables> {
    if !options.preset.is_empty() {
        tables.retain(|name, table| options.preset.contains(&preset_of(name, table.get_ref())));
    }
    for preset in &options.preset {
        find_preset(preset).map_err(|message| anyhow!("--preset: {message}"))?;
        if !tables.iter().any(|(name, table)| preset_of(name, table.get_ref()) == *preset) {
            tables.insert(preset.clone(), Spanned::new(0..0, PipelineTable::default()));
        }
    }
    for name in &options.pipeline {
        ensure!(
            tables.contains_key(name),
            "--pipeline: {}",
            unknown("pipeline", name, tables.keys().map(String::as_str))
        );
    }
    tables.retain(|name, _| options.pipeline.is_empty() || options.pipeline.contains(name));
    if options.dlq_topic.is_some() || options.group.is_some() {
        ensure!(
            tables.len() <= 1,
            "--dlq-topic and --group rename one pipeline; choose it with --preset or --pipeline"
        );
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

fn preset_of(name: &String, table: &PipelineTable) -> String {
    table.preset.as_ref().map_or(name, Spanned::get_ref).clone()
}

/// Lets the environment name what is left unnamed, and says whether any pipeline's preset has variables.
pub(super) fn name_from_variables(tables: &mut Tables) -> Result<bool> {
    let default_topic = find_preset(variables::PRESET).ok().and_then(|preset| preset.topic).unwrap_or_default();
    let mut found = false;
    for (_, table) in tables.iter_mut().filter(|(name, table)| preset_of(name, table.get_ref()) == variables::PRESET) {
        variables::name(table.get_mut(), default_topic)?;
        found = true;
    }
    Ok(found)
}
const CUSTOM: &str = "custom";

fn find_preset(name: &str) -> Result<Preset, String> {
    if name == CUSTOM {
        return Err(
            "a custom pipeline is a profile's `[pipelines.NAME.format]` table; choose one with --pipeline".into()
        );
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
    clusters: &BTreeMap<String, ClusterConfig>,
    file: &TomlFile,
) -> Result<Option<String>> {
    match named {
        Some(name) if clusters.contains_key(name.get_ref()) => Ok(Some(name.get_ref().clone())),
        Some(name) => {
            Err(file.fault(Some(name.span()), &unknown("cluster", name.get_ref(), clusters.keys().map(String::as_str))))
        }
        None => Ok(clusters.keys().next().filter(|_| clusters.len() == 1).cloned()),
    }
}

pub(super) fn resolve(
    name: &str,
    spanned: &Spanned<PipelineTable>,
    clusters: &BTreeMap<String, ClusterConfig>,
    file: &TomlFile,
) -> Result<Pipeline> {
    let table = spanned.get_ref().clone();
    let fault = |message: String| match spanned.span() {
        span if span.is_empty() => anyhow!("{message}"),
        span => file.fault(Some(span), &message),
    };
    let preset = match (&table.preset, &table.format) {
        (Some(preset), Some(_)) if preset.get_ref() != CUSTOM => {
            return Err(file.fault(Some(preset.span()), "a pipeline with a `format` table has the preset `custom`"));
        }
        (_, Some(format)) if !format.names_origin() && table.topic.is_none() => {
            return Err(fault(format!("the pipeline `{name}` needs a `topic`, or an `origin_topic` in its `format`")));
        }
        (_, Some(format)) => Preset::to_origin(CUSTOM, Arc::new(format.clone())),
        (Some(preset), None) => find_preset(preset.get_ref()).map_err(|why| file.fault(Some(preset.span()), &why))?,
        (None, None) => find_preset(name).map_err(|_| fault(format!("the pipeline `{name}` needs a `preset`")))?,
    };
    let cluster = cluster_name(table.cluster.as_ref(), clusters, file)?
        .ok_or_else(|| fault(format!("the pipeline `{name}` needs a `cluster`, since there are several")))?;
    let dlq_cluster = cluster_name(table.dlq_cluster.as_ref(), clusters, file)?.unwrap_or_else(|| cluster.clone());
    let route = route(&preset, table.clone()).map_err(|error| fault(error.to_string()))?;
    let topic = table.topic.map(|topic| topic.0).or(preset.topic.map(String::from));
    let dlq_topic = table.dlq_topic.map(|topic| topic.0).or_else(|| (preset.dlq_topic)(topic.as_deref()));
    let pipeline = Pipeline {
        id: PipelineId::default(),
        name: name.to_owned(),
        preset: preset.name.to_owned(),
        group: table.group.or_else(|| (preset.group)(topic.as_deref()?)),
        group_aliases: table.group_aliases.unwrap_or_default(),
        retry_topics: table.retry_topics.into_iter().flatten().map(|(topic, group)| (topic.0, group)).collect(),
        dlq_topic: dlq_topic
            .ok_or_else(|| fault(format!("the pipeline `{name}` needs --dlq-topic, or `dlq_topic` in the profile")))?,
        format: preset.format,
        cluster,
        topic,
        dlq_cluster,
        route,
    };
    check_distinct(&pipeline).map_err(|error| fault(error.to_string()))?;
    Ok(pipeline)
}

fn route(preset: &Preset, mut table: PipelineTable) -> Result<Route> {
    let topic = |set: &mut Option<TopicName>, default: String| set.take().map_or(default, |name| name.0);
    let route = match preset.route.clone() {
        Route::Input { enriched, expanded } => {
            table.clickhouse = None;
            Route::Input {
                enriched: topic(&mut table.enriched_topic, enriched),
                expanded: topic(&mut table.expanded_topic, expanded),
            }
        }
        Route::Staged { topic: staging, worker_group, .. } => {
            for hook in table.start_hook.iter().chain(&table.stop_hook) {
                ensure!(!hook.command.is_empty(), "a hook's `command` needs at least the program to run");
            }
            Route::Staged {
                topic: topic(&mut table.staging_topic, staging),
                worker_group: table.worker_group.take().unwrap_or(worker_group),
                start_hook: table.start_hook.take(),
                stop_hook: table.stop_hook.take(),
            }
        }
        Route::Origin => {
            (table.group_aliases, table.retry_topics) = (None, None);
            Route::Origin
        }
    };
    let unused = [
        ("group_aliases", table.group_aliases.is_some()),
        ("retry_topics", table.retry_topics.is_some()),
        ("enriched_topic", table.enriched_topic.is_some()),
        ("expanded_topic", table.expanded_topic.is_some()),
        ("clickhouse", table.clickhouse.is_some()),
        ("staging_topic", table.staging_topic.is_some()),
        ("worker_group", table.worker_group.is_some()),
        ("start_hook", table.start_hook.is_some()),
        ("stop_hook", table.stop_hook.is_some()),
    ];
    match unused.iter().find(|(_, set)| *set) {
        Some((key, _)) => bail!("`{key}` means nothing to the preset `{}`", preset.name),
        None => Ok(route),
    }
}

/// Names are compared whatever their clusters, since two entries of a profile may be one cluster.
fn check_distinct(pipeline: &Pipeline) -> Result<()> {
    let mut roles = vec![("dlq_topic", &pipeline.dlq_topic)];
    roles.extend(pipeline.topic.iter().map(|topic| ("topic", topic)));
    match &pipeline.route {
        Route::Input { enriched, expanded } => {
            roles.extend([("enriched_topic", enriched), ("expanded_topic", expanded)])
        }
        Route::Staged { topic, .. } => {
            let default = find_preset(&pipeline.preset).ok().and_then(|preset| preset.topic);
            ensure!(
                !default.is_some_and(|events| topic.ends_with(events)),
                "`staging_topic` is an events topic: a park sent there would be stored and delivered twice"
            );
            roles.push(("staging_topic", topic));
        }
        Route::Origin => roles.extend(pipeline.retry_topics.keys().map(|topic| ("retry_topics", topic))),
    }
    for (i, (role, topic)) in roles.iter().enumerate() {
        if let Some((other, _)) = roles[..i].iter().find(|(_, other)| other == topic) {
            bail!("`{role}` and `{other}` are both `{topic}`; each needs a topic of its own");
        }
    }
    Ok(())
}

/// The cluster of the profile's first pipeline, by name, or else its first cluster.
pub(super) fn first_cluster(tables: &Tables, clusters: &BTreeMap<String, ClusterConfig>) -> Option<String> {
    let named = tables.values().find_map(|table| table.get_ref().cluster.as_ref()).map(Spanned::get_ref);
    named.filter(|name| clusters.contains_key(*name)).or(clusters.keys().next()).cloned()
}
