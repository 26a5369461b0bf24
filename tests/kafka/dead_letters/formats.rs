//! The language of `format` tables: conventions that a profile describes, and presets whose keys it overrides.

use serde_json::Value;

use super::shop::{DRY_RUN, START, Shop, fields, first_plan};
use crate::support::{Parkwatch, Rec, StandIn, kafka, lago, posthog};

/// The named fields of each park, as an export gives them.
fn exported(parkwatch: &Parkwatch, names: &str) -> Vec<String> {
    parkwatch.run(&["parks", "--export", "parks.jsonl"]).exits(0);
    let path = parkwatch.home().join("parks.jsonl");
    let lines = std::fs::read_to_string(&path).unwrap();
    std::fs::remove_file(path).unwrap();
    lines.lines().map(|line| fields(&serde_json::from_str::<Value>(line).unwrap()["park"], names)).collect()
}

fn header_names(record: &Rec) -> Vec<String> {
    record.headers.iter().map(|(name, _)| String::from_utf8_lossy(name).into()).collect()
}

#[test]
fn a_profile_describes_binary_numbers_repeated_headers_and_exceptions() {
    let shop = Shop::new();
    let orders = shop.orders(2);
    let park = |prefix: &str, order: &Rec, group: &str| {
        let header = |name| format!("{prefix}{name}");
        Rec { timestamp: None, ..order.clone() }
            .header("trace", "kept")
            .header(header("topic"), &shop.topic)
            .header(header("topic"), "an-older-failure")
            .header(header("partition"), 0_i32.to_be_bytes())
            .header(header("offset"), order.offset.to_be_bytes())
            .header("app", group.strip_prefix("pre-").unwrap())
            .header("class", "a.b.Wrapper")
            .header("stack", "a.b.Wrapper\n\tat x\nCaused by: a.b.Root: no stock\n\tat y")
    };
    let group = format!("pre-{}", shop.billing);
    kafka().commit_ends(&group, &shop.topic);
    let parks = [park("old-", &orders[0], &group), park("new-", &orders[0], &group), park("new-", &orders[1], "pre-x")];
    kafka().produce(&shop.dlq, parks);
    let format = "prefixes = ['new-', 'old-']
        origin_topic = { from = 'header.{prefix}topic', repeated = 'first' }
        origin_partition = { from = 'header.{prefix}partition', binary = [4] }
        origin_offset = { from = 'header.{prefix}offset', binary = [8] }
        group = { from = 'header.app', prepend = 'pre-' }
        exceptions = [{ class = 'header.class', stack = 'header.stack', steps = { Wrapper = 'wrap' } }]";
    let parkwatch = shop.parkwatch(&shop.custom("own", &group, format));
    assert_eq!(exported(&parkwatch, "step error"), ["wrap Wrapper; caused by Root: no stock"; 3]);

    let _consumer = shop.consumer(&group, |_| None);
    assert_eq!(first_plan(&parkwatch.json(&START)), "1 planned, 1 other-group, 1 duplicate");
    assert_eq!(Vec::from_iter(shop.sent().iter().map(header_names)), [["trace", "parkwatch-run", "parkwatch-origin"]]);
}

#[test]
fn a_tenant_of_the_profiles_own_leaves_the_rest_of_a_convention_as_it_is() {
    let shop = Shop::new();
    let orders =
        Vec::from_iter(shop.orders(3).into_iter().zip(["a", "b", "a"]).map(|(it, at)| it.header("x-shop", at)));
    shop.park(&shop.billing, &orders);
    let _billing = shop.consumer(&shop.billing, |_| None);
    let table = shop.spring("orders", &shop.billing);
    let parkwatch = shop.parkwatch(&format!("{table}format.tenant = 'header.x-shop'\n"));
    assert_eq!(exported(&parkwatch, "tenant error"), ["a no stock", "b no stock", "a no stock"]);
    parkwatch.run(&DRY_RUN).exits(0).prints("Spring's failure and retry headers are removed");
    parkwatch.run(&[&START[..], &["--filter", "tenant = a"]].concat()).exits(0);
    assert_eq!(shop.sent_ids(), [0, 2]);
    assert_eq!(header_names(&shop.sent()[0]), ["x-shop", "parkwatch-run", "parkwatch-origin"]);

    // The ledger can know a second park of a replayed record only by its identity.
    shop.park(&shop.billing, &orders[..1]);
    let plan = first_plan(&shop.parkwatch(&table).json(&DRY_RUN));
    assert!(plan.starts_with("1 planned"), "{plan}");
}

