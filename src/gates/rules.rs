//! The gates on rollouts, on a deploy, on new parks and on lag.

use std::cmp::Reverse;

use super::report::{Gate, Ruling};
use crate::consumers::Consumer;
use crate::parks::NewParks;
use crate::record::text::{age, or_unknown, share};
use crate::rollout::deploy::ChangeResult;
use crate::rollout::pod::PodState;
use crate::rollout::share::{Split, round_up};
use crate::rollout::verdict::Answer;
use crate::rollout::{Rollout, RolloutForm};
use crate::runtime::prelude::*;

const MOST_GROUPS_NAMED: usize = 5;

/// What one source saw of the window's messages.
struct SourceCounts {
    source: &'static str,
    split: Split,
    /// Why that may not be all of them.
    gap: Option<String>,
    /// How far the share can be off, if that is known.
    margin: Option<f64>,
}

impl SourceCounts {
    fn of_counter(rollout: &Rollout) -> Option<Self> {
        let fleet = rollout.metrics?;
        let old = Some(fleet.count(PodState::OldCode)).filter(|&old| old > 0);
        let old = old.map(|old| format!("{} {}", plural(old as u64, "pod"), rollout.form.without_series()));
        let gap = fleet.problems.first().or(fleet.doubt.as_ref()).cloned().or(fleet.trouble()).or(old);
        let late = fleet.last_baseline.filter(|&at| at > rollout.start());
        let gap = gap.or(late.map(|at| format!("a pod was first read {} ago", age(rollout.now - at))));
        let split = Split::from(&fleet.recent(rollout.now, rollout.window));
        Some(Self { source: "by the counter", split, margin: gap.is_none().then_some(0.0), gap })
    }

    fn of_topic(rollout: &Rollout) -> Option<Self> {
        let topic = rollout.topic?;
        let covered = topic.coverage.since(rollout.start());
        let undecoded =
            (topic.caveats.last_unjudged >= Some(rollout.start())).then(|| "some could not be decoded".into());
        let unread = topic.gap(rollout.topic_error, rollout.start(), rollout.now);
        let (gap, margin) = match topic.caveats.problems.first().cloned().or(unread).or(undecoded) {
            Some(gap) => (Some(gap), None),
            None if covered.fraction >= 1.0 => (None, Some(0.0)),
            None => {
                let gap = format!("from a {} sample, ±{}", share(covered.fraction), or_unknown(covered.margin, share));
                (Some(gap), covered.margin.map(|margin| margin.max(f64::EPSILON)))
            }
        };
        Some(Self { source: "on the topic", split: topic.recent(rollout.window), gap, margin })
    }

    fn describe(&self, figure: String) -> String {
        let gap = self.gap.as_ref().map(|gap| format!(" ({gap})")).unwrap_or_default();
        format!("{figure} of {} {}{gap}", plural(self.split.total().round() as u64, "message"), self.source)
    }
}

/// Goes by the counter if there is one, since that is never sampled.
pub fn min_share(rollout: &Rollout, least: f64) -> Gate {
    let limit = Some(least);
    let Some(seen) = SourceCounts::of_counter(rollout).or_else(|| SourceCounts::of_topic(rollout)) else {
        return Gate { limit, ..Gate::topic_unread("min-share") };
    };
    let value = seen.split.share();
    // Spreading an increase over time can cost its share the last digit.
    let least = if least < 1.0 { least - 1e-12 } else { least };
    let ruling = |(share, margin)| Ruling::of(share + margin < least, share - margin >= least);
    let result = value.zip(seen.margin).map_or(Ruling::NoData, ruling);
    Gate { value, limit, ..Gate::new("min-share", result, None, seen.describe(or_unknown(value, share))) }
}

pub fn no_mismatch(rollout: &Rollout) -> Gate {
    let sources = Vec::from_iter(SourceCounts::of_counter(rollout).into_iter().chain(SourceCounts::of_topic(rollout)));
    if sources.is_empty() {
        return Gate::topic_unread("no-mismatch");
    }
    let found =
        |seen: &SourceCounts| (seen.split.total() + seen.split.mismatch > 0.0).then(|| round_up(seen.split.mismatch));
    let most = sources.iter().filter_map(found).max();
    let saw_all = sources.iter().any(|seen| seen.gap.is_none() && seen.split.total() > 0.0);
    let figures = sources.iter().map(|seen| seen.describe(or_unknown(found(seen), count)));
    Gate::new("no-mismatch", Ruling::of(most > Some(0), saw_all), most, Vec::from_iter(figures).join("; "))
}

