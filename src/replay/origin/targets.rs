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
        let flaw =
            target_flaw(topic, &self.ledger.location()?.1, &self.context.pipelines, pipeline.discovered.is_some());
        Ok(flaw.map(|flaw| format!("their target `{}` {flaw}", text::shorten(topic, 80))))
    }
}

/// Completes "The topic …". With `by_name`, a topic is taken for dead letters by its name too.
pub fn target_flaw(topic: &str, ledger: &str, pipelines: &Registry, by_name: bool) -> Option<&'static str> {
    let takes_no_replays = |other: &Arc<Pipeline>| {
        other.dlq_topic == topic || (other.is_staged() && other.topic.as_deref() == Some(topic))
    };
    Some(match () {
        () if check_topic_name(topic).is_err() => "is no topic name",
        () if topic.starts_with('_') => "is an internal topic",
        () if topic == ledger => "is the ledger",
        () if pipelines.is_usual_staged_input(topic) || pipelines.all_known().iter().any(takes_no_replays) => {
            "is a topic that takes no replays"
        }
        () if by_name && is_named_as_dead_letters(topic) => "is a topic that takes no replays, going by its name",
        () => return None,
    })
}

/// Gives each candidate its target, `default` if it names none, and objects where that has a `problem`. Where the
/// operator has chosen another topic, this is only its origin, and it may have none.
pub fn check_targets(
    candidates: &mut [Candidate],
    default: Option<&str>,
    is_redirected: bool,
    problem: impl Fn(&str) -> Result<Option<String>>,
) -> Result<()> {
    let mut problems: BTreeMap<Arc<str>, Option<Arc<str>>> = BTreeMap::new();
    for candidate in candidates.iter_mut().filter(|candidate| !candidate.has(Reason::Unreadable)) {
        candidate.target = candidate.target.take().or_else(|| default.map(Arc::from));
        let why = match &candidate.target {
            _ if !candidate.is_asked_for() => None,
            None if is_redirected => None,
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
        let is_forbidden = |topic| target_flaw(topic, "ledger", &registry, false).is_some();
        assert!(is_forbidden("eu.Events-JSON") && !is_forbidden("other-dlt"));
        assert!(target_flaw("other-dlt", "ledger", &registry, true).is_some());
        assert_eq!(["ledger", "__consumer_offsets", "dlq", "a b"].map(is_forbidden), [true; 4]);
        assert!(!is_forbidden("raw"));
    }

    #[test]
    fn a_park_goes_only_to_a_target_that_was_checked() {
        let named = |n, topic: Option<String>| Candidate { target: topic.map(Arc::from), ..candidate(n) };
        let mut all = vec![named(0, None), named(1, Some("bad".into()))];
        all.extend((2..52).map(|n| named(n, Some(format!("good-{n}")))));
        check_targets(&mut all, None, false, |topic| Ok((topic == "bad").then(String::new))).unwrap();
        let barred: Vec<_> = (0..52).filter(|n| reasons(&all[*n]) == [Reason::UnsafeTarget]).collect();
        assert_eq!(barred, [0, 1, 51]);
    }
}
