//! The metrics of PostHog's consumer and replay worker.

use crate::replay::OutsideRun;
use crate::rollout::fleet::FleetReport;
use crate::rollout::reading::{Counter, Metric};

pub const METRIC_NAMES: [(Metric, &str); 11] = [
    (Metric::Source, "cdp_events_team_id_source"),
    (Metric::Mismatch, "cdp_events_team_id_header_mismatch"),
    (Metric::ParseError, "cdp_function_parse_error"),
    (Metric::Parks, "cdp_dead_letter_messages_total"),
    (Metric::ParkFailures, "cdp_dead_letter_produce_failures_total"),
    (Metric::BatchFailures, "cdp_dead_letter_batch_failures_total"),
    (Metric::BatchMsSum, "consumed_batch_duration_ms_sum"),
    (Metric::BatchMsCount, "consumed_batch_duration_ms_count"),
    (Metric::ReplayRecords, "cdp_dlq_replay_records_total"),
    (Metric::ReplayInvocations, "cdp_dlq_replay_invocations_total"),
    (Metric::StartTime, "process_start_time_seconds"),
];

/// A pod that has a metric which starts like this is PostHog's consumer, on whichever code.
pub const METRIC_PREFIXES: [&str; 3] = ["cdp_", "consumed_batch_", "consumer_batch_utilization"];

/// Gives the replay worker's runs its count of invocations. Its pods are listed apart, or are among the consumer's.
pub fn count_invocations(runs: &mut [OutsideRun], worker: Option<&FleetReport>, consumer: Option<&FleetReport>) {
    let pods = worker.filter(|pods| pods.as_of.is_some()).or(consumer.filter(|pods| pods.has_replayed()));
    for run in runs.iter_mut().filter(|run| run.worker_on_dead_letters.is_some()) {
        run.produced = pods.map(|pods| pods.most_counted(Counter::Invocations));
    }
}

#[cfg(test)]
mod tests {
    use crate::rollout::page::PageReader;
    use crate::rollout::pod_page::WantedSeries;
    use crate::rollout::reading::{Counter, MetricNames};

    const CASE: &str = include_str!("../../../tests/cases/consumer-metrics.prom");

    #[test]
    fn the_case_gives_its_answers_however_it_is_chunked() {
        let expected = include_str!("../../../tests/cases/consumer-metrics.expected.json");
        let expected: serde_json::Value = serde_json::from_str(expected).unwrap();
        let wanted = WantedSeries { names: MetricNames::default().or(&super::METRIC_NAMES), ..WantedSeries::default() };
        for (page, chunk) in [(CASE.to_owned(), 1), (CASE.to_owned(), 4096), (CASE.replace('\n', "\r\n"), 7)] {
            let mut reader = PageReader::new(&wanted, false);
            page.as_bytes().chunks(chunk).for_each(|chunk| reader.feed(chunk));
            let reading = reader.finish().unwrap().reading;
            let count = |counter| reading.counters[counter] as u64;
            let found = serde_json::json!({
                "header": count(Counter::New),
                "body": count(Counter::Old),
                "mismatch": count(Counter::Mismatch),
                "parse_errors": reading.errors,
            });
            assert_eq!(found, expected);
            assert_eq!((count(Counter::ParseParks), reading.started), (12, Some(1_793_701_680.0)));
        }
    }
}
