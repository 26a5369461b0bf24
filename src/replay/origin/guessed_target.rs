//! Tests an origin that discovery guessed from a topic's name, where the parks say at which offset they failed.

use super::incomplete::read_candidates;
use super::originals::{NoOriginal, WantedOriginal};
use crate::replay::ReplayContext;
use crate::replay::plan::{Candidate, Proposal, Reason};
use crate::runtime::prelude::*;

/// `unnamed` are the places of the candidates that name no topic themselves.
pub fn check_guessed_target(
    replays: &ReplayContext,
    proposal: &mut Proposal,
    candidates: &mut [Candidate],
    mut unnamed: Vec<usize>,
    job: &Job,
) -> Result<()> {
    let pipeline = &*proposal.pipeline.clone();
    unnamed.retain(|at| candidates[*at].is_asked_for() && candidates[*at].is_sendable());
    let Some(topic) = pipeline.topic.as_ref().filter(|_| pipeline.discovered.is_some()) else { return Ok(()) };
    let (mut places, mut wanted) = (Vec::new(), Vec::new());
    read_candidates((replays, pipeline), candidates, &unnamed, job, |at, record, origin, held| {
        if let Some(origin) = origin {
            places.push(at);
            wanted.push(WantedOriginal::new(record, origin, pipeline.format.lacks(record), &held));
        }
    })?;
    if wanted.is_empty() {
        return Ok(());
    }
    job.stage(format!("Looking for the parks' records on {topic}"));
    let mut found = vec![Err(NoOriginal::NotRead); wanted.len()];
    _ = replays.read_originals_if_able(pipeline, topic, &wanted, job, |at, original| found[at] = original.map(drop))?;
    if in_doubt(&found).next().is_none() && !found.contains(&Ok(())) {
        proposal.warn("Unchecked", format!("{topic} may be the wrong topic: none of these records was found on it"));
    }
    let why: Arc<str> = format!(
        "their origin was guessed to be {topic}, but their records are not there; name their `topic` in a profile"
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
