//! `replay dismiss`, and its undoing.

use serde_json::json;

use super::{ParkArgs, describe, start_engine};
use crate::app::Config;
use crate::cli::confirm::ConfirmArgs;
use crate::cli::{Failure, Outcome, output};
use crate::record::text::plural;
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
    confirm: ConfirmArgs,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(config: Config, args: &DismissArgs) -> Outcome {
    let (subject, note) = (args.parks.subject()?, args.note.clone().unwrap_or_default());
    if !args.undo && note.trim().is_empty() {
        return Err(Failure::usage("a dismissal needs a --note that says why"));
    }
    args.confirm.check(&config)?;
    let app = start_engine(config, true)?;
    let mut plans = output::finish(&app.replays.propose_dismissal(subject, args.undo))?;
    let say = |text: String| output::aside(args.json, text);
    for plan in &plans {
        let lines = [("Selection", plan.selection.clone())]
            .into_iter()
            .chain(plan.caveats.iter().map(|caveat| ("Reach", caveat.clone())));
        say(describe(&plan.headline(), &lines.collect::<Vec<_>>(), &plan.left_out))?;
    }
    plans.retain(|plan| plan.parks > 0);
    let (question, mut done) = (plans.iter().map(DismissalPlan::headline).collect::<Vec<_>>(), Vec::new());
    if !plans.is_empty() && args.confirm.ask(app.config(), &question.join("; "))? {
        for plan in plans {
            let dismissal = output::finish(&app.replays.dismiss(plan, note.clone()))?;
            say(format!(
                "{} {} as {}.",
                if args.undo { "Restored" } else { "Dismissed" },
                plural(dismissal.parks, "park"),
                dismissal.id
            ))?;
            done.push(dismissal);
        }
    }
    if args.json { output::json(&json!({ "dismissals": done })) } else { Ok(()) }
}
