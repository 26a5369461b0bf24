//! The two gates of `parkwatch check` that are about workflows.

use super::LoopsReport;
use crate::gates::{Gate, Ruling};
use crate::record::text::{age, share};
use crate::rollout::busy_topic::BusyTopicReport;
use crate::rollout::verdict::span;
use crate::runtime::prelude::*;

impl LoopsReport<'_> {
    /// Silence is evidence only over a `window` of at least `needed`.
    pub fn no_loops_gate(&self, window: Millis, needed: Millis) -> Gate {
        let Some(topic) = self.topic else { return Gate::topic_unread("no-loops") };
        let ended = self.ended().iter().filter(|one| one.last_lap.as_millisecond() >= self.now - window);
        let (seen, gap) = (Vec::from_iter(self.live().iter().chain(ended)), self.gap(topic, window, needed));
        let value = (gap.is_none() || !seen.is_empty()).then_some(seen.len() as u64);
        let result = Ruling::of(!seen.is_empty(), gap.is_none());
        let found = seen.first().map(|one| {
            format!("{}: team {}, {}", plural(seen.len() as u64, "loop"), one.team, one.explanation.route())
        });
        let figure = found.or(gap).unwrap_or_else(|| format!("0 loops in {} (all read)", span(window)));
        Gate::new("no-loops", result, value, figure)
    }

    /// Why a loop could have gone unseen.
    fn gap(&self, topic: &BusyTopicReport, window: Millis, needed: Millis) -> Option<String> {
        let read = topic.coverage.since(self.now - window).fraction;
        let unreadable = self.activity.map_or(0, |activity| activity.unreadable_events);
        let gaps = [
            topic.gap(self.topic_error, self.now - window, self.now),
            (topic.recent(window).total() == 0.0).then(|| "no record was read".into()),
            (read < 1.0).then(|| format!("a loop can hide in a {} sample; raise --budget", share(read))),
            (unreadable > 0).then(|| format!("{} could not be read", plural(unreadable, "tag event"))),
            self.definitions_gap(self.now - window),
            (window < needed).then(|| format!("watched for {} of the {} needed", age(window), span(needed))),
        ];
        gaps.into_iter().flatten().next()
    }

    /// Only the definitions show a loop that makes up its tags, so those that were asked for must be there all along.
    fn definitions_gap(&self, since: Millis) -> Option<String> {
        let origin = self.flows.origin.as_ref()?;
        match self.flows.first_read_at {
            None => Some(format!("the workflows' definitions could not be read from {origin}")),
            Some(at) => (at > since).then(|| format!("the workflows' definitions came {} late", age(at - since))),
        }
    }

    pub fn no_cycles_gate(&self) -> Gate {
        let found = self.flows.definitions.as_ref().map(|all| {
            let first = all.cycles.first().map(|it| format!(": {} ({})", it.explanation.route(), it.certainty.word()));
            let (cycles, workflows) = (all.cycles.len() as u64, plural(all.workflows as u64, "workflow"));
            (cycles, format!("{} in {workflows}{}", plural(cycles, "cycle"), first.unwrap_or_default()))
        });
        let (cycles, figure) = found.unzip();
        let figure = figure.into_iter().chain(self.caveats()).join("; ");
        Gate::new("no-cycles", Ruling::of(cycles > Some(0), self.flows.is_whole()), cycles, figure)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::gates::Ruling::{Fail, NoData, Pass};
    use crate::gates::tests::{NOW, WINDOW, topic};
    use crate::vendors::posthog::loops::TagActivity;
    use crate::vendors::posthog::loops::load::Flows;
    use crate::vendors::posthog::loops::tests::{analyse, flow};

    #[test]
    fn no_loops_passes_only_on_a_whole_reading_that_is_long_enough() {
        let result = |topic: BusyTopicReport, unreadable_events, needed| {
            let (activity, flows) = (TagActivity { unreadable_events, ..TagActivity::default() }, &Flows::default());
            let loops =
                LoopsReport { topic: Some(&topic), topic_error: None, activity: Some(&activity), flows, now: NOW };
            loops.no_loops_gate(WINDOW, needed).result
        };
        assert_eq!(result(topic(100, 0, 0), 0, WINDOW), Pass);
        let (idle, sampled) = (result(topic(0, 0, 0), 0, 0), result(topic(100, 0, 1), 0, 0));
        let (unreadable, short) = (result(topic(100, 0, 0), 1, 0), result(topic(100, 0, 0), 0, WINDOW + 1));
        assert_eq!([idle, sampled, unreadable, short], [NoData; 4]);
    }

    #[test]
    fn no_loops_needs_configured_definitions_from_the_start_of_its_window() {
        let result = |first_read_at, error: Option<&str>| {
            let (origin, error) = (Some("https://ph.example".into()), error.map(String::from));
            let (topic, flows) = (topic(100, 0, 0), &Flows { origin, first_read_at, error, ..Flows::default() });
            let loops = LoopsReport { topic: Some(&topic), topic_error: None, activity: None, flows, now: NOW };
            loops.no_loops_gate(WINDOW, WINDOW).result
        };
        assert_eq!([result(Some(NOW - WINDOW), None), result(Some(NOW - WINDOW), Some("503"))], [Pass; 2]);
        assert_eq!([result(None, None), result(None, Some("503")), result(Some(NOW - WINDOW + 1), None)], [NoData; 3]);
    }

    #[test]
    fn no_cycles_passes_only_on_every_definition() {
        let result = |rows: Option<_>, partial| {
            let flows = &Flows { definitions: rows.map(|rows| analyse(&rows).into()), partial, ..Flows::default() };
            LoopsReport { topic: None, topic_error: None, activity: None, flows, now: NOW }.no_cycles_gate().result
        };
        let cycle = json!([flow("a", "+x", &["remove x"]), flow("b", "-x", &["add x"])]);
        assert_eq!([result(Some(json!([])), false), result(Some(cycle), true)], [Pass, Fail]);
        assert_eq!([result(None, false), result(Some(json!([])), true), result(Some(json!([{}])), false)], [NoData; 3]);
    }
}
