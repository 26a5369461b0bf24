//! `doctor`: tests everything that a profile names.

use super::{Failure, Outcome, output};
use crate::app::{App, Condition, Diagnosis, Options, Watch};
use crate::record::text;

#[derive(Debug, clap::Args)]
pub struct DoctorArgs {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: &DoctorArgs, options: &Options) -> Outcome {
    let config = super::load(options, None)?;
    if !config.metrics.is_set() {
        config.require_cluster().map_err(Failure::usage)?;
    }
    let watch = Watch { ledger: true, metrics: true, ..Watch::default() };
    let checks = output::finish(&App::start(config, &watch)?.doctor())?;
    let faults: Vec<&Diagnosis> = checks.iter().filter(|check| check.verdict >= Condition::NotReady).collect();
    if args.json {
        output::json(&serde_json::json!({"ok": faults.is_empty(), "checks": checks}))?;
    } else {
        output::print(output::table(&["STATE", "CHECK", "DETAIL"], checks.iter().map(row)))?;
    }
    let summary = |worst: &Diagnosis| {
        format!("{} failed, such as {}: {}", text::plural(faults.len() as u64, "check"), worst.subject, worst.detail)
    };
    match faults.iter().rev().max_by_key(|check| check.verdict) {
        Some(worst) if worst.verdict == Condition::Failed => Err(Failure::source(summary(worst))),
        Some(worst) => Err(Failure::incomplete(summary(worst))),
        None => Ok(()),
    }
}

fn row(check: &Diagnosis) -> Vec<String> {
    let state = match check.verdict {
        Condition::Ok => "ok",
        Condition::Skipped => "skipped",
        Condition::Warning => "warning",
        Condition::NotReady => "NOT READY",
        Condition::Failed => "FAILED",
    };
    vec![state.into(), check.subject.clone(), check.detail.clone()]
}
