//! The park that a skip writes, and how any pipeline reads it.

use super::amended::AmendedFormat;
use super::{Format, Hazard, HazardKind, MixedFormat, Park, SKIPPED, conventions};
use crate::record::{Header, Outgoing};
use crate::runtime::prelude::*;

const PREFIX: &str = "parkwatch-skip-";
const ID_HEADER: &str = "parkwatch-skip-id";
const ABORTED_HEADER: &str = "parkwatch-skip-aborted";
/// How much of a note goes into the park's reason.
const LONGEST_REASON: usize = 200;

static ABORTED: Hazard = Hazard {
    kind: HazardKind::Inexact,
    why: "they were skipped in a transaction that was aborted, and a replay would give them to every reader as committed",
};

/// What a skip says of its record.
pub struct SkipLabels<'a> {
    pub skip: &'a str,
    pub topic: &'a str,
    pub group: &'a str,
    pub note: &'a str,
    pub aborted: bool,
}

impl SkipLabels<'_> {
    /// The record's key, value and headers, and after those the headers of the preset.
    pub fn park(&self, record: &Record, partition: i32) -> Outgoing {
        let reason = match self.note.trim() {
            "" => "Skipped as a poison pill".into(),
            note => format!("Skipped: {}", text::shorten(note, LONGEST_REASON)),
        };
        let own = [
            ("topic", self.topic.to_owned()),
            ("partition", record.partition.to_string()),
            ("offset", record.offset.to_string()),
            ("timestamp", record.timestamp.to_string()),
            ("group", self.group.to_owned()),
            ("reason", reason),
        ];
        let mut park = Outgoing { partition: Some(partition), ..Outgoing::copy_of(record) };
        park.headers.extend(own.map(|(name, value)| Header::new(format!("{PREFIX}{name}"), value)));
        park.headers.extend(self.aborted.then(|| Header::new(ABORTED_HEADER, "true")));
        park.headers.push(Header::new(ID_HEADER, self.skip));
        park
    }
}

pub fn is_skipped(record: &Record) -> bool {
    record.header(ID_HEADER).is_some()
}

/// Whether this skip wrote the record. A record that was skipped twice names both, and the last counts.
pub fn is_park_of_skip(record: &Record, skip: &str) -> bool {
    let named = record.headers.iter().rfind(|header| *header.name == *ID_HEADER.as_bytes());
    named.is_some_and(|header| header.value.as_deref() == Some(skip.as_bytes()))
}

/// The format, for a topic on which skips park too. They name the group that was stuck, so they go back as any park does.
pub(super) fn with_skipped(main: Arc<dyn Format>) -> Arc<dyn Format> {
    let first = conventions().iter().find(|preset| preset.name == SKIPPED).map(|preset| {
        let amend = Box::new(|park: Park, record: &Record| Park {
            hazard: record.header(ABORTED_HEADER).map(|_| &ABORTED),
            ..park
        });
        let format = preset.format.clone();
        Arc::new(AmendedFormat::new(format, amend)) as Arc<dyn Format>
    });
    Arc::new(MixedFormat { first, main, others: Vec::new(), last_resort: None })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::pipeline::Preset;

    const LABELS: SkipLabels = SkipLabels { skip: "s-1", topic: "orders", group: "shop", note: "", aborted: false };

    fn parked(labels: &SkipLabels, record: &Record) -> Record<'static> {
        let Outgoing { key, value, headers, .. } = labels.park(record, 0);
        Record { key: key.map(Into::into), value: value.map(Into::into), headers, ..Record::default() }
    }

    #[test]
    fn every_pipeline_sends_a_skipped_record_back_whole_even_if_it_has_another_conventions_headers() {
        let spring = [Header::new("kafka_dlt-original-topic", "older"), Header::new("retry_topic-attempts", "1")];
        let headers = spring.into_iter().chain([Header { name: b"null".into(), value: None }]).collect();
        let pill = Record { partition: 3, offset: 7, key: Some(b"\xff".into()), headers, ..Record::default() };
        let custom = Preset::custom(toml::from_str("reason = '.error'\npayload = '.body'").unwrap()).unwrap();
        for preset in conventions().iter().cloned().chain([custom, Preset::plain(conventions())]) {
            let (format, record) = (with_skipped(preset.format), parked(&LABELS, &pill));
            let park = format.park(&record).unwrap();
            let found = (park.target.as_deref(), park.origin, park.recipients.as_deref(), park.hazard, park.incomplete);
            assert_eq!(found, (Some("orders"), Some((3, 7)), Some("shop"), None, false), "{}", preset.name);
            assert_eq!(format.outgoing(&record).unwrap(), Outgoing { partition: Some(3), ..Outgoing::copy_of(&pill) });
        }
    }

    #[test]
    fn an_aborted_record_is_not_replayed_without_thought() {
        let record = parked(&SkipLabels { aborted: true, ..LABELS }, &Record::default());
        assert_eq!(with_skipped(conventions()[0].format.clone()).park(&record).unwrap().hazard, Some(&ABORTED));
    }

    #[test]
    fn a_park_belongs_to_the_last_skip_that_it_names() {
        let twice = parked(&SkipLabels { skip: "s-2", ..LABELS }, &parked(&LABELS, &Record::default()));
        assert_eq!(["s-1", "s-2"].map(|skip| is_park_of_skip(&twice, skip)), [false, true]);
    }
}
