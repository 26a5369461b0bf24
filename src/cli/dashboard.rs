//! The dashboard: `parkwatch` with no command, and `parkwatch demo` on an embedded broker.

use std::path::Path;

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use super::switch;
use crate::cli::prelude::*;
use crate::demo::{Demo, scale_worker};
use crate::replay::skip::SkipResult;
use crate::tui::{Dashboard, Departure, ProfileSwitch};

pub fn run(options: &Options) -> Outcome {
    show(options, Some(switch::offer(options)))
}

fn show(options: &Options, profiles: Option<ProfileSwitch>) -> Outcome {
    let config = load_watched(options)?;
    let dashboard = Dashboard::new(&config).map_err(Failure::usage)?;
    let app = App::start(config, &Watch { alert_hook: true, ..Watch::everything() })?;
    let result = dashboard.run(&app, profiles);
    if let Ok(Departure::Switch(profile)) = &result {
        return switch::stop_and_open(options, profile, || stop(&app));
    }
    stop(&app);
    Ok(result.map(drop)?)
}

fn stop(app: &App) {
    for hold in app.replays.holds().iter().filter(|hold| hold.ending.is_none()) {
        let id = clean(&hold.id);
        output::note(format!("Ending the batch in flight of {id}. To carry on: parkwatch replay resume {id}"));
    }
    let skips = app.skips.running();
    skips.iter().for_each(|skip| output::note(format!("Bringing the skip {} to rest.", clean(&skip.id))));
    app.stop();
    for skip in skips {
        let unfinished =
            format!("{} is unfinished, and its consumer may be stopped. Skip that partition again.", skip.id);
        let ended = |it: SkipResult| [format!("{}.", it.headline())].into_iter().chain(it.details()).join("\n");
        output::note(skip.result().map_or(unfinished, ended));
    }
}

#[derive(Debug, clap::Args)]
pub struct DemoArgs {
    /// Print the path of the demo's profile, and keep the demo running until interrupted
    #[arg(long)]
    serve: bool,
    /// The demo's hooks
    #[arg(long, hide = true, num_args = 2, value_names = ["FILE", "REPLICAS"])]
    scale_worker: Vec<String>,
}

pub fn demo(args: &DemoArgs, options: Options) -> Outcome {
    if let [file, replicas] = &args.scale_worker[..] {
        return Ok(scale_worker(Path::new(file), replicas)?);
    }
    // The user takes whatever the demo shows for a toy, so no flag may point it at a real cluster.
    if options.names_a_connection() || options.config.is_some() || options.profile.is_some() {
        return Err(Failure::usage(
            "the demo has a broker and a profile of its own: leave out -b, -X, -F, -c and -p, and --command-config",
        ));
    }
    if options.proxy.is_some() || !options.metrics_header.is_empty() {
        return Err(Failure::usage("the demo has servers of its own: leave out --proxy and --metrics-header"));
    }
    if args.serve {
        return serve();
    }
    let demo = Demo::start()?;
    show(&Options { config: Some(demo.profile()), ..options }, None)
}

fn serve() -> Outcome {
    let mut signals = Signals::new([SIGINT, SIGTERM, SIGHUP])?;
    let demo = Demo::start()?;
    let profile = demo.profile().display().to_string();
    output::print(&profile)?;
    output::note(format!("The demo runs until Ctrl-C. In another terminal, try: parkwatch -c {profile} status"));
    signals.forever().next();
    Ok(())
}
