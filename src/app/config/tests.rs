use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use regex::Regex;

use super::*;
use crate::pipeline::Preset;
use crate::vendors::posthog::metrics::METRIC_NAMES;

fn load_with(profile: impl AsRef<[u8]>, options: Options) -> Result<Config, String> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("prod.toml");
    std::fs::write(&path, profile).unwrap();
    std::fs::write(folder.path().join("password"), "hunter2\r\n").unwrap();
    std::fs::write(folder.path().join("kcat.conf"), "").unwrap();
    Config::load(&Options { config: Some(path), ..options }, None).map_err(|error| format!("{error:#}"))
}

fn load(profile: &str) -> Result<Config, String> {
    load_with(profile, Options::default())
}

const CLUSTER: &str = "[clusters.main]\nbrokers = \"kafka:9092\"\n";

#[test]
fn flags_alone_are_enough() {
    let options = Options { brokers: Some("kafka:9092".into()), preset: vec!["lago".into()], ..Options::default() };
    let config = Config::load(&options, None).unwrap();
    assert_eq!(config.pipelines[0].group.as_deref(), Some("lago_dev_events-raw"));
    assert_eq!(config.ledger.unwrap().topic, "parkwatch.ledger");
    assert_eq!(config.budget, Some(10_000_000));
}

