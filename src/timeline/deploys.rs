//! The entries about deploys, from the start times of the pods that answer now.
//!
//! Pods that only this process has seen are left out, or two operators would get different timelines.

use super::entry::{Caveat, CaveatKind, EntrySubject, IncidentEntry, PodStart, PodStarts, TimelineKind};
use super::sentence::{Sentence, say, time_beside};
use crate::rollout::deploy::LONGEST_PAUSE;
use crate::rollout::fleet::FleetReport;
use crate::rollout::pod::{PodReport, PodState};
use crate::runtime::prelude::*;

/// A start that is further in the future than this is no time at all.
const CLOCK_SKEW: Millis = 60_000;

pub struct ServicePods<'a> {
    /// Its consumer group or pipeline, where the profile names one.
    pub service: Option<&'a str>,
    pub rollout: Option<&'a str>,
    pub fleet: &'a FleetReport,
}

impl ServicePods<'_> {
    fn of_service(&self, words: impl Into<String>) -> Sentence {
        say(words).quote_after(" of ", self.service.unwrap_or_default())
    }

    fn answering(&self) -> impl Iterator<Item = &PodReport> {
        self.fleet.pods.iter().filter(|pod| !matches!(pod.state, PodState::Down | PodState::Worker))
    }

    fn starts(&self, now: Millis) -> Vec<PodStart> {
        let start = |pod: &PodReport| {
            let started = pod.started_at.filter(|at| (0..=now + CLOCK_SKEW).contains(at))?;
            Some(PodStart { name: pod.name.clone(), started })
        };
        self.answering().filter_map(start).sorted_by_key(|pod| (pod.started, pod.name.clone())).collect()
    }

    pub(super) fn entries(&self, from: Millis, now: Millis) -> Vec<IncidentEntry> {
        let starts = self.starts(now);
        let waves = starts.chunk_by(|earlier, later| later.started - earlier.started <= LONGEST_PAUSE);
        waves.filter(|wave| wave.iter().any(|pod| pod.started >= from)).map(|wave| self.entry(wave)).collect()
    }

    fn entry(&self, wave: &[PodStart]) -> IncidentEntry {
        let (first, last, all) = (wave[0].started, wave[wave.len() - 1].started, self.fleet.size());
        let (pods, some) = (plural(all as u64, "pod"), count(wave.len() as u64));
        let started = format!(" started, the last at {}.", time_beside(last, first));
        let (kind, sentence) = match wave.len() {
            1 if all == 1 => (TimelineKind::Deploy, self.of_service("The only pod").say(" started.")),
            1 => {
                let pod = self.of_service(format!("1 of {pods}")).say(" started: ").quote(&wave[0].name);
                (TimelineKind::PodStarted, pod.say(". That can be a restart, an added pod or a canary."))
            }
            started_pods if started_pods == all => {
                (TimelineKind::Deploy, self.of_service(format!("All {pods}")).say(started))
            }
            _ => (TimelineKind::Deploy, self.of_service(format!("{some} of {pods}")).say(started)),
        };
        let [service, rollout] = [self.service, self.rollout].map(|name| name.map(String::from));
        let id = format!("pods {first} {}", wave[0].name);
        let subject = EntrySubject::Deploy(PodStarts { service, rollout, pods: wave.to_vec(), of_pods: all });
        IncidentEntry::new(id, first, kind, sentence, subject)
    }

    pub(super) fn caveats(&self, now: Millis) -> impl Iterator<Item = Caveat> {
        let missing = |words: &str| self.of_service("Deploys").say(format!(" {words}"));
        let unread = match self.fleet.trouble() {
            Some(why) if self.fleet.is_stale() => {
                Some(CaveatKind::Unreadable.saying(missing("cannot be told, since the metrics fail: ").quote(why)))
            }
            Some(why) => Some(CaveatKind::Partial.saying(missing("may be missing, since a pod fails: ").quote(why))),
            None if self.fleet.pods.is_empty() => {
                Some(CaveatKind::Partial.saying(missing("are missing, since no pod has been read.")))
            }
            None => None,
        };
        let undated = (self.answering().count() - self.starts(now).len()) as u64;
        let undated = (undated > 0).then(|| {
            let words = format!("may be missing: no start time comes from {} (", plural(undated, "pod"));
            CaveatKind::NoSource.saying(missing(&words).quote("process_start_time_seconds").say(")."))
        });
        unread.into_iter().chain(undated)
    }
}
