//! PostHog's dead letters, and which of them its replay worker must never be given.

use super::event::{EventBody, header_team};
use crate::pipeline::{Format, Hazard, HazardKind, Park, ParkWords, Recipient, Undecodable};
use crate::record::skim::Raw;
use crate::record::{Header, Outgoing};
use crate::rollout::BodyTeam;
use crate::runtime::prelude::*;

#[derive(Debug)]
pub struct PostHogFormat;

/// Each kind of function, and the header that lists those of that kind that failed.
const LISTS: [(&str, &str); 2] = [("hog_function", "dlq_hog_function_ids"), ("hog_flow", "dlq_hog_flow_ids")];

pub const INGESTION_TOPIC: &str = "events_plugin_ingestion";

/// The steps at which the CDP consumer parks.
const STEPS: [&str; 5] = ["parse", "lookup", "filter", "inputs", "process"];

const fn poison(why: &'static str) -> Hazard {
    Hazard { kind: HazardKind::Poison, why }
}

static CROSS_TENANT: Hazard = Hazard {
    kind: HazardKind::CrossTenant,
    why: "the header and the body name different teams, and the worker would deliver to the body's",
};
static NO_STEP: Hazard = poison("the worker crashes on a record without `dlq_step`");
static NOT_JSON: Hazard = poison("the worker crashes on a body that is null or not a JSON object");
static NO_TEAM: Hazard = poison("the worker crashes on a body without a `team_id`");
static BROKEN_PROPERTIES: Hazard = poison("the worker crashes on broken JSON in `properties`");
static BROKEN_PERSON: Hazard = poison("the worker crashes on broken JSON in `person_properties`");
static NOT_STAGED: Hazard = Hazard {
    kind: HazardKind::Misplaced,
    why: "they are parks of PostHog's CDP consumer, and on its events topic they would be stored and delivered twice. \
          The preset `posthog` replays them through a staging topic",
};
static OF_INGESTION: Hazard = Hazard {
    kind: HazardKind::Misplaced,
    why: "they are parks of the ingestion consumer, and the worker would deliver events that were never ingested. \
          The preset `posthog-ingestion` replays them",
};

impl Format for PostHogFormat {
    fn words(&self) -> ParkWords {
        ParkWords { tenant: Some("team".into()), event: None, destination: Some("function".into()) }
    }

    fn park(&self, record: &Record) -> Result<Park, Undecodable> {
        let header = |name| record.header_text(name).map(String::from);
        let body = EventBody::skim(record.body());
        let named = ["dlq_team_id", "team_id"].map(|name| record.header(name).and_then(header_team));
        let body_team = match body.team() {
            BodyTeam::Is(team) => Some(team),
            _ => None,
        };
        let destination = LISTS.into_iter().flat_map(|(_, list)| header(list)).reduce(|all, more| all + "," + &more);
        Ok(Park {
            partial: false,
            step: header("dlq_step").unwrap_or_default(),
            reason: reason(record),
            tenant: named[0].or(named[1]).or(body_team).map(|team| team.to_string()),
            event: body.event().map(String::from),
            recipients: destination.clone(),
            destination,
            failed_at: record.header_text("dlq_timestamp").and_then(|time| text::parse_time(&time)),
            identity: identity(record),
            hazard: hazard(record, named, &body).or_else(|| is_ingestion_park(record).then_some(&OF_INGESTION)),
            target: None,
            origin: None,
            came_at: None,
            retried: false,
            incomplete: false,
            attempts: None,
            unknown: Vec::new(),
        })
    }

    fn recognises(&self, record: &Record) -> bool {
        is_cdp_park(record)
    }

    fn whole_error(&self, park: &Record) -> Option<String> {
        Some(reason(park))
    }

    fn outgoing(&self, park: &Record) -> Result<Outgoing, Undecodable> {
        Ok(Outgoing::copy_of(park))
    }

