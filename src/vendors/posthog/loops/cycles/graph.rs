//! One team's workflows as a graph: workflow → change that it can make → workflow that hears it.
//!
//! A template can make any tag, so direct edges would number workflows × tags. Changes are therefore the leaves of two
//! segment trees, one that fans out from makers and one that gathers toward hearers. "Any tag but these" is then a few
//! ranges, and a range is a few edges.

use std::ops::Range;

use petgraph::Direction::Incoming;
use petgraph::algo::kosaraju_scc;
use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::{EdgeRef, NodeFiltered};

use crate::runtime::prelude::*;
use crate::vendors::posthog::event::Change;
use crate::vendors::posthog::flows::{Changes, Flow, Tags};

pub type Node = NodeIndex;

pub struct Graph<'a> {
    pub edges: DiGraph<(), ()>,
    flows: &'a [&'a Flow],
    /// Every tag that a definition names, sorted. One more place, after them, stands for all other tags.
    tags: Vec<&'a str>,
}

impl<'a> Graph<'a> {
    pub fn new(flows: &'a [&'a Flow]) -> Self {
        let all = flows.iter().flat_map(|flow| flow.hears.iter().chain(&flow.makes));
        let tags = all.flat_map(|changes| changes.tags.named()).map(String::as_str).sorted().dedup().collect();
        let graph = Self { edges: DiGraph::new(), flows, tags };
        let mut edges = Vec::new();
        for place in 2..2 * graph.leaves() {
            edges.push((graph.fanning(place / 2), graph.fanning(place)));
            edges.push((graph.gathering(place), graph.gathering(place / 2)));
        }
        for (index, flow) in flows.iter().enumerate() {
            let node = Node::new(index);
            let places = |all: &'a [Changes]| all.iter().flat_map(|one| graph.places(one));
            edges.extend(places(&flow.makes).map(|place| (node, graph.fanning(place))));
            edges.extend(places(&flow.hears).map(|place| (graph.gathering(place), node)));
        }
        Self { edges: DiGraph::from_edges(edges), ..graph }
    }

    fn leaves(&self) -> usize {
        2 * (self.tags.len() + 1)
    }

    fn fanning(&self, place: usize) -> Node {
        Node::new(self.flows.len() + place)
    }

    fn gathering(&self, place: usize) -> Node {
        self.fanning(if place < self.leaves() { 2 * self.leaves() + place } else { place })
    }

    fn first_place(&self, change: Change) -> usize {
        self.leaves() + if change == Change::Added { 0 } else { self.leaves() / 2 }
    }

    pub fn node_of(&self, change: Change, tag: &str) -> Node {
        self.fanning(self.first_place(change) + self.tags.binary_search(&tag).unwrap_or(self.tags.len()))
    }

    /// The places in a tree that cover exactly these changes.
    fn places(&self, changes: &Changes) -> Vec<usize> {
        let width = self.leaves() / 2;
        let first = self.first_place(changes.change);
        let named = changes.tags.named().iter().filter_map(|tag| self.tags.binary_search(&tag.as_str()).ok());
        let named = named.map(|index| first + index);
        if let Tags::Only(_) = changes.tags {
            return named.collect();
        }
        let (mut places, mut start) = (Vec::new(), first);
        for end in named.chain([first + width]) {
            cover(start..end, &mut places);
            start = end + 1;
        }
        places
    }

    pub fn flow(&self, node: Node) -> Option<&'a Flow> {
        self.flows.get(node.index()).copied()
    }

    fn leaf(&self, node: Node) -> Option<usize> {
        node.index().checked_sub(self.flows.len() + self.leaves()).filter(|&leaf| leaf < self.leaves())
    }

    pub fn change(&self, node: Node) -> Option<(Change, Option<&'a str>)> {
        let (leaf, width) = (self.leaf(node)?, self.leaves() / 2);
        Some((if leaf < width { Change::Added } else { Change::Removed }, self.tags.get(leaf % width).copied()))
    }

    fn opposite(&self, node: Node) -> Option<Node> {
        Some(self.fanning(self.leaves() + (self.leaf(node)? + self.leaves() / 2) % self.leaves()))
    }

    /// The change that must happen before this one can happen again. A template can make up a new tag for every lap,
    /// so adding one of the other tags needs none.
    pub fn undoing(&self, node: Node) -> Option<Node> {
        self.opposite(node).filter(|_| self.change(node) != Some((Change::Added, None)))
    }

    pub fn only_maker(&self, change: Node) -> Option<&'a Flow> {
        let places = std::iter::successors(Some(self.leaves() + self.leaf(change)?), |place| Some(place / 2));
        let causes = |place| self.edges.neighbors_directed(self.fanning(place), Incoming);
        let mut makers = places.take_while(|&place| place > 0).flat_map(causes).filter_map(|node| self.flow(node));
        makers.next().filter(|first| makers.all(|other| other.id == first.id))
    }

    /// The sets of nodes that reach each other, where only nodes that are `alive` count.
    pub fn cycles(&self, alive: &[bool]) -> Vec<Vec<Node>> {
        let mut parts = kosaraju_scc(&NodeFiltered::from_fn(&self.edges, |node: Node| alive[node.index()]));
        parts.retain(|part| part.len() > 1);
        parts
    }

    /// For each node, false if it is a change on a cycle that never leads to its own undoing.
    pub fn undone_downstream(&self) -> Vec<bool> {
        let mut parts = kosaraju_scc(&self.edges);
        parts.reverse();
        let part_of = part_index(&parts, self.edges.node_count());
        let between = self.edges.edge_references().map(|edge| [edge.source(), edge.target()]);
        let between = between.map(|ends| ends.map(|node| part_of[node.index()]));
        let between = between.filter(|[from, to]| from != to).sorted().collect_vec();
        let cyclic: Vec<_> = (0..parts.len()).filter(|&part| parts[part].len() > 1).collect();
        let mut undone = vec![true; self.edges.node_count()];
        // One pass in topological order follows 128 cycles at once, a bit each.
        for batch in cyclic.chunks(128) {
            let mut reached_by = vec![0u128; parts.len()];
            for (bit, &part) in batch.iter().enumerate() {
                reached_by[part] = 1 << bit;
            }
            for &[from, to] in &between {
                reached_by[to] |= reached_by[from];
            }
            for (bit, &part) in batch.iter().enumerate() {
                for &node in &parts[part] {
                    let reached = |undoing: Node| reached_by[part_of[undoing.index()]] >> bit & 1 == 1;
                    undone[node.index()] = self.undoing(node).is_none_or(reached);
                }
            }
        }
        undone
    }

    /// The most that can go on for ever without the workflows in `off`: a node stays while something still leads to
    /// it, and a change while its undoing stays too.
    pub fn self_sustaining(&self, off: impl Iterator<Item = Node>) -> Vec<bool> {
        let nodes = self.edges.node_indices();
        let mut causes: Vec<_> = nodes.clone().map(|node| self.edges.edges_directed(node, Incoming).count()).collect();
        let mut dying: Vec<_> = nodes.filter(|node| causes[node.index()] == 0).chain(off).collect();
        let mut alive = vec![true; causes.len()];
        while let Some(node) = dying.pop() {
            if !std::mem::take(&mut alive[node.index()]) {
                continue;
            }
            dying.extend(self.opposite(node).filter(|&opposite| self.undoing(opposite).is_some()));
            for next in self.edges.neighbors(node) {
                causes[next.index()] -= 1;
                if causes[next.index()] == 0 {
                    dying.push(next);
                }
            }
        }
        alive
    }

    /// For each node, a number that it shares with the nodes that it both keeps going and is kept going by.
    pub fn mutual_support(&self, alive: &[bool]) -> Vec<usize> {
        let mut supports = self.edges.clone();
        supports.extend_with_edges(self.edges.node_indices().filter_map(|node| Some((self.undoing(node)?, node))));
        let parts = kosaraju_scc(&NodeFiltered::from_fn(&supports, |node: Node| alive[node.index()]));
        part_index(&parts, alive.len())
    }
}

fn cover(Range { mut start, mut end }: Range<usize>, places: &mut Vec<usize>) {
    while start < end {
        if start % 2 == 1 {
            places.push(start);
        }
        if end % 2 == 1 {
            places.push(end - 1);
        }
        (start, end) = (start.div_ceil(2), end / 2);
    }
}

/// For each node, the index of the part that holds it, or `usize::MAX`.
fn part_index(parts: &[Vec<Node>], nodes: usize) -> Vec<usize> {
    let mut index = vec![usize::MAX; nodes];
    for (part, nodes) in parts.iter().enumerate() {
        for node in nodes {
            index[node.index()] = part;
        }
    }
    index
}
