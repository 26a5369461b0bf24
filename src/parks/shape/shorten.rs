//! Keeps a shape within a bound.

use super::{Shape, ShapeOrigin};

/// A shape of more bytes than this keeps only so many words of its start and of its end.
pub const LONGEST_SHAPE: usize = 1500;
const WORDS_AT_EACH_END: usize = 50;
/// Starts what stands for the rest.
pub const DIGEST: &str = " [… #";

/// The fault can be at either end of a long error. A digest of the middle keeps the faults there apart too.
pub fn shortened(shape: Shape) -> Shape {
    if shape.text.len() <= LONGEST_SHAPE {
        return shape;
    }
    // Spaces are counted and not bytes, so that the cut is at the same word however long the values before it are.
    let spaces = || shape.text.match_indices(' ').map(|(at, _)| at);
    let head = spaces().nth(WORDS_AT_EACH_END).unwrap_or(usize::MAX).min(LONGEST_SHAPE / 2);
    let tail = shape.text.rmatch_indices(' ').nth(WORDS_AT_EACH_END).map_or(0, |(at, _)| at);
    let [head, tail] =
        [head, tail.max(shape.text.len() - LONGEST_SHAPE / 2)].map(|at| shape.text.floor_char_boundary(at));
    let digest = xxhash_rust::xxh3::xxh3_64(&shape.text.as_bytes()[head..tail]) as u32;
    let mut short = Shape { words: shape.words, origin: ShapeOrigin::Rewritten, ..Shape::default() };
    for (part, then) in [(0..head, format!("{DIGEST}{digest:08x}]")), (tail..shape.text.len(), String::new())] {
        let mut at = part.start;
        for slot in shape.slots.iter().filter(|slot| part.start <= slot.range().start && slot.range().end <= part.end) {
            short.text.push_str(&shape.text[at..slot.range().start]);
            short.push_slot(&shape.text[slot.range()], slot.kind);
            at = slot.range().end;
        }
        short.text.extend([&shape.text[at..part.end], &then]);
    }
    short
}
