//! The deploys and replays that charts mark on their time axis.

use crate::tui::prelude::*;

/// Every deploy, and the replays of the pipelines whose names `is_wanted`.
pub fn chart_marks(scene: &Scene, is_wanted: impl Fn(&str) -> bool) -> Vec<ChartMark> {
    let (theme, snapshot) = (scene.theme, scene.snapshot);
    let deploys = snapshot.rollouts.deploys.values().filter_map(|report| report.deploy.as_ref()?.started_at);
    let own = snapshot.replays.runs.iter().map(|run| (&run.pipeline, run.planned_at));
    let outside = snapshot.replays.outside.iter().map(|run| (&run.pipeline, run.since));
    let replays = own.chain(outside).filter(|(pipeline, _)| is_wanted(pipeline));
    let deploys = deploys.map(|at| ChartMark { at, sign: '▲', name: "deploy", style: theme.info });
    deploys.chain(replays.map(|(_, at)| ChartMark { at, sign: '◆', name: "replay", style: theme.good })).collect()
}
