//! Which group failed on a discovered pipeline's parks.

use super::readers::TopicReaders;
use super::words::Words;
use crate::pipeline::{Discovered, Pipeline, conventions};
use crate::runtime::prelude::*;

/// How every guess about a group begins.
const GROUP_IS: &str = "the group is ";
/// How many names a sentence lists.
const LISTED: usize = 4;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum FailedGroup {
    Guessed {
        group: String,
        why: String,
    },
    /// With the reason and the remedy.
    Unknown(String),
}

impl FailedGroup {
    pub fn named_by_parks(group: &str) -> Self {
        Self::Guessed { group: group.to_owned(), why: "judging by the parks' headers".into() }
    }

    /// For parks that name no group: the reader of `origin` that is in the name of their topic, or else its only reader.
    /// A wrong guess would let one group's progress settle another's parks, so among several none is picked.
    pub fn among_readers(dlq_topic: &str, origin: &str, all: &TopicReaders) -> Self {
        let (readers, rest) = (all.of(origin), dlq_topic.replacen(origin, ".", 1));
        let in_name = readers.iter().filter(|reader| Words::of(&rest).contain(&Words::of(reader)));
        let guessed = |group: &String, why| Self::Guessed { group: group.clone(), why };
        if let Some(group) = conventions().iter().find_map(|preset| preset.group_in(dlq_topic, origin)) {
            return guessed(&group.to_owned(), "judging by this topic's name".into());
        }
        let why = match (&in_name.max_set_by_key(|reader| reader.len())[..], readers) {
            ([named], _) => return guessed(named, format!("which reads {origin} and is in this topic's name")),
            _ if !all.is_whole => "not every group could be asked what it reads".into(),
            (_, [only]) => return guessed(only, format!("the only one with commits on {origin}")),
            (_, []) => format!("no group has commits on {}", text::shorten(origin, 80)),
            _ => format!("{} all read {origin}", listed(readers)),
        };
        Self::Unknown(format!("the parks name no group, and {why}; give --group"))
    }

    pub fn name(&self) -> Option<&str> {
        if let Self::Guessed { group, .. } = self { Some(group) } else { None }
    }

    /// Adds it to the guesses, or makes it the problem.
    pub(super) fn note_in(&self, found: &mut Discovered) {
        match self {
            Self::Guessed { group, why } => {
                let guess = format!("{GROUP_IS}{}, {why}", text::shorten(group, 80));
                found.guesses.extend((!found.guesses.contains(&guess)).then_some(guess));
            }
            Self::Unknown(why) => found.problem = found.problem.take().or(Some(why.clone())),
        }
    }

    /// The discovered pipeline, as if this were the only group that parks on its topic.
    pub fn narrow(&self, pipeline: &Pipeline) -> Arc<Pipeline> {
        let mut found =
            Discovered { routes: Vec::new(), problem: None, ..pipeline.discovered.clone().unwrap_or_default() };
        found.guesses.retain(|guess| !guess.starts_with(GROUP_IS));
        self.note_in(&mut found);
        Arc::new(Pipeline { group: self.name().map(String::from), discovered: Some(found), ..pipeline.clone() })
    }
}

pub(super) fn listed(names: &[impl AsRef<str>]) -> String {
    let first = names.iter().take(LISTED).map(|name| text::shorten(name.as_ref(), 80)).join(", ");
    if names.len() > LISTED { format!("{first} and {} more", names.len() - LISTED) } else { first }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn guess(dlq_topic: &str, groups: &[&str], is_whole: bool) -> Option<String> {
        let mut readers = TopicReaders::default();
        groups.iter().for_each(|group| readers.add(group, "orders".into()));
        readers.is_whole = is_whole;
        FailedGroup::among_readers(dlq_topic, "orders", &readers).name().map(String::from)
    }

    #[test]
    fn among_several_readers_only_the_topics_name_picks_one() {
        assert_eq!(guess("orders-dlq", &["billing"], true).unwrap(), "billing");
        assert_eq!(guess("orders.billing-eu.dlq", &["audit", "billing", "billing-eu"], false).unwrap(), "billing-eu");
        assert_eq!(guess("error.orders.billing", &["audit"], true).unwrap(), "billing");
        assert_eq!(guess("orders-dlq", &["audit", "orders"], true), None);
        assert_eq!(guess("orders-dlq", &["billing"], false), None);
        assert_eq!(guess("orders-dlq", &[], true), None);
    }
}
