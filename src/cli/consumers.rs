//! `parkwatch consumers`: each group's rate and lag, down to its partitions.

use crate::cli::prelude::*;
use crate::consumers::ConsumersReport;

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
    let config = load(options, None)?;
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
    output::report(&ConsumersReport(&consumers), args.json)?;
    consumers.iter().find_map(|consumer| consumer.error.as_ref()).map_or(Ok(()), |why| Err(Failure::source(why)))
}
