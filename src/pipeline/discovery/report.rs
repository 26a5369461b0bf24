//! How far discovery has come, and what it did not examine.

use crate::runtime::prelude::*;

/// How many topics a sentence names.
const NAMED: usize = 3;

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct DiscoveryReport {
    /// False until each topic of the first listing has been tried once.
    pub finished: bool,
    /// The topics that this login can see, but for internal and excluded ones.
    pub topics: u64,
    pub examined: u64,
    /// Topics that the profile excludes.
    pub excluded: u64,
    /// Topics that may hold dead letters, for all that is known. By why they were not examined.
    pub not_examined: BTreeMap<String, Vec<String>>,
    /// Topics that look like dead letters in some way, by why they were not taken for them.
    pub passed_over: BTreeMap<String, Vec<String>>,
    /// Why the topics cannot be listed now.
    pub error: Option<String>,
}

impl DiscoveryReport {
    /// The report on several clusters.
    pub(super) fn sum(parts: impl Iterator<Item = Self>) -> Self {
        let mut sum = Self { finished: true, ..Self::default() };
        for part in parts {
            sum.finished &= part.finished;
            sum.topics += part.topics;
            sum.examined += part.examined;
            sum.excluded += part.excluded;
            sum.error = sum.error.or(part.error);
            for (all, own) in [(&mut sum.not_examined, part.not_examined), (&mut sum.passed_over, part.passed_over)] {
                own.into_iter().for_each(|(why, topics)| all.entry(why).or_default().extend(topics));
            }
        }
        sum
    }

    /// One line on its progress.
    pub fn headline(&self) -> String {
        let topics = plural(self.topics, "topic");
        match &self.error {
            Some(error) => format!("Cannot look for dead-letter topics: {error}"),
            None if self.finished && self.examined == self.topics => format!("Examined {topics}."),
            None if self.finished => format!("Examined {} of {topics}.", count(self.examined)),
            None if self.topics == 0 => "Looking for dead-letter topics…".into(),
            None => format!("Looking for dead-letter topics: {} of {topics} examined…", count(self.examined)),
        }
    }

    /// Why there may be more dead-letter topics than were found.
    pub fn gap(&self) -> Option<String> {
        let missed = plural(self.topics - self.examined, "topic");
        let advice = "name the pipelines with --pipeline, or exclude topics under [discovery]";
        (self.examined < self.topics)
            .then(|| format!("{missed} could not be examined; {advice}"))
            .or(self.error.clone())
    }

    /// A sentence for each reason why topics were not examined.
    pub fn caveats(&self) -> Vec<String> {
        sentences("Not examined", &self.not_examined)
    }

    /// A sentence for each reason why topics were passed over.
    pub fn remarks(&self) -> Vec<String> {
        sentences("Not taken for dead letters", &self.passed_over)
    }
}

fn sentences(what: &str, by_reason: &BTreeMap<String, Vec<String>>) -> Vec<String> {
    let sentence = |(why, topics): (&String, &Vec<String>)| {
        let named = topics.iter().take(NAMED).join(", ");
        let more = topics.len().checked_sub(NAMED).filter(|more| *more > 0);
        let more = more.map(|more| format!(" and {} more", count(more as u64))).unwrap_or_default();
        format!("{what} ({why}): {named}{more}.")
    };
    by_reason.iter().map(sentence).collect()
}