#[test]
fn labels_of_the_profiles_own_change_nothing_that_posthog_stages() {
    let posthog = posthog::Pipeline::create(kafka());
    let park = |event: Rec, offset| posthog.park(event.header("x-own", "1772700000"), offset, "filter", "no global");
    let (good, crossed) = (posthog::event(42, "good"), posthog::event(42, "crossed").set_header("team_id", "7"));
    let parks = [park(good.clone(), 0), park(good, 0), park(crossed, 1)];
    kafka().produce(&posthog.dlq, parks.clone());
    let keys = "reason step tenant event destination failed_at";
    let format = String::from_iter(keys.split(' ').map(|key| format!("{key} = 'header.x-own'\n")));
    let profile = posthog.profile(&kafka().create_ledger());
    let parkwatch = Parkwatch::with_profile(&format!("{profile}[pipelines.posthog.format]\n{format}"));
    let own = format!("{}2026-03-05T08:40:00Z", "1772700000 ".repeat(5));
    assert_eq!(exported(&parkwatch, "error step tenant event destination failed_at"), [&*own; 3]);

    let _worker = StandIn::start(kafka(), &posthog.worker_group, &posthog.staging, |_, _| true);
    let usual = first_plan(&Parkwatch::with_profile(&profile).json(&DRY_RUN));
    assert!(usual.contains("1 duplicate") && usual.contains("1 cross-tenant"), "{usual}");
    assert_eq!(first_plan(&parkwatch.json(&START)), usual);
    let [staged] = &kafka().read_all(&posthog.staging)[..] else { panic!("one record is staged") };
    assert_eq!((&staged.value, &staged.headers[..staged.headers.len() - 2]), (&parks[0].value, &parks[0].headers[..]));
}

#[test]
fn labels_of_the_profiles_own_change_nothing_that_lago_is_sent() {
    let lago = lago::Pipeline::create(kafka());
    let [good, charged] = ["tx-1", "tx-2"].map(lago::Event::new);
    kafka().produce(&lago.dlq, [good.park("build_enriched_event"), charged.park("fetch_pay_in_advance_charge")]);
    let format = "[pipelines.lago.format]\ntenant = '.event.transaction_id'\nstep = 'header.none'\n";
    let parkwatch = Parkwatch::with_profile(&(lago.profile(&kafka().create_ledger()) + format));
    assert_eq!(exported(&parkwatch, "tenant step"), ["tx-1 ", "tx-2 "]);

    let _processor = lago.processor();
    assert_eq!(first_plan(&parkwatch.json(&START)), "1 planned, 1 partly-processed");
    let [sent] = &kafka().read_all(&lago.raw)[..] else { panic!("one record is sent") };
    assert_eq!((sent.key.clone(), sent.value.clone()), (Some(good.raw_key().into()), Some(good.parked_bytes().into())));
}

#[test]
fn a_format_without_a_preset_is_custom_whatever_its_pipeline_is_called() {
    let shop = Shop::new();
    kafka().produce(&shop.dlq, [Rec::new("{}").header("why", "not from Spring")]);
    let table = shop.custom("spring", &shop.billing, "reason = 'header.why'");
    for table in [table.replace("preset = 'custom'\n", ""), table] {
        assert_eq!(exported(&shop.parkwatch(&table), "error"), ["not from Spring"]);
    }
}

#[test]
fn a_mistake_in_a_format_names_its_key_and_line() {
    for (preset, format, expected) in [
        ("lago", "payload = '.event'", "line 6, at `[pipelines.a.format]`: the preset `lago` needs its own `payload`"),
        ("lago", "failed_at = '.at'", "the preset `lago` needs its own `failed_at`"),
        ("posthog", "group = 'header.g'", "needs its own `group` to replay safely; you can set `reason`, `step`"),
        ("posthog", "tenant = 'header.{prefix}t'", "`header.{prefix}t` needs `prefixes`"),
        ("sprng", "tenant = '.t'", "line 4, at `preset`: unknown preset `sprng`; did you mean `spring`?"),
        ("spring", "tennant = '.t'", "line 7, at `tennant`: unknown key `tennant`; did you mean `tenant`?"),
        ("spring", "tenant = 'x-shop'", r#"line 7, at `tenant`: write "header.x-shop" for a header"#),
        ("spring", "tenant = 5", "line 7, at `tenant`: invalid type: integer, expected a header or a JSON path"),
        ("spring", "group = { form = 'header.g' }", "line 7, at `group`: unknown key `form`; did you mean `from`?"),
        ("spring", "group = { from = 'header.g', repeated = 'frist' }", "line 7, at `group`: unknown value `frist`"),
        ("spring", "group = { from = 'header.g', binary = [32] }", "line 7, at `group`: `binary` lists sizes in bytes"),
        ("spring", "group = { from = '.g', binary = [4] }", "line 7, at `group`: `repeated` and `binary` are for a"),
        ("spring", "key = { from = '.k', prepend = 'x' }", "line 6, at `[pipelines.a.format]`: `payload` and `key`"),
        ("spring", "retried = { above = 1 }", "line 7, at `retried`: missing field `attempts`"),
        ("spring", "exceptions = [{ clas = '.c' }]", "line 7, at `exceptions`: unknown key `clas`; did you mean"),
        ("connect", "step = 'header.{prefix}s'", "line 6, at `[pipelines.a.format]`: `header.{prefix}s` needs"),
        ("custom", "tenant = '.t'", "line 6, at `[pipelines.a.format]`: missing field `reason`"),
        ("custom", "reason = '.r'", "line 3, at `[pipelines.a]`: the pipeline `a` needs a `topic`"),
    ] {
        let cluster = format!("[clusters.main]\nbrokers = '{}'\n", kafka().brokers);
        let table = format!("[pipelines.a]\npreset = '{preset}'\ndlq_topic = 'dlq'\n[pipelines.a.format]\n{format}\n");
        Parkwatch::with_profile(&(cluster + &table)).run(&["parks"]).exits(2).warns(expected);
    }
}
