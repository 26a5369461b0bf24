//! Hands the timeline its sources: each pipeline's parks, the ledger, and each set of pods.

use super::features::App;
use crate::replay::LedgerHealth;
use crate::rollout::{RolloutPods, RolloutSpec};
use crate::runtime::prelude::*;
use crate::timeline::{ExampleReader, ProgressReader, ServicePods, TimelineBuilder, TimelineReport};

impl App {
    /// From as much as has been read. It walks every park and asks Kafka for commits, so the screen calls it from a task.
    pub fn timeline(
        &self,
        from: Option<Millis>,
        words: &str,
        ledger: &LedgerHealth,
        (progress, examples): &mut (ProgressReader, ExampleReader),
        job: &Job,
    ) -> TimelineReport {
        let (config, pipelines) = (self.config(), self.pipelines().all());
        let is_dropped = |name: &String| !pipelines.iter().any(|pipeline| pipeline.name == *name);
        let is_narrowed =
            config.picks_discovered_pipelines() || config.profile_pipelines.iter().any(|it| is_dropped(&it.name));
        let mut timeline = TimelineBuilder::new(from, now(), is_narrowed.then(|| pipelines.to_vec())).matching(words);
        self.discovery.iter().for_each(|discovery| timeline.add_discovery(&discovery.report()));
        for pipeline in pipelines.iter() {
            timeline
                .add_parks(self.parks.ask(|index, standings| index.park_times(pipeline, from.unwrap_or(0), standings)));
        }
        timeline.find_ends(|episode, times| progress.read(&self.context, episode, times));
        if let Some(settings) = &config.ledger {
            self.ledger.last_known(|known| timeline.add_ledger(&settings.topic, ledger, known));
        }
        let own_pods = |spec: &RolloutSpec| matches!(spec.pods, RolloutPods::Own(_)).then(|| spec.name.clone());
        for spec in config.rollouts.iter().filter(|spec| spec.has_pods()).unique_by(|spec| own_pods(spec)) {
            let Some(pods) = self.pods_of(spec).map(|scraper| scraper.latest()) else { continue };
            let service = spec.pipeline.clone().or(spec.group.clone()).or(own_pods(spec));
            let rollout = Some(spec.name.as_str());
            timeline.add_pods(&ServicePods { service: service.as_deref(), rollout, fleet: &pods.team_id });
        }
        let mut report = timeline.finish(&config.name, config.clusters.values().map(|it| it.describe()).collect());
        examples.fill(&mut report.main_causes, &self.context, &self.parks, job);
        report
    }
}
