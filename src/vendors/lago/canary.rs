//! What a partial backfill's canary changed. Groups are events' data, so they are shown and never recorded.

use std::ops::ControlFlow::{Break, Continue};

use super::{LagoEvent, Processor, read_event};
use crate::replay::{Scope, SourceItem};
use crate::runtime::prelude::*;

const SHOWN: usize = 20;
/// How far into the expanded topic the old groups are looked for, and how far past the last that was found.
const SEARCHED: u32 = 200_000;
const SEARCHED_PAST_LAST: u32 = 1000;

#[derive(Default)]
struct GroupChange {
    transaction: String,
    before: BTreeSet<String>,
    after: BTreeSet<String>,
}

#[derive(Default)]
pub struct Canary(BTreeMap<Identity, GroupChange>);

impl Canary {
    /// Finds the groups that the events of these items have now.
    pub fn look_back(&mut self, processor: &Processor, items: &[SourceItem], job: &Job) -> Result<()> {
        let events = items.iter().filter_map(|item| read_event(item.load.as_ref().ok()?.1.value.as_ref()?));
        let events = events.take(SHOWN.saturating_sub(self.0.len())).collect_vec();
        let came_at = items.iter().filter_map(|item| item.came_at).min();
        let Some(first) = events.first() else { return Ok(()) };
        for event in &events {
            self.0.insert(event.identity, GroupChange { transaction: event.transaction.clone(), ..Default::default() });
        }
        job.stage("Looking up the canary's groups");
        if let Some(clickhouse) = processor.clickhouse()? {
            let scope = Scope { organization: first.tenant.clone(), ..Scope::default() };
            let transactions: Vec<_> = events.iter().map(|event| event.transaction.clone()).collect();
            for (event, groups) in processor.wait(clickhouse.grouped_by(&scope, &transactions))? {
                self.0.entry(event.identity()).and_modify(|change| change.before.extend([groups]));
            }
        }
        let Some(came_at) = came_at.filter(|_| !self.has_all()) else { return Ok(()) };
        let (spans, mut left) = (processor.cluster.spans_since(&processor.expanded, came_at - 60_000)?, SEARCHED);
        processor.read_while(&processor.expanded, &spans, job, |event, _| {
            let event = event.filter(|found| events.iter().any(|event| event.identity == found.identity));
            if let Some(event) = event {
                self.0.entry(event.identity).and_modify(|change| change.before.extend(event.grouped_by));
                left = if self.has_all() { SEARCHED_PAST_LAST } else { left };
            }
            left -= 1;
            if left == 0 { Break(()) } else { Continue(()) }
        })
    }

    fn has_all(&self) -> bool {
        self.0.values().all(|change| !change.before.is_empty())
    }

    /// Takes an expanded record that came after the canary was sent.
    pub fn see(&mut self, event: &LagoEvent) {
        self.0.entry(event.identity).and_modify(|change| change.after.extend(event.grouped_by.clone()));
    }

    pub fn report(&mut self) -> Option<String> {
        let groups = |groups: &BTreeSet<String>, otherwise: &str| match groups.is_empty() {
            true => otherwise.to_owned(),
            false => text::shorten(&groups.iter().join(" "), 300).into_owned(),
        };
        let line = |change: GroupChange| {
            let (before, after) = (groups(&change.before, "not found"), groups(&change.after, "no output"));
            format!("\n  {}", text::clean(&format!("{}: {before} -> {after}", change.transaction)))
        };
        let lines: BTreeSet<String> = std::mem::take(&mut self.0).into_values().map(line).collect();
        (!lines.is_empty()).then(|| format!("The canary's grouped_by, before and after:{}", String::from_iter(lines)))
    }
}