#[test]
fn a_fault_names_the_key_and_the_line() {
    for (rest, expected) in [
        (
            "[pipelines.lago]\ndlq_topik = \"x\"",
            "line 4, at `dlq_topik`: unknown key `dlq_topik`; did you mean `dlq_topic`?",
        ),
        ("[pipelines.a]\npreset = \"lagoo\"", "line 4, at `preset`: unknown preset `lagoo`; did you mean `lago`?"),
        ("[pipelines.lago]\ncluster = \"mian\"", "line 4, at `cluster`: unknown cluster `mian`; did you mean `main`?"),
        ("[pipelines.lago]\ntopic = \"a b\"", "line 4, at `topic`: `a b` is no topic name"),
        ("[pipelines.lago]\nstaging_topic = \"s\"", "line 3, at `[pipelines.lago]`: `staging_topic` means nothing"),
        (
            "[pipelines.posthog]\ntopic = 't'\nformat.reason = '.why'",
            "needs `preset = \"posthog\"` or `preset = \"custom\"`",
        ),
        ("[replay]\nrate = \"fast\"", "line 4, at `rate`: invalid type"),
        ("[replay]\nlease = \"1s\"", "line 3, at `[replay]`: `lease` is from 2s"),
    ] {
        let error = load(&format!("{CLUSTER}{rest}\n")).unwrap_err();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn no_setting_makes_the_events_topic_the_target() {
    for rest in [
        "staging_topic = \"clickhouse_events_json\"",
        "staging_topic = \"eu_clickhouse_events_json\"\ntopic = \"other\"",
        "staging_topic = \"events\"\ntopic = \"events\"",
        "staging_topic = \"cdp_events_dlq\"",
        "staging_topic = \"events\"\n[pipelines.eu]\npreset = \"posthog\"\ntopic = \"events\"",
    ] {
        let error = load(&format!("{CLUSTER}[pipelines.posthog]\n{rest}\n")).unwrap_err();
        assert!(error.contains("staging_topic"), "{error}");
    }
}

#[test]
fn a_profile_from_windows_reads_the_same() {
    let text = format!("\u{feff}name = \"eu\"\n{CLUSTER}[pipelines.lago]\n").replace('\n', "\r\n");
    let utf16: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [text.into_bytes(), utf16] {
        assert_eq!(load_with(bytes, Options::default()).unwrap().name, "eu");
    }
}

#[test]
fn a_secret_comes_from_a_file_beside_the_profile_and_never_prints() {
    let config = load(&format!("{CLUSTER}properties = {{ \"sasl.password\" = {{ file = \"password\" }} }}\n")).unwrap();
    assert_eq!(config.clusters["main"].properties["sasl.password"].expose(), "hunter2");
    assert!(!format!("{config:?}").contains("hunter2"));
    let unquoted = format!("{CLUSTER}[clusters.main.properties]\n\"sasl.password\" = hunter2\n");
    assert!(!load(&unquoted).unwrap_err().contains("hunter2"));
}

#[test]
fn a_secret_in_the_wrong_place_is_not_quoted() {
    for rest in [
        "properties = 'sasl.password=hunter2'",
        "[pipelines.lago]\nclickhouse = 'https://me:hunter2@host'",
        "[pipelines.lago.clickhouse]\nurl = 'http://me:hunter2@bad host'",
        "[metrics]\nurls = 'http://me:\"hunter2\", expected @host'",
        "[metrics]\nurls = [\n'ftp://me:hunter2@host/?a=b',\n]",
        "[loops]\ntoken: 'hunter2=='",
    ] {
        let error = load(&format!("{CLUSTER}{rest}\n")).unwrap_err();
        assert!(error.contains(", line ") && !error.contains("hunter2"), "{error}");
    }
    assert!(load("budget = 5").unwrap_err().ends_with("invalid type: integer, expected a string"));
}

#[test]
fn choosing_a_pipeline_does_not_move_the_ledger() {
    let profile = "[clusters.a]\nbrokers = \"a\"\n[clusters.b]\nbrokers = \"b\"\n\
                   [pipelines.lago]\ncluster = \"b\"\n[pipelines.posthog]\ncluster = \"a\"\n";
    let config = load_with(profile, Options { preset: vec!["posthog".into()], ..Options::default() }).unwrap();
    assert_eq!(config.pipelines.len(), 1);
    assert_eq!(config.pipelines[0].dlq_cluster, "a");
    assert_eq!(config.ledger.unwrap().cluster, "b");
}

#[test]
fn discovery_asks_about_posthogs_cdp_parks_before_its_ingestion_parks() {
    let first_to_recognise = |headers: &[&str], value: &str| {
        let headers = headers.iter().map(|name| crate::record::Header::new(*name, "x")).collect();
        let record = Record { headers, value: Some(value.as_bytes().into()), ..Record::default() };
        presets().iter().find(|preset| preset.format.recognises(&record)).map(|preset| preset.name)
    };
    let headers = ["dlq_step", "dlq_reason", "dlq_timestamp", "dlq_hog_flow_ids"];
    assert_eq!(first_to_recognise(&headers, "{}"), Some("posthog"));
    assert_eq!(first_to_recognise(&headers[..3], "{}"), Some("posthog-ingestion"));
    assert_eq!(first_to_recognise(&headers[1..3], "{}"), None);
    let event = r#""event":{"organization_id":"o","external_subscription_id":"s","transaction_id":"t","code":"c"}"#;
    assert_eq!(first_to_recognise(&[], &format!(r#"{{{event},"initial_error_message":""}}"#)), Some("lago"));
    assert_eq!(first_to_recognise(&[], &format!("{{{event}}}")), None);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(7), ..ProptestConfig::default() })]

    #[test]
    fn no_bytes_panic_a_preset_and_every_park_can_be_sent(record in crate::pipeline::tests::any_record()) {
        for Preset { format, .. } in presets() {
            prop_assert_eq!(format.park(&record).is_ok(), format.outgoing(&record).is_ok());
        }
    }
}

const SAMPLE: &str = include_str!("../../../docs/sample-profile.toml");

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
    let mut bare = load(&format!("{CLUSTER}[pipelines.lago]\n[pipelines.posthog]\n")).unwrap();
    // The scrapers fill these in when they start.
    bare.metrics.names = bare.metrics.names.or(&METRIC_NAMES);
    let [sampled, default] = [load(SAMPLE).unwrap(), bare].map(|config| format!("{config:#?}"));
    assert_eq!(sampled.lines().zip(default.lines()).find(|(sampled, default)| sampled != default), None);
}

#[test]
fn the_sample_has_every_key_and_no_other() {
    toml::from_str::<Profile>(&whole_sample()).unwrap();
    let mut sampled = BTreeMap::new();
    collect_keys(&toml::from_str(&whole_sample()).unwrap(), "", &mut sampled);
    // The user names the keys of these.
    let named = [
        "clusters.",
        "clusters.main.properties.",
        "clusters.main.oidc.extensions.",
        "pipelines.",
        "pipelines.any.retry_topics.",
        "keys.",
        "metrics.headers.",
        "metrics.signals.",
        "rollouts.",
        "rollouts.orders-v2.metrics.",
    ];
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
    let page = include_str!("../../../docs/reference/install.md");
    let example = page.split("```").find_map(|block| block.strip_prefix("toml")).unwrap();
    assert_eq!(load(example).unwrap().pipelines.len(), 2);
}

#[test]
fn the_flags_proxy_comes_first_then_a_clusters_own_and_each_server_goes_with_its_cluster() {
    let profile = "proxy = 'socks5://all:1'\n[clusters.a]\nbrokers = 'a:1'\nproxy = 'socks5://own:1'\n[clusters.b]\nbrokers = 'b:1'\n\
                   [pipelines.posthog]\ncluster = 'a'\n[pipelines.lago]\ncluster = 'b'\nclickhouse.url = 'http://c'";
    let proxies = |flag: Option<&str>| {
        let config = load_with(profile, Options { proxy: flag.map(String::from), ..Options::default() }).unwrap();
        let Config { clusters, clickhouse, metrics, loops, .. } = &config;
        [&clusters["a"].proxy, &metrics.proxy, &loops.proxy, &clusters["b"].proxy, &clickhouse["lago"].proxy]
            .map(|proxy| proxy.as_ref().unwrap().to_string().replace("socks5://", ""))
    };
    assert_eq!(proxies(None), ["own:1", "own:1", "own:1", "all:1", "all:1"]);
    assert_eq!(proxies(Some("socks5h://flag:1")), ["flag:1"; 5]);
}