    /// The worker runs the functions that a record lists, and two parks of one event and step may list different ones.
    fn outgoing_to(&self, first: &Record, others: &[Record], to: &[Recipient]) -> Result<Outgoing, Undecodable> {
        let mut outgoing = Outgoing::copy_of(first);
        let named = |parks: &[&Record], list: &str| -> Vec<String> {
            let lists = parks.iter().filter_map(|park| park.header_text(list));
            let ids = lists.flat_map(|list| list.split(',').map(|id| id.trim().to_owned()).collect_vec());
            ids.filter(|id| to.contains(&Recipient::named(id))).unique().collect()
        };
        let own = LISTS.map(|(_, list)| first.header_text(list).unwrap_or_default());
        if to.is_empty() || Recipient::all_of(own.iter().map(|list| Some(&**list))) == to {
            return Ok(outgoing);
        }
        let parks: Vec<&Record> = [first].into_iter().chain(others).collect();
        let lists = LISTS.map(|(kind, list)| (kind, list, named(&parks, list)));
        if lists.iter().map(|(.., ids)| ids.len()).sum::<usize>() < to.len() {
            return Err(Undecodable("another park of its event, which names more functions, has expired"));
        }
        let kinds: Vec<&str> = lists.iter().filter(|(.., ids)| !ids.is_empty()).map(|(kind, ..)| *kind).collect();
        let edits = lists.iter().map(|(_, list, ids)| (*list, ids.join(","))).chain([("dlq_kinds", kinds.join(","))]);
        for (name, value) in edits {
            outgoing.headers.retain(|header| *header.name != *name.as_bytes());
            outgoing.headers.push(Header::new(name, value));
        }
        Ok(outgoing)
    }

    fn edits(&self) -> &'static str {
        "none: the key, the value and every header are copied"
    }
}

fn reason(record: &Record) -> String {
    record.header_text("dlq_reason").unwrap_or("no dlq_reason header".into()).into_owned()
}

/// Whether the CDP consumer parked it. The ingestion consumer writes `dlq_` headers too, as do other companies' programs.
fn is_cdp_park(record: &Record) -> bool {
    let has = |name| record.header(name).is_some();
    let has_own_details =
        || has("dlq_kinds") || has("dlq_team_id") || names(record, "dlq_consumer_group", "cdp_processed_events");
    LISTS.iter().any(|(_, list)| has(list))
        || names(record, "dlq_topic", "clickhouse_events_json")
        || (has("dlq_step") && has_own_details())
}

/// Whether the ingestion consumer parked it, or another that writes the same headers.
pub fn is_ingestion_park(record: &Record) -> bool {
    let has_another_step = || record.header_text("dlq_step").is_some_and(|step| !STEPS.contains(&&*step));
    let has_another_origin = || names(record, "dlq_topic", INGESTION_TOPIC);
    !is_cdp_park(record) && (has_another_origin() || (has_another_step() && record.header("dlq_topic").is_some()))
}

/// Whether any header of that name holds the `usual` name.
fn names(record: &Record, header: &str, usual: &str) -> bool {
    let mut values = record.headers.iter().filter(|it| *it.name == *header.as_bytes()).flat_map(|it| &it.value);
    values.any(|name| is_named(&String::from_utf8_lossy(name), usual))
}

/// Give or take an installation's prefix, suffix and spelling.
pub fn is_named(name: &str, usual: &str) -> bool {
    name.to_ascii_lowercase().replace('-', "_").contains(usual)
}

/// The hazard that a CDP park has in every pipeline but one that stages it.
pub fn only_staged(record: &Record) -> Option<&'static Hazard> {
    is_cdp_park(record).then_some(&NOT_STAGED)
}

/// The origin and the step make a duplicate. The key keeps events apart where a recreated topic reused an offset.
fn identity(record: &Record) -> Identity {
    let [topic, partition, offset, step] =
        ["dlq_topic", "dlq_partition", "dlq_offset", "dlq_step"].map(|name| record.header(name).unwrap_or_default());
    let key = record.key.as_deref().unwrap_or_default();
    let body = if offset.is_empty() { record.body() } else { &[] };
    Identity::of(&[topic, partition, offset, step, key, body])
}

