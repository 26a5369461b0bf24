//! Decodes the records of one topic: finds the schema of each key and value, and waits for it no longer than it may.

use std::borrow::Cow;
use std::fmt::Display;

use hashlink::LruCache;

use super::editable::{BodySchema, EditableValue, SchemaGap};
use super::framing::{SchemaFrame, other_framing};
use super::json_out::{Fit, JsonForm, Misfit, misfit};
use super::local::LocalSchema;
use super::parsed::{BodyRequest, EncodedBody, ParsedSchema, as_json};
use super::registry::{LookupCause, SchemaLookup, SchemaRegistry};
use crate::filter::{BodyNeed, FilterNeeds};
use crate::record::SchemaId;
use crate::record::{DecodeFailure, Decoding, ExactValues, RecordPart, SchemaJson, skim};
use crate::runtime::prelude::*;

/// How many of the schemas that it had to do without a decoder keeps in mind: those that it met last.
const MOST_MISSED: usize = 256;
const NOT_COME: &str = "has not come from the registry yet";
const NO_REGISTRY: &str = "needs a registry or a file: give --registry URL or --schema FILE";

/// How long a decoder waits for schemas that are being fetched. It is spent once, and not for each record.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SchemaWait {
    /// For the screen's own thread.
    Never,
    /// For a worker that can make up for a late schema.
    Briefly,
    /// For a command, a search or a plan.
    Patiently,
}

impl SchemaWait {
    pub fn time(self) -> Duration {
        match self {
            Self::Never => Duration::ZERO,
            Self::Briefly => Duration::from_millis(500),
            Self::Patiently => Duration::from_secs(30),
        }
    }
}

/// What has become of the schemas that a decoder had to do without.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum MissedSchemas {
    /// There were none, or the registry still does not give them.
    NoNews,
    OnTheirWay,
    /// Some have come, so the records that were decoded without them are worth decoding again.
    Arrived,
}

pub struct TopicDecoder {
    registry: Option<Arc<SchemaRegistry>>,
    /// For the key and the value.
    files: [Option<Arc<LocalSchema>>; 2],
    wait: SchemaWait,
    wait_left: Duration,
    missed: LruCache<SchemaId, ()>,
    has_new_miss: bool,
    marks_exact: bool,
}

impl TopicDecoder {
    pub(super) fn new(
        registry: Option<Arc<SchemaRegistry>>,
        files: [Option<Arc<LocalSchema>>; 2],
        wait: SchemaWait,
    ) -> Self {
        let (missed, wait_left) = (LruCache::new(MOST_MISSED), wait.time());
        Self { registry, files, wait, wait_left, missed, has_new_miss: false, marks_exact: false }
    }

    /// One that also finds out which values of a decoded value may be sent.
    pub fn marking_exact(self, marks_exact: bool) -> Self {
        Self { marks_exact, ..self }
    }

