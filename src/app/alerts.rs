//! Puts every rule to the snapshot twice a second, and runs the profile's hook for each new alert.

use std::sync::Arc;
use std::time::Duration;

use crossbeam_channel::Sender;

use super::{App, Config, Snapshot};
use crate::alerts::rules::Rules;
use crate::alerts::{Alert, AlertsReport, Finding, Rule};
use crate::pipeline::Context;
use crate::record::{Millis, text};
use crate::replay::{Guard, LedgerHealth, OutsideRun, RecordState, ReplaysReport, RunState, RunSummary};
use crate::rollout::Rollout;
use crate::runtime::{SourceState, hook};

const INTERVAL: Duration = Duration::from_millis(500);
/// The alerts that may wait for a slow hook.
const HOOK_QUEUE: usize = 64;

impl App {
    pub(super) fn watch_alerts(&self, with_hook: bool) {
        let app = self.clone();
        let hook = with_hook.then(|| start_hook(&self.context)).flatten();
        self.context.spawn("alerts", move |context| {
            while context.rest(INTERVAL) {
                let snapshot = app.snapshot();
                let findings = findings(&snapshot, &context.config, app.launch);
                for alert in app.alerts.lock().update(snapshot.now, findings) {
                    log::info!("alert {}: {}", alert.finding.rule.label(), text::clean(&alert.finding.summary));
                    if hook.as_ref().is_some_and(|queue| queue.try_send(alert).is_err()) {
                        log::error!("the alert hook is {HOOK_QUEUE} alerts behind, and was not run for this one");
                    }
                }
            }
        });
    }

    /// The alerts that stand once the rules have also seen `snapshot`. It runs no hook.
    pub fn alerts_for(&self, snapshot: &Snapshot) -> AlertsReport {
        let mut alerts = self.alerts.lock().clone();
        alerts.update(snapshot.now, findings(snapshot, self.config(), self.launch));
        alerts.report()
    }

    /// Takes an alert off the alert line of this dashboard, or puts it back.
    pub fn acknowledge(&self, alert: u64, acknowledged: bool) {
        self.alerts.lock().acknowledge(alert, acknowledged);
    }
}

fn findings(snapshot: &Snapshot, config: &Config, launch: Millis) -> Vec<Finding> {
    let rules = Rules { settings: &config.alerts, now: snapshot.now };
    let (wire, fleet) = (Rollout::wire(snapshot), snapshot.metrics.as_deref());
    let mut found = Vec::from_iter(rules.mismatch(wire, fleet));
    let counter = fleet.filter(|fleet| !fleet.is_stale()).and_then(|it| rules.share_falling("counter", &it.windows));
    found.extend(counter.or_else(|| rules.share_falling("topic", &wire?.windows)));
    if let Some(fleet) = fleet {
        found.extend([rules.unparked_errors(fleet), rules.park_writes(fleet)].into_iter().flatten());
        found.extend(rules.stale_pods(fleet, launch));
    }
    found.extend(snapshot.consumers.iter().filter_map(|consumer| rules.stalled(consumer)));
    for parks in snapshot.parks.iter() {
        found.extend(rules.park_surge(&parks.summary));
        if parks.loaded {
            found.extend(rules.new_reasons(&parks.summary).into_iter().chain(rules.parks_expiring(&parks.summary)));
        }
    }
    let loops = snapshot.loops();
    found.extend(loops.live().iter().map(|live| rules.looping(live)));
    found.extend(loops.bulk().iter().filter_map(|bulk| rules.bulk_tagging(bulk)));
    for source in snapshot.sources.iter().filter(|source| source.state != SourceState::Ok) {
        found.extend(rules.stale(&source.label, source.last_ok.unwrap_or(launch), source.error.as_deref()));
    }
    found.extend(wrong_topic(&snapshot.replays));
    // Without the ledger, every run's holder would seem silent.
    if snapshot.replays.ledger == LedgerHealth::Readable {
        found.extend(snapshot.replays.runs.iter().filter_map(stopped_run));
    }
    found.retain(|finding| !config.alerts.off.contains(&finding.rule));
    found
}

/// A run that nobody is working on keeps its parks from every other replay.
fn stopped_run(run: &RunSummary) -> Option<Finding> {
    let why = match run.state {
        RunState::Paused => run.why.as_deref().unwrap_or_default(),
        RunState::Interrupted => "its holder is silent; resume or abort it",
        RunState::Aborted if !run.over && run.holder.is_none() => "it still holds parks; abort it again to settle them",
        _ => return None,
    };
    let unsent = match run.records[RecordState::Planned] {
        0 => String::new(),
        unsent => format!(", {} of {} not sent", text::count(unsent), text::count(run.planned)),
    };
    let summary = format!("{} is {}{unsent}: {why}", run.id, run.state.label());
    Some(Finding::new(Rule::RunStopped, &run.id, summary))
}

/// A worker on the dead-letter topic delivers every park, and so delivers again those that were staged.
fn wrong_topic(replays: &ReplaysReport) -> impl Iterator<Item = Finding> {
    replays.runs.iter().filter(|run| run.staged).filter_map(|run| {
        let is_astray = |worker: &OutsideRun| {
            worker.active && worker.worker_on_dead_letters == Some(true) && worker.pipeline == run.pipeline
        };
        let is_same_topic = |other: &RunSummary| (&other.cluster, &other.dlq_topic) == (&run.cluster, &run.dlq_topic);
        let is_latest = replays.runs.iter().find(|other| is_same_topic(other) && other.sent > 0) == Some(run);
        let summary =
            format!("the replay worker reads {}: it delivers every park, staged and unsafe ones too", run.dlq_topic);
        let found = run.guard == Some(Guard::WrongTopic) || (is_latest && replays.outside.iter().any(is_astray));
        found.then(|| Finding::new(Rule::WrongTopic, &run.id, summary))
    })
}

/// Runs the hook for one alert at a time. Without a `Writer` there is nothing to run it with.
fn start_hook(context: &Arc<Context>) -> Option<Sender<Alert>> {
    let hook = context.config.alerts.hook.clone().filter(|_| context.permit.is_some())?;
    let (queue, alerts) = crossbeam_channel::bounded::<Alert>(HOOK_QUEUE);
    context.spawn("alert hook", move |context| {
        let Some(writer) = &context.permit else { return };
        for alert in alerts.iter().take_while(|_| !context.is_stopping()) {
            let result = context.tokio.block_on(hook::run(writer, &hook, &environment(&context.config, &alert)));
            if !result.ok {
                log::error!("the alert hook failed ({}): {}", result.status, result.output);
            }
        }
    });
    Some(queue)
}

fn environment(config: &Config, alert: &Alert) -> [(&'static str, String); 5] {
    let word = |value: serde_json::Value| value.as_str().unwrap_or_default().to_owned();
    [
        ("PARKWATCH_PROFILE", config.name.clone()),
        ("PARKWATCH_ALERT_RULE", word(serde_json::json!(alert.finding.rule))),
        ("PARKWATCH_ALERT_SEVERITY", word(serde_json::json!(alert.severity))),
        ("PARKWATCH_ALERT_SUBJECT", text::clean(&alert.finding.subject).into_owned()),
        ("PARKWATCH_ALERT_SUMMARY", text::clean(&alert.finding.summary).into_owned()),
    ]
}
