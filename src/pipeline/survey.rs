//! Looks at a cluster for pipelines. It reads names, commits, and the last records of likely dead-letter topics.

use std::ops::ControlFlow;

use super::names::{ClusterNames, FoundPipeline};
use crate::kafka::{Cluster, ClusterConfig, Span, Subscription};
use crate::pipeline::{Pipeline, Preset, ReplayTarget};
use crate::runtime::prelude::*;

/// The most topics whose records are read.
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

impl Discovery {
    /// Looks for the `wanted` ones of `presets`, or for all, among the topics whose names contain `only`. What flags
    /// or variables have `given` wins over what is seen.
    pub fn of(
        cluster: &Arc<Cluster>,
        mut presets: Vec<Preset>,
        wanted: &[String],
        given: &[Arc<Pipeline>],
        only: &str,
        job: &Job,
    ) -> Result<Self> {
        let known = presets.len();
        presets.retain(|preset| wanted.is_empty() || wanted.iter().any(|name| name == preset.name));
        job.stage("Listing topics and groups");
        let listed = cluster.metadata(None)?;
        let topics = listed.topics().iter().map(|topic| topic.name().to_owned());
        let topics: BTreeSet<String> = topics.filter(|topic| topic.contains(only)).collect();
        // The list comes from a bootstrap address. This fails early if the advertised ones do not work.
        if let Some(topic) = topics.first() {
            cluster.ends(topic)?;
        }
        let groups = cluster.groups().unwrap_or_default();
        let reads = |group: &str, topic: &str| cluster.committed(group, topic).is_ok_and(|commits| !commits.is_empty());
        let names = ClusterNames { topics: &topics, groups: &groups, reads: &reads };
        let found = presets.iter().flat_map(|preset| names.by_input(preset)).collect();
        let mut discovery = Self { cluster: cluster.config.clone(), found, remarks: Vec::new() };
        for topic in discovery.likely_dead_letter_topics(&topics) {
            job.check()?;
            job.stage(format!("Reading the end of {topic}"));
            match last_records(cluster, topic, job) {
                Ok(records) if discovery.recognise(topic, &records, &names, &presets) || presets.len() < known => {}
                Ok(records) => {
                    let why = if records.is_empty() { "it is empty" } else { "its last record is in no known format" };
                    discovery.remarks.push(format!("Left out {topic}: {why}."));
                }
                Err(error) => discovery.remarks.push(format!("Left out: {error:#}.")),
            }
        }
        for pipeline in given {
            let preset = presets.iter().find(|preset| preset.name == pipeline.preset);
            preset.into_iter().for_each(|preset| discovery.prefer_given(&names, preset, pipeline));
        }
        Ok(discovery)
    }

    fn likely_dead_letter_topics<'a>(&mut self, topics: &'a BTreeSet<String>) -> Vec<&'a String> {
        let claimed = |topic: &String| {
            self.found.iter().flat_map(|found| &found.names).any(|name| name.value.as_ref() == Some(topic))
        };
        let sounds_dead =
            |topic: &&String| ["dlq", "dlt", "dead"].iter().any(|word| topic.to_lowercase().contains(word));
        let likely: Vec<&String> = topics.iter().filter(sounds_dead).filter(|topic| !claimed(topic)).collect();
        if likely.len() > MOST_SAMPLED {
            let read = format!("Only {MOST_SAMPLED} of {} likely dead-letter topics", count(likely.len() as u64));
            self.remarks.push(format!("{read} were read; choose among them with --only."));
        }
        likely.into_iter().take(MOST_SAMPLED).collect()
    }

    /// Adds the pipelines of a dead-letter topic, or a remark on why it cannot. False if no preset reads its parks.
    fn recognise(&mut self, dlq: &str, records: &[Record], names: &ClusterNames, presets: &[Preset]) -> bool {
        let record = records.last();
        for preset in presets {
            let park = record.and_then(|record| preset.format.park(record).ok());
            if preset.target != ReplayTarget::Origin {
                if park.is_some_and(|park| park.hazard.is_none()) {
                    let remark = format!("{dlq} holds {} parks, but their input's name is unusual", preset.name);
                    self.remarks.push(format!("{remark}; add that pipeline by hand."));
                    return true;
                }
                continue;
            }
            let by_name =
                || names.topics.iter().find(|topic| preset.dlq_topic_for(Some(topic)).as_deref() == Some(dlq));
            let target = park.and_then(|park| park.target);
            if let Some(origin) = target.as_ref().or_else(|| by_name().filter(|_| record.is_none())) {
                self.add_groups(preset, dlq, origin, records, names);
                return true;
            }
        }
        false
    }

    /// Several groups can share a dead-letter topic, and each is a pipeline of its own.
    fn add_groups(&mut self, preset: &Preset, dlq: &str, origin: &str, records: &[Record], names: &ClusterNames) {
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

    /// A preset under its usual names is added only if no pipeline of it was seen.
    fn prefer_given(&mut self, names: &ClusterNames, preset: &Preset, pipeline: &Pipeline) {
        let usual = pipeline.topic == preset.topic
            && Some(&pipeline.dlq_topic) == preset.dlq_topic_for(preset.topic.as_deref()).as_ref()
            && pipeline.group == preset.topic.as_ref().and_then(|topic| preset.group_for(topic));
        let seen = |found: &FoundPipeline| found.get("dlq_topic") == Some(&pipeline.dlq_topic);
        match pipeline.replays_to_origin() && pipeline.group.is_none() && self.found.iter().any(seen) {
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
    Subscription::scanning(cluster, topic, Priority::Parks).scan(&ends, job, |record| {
        records.push(record.to_static());
        ControlFlow::Continue(())
    })?;
    records.sort_by_key(|record| record.timestamp);
    Ok(records)
}
