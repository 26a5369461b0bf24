//! Which pipelines a cluster has, judged by the names of its topics and groups.

use crate::kafka::Cluster;
use crate::pipeline::{Pipeline, Preset, ReplayTarget, WhyOptional};
use crate::runtime::prelude::*;

/// A pipeline that a cluster seems to have.
#[derive(Clone, Debug, PartialEq)]
pub struct FoundPipeline {
    pub preset: &'static str,
    /// Sets it apart from others of its preset. May be empty.
    pub label: String,
    pub names: Vec<FoundName>,
}

/// One key of a pipeline's table.
#[derive(Clone, Debug, PartialEq)]
pub struct FoundName {
    pub key: &'static str,
    /// `None` where only the user can know.
    pub value: Option<String>,
    /// Why the user should check it.
    pub warning: Option<String>,
}

impl FoundName {
    fn sure(key: &'static str, value: &str) -> Self {
        Self { key, value: Some(value.to_owned()), warning: None }
    }

    /// The group among `readers`, which are the likely ones that have commits. `usual` is the preset's name for it.
    fn group(readers: &[&String], usual: Option<String>) -> Self {
        let chosen = readers.iter().find(|reader| Some(**reader) == usual.as_ref()).or(readers.first());
        let others = readers.iter().filter(|reader| Some(*reader) != chosen).collect_vec();
        let warning = match chosen {
            None => Some("no such group was seen to commit on the topic".into()),
            Some(_) if others.is_empty() => None,
            Some(_) => Some(format!("these commit on the topic too: {}", others.iter().join(", "))),
        };
        Self { key: "group", value: chosen.map(|group| (*group).clone()).or(usual), warning }
    }
}

impl FoundPipeline {
    pub fn get(&self, key: &str) -> Option<&str> {
        self.names.iter().find(|name| name.key == key)?.value.as_deref()
    }
}

/// What a login can see of a cluster.
pub struct ClusterNames<'a> {
    pub topics: &'a BTreeSet<String>,
    pub groups: &'a [String],
    /// Whether a group has commits on a topic.
    pub reads: &'a dyn Fn(&str, &str) -> bool,
}

/// Installations differ in case, and in `-` against `_`.
fn normalised(name: &str) -> String {
    name.to_ascii_lowercase().replace('-', "_")
}

