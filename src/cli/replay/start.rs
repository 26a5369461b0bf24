//! `replay start`: the plan, the question, and the run.

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};

use super::common::{ParkArgs, WriteArgs, start_app};
use super::edit::EditArgs;
use super::follow::{RunFollower, Signals};
use super::sheet::{check_refusals, print_sheet};
use crate::cli::prelude::*;
use crate::replay::plan::{Choices, PlanSheet, Proposal, Reason, RunOrder};

#[derive(Debug, clap::Args)]
pub struct StartArgs {
    #[command(flatten)]
    parks: ParkArgs,
    #[command(flatten)]
    edit: EditArgs,
    /// Send to this topic. Unless the failed group or its retry group reads it, the parks keep waiting
    #[arg(long, value_name = "TOPIC")]
    to: Option<String>,
    /// With --to, the group whose commits on that topic settle the parks
    #[arg(long, value_name = "GROUP", requires = "to")]
    settled_by: Option<String>,
    #[command(flatten)]
    run: RunArgs,
}

/// What every command that starts a run takes.
#[derive(Debug, clap::Args)]
pub struct RunArgs {
    /// Records a second; 0 is no cap [default: 500]
    #[arg(long, value_name = "N")]
    rate: Option<u32>,
    /// How many records go first, and must get through before the rest go [default: 10]
    #[arg(long, value_name = "N")]
    canary: Option<u32>,
    /// Records that may park again before the run pauses [default: 0]
    #[arg(long, value_name = "N")]
    max_reparks: Option<u64>,
    /// Also send what the plan leaves out for this reason
    #[arg(long, value_name = "REASON", value_delimiter = ',', value_parser = overrulable())]
    include: Vec<Reason>,
    /// Why, for the audit trail
    #[arg(long, default_value = "", hide_default_value = true)]
    note: String,
    #[command(flatten)]
    write: WriteArgs,
}

impl RunArgs {
    pub fn start_app(&self, mut config: Config) -> Outcome<(App, Choices)> {
        self.write.confirm.check(&config)?;
        config.replay.max_reparks = self.max_reparks.unwrap_or(config.replay.max_reparks);
        config.replay.review_canary = self.write.confirm.is_interactive();
        let (include, note) = (self.include.clone(), self.note.clone());
        let choices = Choices { include, rate: self.rate, canary: self.canary, note, ..Choices::default() };
        Ok((start_app(config, true)?, choices))
    }
}

fn overrulable() -> impl TypedValueParser<Value = Reason> {
    let values = Reason::overrulable().map(|(reason, help)| PossibleValue::new(reason.name()).help(help));
    let named = |name: String| Reason::overrulable().map(|(reason, _)| reason).find(|reason| reason.name() == name);
    PossibleValuesParser::new(values).try_map(move |name| named(name).ok_or("no such doubt"))
}

pub fn run(config: Config, args: &StartArgs) -> Outcome {
    let (parks, edit) = (args.parks.choice()?, args.edit.spec()?);
    let (app, choices) = args.run.start_app(config)?;
    let choices = Choices { edit, to: args.to.clone(), settled_by: args.settled_by.clone(), ..choices };
    confirm_and_run(&app, output::wait_for(&app.replays.propose(parks, choices))?, &args.run)
}

/// Prints the plans, asks, and carries them out one after another.
pub fn confirm_and_run(app: &App, mut proposals: Vec<Proposal>, RunArgs { write, .. }: &RunArgs) -> Outcome {
    let plans: Vec<_> = proposals.iter().map(|proposal| proposal.to_json(now())).collect();
    let sheet = Proposal::sheet(&proposals, RunOrder::InTurn, now());
    print_sheet(&sheet, app.config(), write.json)?;
    let not_edited: u64 = proposals.iter().flat_map(|proposal| &proposal.edit).map(|edit| edit.failed).sum();
    let undecodable = proposals.iter().map(|proposal| proposal.undecodable).sum();
    proposals.retain(|proposal| !proposal.is_empty());
    let mut follower = RunFollower { app, args: write, reported: Vec::new() };
    let outcome = run_each(&mut follower, proposals, &sheet);
    if write.json {
        output::json(&json!({"plans": plans, "runs": follower.reported}))?;
    }
    outcome.and(write.check_all_judged(undecodable))?;
    if not_edited > 0 && !write.confirm.dry_run {
        let records = plural(not_edited, "record");
        return Err(Failure::incomplete(format!(
            "the edit failed on {records}, whose parks keep waiting. The plan says why"
        )));
    }
    Ok(())
}

fn run_each(follower: &mut RunFollower, proposals: Vec<Proposal>, sheet: &PlanSheet) -> Outcome {
    check_refusals(sheet)?;
    check_guesses(follower, &proposals)?;
    if proposals.is_empty() || !follower.args.confirm.ask(follower.app.config(), &sheet.headline)? {
        return Ok(());
    }
    let signals = Signals::catch()?;
    let mut proposals = proposals.into_iter();
    let outcome = proposals.by_ref().try_for_each(|proposal| {
        let id = output::wait_for(&follower.app.replays.begin(proposal))?;
        output::note(format!("Started {id}."));
        follower.follow_to_end(&id, &signals)
    });
    proposals.for_each(|left| output::note(format!("Not started: {}.", left.headline())));
    outcome
}

/// Anyone who can write to a topic can make it look like dead letters, and name any target. So with nobody to read the
/// plan, only a pipeline that was asked for by name may send.
fn check_guesses(RunFollower { app, args, .. }: &RunFollower, proposals: &[Proposal]) -> Outcome {
    let is_named =
        |name: &String| app.config().discovery.as_ref().is_some_and(|settings| settings.named.contains(name));
    let guessed = proposals.iter().map(|proposal| &proposal.pipeline).filter(|it| it.discovered.is_some());
    let unnamed = guessed.map(|pipeline| &pipeline.name).filter(|name| !is_named(name)).unique().join(",");
    if unnamed.is_empty() || args.confirm.is_interactive() || args.confirm.dry_run {
        return Ok(());
    }
    let why =
        "nothing was written: the plan's target and group are guesses, from headers and names that anyone can write";
    Err(Failure::usage(format!("{why}. Check the plan, and add --pipeline {unnamed} to --yes")))
}
