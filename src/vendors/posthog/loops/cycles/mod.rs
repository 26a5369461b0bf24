//! Finds the cycles among one team's workflows that can keep themselves running.
//!
//! Adding a tag that is already there emits nothing, so a cycle goes on only while each change on it is undone.
//! That finds every cycle that can go on, and some that cannot. So each is then run, to see whether it does.

mod graph;
mod growth;
mod scope;
mod search;

use petgraph::algo::toposort;
use petgraph::graph::DiGraph;

use self::graph::{Graph, Node};
use self::scope::Triggers;
use self::search::{Repetition, SharedSteps};
use super::{Basis, ExampleRun, LoopStep};
use crate::runtime::prelude::*;
use crate::vendors::posthog::flows::Flow;

/// How many workflows of a strongly connected set are tried as the one to switch off. Each try walks the whole set.
const CANDIDATES: usize = 8;

pub struct FoundCycle<'a> {
    pub members: Vec<&'a Flow>,
    pub example: Option<ExampleRun>,
    pub steps: Vec<LoopStep>,
    pub switch_off: &'a Flow,
    pub breaks_it: bool,
}

/// Finds cycles team by team. All teams share one limit on the search for runs that repeat.
pub struct CycleFinder(SharedSteps);

impl CycleFinder {
    pub fn among(workflows: usize) -> Self {
        Self(SharedSteps::among(workflows))
    }

    /// `flows` are one team's running workflows, sorted by id.
    pub fn find<'a>(&mut self, flows: &'a [&'a Flow]) -> Vec<FoundCycle<'a>> {
        let (graph, triggers) = (Graph::new(flows), Triggers::new(flows));
        let sustained = graph.cycles(&graph.undone_downstream());
        let mut found = Vec::new();
        for part in &sustained {
            let is_known = |flow: &Flow| flow.actions.is_some() && flow.hears.iter().any(|heard| heard.sure);
            let known = part.iter().filter(|&&node| graph.flow(node).is_some_and(is_known));
            let known = known.map(|node| node.index()).sorted().collect_vec();
            let repetition = if known.is_empty() { None } else { search::find(&triggers, &known, &mut self.0) };
            found.extend(explain(&graph, &[part], repetition));
        }
        found.extend(keeping_each_other_going(&graph, &sustained));
        found
    }
}

/// Cycles that undo each other's changes without reaching each other. Each needs a start of its own.
fn keeping_each_other_going<'a>(graph: &Graph<'a>, sustained: &[Vec<Node>]) -> Vec<FoundCycle<'a>> {
    let reported = sustained.iter().flatten().copied().filter(|&node| graph.flow(node).is_some());
    let alive = graph.self_sustaining(reported);
    let (dependent, support) = (graph.cycles(&alive), graph.mutual_support(&alive));
    let supporting_each_other = dependent.iter().into_group_map_by(|part| support[part[0].index()]);
    let several = supporting_each_other.iter().sorted().filter(|(_, parts)| parts.len() > 1);
    several.filter_map(|(_, parts)| explain(graph, parts, None)).collect()
}

/// Explains the finding made of `parts`, by the cycle that was seen to repeat, or else by the shortest in each part.
fn explain<'a>(graph: &Graph<'a>, parts: &[&Vec<Node>], repetition: Option<Repetition>) -> Option<FoundCycle<'a>> {
    let members = parts.iter().copied().flatten().sorted();
    let routes = match &repetition {
        Some(Repetition { ring, .. }) => {
            vec![ring.iter().flat_map(|&(flow, change, tag)| [Node::new(flow), graph.node_of(change, tag)]).collect()]
        }
        None => parts.iter().filter_map(|part| shortest_cycle(graph, part)).sorted().collect_vec(),
    };
    let on_routes: Vec<_> = routes.iter().flatten().copied().filter(|&node| graph.flow(node).is_some()).collect();
    // Of two cycles that need each other, either will do. Of three, two may carry on.
    let breaker = on_routes.iter().take(CANDIDATES).find(|&&off| {
        parts.len() <= 2 && parts.iter().any(|part| part.contains(&off) && is_acyclic_without(graph, part, off))
    });
    Some(FoundCycle {
        members: members.filter_map(|&node| graph.flow(node)).collect(),
        example: repetition.map(|repetition| repetition.example),
        steps: routes.iter().flat_map(|route| steps(graph, route, &on_routes)).collect(),
        switch_off: graph.flow(*breaker.or(on_routes.first())?)?,
        breaks_it: breaker.is_some(),
    })
}

/// The workflows and changes, by turns, on a short way from a part's first workflow back to it.
fn shortest_cycle(graph: &Graph, part: &[Node]) -> Option<Vec<Node>> {
    let (start, inside) = (*part.iter().min()?, part.iter().collect::<HashSet<_>>());
    let (mut came_from, mut queue) = (HashMap::new(), VecDeque::from([start]));
    while !came_from.contains_key(&start) {
        let node = queue.pop_front()?;
        for next in graph.edges.neighbors(node).filter(|next| inside.contains(next)) {
            came_from.entry(next).or_insert_with(|| {
                queue.push_back(next);
                node
            });
        }
    }
    let back = std::iter::successors(came_from.get(&start), |&node| came_from.get(node).filter(|_| *node != start));
    let mut route: Vec<_> = back.copied().collect();
    route.retain(|&node| graph.flow(node).is_some() || graph.change(node).is_some());
    route.reverse();
    Some(route)
}

fn is_acyclic_without(graph: &Graph, part: &[Node], off: Node) -> bool {
    let index: HashMap<_, _> = part.iter().copied().filter(|&node| node != off).zip(0u32..).collect();
    let edges = index.iter().flat_map(|(&node, &from)| {
        let index = &index;
        graph.edges.neighbors(node).filter_map(move |next| Some((from, *index.get(&next)?)))
    });
    toposort(&DiGraph::<(), ()>::from_edges(edges), None).is_ok()
}

fn steps(graph: &Graph, route: &[Node], members: &[Node]) -> Vec<LoopStep> {
    let step = |at: usize| {
        let (change, tag) = graph.change(*route.get(at + 1)?)?;
        let undone_by = graph.undoing(route[at + 1]).and_then(|undoing| nearest_maker(graph, members, undoing));
        Some(LoopStep {
            from: graph.flow(route[at])?.into(),
            to: graph.flow(route[(at + 2) % route.len()])?.into(),
            change,
            tag: tag.map(str::to_owned),
            basis: Basis::Definitions,
            undone_by: undone_by.map(Into::into),
        })
    };
    (0..route.len()).step_by(2).filter_map(step).collect()
}

/// The first workflow that can make a change, among `members` or else downstream of them.
fn nearest_maker<'a>(graph: &Graph<'a>, members: &[Node], made: Node) -> Option<&'a Flow> {
    let (change, tag) = graph.change(made)?;
    let maker = |node: &Node| graph.flow(*node).filter(|flow| flow.can_make(change, tag));
    // The walk is slow in a long cycle, and a change's only maker must be the one that the cycle reaches.
    members.iter().take(CANDIDATES).find_map(maker).or_else(|| graph.only_maker(made)).or_else(|| {
        let mut seen: HashSet<_> = members.iter().copied().collect();
        let mut queue: VecDeque<_> = members.iter().copied().collect();
        std::iter::from_fn(|| {
            let node = queue.pop_front()?;
            queue.extend(graph.edges.neighbors(node).filter(|&next| seen.insert(next)));
            Some(node)
        })
        .find_map(|node| maker(&node))
    })
}
