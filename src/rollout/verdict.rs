//! Whether the old form is gone, so that the code for it can be deleted.
//!
//! One old message is enough to show that it is not. For the team id, that it is takes the consumer's own counters,
//! from every pod: the topic never counts in favour.

use super::busy_topic::BusyTopicReport;
use super::deploy::DeployReport;
use super::fleet::FleetReport;
use super::pod::PodState;
use super::pod_set::PodsReport;
use super::reading::Counter;
use super::spec::{RolloutForm, RolloutSpec, TEAM_ID};
use super::wire::WireReport;
use crate::consumers::{CommittedRange, Consumer, LagState};
use crate::record::text::{age, clean, share};
use crate::runtime::prelude::*;

/// Counters this far above the commits belong to more than this group, and could hide an unseen pod.
const TOO_MANY: f64 = 1.5;
/// The default tolerance. A large fleet gets less, so that it stays well under one pod's part.
const MOST_UNEXPLAINED: f64 = 0.01;

/// All that is known of a rollout at one moment. The verdict, the alerts and the gates are functions of it.
#[derive(Clone, Copy, Default)]
pub struct Rollout<'a> {
    pub spec: Option<&'a RolloutSpec>,
    pub form: RolloutForm,
    /// The pods' counters of its two forms. `None` where it has none.
    pub metrics: Option<&'a FleetReport>,
    pub pods: Option<&'a PodsReport>,
    /// `None` until the topic has answered.
    pub topic: Option<&'a BusyTopicReport>,
    pub topic_error: Option<&'a str>,
    /// The group that the pods are known to be the members of.
    pub consumer: Option<&'a Consumer>,
    /// As `RolloutSpec::consumers` takes them.
    pub all_consumers: [&'a [Arc<Consumer>]; 2],
    /// `None` where the deploy is not watched.
    pub deploy: Option<&'a DeployReport>,
    pub now: Millis,
    /// The time up to `now` that is judged.
    pub window: Millis,
    /// The part of the group's advance that the counters may leave unexplained.
    pub tolerance: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Answer {
    CanGo,
    StillNeeded,
    CannotJudge,
}

impl Answer {
    pub fn sign(self) -> &'static str {
        match self {
            Self::CanGo => "✓",
            Self::StillNeeded => "✗",
            Self::CannotJudge => "?",
        }
    }

    pub fn text(self, form: RolloutForm) -> &'static str {
        match (self, form == RolloutForm::TeamId) {
            (Self::CanGo, true) => "the fallback can go",
            (Self::StillNeeded, true) => "the fallback is still needed",
            (Self::CannotJudge, true) => "the fallback cannot be judged",
            (Self::CanGo, false) => "everything has moved",
            (Self::StillNeeded, false) => "the old form is still in use",
            (Self::CannotJudge, false) => "cannot tell whether everything has moved",
        }
    }
}

/// One finding, and the answer that it points to.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Observation {
    pub points_to: Answer,
    pub text: String,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Verdict {
    pub answer: Answer,
    #[serde(skip)]
    pub text: &'static str,
    pub window_seconds: i64,
    /// What decided the answer comes first.
    pub evidence: Vec<Observation>,
}

impl Verdict {
    /// `over the last 15m`
    pub fn period(&self) -> String {
        format!("over the last {}", span(self.window_seconds * 1000))
    }
}

impl std::fmt::Display for Verdict {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} ({})", self.text, self.period())?;
        self.evidence.iter().try_for_each(|item| write!(f, "\n  {} {}", item.points_to.sign(), clean(&item.text)))
    }
}

/// A window's length in full, where `age` would round 90 seconds down to a minute.
pub fn span(window: Millis) -> String {
    humantime::format_duration(Duration::from_secs(window.max(0) as u64 / 1000)).to_string()
}

pub(super) fn needed(text: String) -> Observation {
    Observation { points_to: Answer::StillNeeded, text }
}

