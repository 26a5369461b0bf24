//! Looks at a cluster for pipelines. It reads names, commits, and the last records of likely dead-letter topics.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;
use std::sync::Arc;

use anyhow::{Context as _, Result};

use super::FoundPipeline;
use super::names::ClusterNames;
use crate::app::{App, Staging};
use crate::kafka::{Cluster, ClusterConfig, Span, scan};
use crate::pipeline::{Pipeline, Preset, Route, presets};
use crate::record::{Record, text};
use crate::runtime::{Job, Priority, Task};

/// The most topics that are opened, since each takes a connection.
const MOST_SAMPLED: usize = 100;
/// How many of a topic's newest offsets are read, and how many of the groups that they name get a pipeline.
const SAMPLE: i64 = 200;
const MOST_GROUPS: usize = 10;

pub struct Discovery {
    pub cluster: ClusterConfig,
    pub found: Vec<FoundPipeline>,
    /// What looked like a pipeline, but could not be placed.
    pub remarks: Vec<String>,
}

impl App {
    /// Looks for the `wanted` presets, or for all, among the topics whose names contain `only`.
    pub fn survey(&self, wanted: Vec<String>, only: String) -> Task<Discovery> {
        let context = self.context.clone();
        self.context.task(move |job| {
            let context = &context;
            let cluster = context.clusters.iter().next().context("there is no cluster to look at")?;
            let presets: Vec<Preset> = presets()
                .into_iter()
                .filter(|preset| wanted.is_empty() || wanted.iter().any(|name| name == preset.name))
                .collect();
            job.stage("Listing topics and groups");
            let listed = cluster.metadata(None)?;
            let topics = listed.topics().iter().map(|topic| topic.name().to_owned());
            let topics: BTreeSet<String> = topics.filter(|topic| topic.contains(&only)).collect();
            // The list above comes from the first address. This comes from an advertised one.
            if let Some(topic) = topics.first() {
                cluster.ends(topic)?;
            }
            let groups = cluster.groups().unwrap_or_default();
            let reads =
                |group: &str, topic: &str| cluster.committed(group, topic).is_ok_and(|commits| !commits.is_empty());
            let names = ClusterNames { topics: &topics, groups: &groups, reads: &reads };
            let found = presets.iter().flat_map(|preset| names.by_input(preset)).collect();
            let mut survey = Discovery { cluster: cluster.config.clone(), found, remarks: Vec::new() };
            survey.sample(cluster, &names, &presets, job)?;
            for pipeline in context.pipelines.all().iter() {
                let preset = presets.iter().find(|preset| preset.name == pipeline.preset);
                preset.into_iter().for_each(|preset| survey.obey(&names, preset, pipeline));
            }
            Ok(survey)
        })
    }
}

impl Discovery {
    /// The staging topics of the pipelines whose dead letters are on this cluster.
    pub fn staging(&self) -> Vec<Staging> {
        let staging = |found: &FoundPipeline| {
            let dlq = found.names.iter().find(|name| name.key == "dlq_topic" && name.doubt.is_none())?;
            let topic = found.get("staging_topic")?.to_owned();
            Some(Staging { topic, dlq_topic: dlq.value.clone()?, cluster: self.cluster.name.clone() })
        };
        self.found.iter().filter_map(staging).collect()
    }

    fn sample(&mut self, cluster: &Arc<Cluster>, names: &ClusterNames, presets: &[Preset], job: &Job) -> Result<()> {
        let claimed = |topic: &String| {
            self.found.iter().flat_map(|found| &found.names).any(|name| name.value.as_ref() == Some(topic))
        };
        let sounds_dead =
            |topic: &&String| ["dlq", "dlt", "dead"].iter().any(|word| topic.to_lowercase().contains(word));
        let likely: Vec<&String> = names.topics.iter().filter(sounds_dead).filter(|topic| !claimed(topic)).collect();
        if likely.len() > MOST_SAMPLED {
            self.remarks.push(format!(
                "Only {MOST_SAMPLED} of {} likely dead-letter topics were read; choose among them with --only.",
                text::count(likely.len() as u64)
            ));
        }
        for topic in likely.into_iter().take(MOST_SAMPLED) {
            job.check()?;
            job.stage(format!("Reading the end of {topic}"));
            match last_records(cluster, topic, job) {
                Ok(records) => self.place(topic, &records, names, presets),
                Err(error) => self.remarks.push(format!("Left out: {error:#}.")),
            }
        }
        Ok(())
    }