impl ClusterNames<'_> {
    /// Lends `work` the names of a cluster that has these topics.
    pub fn with<T>(cluster: &Cluster, topics: &BTreeSet<String>, work: impl FnOnce(&ClusterNames) -> T) -> T {
        let reads = |group: &str, topic: &str| cluster.committed(group, topic).is_ok_and(|commits| !commits.is_empty());
        work(&ClusterNames { topics, groups: &cluster.groups().unwrap_or_default(), reads: &reads })
    }

    /// The pipelines whose input is named as the preset's, give or take a prefix or suffix that all their topics share.
    pub fn by_input(&self, preset: &Preset) -> Vec<FoundPipeline> {
        let Some(usual) = &preset.topic else { return Vec::new() };
        let with_affixes = self.topics.iter().filter_map(|topic| {
            let at = normalised(topic).find(&normalised(usual))?;
            let affixes = (topic.get(..at)?, topic.get(at + usual.len()..)?);
            let found = self.pipeline(preset, topic, affixes);
            // An input's name and a suffix is as often a companion of that input, such as its retry topic.
            let has_dead_letters = found.get("dlq_topic").is_some_and(|dlq| self.topics.contains(dlq));
            (affixes.1.is_empty() || has_dead_letters).then_some(found)
        });
        with_affixes.collect()
    }

    /// A topic of another prefix is never taken: it would join one environment's parks to another's input.
    fn pipeline(&self, preset: &Preset, topic: &str, (prefix, suffix): (&str, &str)) -> FoundPipeline {
        let sibling =
            |key, usual: &str, if_absent: &str| self.topic(key, &format!("{prefix}{usual}{suffix}"), if_absent);
        let mut names = vec![FoundName::sure("topic", topic), self.group(topic, preset.group_for(topic))];
        let elsewhere = "not on this cluster: rename it, or add its cluster and set `dlq_cluster`";
        let usual_dlq = preset.dlq_topic_for(preset.topic.as_deref());
        names.extend(usual_dlq.map(|usual| sibling("dlq_topic", &usual, elsewhere)));
        names.extend(preset.outputs.iter().map(|output| sibling(output.key, &output.topic, absent(output.optional))));
        if let ReplayTarget::Staging { topic, group } = &preset.target {
            let own = format!("{prefix}{group}{suffix}");
            names.push(sibling("staging_topic", topic, "not there yet: `init --create-topics` makes it"));
            names.push(FoundName::sure("worker_group", if self.groups.contains(&own) { &own } else { group }));
        }
        FoundPipeline { preset: preset.name, label: format!("{prefix}{suffix}"), names }
    }

    /// A pipeline that the user described, with a warning on each name that the cluster does not have.
    pub fn as_given(&self, preset: &Preset, pipeline: &Pipeline) -> FoundPipeline {
        let mut names = vec![match (&pipeline.topic, &pipeline.group) {
            (Some(topic), group) if *group == preset.group_for(topic) => self.group(topic, group.clone()),
            (_, Some(group)) => FoundName::sure("group", group),
            (_, None) => FoundName::group(&[], None),
        }];
        for named in pipeline.named_topics() {
            let warning = (!self.topics.contains(&named.topic.name)).then(|| absent(named.optional).to_owned());
            names.push(FoundName { warning, ..FoundName::sure(named.key, &named.topic.name) });
        }
        FoundPipeline { preset: preset.name, label: String::new(), names }
    }

    fn topic(&self, key: &'static str, expected: &str, if_absent: &str) -> FoundName {
        let alike = || self.topics.iter().find(|topic| normalised(topic) == normalised(expected));
        match self.topics.get(expected).or_else(alike) {
            Some(topic) => FoundName::sure(key, topic),
            None => FoundName { warning: Some(if_absent.into()), ..FoundName::sure(key, expected) },
        }
    }

    fn group(&self, topic: &str, usual: Option<String>) -> FoundName {
        let fits = |name: &str, usual: &str| name.contains(usual) || (usual.ends_with(topic) && name.ends_with(topic));
        let alike = |group: &&String| usual.as_ref().is_some_and(|usual| fits(group, usual));
        // A login that may not list groups can still ask about one by name.
        let likely: BTreeSet<&String> = self.groups.iter().filter(alike).chain(&usual).collect();
        let readers = likely.into_iter().filter(|group| (self.reads)(group, topic)).collect_vec();
        FoundName::group(&readers, usual.clone())
    }
}

/// What to say of a topic that is not listed.
fn absent(optional: Option<WhyOptional>) -> &'static str {
    optional.map_or("not on this cluster, or hidden from this login", |why| why.for_init)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::pipeline::conventions;

    fn recognise(topics: &[&str], readers: &[&str]) -> Vec<FoundPipeline> {
        let topics = topics.iter().map(|topic| topic.to_string()).collect();
        let groups: Vec<String> = readers.iter().chain(&["idle_events_raw"]).map(|group| group.to_string()).collect();
        let names = ClusterNames { topics: &topics, groups: &groups, reads: &|group, _| readers.contains(&group) };
        let [topic, group, dlq_topic] = ["events-raw", "dev_{topic}", "events_dead_letter"].map(|it| Some(it.into()));
        names.by_input(&Preset { topic, group, dlq_topic, ..conventions()[0].clone() })
    }

    #[test]
    fn another_spelling_is_recognised_with_its_own_group() {
        let found =
            recognise(&["events_raw", "events_raw_retry", "events-dead-letter"], &["warehouse", "prod_events_raw"]);
        assert_eq!(found.len(), 1);
        assert_eq!(found[0].get("dlq_topic"), Some("events-dead-letter"));
        assert_eq!(found[0].names[1], FoundName::sure("group", "prod_events_raw"));
    }

    #[test]
    fn two_environments_never_share_a_topic() {
        let found = recognise(&["events-raw", "events_dead_letter", "staging.events-raw"], &[]);
        assert_eq!(found[0].get("dlq_topic"), Some("events_dead_letter"));
        assert_eq!(found[1].get("dlq_topic"), Some("staging.events_dead_letter"));
        assert!(found[1].names.iter().any(|name| name.key == "dlq_topic" && name.warning.is_some()));
    }
}
