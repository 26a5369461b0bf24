//! How a tail is doing, and a record as a tail shows it.

use crate::kafka::KafkaError;
use crate::parks::export::RecordLine;
use crate::record::text::{clean, excerpt};
use crate::record::{RecordPart, UndecodedCount};
use crate::runtime::prelude::*;

#[derive(Clone, Debug, Default)]
pub struct TailStats {
    /// Whether the place to start has been fixed.
    pub started: bool,
    /// Whether `behind` has been worked out.
    pub checked: bool,
    pub read: u64,
    pub matched: u64,
    /// Offsets that were passed over to stay live, or that retention took first.
    pub skipped: u64,
    /// Offsets left to read at the last check.
    pub behind: u64,
    pub throttled: bool,
    /// What is wrong at the moment. The tail carries on once it passes.
    pub error: Option<KafkaError>,
    pub warnings: Vec<String>,
    /// The records that the filter could not judge, and those that are shown without their JSON.
    pub unjudged: UndecodedCount,
    pub shown_undecoded: UndecodedCount,
    /// Whether schemas have come that some of those records lacked.
    pub has_late_schemas: bool,
}

impl TailStats {
    pub fn undecoded_notes(&self) -> impl Iterator<Item = String> + use<> {
        let unjudged = self.unjudged.sentence("record", ", so the filter cannot judge or show them");
        unjudged.into_iter().chain(self.shown_undecoded.sentence("record", ""))
    }

    /// What a tail that has ended has to add to its records.
    pub fn closing_notes(&self, is_filtered: bool) -> Vec<String> {
        let shown = format!("{} read, {} shown.", plural(self.read, "record"), count(self.matched));
        let unread = [(self.skipped, "retention deleted them first"), (self.behind, "the time ran out")];
        let unread = unread.into_iter().filter(|(offsets, _)| *offsets > 0);
        let unread = unread.map(|(offsets, why)| format!("{} not read: {why}.", plural(offsets, "offset")));
        let shown = (is_filtered || self.read == 0).then_some(shown);
        shown.into_iter().chain(self.warnings.clone()).chain(self.undecoded_notes()).chain(unread).collect()
    }
}

pub struct TailRecord<'a>(pub RecordLine<'a>);

impl TailRecord<'_> {
    /// At most so many bytes of the key and of the value, safe for a terminal.
    pub fn key_and_value(&self, most_of_key: usize, most_of_value: usize) -> [String; 2] {
        [(RecordPart::Key, most_of_key), (RecordPart::Value, most_of_value)]
            .map(|(part, most)| excerpt(self.0.record, part, most))
    }

    /// Why it parked, on a dead-letter topic.
    pub fn reason(&self) -> Option<String> {
        self.0.about.as_ref().map(|about| clean(about.reason).into_owned())
    }

    pub fn text(&self) -> String {
        let (record, [key, value]) = (self.0.record, self.key_and_value(usize::MAX, usize::MAX));
        let reason = self.reason().map(|reason| format!("[{reason}]  ")).unwrap_or_default();
        let (time, position) = (text::time(record.timestamp), record.position().to_string());
        [&time, "  ", &position, "  ", &key, "  ", &reason, &value].concat()
    }
}
