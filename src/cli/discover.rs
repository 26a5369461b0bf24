//! Has a command discover its pipelines before it reports or acts.

use super::failure::{Failure, Outcome};
use super::output;
use crate::app::{App, Config, Launch, Watch};
use crate::pipeline::{Discovery, DiscoveryReport, NoSuchPipeline};
use crate::runtime::prelude::*;

/// Starts the app once its pipelines are found, and says what was not examined.
pub fn discover_and_start(config: Config, watch: &Watch) -> Outcome<App> {
    let launch = Launch::new(config)?;
    let report = launch.discovery.as_ref().map(look).transpose()?;
    let app = App::launch(launch, watch)?;
    if let Some(report) = report {
        report.caveats().iter().for_each(output::note);
        if app.pipelines().all().is_empty() {
            let advice = "--dlq-topic takes any topic for one";
            output::note(format!("{} None of them holds dead letters; {advice}.", report.headline()));
        }
    }
    Ok(app)
}

/// Takes up the dead-letter topics that have appeared since the start.
pub fn discover_again(app: &App) -> Outcome {
    app.discovery.as_ref().map(look).transpose().map(drop)
}

/// For a command that needs the pipelines of these topics alone, if they have any.
pub fn discover_topics(discovery: Option<&Discovery>, topics: Vec<String>) -> Outcome {
    if let Some(discovery) = discovery.filter(|_| !topics.is_empty()) {
        output::wait_for(&discovery.look(Some(topics)))?;
    }
    Ok(())
}

fn look(discovery: &Discovery) -> Outcome<Arc<DiscoveryReport>> {
    let failure =
        |error: anyhow::Error| if error.is::<NoSuchPipeline>() { Failure::usage(error) } else { error.into() };
    output::wait_for(&discovery.look(None)).map_err(failure)
}
