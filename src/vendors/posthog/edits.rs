//! What an operator's edit may do to a park of PostHog's. Above all, it stays with its team.

use super::PostHogFormat;
use super::event::{EventBody, header_team};
use super::park::{INGESTION_TOPIC, is_ingestion_park, is_named};
use crate::pipeline::{BadEdit, Format, Hazard, HazardKind, Pipeline};
use crate::record::skim::{self, Raw};
use crate::record::{Header, Outgoing};
use crate::rollout::BodyTeam;
use crate::runtime::prelude::*;

static OTHER_TEAM: Hazard = Hazard {
    kind: HazardKind::CrossTenant,
    why: "the edit changes what names their team or project, so they could reach another tenant",
};
const WORKER_HEADERS: BadEdit =
    BadEdit::Refused("the `dlq_` headers tell the worker which functions to run, and take no edit");

/// The headers and members by which ingestion finds an event's team.
const TEAM_NAMES: [&str; 6] = ["token", "$token", "api_key", "team_id", "project_id", "teamId"];
/// The members that hold more of an ingested event, as an object or as JSON in a string.
const NESTED: [&str; 2] = ["data", "properties"];

/// An ingestion park is known by its own headers or its origin too, whichever preset reads it.
pub fn judge(pipeline: &Pipeline, park: &Record, old: &Outgoing, new: &Outgoing) -> Result<(), BadEdit> {
    let is_from_ingestion = || {
        let origin = pipeline.format.park(park).ok().and_then(|park| park.target).or(pipeline.topic.clone());
        origin.is_some_and(|topic| is_named(&topic, INGESTION_TOPIC))
    };
    match &*pipeline.preset {
        "posthog" => judge_for_worker(old, new),
        "posthog-ingestion" => judge_for_ingestion(old, new),
        _ if is_ingestion_park(park) || is_from_ingestion() => judge_for_ingestion(old, new),
        _ => Ok(()),
    }
}

fn headers(record: &Outgoing, is_wanted: impl Fn(&[u8]) -> bool) -> Vec<&Header<'static>> {
    record.headers.iter().filter(|header| is_wanted(&header.name)).collect()
}

/// The worker delivers to the body's team. A body that had none may be given the one that the park's headers name.
fn judge_for_worker(old: &Outgoing, new: &Outgoing) -> Result<(), BadEdit> {
    let (before, after) = (old.as_record(), new.as_record());
    let named = ["dlq_team_id", "team_id"].into_iter().find_map(|name| header_team(before.header(name)?));
    let team_of = |record: &Record| match EventBody::skim(record.body()).team() {
        BodyTeam::Is(team) => Some(team),
        _ => None,
    };
    let is_same = |is_wanted: fn(&[u8]) -> bool| headers(old, is_wanted) == headers(new, is_wanted);
    let [old_projects, new_projects] = [&before, &after].map(|record| members(record.body(), &["project_id"]));
    if team_of(&after).is_some_and(|team| Some(team) != team_of(&before).or(named))
        || !is_same(|name| name == b"team_id" || name == b"dlq_team_id")
        || old_projects != new_projects
    {
        return Err(BadEdit::Hazard(&OTHER_TEAM));
    }
    if !is_same(|name| name.starts_with(b"dlq_")) {
        return Err(WORKER_HEADERS);
    }
    let hazard = PostHogFormat.park(&after).map_err(|why| BadEdit::Refused(why.0))?.hazard;
    hazard.map_or(Ok(()), |hazard| Err(BadEdit::Hazard(hazard)))
}

/// The values of the members that have one of these names, with repeats.
fn members(object: &[u8], names: &[&str]) -> Vec<(Vec<u8>, Vec<u8>)> {
    let mut found = Vec::new();
    let is_object = skim::members(object, |key, raw| {
        found.extend(names.iter().any(|name| name.as_bytes() == key).then(|| (key.to_vec(), raw.bytes().to_vec())))
    });
    is_object.map_or_else(Vec::new, |()| found)
}

