//! The cycles that can go round on tags that a template makes up. They repeat no change, so only the definitions can
//! tell their laps from ordinary tagging.

use crate::runtime::prelude::*;
use crate::vendors::posthog::event::{Actor, Change, TagEvent};
use crate::vendors::posthog::flows::{Flow, Tags};

#[derive(Debug, Default)]
pub struct TemplateCycles(HashMap<Option<u32>, TeamTemplates>);

/// All such cycles of one team, taken together.
#[derive(Debug)]
struct TeamTemplates {
    members: HashMap<String, Flow>,
    /// The tags that trigger a member when they are added, and when they are removed.
    hears: [Tags; 2],
}

/// How to count the tags that one workflow makes up.
#[derive(Clone, Copy)]
pub struct TemplateLaps {
    pub tags_a_lap: usize,
    /// Events that are not about tags can trigger the workflow, and those are not counted.
    pub has_unseen_triggers: bool,
    /// The workflow's delay: the time from a tag to the one that it makes up because of it.
    pub wait: Millis,
}

/// What a tag event is to such a cycle.
pub enum TemplateRole {
    /// A member made up a tag that can trigger the cycle again.
    Lap(TemplateLaps),
    /// Something else triggered the cycle, which may be the only reason for the next made-up tag.
    OutsideTrigger,
}

impl TemplateCycles {
    /// `cycles` are the members of each of the team's cycles.
    pub fn add<'a>(&mut self, team: Option<u32>, cycles: impl Iterator<Item = &'a [&'a Flow]>) {
        let hears_any_tag = |flow: &&Flow| flow.hears.iter().any(|heard| heard.tags.contains(None));
        let open = cycles.filter(|all| all.iter().any(|flow| flow.templates > 0) && all.iter().any(hears_any_tag));
        let members: HashMap<_, _> = open.flatten().map(|&flow| (flow.id.clone(), flow.clone())).collect();
        let hears = [Change::Added, Change::Removed].map(|change| {
            let triggers = members.values().flat_map(|flow| &flow.hears);
            Tags::union(triggers.filter(|heard| heard.change == change).map(|heard| &heard.tags))
        });
        if !members.is_empty() {
            self.0.insert(team, TeamTemplates { members, hears });
        }
    }

    /// `is_first` says that this actor has not been seen to make this change to this account before.
    pub fn role(&self, event: &TagEvent, is_first: bool) -> Option<TemplateRole> {
        let team = self.0.get(&Some(event.team)).or_else(|| self.0.get(&None))?;
        let hears = |change: Change| team.hears[change as usize].contains(Some(&event.tag));
        let member = if let Actor::Workflow(id) = &event.actor { team.members.get(id) } else { None };
        if let Some(flow) = member {
            let is_literal = flow.makes.iter().any(|made| made.tags.named().contains(&event.tag));
            // A change that repeats is counted as such, and the removal of a made-up tag is a part of its lap.
            if !is_first || (event.change == Change::Removed && !is_literal) {
                return None;
            }
            if flow.templates > 0 && !is_literal {
                let laps = TemplateLaps {
                    tags_a_lap: flow.templates,
                    has_unseen_triggers: flow.hears_other_events,
                    wait: flow.wait_for_template,
                };
                return (hears(Change::Added) || hears(Change::Removed)).then_some(TemplateRole::Lap(laps));
            }
        }
        hears(event.change).then_some(TemplateRole::OutsideTrigger)
    }
}
