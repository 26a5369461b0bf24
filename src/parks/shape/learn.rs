//! Learns from a set of shapes which of their slots are data, and so which shapes are one cause.
//!
//! Shapes with the same frame start as one set. A set is split by the slots that take few values, until only slots with
//! many values are left, and those become wildcards. Two templates therefore always differ in a word that both spell
//! out, so no shape fits two. Nothing depends on the order of the shapes.

use std::collections::HashMap;

use foldhash::fast::FixedState;
use itertools::Itertools;

use super::{Shape, SlotKind};

/// A slot with this many values is data.
const MANY: usize = 8;
/// A value with this many parks is frequent. `learn` needs no higher count.
pub const FREQUENT: u8 = 5;
/// Fewer values are enough where no more than one is frequent, since more are then sure to come.
const MANY_RARE_WORDS: usize = 6;
const MANY_RARE_NAMES: usize = 3;
/// No program has this many messages that are alike but for some words, so those are data even with little around them.
const COUNTLESS: usize = 50;

/// One cause: its template, and the places of its shapes in the list that was given.
pub struct LearntCause {
    pub template: Shape,
    pub members: Vec<usize>,
    /// Whether each of its wildcards stands for so many values that no further parks could undo it.
    pub is_certain: bool,
}

/// How one slot varies within a set of shapes.
struct Variety {
    slot: usize,
    values: usize,
    is_data: bool,
    /// Whether most of its values are ordinary words, as those of a message are.
    is_prose: bool,
}

/// Takes each shape with the number of its parks.
pub fn learn(shapes: &[(&Shape, u8)]) -> Vec<LearntCause> {
    let frames = (0..shapes.len()).into_group_map_by(|at| (shapes[*at].0.frame(), shapes[*at].0.slots.len()));
    let mut sets: Vec<_> = frames.into_iter().map(|((_, slots), set)| (set, Vec::from_iter(0..slots))).collect();
    let mut causes = Vec::new();
    while let Some((members, slots)) = sets.pop() {
        let varieties = slots.iter().filter(|_| members.len() > 1).map(|slot| variety(shapes, &members, *slot));
        let varying: Vec<_> = varieties.filter(|variety| variety.values > 1).collect();
        let slots: Vec<_> = varying.iter().map(|variety| variety.slot).collect();
        let first = members.iter().map(|at| shapes[*at].0).max_by_key(|shape| (shape.origin, shape.words, &shape.text));
        let Some(first) = first else { continue };
        let telling = telling_slots(&varying, first);
        if telling.is_empty() {
            let is_certain = varying.iter().all(|variety| variety.values >= COUNTLESS);
            causes.push(LearntCause { template: first.with_wildcards(&slots), members, is_certain });
            continue;
        }
        let values = |at: &usize| telling.iter().map(|slot| shapes[*at].0.value(*slot)).collect::<Vec<_>>();
        sets.extend(members.into_iter().into_group_map_by(values).into_values().map(|set| (set, slots.clone())));
    }
    causes
}

fn variety(shapes: &[(&Shape, u8)], members: &[usize], slot: usize) -> Variety {
    let mut values: HashMap<&str, (u8, SlotKind), FixedState> = HashMap::default();
    let mut has_wildcard = false;
    for (shape, parks) in members.iter().map(|at| shapes[*at]) {
        let (value, own) = (shape.value(slot), shape.slots[slot]);
        let (count, kind) = values.entry(value).or_insert((0, own.kind));
        (*count, *kind) = (count.saturating_add(parks), own.kind.min(*kind));
        has_wildcard |= value == own.wildcard();
    }
    let is_prose = values.values().filter(|(_, kind)| *kind == SlotKind::Word).count() * 2 > values.len();
    let has_number = values.values().any(|(_, kind)| *kind == SlotKind::Number);
    // A few strays must not merge faults that are each frequent.
    let frequent = values.values().filter(|(parks, _)| *parks >= FREQUENT).count();
    let many = match (frequent <= 1 || has_number, is_prose) {
        (true, true) => MANY_RARE_WORDS,
        (true, false) => MANY_RARE_NAMES,
        (false, _) => MANY,
    };
    let values = if has_wildcard && values.len() > 1 { values.len().max(COUNTLESS) } else { values.len() };
    Variety { slot, values, is_data: values >= many, is_prose }
}

/// The slots that tell a set's faults apart. None do if it is one cause.
fn telling_slots(varying: &[Variety], shape: &Shape) -> Vec<usize> {
    let few: Vec<_> = varying.iter().filter(|variety| !variety.is_data).map(|variety| variety.slot).collect();
    if !few.is_empty() || varying.is_empty() {
        return few;
    }
    // Different messages of one length also vary in every word. What they lack is words in common around those.
    let prose: Vec<_> = varying.iter().filter(|variety| variety.is_prose).collect();
    let is_number = |slot: &usize| shape.slots[*slot].kind == SlotKind::Number;
    let numbers = (0..shape.slots.len()).filter(is_number).count();
    let varying_words = varying.iter().filter(|variety| !is_number(&variety.slot)).count();
    let shared_words = usize::from(shape.words).saturating_sub(numbers + varying_words);
    let are_neighbours = |(a, b): (&&Variety, &&Variety)| {
        &shape.text[shape.slots[a.slot].range().end..shape.slots[b.slot].range().start] == " "
    };
    let has_context = shared_words >= 2 * prose.len() && !prose.iter().tuple_windows().any(are_neighbours);
    let is_countless = prose.iter().all(|variety| variety.values >= COUNTLESS) && shared_words + 1 >= prose.len();
    let fewest = prose.iter().min_by_key(|variety| variety.values).filter(|_| !has_context && !is_countless);
    fewest.map(|variety| variety.slot).into_iter().collect()
}
