//! Which of the profile's pipelines has the rollout, and so the busy topic.

use std::collections::BTreeSet;

use super::Config;
use crate::gates::CheckSetup;
use crate::kafka::Topic;
use crate::pipeline::Pipeline;
use crate::runtime::millis;
use crate::vendors::posthog::loops::load;
use crate::vendors::{ROLLOUT_PRESET, ROLLOUT_VENDOR};

impl Config {
    fn busy_topics(&self) -> impl Iterator<Item = (&Pipeline, Topic)> {
        let with_rollout = self.pipelines.iter().filter(|pipeline| pipeline.preset == ROLLOUT_PRESET);
        with_rollout.filter_map(|it| Some((&**it, Topic::on(&it.cluster, it.topic.as_ref()?))))
    }

    /// The one that is read, with its pipeline.
    pub fn busy_topic(&self) -> Option<(&Pipeline, Topic)> {
        self.busy_topics().next()
    }

    pub fn count_busy_topics(&self) -> usize {
        BTreeSet::from_iter(self.busy_topics().map(|(_, topic)| topic)).len()
    }

    pub fn has_rollout(&self) -> bool {
        self.metrics.is_set() || self.busy_topic().is_some()
    }

    pub fn check_setup(&self) -> CheckSetup {
        CheckSetup {
            busy_topics: self.count_busy_topics(),
            has_metrics: self.metrics.is_set(),
            has_workflows: load::origin(&self.loops).is_some(),
            has_pipelines: !self.pipelines.is_empty(),
            has_groups: self.pipelines.iter().any(|pipeline| pipeline.group.is_some() && pipeline.topic.is_some()),
            verdict_window: millis(self.metrics.window),
            time_to_see_a_loop: self.loops.time_to_see_a_loop(),
            preset: ROLLOUT_PRESET,
            vendor: ROLLOUT_VENDOR,
        }
    }
}
