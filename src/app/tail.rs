//! The topics that can be tailed by name, and one record with its history.

use super::{App, Config};
use crate::kafka::{self, Topic};
use crate::pipeline::Pipeline;
use crate::replay::EventHistory;
use crate::runtime::prelude::*;

impl Config {
    /// The pipelines' topics, each one's input first, and the ledger.
    pub fn known_topics(&self, pipelines: &[Arc<Pipeline>]) -> Vec<Topic> {
        let ledger = self.ledger.iter().map(|ledger| Topic::on(&ledger.cluster, &ledger.topic));
        pipelines.iter().flat_map(|pipeline| pipeline.topics()).chain(ledger).collect()
    }

    /// Reads `NAME`, or `CLUSTER/NAME` where the profile has several clusters and names the topic on none or on two.
    pub fn topic_named(&self, text: &str, pipelines: &[Arc<Pipeline>]) -> Result<Topic> {
        let (given, name) = text.split_once('/').map_or((None, text), |(cluster, name)| (Some(cluster), name));
        kafka::check_topic_name(name).map_err(anyhow::Error::msg)?;
        let (known, clusters) =
            (self.known_topics(pipelines), Vec::from_iter(self.clusters.keys().map(String::as_str)));
        let homes = BTreeSet::from_iter(known.iter().filter(|it| it.name == name).map(|it| it.cluster.as_str()));
        let only_home = homes.first().copied().filter(|_| homes.len() == 1);
        let only_cluster = clusters.first().copied().filter(|_| clusters.len() == 1);
        let cluster = given.or(only_home).or(only_cluster).filter(|cluster| clusters.contains(cluster));
        let advice = || format!("write CLUSTER/{name}, where CLUSTER is one of {}", clusters.join(", "));
        Ok(Topic::on(cluster.with_context(advice)?, name))
    }
}

impl App {
    /// One record and its event's history, or `None` if its topic no longer has it.
    pub fn record(&self, topic: Topic, position: Position) -> Task<Option<(Arc<Record<'static>>, EventHistory)>> {
        let (context, replays) = (self.context.clone(), self.replays.clone());
        self.context.task(move |job| {
            let found = kafka::fetch(context.cluster(&topic.cluster)?, &topic.name, &[position], Priority::Parks, job)?;
            let Some(record) = found.into_iter().flatten().next() else { return Ok(None) };
            let history = context.pipelines.parking_on(&topic).first().map(|it| replays.history(it.id, &record, job));
            Ok(Some((Arc::new(record), history.unwrap_or_default())))
        })
    }
}
