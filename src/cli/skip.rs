//! `parkwatch skip`: parks the record that a group is stuck on, and moves its commit past it.

use super::discover::discover_topics;
use super::replay::{Signals, WriteArgs, print_sheet};
use crate::cli::prelude::*;
use crate::kafka::check_topic_name;
use crate::replay::SendError;
use crate::replay::skip::{RunningSkip, SkipProposal, SkipRequest, SkipResult, SkipSummary};

#[derive(Debug, clap::Args)]
pub struct SkipArgs {
    /// The partition that --group is stuck on. With several clusters, CLUSTER/TOPIC:PARTITION
    #[arg(value_name = "TOPIC:PARTITION", value_parser = parse_place)]
    place: (String, i32),
    /// The dead-letter topic that takes the record
    #[arg(long, value_name = "DEAD_LETTER_TOPIC")]
    to: String,
    /// Skip the record only if it is at this offset. Give it in scripts, so that a later run skips nothing more
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(i64).range(0..))]
    offset: Option<i64>,
    /// How long to wait for the group's members to leave [default: 3m]
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    wait: Option<Duration>,
    /// Stop and start the consumer by hand, in place of the profile's hooks
    #[arg(long)]
    skip_hooks: bool,
    /// Why, for the audit trail and the park's reason
    #[arg(long, default_value = "", hide_default_value = true)]
    note: String,
    #[command(flatten)]
    write: WriteArgs,
}

fn parse_place(text: &str) -> Result<(String, i32), &'static str> {
    let place = text.split_once(':').and_then(|(topic, partition)| Some((topic.to_owned(), partition.parse().ok()?)));
    place.filter(|(_, partition)| *partition >= 0).ok_or("write a topic and a partition's number, such as orders:3")
}

#[derive(Serialize)]
struct SkipOutput<'a> {
    plan: &'a SkipProposal,
    skip: Option<&'a SkipSummary>,
}

pub fn run(options: &Options, args: &SkipArgs) -> Outcome {
    let group = options.group.clone().filter(|group| !group.is_empty());
    let group = group.ok_or_else(|| Failure::usage("a skip needs --group, the group that is stuck"))?;
    check_topic_name(&args.to).map_err(|why| Failure::usage(format!("--to: {why}")))?;
    // Here --group names the stuck group, and renames no pipeline's.
    let config = load(&Options { group: None, ..options.clone() }, None)?;
    config.require_cluster().map_err(Failure::usage)?;
    let WriteArgs { confirm, json: as_json } = &args.write;
    confirm.check(&config)?;
    let topic = config.topic_named(&args.place.0, &config.pipelines).map_err(Failure::usage)?;
    let app = App::start(config, &Watch { ledger: true, ..Watch::default() })?;
    discover_topics(app.discovery.as_ref(), vec![args.to.clone()])?;
    let SkipArgs { place: (_, partition), offset, wait, skip_hooks, .. } = *args;
    let request = SkipRequest {
        topic,
        partition,
        group,
        to: args.to.clone(),
        offset,
        skip_hooks,
        is_unattended: !confirm.is_interactive(),
        wait,
    };
    let plan = output::wait_for(&app.skips.propose(request))?;
    let sheet = plan.sheet();
    print_sheet(&sheet, app.config(), *as_json)?;
    let result = match plan.refusals.is_empty() && confirm.ask(app.config(), &sheet.headline)? {
        true => {
            let signals = Signals::catch()?;
            Some(follow(&app.skips.begin(plan.clone(), args.note.clone()), &signals))
        }
        false => None,
    };
    // The exit code must tell how the skip ended, even if the terminal has gone.
    if let Some(result) = &result {
        let headline = result.is_done().then(|| format!("{}.", result.headline()));
        drop(output::aside(
            *as_json,
            headline.into_iter().chain(result.details()).map(|it| clean(&it).into_owned()).join("\n"),
        ));
    }
    if *as_json {
        drop(output::json(&SkipOutput { plan: &plan, skip: result.as_ref().and_then(|it| it.skip.as_ref()) }));
    }
    match result {
        None if plan.refusals.is_empty() => Ok(()),
        None => Err(Failure::incomplete(format!("nothing was skipped: {}", plan.refusals.join("; ")))),
        Some(result) if result.is_done() => Ok(()),
        Some(result @ SkipResult { error: Some(SendError::Passing(_)), .. }) => Err(Failure::source(result.headline())),
        Some(result) => Err(Failure::incomplete(result.headline())),
    }
}

/// Shows what the skip is doing until it has come to rest.
fn follow(skip: &RunningSkip, signals: &Signals) -> SkipResult {
    let (meter, mut last_kind) = (Meter::new(), String::new());
    loop {
        if let Some(result) = skip.result() {
            return result;
        }
        if signals.is_caught() {
            skip.call_off();
        }
        // Without a terminal there is no meter, so each kind of step is printed once.
        let label = skip.status();
        let kind = label.split(": ").next().unwrap_or_default();
        if meter.is_hidden() && kind != last_kind {
            last_kind = kind.to_owned();
            output::note(&label);
        }
        meter.show(&Progress { label, ..Progress::default() });
        std::thread::sleep(Duration::from_millis(25));
    }
}