pub(super) fn unsure(text: impl Into<String>) -> Observation {
    Observation { points_to: Answer::CannotJudge, text: text.into() }
}

pub(super) fn can_go(text: String) -> Observation {
    Observation { points_to: Answer::CanGo, text }
}

impl<'a> Rollout<'a> {
    /// Judges the past that was read, or else the time since a command began to watch.
    pub fn over_what_was_read(self, watched_since: Option<Millis>) -> Self {
        let past = self.topic.filter(|topic| !topic.is_live);
        let since = past.map(|topic| topic.since.min(topic.wire.last_old.unwrap_or(Millis::MAX)));
        Self { window: since.or(watched_since).map_or(self.window, |since| self.now.saturating_sub(since)), ..self }
    }

    pub fn name(&self) -> &'a str {
        self.spec.map_or(TEAM_ID, |spec| &spec.name)
    }

    /// Its pods, whether or not they count its forms, and the form in whose words to show them.
    pub fn fleet(&self) -> Option<(&'a FleetReport, RolloutForm)> {
        self.metrics.map(|fleet| (fleet, self.form)).or(self.pods.map(|pods| (&*pods.team_id, RolloutForm::None)))
    }

    /// Where the window starts.
    pub fn start(&self) -> Millis {
        self.now - self.window
    }

    pub fn wire(&self) -> Option<&'a WireReport> {
        self.topic.map(|topic| &topic.wire)
    }

    /// The metrics, once any pod has been read.
    pub fn scraped(&self) -> Option<&'a FleetReport> {
        self.metrics.filter(|fleet| fleet.as_of.is_some())
    }

    pub fn verdict(&self) -> Verdict {
        let mut evidence = if self.form == RolloutForm::TeamId { self.team_id_evidence() } else { self.own_evidence() };
        let order = [Answer::StillNeeded, Answer::CannotJudge, Answer::CanGo];
        evidence.sort_by_key(|item| order.iter().position(|&answer| answer == item.points_to));
        let answer = evidence.first().map_or(Answer::CannotJudge, |first| first.points_to);
        Verdict { answer, text: answer.text(self.form), window_seconds: self.window / 1000, evidence }
    }

    fn team_id_evidence(&self) -> Vec<Observation> {
        let mut evidence = Vec::from_iter(self.body_on_topic());
        match self.metrics {
            Some(fleet) if fleet.as_of.is_some() => {
                evidence.extend(self.every_pod_reports(fleet));
                evidence.extend(self.old_counted(fleet));
                evidence.push(self.no_pod_is_unseen(fleet));
            }
            Some(_) => evidence.push(unsure("no pod's metrics have been read")),
            None => evidence.push(unsure("only the pods' metrics can clear it: set --metrics")),
        }
        evidence
    }

    fn body_on_topic(&self) -> Option<Observation> {
        let last = self.wire()?.last_old.filter(|&at| at >= self.start())?;
        Some(needed(format!("the topic had a record without a usable header {} ago", age(self.now - last))))
    }

    pub(super) fn every_pod_reports(&self, fleet: &FleetReport) -> Vec<Observation> {
        let mut gaps = Vec::from_iter(fleet.fault.as_ref().map(|fault| unsure(format!("pods may be unseen: {fault}"))));
        let states = [
            (PodState::Down, "down"),
            (PodState::OldCode, self.form.without_series()),
            (PodState::Idle, "yet to consume"),
        ];
        for (state, words) in states {
            if let Some(pod) = fleet.pods_in(state).next() {
                let pods = fleet.count(state);
                let more = if pods > 1 { ", …" } else { "" };
                gaps.push(unsure(format!("{} {words}: {}{more}", plural(pods as u64, "pod"), pod.name)));
            }
        }
        let size = fleet.size();
        if let Some(hosts) = self.consumer.and_then(|consumer| consumer.member_hosts).filter(|&hosts| hosts > size) {
            gaps.push(unsure(format!("a pod is unseen: the group runs on {hosts} hosts, and {size} are scraped")));
        }
        if gaps.is_empty() { vec![can_go(format!("every pod reports ({size} of {size})"))] } else { gaps }
    }

    pub(super) fn old_counted(&self, fleet: &FleetReport) -> Option<Observation> {
        let recent = fleet.recent(self.now, self.window);
        let watched_from = self.start().max(fleet.first_round.unwrap_or_default());
        let is_team_id = self.form == RolloutForm::TeamId;
        let [one, several] = if is_team_id { ["a body", "bodies"] } else { ["the old form", "old messages"] };
        Some(match fleet.last_old {
            Some(last) if last > self.start() => {
                let old = recent[Counter::Old].round().max(1.0) as u64;
                let did = match is_team_id {
                    true => format!("took {} from the body", plural(old, "team id")),
                    false => format!("counted {}", plural(old, "old message")),
                };
                needed(format!("pods {did}, last seen {} ago", age(self.now - last)))
            }
            _ if fleet.undated_old.is_some_and(|at| at > watched_from) => {
                unsure(format!("a pod turned up with {several} that it counted at an unknown time"))
            }
            _ if recent.consumed() == 0.0 => return None,
            last => {
                let new = plural(recent[Counter::New].round() as u64, "message");
                let earlier = last.map(|last| format!("; the last was {} ago", age(self.now - last)));
                can_go(format!("no pod counted {one} in {new}{}", earlier.unwrap_or_default()))
            }
        })
    }

    pub(super) fn too_short(&self, since: Millis) -> Observation {
        unsure(format!("watched for {} of the {} needed", age(self.now - since), span(self.window)))
    }

    /// A pod that is not scraped shows as commits that no counter accounts for.
    fn no_pod_is_unseen(&self, fleet: &FleetReport) -> Observation {
        let Some(consumer) = self.consumer else {
            return unsure("without the group's offsets a pod could be unseen: set --brokers");
        };
        let lag = &consumer.lag;
        let (None, Some(offsets_since), Some(as_of)) = (&consumer.error, lag.advance.since, fleet.as_of) else {
            return unsure(format!("the offsets of {} have not been read", consumer.group));
        };
        let since = offsets_since.max(fleet.first_round.unwrap_or(self.now));
        if matches!(lag.state, LagState::Stalled | LagState::NoCommits) {
            return unsure(format!("the group leaves records unread: {}", lag.outlook()));
        }
        if since > self.start() {
            return self.too_short(since);
        }
        let Some(range) = lag.advance.within(since.max(self.start()), as_of) else {
            return unsure("the consumer is idle, or has not committed twice in the window");
        };
        self.compare(fleet, range)
    }

    /// A commit's time is known only to within `slack`, which favours the counters. So the range must be long enough
    /// for a missing pod to outweigh that.
    fn compare(&self, fleet: &FleetReport, range: CommittedRange) -> Observation {
        let part = fleet.timeline.between(range.from, range.to).consumed() / range.offsets as f64;
        let accounted =
            format!("the counters account for {} of {} committed offsets", share(part), count(range.offsets));
        let one_pod = 1.0 / (fleet.size() + 1) as f64;
        let usual = MOST_UNEXPLAINED.min(one_pod / 4.0);
        let long_enough = range.slack as f64 * (1.0 - usual) / (one_pod - usual);
        if part < 1.0 - self.tolerance.unwrap_or(usual) {
            unsure(format!("a pod is unseen: {accounted}"))
        } else if ((range.to - range.from) as f64) < long_enough {
            let needed = span(long_enough as Millis + 1000);
            unsure(format!("one more pod could hide among {}: that takes {needed} of commits to tell", fleet.size()))
        } else if part > TOO_MANY {
            unsure(format!("the counters rose {part:.1} times as far as the commits: is another deployment included?"))
        } else {
            can_go(accounted)
        }
    }
}

#[cfg(test)]
mod tests;
