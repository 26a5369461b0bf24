//! Records as JSON lines that keep every byte.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Serialize;
use serde_json::value::RawValue;

use super::names::{NONE, OTHER, TextColumn};
use super::{Decoded, ParkState, PipelineIndex};
use crate::pipeline::{Format, Pipeline};
use crate::record::escapes::push_json_string;
use crate::record::{Decoding, Millis, Record, RecordPart, text, utf8};

/// How many bytes of lines are gathered for one write.
pub const WRITE_SIZE: usize = 64 << 10;

/// What is known of a record of a dead-letter topic, beyond its bytes.
pub struct About<'a> {
    pub pipeline: &'a str,
    pub format: &'a dyn Format,
    pub decoded: &'a Decoded,
    /// The name of its group. Filters do not read it, since it depends on the other parks.
    pub reason: &'a str,
    pub state: Option<ParkState>,
}

/// In JSON, bytes that are not UTF-8 go under the field's name and `_base64`.
pub struct RecordLine<'a> {
    pub topic: &'a str,
    pub record: &'a Record<'a>,
    pub about: Option<About<'a>>,
}

impl RecordLine<'_> {
    /// One line, safe for a terminal.
    pub fn json(&self) -> String {
        let mut line = Vec::new();
        self.push_json(&mut line);
        utf8::lossy(&line).into_owned()
    }

    /// Adds that line to `out`, without a line break.
    pub fn push_json(&self, out: &mut Vec<u8>) {
        let Some(About { pipeline, format, decoded, reason, state }) = self.about else {
            return self.push_with(out, None);
        };
        let error = decoded.park.is_ok().then(|| decoded.error(format, self.record));
        let labels = LABELS.map(|column| decoded.text(column));
        let failed_at = decoded.failed_at();
        self.push_with(out, Some(ParkMember { pipeline, reason, state, labels, error: error.as_deref(), failed_at }));
    }

    fn push_with(&self, out: &mut Vec<u8>, park: Option<ParkMember>) {
        let (record, mut line) = (self.record, ObjectWriter::open(out));
        line.text("topic", Some(self.topic));
        line.plain("partition", record.partition);
        line.plain("offset", record.offset);
        line.plain("timestamp", (record.timestamp >= 0).then_some(record.timestamp));
        line.bytes("key", record.key.as_deref());
        line.bytes("value", record.value.as_deref());
        line.name("headers").push(b'[');
        for (at, header) in record.headers.iter().enumerate() {
            line.out.extend((at > 0).then_some(b','));
            let mut pair = ObjectWriter::open(line.out);
            pair.bytes("name", Some(&header.name));
            pair.bytes("value", header.value.as_deref());
            pair.close();
        }
        line.out.push(b']');
        line.decoding(["decoded_key", "key_decode_error"], record.decoding(RecordPart::Key));
        line.decoding(["decoded", "decode_error"], record.decoding(RecordPart::Value));
        if let Some(park) = park {
            park.write(ObjectWriter::open(line.name("park")));
        }
        line.close();
    }
}

/// A record whose park is in the index, and is to be exported.
pub(super) struct IndexedLine<'a> {
    pub pipeline: &'a Pipeline,
    pub record: &'a Record<'a>,
    pub reason: &'a str,
    pub state: Option<ParkState>,
}

impl IndexedLine<'_> {
    /// Adds what `RecordLine` would. `error` is the format's whole error, which the index does not keep.
    ///
    /// `None`, with nothing added, if the index lacks one of the park's labels.
    pub fn push_from_index(&self, index: &PipelineIndex, error: &str, out: &mut Vec<u8>) -> Option<()> {
        let Self { pipeline, record, reason, state } = *self;
        let entry = index.entry(record.partition, record.offset).filter(|entry| entry.position == record.position())?;
        if !entry.readable || entry.lacks_labels || LABELS.iter().any(|column| entry.symbol(*column) == OTHER) {
            return None;
        }
        let labels = LABELS.map(|column| (entry.symbol(column) != NONE).then(|| &**index.label(entry, column)));
        let (error, failed_at) = (Some(error), entry.failed_at);
        let park = ParkMember { pipeline: &pipeline.name, reason, state, labels, error, failed_at };
        RecordLine { topic: &pipeline.dlq_topic, record, about: None }.push_with(out, Some(park));
        Some(())
    }

    /// The same line, for which it reads the record as a park again.
    pub fn push_from_record(&self, out: &mut Vec<u8>) {
        let Self { pipeline, record, reason, state } = *self;
        let (format, decoded) = (&*pipeline.format, &Decoded::unshaped(&*pipeline.format, record));
        let about = Some(About { pipeline: &pipeline.name, format, decoded, reason, state });
        RecordLine { topic: &pipeline.dlq_topic, record, about }.push_json(out);
    }
}

