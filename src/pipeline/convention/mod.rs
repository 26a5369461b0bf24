//! Reads parks as the `format` table of a preset or a profile says, and makes the records that replay them.

mod condition;
mod exception;
mod source;
pub(super) mod table;

use std::borrow::Cow;

use base64::prelude::{BASE64_STANDARD, Engine};

use self::condition::holds;
use self::exception::ExceptionTable;
use self::source::{FieldPlace, FieldSource, HeldBytes, ParkFields};
use self::table::{Encoding, FormatTable};
use crate::filter::Field;
use crate::pipeline::amended::AmendedFormat;
use crate::pipeline::{Format, Hazard, HazardKind, Lacks, NewParksKeep, Park, PathUse, Retrying, Undecodable};
use crate::record::schema_header;
use crate::record::text::parse_time;
use crate::record::{Decoding, Header, Outgoing, RecordPart};
use crate::runtime::prelude::*;

const BAD_PARTITION: Undecodable = Undecodable("its original partition is not a partition's number");
const BAD_OFFSET: Undecodable = Undecodable("its original offset is not a number");
const NOT_DECODED: Undecodable = Undecodable("its origin or its payload is in a value that could not be decoded");
const NOT_BYTES: Undecodable =
    Undecodable("its payload or key is a decoded value; only a field of bytes or a string can be sent");
static UNKNOWN_WRITER: Hazard = Hazard {
    kind: HazardKind::Inexact,
    why: "their writer is not known, so they may wrap the original record, or lack its key. If they are exact copies, \
          a profile can say so with `raw_copies = true` in the pipeline's `format`",
};

/// A next attempt that is due this long after its record was written is more than two clocks' difference.
const LEAST_BACKOFF: Millis = 250;

#[derive(Debug)]
pub struct Convention {
    table: FormatTable,
    /// Conventions whose headers are understood too, in the order in which they are asked.
    others: Vec<Arc<Convention>>,
    /// The preset that the table overrides, which is also among `others`.
    preset: Option<Arc<Convention>>,
    /// The headers that a replay removes: each a name, and whether any ending may follow it.
    removed: Vec<(String, bool)>,
    /// For a record with no header of any of the table's `prefixes`.
    no_headers: Option<Undecodable>,
}

/// Where a park says that it came from.
#[derive(Default)]
struct Origin {
    topic: Option<String>,
    partition: Option<i32>,
    offset: Option<i64>,
    /// What the producer named the record, for a writer that gives no offset.
    id: Option<String>,
}

impl Origin {
    fn place(&self) -> Option<(i32, i64)> {
        self.partition.zip(self.offset).filter(|(_, offset)| *offset >= 0)
    }

    /// Parks of one original record are one event. Its bytes count too, because a recreated topic reuses offsets.
    /// A park that does not name its original is an event of its own, since equal bytes can be two real events.
    fn identity(&self, park: &Record, key: Option<&[u8]>, value: Option<&[u8]>) -> Identity {
        let place = match (self.place(), &self.id) {
            (Some((partition, offset)), _) => place_in_log((partition, offset)),
            (None, Some(id)) => format!("id {id}"),
            (None, None) => format!("park {} {} {}", park.partition, park.offset, park.timestamp),
        };
        let topic = self.topic.as_deref().unwrap_or_default();
        Identity::of(&[topic.as_bytes(), place.as_bytes(), key.unwrap_or_default(), value.unwrap_or_default()])
    }
}

fn place_in_log((partition, offset): (i32, i64)) -> String {
    format!("origin {partition} {offset}")
}

/// The identities that a park of one record can have. Some writers leave out its topic, its key or its value.
pub fn identities_of_original<'a>(
    topic: &'a str,
    place: (i32, i64),
    key: Option<&'a [u8]>,
    value: Option<&'a [u8]>,
) -> impl Iterator<Item = Identity> {
    let [topics, keys, values] = [Some(topic.as_bytes()), key, value].map(|part| [part.unwrap_or_default(), &[]]);
    let place = place_in_log(place);
    itertools::iproduct!(topics, keys, values)
        .map(move |(topic, key, value)| Identity::of(&[topic, place.as_bytes(), key, value]))
}

