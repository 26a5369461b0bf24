//! The Kafka client layer, against what real clusters do.

mod large_records;
mod other_readers;

use crate::support::{Kafka, Parkwatch, Rec, unique};

/// A Connect pipeline with a ledger of its own, whose group has committed on its input.
struct Site {
    input: String,
    dlq: String,
    group: String,
    parkwatch: Parkwatch,
}

impl Site {
    /// `settings` are those of the input and of the dead-letter topic.
    fn new(kafka: &Kafka, settings: &[(&str, &str)]) -> Self {
        let [input, dlq, group] = ["input", "dlq", "group"].map(unique);
        [&input, &dlq].into_iter().for_each(|topic| kafka.create_topic_with(topic, 1, settings));
        kafka.commit_ends(&group, &input);
        let table = format!("[pipelines.connect]\ntopic = '{input}'\ngroup = '{group}'\ndlq_topic = '{dlq}'\n");
        let parkwatch = Parkwatch::with_profile(&(kafka.profile(&kafka.create_ledger()) + &table));
        Self { input, dlq, group, parkwatch }
    }
}

/// A park for each number, with that number in its value.
fn parks(numbers: std::ops::Range<usize>) -> impl Iterator<Item = Rec> {
    numbers.map(|number| Rec::new(format!("order {number}")))
}
