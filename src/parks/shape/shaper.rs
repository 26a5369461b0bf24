//! Makes the reason of each park, and remembers those of recent errors, so that few parks need the work.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::hash::BuildHasher;
use std::sync::Arc;

use foldhash::fast::FixedState;
use parking_lot::Mutex;
use xxhash_rust::xxh3::{xxh3_64, xxh3_128_with_seed};

use super::numbers::{FILLER, with_filler};
use super::outline::outline;
use super::shorten::DIGEST;
use super::{CauseRules, Shape};

/// How many errors' reasons are remembered.
const REMEMBERED: usize = 2048;
/// Of a longer error, this many bytes of the start and of the end are read.
const READ_AT_EACH_END: usize = 1 << 20;

/// What one park says of its cause, whatever else is parked.
#[derive(Debug)]
pub struct ParkReason {
    pub outline: String,
    pub shape: Arc<Shape>,
    /// Whether it has a digit that may have come from `with_filler`.
    has_filler: bool,
    pub shape_hash: u128,
}

impl ParkReason {
    fn new(outline: String, shape: Shape) -> Self {
        let has_filler = [&outline, shape.text()].iter().any(|text| text.contains(FILLER) || text.contains(DIGEST));
        Self { outline, has_filler, shape_hash: shape.hash128(), shape: Arc::new(shape) }
    }

    pub fn fixed(text: &str) -> Self {
        Self::new(text.to_owned(), Shape::fixed(text))
    }

    /// The name of its group, if it were the only park.
    pub fn name(&self) -> String {
        self.shape.name(Some(&self.outline))
    }
}

impl Shape {
    pub fn hash128(&self) -> u128 {
        let seed = foldhash::quality::FixedState::default().hash_one((&self.slots, self.words, self.origin));
        xxh3_128_with_seed(self.text.as_bytes(), seed)
    }
}

#[derive(Debug, Default)]
pub struct Shaper {
    rules: CauseRules,
    recent: Mutex<RecentReasons>,
}

#[derive(Debug, Default)]
struct RecentReasons {
    kept: HashMap<u128, Arc<ParkReason>, FixedState>,
    /// Many errors never come again, and would only push the others out.
    seen_once: HashSet<u64, FixedState>,
}

impl RecentReasons {
    fn offer(&mut self, key: u128, reason: &Arc<ParkReason>) {
        if self.seen_once.len() >= REMEMBERED {
            self.seen_once.clear();
        }
        if self.kept.len() >= REMEMBERED {
            self.kept.clear();
        }
        if !self.seen_once.insert(key as u64) {
            self.kept.insert(key, reason.clone());
        }
    }
}

impl Shaper {
    pub fn new(rules: CauseRules) -> Self {
        Self { rules, recent: Mutex::default() }
    }

    /// `summary` is the part of the `whole` error that the outline is made of.
    pub fn reason(&self, step: &str, summary: &str, whole: &str) -> Arc<ParkReason> {
        let (summary, whole) = (&summary[..summary.floor_char_boundary(READ_AT_EACH_END)], both_ends(whole));
        // Most errors differ from an earlier one only in numbers and ids, which a reason leaves out anyway.
        if self.rules.is_empty() {
            let filled = with_filler(&whole);
            let summary = if summary == whole { Cow::from(&filled) } else { with_filler(summary).into() };
            let reason = self.remembered(step, &summary, &filled);
            if !reason.has_filler {
                return reason;
            }
        }
        self.remembered(step, summary, &whole)
    }

    fn remembered(&self, step: &str, summary: &str, whole: &str) -> Arc<ParkReason> {
        let seed = xxh3_64(step.as_bytes()) ^ xxh3_64(summary.as_bytes()).rotate_left(1);
        let key = xxh3_128_with_seed(whole.as_bytes(), seed);
        if let Some(known) = self.recent.lock().kept.get(&key) {
            return known.clone();
        }
        let (step, summary, error) = (outline(step), outline(summary), self.rules.shape(whole));
        let before = if error.is_fixed() { "".into() } else { lead(&step, error.text()) };
        let shape = error.after(&before);
        let reason = Arc::new(ParkReason::new([&*lead(&step, &summary), &summary].concat(), shape));
        self.recent.lock().offer(key, &reason);
        reason
    }
}

/// What goes before an error. One that is a code, such as `tenant_id_mismatch`, stands alone unless the step is one too.
fn lead<'a>(step: &'a str, error: &str) -> Cow<'a, str> {
    let is_code = |text: &str| text.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_') && text.contains('_');
    match (step.is_empty(), error.is_empty()) {
        (true, true) => "(no reason given)".into(),
        (false, true) => step.into(),
        (false, false) if is_code(step) || !is_code(error) => [step, ": "].concat().into(),
        _ => "".into(),
    }
}

fn both_ends(error: &str) -> Cow<'_, str> {
    if error.len() <= 2 * READ_AT_EACH_END {
        return error.into();
    }
    let [head, tail] = [READ_AT_EACH_END, error.len() - READ_AT_EACH_END].map(|at| error.floor_char_boundary(at));
    [&error[..head], &error[tail..]].concat().into()
}