impl Convention {
    pub fn new(table: FormatTable, others: Vec<Arc<Self>>, preset: Option<Arc<Self>>) -> Result<Self, String> {
        let prefixes = table.prefixes.as_deref().unwrap_or_default();
        let sent = [&table.payload, &table.key, &table.original_key, &table.original_value];
        if sent.into_iter().flatten().any(FieldSource::is_converted) {
            return Err(
                "`payload` and `key` are sent as they are, so they take no `binary`, `prepend` or `strip`".into()
            );
        }
        table.check_prefixes()?;
        if [&table.origin_partition, &table.origin_offset].into_iter().flatten().any(FieldSource::prepends) {
            return Err("`origin_partition` and `origin_offset` are numbers, so they take no `prepend`".into());
        }
        if table.exceptions.as_ref().is_some_and(|all| all.is_empty() || all.iter().any(ExceptionTable::is_empty)) {
            return Err("each table of `exceptions` needs a `class`, a `message` or a `stack`".into());
        }
        let listed = table.remove_headers.iter().flatten();
        let listed = listed.map(|name| (name.strip_suffix('*').unwrap_or(name).to_owned(), name.ends_with('*')));
        // Left on a record, another convention's would name this group in the next failure, or spend its attempts.
        let mut removed: Vec<_> = listed.chain(others.iter().flat_map(|other| other.removed.clone())).collect();
        // An override may label a park by a header of the original record.
        let failure = table.failure_labels().filter(|source| preset.is_none() || source.has_prefix());
        let written = failure.chain(table.routing()).filter(|_| table.removes_reason != Some(false));
        for place in written.flat_map(FieldSource::places) {
            let FieldPlace::Header { has_prefix, name } = place else { continue };
            match has_prefix {
                true => removed.extend(prefixes.iter().map(|prefix| (format!("{prefix}{name}"), false))),
                false => removed.push((name.clone(), false)),
            }
        }
        // An `Undecodable` is `Copy`, and a format is made only when a profile is read.
        let no_headers = prefixes.first().map(|prefix| Undecodable(format!("it has no {prefix} headers").leak()));
        Ok(Self { table, others, preset, removed, no_headers })
    }

    pub fn overridden(self: &Arc<Self>, own: FormatTable) -> Result<Self, String> {
        Self::new(own.over(self.table.clone()), vec![self.clone()], Some(self.clone()))
    }

    /// With the first prefix under which the record has a header for its origin's topic, or else the first of all.
    fn fields<'a>(&'a self, record: &'a Record) -> ParkFields<'a> {
        let mut each = self.table.prefixes.iter().flatten().map(|prefix| ParkFields { record, prefix });
        let mut origins = [self].into_iter().chain(self.preset.as_deref()).map(|it| &it.table.origin_topic);
        let origin = origins.find(|origin| origin.as_ref().is_some_and(FieldSource::has_prefix)).unwrap_or(&None);
        let with_origin = each.clone().find(|fields| fields.header(origin).is_some());
        with_origin.or(each.next()).unwrap_or(ParkFields { record, prefix: "" })
    }

    fn own_origin(&self, fields: ParkFields) -> Result<Origin, Undecodable> {
        let has_prefix = |header: &Header| header.name.starts_with(fields.prefix.as_bytes());
        if let Some(no_headers) = self.no_headers.filter(|_| !fields.record.headers.iter().any(has_prefix)) {
            return Err(no_headers);
        }
        let partition = fields.number(&self.table.origin_partition).or(Err(BAD_PARTITION))?;
        let partition = partition.map(i32::try_from).transpose().or(Err(BAD_PARTITION))?;
        let offset = fields.number(&self.table.origin_offset).or(Err(BAD_OFFSET))?;
        let topic = fields.string(&self.table.origin_topic);
        if topic.as_ref().is_some_and(|topic| topic.len() > 249) {
            return Err(Undecodable("its original topic's name is longer than Kafka allows"));
        }
        if partition.is_some_and(i32::is_negative) {
            return Err(BAD_PARTITION);
        }
        let usual = self.preset.as_ref().and_then(|preset| preset.own_origin(preset.fields(fields.record)).ok());
        let usual = usual.unwrap_or_default();
        Ok(Origin {
            topic: topic.or(usual.topic),
            partition: partition.or(usual.partition),
            offset: offset.or(usual.offset),
            id: fields.string(&self.table.id),
        })
    }

