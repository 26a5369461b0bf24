//! All that is known of the rollout at one moment. The verdict, the alerts and the gates are functions of it.

use super::busy_topic::BusyTopicReport;
use super::fleet::FleetReport;
use super::wire::WireReport;
use crate::consumers::Consumer;
use crate::record::Millis;

#[derive(Clone, Copy, Default)]
pub struct Rollout<'a> {
    /// The consumer's pods. `None` without a source of metrics.
    pub metrics: Option<&'a FleetReport>,
    /// `None` until the topic has answered.
    pub topic: Option<&'a BusyTopicReport>,
    pub topic_error: Option<&'a str>,
    pub consumer: Option<&'a Consumer>,
    pub now: Millis,
    /// The time up to `now` that is judged.
    pub window: Millis,
    /// The part of the group's advance that the counters may leave unexplained.
    pub tolerance: Option<f64>,
}

impl<'a> Rollout<'a> {
    /// Judges the past that was read, or else the time since a command began to watch.
    pub fn over_what_was_read(self, watched_since: Option<Millis>) -> Self {
        let past = self.topic.filter(|topic| !topic.is_live);
        let since = past.map(|topic| topic.since.min(topic.wire.last_body.unwrap_or(Millis::MAX)));
        Self { window: since.or(watched_since).map_or(self.window, |since| self.now.saturating_sub(since)), ..self }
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
}
