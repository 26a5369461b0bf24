//! Looks at each event on PostHog's busy topic once, for its team ids and for changes to tags.

use super::event::{EventBody, is_ordinary_at_a_glance, team_header};
use super::loops::load::FlowsLoader;
use super::loops::{Detector, LoopSettings, TagActivity};
use crate::record::{Millis, Record};
use crate::rollout::busy_topic::Observer;
use crate::rollout::{BodyTeam, TeamHeader, TeamIds};

pub struct EventObserver {
    detector: Detector,
    flows: FlowsLoader,
    /// Any tag event may be the lap that raises an alert.
    saw_tag_event: bool,
}

impl EventObserver {
    pub fn new(settings: &LoopSettings, flows: &FlowsLoader) -> Self {
        Self { detector: Detector::new(settings.thresholds()), flows: flows.clone(), saw_tag_event: false }
    }
}

impl Observer for EventObserver {
    type Findings = TagActivity;

    fn observe<'a>(&mut self, record: &'a Record, weight: f64, now: Millis) -> TeamIds<'a> {
        let header = team_header(record);
        if let TeamHeader::Usable(team) = header
            && is_ordinary_at_a_glance(record.body(), team)
        {
            // A body that is no object counts as one that agrees does.
            return TeamIds { header, body: BodyTeam::Is(team), event: None };
        }
        let body = EventBody::skim(record.body());
        if let Some(tagging) = body.tagging() {
            self.saw_tag_event = true;
            self.detector.learn(&self.flows.definitions());
            self.detector.add(tagging, Some(record.timestamp), weight, now);
        }
        let teams = TeamIds { header, body: body.team(), event: None };
        if teams.agree() { teams } else { TeamIds { event: body.event(), ..teams } }
    }

    fn has_news(&self) -> bool {
        self.saw_tag_event
    }

    fn expire(&mut self, now: Millis) {
        self.detector.expire(now);
    }

    fn findings(&mut self, now: Millis) -> TagActivity {
        self.saw_tag_event = false;
        self.detector.report(&self.flows.definitions(), now)
    }
}