    /// An override keeps the preset's origin and key in identities, or a replayed event that parked twice would wait again.
    fn identity_by_preset(&self, record: &Record, payload: Option<&[u8]>) -> Option<Identity> {
        let (preset, fields) = self.preset.as_ref().map(|preset| (preset, preset.fields(record)))?;
        let origin = preset.own_origin(fields).ok().filter(|origin| origin.place().is_some())?;
        Some(origin.identity(record, preset.key(fields).ok()?.as_deref(), payload))
    }

    /// The original record that another convention's headers name in full.
    fn other_origin(&self, record: &Record) -> Option<Origin> {
        let mut origins = self.others.iter().filter_map(|other| other.own_origin(other.fields(record)).ok());
        origins.find(|origin| origin.topic.is_some() && origin.place().is_some())
    }

    /// Where the park goes back to. If that names no one record, also the origin by which to tell its event: two
    /// groups' parks of one record are one event, even if the table does not say where they came from.
    fn origins(&self, fields: ParkFields) -> Result<(Origin, Option<Origin>), Undecodable> {
        self.check_decoded(fields)?;
        let own = self.own_origin(fields)?;
        Ok(match own.place().is_none().then(|| self.other_origin(fields.record)).flatten() {
            Some(fuller) if own.partition.is_none() && own.topic == fuller.topic => (fuller, None),
            other => (own, other),
        })
    }

    /// Without its schema such a park would get another identity, and might be sent to the wrong place.
    fn check_decoded(&self, fields: ParkFields) -> Result<(), Undecodable> {
        let is_unknown = fields.is_undecoded()
            && (self.table.deciding_sources().any(|source| fields.is_unknown(source))
                || self.table.conditions().any(|condition| condition.is_unknown(fields.record)));
        if is_unknown { Err(NOT_DECODED) } else { Ok(()) }
    }

    /// A park belongs to the group that failed on it, however its topic is described.
    fn failed_group(&self, fields: ParkFields) -> Option<String> {
        let by_others = || self.others.iter().find_map(|other| other.failed_group(other.fields(fields.record)));
        fields.string(&self.table.group).or_else(by_others)
    }

    /// Attempts that cannot be read count as retried, since that makes a run look for retry topics.
    fn was_retried(&self, fields: ParkFields) -> bool {
        let by_own = self.table.retried.as_ref().is_some_and(|retried| {
            let is_few = |attempts| (0..=i64::from(retried.above)).contains(&attempts);
            fields.bytes(&retried.attempts).is_some()
                && !fields.number(&retried.attempts).is_ok_and(|attempts| attempts.is_none_or(is_few))
        });
        by_own || self.others.iter().any(|other| other.was_retried(other.fields(fields.record)))
    }

    /// The first whose class the park has, or else the first of all.
    fn exception(&self, fields: ParkFields) -> Option<&ExceptionTable> {
        match self.table.exceptions.as_deref()? {
            [only] => Some(only),
            all => all.iter().find(|exception| fields.text(&exception.class).is_some()).or(all.first()),
        }
    }

    fn key<'a>(&self, fields: ParkFields<'a>) -> Result<Option<Cow<'a, [u8]>>, Undecodable> {
        let held = match &self.table.key {
            None => fields.held(&self.table.original_key).or(own_bytes(&fields.record.key)),
            source => fields.held(source),
        };
        held.map(|held| to_send(held, None)).transpose()
    }

    fn payload<'a>(&self, fields: ParkFields<'a>) -> Result<Option<Cow<'a, [u8]>>, Undecodable> {
        let held = match &self.table.payload {
            None => fields.held(&self.table.original_value).or(own_bytes(&fields.record.value)),
            source => Some(fields.held(source).ok_or(Undecodable("it has no payload where the profile says"))?),
        };
        held.map(|held| to_send(held, self.table.payload_encoding)).transpose()
    }
}

