//! `parkwatch consumers`: each group's members, rate and lag, down to its partitions.

use super::discover::discover_and_start;
use crate::cli::prelude::*;
use crate::consumers::{Consumer, ConsumersReport, unread};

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
    // Unless it picks the groups, discovery only names their pipelines, and is not waited for.
    let (watch, is_picked) =
        (Watch { lag: true, discovery: true, ..Watch::default() }, config.picks_discovered_pipelines());
    let app = if is_picked { discover_and_start(config, &watch)? } else { App::start(config, &watch)? };
    app.await_first_readings();
    let first = app.snapshot().consumers;
    if first.is_empty() && app.config().discovery.is_none() {
        return Err(Failure::usage("no pipeline names both its topic and its group"));
    }
    if first.is_empty() && is_picked && app.snapshot().group_listing.is_some_and(|listing| listing.error.is_none()) {
        return Err(Failure::usage("no group was found for that pipeline; name one with --group"));
    }
    if first.iter().any(|consumer| consumer.error.is_none()) {
        std::thread::sleep(args.time);
        app.await_last_readings();
    }
    let snapshot = app.snapshot();
    let (consumers, listing) = (with_blocking_records(&app, snapshot.consumers)?, snapshot.group_listing.as_ref());
    output::report(&ConsumersReport { consumers: &consumers, listing }, args.json)?;
    let only_group = app.config().discovery.as_ref().and_then(|discovery| discovery.group.as_ref());
    // On a shared cluster some topic is always denied, which is no fault unless it was asked for.
    let faulty = consumers.iter().filter(|it| !it.is_denied || only_group.is_some());
    let error = listing.and_then(|it| it.error.as_ref()).or(faulty.filter_map(|it| it.error.as_ref()).next());
    let is_listed = |group| listing.and_then(|it| it.name_only.as_ref()).is_some_and(|names| names.contains(group));
    match (error, only_group) {
        (Some(why), _) => Err(Failure::source(why)),
        (None, Some(group)) if consumers.is_empty() && !is_listed(group) => {
            Err(Failure::source(format!("the group `{group}` does not exist; without --group, all are listed")))
        }
        _ => Ok(()),
    }
}

/// Fetches the record that each stalled partition is stuck on.
pub(super) fn with_blocking_records(app: &App, mut consumers: Vec<Arc<Consumer>>) -> Outcome<Vec<Arc<Consumer>>> {
    let context = app.context.clone();
    let task = app.context.task(move |job| Ok((unread::attach_blocking(&context, &mut consumers, job), consumers)));
    let (missing, consumers) = output::wait_for(&task)?;
    if missing > 0 {
        output::note(format!("No record could be read after the commit of {}.", plural(missing, "stalled partition")));
    }
    Ok(consumers)
}
