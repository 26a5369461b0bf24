//! `replay start` and `replay backfill`: the plan, the question, and the run.

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use serde_json::json;

use super::follow::{Signals, conclude, see_through};
use super::{ParkArgs, describe, start_engine};
use crate::app::{App, Config};
use crate::cli::confirm::ConfirmArgs;
use crate::cli::{Failure, Outcome, output};
use crate::pipeline::PipelineId;
use crate::record::Millis;
use crate::replay::{Choices, Proposal, Reason, Scope};
use crate::runtime::now;
use crate::vendors::lago::events;
use crate::vendors::{BackfillRequest, SourceChoice};

#[derive(Debug, clap::Args)]
pub struct StartArgs {
    #[command(flatten)]
    parks: ParkArgs,
    #[command(flatten)]
    how: How,
}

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
    how: How,
}

#[derive(Debug, clap::Args)]
struct How {
    /// Records a second; 0 is no cap [default: 500]
    #[arg(long, value_name = "N")]
    rate: Option<u32>,
    /// Records that must be done before the rest go [default: 10]
    #[arg(long, value_name = "N")]
    canary: Option<u32>,
    /// Records that may park again before the run pauses [default: 0]
    #[arg(long, value_name = "N")]
    max_reparks: Option<u64>,
    /// Also send what is left out on this doubt
    #[arg(long, value_name = "REASON", value_delimiter = ',', value_parser = doubts())]
    include: Vec<Reason>,
    /// Why, for the audit trail
    #[arg(long, default_value = "", hide_default_value = true)]
    note: String,
    #[command(flatten)]
    confirm: ConfirmArgs,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl How {
    fn start(&self, mut config: Config) -> Outcome<(App, Choices)> {
        self.confirm.check(&config)?;
        config.replay.max_reparks = self.max_reparks.unwrap_or(config.replay.max_reparks);
        config.replay.review_canary = self.confirm.is_interactive();
        let choices =
            Choices { include: self.include.clone(), rate: self.rate, canary: self.canary, note: self.note.clone() };
        Ok((start_engine(config, true)?, choices))
    }
}

fn doubts() -> impl TypedValueParser<Value = Reason> {
    let names =
        PossibleValuesParser::new(Reason::doubts().map(|(doubt, help)| PossibleValue::new(doubt.name()).help(help)));
    names.try_map(|name| {
        Reason::doubts().map(|(doubt, _)| doubt).find(|doubt| doubt.name() == name).ok_or("no such doubt")
    })
}

fn parse_bound(bound: &str) -> Result<Millis, &'static str> {
    crate::filter::instant(bound, now()).ok_or("give an age such as 2h, or a time such as 2026-03-05T08:40:00Z")
}

pub fn parks(config: Config, args: &StartArgs) -> Outcome {
    let subject = args.parks.subject()?;
    let (app, choices) = args.how.start(config)?;
    let proposals = output::finish(&app.replays.propose(subject, choices))?;
    carry_out(&app, proposals, &args.how)
}

pub fn backfill(config: Config, args: &BackfillArgs) -> Outcome {
    let BackfillArgs { organization, subscriptions, codes, since, until, .. } = args;
    if since.zip(*until).is_some_and(|(since, until)| since >= until) {
        return Err(Failure::usage("--since must be before --until"));
    }
    let mut able = (0..).map(PipelineId).zip(&config.pipelines).filter(|(_, pipeline)| events(&pipeline).is_some());
    let (Some((pipeline, found)), None) = (able.next(), able.next()) else {
        return Err(Failure::usage(
            "a backfill needs exactly one Lago pipeline: give --preset lago, or choose with --pipeline",
        ));
    };
    if args.source == SourceChoice::Clickhouse && !config.clickhouse.contains_key(&found.name) {
        return Err(Failure::usage(format!(
            "--source clickhouse needs [pipelines.{}.clickhouse] in the profile",
            found.name
        )));
    }
    let scope = Scope {
        organization: organization.clone(),
        subscriptions: subscriptions.clone(),
        codes: codes.clone(),
        since: *since,
        until: *until,
    };
    let (app, choices) = args.how.start(config)?;
    let request = BackfillRequest { pipeline, scope, partial: !args.full, source: args.source };
    carry_out(&app, vec![output::finish(&app.replays.propose_backfill(request, choices))?], &args.how)
}

fn carry_out(app: &App, mut proposals: Vec<Proposal>, how: &How) -> Outcome {
    let plans: Vec<_> = proposals.iter().map(|proposal| proposal.to_json(now())).collect();
    let shown =
        proposals.iter().map(|proposal| describe(&proposal.headline(), &proposal.lines(now()), &proposal.left_out));
    let shown = shown.collect::<Vec<_>>().join("\n\n");
    output::aside(how.json, shown)?;
    proposals.retain(|proposal| !proposal.is_empty());
    let mut runs = Vec::new();
    let outcome = run_each(app, proposals, how, &mut runs);
    if how.json {
        output::json(&json!({"plans": plans, "runs": runs}))?;
    }
    outcome
}

fn run_each(app: &App, proposals: Vec<Proposal>, how: &How, runs: &mut Vec<serde_json::Value>) -> Outcome {
    let mut refusals: Vec<&str> =
        proposals.iter().flat_map(|proposal| &proposal.refusals).map(String::as_str).collect();
    refusals.dedup();
    if !refusals.is_empty() {
        return Err(Failure::incomplete(format!("refused, and nothing was written:\n  {}", refusals.join("\n  "))));
    }
    let question: Vec<_> = proposals.iter().map(Proposal::headline).collect();
    if proposals.is_empty() || !how.confirm.ask(app.config(), &question.join("; "))? {
        return Ok(());
    }
    let signals = Signals::catch()?;
    let mut proposals = proposals.into_iter();
    let outcome = proposals.by_ref().try_for_each(|proposal| {
        let id = output::finish(&app.replays.begin(proposal))?;
        output::note(format!("Started {id}."));
        let followed = see_through(app, &id, &how.confirm, &signals);
        conclude(app, &id, followed, how.json.then_some(runs))
    });
    proposals.for_each(|left| output::note(format!("Not started: {}.", left.headline())));
    outcome
}