fn own_bytes<'a>(bytes: &'a Option<Cow<[u8]>>) -> Option<HeldBytes<'a>> {
    bytes.as_deref().map(|bytes| HeldBytes::Written(bytes.into()))
}

fn to_send(held: HeldBytes<'_>, encoding: Option<Encoding>) -> Result<Cow<'_, [u8]>, Undecodable> {
    match held {
        HeldBytes::Written(text) if encoding == Some(Encoding::Base64) => {
            BASE64_STANDARD.decode(text).map(Cow::Owned).or(Err(Undecodable("its payload is not base64")))
        }
        HeldBytes::Written(bytes) => Ok(bytes),
        HeldBytes::Binary(bytes) => Ok(bytes.into()),
        HeldBytes::Inexact => Err(NOT_BYTES),
    }
}

impl Format for Convention {
    fn park(&self, record: &Record) -> Result<Park, Undecodable> {
        let fields = self.fields(record);
        let ((origin, other), key, payload) = (self.origins(fields)?, self.key(fields)?, self.payload(fields)?);
        let own_identity = || other.as_ref().unwrap_or(&origin).identity(record, key.as_deref(), payload.as_deref());
        let exception = self.exception(fields);
        let park = Park {
            identity: self.identity_by_preset(record, payload.as_deref()).unwrap_or_else(own_identity),
            step: exception.and_then(|exception| exception.step(fields)).unwrap_or_default(),
            reason: exception.map(|exception| exception.reason(fields)).unwrap_or_default(),
            origin: origin.place(),
            target: origin.topic,
            recipients: self.failed_group(fields),
            retried: self.was_retried(fields),
            incomplete: self.lacks(record).anything(),
            hazard: (self.table.raw_copies == Some(false)).then_some(&UNKNOWN_WRITER),
            ..Park::default()
        };
        Ok(label(park, &self.table, fields))
    }

    fn path_use(&self) -> PathUse {
        self.table.path_use()
    }

    /// A writer that borrows a convention's header names, with other contents, is another writer.
    fn recognises(&self, record: &Record) -> bool {
        holds(&self.table.marks, record) && self.own_origin(self.fields(record)).is_ok()
    }

    fn retrying(&self, record: &Record) -> Retrying {
        let Some(table) = &self.table.retrying else { return Retrying::No };
        let is_later = |due: Millis| record.timestamp >= 0 && due.saturating_sub(record.timestamp) >= LEAST_BACKOFF;
        let is_due_later = self.fields(record).number(&table.due).is_ok_and(|due| due.is_some_and(is_later));
        match () {
            () if is_due_later || holds(&table.surely, record) => Retrying::Yes,
            () if holds(&table.perhaps, record) => Retrying::Perhaps,
            () => Retrying::No,
        }
    }

    fn lacks(&self, park: &Record) -> Lacks {
        let Some(table) = &self.table.lacks else { return Lacks::default() };
        Lacks { key: holds(&table.key, park), value: holds(&table.value, park), headers: holds(&table.headers, park) }
    }

    fn is_share_group(&self) -> bool {
        self.table.share_group == Some(true)
    }

    fn whole_error(&self, park: &Record) -> Option<String> {
        let fields = self.fields(park);
        Some(self.exception(fields).filter(|_| self.table.reason.is_none())?.whole(fields))
    }

    fn outgoing(&self, park: &Record) -> Result<Outgoing, Undecodable> {
        let fields = self.fields(park);
        // The headers that name an envelope's schemas would have the consumer misread what is taken out of it.
        let is_envelope = matches!(park.decoding(RecordPart::Value), Decoding::Json(it) if it.is_named_by_header);
        let parts = [(RecordPart::Key, &self.table.key), (RecordPart::Value, &self.table.payload)];
        let taken_out = parts.map(|(part, source)| (is_envelope && source.is_some()).then(|| schema_header(part)));
        let is_kept = |header: &&Header| {
            !taken_out.contains(&Some(&*header.name))
                && !self.removed.iter().any(|(name, any_ending)| {
                    header.name.strip_prefix(name.as_bytes()).is_some_and(|ending| *any_ending || ending.is_empty())
                })
        };
        Ok(Outgoing {
            partition: self.origins(fields)?.0.partition,
            value: self.payload(fields)?.map(Cow::into_owned),
            key: self.key(fields)?.map(Cow::into_owned),
            headers: park.headers.iter().filter(is_kept).map(Header::to_static).collect(),
        })
    }

    fn new_parks(&self) -> NewParksKeep {
        let table = &self.table;
        let names_offset = table.origin_partition.is_some() && table.origin_offset.is_some();
        // With `raw_copies`, a path is only a place to look. A new park that fits no sent record still raises a doubt.
        let changes_value = table.payload.is_none()
            && table.raw_copies.is_none()
            && table.failure_labels().chain(table.routing()).any(FieldSource::is_path);
        match table.keeps_headers {
            Some(true) => NewParksKeep::KeepHeaders,
            _ if changes_value && !names_offset => NewParksKeep::KeepNothing,
            _ => NewParksKeep::KeepOriginOrBytes,
        }
    }

    fn words(&self) -> super::ParkWords {
        self.table.words.clone().unwrap_or_default()
    }

    fn edits(&self) -> &str {
        self.table.edits.as_deref().unwrap_or(match self.table.payload {
            Some(_) => "the payload is taken out of each park, and the headers that parking added are removed",
            None => "the headers that parking added are removed",
        })
    }
}

/// A format that is written in Rust, with the labels that a table gives.
pub fn relabelled(format: Arc<dyn Format>, table: FormatTable) -> Result<AmendedFormat, String> {
    table.check_prefixes()?;
    let (replaces_reason, path_use) = (table.reason.is_some(), table.path_use());
    let words = Some(table.words_over(format.words()));
    let amend = Box::new(move |park, record: &Record| label(park, &table, ParkFields { record, prefix: "" }));
    Ok(AmendedFormat { format, amend, replaces_reason, path_use, words })
}

/// Sets the fields that only describe a park, where the table has a key for them.
fn label(mut park: Park, table: &FormatTable, fields: ParkFields) -> Park {
    let read = |source: &Option<FieldSource>| source.is_some().then(|| fields.string(source));
    park.reason = read(&table.reason).map_or(park.reason, Option::unwrap_or_default);
    park.step = read(&table.step).map_or(park.step, Option::unwrap_or_default);
    park.tenant = read(&table.tenant).unwrap_or(park.tenant);
    park.event = read(&table.event).unwrap_or(park.event);
    park.destination = read(&table.destination).unwrap_or(park.destination);
    park.attempts = fields.number(&table.attempts).ok().flatten().and_then(|it| it.try_into().ok()).or(park.attempts);
    park.failed_at = read(&table.failed_at).map_or(park.failed_at, |text| time(&text?));
    if fields.is_undecoded() {
        park.unknown.extend(unknown_labels(table, fields));
    }
    park
}

fn unknown_labels(table: &FormatTable, fields: ParkFields) -> impl Iterator<Item = Field> {
    let exceptions = table.exceptions.iter().flatten().filter(|_| table.reason.is_none());
    let exceptions = exceptions.flat_map(|it| [&it.class, &it.cause, &it.cause_message, &it.message, &it.stack]);
    let others: [(_, &[Field]); 5] = [
        (&table.step, &[Field::Step, Field::Reason]),
        (&table.tenant, &[Field::Tenant]),
        (&table.event, &[Field::Event]),
        (&table.destination, &[Field::Destination]),
        (&table.failed_at, &[Field::Time]),
    ];
    let reasons = exceptions.chain([&table.reason]).map(|source| (source, &[Field::Reason, Field::Error][..]));
    let unknown =
        reasons.chain(others).filter(move |(source, _)| source.as_ref().is_some_and(|it| fields.is_unknown(it)));
    unknown.flat_map(|(_, labels)| labels).copied()
}

/// RFC 3339, or seconds or milliseconds since 1970.
fn time(text: &str) -> Option<Millis> {
    match text.parse::<f64>() {
        Ok(number) if number.is_finite() => Some(if number < 1e11 { number * 1000.0 } else { number } as Millis),
        _ => parse_time(text),
    }
}
