//! `parkwatch consumers`: each group's rate and lag, down to its partitions.

use std::sync::Arc;
use std::time::Duration;

use super::{Failure, Outcome, output};
use crate::app::{App, Options, Watch};
use crate::consumers::{Consumer, PartitionLag, lag_text};
use crate::record::text::{compact, or_unknown};

#[derive(Debug, clap::Args)]
pub struct ConsumersArgs {
    /// How long to watch
    #[arg(long = "for", value_name = "TIME", default_value = "10s", value_parser = humantime::parse_duration)]
    time: Duration,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(options: &Options, args: &ConsumersArgs) -> Outcome {
    let config = super::load(options, None)?;
    config.require_pipeline().map_err(Failure::usage)?;
    let app = App::start(config, &Watch { lag: true, ..Watch::default() })?;
    app.await_first_readings();
    let first = app.snapshot().consumers;
    if first.is_empty() {
        return Err(Failure::usage("no pipeline names both its topic and its group"));
    }
    if first.iter().any(|consumer| consumer.error.is_none()) {
        std::thread::sleep(args.time);
        app.await_last_readings();
    }
    let consumers = app.snapshot().consumers;
    let details = consumers.iter().filter(|consumer| consumer.lag.read_at.is_some()).map(|it| partitions(it));
    match args.json {
        true => output::json(&serde_json::json!({ "consumers": consumers }))?,
        false => output::print([summary(&consumers)].into_iter().chain(details).collect::<Vec<_>>().join("\n\n"))?,
    }
    consumers.iter().find_map(|consumer| consumer.error.as_ref()).map_or(Ok(()), |why| Err(Failure::source(why)))
}

/// A row for each group.
pub fn summary(consumers: &[Arc<Consumer>]) -> String {
    let row = |consumer: &Arc<Consumer>| {
        let (lag, group) = (&consumer.lag, consumer.group.clone());
        let state = consumer.error.clone().unwrap_or_else(|| lag.outlook());
        vec![group, or_unknown(lag.rate, compact), lag.lag_text(), lag.age_text(lag.oldest_unread_at), state]
    };
    output::table(&["GROUP", ">PER SECOND", ">LAG", ">OLDEST UNREAD", "STATE"], consumers.iter().map(row))
}

fn partitions(consumer: &Consumer) -> String {
    let row = |row: &PartitionLag| {
        let (committed, lag) =
            (or_unknown(row.committed, |at| at.to_string()), lag_text(row.lag, row.lag_is_upper_bound));
        let (rate, oldest) = (or_unknown(row.rate, compact), consumer.lag.age_text(row.oldest_unread_at));
        vec![row.partition.to_string(), committed, row.end.to_string(), lag, rate, oldest, row.outlook()]
    };
    let headings = [">PARTITION", ">COMMITTED", ">END", ">LAG", ">PER SECOND", ">OLDEST UNREAD", "STATE"];
    let table = output::table(&headings, consumer.lag.partitions.iter().map(row));
    let loss = consumer.lag.loss().map(|loss| format!("\n{loss}")).unwrap_or_default();
    format!("{} on {}:\n{table}{loss}", consumer.group, consumer.topic)
}
