//! Applies the rules twice a second, and runs the profile's hook for each new alert.

use crossbeam_channel::Sender;

use super::{Alert, Alerts, Finding};
use crate::runtime::Runtime;
use crate::runtime::hook::{self, Hook};
use crate::runtime::prelude::*;

const INTERVAL: Duration = Duration::from_millis(500);
/// The alerts that may wait for a slow hook.
const HOOK_QUEUE: usize = 64;

/// `find` gives the time, and all that the rules find at that time. `profile` is the name that the hook is told.
pub fn start(
    runtime: &Arc<Runtime>,
    alerts: Arc<Mutex<Alerts>>,
    hook: Option<Hook>,
    profile: String,
    find: impl Fn() -> (Millis, Vec<Finding>) + Send + 'static,
) {
    let queue = hook.filter(|_| runtime.permit.is_some()).map(|hook| start_hook(runtime, hook, profile));
    runtime.spawn("alerts", move |runtime| {
        while runtime.sleep(INTERVAL) {
            let (now, findings) = find();
            for alert in alerts.lock().update(now, findings) {
                log::info!("alert {}: {}", alert.finding.rule.label(), text::clean(&alert.finding.summary));
                if queue.as_ref().is_some_and(|queue| queue.try_send(alert).is_err()) {
                    log::error!("the alert hook is {HOOK_QUEUE} alerts behind, and was not run for this one");
                }
            }
        }
    });
}

/// Runs the hook for one alert at a time.
fn start_hook(runtime: &Arc<Runtime>, hook: Hook, profile: String) -> Sender<Alert> {
    let (queue, alerts) = crossbeam_channel::bounded::<Alert>(HOOK_QUEUE);
    runtime.spawn("alert hook", move |runtime| {
        let Some(permit) = &runtime.permit else { return };
        for alert in alerts.iter().take_while(|_| !runtime.is_stopping()) {
            let result = runtime.tokio.block_on(hook::run(permit, &hook, &environment(&profile, &alert)));
            if !result.ok {
                log::error!("the alert hook failed ({}): {}", result.status, result.output);
            }
        }
    });
    queue
}

fn environment(profile: &str, alert: &Alert) -> [(&'static str, String); 5] {
    let word = |value: serde_json::Value| value.as_str().unwrap_or_default().to_owned();
    [
        ("PARKWATCH_PROFILE", profile.to_owned()),
        ("PARKWATCH_ALERT_RULE", word(serde_json::json!(alert.finding.rule))),
        ("PARKWATCH_ALERT_SEVERITY", word(serde_json::json!(alert.severity))),
        ("PARKWATCH_ALERT_SUBJECT", text::clean(&alert.finding.subject).into_owned()),
        ("PARKWATCH_ALERT_SUMMARY", text::clean(&alert.finding.summary).into_owned()),
    ]
}
