//! A set of workflow definitions, with the cycles in it. It also gives live loops their names and links.

use url::Url;

use super::cycles::{CycleFinder, FoundCycle};
use super::templates::TemplateCycles;
use super::{Certainty, Cycle, Explanation, LoopStep, Workflow};
use crate::runtime::prelude::*;
use crate::vendors::posthog::flows::{Flow, Status, UnreadableFlow};

#[derive(Debug, Default)]
pub struct Definitions {
    pub cycles: Vec<Cycle>,
    pub unreadable: Vec<UnreadableFlow>,
    /// Workflows that were read, whatever their status.
    pub workflows: usize,
    pub(super) template_cycles: Arc<TemplateCycles>,
    teams: BTreeMap<Option<u32>, HashMap<String, KnownFlow>>,
    site: Option<Url>,
}

#[derive(Debug)]
struct KnownFlow {
    flow: Flow,
    cycle: Option<usize>,
}

impl Definitions {
    /// No definitions, but links that lead to `site`.
    pub fn empty(site: Option<Url>) -> Self {
        Self { site, ..Self::default() }
    }

    /// Finds the cycles of each team. With `drafts`, a draft counts as if it were switched on.
    pub fn analyse(flows: Vec<Flow>, unreadable: Vec<UnreadableFlow>, drafts: bool, site: Option<Url>) -> Self {
        let mut all = Self { unreadable, ..Self::empty(site) };
        // A reply is about one project, so rows without a team belong to the team of the others.
        let only_team = flows.iter().filter_map(|flow| flow.team).all_equal_value().ok();
        for flow in flows {
            let team = all.teams.entry(flow.team.or(only_team)).or_default();
            team.insert(flow.id.clone(), KnownFlow { flow, cycle: None });
        }
        all.workflows = all.teams.values().map(HashMap::len).sum();
        let (mut found, mut finder, mut templates) =
            (Vec::new(), CycleFinder::among(all.workflows), TemplateCycles::default());
        for (&team, known) in &all.teams {
            let runs = |flow: &&Flow| flow.status == Status::Active || (drafts && flow.status == Status::Draft);
            let running = known.values().map(|it| &it.flow).filter(runs).sorted_by_key(|flow| &flow.id).collect_vec();
            let cycles = finder.find(&running);
            templates.add(team, cycles.iter().map(|cycle| &cycle.members[..]));
            found.extend(cycles.into_iter().map(|found| all.cycle(team, found)));
        }
        found.sort_by(|a, b| (a.certainty, a.team, &a.workflows).cmp(&(b.certainty, b.team, &b.workflows)));
        for (index, cycle) in found.iter().enumerate() {
            for id in &cycle.workflows {
                if let Some(known) = all.teams.get_mut(&cycle.team).and_then(|team| team.get_mut(id)) {
                    known.cycle = Some(index);
                }
            }
        }
        Self { cycles: found, template_cycles: Arc::new(templates), ..all }
    }

    fn cycle(&self, team: Option<u32>, found: FoundCycle) -> Cycle {
        let drafts = found.members.iter().filter(|flow| flow.status == Status::Draft);
        Cycle {
            team,
            workflows: found.members.iter().map(|flow| flow.id.clone()).collect(),
            certainty: if found.example.is_some() { Certainty::Likely } else { Certainty::Possible },
            example: found.example,
            drafts: drafts.map(|flow| flow.id.clone()).collect(),
            explanation: self.explain(team, found.steps, found.switch_off.into(), found.breaks_it),
        }
    }

    pub fn explain(&self, team: Option<u32>, steps: Vec<LoopStep>, off: Workflow, breaks_it: bool) -> Explanation {
        let encoded = url::form_urlencoded::byte_serialize(off.id.as_bytes());
        let id = encoded.collect::<String>().replace('+', "%20");
        let site = self.site.as_ref().map_or("", |site| site.as_str().trim_end_matches('/'));
        let project = team.map(|team| format!("/project/{team}")).unwrap_or_default();
        Explanation { steps, switch_off: off, breaks_it, link: format!("{site}{project}/workflows/{id}/workflow") }
    }

    fn known(&self, team: u32, id: &str) -> Option<&KnownFlow> {
        [Some(team), None].iter().find_map(|team| self.teams.get(team)?.get(id))
    }

    pub(super) fn flow(&self, team: u32, id: &str) -> Option<&Flow> {
        Some(&self.known(team, id)?.flow)
    }

    /// The index in `cycles` of the cycle that a workflow is on.
    pub(super) fn cycle_of(&self, team: u32, id: &str) -> Option<usize> {
        self.known(team, id)?.cycle
    }

    pub(super) fn workflow(&self, team: u32, id: &str) -> Workflow {
        self.flow(team, id).map_or_else(|| Workflow { id: id.to_owned(), name: None }, Workflow::from)
    }
}

impl From<&Flow> for Workflow {
    fn from(flow: &Flow) -> Self {
        Self { id: flow.id.clone(), name: flow.name.clone() }
    }
}