/// All that could name the team in a body, by its path.
fn team_members(object: &[u8], depth: usize) -> Vec<(Vec<u8>, Vec<u8>)> {
    let mut found = members(object, &TEAM_NAMES);
    for (outer, value) in members(object, &NESTED).into_iter().filter(|_| depth < NESTED.len()) {
        let inner = skim::value(&value).and_then(Raw::unquoted).unwrap_or(value[..].into());
        found.extend(
            team_members(&inner, depth + 1).into_iter().map(|(key, it)| ([&outer[..], b".", &key].concat(), it)),
        );
    }
    found.sort_by(|a, b| a.0.cmp(&b.0));
    found
}

fn judge_for_ingestion(old: &Outgoing, new: &Outgoing) -> Result<(), BadEdit> {
    let names_team = |name: &[u8]| TEAM_NAMES.iter().any(|it| it.as_bytes() == name);
    let in_body = |record: &Outgoing| team_members(record.value.as_deref().unwrap_or_default(), 0);
    let is_same = headers(old, names_team) == headers(new, names_team) && in_body(old) == in_body(new);
    if is_same { Ok(()) } else { Err(BadEdit::Hazard(&OTHER_TEAM)) }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TEAM_42: &[(&str, &str)] = &[("dlq_step", "parse"), ("team_id", "42")];
    const NO_TEAM: &[(&str, &str)] = &[("dlq_step", "parse")];
    const CROSSES: Result<(), BadEdit> = Err(BadEdit::Hazard(&OTHER_TEAM));

    fn record(headers: &[(&str, &str)], body: &str) -> Outgoing {
        let headers = headers.iter().map(|(name, value)| Header::new(*name, *value)).collect();
        Outgoing { headers, value: Some(body.into()), ..Outgoing::default() }
    }

    #[test]
    fn no_edit_of_body_or_headers_changes_the_workers_team() {
        let old = record(TEAM_42, r#"{"team_id":42,"project_id":42}"#);
        let judged = |headers, body| judge_for_worker(&old, &record(headers, body));
        assert_eq!(judged(TEAM_42, r#"{"team_id":42,"project_id":42,"event":"x"}"#), Ok(()));
        assert_eq!(judged(TEAM_42, r#"{"team_id":7,"project_id":42}"#), CROSSES);
        assert_eq!(judged(TEAM_42, r#"{"team_id":42,"project_id":7}"#), CROSSES);
        assert_eq!(judged(&[("dlq_step", "parse"), ("team_id", "7")], r#"{"team_id":7,"project_id":42}"#), CROSSES);
        assert_eq!(judged(NO_TEAM, r#"{"team_id":42,"project_id":42}"#), CROSSES);
        assert!(judged(TEAM_42, r#"{"team_id":"7","project_id":42}"#).is_err());
        assert_eq!(judged(&[("team_id", "42")], r#"{"team_id":42,"project_id":42}"#), Err(WORKER_HEADERS));
    }

    #[test]
    fn a_body_is_cured_only_if_the_worker_can_read_it_and_a_header_vouches_for_its_team() {
        let judged = |headers, old, new| judge_for_worker(&record(headers, old), &record(headers, new));
        assert_eq!(judged(TEAM_42, "{}", r#"{"team_id":42}"#), Ok(()));
        assert_eq!(
            [judged(TEAM_42, "{}", r#"{"team_id":7}"#), judged(NO_TEAM, "{}", r#"{"team_id":7}"#)],
            [CROSSES; 2]
        );
        let (broken, mended) = (r#"{"team_id":42,"properties":"{"}"#, r#"{"team_id":42,"properties":"{}"}"#);
        assert_eq!(judged(NO_TEAM, broken, mended), Ok(()));
        assert!(judged(NO_TEAM, broken, broken).is_err() && judged(NO_TEAM, mended, broken).is_err());
    }

    #[test]
    fn an_ingested_event_keeps_its_token_wherever_that_is() {
        let body =
            |outer, inner| format!(r#"{{"token":"{outer}","data":"{{\"properties\":{{\"token\":\"{inner}\"}}}}"}}"#);
        let old = record(&[("token", "a")], &body("a", "a"));
        let judged = |token, body: String| judge_for_ingestion(&old, &record(&[("token", token)], &body));
        assert_eq!(judged("a", body("a", "a").replacen('{', r#"{"ip":null,"#, 1)), Ok(()));
        assert_eq!(
            [judged("b", body("a", "a")), judged("a", body("b", "a")), judged("a", body("a", "b"))],
            [CROSSES; 3]
        );
    }
}
