//! Switches the dashboard to another profile, by running parkwatch anew in the same process.
//!
//! Nothing less stops a cluster's work whole: librdkafka can block for ever while a broker is down, so no worker is ever
//! waited for. It also leaves no way for a mark, a plan or a login to reach the next cluster.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};

use clap::{Args, FromArgMatches, ValueEnum};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};

use super::profile::require_something_to_watch;
use crate::cli::prelude::*;
use crate::kafka::check_properties;
use crate::rollout::Scrapers;
use crate::runtime::hook;
use crate::tui::{Dashboard, ProfileSwitch};

/// How long an alert's hook that is running may take to finish.
const HOOK_GRACE: Duration = Duration::from_secs(2);

pub fn offer(options: &Options) -> ProfileSwitch {
    let own = options.clone();
    ProfileSwitch { current: options.profile.clone(), check: Arc::new(move |name| check(&arguments(&own, name))) }
}

/// Of the flags, only `--read-only` and those about the terminal hold for another cluster.
fn arguments(options: &Options, profile: &str) -> Vec<OsString> {
    let with_value = |flag: &str, value: OsString| OsString::from_iter([format!("--{flag}=").into(), value]);
    let colors = options.screen.colors.and_then(|colors| colors.to_possible_value());
    let arguments = [
        Some(with_value("profile", profile.into())),
        options.read_only.then(|| "--read-only".into()),
        options.screen.ascii.then(|| "--ascii".into()),
        colors.map(|colors| with_value("colors", colors.get_name().into())),
        options.theme.as_ref().map(|theme| with_value("theme", theme.into())),
        options.screen.log_file.as_ref().map(|file| with_value("log-file", file.into())),
    ];
    arguments.into_iter().flatten().collect()
}

/// Does all that the dashboard does before it starts, so that a bad profile is refused while the present one runs.
fn check(arguments: &[OsString]) -> Result<()> {
    let parser = Options::augment_args(clap::Command::new("parkwatch")).no_binary_name(true);
    let config = Config::load(&Options::from_arg_matches(&parser.try_get_matches_from(arguments)?)?, None)?;
    config.clusters.values().try_for_each(|cluster| check_properties(cluster).map(drop))?;
    require_something_to_watch(&config)?;
    Scrapers::check(&config.metrics, &config.rollouts)?;
    Dashboard::check(&config)?;
    program().map(drop)
}

fn program() -> Result<PathBuf> {
    let path = std::env::current_exe().ok().filter(|path| path.is_file());
    path.context("parkwatch was replaced or removed while it ran; quit, and start it again")
}

/// Calls `stop`, and then opens the profile. It returns only if that fails, or the process was told to end meanwhile.
pub fn stop_and_open(options: &Options, profile: &str, stop: impl FnOnce()) -> Outcome {
    let is_told_to_end = Arc::new(AtomicBool::new(false));
    for signal in [SIGTERM, SIGINT, SIGQUIT, SIGHUP] {
        signal_hook::flag::register(signal, is_told_to_end.clone())?;
    }
    stop();
    hook::end_running(HOOK_GRACE);
    if is_told_to_end.load(Ordering::SeqCst) {
        return Ok(());
    }
    close_descriptors_on_exec()?;
    let error = std::process::Command::new(program()?).args(arguments(options, profile)).exec();
    Err(Failure::incomplete(format!("cannot start parkwatch again for the profile {profile}: {error}")))
}

/// librdkafka opens pipes and sockets that would otherwise stay open.
fn close_descriptors_on_exec() -> std::io::Result<()> {
    let open = std::fs::read_dir("/dev/fd")?.flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    for descriptor in open.filter(|descriptor| *descriptor > libc::STDERR_FILENO) {
        // SAFETY: it takes no pointer, and does nothing to a descriptor that has been closed meanwhile.
        unsafe { libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC) };
    }
    Ok(())
}

#[test]
fn no_flag_about_a_cluster_carries_over() {
    let given = "-b old:9092 -X sasl.password=x --preset spring --group g --budget off --read-only --colors 16 --ascii";
    let parser = Options::augment_args(clap::Command::new("parkwatch")).no_binary_name(true);
    let options = Options::from_arg_matches(&parser.get_matches_from(given.split(' '))).unwrap();
    assert_eq!(arguments(&options, "-eu"), ["--profile=-eu", "--read-only", "--ascii", "--colors=16"]);
}
