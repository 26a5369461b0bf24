//! `doctor`: tests everything that a profile names.

use super::{Failure, Outcome, output};
use crate::config::Options;
use crate::engine::setup::{Check, Verdict};
use crate::engine::{Engine, Watch};
use crate::formats::text;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args, options: &Options) -> Outcome {
    let config = super::load(options, None)?;
    if !config.metrics.is_set() {
        config.require_cluster().map_err(Failure::usage)?;
    }
    let watch = Watch { ledger: true, metrics: true, ..Watch::default() };
    let checks = output::finish(&Engine::start(config, &watch)?.doctor())?;
    let faults: Vec<&Check> = checks.iter().filter(|check| check.verdict >= Verdict::NotReady).collect();
    if args.json {
        output::json(&serde_json::json!({"ok": faults.is_empty(), "checks": checks}))?;
    } else {
        output::print(output::table(&["STATE", "CHECK", "DETAIL"], checks.iter().map(row)))?;
    }
    let summary = |worst: &Check| {
        format!("{} failed, such as {}: {}", text::plural(faults.len() as u64, "check"), worst.subject, worst.detail)
    };
    match faults.iter().rev().max_by_key(|check| check.verdict) {
        Some(worst) if worst.verdict == Verdict::Failed => Err(Failure::source(summary(worst))),
        Some(worst) => Err(Failure::incomplete(summary(worst))),
        None => Ok(()),
    }
}

fn row(check: &Check) -> Vec<String> {
    let state = match check.verdict {
        Verdict::Ok => "ok",
        Verdict::Skipped => "skipped",
        Verdict::Warning => "warning",
        Verdict::NotReady => "NOT READY",
        Verdict::Failed => "FAILED",
    };
    vec![state.into(), check.subject.clone(), check.detail.clone()]
}
