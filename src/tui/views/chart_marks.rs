//! The deploys and replays that charts mark on their time axis. Another service's would only mislead.

use crate::rollout::RolloutSpec;
use crate::tui::prelude::*;

/// The deploys and replays of the pipelines whose names `is_wanted`.
pub fn chart_marks(scene: &Scene, is_wanted: impl Fn(&str) -> bool) -> Vec<ChartMark> {
    let all = scene.pipelines.all();
    let is_theirs = |spec: &&RolloutSpec| all.iter().any(|it| is_wanted(&it.name) && spec.may_have(it));
    marks(scene, scene.config.rollouts.iter().filter(is_theirs), &is_wanted)
}

/// A rollout's deploy, and the replays of its pipelines.
pub fn rollout_marks(scene: &Scene, spec: Option<&RolloutSpec>) -> Vec<ChartMark> {
    let all = scene.pipelines.all();
    let is_its = |name: &str| all.iter().any(|it| it.name == name && spec.is_some_and(|spec| spec.may_have(it)));
    marks(scene, spec.into_iter(), is_its)
}

fn marks<'a>(
    scene: &Scene,
    rollouts: impl Iterator<Item = &'a RolloutSpec>,
    is_wanted: impl Fn(&str) -> bool,
) -> Vec<ChartMark> {
    let (theme, snapshot) = (scene.theme, scene.snapshot);
    let deploys = rollouts.filter_map(|spec| snapshot.rollouts.deploys.get(&spec.name)?.deploy.as_ref()?.started_at);
    let own = snapshot.replays.runs.iter().map(|run| (&run.pipeline, run.planned_at));
    let outside = snapshot.replays.outside.iter().map(|run| (&run.pipeline, run.since));
    let replays = own.chain(outside).filter(|(pipeline, _)| is_wanted(pipeline));
    let deploys = deploys.map(|at| ChartMark { at, sign: '▲', name: "deploy", style: theme.info });
    deploys.chain(replays.map(|(_, at)| ChartMark { at, sign: '◆', name: "replay", style: theme.good })).collect()
}
