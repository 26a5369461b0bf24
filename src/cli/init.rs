//! `init`: writes a profile for what a cluster has, and makes parkwatch's own topics.

use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use crate::app::{StagingTopic, draft, presets};
use crate::cli::prelude::*;
use crate::pipeline::Survey;

#[derive(Debug, clap::Args)]
#[command(
    after_help = "The profile goes to the new file that -c or -p names, or else to stdout. No file is overwritten. A \
                        secret in -X is written as the name of a variable. --create-topics leaves existing topics as they are."
)]
pub struct InitArgs {
    /// Create the ledger and the staging topics, where they are missing
    #[arg(long)]
    create_topics: bool,
    /// Look only at topics whose names contain this
    #[arg(long, value_name = "TEXT")]
    only: Option<String>,
}

pub fn run(args: &InitArgs, options: &Options) -> Outcome {
    if args.create_topics && options.read_only {
        return Err(read_only());
    }
    let path = options.profile_path().map_err(Failure::usage)?;
    let described =
        path.as_ref().map_or(!options.preset.is_empty() || !options.pipeline.is_empty(), |path| path.exists());
    match &path {
        _ if described && args.create_topics => {
            let config = load_with_cluster(options)?;
            if config.read_only {
                return Err(read_only());
            }
            let app = discover_and_start(config, &Watch::default())?;
            let pipelines = app.pipelines().all();
            let staging = pipelines.iter().filter_map(|pipeline| StagingTopic::of(pipeline));
            create_topics(&app, staging.collect())
        }
        Some(path) if described => Err(Failure::usage(format!(
            "{} exists, and init overwrites nothing; name another file, or add --create-topics to make its topics",
            path.display()
        ))),
        _ => write_profile(args, options, path.as_deref()),
    }
}

fn read_only() -> Failure {
    Failure::usage("read-only: no topic is created")
}

fn load_with_cluster(options: &Options) -> Outcome<Config> {
    let config = load(options, None)?;
    config.require_cluster().map_err(Failure::usage)?;
    Ok(config)
}

fn write_profile(args: &InitArgs, options: &Options, path: Option<&Path>) -> Outcome {
    // A preset without a usual dead-letter topic is no pipeline yet, only something to look for.
    let nameless =
        |name: &String| presets().iter().any(|preset| preset.name == name && preset.dlq_topic_for(None).is_none());
    let mut flags = Options { config: None, profile: None, ..options.clone() };
    flags.preset.retain(|name| options.dlq_topic.is_some() || !nameless(name));
    let app = App::start(load_with_cluster(&flags)?, &Watch::default())?;
    let (context, wanted, only) = (app.context.clone(), options.preset.clone(), args.only.clone().unwrap_or_default());
    let survey = output::wait_for(&app.context.task(move |job| {
        let cluster = context.clusters.iter().next().context("there is no cluster to look at")?;
        Survey::of(cluster, presets(), &wanted, &context.pipelines.all(), &only, job)
    }))?;

    let name = path.and_then(Path::file_stem).map_or(app.config().name.as_str().into(), |stem| stem.to_string_lossy());
    let draft = draft(&name, &survey.cluster, &survey.found, options).map_err(Failure::usage)?;
    match path {
        Some(path) => {
            save(path, &draft.text)
                .map_err(|error| Failure::usage(format!("cannot write {}: {error}", path.display())))?;
            output::print(path.display().to_string())?;
        }
        None => output::print(draft.text.trim_end())?,
    }
    report(&survey, &draft.variables);
    if args.create_topics { create_topics(&app, StagingTopic::found(&survey)) } else { Ok(()) }
}

fn save(path: &Path, text: &str) -> std::io::Result<()> {
    path.parent().map(std::fs::create_dir_all).transpose()?;
    // Users add passwords to it.
    std::fs::File::options().write(true).create_new(true).mode(0o600).open(path)?.write_all(text.as_bytes())
}

fn report(survey: &Survey, variables: &[String]) {
    for found in &survey.found {
        let to_check = found.names.iter().filter(|name| name.warning.is_some()).map(|name| name.key).join(", ");
        let check = if to_check.is_empty() { String::new() } else { format!("; check its {to_check}") };
        let topic = found.get("dlq_topic").unwrap_or_default();
        output::note(format!("Pipeline {}: parks on {topic}{check}.", found.preset));
    }
    if survey.found.is_empty() {
        output::note("No pipeline was recognised among the topics that this login can see; name yours in the profile.");
    }
    survey.remarks.iter().for_each(output::note);
    if !variables.is_empty() {
        output::note(format!("The profile holds no secret. Set {} before you use it.", variables.join(" and ")));
    }
}

fn create_topics(app: &App, staging: Vec<StagingTopic>) -> Outcome {
    let mut failure = Ok(());
    for made in output::wait_for(&app.create_topics(staging))? {
        match made {
            Ok(made) if made.new => output::note(format!("Created {} on {}.", made.topic, made.cluster)),
            Ok(made) => output::note(format!("{} is on {} already, and stays as it is.", made.topic, made.cluster)),
            Err(error) if failure.is_ok() => failure = Err(error.into()),
            Err(error) => output::note(format!("parkwatch: {error:#}")),
        }
    }
    failure
}
