//! Which topics a park may be sent back to. Anyone who can write a park can name any topic in its headers.

use crate::kafka::check_topic_name;
use crate::pipeline::{Pipeline, Registry, is_named_as_dead_letters};
use crate::replay::ReplayContext;
use crate::replay::plan::{Candidate, Reason};
use crate::runtime::prelude::*;

/// The most topics that the parks of one plan may name.
const MOST_TARGETS: usize = 50;

impl ReplayContext {
    /// Why no replay of this pipeline may ever go to this topic.
    pub(super) fn forbidden_target(&self, pipeline: &Pipeline, topic: &str) -> Result<Option<String>> {
        Ok(forbidden_target(topic, &self.ledger.location()?.1, &self.context.pipelines, pipeline.discovered.is_some()))
    }
}

/// Names count too, since `--pipeline` leaves the other pipelines out of the registry.
fn forbidden_target(topic: &str, ledger: &str, pipelines: &Registry, is_guessed: bool) -> Option<String> {
    let takes_no_replays = |other: &Arc<Pipeline>| {
        other.dlq_topic == topic || (other.is_staged() && other.topic.as_deref() == Some(topic))
    };
    let is_named_so = pipelines.is_usual_staged_input(topic) || (is_guessed && is_named_as_dead_letters(topic));
    let flaw = match () {
        () if check_topic_name(topic).is_err() => "is no topic name",
        () if topic.starts_with('_') => "is an internal topic",
        () if topic == ledger => "is the ledger",
        () if is_named_so || pipelines.all().iter().any(takes_no_replays) => "is a topic that takes no replays",
        () => return None,
    };
    Some(format!("their target `{}` {flaw}", text::shorten(topic, 80)))
}

/// Gives each candidate its target, `default` if it names none, and objects where that has a `problem`.
pub fn check_targets(
    candidates: &mut [Candidate],
    default: Option<&str>,
    problem: impl Fn(&str) -> Result<Option<String>>,
) -> Result<()> {
    let mut problems: BTreeMap<Arc<str>, Option<Arc<str>>> = BTreeMap::new();
    for candidate in candidates.iter_mut().filter(|candidate| !candidate.has(Reason::Unreadable)) {
        candidate.target = candidate.target.take().or_else(|| default.map(Arc::from));
        let why = match &candidate.target {
            _ if !candidate.is_asked_for() => None,
            None => Some("they name no topic; set `topic` in the profile".into()),
            Some(topic) if problems.contains_key(topic) => problems[topic].clone(),
            Some(_) if problems.len() >= MOST_TARGETS => {
                Some(format!("one plan takes {MOST_TARGETS} targets; narrow it").into())
            }
            Some(topic) => problems.entry(topic.clone()).or_insert(problem(topic)?.map(Arc::from)).clone(),
        };
        why.into_iter().for_each(|why| candidate.object(Reason::UnsafeTarget, why));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::replay::fixtures::{candidate, pipeline, reasons};

    #[test]
    fn the_ledger_internal_topics_and_dead_letter_topics_take_no_replays() {
        let registry = Registry::new(|_| None, "events_json");
        registry.add(&pipeline());
        let is_forbidden = |topic| forbidden_target(topic, "ledger", &registry, false).is_some();
        assert!(is_forbidden("eu.Events-JSON") && !is_forbidden("other-dlt"));
        assert!(forbidden_target("other-dlt", "ledger", &registry, true).is_some());
        assert_eq!(["ledger", "__consumer_offsets", "dlq", "a b"].map(is_forbidden), [true; 4]);
        assert!(!is_forbidden("raw"));
    }

    #[test]
    fn a_park_goes_only_to_a_target_that_was_checked() {
        let named = |n, topic: Option<String>| Candidate { target: topic.map(Arc::from), ..candidate(n) };
        let mut all = vec![named(0, None), named(1, Some("bad".into()))];
        all.extend((2..52).map(|n| named(n, Some(format!("good-{n}")))));
        check_targets(&mut all, None, |topic| Ok((topic == "bad").then(String::new))).unwrap();
        let barred: Vec<_> = (0..52).filter(|n| reasons(&all[*n]) == [Reason::UnsafeTarget]).collect();
        assert_eq!(barred, [0, 1, 51]);
    }
}