    /// The record, with all of its key and value as JSON where a schema gives that.
    pub fn decode<'a>(&mut self, record: &'a Record<'a>) -> Cow<'a, Record<'a>> {
        self.decode_for(record, &FilterNeeds::EVERYTHING)
    }

    /// As `decode`, with only as much of the JSON as is needed.
    pub fn decode_for<'a>(&mut self, record: &'a Record<'a>, needs: &FilterNeeds) -> Cow<'a, Record<'a>> {
        let key = if needs.key { self.part(record, RecordPart::Key, JsonForm::Whole) } else { Decoding::Plain };
        let value = match &needs.value {
            BodyNeed::Nothing => Decoding::Plain,
            BodyNeed::Fields(names) => self.part(record, RecordPart::Value, JsonForm::Fields(names)),
            BodyNeed::Whole => self.part(record, RecordPart::Value, JsonForm::Whole),
        };
        match (key, value) {
            (Decoding::Plain, Decoding::Plain) => Cow::Borrowed(record),
            (key, value) => Cow::Owned(record.with_decodings(key, value)),
        }
    }

    /// The value with the schema that it is to be encoded by again. `None` if it has none.
    pub fn editable_value<'a>(&mut self, record: &'a Record<'a>) -> Result<Option<EditableValue<'a>>, SchemaGap> {
        let (bytes, file) = (record.body(), self.files[RecordPart::Value as usize].clone());
        let may_be_framed = file.as_ref().is_none_or(|file| file.framed != Some(false));
        let frame = SchemaFrame::of(record, RecordPart::Value).filter(|_| may_be_framed);
        let fits_bare = |file: &Arc<LocalSchema>| {
            let request = BodyRequest { form: JsonForm::Fields(&[]), marks_exact: false };
            file.may_be_bare(frame) && file.schema.decode(EncodedBody::Bare(bytes), file.message, request, &"").is_ok()
        };
        let frame = frame.filter(|_| !file.as_ref().is_some_and(fits_bare));
        // A file does not stand in for a registry that is down: another host might then get other bytes.
        let registered = match frame.and_then(|frame| Some((frame.id, self.look_up(frame.id, LookupCause::Record)?))) {
            Some((id, SchemaLookup::Pending)) => return Err(SchemaGap::Unavailable(format!("{id} {NOT_COME}"))),
            Some((id, SchemaLookup::Unavailable(why))) => return Err(SchemaGap::Unavailable(format!("{id} {why}"))),
            Some((id, SchemaLookup::Lacking(why))) if file.is_none() => {
                return Err(SchemaGap::Lacking(format!("{id} {why}")));
            }
            Some((_, SchemaLookup::Ready(schema))) => Some(schema),
            _ => None,
        };
        let decoded = match self.part(record, RecordPart::Value, JsonForm::Whole) {
            Decoding::Json(decoded) => decoded,
            Decoding::Failed(failure) if failure.has_no_source => {
                return Err(SchemaGap::Lacking(failure.why.to_string()));
            }
            Decoding::Failed(DecodeFailure { schema, why, .. }) => return Err(SchemaGap::Misfit { schema, why }),
            Decoding::Plain | Decoding::PerhapsNumber => return Ok(None),
        };
        let is_json = decoded.exact == ExactValues::All;
        let schema = match (registered, file) {
            // A writer can wrap a record in JSON of its own, and copy that record's header.
            (Some(schema), _) if is_json == matches!(*schema, ParsedSchema::Json(_)) => BodySchema::Registered(schema),
            (_, Some(file)) if !is_json => BodySchema::File(file),
            _ => BodySchema::Unchecked,
        };
        let body = frame.map_or(EncodedBody::Bare(bytes), EncodedBody::Framed);
        let json = if is_json { body.bytes().to_vec() } else { decoded.json };
        Ok(Some(EditableValue { bytes, body, schema, json }))
    }

    /// Whether it has done without a schema since this was last asked.
    pub fn take_new_miss(&mut self) -> bool {
        std::mem::take(&mut self.has_new_miss)
    }

    /// Asks again for the schemas that it had to do without, as far as the registry's pauses allow. It never waits.
    pub fn review(&mut self) -> MissedSchemas {
        let Some(registry) = &self.registry else { return MissedSchemas::NoNews };
        let found =
            self.missed.iter().rev().map(|(id, ())| (*id, registry.look_up(*id, LookupCause::Review))).collect_vec();
        let is_pending = found.iter().any(|(_, lookup)| matches!(lookup, SchemaLookup::Pending));
        let arrived = found.iter().filter(|(_, lookup)| matches!(lookup, SchemaLookup::Ready(_))).collect_vec();
        match (is_pending, arrived.is_empty()) {
            (true, _) => MissedSchemas::OnTheirWay,
            (false, true) => MissedSchemas::NoNews,
            (false, false) => {
                arrived.iter().for_each(|(id, _)| _ = self.missed.remove(id));
                self.wait_left = self.wait.time();
                MissedSchemas::Arrived
            }
        }
    }

    fn part(&mut self, record: &Record, part: RecordPart, form: JsonForm) -> Decoding {
        let (Some(bytes), frame) = (record.bytes(part), SchemaFrame::of(record, part)) else { return Decoding::Plain };
        let request = BodyRequest { form, marks_exact: self.marks_exact && part == RecordPart::Value };
        let Some(file) = self.files[part as usize].clone() else {
            // A key of eight bytes is often a number, whose first five would pass for a prefix.
            let may_be_number = part == RecordPart::Key && bytes.len() == 8;
            let decode = |frame: SchemaFrame| self.framed(frame, None, request, may_be_number && !frame.is_in_header());
            let unread = |framing| failed(&framing, "is not one that parkwatch reads", true);
            return frame.map_or_else(|| other_framing(record, part).map_or(Decoding::Plain, unread), decode);
        };
        let frame = frame.filter(|_| file.framed != Some(false));
        let by_file = |body| file.schema.decode(body, file.message, request, &file.name);
        let bare = if file.may_be_bare(frame) { by_file(EncodedBody::Bare(bytes)) } else { misfit("it has no prefix") };
        match (bare, frame) {
            (Ok(_), Some(frame)) if by_file(EncodedBody::Framed(frame)).is_ok() => {
                failed(&file.name, "fits with a prefix and without one; set `framed` under [[schemas]]", false)
            }
            (Ok(decoded), _) => Decoding::Json(decoded),
            (Err(_), Some(frame)) => self.framed(frame, Some(&file), request, false),
            (Err(_), None) if is_json_text(bytes) => Decoding::Plain,
            (Err(why), None) => does_not_fit(&file.name, &why),
        }
    }

    /// The registry has the very schema that the record was written with, so a file only stands in for it.
    fn framed(
        &mut self,
        frame: SchemaFrame,
        file: Option<&LocalSchema>,
        request: BodyRequest,
        may_be_number: bool,
    ) -> Decoding {
        // A JSON Schema record needs no registry. But `{}` and `[]` are also two small numbers in Avro.
        let is_surely_json = starts_as_json(frame.body) && (frame.body.len() > 2 || self.registry.is_none());
        if let Some(decoded) = is_surely_json.then(|| as_json(frame.body, &frame.id)).flatten() {
            return Decoding::Json(decoded);
        }
        let body = EncodedBody::Framed(frame);
        let outcome = |decoded: Fit<SchemaJson>, source: &dyn Display| match decoded {
            Ok(decoded) => Decoding::Json(decoded),
            Err(_) if may_be_number => Decoding::PerhapsNumber,
            Err(why) => does_not_fit(source, &why),
        };
        let cause = if may_be_number { LookupCause::PerhapsNumber } else { LookupCause::Record };
        match (self.look_up(frame.id, cause), file) {
            (Some(SchemaLookup::Ready(schema)), _) => outcome(schema.decode(body, None, request, &frame.id), &frame.id),
            (_, Some(file)) => outcome(file.schema.decode(body, file.message, request, &file.name), &file.name),
            (None | Some(SchemaLookup::Lacking(_)), _) if may_be_number => Decoding::PerhapsNumber,
            (None, _) => failed(&frame.id, NO_REGISTRY, true),
            (Some(SchemaLookup::Pending), _) => failed(&frame.id, NOT_COME, false),
            (Some(SchemaLookup::Lacking(why) | SchemaLookup::Unavailable(why)), _) => failed(&frame.id, &why, false),
        }
    }

    /// `None` without a registry.
    fn look_up(&mut self, id: SchemaId, cause: LookupCause) -> Option<SchemaLookup> {
        let registry = self.registry.as_ref()?;
        let mut found = registry.look_up(id, cause);
        if matches!(found, SchemaLookup::Pending) && !self.wait_left.is_zero() {
            let began = Instant::now();
            found = registry.wait_for(id, began + self.wait_left);
            self.wait_left = match found {
                SchemaLookup::Ready(_) if self.wait == SchemaWait::Patiently => self.wait_left,
                SchemaLookup::Unavailable(_) if began.elapsed() > Duration::from_secs(1) => Duration::ZERO,
                _ => self.wait_left.saturating_sub(began.elapsed()),
            };
        }
        if !matches!(found, SchemaLookup::Ready(_)) {
            self.has_new_miss = true;
            self.missed.insert(id, ());
        }
        Some(found)
    }
}

fn starts_as_json(bytes: &[u8]) -> bool {
    matches!(bytes.first(), Some(b'{' | b'['))
}

fn is_json_text(bytes: &[u8]) -> bool {
    starts_as_json(bytes) && skim::value(bytes).is_some()
}

/// `what` completes a sentence that begins with the schema's name.
fn failed(schema: &dyn Display, what: &str, has_no_source: bool) -> Decoding {
    let why = text::clean(&text::shorten(&format!("{schema} {what}"), 400)).into();
    Decoding::Failed(DecodeFailure { schema: schema.to_string(), why, has_no_source })
}

fn does_not_fit(schema: &dyn Display, why: &Misfit) -> Decoding {
    failed(schema, &format!("does not fit the body: {why}"), false)
}
