//! Loads the profile and the flags that every command takes.

use super::failure::{Failure, Outcome};
use super::output;
use crate::app::{Config, ImpliedPreset, Options};
use crate::kafka::{check_properties, list_property_names};

pub fn load(options: &Options, implied: Option<ImpliedPreset>) -> Outcome<Config> {
    let config = Config::load(options, implied).map_err(Failure::usage)?;
    let mut ignored = Vec::from_iter(config.ignored_properties.iter().map(String::as_str));
    for cluster in config.clusters.values() {
        ignored.extend(check_properties(cluster).map_err(Failure::usage)?);
    }
    if !ignored.is_empty() {
        let ignored = list_property_names(ignored);
        output::note(format!("parkwatch: ignoring {ignored}: only what parkwatch needs to connect is used"));
    }
    Ok(config)
}

/// A configuration with something to show: a pipeline, or metrics alone.
pub fn load_watched(options: &Options) -> Outcome<Config> {
    let config = load(options, None)?;
    require_something_to_watch(&config).map_err(Failure::usage)?;
    Ok(config)
}

pub(super) fn require_something_to_watch(config: &Config) -> anyhow::Result<()> {
    if config.has_rollout() && (config.clusters.is_empty() || config.team_id_rollout().is_none()) {
        Ok(())
    } else {
        config.require_pipeline()
    }
}