/// `unexamined` says which topics discovery could not look at.
pub fn max_new_parks(topics: &[Arc<NewParks>], unexamined: Option<&str>, start: Millis, most: u64) -> Gate {
    let seen: u64 = topics.iter().map(|parks| parks.after(start)).sum();
    let gap = topics.iter().find_map(|parks| parks.gap(start)).or(unexamined.map(String::from));
    let saw_all = !topics.is_empty() && gap.is_none();
    let figure = gap.map_or(plural(seen, "new park"), |gap| format!("at least {}: {gap}", count(seen)));
    let gate = Gate::new("max-new-parks", Ruling::of(seen > most, saw_all), saw_all.then_some(seen), figure);
    Gate { limit: Some(most as f64), ..gate }
}

/// `unlisted` says why groups may be missing. A group that has neither a commit nor a partition has no lag to judge.
pub fn max_lag(consumers: &[Arc<Consumer>], unlisted: Option<&str>, most: u64) -> Gate {
    let reads_nothing = |it: &Consumer| it.is_discovered && it.topic.is_none() && it.error.is_none();
    let mut consumers = Vec::from_iter(consumers.iter().filter(|it| !reads_nothing(it)));
    let is_known = |it: &Consumer| it.error.is_none() && it.lag.lag.is_some();
    let lag = |it: &Consumer| it.error.is_none().then(|| it.lag.known_lag());
    let saw_all = !consumers.is_empty() && unlisted.is_none() && consumers.iter().all(|it| is_known(it));
    let worst = consumers.iter().filter_map(|it| lag(it)).max();
    // Of a whole cluster's groups, those that decide the result are named.
    consumers.sort_by_key(|it| it.is_discovered.then(|| Reverse((lag(it) > Some(most), !is_known(it), lag(it)))));
    let named = consumers.len().min(consumers.iter().filter(|it| !it.is_discovered).count() + MOST_GROUPS_NAMED);
    let figures = consumers[..named].iter().map(|consumer| match consumer.error {
        Some(_) => format!("{} cannot be read", consumer.group),
        None => format!("{} on {}, {}", consumer.lag.lag_text(), consumer.group, consumer.outlook()),
    });
    let more = (named < consumers.len()).then(|| format!("and {} more", count((consumers.len() - named) as u64)));
    let missing = unlisted.map(|_| "groups may be missing").or(consumers.is_empty().then_some("no group has commits"));
    let figure = figures.chain(more).chain(missing.map(String::from)).join("; ");
    let gate = Gate::new("max-lag", Ruling::of(worst > Some(most), saw_all), worst.filter(|_| saw_all), figure);
    Gate { limit: Some(most as f64), ..gate }
}

pub fn fallback_can_go(rollout: &Rollout) -> Gate {
    let verdict = rollout.verdict();
    let decisive = verdict.evidence.iter().filter(|evidence| evidence.points_to == verdict.answer);
    let reasons = Vec::from_iter(decisive.map(|evidence| evidence.text.as_str())).join("; ");
    let result = Ruling::of(verdict.answer == Answer::StillNeeded, verdict.answer == Answer::CanGo);
    let gate = if rollout.form == RolloutForm::TeamId { "fallback-can-go" } else { "all-moved" };
    Gate::new(gate, result, None, format!("{}: {reasons}", verdict.text))
}

pub fn no_regression(rollout: &Rollout) -> Gate {
    let deploy = rollout.deploy.cloned().unwrap_or_default();
    let (result, signals) = match deploy.result() {
        ChangeResult::Worse => (Ruling::Fail, deploy.worse().collect_vec()),
        ChangeResult::TooLittleData => (Ruling::NoData, deploy.awaited().collect_vec()),
        ChangeResult::Better | ChangeResult::NoChange => (Ruling::Pass, Vec::new()),
    };
    let more = if signals.len() > 1 { format!(", and {} more", signals.len() - 1) } else { String::new() };
    let figure = match (signals.first(), &deploy.gap) {
        (Some(first), _) if result == Ruling::Fail || deploy.gap.is_none() => {
            format!("{}: {}{more}", first.result, first.sentence())
        }
        (_, Some(gap)) => format!("{}: {gap}", deploy.headline()),
        _ => deploy.headline(),
    };
    let worse = deploy.deploy.as_ref().map(|_| deploy.worse().count() as u64);
    Gate { deploy: Some(deploy), ..Gate::new("no-regression", result, worse, figure) }
}
