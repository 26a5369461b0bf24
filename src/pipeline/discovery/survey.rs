//! What `init` writes down: the pipelines that discovery finds, as tables of a profile.

use super::DiscoverySettings;
use super::names::{ClusterNames, FoundName, FoundPipeline};
use super::sample::Depth;
use super::search::{SearchRound, TopicSearch};
use crate::kafka::{Cluster, ClusterConfig};
use crate::pipeline::{FailureRoute, PLAIN, Pipeline, Preset};
use crate::runtime::prelude::*;

/// How long it looks among the topics whose names do not suggest dead letters.
const MOST_TIME: Duration = Duration::from_secs(300);
/// How many of the groups that share a topic get a pipeline.
const MOST_GROUPS: usize = 10;

pub struct Survey {
    pub cluster: ClusterConfig,
    pub found: Vec<FoundPipeline>,
    /// What was not examined, or could not be placed.
    pub remarks: Vec<String>,
}

impl Survey {
    /// Looks for the `wanted` ones of `presets`, or for all, among the topics whose names contain `only`. What flags
    /// or variables have `given` wins over what is seen.
    pub fn of(
        cluster: &Arc<Cluster>,
        presets: Vec<Preset>,
        wanted: &[String],
        given: &[Arc<Pipeline>],
        only: &str,
        job: &Job,
    ) -> Result<Self> {
        let settings = DiscoverySettings { only: vec![format!("*{only}*")], ..DiscoverySettings::default() };
        let mut search = TopicSearch::new(cluster.clone(), presets.clone().into(), settings, String::new());
        search.depth = Depth::THOROUGH;
        search.run(SearchRound { until: Instant::now() + MOST_TIME, is_hurried: true, only: None }, job, &|_| ())?;
        let report = search.report(true);
        let remarks = [report.caveats(), report.remarks()].concat();
        let mut survey = Self { cluster: cluster.config.clone(), found: Vec::new(), remarks };
        let is_wanted = |preset: &&Preset| wanted.is_empty() || wanted.iter().any(|name| name == preset.name);
        ClusterNames::with(cluster, search.listed(), |names| {
            for preset in presets.iter().filter(is_wanted) {
                survey.add_by_names(preset, names, &search, only);
                for pipeline in search.found().filter(|it| it.preset == preset.name) {
                    survey.add(preset, pipeline, names);
                }
            }
            for pipeline in given {
                let preset = presets.iter().find(|preset| preset.name == pipeline.preset);
                preset.into_iter().for_each(|preset| survey.prefer_given(names, preset, pipeline));
            }
        });
        Ok(survey)
    }

    /// A vendor's pipeline is known by its input, also where its dead letters are on another cluster.
    fn add_by_names(&mut self, preset: &Preset, names: &ClusterNames, search: &TopicSearch, only: &str) {
        let is_another = |found: &FoundPipeline| {
            search.found().any(|it| found.get("dlq_topic") == Some(&it.dlq_topic) && it.preset != preset.name)
        };
        let is_wanted = |found: &FoundPipeline| found.get("topic").is_some_and(|topic| topic.contains(only));
        self.found.extend(names.by_input(preset).into_iter().filter(|found| is_wanted(found) && !is_another(found)));
    }

    /// Several groups can share a dead-letter topic, and each is a pipeline of its own.
    fn add(&mut self, preset: &Preset, pipeline: &Pipeline, names: &ClusterNames) {
        let dlq = &pipeline.dlq_topic;
        if self.found.iter().any(|found| found.get("dlq_topic") == Some(dlq)) {
            return;
        }
        if pipeline.is_staged() {
            return self.found.push(FoundPipeline { label: dlq.clone(), ..names.as_given(preset, pipeline) });
        }
        // A table would take the usual names, which may be another environment's.
        if !pipeline.replays_to_origin() {
            let remark = format!("{dlq} holds {} parks, but their input's name is unusual", preset.name);
            return self.remarks.push(format!("{remark}; add that pipeline by hand."));
        }
        let routes = pipeline.discovered.iter().flat_map(|found| &found.routes);
        let routes = routes.sorted_by_key(|route| &route.group).dedup_by(|a, b| a.group == b.group).collect_vec();
        let with_groups = routes.iter().filter(|route| route.group.is_some()).collect_vec();
        for route in with_groups.iter().take(MOST_GROUPS) {
            let mut found = table(preset, pipeline, Some(route), names);
            if let Some(group) = route.group.as_ref().filter(|_| with_groups.len() > 1) {
                found.label += &format!("-{}", group.replace(|c: char| !c.is_ascii_alphanumeric(), "-"));
            }
            self.found.push(found);
        }
        match (with_groups.len(), with_groups.len().min(MOST_GROUPS)) {
            (0, _) => self.found.push(table(preset, pipeline, None, names)),
            (1, _) => {}
            (groups, listed) => {
                self.remarks.push(format!("{groups} groups park on {dlq}, and {listed} of them got a pipeline each."))
            }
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

/// A profile is trusted where discovery is not, so each name that the parks did not bear out has a warning.
fn table(preset: &Preset, pipeline: &Pipeline, route: Option<&FailureRoute>, names: &ClusterNames) -> FoundPipeline {
    let found = pipeline.discovered.clone().unwrap_or_default();
    let name = |key, value: Option<&str>, warning| FoundName { key, value: value.map(String::from), warning };
    let mut all = vec![name("dlq_topic", Some(&pipeline.dlq_topic), None)];
    if pipeline.topic.is_some() || preset.name == PLAIN {
        let why = if pipeline.topic.is_some() {
            "a guess at where the parks come from"
        } else {
            "a replay needs the topic that the parks come from"
        };
        all.push(name("topic", pipeline.topic.as_deref(), Some(why.into())));
    }
    all.push(match route.and_then(|route| Some((&route.origin, route.group.as_deref()?, route.is_named))) {
        Some((origin, group, true)) if preset.format.is_share_group() || (names.reads)(group, origin) => {
            name("group", Some(group), None)
        }
        Some((origin, group, true)) => {
            name("group", None, Some(format!("the parks name the group {group}, which has no commits on {origin}")))
        }
        Some((origin, group, false)) => name("group", Some(group), Some(format!("a guess, since it reads {origin}"))),
        None => name("group", None, found.problem.map(|why| why.replace("give --group", "name the one that failed"))),
    });
    FoundPipeline { preset: preset.name, label: pipeline.dlq_topic.clone(), names: all }
}