    fn place(&mut self, dlq: &str, records: &[Record], names: &ClusterNames, presets: &[Preset]) {
        let record = records.last();
        for preset in presets {
            let park = record.and_then(|record| preset.format.park(record).ok());
            if preset.route != Route::Origin {
                if park.is_some_and(|park| park.hazard.is_none()) {
                    let remark = format!("{dlq} holds {} parks, but their input's name is unusual", preset.name);
                    return self.remarks.push(format!("{remark}; add that pipeline by hand."));
                }
                continue;
            }
            let by_name = || names.topics.iter().find(|topic| (preset.dlq_topic)(Some(topic)).as_deref() == Some(dlq));
            let target = park.and_then(|park| park.target);
            if let Some(origin) = target.as_ref().or_else(|| by_name().filter(|_| record.is_none())) {
                return self.place_groups(preset, dlq, origin, records, names);
            }
        }
        if presets.len() < self::presets().len() {
            return;
        }
        let why = if record.is_some() { "its last record is in no known format" } else { "it is empty" };
        self.remarks.push(format!("Left out {dlq}: {why}."));
    }

    /// Several groups can share a dead-letter topic, and each is a pipeline of its own.
    fn place_groups(&mut self, preset: &Preset, dlq: &str, origin: &str, records: &[Record], names: &ClusterNames) {
        let parks = records.iter().filter_map(|record| preset.format.park(record).ok());
        let failed: BTreeMap<String, String> = parks.filter_map(|park| park.recipients.zip(park.target)).collect();
        if failed.is_empty() {
            return self.found.push(names.by_dead_letters(preset, dlq, origin, None));
        }
        for (group, origin) in failed.iter().take(MOST_GROUPS) {
            let mut found = names.by_dead_letters(preset, dlq, origin, Some(group));
            if failed.len() > 1 {
                found.label += &format!("-{}", group.replace(|c: char| !c.is_ascii_alphanumeric(), "-"));
            }
            self.found.push(found);
        }
        if failed.len() > 1 {
            let (groups, listed) = (failed.len(), failed.len().min(MOST_GROUPS));
            self.remarks.push(format!("{groups} groups park on {dlq}, and {listed} of them got a pipeline each."));
        }
    }

    /// Names from flags or variables win over what was seen. A bare preset goes in as it is if nothing of it was.
    fn obey(&mut self, names: &ClusterNames, preset: &Preset, pipeline: &Pipeline) {
        let usual = pipeline.topic.as_deref() == preset.topic
            && Some(&pipeline.dlq_topic) == (preset.dlq_topic)(preset.topic).as_ref()
            && pipeline.group == preset.topic.and_then(preset.group);
        let seen = |found: &FoundPipeline| found.get("dlq_topic") == Some(&pipeline.dlq_topic);
        match preset.route == Route::Origin && pipeline.group.is_none() && self.found.iter().any(seen) {
            true => self.found.retain(seen),
            false => self.found.retain(|found| usual || found.preset != preset.name),
        }
        if self.found.iter().all(|found| found.preset != preset.name) {
            self.found.push(names.as_given(preset, pipeline));
        }
    }
}

/// Oldest first.
fn last_records(cluster: &Arc<Cluster>, topic: &str, job: &Job) -> Result<Vec<Record<'static>>> {
    let (spans, mut records) = (cluster.spans(topic)?, Vec::new());
    // The very last offsets may be transaction markers.
    let share = (SAMPLE / spans.iter().filter(|span| span.offsets() > 0).count().max(1) as i64).max(3);
    let ends: Vec<_> = spans.iter().map(|span| Span { start: span.start.max(span.end - share), ..*span }).collect();
    scan(cluster, topic, &ends, Priority::Parks, job, |record| {
        records.push(record.to_static());
        ControlFlow::Continue(())
    })?;
    records.sort_by_key(|record| record.timestamp);
    Ok(records)
}
