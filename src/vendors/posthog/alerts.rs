//! The alerts that are about PostHog alone: its consumer, its replay worker and its workflows.

use super::loops::LoopsReport;
use crate::alerts::rules::Rules;
use crate::alerts::{Finding, Rule};
use crate::record::text::{age, plural};
use crate::replay::{Guard, OutsideRun, ReplaysReport, RunSummary};
use crate::rollout::fleet::FleetReport;
use crate::rollout::reading::Counter;

pub fn findings(rules: Rules, fleet: Option<&FleetReport>, loops: &LoopsReport, runs: &ReplaysReport) -> Vec<Finding> {
    let looping = loops.live().iter().map(|live| {
        let summary = format!("team {}  {}  {}", live.team, live.explanation.route(), live.describe_laps());
        Finding::new(Rule::Loop, live.key(), summary)
    });
    let bulk = loops.bulk().iter().filter(|bulk| bulk.ongoing).map(|bulk| {
        Finding::new(Rule::BulkTagging, bulk.key(), format!("team {}  {}", bulk.team, bulk.describe(rules.now)))
    });
    looping.chain(bulk).chain(wrong_topic(runs)).chain(fleet.and_then(|it| unparked_errors(rules, it))).collect()
}

fn unparked_errors(rules: Rules, fleet: &FleetReport) -> Option<Finding> {
    let errors = rules.increase(fleet, Counter::ParseErrors);
    // The park of an error at the window's start may have been counted a scrape earlier.
    let parks = fleet.recent(rules.now, rules.window() + 60_000)[Counter::ParseParks];
    let (counted, window) = (plural(errors, "parse error"), age(rules.window()));
    let summary = format!("{counted} in {window} and no parks: events are being dropped; is CDP_DLQ_ENABLED set?");
    (errors >= rules.settings.unparked_errors && parks == 0.0).then(|| Finding::new(Rule::UnparkedErrors, "", summary))
}

/// A worker on the dead-letter topic delivers every park, and so delivers again those that were staged.
fn wrong_topic(replays: &ReplaysReport) -> impl Iterator<Item = Finding> {
    replays.runs.iter().filter(|run| run.staged).filter_map(|run| {
        let reads_dead_letters = |worker: &OutsideRun| {
            worker.active && worker.worker_on_dead_letters == Some(true) && worker.pipeline == run.pipeline
        };
        let is_same_topic = |other: &RunSummary| (&other.cluster, &other.dlq_topic) == (&run.cluster, &run.dlq_topic);
        let is_latest = replays.runs.iter().find(|other| is_same_topic(other) && other.sent > 0) == Some(run);
        let summary =
            format!("the replay worker reads {}: it delivers every park, staged and unsafe ones too", run.dlq_topic);
        let found =
            run.guard == Some(Guard::WrongTopic) || (is_latest && replays.outside.iter().any(reads_dead_letters));
        found.then(|| Finding::new(Rule::WrongTopic, &run.id, summary))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::alerts::rules::tests::{scraped, summary};

    #[test]
    fn parse_errors_alert_only_while_nothing_parks() {
        let dropping = |parks| {
            let fleet =
                scraped(|now| vec![(Counter::ParseErrors, now / 100), (Counter::ParseParks, now / 100 * parks)]);
            summary(|rules| unparked_errors(rules, &fleet))
        };
        assert!(dropping(0).unwrap().contains("no parks"));
        assert_eq!(dropping(1), None);
    }

    #[test]
    fn a_worker_on_the_dead_letters_is_blamed_on_the_latest_staged_run() {
        let blamed = |active| {
            let run = |id: &str| RunSummary { id: id.into(), staged: true, sent: 1, ..RunSummary::default() };
            let outside = vec![OutsideRun { active, worker_on_dead_letters: Some(true), ..OutsideRun::default() }];
            let replays = ReplaysReport { runs: vec![run("new"), run("old")].into(), outside, ..Default::default() };
            Vec::from_iter(wrong_topic(&replays).map(|finding| finding.subject))
        };
        assert_eq!([blamed(true), blamed(false)], [vec!["new"], vec![]]);
    }
}
