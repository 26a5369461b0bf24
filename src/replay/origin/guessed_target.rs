//! Tests an origin that discovery guessed from a topic's name, where the parks say at which offset they failed.

use std::ops::ControlFlow::Continue;

use super::originals::{NoOriginal, OriginReader, WantedOriginal};
use crate::kafka::Fault;
use crate::pipeline::Pipeline;
use crate::replay::ReplayContext;
use crate::replay::context::fault_of;
use crate::replay::plan::{Candidate, Reason};
use crate::runtime::prelude::*;

/// `unnamed` are the places of the candidates that name no topic themselves.
pub fn check_guessed_target(
    replays: &ReplayContext,
    pipeline: &Pipeline,
    candidates: &mut [Candidate],
    mut unnamed: Vec<usize>,
    job: &Job,
) -> Result<()> {
    unnamed.retain(|at| candidates[*at].is_asked_for() && candidates[*at].is_sendable());
    let Some(topic) = pipeline.topic.as_ref().filter(|_| pipeline.discovered.is_some()) else { return Ok(()) };
    let (mut places, mut wanted) = (Vec::new(), Vec::new());
    replays.read_parks(pipeline, unnamed.iter().map(|at| (candidates[*at].parks[0], *at)), job, |at, record| {
        let (Ok(park), Ok(held)) = (pipeline.format.park(record), pipeline.format.outgoing(record)) else { return };
        if let Some(origin) = park.origin {
            places.push(at);
            wanted.push(WantedOriginal::new(record, origin, pipeline.format.lacks(record), &held));
        }
    })?;
    if wanted.is_empty() {
        return Ok(());
    }
    job.stage(format!("Looking for the parks' records on {topic}"));
    let mut found = vec![Err(NoOriginal::NotRead); wanted.len()];
    let read = OriginReader::open(replays, pipeline, topic, Priority::Parks).and_then(|mut reader| {
        reader.read(&wanted, job, |at, original| {
            found[at] = original.map(drop);
            Continue(())
        })
    });
    // A login that may not read the origin is left with the guess, which the plan shows.
    read.or_else(|error| if fault_of(&error) == Some(Fault::Denied) { Ok(()) } else { Err(error) })?;
    let why: Arc<str> = format!(
        "their origin was guessed to be {topic}, which does not bear that out; name their `topic` in a profile"
    )
    .into();
    for at in in_doubt(&found) {
        candidates[places[at]].object(Reason::UnsafeTarget, why.clone());
    }
    Ok(())
}

/// Once one park is seen to be from elsewhere, only those whose own record was found can go.
fn in_doubt(found: &[Result<(), NoOriginal>]) -> impl Iterator<Item = usize> {
    let is_disproved = found.iter().any(|it| matches!(it, Err(NoOriginal::Different | NoOriginal::PastTheEnd)));
    found.iter().positions(move |it| is_disproved && it.is_err())
}

#[test]
fn an_expired_original_leaves_the_guess_standing_until_another_disproves_it() {
    assert_eq!(in_doubt(&[Ok(()), Err(NoOriginal::Expired)]).count(), 0);
    assert_eq!(Vec::from_iter(in_doubt(&[Ok(()), Err(NoOriginal::Expired), Err(NoOriginal::Different)])), [1, 2]);
}
