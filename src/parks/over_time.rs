//! A pipeline's parks by cause, in equal steps up to a moment and all together after it.

use super::index::PipelineIndex;
use crate::runtime::prelude::*;

/// The live end of a topic that is parking is always a few offsets ahead of its reader.
const CAUGHT_UP: u64 = 20;

#[derive(Clone, Debug)]
pub struct CauseOverTime {
    pub name: Arc<str>,
    /// The oldest step first.
    pub before: Vec<u32>,
    pub after: u32,
    /// When its first park failed. `None` unless all of the topic is listed.
    pub first: Option<Millis>,
}

impl PipelineIndex {
    /// The causes that have a park in the `steps` before `moment`, or after it. The error says why some may be missing.
    pub fn around(&self, moment: Millis, step: Millis, steps: usize) -> Result<Vec<CauseOverTime>, String> {
        let from = moment - step * steps as Millis;
        if let Some(error) = &self.error {
            return Err(error.to_string());
        }
        if self.progress().is_none() || self.listed_since() > from || self.unread() > self.older_unread() + CAUGHT_UP {
            return Err("its dead letters have not all been read".into());
        }
        let (causes, is_whole) = (self.causes(), self.older_unread() + self.unlisted() == 0);
        let mut counts = HashMap::new();
        let mut firsts = vec![Millis::MAX; causes.list.len()];
        for entry in self.entries() {
            let place = causes.place(entry.shape);
            firsts[place] = firsts[place].min(entry.failed_at);
            if entry.failed_at >= from {
                let counts = counts.entry(place).or_insert_with(|| vec![0; steps + 1]);
                counts[(((entry.failed_at - from) / step) as usize).min(steps)] += 1;
            }
        }
        let cause = |(place, mut before): (usize, Vec<u32>)| {
            let (name, after) = (causes.list[place].name.clone(), before.pop().unwrap_or_default());
            CauseOverTime { name, before, after, first: is_whole.then_some(firsts[place]) }
        };
        Ok(counts.into_iter().map(cause).collect())
    }
}
