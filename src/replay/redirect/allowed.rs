//! Which topics an operator may choose.

use crate::pipeline::{Pipeline, Registry};
use crate::replay::origin::target_flaw;
use crate::replay::{ReplayContext, answered};
use crate::runtime::prelude::*;

impl ReplayContext {
    /// Fails if the pipeline's parks must not go to this topic, which is not its own target.
    pub fn check_chosen_target(&self, pipeline: &Pipeline, topic: &str) -> Result<()> {
        let refusal = |flaw: &str| bail!("the target `{}` {flaw}", text::shorten(topic, 80));
        let had_parks = self.ledger.last_known(|ledger| {
            let of_skips =
                ledger.skips.all().iter().filter(|skip| skip.parking_from.is_some()).map(|skip| &skip.intent.dlq);
            ledger.runs().iter().map(|run| &run.plan.dlq).chain(of_skips).any(|dlq| dlq.topic == topic)
        });
        let flaw = chosen_flaw(pipeline, topic, &self.ledger.location()?.1, &self.context.pipelines);
        if let Some(flaw) = flaw.or(had_parks.then_some("is a dead-letter topic")) {
            return refusal(flaw);
        }
        let cluster = self.target_cluster(pipeline)?;
        if let Err(error) = answered(cluster.partitions(topic))? {
            bail!(error.message);
        }
        // Only such a consumer's own route settles its parks, so it would process a copy of a park that still waits.
        let groups = [pipeline.group.as_deref(), pipeline.target_group()].into_iter().flatten().unique();
        for group in groups.filter(|_| !pipeline.replays_to_origin()) {
            let has_joined = cluster.assigned_topics(group).is_ok_and(|topics| topics.contains(topic));
            match answered(cluster.committed(group, topic))? {
                Ok(commits) if commits.is_empty() && !has_joined => {}
                Ok(_) => {
                    return refusal(&format!("is read by {group}, which must get these parks by its own route only"));
                }
                Err(error) => return refusal(&format!("may be read by {group}, which cannot be asked: {error}")),
            }
        }
        Ok(())
    }
}

/// Completes "The target …".
fn chosen_flaw(pipeline: &Pipeline, topic: &str, ledger: &str, pipelines: &Registry) -> Option<&'static str> {
    let of_pipeline = |other: &Arc<Pipeline>| match () {
        () if other.outputs.iter().any(|output| output.topic == topic) => {
            Some("is a consumer's output, where the records would pass for processed")
        }
        () if other.target_topic() == Some(topic) => Some("takes only its own pipeline's replays"),
        () if pipeline.is_staged() && other.origins().contains(&topic) => {
            Some("is a consumer's input, and these parks reach a consumer only through their staging topic")
        }
        () => None,
    };
    target_flaw(topic, ledger, pipelines, true).or_else(|| pipelines.all_known().iter().find_map(of_pipeline))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::pipeline::{OutputTopic, ReplayTarget};
    use crate::replay::fixtures::pipeline;

    #[test]
    fn no_topic_of_a_consumer_with_a_route_of_its_own_can_be_chosen_even_if_the_flags_leave_it_out() {
        let named = |topic: &str, target| Pipeline { topic: Some(topic.into()), target, ..pipeline() };
        let staged = named("events", ReplayTarget::Staging { topic: "stage".into(), group: "worker".into() });
        let outputs = vec![OutputTopic { key: "output", topic: "done".into(), optional: None }];
        let billed = Pipeline { outputs, ..named("usage", ReplayTarget::Input) };
        let registry = Registry::default().with_profile(&[staged.clone(), billed, pipeline()].map(Arc::new));
        let is_refused = |pipeline: &Pipeline, topic| chosen_flaw(pipeline, topic, "ledger", &registry).is_some();
        for topic in ["ledger", "_schemas", "dlq", "other-dlt", "events", "stage", "usage", "done"] {
            assert!(is_refused(&pipeline(), topic) && is_refused(&staged, topic), "{topic}");
        }
        assert!(is_refused(&staged, "raw") && !is_refused(&pipeline(), "raw") && !is_refused(&staged, "scratch"));
    }
}
