//! `parkwatch loops`: live loops, predicted cycles and bulk tagging, as text or JSON.

use serde_json::json;

use super::period::{Period, require_events};
use super::{Failure, Outcome, load, output};
use crate::app::{Options, Snapshot, Watch};
use crate::record::text::{self, clean};
use crate::rollout::events_pipeline;
use crate::vendors::posthog::loops::load;
use crate::vendors::{Explanation, Loops};

#[derive(Debug, clap::Args)]
pub struct LoopsArgs {
    #[command(flatten)]
    period: Period,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(options: &Options, args: &LoopsArgs) -> Outcome {
    let config = load(options, Some("posthog"))?;
    let mut period = args.period.clone();
    if events_pipeline(&config).is_none() {
        if load::origin(&config.loops).is_none() || period.from.is_some() {
            return Err(Failure::usage(
                "nothing to look for loops in: give -b HOST:PORT and --preset posthog, or --flows FILE",
            ));
        }
        period.duration = Some(std::time::Duration::ZERO);
    }
    let from_file = config.loops.flows_file.is_some();
    let (app, snapshot) = period.watch(config, Watch { events: true, flows: true, ..Watch::default() })?;
    app.stop();
    if let Some(error) = snapshot.flows.error.as_ref().filter(|_| from_file) {
        return Err(Failure::usage(error));
    }
    let loops = snapshot.loops();
    if args.json {
        output::json(&as_json(&snapshot))?;
    } else {
        output::print(as_text(&loops, &snapshot).join("\n"))?;
    }
    require_events(&snapshot)?;
    loops.caveats(snapshot.now).iter().for_each(|caveat| output::note(format!("parkwatch: {caveat}")));
    for row in loops.flows.definitions.iter().flat_map(|all| &all.unreadable) {
        output::note(format!("  {}", clean(&row.describe())));
    }
    Ok(())
}

pub fn as_json(snapshot: &Snapshot) -> serde_json::Value {
    let loops = snapshot.loops();
    let (activity, flows) = (loops.activity, loops.flows);
    let definitions = flows.definitions.as_ref().map(|all| {
        json!({
            "origin": flows.origin,
            "workflows": all.workflows,
            "unreadable": all.unreadable,
            "read_at": flows.read_at.map(text::time),
            "stale": flows.error.is_some(),
            "partial": flows.partial,
        })
    });
    json!({
        "live": activity.map(|activity| &activity.live),
        "ended": activity.map(|activity| &activity.ended),
        "cycles": loops.cycles,
        "bulk": activity.map(|activity| &activity.bulk),
        "coverage": snapshot.events.as_ref().map(|events| events.coverage.overall().fraction),
        "tag_events": activity.map(|activity| activity.tag_events),
        "unreadable_events": activity.map(|activity| activity.unreadable_events),
        "definitions": definitions,
    })
}

/// How many are live, and how many predicted.
pub fn headlines(loops: &Loops) -> Vec<String> {
    let mut lines = vec![match loops.evidence() {
        Some(evidence) => format!("{} in {evidence}", some_or_no(loops.live().len(), "live loop")),
        None => format!("Live loops: {} (no topic was read)", text::UNKNOWN),
    }];
    lines.push(match (&loops.cycles, &loops.flows.definitions) {
        (Some(cycles), Some(all)) => {
            let other = if cycles.len() < all.cycles.len() { "other " } else { "" };
            let found = some_or_no(cycles.len(), &format!("{other}predicted cycle"));
            format!("{found} in {}", text::plural(all.workflows as u64, "workflow"))
        }
        _ => format!("Predicted cycles: {} (no definitions; see --flows)", text::UNKNOWN),
    });
    lines
}

fn as_text(loops: &Loops, snapshot: &Snapshot) -> Vec<String> {
    let mut lines = headlines(loops);
    for (state, one) in
        loops.live().iter().map(|one| ("LOOP", one)).chain(loops.ended().iter().map(|one| ("ENDED", one)))
    {
        lines.extend([String::new(), format!("{state} team {}  {}", one.team, one.explanation.route())]);
        let last = text::age(snapshot.now - one.last_lap.as_millisecond());
        lines.push(format!("  {}, {}, last {last} ago", one.describe_laps(), one.describe_accounts()));
        lines.extend(explained(&one.explanation, state == "LOOP"));
    }
    for cycle in loops.cycles.iter().flatten() {
        let team = cycle.team.map(|team| format!(" team {team}")).unwrap_or_default();
        let state = cycle.certainty.word().to_uppercase();
        lines.extend([String::new(), format!("{state}{team}  {}", cycle.explanation.route())]);
        lines.extend(cycle.remarks().iter().map(|remark| format!("  {remark}")));
        lines.extend(explained(&cycle.explanation, true));
    }
    for bulk in loops.bulk() {
        lines.extend([String::new(), format!("BULK team {}  {}", bulk.team, bulk.describe(snapshot.now))]);
    }
    lines.iter().map(|line| clean(line).into_owned()).collect()
}

fn some_or_no(count: usize, noun: &str) -> String {
    if count == 0 { format!("No {noun}s") } else { text::plural(count as u64, noun) }
}

fn explained(explanation: &Explanation, with_advice: bool) -> Vec<String> {
    let steps = explanation.steps.iter().map(|step| {
        let (from, to) = (step.from.label(), step.to.label());
        format!("  {from} {}, which triggers {to} ({})", step.action(), step.grounds())
    });
    let advice = [format!("  {}", explanation.advice()), format!("  {}", explanation.link)];
    steps.chain(advice.into_iter().filter(|_| with_advice)).collect()
}