const LABELS: [TextColumn; 4] = [TextColumn::Destination, TextColumn::Event, TextColumn::Step, TextColumn::Tenant];

/// A line's `park`.
struct ParkMember<'a> {
    pipeline: &'a str,
    reason: &'a str,
    state: Option<ParkState>,
    labels: [Option<&'a str>; LABELS.len()],
    /// `None` for a record that is no park.
    error: Option<&'a str>,
    failed_at: Millis,
}

impl ParkMember<'_> {
    fn write(&self, mut object: ObjectWriter) {
        let [destination, event, step, tenant] = self.labels;
        object.text("destination", destination);
        object.text("error", self.error);
        object.text("event", event);
        object.text("failed_at", time(Some(self.failed_at)).as_deref());
        object.text("pipeline", Some(self.pipeline));
        object.text("reason", Some(self.reason));
        object.plain("state", self.state);
        object.text("step", self.error.map(|_| step.unwrap_or_default()));
        object.text("tenant", tenant);
        object.close();
    }
}

/// Writes one JSON object. serde_json takes no other way of writing strings, and its own is most of an export's time.
struct ObjectWriter<'a> {
    out: &'a mut Vec<u8>,
    is_empty: bool,
}

impl<'a> ObjectWriter<'a> {
    fn open(out: &'a mut Vec<u8>) -> Self {
        out.push(b'{');
        Self { out, is_empty: true }
    }

    fn close(self) {
        self.out.push(b'}');
    }

    /// Starts a member, whose value must follow.
    #[inline]
    fn name(&mut self, name: &str) -> &mut Vec<u8> {
        self.out.extend((!std::mem::take(&mut self.is_empty)).then_some(b','));
        self.out.push(b'"');
        self.out.extend_from_slice(name.as_bytes());
        self.out.extend_from_slice(b"\":");
        self.out
    }

    /// For a value with no text from a record.
    fn plain(&mut self, name: &str, value: impl Serialize) {
        serde_json::to_writer(self.name(name), &value).unwrap_or_default();
    }

    fn text(&mut self, name: &str, text: Option<&str>) {
        match text {
            Some(text) => push_json_string(self.name(name), text),
            None => self.plain(name, ()),
        }
    }

    fn bytes(&mut self, name: &str, bytes: Option<&[u8]>) {
        match bytes.map(|bytes| utf8::strict(bytes).ok_or(bytes)).transpose() {
            Ok(text) => self.text(name, text),
            Err(bytes) => self.text(&[name, "_base64"].concat(), Some(&BASE64_STANDARD.encode(bytes))),
        }
    }

    /// The JSON that a schema gave, or why it gave none. Without a schema there is neither.
    fn decoding(&mut self, [name, error]: [&str; 2], decoding: &Decoding) {
        match decoding {
            Decoding::Plain | Decoding::PerhapsNumber => {}
            Decoding::Failed(failure) => self.text(error, Some(&failure.why)),
            Decoding::Json(decoded) => {
                // In valid JSON these can only be between tokens.
                let json = RawValue::from_string(utf8::lossy(&decoded.json).replace(['\n', '\r', '\t'], " "));
                let json = text::clean_json(json.as_ref().map_or("null", |json| json.get()));
                self.name(name).extend_from_slice(json.as_bytes());
            }
        }
    }
}

/// A time for JSON: null where there is none.
pub(super) fn time(at: Option<Millis>) -> Option<String> {
    at.map(text::time).filter(|time| time != text::UNKNOWN)
}
