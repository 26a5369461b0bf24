//! Reduces an error to its shape: root cause first, without the parts that are always data.
//!
//! A shape depends on one park alone. Its other words are *slots*, and `learn` decides from all of a pipeline's shapes
//! which of those are data too.

mod chain;
mod enclosed;
mod learn;
mod numbers;
mod outline;
mod rules;
mod scan;
mod shaper;
mod shorten;
#[cfg(test)]
mod tests;
mod tokens;
mod words;

use std::ops::Range;

pub use learn::{FREQUENT, learn};
pub use rules::CauseRules;
pub use shaper::{ParkReason, Shaper};

/// Stands for a word that was learnt to be data. Between quotes, `ELLIPSIS` does.
const ANY_WORD: &str = "<…>";
const ELLIPSIS: &str = "…";
/// Stands between a cause and the error that wraps it, and between two lines.
const WRAPPED_BY: &str = " ← ";
const NEXT_LINE: &str = " ¶ ";
/// Ends a group's name where that would otherwise be taken for an outline.
const NOT_AN_OUTLINE: &str = " …";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum SlotKind {
    Word,
    /// A number or an id, which reads `<*>`.
    Number,
    /// A path, a host, or another word with punctuation in it.
    Name,
    Quoted,
}

/// A part of a shape that may turn out to be data.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct ShapeSlot {
    start: u16,
    end: u16,
    kind: SlotKind,
}

impl ShapeSlot {
    fn range(self) -> Range<usize> {
        self.start.into()..self.end.into()
    }

    fn wildcard(self) -> &'static str {
        if self.kind == SlotKind::Quoted { ELLIPSIS } else { ANY_WORD }
    }
}

/// How a shape came from its error.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum ShapeOrigin {
    /// Only numbers and quoted values were taken out, so its outline says as much.
    #[default]
    Masked,
    /// Wrappers, statements or payloads were moved or left out.
    Rewritten,
    /// It has no words in some quotes or braces where another fault could, and the two would have one outline.
    Vague,
    /// It is a name and no more, as a rule of the profile gives.
    Named,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Shape {
    text: String,
    slots: Vec<ShapeSlot>,
    /// How many words its messages have, apart from the step and the names of exceptions.
    words: u16,
    origin: ShapeOrigin,
}

impl Shape {
    /// A shape with no part that can vary.
    pub fn fixed(text: &str) -> Self {
        Self { text: text.to_owned(), origin: ShapeOrigin::Named, ..Self::default() }
    }

    pub fn is_fixed(&self) -> bool {
        self.origin == ShapeOrigin::Named
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// About how much memory it takes.
    pub fn size(&self) -> usize {
        size_of::<Self>() + self.text.len() + size_of_val(&*self.slots)
    }

    fn value(&self, slot: usize) -> &str {
        &self.text[self.slots[slot].range()]
    }

    /// The text before each slot, and after the last.
    fn between_slots(&self) -> impl Iterator<Item = &str> {
        let starts = [0].into_iter().chain(self.slots.iter().map(|slot| slot.range().end));
        let ends = self.slots.iter().map(|slot| slot.range().start).chain([self.text.len()]);
        starts.zip(ends).map(|(start, end)| &self.text[start..end])
    }

    /// Equal for shapes that differ only in their slots. No others can be one cause.
    pub fn frame(&self) -> u64 {
        let add = |hash, text: &str| xxhash_rust::xxh3::xxh3_64_with_seed(text.as_bytes(), hash);
        self.between_slots().fold(u64::from(self.is_fixed()), add)
    }

    /// The same shape with wildcards in some slots, which are given in order.
    fn with_wildcards(&self, wild: &[usize]) -> Self {
        let mut template = Self { words: self.words, origin: self.origin, ..Self::default() };
        if wild.iter().any(|at| self.slots[*at].kind == SlotKind::Quoted) {
            template.mark(ShapeOrigin::Vague);
        }
        for (at, before) in self.between_slots().enumerate() {
            template.text.push_str(before);
            let Some(slot) = self.slots.get(at) else { break };
            template.push_slot(if wild.contains(&at) { slot.wildcard() } else { self.value(at) }, slot.kind);
        }
        template
    }

    fn mark(&mut self, origin: ShapeOrigin) {
        self.origin = self.origin.max(origin);
    }

    fn push_slot(&mut self, value: &str, kind: SlotKind) {
        let start = self.text.len();
        self.text.push_str(value);
        if let (Ok(start), Ok(end)) = (start.try_into(), self.text.len().try_into()) {
            self.slots.push(ShapeSlot { start, end, kind });
        }
    }

    fn append(&mut self, other: &Self) {
        for (at, before) in other.between_slots().enumerate() {
            self.text.push_str(before);
            other.slots.get(at).into_iter().for_each(|slot| self.push_slot(other.value(at), slot.kind));
        }
        self.words = self.words.saturating_add(other.words);
    }

    /// The same shape behind some text that is never data.
    fn after(mut self, lead: &str) -> Self {
        self.text.insert_str(0, lead);
        let moved = |at: u16| u16::try_from(usize::from(at) + lead.len()).ok();
        self.slots.retain_mut(|slot| {
            moved(slot.start).zip(moved(slot.end)).map(|(start, end)| (slot.start, slot.end) = (start, end)).is_some()
        });
        self
    }

    pub fn wildcards(&self) -> usize {
        (0..self.slots.len()).filter(|at| self.value(*at) == self.slots[*at].wildcard()).count()
    }

    /// Whether `template` is this shape's text, with wildcards in none, some or all of its slots.
    pub fn fits(&self, template: &str) -> bool {
        let mut rest = template;
        for (at, before) in self.between_slots().enumerate() {
            let Some(after) = rest.strip_prefix(before) else { return false };
            let Some(slot) = self.slots.get(at) else { return after.is_empty() };
            // The longer is tried first, since either can start with the other.
            let mut forms = [slot.wildcard(), self.value(at)];
            forms.sort_by_key(|form| std::cmp::Reverse(form.len()));
            let Some(after) = forms.iter().find_map(|form| after.strip_prefix(form)) else { return false };
            rest = after;
        }
        false
    }

    /// Whether `reason = name` selects a park of this shape. A name that could be an outline selects by outline alone,
    /// so that a filter which was saved with one selects no further parks.
    pub fn is_named(&self, name: &str) -> bool {
        if self.is_fixed() {
            return self.text == name;
        }
        name.strip_suffix(NOT_AN_OUTLINE).is_some_and(|template| self.fits(template))
            || (self.fits(name) && !could_be_outline(name))
    }

    /// The name of the group that has this template. `outline` is one that all its parks have, and no other park.
    pub fn name(&self, outline: Option<&str>) -> String {
        if self.is_fixed() || !could_be_outline(&self.text) {
            return self.text.clone();
        }
        let says_as_much = |outline: &&str| match self.origin {
            ShapeOrigin::Masked => *outline == self.text || outline.chars().count() <= outline::KEEP,
            ShapeOrigin::Vague => false,
            _ => *outline == self.text,
        };
        outline.filter(says_as_much).map_or_else(|| format!("{}{NOT_AN_OUTLINE}", self.text), str::to_owned)
    }
}

/// Whether `reason = name` can select a park by its shape, unless a rule of the profile gave that name.
pub fn is_name_of_template(name: &str) -> bool {
    name.ends_with(NOT_AN_OUTLINE) || !could_be_outline(name)
}

fn could_be_outline(name: &str) -> bool {
    ![ANY_WORD, WRAPPED_BY, NEXT_LINE].iter().any(|sign| name.contains(sign)) && outline::outline(name) == name
}
