//! The rules themselves. Each is a function of a report, the thresholds and the time.

use super::{AlertSettings, Finding, Rule};
use crate::parks::{PipelineParks, ReasonSummary, Summary};
use crate::record::text::{age, share};
use crate::replay::skip::SkipSummary;
use crate::replay::{LedgerHealth, RecordState, ReplaysReport, RunState, RunSummary};
use crate::rollout::fleet::FleetReport;
use crate::rollout::pod::PodState;
use crate::rollout::reading::Counter;
use crate::rollout::share::{Split, Window, recent, round_up};
use crate::rollout::wire::WireReport;
use crate::rollout::{Rollout, RolloutForm};
use crate::runtime::prelude::*;
use crate::runtime::{SourceHealth, SourceState, millis};

/// The subject of the alert about pods that are down.
pub const PODS: &str = "pods";
/// A share of fewer messages than this says nothing.
const ENOUGH_MESSAGES: f64 = 50.0;

#[derive(Clone, Copy)]
pub struct Rules<'a> {
    pub settings: &'a AlertSettings,
    pub now: Millis,
    /// A source that has never answered has been silent since then.
    pub launch: Millis,
}

impl Rules<'_> {
    pub fn rollout(&self, rollout: &Rollout) -> Vec<Finding> {
        let (wire, fleet) = (rollout.wire(), rollout.metrics);
        let falling = |source, windows| self.share_falling(rollout, source, windows);
        let by_counter = fleet.filter(|it| !it.is_stale()).and_then(|it| falling("counter", &it.windows));
        let found = [
            self.mismatch(wire, fleet),
            by_counter.or_else(|| falling("topic", &wire?.windows)),
            fleet.and_then(|fleet| self.park_writes(fleet)),
            rollout.fleet().and_then(|(fleet, _)| self.stale_pods(fleet)),
            regression(rollout),
        ];
        found.into_iter().flatten().collect()
    }

    /// A reason's first park, and the oldest park, are known only once the whole topic has been read.
    pub fn parks(&self, parks: &PipelineParks) -> Vec<Finding> {
        let mut found = Vec::from_iter(self.park_surge(&parks.summary));
        if parks.loaded {
            // A reason looks new while its older parks are being counted again.
            found.extend(self.new_reasons(&parks.summary).into_iter().filter(|_| parks.summary.older_unread == 0));
            found.extend(self.parks_expiring(&parks.summary));
        }
        found
    }

    pub fn stale_source(&self, source: &SourceHealth) -> Option<Finding> {
        let found = self.stale(&source.label, source.last_ok.unwrap_or(self.launch), source.error.as_deref());
        found.filter(|_| source.state != SourceState::Ok)
    }

    /// Without the ledger, every run's holder would seem silent.
    pub fn stopped_runs(&self, replays: &ReplaysReport) -> Vec<Finding> {
        replays.runs.iter().filter(|_| replays.ledger == LedgerHealth::Readable).filter_map(stopped_run).collect()
    }

    /// A skip that nobody is working on may have left its consumer stopped.
    pub fn stopped_skips(&self, skips: &[SkipSummary], ledger: &LedgerHealth) -> Vec<Finding> {
        let finding = |skip: &SkipSummary| {
            Finding::new(
                Rule::SkipStopped,
                &skip.group,
                format!("{}; skip that partition again to finish it", skip.what()),
            )
        };
        let abandoned = skips.iter().filter(|skip| *ledger == LedgerHealth::Readable && skip.is_abandoned(self.now));
        abandoned.unique_by(|skip| &skip.group).map(finding).collect()
    }

    pub fn window(&self) -> Millis {
        millis(self.settings.window)
    }

    /// How far a counter rose within the window.
    pub fn increase(&self, fleet: &FleetReport, counter: Counter) -> u64 {
        round_up(fleet.recent(self.now, self.window())[counter])
    }

    /// The topic shows every team's mismatches and the counter only some, so the larger figure is the truer.
    fn mismatch(&self, wire: Option<&WireReport>, fleet: Option<&FleetReport>) -> Option<Finding> {
        // A sample's windows are estimates, and an alert claims no more than was seen.
        let read = wire.map_or(0, |wire| round_up(recent(&wire.windows, self.window()).mismatch).min(wire.mismatch));
        let count = read.max(fleet.map_or(0, |fleet| self.increase(fleet, Counter::Mismatch)));
        let latest = wire.and_then(|wire| wire.mismatches.iter().max_by_key(|row| row.last_seen)).filter(|_| read > 0);
        let teams = latest
            .and_then(|row| row.team())
            .map(|row| format!(": header {}, body {}", row.header_team.unwrap_or_default(), row.body_team()));
        let events = plural(count, "event");
        let summary = format!("{events} named two teams in {}{}", age(self.window()), teams.unwrap_or_default());
        (count >= self.settings.mismatches).then(|| Finding::new(Rule::Mismatch, "", summary))
    }

    /// Compares the last minute with the fourteen before it, and allows for chance in a small sample.
    fn share_falling(&self, rollout: &Rollout, source: &str, [minute, quarter, _]: &[Window; 3]) -> Option<Finding> {
        let (last, all) = (minute.split, quarter.split);
        let earlier = Split { new: all.new - last.new, old: (all.old - last.old).max(0.0), ..all };
        let (now, before) = (last.share()?, earlier.share()?);
        let variance = |share: f64, split: Split| share * (1.0 - share) / split.total();
        let chance = 3.0 * (variance(now, last) + variance(before, earlier)).sqrt();
        let fell = before - now >= (self.settings.share_drop / 100.0).max(chance);
        let (subject, whose) = match rollout.form {
            RolloutForm::TeamId => ("", "the header's share".into()),
            _ => (rollout.name(), format!("the new share of {}", rollout.name())),
        };
        let summary = format!("{whose} fell from {} to {} on the {source}", share(before), share(now));
        (fell && last.total().min(earlier.total()) >= ENOUGH_MESSAGES)
            .then(|| Finding::new(Rule::ShareFalling, subject, summary))
    }

    fn park_writes(&self, fleet: &FleetReport) -> Option<Finding> {
        let [writes, batches] = [Counter::ParkFailures, Counter::BatchFailures].map(|it| self.increase(fleet, it));
        let parts = [(writes, "failed park write"), (batches, "batch failure")];
        let parts =
            parts.iter().filter(|(count, _)| *count > 0).map(|(count, noun)| plural(*count, noun)).join(" and ");
        let summary = format!("{parts} in {}: the consumer reads those batches again", age(self.window()));
        (writes + batches >= self.settings.park_write_failures).then(|| Finding::new(Rule::ParkWrites, "", summary))
    }

    /// Parks past the index's limit are not counted by the minute, so a recent one among them may be a surge.
    fn park_surge(&self, parks: &Summary) -> Option<Finding> {
        let count = u64::from(*parks.minutes.last()?);
        let is_uncounted = parks.unlisted > 0 && parks.per_minute().is_none();
        let summary = if is_uncounted && self.now.saturating_sub(parks.tally.last) < 60_000 {
            let unlisted = plural(parks.unlisted, "park");
            format!("{} is still parking, with {unlisted} past the index's limit", parks.pipeline)
        } else if count >= self.settings.parks_per_minute {
            format!("{} parked {} in the last minute", parks.pipeline, plural(count, "record"))
        } else {
            return None;
        };
        Some(Finding::new(Rule::ParkSurge, &parks.pipeline, summary))
    }

    fn new_reasons(&self, parks: &Summary) -> Vec<Finding> {
        let is_new = |row: &&ReasonSummary| self.now.saturating_sub(row.tally.first).saturating_abs() <= self.window();
        let finding = |row: &ReasonSummary| {
            let summary = format!("{}, {}: {}", parks.pipeline, plural(row.tally.count, "park"), row.reason);
            Finding {
                pipeline: Some(parks.pipeline.clone()),
                subject_id: Some(row.id),
                ..Finding::new(Rule::NewReason, &*row.reason, summary)
            }
        };
        parks.reasons.iter().filter(is_new).map(finding).collect()
    }

    fn parks_expiring(&self, parks: &Summary) -> Option<Finding> {
        let first = match parks.expires()?.saturating_sub(self.now) {
            ..=0 => "at any moment".into(),
            left if left <= millis(self.settings.expiring_within) => format!("in {}", age(left)),
            _ => return None,
        };
        let count = parks.expiring.count;
        let which = match parks.expiring.unsettled() {
            _ if count == 0 => "parks past the index's limit".into(),
            Some(unsettled) if unsettled.waiting == count => plural(count, "waiting park"),
            Some(unsettled) => format!("{} ({unsettled})", plural(count, "park")),
            None => plural(count, "park"),
        };
        let at_least = if count > 0 && parks.unlisted > 0 { "at least " } else { "" };
        let summary = format!("retention will soon delete {at_least}{which} of {}, the first {first}", parks.pipeline);
        let summary = summary + if at_least.is_empty() { "" } else { "; parks past the index's limit may go too" };
        (count > 0 || parks.unlisted > 0).then(|| Finding::new(Rule::ParksExpiring, &parks.pipeline, summary))
    }

    /// `heard` is when the source last answered, or else when the watch began.
    fn stale(&self, name: &str, heard: Millis, why: Option<&str>) -> Option<Finding> {
        let silence = self.now - heard;
        let summary = format!("{name} has not answered for {}: {}", age(silence), why.unwrap_or("still connecting"));
        (silence >= millis(self.settings.stale_after)).then(|| Finding::new(Rule::StaleSource, name, summary))
    }

    /// Some pods are down while others answer.
    fn stale_pods(&self, fleet: &FleetReport) -> Option<Finding> {
        let pod = fleet.pods_in(PodState::Down).min_by_key(|pod| pod.scraped_at).filter(|_| !fleet.is_stale())?;
        let finding =
            self.stale(&pod.name, pod.down_since.unwrap_or(self.launch).max(self.launch), pod.error.as_deref())?;
        let summary = format!("{} of {} pods are down; {}", fleet.count(PodState::Down), fleet.size(), finding.summary);
        Some(Finding::new(Rule::StaleSource, PODS, summary))
    }
}

fn regression(rollout: &Rollout) -> Option<Finding> {
    let mut worse = rollout.deploy?.worse();
    let first = worse.next()?.sentence();
    let more = Some(worse.count()).filter(|more| *more > 0).map(|more| format!("; and {more} more"));
    Some(Finding::new(
        Rule::Regression,
        rollout.name(),
        format!("since the deploy, {first}{}", more.unwrap_or_default()),
    ))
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
        unsent => format!(", {} of {} not sent", count(unsent), count(run.planned)),
    };
    let summary = format!("{} is {}{unsent}: {why}", run.id, run.state.label());
    Some(Finding::new(Rule::RunStopped, &run.id, summary))
}

#[cfg(test)]
pub(crate) mod tests;
