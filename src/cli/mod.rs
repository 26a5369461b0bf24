//! The command line: one file per subcommand. `help` has what each one's `--help` says after its flags.

mod check;
mod confirm;
mod consumers;
mod dashboard;
mod discover;
mod doctor;
mod failure;
mod init;
mod lago;
mod manual;
mod output;
mod parks;
mod period;
mod pipelines;
mod posthog;
mod prelude;
mod profile;
mod replay;
mod rollout;
mod skip;
mod status;
mod switch;
mod tail;
mod timeline;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use self::lago::{backfill, cleanup};
use self::prelude::*;
use crate::rollout::RolloutFlags;
use crate::runtime::limits;

/// A terminal dashboard for the engineer on call for a Kafka consumer.
///
/// Without a command it opens the dashboard. Start with `parkwatch -b HOST:PORT`, or try `parkwatch demo`.
///
/// A park is a record on a dead-letter topic, and a pipeline is a consumer with its dead-letter topic. A replay sends parks
/// again. Each replay is a run, which is recorded in the ledger, a Kafka topic of parkwatch's own.
#[derive(Debug, Parser)]
#[command(version, max_term_width = 110)]
#[command(
    after_help = "Exit codes: 0 all is well, 1 a gate failed or a write did not complete, 2 the command line or the \
                        profile is wrong, 3 a source could not be reached. `parkwatch COMMAND --help` has more on each \
                        command's exit codes, and its JSON."
)]
pub struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    options: Options,
    #[command(flatten)]
    rollout: RolloutFlags,
}

#[derive(Debug, Subcommand)]
enum Command {
    /// Open the dashboard on an embedded broker, with simulated services
    Demo(dashboard::DemoArgs),
    /// Show the Overview: rollout, parks, replays, loops, consumers and sources
    #[command(after_long_help = include_str!("help/status.txt"))]
    Status(rollout::RolloutArgs),
    /// Show one row for each dead-letter topic: waiting parks, rate, top cause, expiry and readiness
    #[command(after_long_help = include_str!("help/pipelines.txt"))]
    Pipelines(pipelines::PipelinesArgs),
    /// Show the dead letters by cause, or export them
    #[command(after_long_help = include_str!("help/parks.txt"))]
    Parks(parks::ParksArgs),
    /// Replay parks or backfill events, and list, steer or audit the runs
    #[command(subcommand)]
    Replay(replay::ReplayCommand),
    /// Show each group's members, rate and lag, by partition
    #[command(after_long_help = include_str!("help/consumers.txt"))]
    Consumers(consumers::ConsumersArgs),
    /// Park the record that --group is stuck on, and move its commit past it
    #[command(after_long_help = include_str!("help/skip.txt"))]
    Skip(skip::SkipArgs),
    /// Show what happened, in order, as Markdown for a handover or a postmortem
    #[command(after_long_help = include_str!("help/timeline.txt"))]
    Timeline(timeline::TimelineArgs),
    /// Print the records of any topic
    #[command(after_long_help = include_str!("help/tail.txt"))]
    Tail(tail::TailArgs),
    /// Show how far a rollout has come, who still sends the old form, and whether the deploy hurt
    #[command(after_long_help = include_str!("help/rollout.txt"))]
    Rollout(rollout::RolloutArgs),
    /// Judge gates for a deploy script, and exit 0 only if all pass
    #[command(after_long_help = include_str!("help/check.txt"))]
    Check(check::CheckArgs),
    #[command(about = posthog::ABOUT, after_long_help = include_str!("help/loops.txt"))]
    Loops(period::PeriodArgs),
    /// Recognise a cluster's pipelines and write a profile, or create parkwatch's topics
    Init(init::InitArgs),
    /// Test the brokers, login, topics, groups and other sources, and say how to mend each fault. Writes nothing
    #[command(after_long_help = include_str!("help/doctor.txt"))]
    Doctor {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Print a shell's completion script
    Completions {
        /// The shell to complete for [default: the one in $SHELL, or else bash]
        shell: Option<clap_complete::Shell>,
    },
    /// Print the man page
    Man {
        /// Write a page for each command into this folder, instead of printing the main page
        folder: Option<std::path::PathBuf>,
    },
}

pub fn main() -> ExitCode {
    // Its first user decides whether OpenSSL frees itself at the exit, under threads that are still using it.
    openssl::init();
    limits::raise_descriptor_limit();
    limits::explain_crashes();
    run(Cli::parse()).err().filter(|failure| failure.code != 0).map_or(ExitCode::SUCCESS, exit_with)
}

fn run(Cli { command, options, rollout }: Cli) -> Outcome {
    match command {
        None => dashboard::run(&options.with_rollout(&rollout)),
        Some(_) if rollout != RolloutFlags::default() => {
            Err(Failure::usage("put the flags of a rollout after the command: rollout, check or status"))
        }
        Some(Command::Status(args)) => status::run(&options, &args),
        Some(Command::Replay(command)) => replay::run(&options, command),
        Some(Command::Skip(args)) => skip::run(&options, &args),
        Some(Command::Demo(args)) => dashboard::demo(&args, options),
        Some(Command::Doctor { json }) => doctor::run(&options, json),
        Some(Command::Init(args)) => init::run(&args, &options),
        Some(Command::Completions { shell }) => manual::completions(shell, Cli::command()),
        Some(Command::Man { folder }) => manual::man(folder, Cli::command()),
        Some(Command::Loops(args)) => posthog::run(&options, args),
        Some(Command::Check(args)) => check::run(&options, &args),
        Some(Command::Consumers(args)) => consumers::run(&options, &args),
        Some(Command::Pipelines(args)) => pipelines::run(&options, &args),
        Some(Command::Parks(args)) => parks::run(&options, &args),
        Some(Command::Tail(args)) => tail::run(&options, &args),
        Some(Command::Timeline(args)) => timeline::run(&options, &args),
        Some(Command::Rollout(args)) => rollout::run(&options, &args),
    }
}

fn exit_with(Failure { code, message }: Failure) -> ExitCode {
    output::note(format!("parkwatch: {message}"));
    // Running short of descriptors, memory or threads shows as all sorts of other failures.
    if let Some(shortage) = limits::shortage().filter(|shortage| !message.contains(&shortage.to_string())) {
        output::note(format!("parkwatch: {shortage}"));
    }
    ExitCode::from(code)
}
