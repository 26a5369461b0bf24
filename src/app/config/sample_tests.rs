//! Holds the manual's profiles to the code.

use std::collections::{BTreeMap, BTreeSet};

use regex::Regex;

use super::*;
use crate::vendors::posthog::metrics::METRIC_NAMES;

const SAMPLE: &str = include_str!("../../../docs/sample-profile.toml");

fn load(text: &str) -> Config {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("prod.toml"), text).unwrap();
    std::fs::write(folder.path().join("kcat.conf"), "").unwrap();
    Config::load(&Options { config: Some(folder.path().join("prod.toml")), ..Options::default() }, None).unwrap()
}

/// The sample with nothing commented out, and with plain strings for its secrets.
fn whole_sample() -> String {
    let text = Regex::new(r"(?m)^# (\[|\w+ = )").unwrap().replace_all(SAMPLE, "$1");
    Regex::new(r#"\{ env = "\w+" \}"#).unwrap().replace_all(&text, "'secret'").into_owned()
}

/// The keys of each table, under its path. Pipelines count as one table, since each preset has keys of its own.
fn collect_keys(table: &toml::Table, path: &str, keys: &mut BTreeMap<String, BTreeSet<String>>) {
    for (key, value) in table {
        keys.entry(path.to_owned()).or_default().insert(key.clone());
        if let Some(inner) = value.as_table() {
            collect_keys(inner, &format!("{path}{}.", if path == "pipelines." { "any" } else { key }), keys);
        }
    }
}

#[test]
fn the_sample_gives_the_defaults() {
    let mut bare = load("[clusters.main]\nbrokers = 'kafka:9092'\n[pipelines.lago]\n[pipelines.posthog]\n");
    // The scrapers fill these in when they start.
    bare.metrics.names = bare.metrics.names.or(&METRIC_NAMES);
    let [sampled, default] = [load(SAMPLE), bare].map(|config| format!("{config:#?}"));
    assert_eq!(sampled.lines().zip(default.lines()).find(|(sampled, default)| sampled != default), None);
}

#[test]
fn the_sample_has_every_key_and_no_other() {
    toml::from_str::<Profile>(&whole_sample()).unwrap();
    let mut sampled = BTreeMap::new();
    collect_keys(&toml::from_str(&whole_sample()).unwrap(), "", &mut sampled);
    // The user names the keys of these.
    let named = ["clusters.", "clusters.main.properties.", "pipelines.", "pipelines.any.retry_topics.", "keys."];
    sampled.retain(|path, _| !named.contains(&path.as_str()));
    for (path, keys) in sampled {
        // Serde lists a table's keys when it meets another.
        let refusal = toml::from_str::<Profile>(&format!("{path}another = 0")).unwrap_err();
        let known = refusal.message().split('`').skip(3).step_by(2).map(String::from).collect();
        assert_eq!(keys, known, "in [{path}]");
    }
}

#[test]
fn the_manuals_example_loads() {
    let example = include_str!("../../../docs/profiles.md").split("```").nth(1).unwrap().strip_prefix("toml").unwrap();
    assert_eq!(load(example).pipelines.len(), 2);
}