fn hazard(record: &Record, named: [Option<u32>; 2], body: &EventBody) -> Option<&'static Hazard> {
    let mismatched = record.header("dlq_reason") == Some(b"team_id_header_mismatch");
    match &body.team() {
        BodyTeam::NotAnObject => Some(&NOT_JSON),
        _ if mismatched => Some(&CROSS_TENANT),
        BodyTeam::Is(team) if named.iter().flatten().any(|named| named != team) => Some(&CROSS_TENANT),
        BodyTeam::Other(other) if other != "null" && named.iter().any(Option::is_some) => Some(&CROSS_TENANT),
        BodyTeam::Missing | BodyTeam::Other(_) => Some(&NO_TEAM),
        BodyTeam::Is(_) if record.header_text("dlq_step").is_none() => Some(&NO_STEP),
        BodyTeam::Is(_) => broken_json(body),
    }
}

fn broken_json(body: &EventBody) -> Option<&'static Hazard> {
    let is_set = |raw: &Raw| !matches!(raw.bytes(), b"null" | b"\"\"");
    // `JSON.parse` turns what is not a string into one first, and an object does not survive that.
    let is_broken = |raw: Option<Raw>| raw.filter(is_set).is_some_and(|raw| !raw.is_quoted_json());
    if is_broken(body.properties) {
        return Some(&BROKEN_PROPERTIES);
    }
    (body.person_id.is_some_and(|id| is_set(&id)) && is_broken(body.person_properties)).then_some(&BROKEN_PERSON)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn park(headers: &[(&str, &str)], body: &str) -> Park {
        let headers = headers.iter().map(|(name, value)| Header::new(*name, *value)).collect();
        PostHogFormat.park(&Record { headers, value: Some(body.as_bytes().into()), ..Record::default() }).unwrap()
    }

    #[test]
    fn a_line_of_an_export_is_the_same_from_the_index() {
        let (format, mut random): (Arc<dyn Format>, _) = (Arc::new(PostHogFormat), fastrand::Rng::with_seed(7));
        let long = "x".repeat(3000);
        let values = ["", "42", "filter", "a,b", "2026-03-05T08:40:00.123Z", "\"\n\u{1b}é", &long];
        let names = "step reason class kinds team_id timestamp hog_function_ids hog_flow_ids topic partition offset";
        let from_index = (0..2000).filter(|_| {
            let mut pick = |name| Some(Header::new(format!("dlq_{name}"), *values.get(random.usize(..=values.len()))?));
            let headers = names.split(' ').filter_map(&mut pick).collect();
            let body = format!(r#"{{"team_id":42,"event":{}}}"#, serde_json::json!(random.choice(values)));
            let record = Record { headers, value: Some(body.into_bytes().into()), timestamp: 5, ..Record::default() };
            crate::parks::tests::is_exported_from_index(&format, &record)
        });
        assert!(from_index.count() > 200);
    }

    #[test]
    fn every_hazard_of_the_worker_is_found() {
        let headers = [("dlq_step", "filter"), ("team_id", "42")];
        for (body, hazard) in [
            (r#"{"team_id":42,"properties":"{}"}"#, None),
            (r#"{"team_id":42,"person_properties":"{"}"#, None),
            (r#"{"team_id":43}"#, Some(&CROSS_TENANT)),
            (r#"{"team_id":"42"}"#, Some(&CROSS_TENANT)),
            (r#"{"event":"x"}"#, Some(&NO_TEAM)),
            ("", Some(&NOT_JSON)),
            ("null", Some(&NOT_JSON)),
            (r#"{"team_id":42,"properties":"{"}"#, Some(&BROKEN_PROPERTIES)),
            (r#"{"team_id":42,"person_id":"p","person_properties":"{"}"#, Some(&BROKEN_PERSON)),
        ] {
            assert_eq!(park(&headers, body).hazard, hazard, "{body}");
        }
        assert_eq!(park(&[], r#"{"team_id":42}"#).hazard, Some(&NO_STEP));
    }

    #[test]
    fn a_cdp_park_is_known_by_any_of_its_marks_and_no_other_park_is_taken_for_one() {
        let is_cdp = |more: &[(&str, &str)]| {
            let headers = [("dlq_step", "filter"), ("dlq_reason", "no"), ("dlq_topic", "orders")].iter().chain(more);
            let headers = headers.map(|(name, value)| Header::new(*name, *value)).collect();
            only_staged(&Record { headers, ..Record::default() }).is_some()
        };
        for mark in [
            ("dlq_hog_function_ids", ""),
            ("dlq_hog_flow_ids", ""),
            ("dlq_kinds", ""),
            ("dlq_team_id", ""),
            ("dlq_consumer_group", "cdp-processed-events-consumer"),
            ("dlq_topic", "eu.ClickHouse-Events-JSON"),
        ] {
            assert!(is_cdp(&[mark]), "{mark:?}");
        }
        assert!(!is_cdp(&[("team_id", "1"), ("dlq_consumer_group", "shop"), ("dlq_class", "Timeout")]));
    }

    #[test]
    fn an_ingestion_park_is_never_given_to_the_worker() {
        let hazard = |headers: &[(&str, &str)]| park(headers, r#"{"team_id":42}"#).hazard;
        assert_eq!(hazard(&[("dlq_step", "parse"), ("dlq_topic", "events_plugin_ingestion")]), Some(&OF_INGESTION));
        assert_eq!(hazard(&[("dlq_step", "emitEventStep"), ("dlq_topic", "renamed")]), Some(&OF_INGESTION));
        assert_eq!(hazard(&[("dlq_step", "filter"), ("dlq_topic", "renamed")]), None);
        assert_eq!(hazard(&[("dlq_step", "a-new-step"), ("dlq_topic", "renamed"), ("dlq_hog_flow_ids", "")]), None);
    }

    #[test]
    fn the_tenant_falls_back_on_the_header_then_the_body() {
        assert_eq!(park(&[("dlq_team_id", ""), ("team_id", "7")], "x").tenant.unwrap(), "7");
        assert_eq!(park(&[("dlq_team_id", "")], r#"{"team_id":9}"#).tenant.unwrap(), "9");
    }

    #[test]
    fn one_record_names_the_functions_of_all_its_parks_that_are_still_owed() {
        let park = |functions: &str, flows: &str| {
            let headers =
                [("dlq_hog_function_ids", functions), ("dlq_hog_flow_ids", flows), ("dlq_kinds", "as parked")];
            Record { headers: headers.map(|(name, value)| Header::new(name, value)).into(), ..Record::default() }
        };
        let send = |others: &[Record], to: &str| {
            let sent = PostHogFormat.outgoing_to(&park("a,b", ""), others, &Recipient::all_of([Some(to)]))?;
            let values = sent.headers.iter().map(|header| String::from_utf8_lossy(header.value.as_ref().unwrap()));
            Ok(values.collect::<Vec<_>>().join(" | "))
        };
        assert_eq!(send(&[], "b,a"), Ok("a,b |  | as parked".into()));
        assert_eq!(send(&[park("b,c", "w")], "a,b,c,w"), Ok("a,b,c | w | hog_function,hog_flow".into()));
        assert_eq!(send(&[], "b"), Ok("b |  | hog_function".into()));
        assert!(matches!(send(&[], "a,b,c"), Err(Undecodable(_))));
    }

    #[test]
    fn one_event_parks_once_per_step() {
        let at = |step, time| park(&[("dlq_offset", "5"), ("dlq_step", step), ("dlq_timestamp", time)], "{}").identity;
        assert_eq!(at("filter", "then"), at("filter", "now"));
        assert_ne!(at("filter", "now"), at("inputs", "now"));
    }
}
