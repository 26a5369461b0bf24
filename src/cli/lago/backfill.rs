//! `replay backfill`: sends Lago's raw events through its consumer again.

use crate::cli::prelude::*;
use crate::cli::replay::{RunArgs, confirm_and_run};
use crate::replay::Scope;
use crate::vendors::lago::is_lago;
use crate::vendors::{BackfillRequest, SourceChoice};

/// Send Lago's raw events through its events processor again
#[derive(Debug, clap::Args)]
pub struct BackfillArgs {
    /// The organization's id
    #[arg(long, visible_alias = "org", value_name = "ID", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    organization: String,
    /// An external subscription id [default: all]
    #[arg(long = "subscription", value_name = "ID")]
    subscriptions: Vec<String>,
    /// A metric's code [default: all]
    #[arg(long = "code", value_name = "CODE")]
    codes: Vec<String>,
    /// Events whose own time is this or later
    #[arg(long, visible_alias = "from", value_name = "2h|TIMESTAMP", value_parser = parse_bound)]
    since: Option<Millis>,
    /// Events whose own time is before this
    #[arg(long, visible_alias = "to", value_name = "2h|TIMESTAMP", value_parser = parse_bound)]
    until: Option<Millis>,
    /// Process events that were never enriched, in place of making only the expanded records again
    #[arg(long)]
    full: bool,
    /// Where the events are read from
    #[arg(long, value_enum, default_value_t)]
    source: SourceChoice,
    #[command(flatten)]
    run: RunArgs,
}

fn parse_bound(bound: &str) -> Result<Millis, &'static str> {
    crate::filter::instant(bound, now()).ok_or("give an age such as 2h, or a time such as 2026-03-05T08:40:00Z")
}

pub fn run(config: Config, args: BackfillArgs) -> Outcome {
    let BackfillArgs { organization, subscriptions, codes, since, until, .. } = args;
    if since.zip(until).is_some_and(|(since, until)| since >= until) {
        return Err(Failure::usage("--since must be before --until"));
    }
    let (app, choices) = args.run.start_app(config)?;
    let Ok(found) =
        app.pipelines().all().iter().filter(|pipeline| is_lago(pipeline)).cloned().exactly_one().map_err(drop)
    else {
        let why = "a backfill needs exactly one Lago pipeline: give --preset lago, or choose with --pipeline";
        return Err(Failure::usage(why));
    };
    if args.source == SourceChoice::Clickhouse && !app.config().clickhouse.contains_key(&found.name) {
        let why = format!("--source clickhouse needs [pipelines.{}.clickhouse] in the profile", found.name);
        return Err(Failure::usage(why));
    }
    let scope = Scope { organization, subscriptions, codes, since, until };
    let request = BackfillRequest { pipeline: found.id, scope, partial: !args.full, source: args.source };
    confirm_and_run(&app, vec![output::wait_for(&app.backfills.propose(request, choices))?], &args.run)
}
