//! `replay dismiss`, and `--undo`.

use super::common::{ParkArgs, WriteArgs, start_app};
use super::sheet::{check_refusals, print_sheet};
use crate::cli::prelude::*;
use crate::replay::DismissalPlan;

#[derive(Debug, clap::Args)]
pub struct DismissArgs {
    #[command(flatten)]
    parks: ParkArgs,
    /// Every waiting park, or with --undo every dismissed one
    #[arg(long, conflicts_with_all = ["filter", "run"], required_unless_present_any = ["filter", "run"])]
    all: bool,
    /// Make dismissed parks wait again
    #[arg(long)]
    undo: bool,
    /// Why, for the audit trail
    #[arg(long, required_unless_present = "undo")]
    note: Option<String>,
    #[command(flatten)]
    write: WriteArgs,
}

pub fn run(config: Config, args: &DismissArgs) -> Outcome {
    let (parks, note) = (args.parks.choice()?, args.note.clone().unwrap_or_default());
    if !args.undo && note.trim().is_empty() {
        return Err(Failure::usage("a dismissal needs a --note that says why"));
    }
    let WriteArgs { confirm, json: as_json } = &args.write;
    confirm.check(&config)?;
    let app = start_app(config, true)?;
    let mut plans = output::wait_for(&app.replays.propose_dismissal(parks, args.undo))?;
    let sheet = DismissalPlan::sheet(&plans);
    print_sheet(&sheet, app.config(), *as_json)?;
    let allowed = check_refusals(&sheet);
    let undecodable = plans.iter().map(|plan| plan.undecodable).sum();
    plans.retain(|plan| plan.parks > 0);
    let mut done = Vec::new();
    if allowed.is_ok() && !plans.is_empty() && confirm.ask(app.config(), &sheet.headline)? {
        for plan in plans {
            let dismissal = output::wait_for(&app.replays.dismiss(plan, note.clone()))?;
            output::aside(*as_json, format!("{} as {}.", dismissal.headline(), dismissal.id))?;
            done.push(dismissal);
        }
    }
    if *as_json {
        output::json(&json!({ "dismissals": done }))?;
    }
    allowed.and(args.write.check_all_judged(undecodable))
}
