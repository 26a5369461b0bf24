//! Holds `src` to the layout that `docs/architecture.md` describes.

use std::collections::BTreeMap;
use std::path::Path;

use petgraph::algo::tarjan_scc;
use petgraph::graphmap::DiGraphMap;
use regex::Regex;

/// Each folder may use only those before it.
const LAYERS: [&str; 21] = [
    "record",
    "runtime",
    "filter",
    "http",
    "kafka",
    "schema",
    "edit",
    "pipeline",
    "parks",
    "consumers",
    "rollout",
    "tail",
    "replay",
    "timeline",
    "alerts",
    "gates",
    "vendors",
    "app",
    "tui",
    "demo",
    "cli",
];

/// Every file in a folder of `src`, by its path there.
fn sources() -> BTreeMap<String, String> {
    let (src, mut files) = (Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), BTreeMap::new());
    let mut folders = Vec::from(LAYERS.map(|layer| src.join(layer)));
    while let Some(folder) = folders.pop() {
        for path in folder.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
            if path.is_dir() {
                folders.push(path);
            } else if path.extension().is_some_and(|extension| extension == "rs") {
                let name = path.strip_prefix(&src).unwrap().to_str().unwrap().to_owned();
                files.insert(name, std::fs::read_to_string(path).unwrap());
            }
        }
    }
    assert!(files.len() > 100);
    files
}

/// The first group of each match.
fn captures<'a>(pattern: &Regex, text: &'a str) -> Vec<&'a str> {
    pattern.captures_iter(text).map(|found| found.get(1).unwrap().as_str()).collect()
}

fn type_definition() -> Regex {
    Regex::new(r"(?m)^(?:pub\S* )?(?:struct|enum|trait|type) (\w+)").unwrap()
}

#[test]
fn no_import_runs_upward() {
    let (import, rank) =
        (Regex::new(r"\bcrate::(\w+)").unwrap(), |name: &str| LAYERS.iter().position(|it| *it == name));
    for (file, text) in sources() {
        let own = rank(file.split('/').next().unwrap());
        for layer in captures(&import, &text) {
            assert!(rank(layer) <= own, "{file} uses {layer}");
        }
    }
}

#[test]
fn each_type_has_a_name_of_its_own() {
    let (files, definition, mut seen) = (sources(), type_definition(), BTreeMap::new());
    for (file, text) in &files {
        for name in captures(&definition, text) {
            assert_eq!(seen.insert(name, file), None, "{file} defines {name} again");
        }
    }
}

/// A name counts as imported from the file that defines it, whichever `mod.rs` passes it on.
#[test]
fn no_files_import_each_other_in_a_circle() {
    let (files, word) = (sources(), Regex::new(r"(\w+)").unwrap());
    let import = Regex::new(r"(?m)^use ((?:crate|super|self)::[^;]*);").unwrap();
    let definition = Regex::new(r"(?m)^pub\S* (?:async )?(?:struct|enum|trait|type|fn|const|static) (\w+)").unwrap();
    let mut homes = BTreeMap::<&str, Vec<&str>>::new();
    for (file, text) in &files {
        captures(&definition, text).into_iter().for_each(|name| homes.entry(name).or_default().push(file));
    }
    let mut graph = DiGraphMap::<&str, ()>::new();
    for (file, text) in &files {
        for path in captures(&import, text) {
            // Only a function or a constant can share its name, and its folder then tells which is meant.
            let folder = file.rsplit_once('/').unwrap().0;
            let start =
                path.strip_prefix("crate::").map_or(folder.split('/').next().unwrap(), |path| captures(&word, path)[0]);
            for name in captures(&word, path).into_iter().filter(|name| !path.contains(&format!("{name}::"))) {
                let found: Vec<_> =
                    homes.get(name).into_iter().flatten().filter(|home| home.starts_with(start)).collect();
                if let [home] = found[..] {
                    graph.add_edge(file, home, ());
                }
            }
        }
    }
    assert!(graph.edge_count() > 1000);
    assert_eq!(Vec::from_iter(tarjan_scc(&graph).into_iter().filter(|files| files.len() > 1)), [[""; 0]; 0]);
}

#[test]
fn a_vendor_is_named_only_in_its_corner() {
    let vendor = Regex::new(r"(?i)posthog|\blago|cdp|\bhog[ _]|clickhouse").unwrap();
    let corner = Regex::new(r"^(vendors|demo|app)/|/(posthog|lago)[/.]").unwrap();
    // A front end lists a vendor's views and commands, and version 1 of the ledger has one vendor's word in it.
    let is_wiring = Regex::new(r#"\b(posthog|lago)(::|;)|^use |alias = "clickhouse""#).unwrap();
    for (file, text) in sources().into_iter().filter(|(file, _)| !corner.is_match(file)) {
        let named = text.lines().find(|line| vendor.is_match(line) && !is_wiring.is_match(line));
        assert_eq!(named, None, "in {file}");
    }
}

#[test]
fn librdkafka_is_called_unsafely_in_one_folder() {
    let raw = Regex::new(r"rdkafka::bindings|rdkafka_sys|\brd_kafka_\w+\(").unwrap();
    for (file, text) in sources().into_iter().filter(|(file, _)| !file.starts_with("kafka/sys/")) {
        assert!(!raw.is_match(&text), "{file}");
    }
}
