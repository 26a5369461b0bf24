//! Records as JSON lines that keep every byte.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::ser::{Serialize, SerializeMap, Serializer};
use serde_json::json;
use serde_json::value::RawValue;

use super::{Decoded, ParkState};
use crate::pipeline::Format;
use crate::record::{Decoding, Header, Millis, Record, RecordPart, text};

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
        text::clean_json(&serde_json::to_string(self).unwrap_or_default())
    }
}

struct HeaderJson<'a>(&'a Header<'a>);

fn bytes<M: SerializeMap>(map: &mut M, name: &str, bytes: Option<&[u8]>) -> Result<(), M::Error> {
    match bytes.map(std::str::from_utf8).transpose() {
        Ok(text) => map.serialize_entry(name, &text),
        Err(_) => map.serialize_entry(&format!("{name}_base64"), &BASE64_STANDARD.encode(bytes.unwrap_or_default())),
    }
}

/// The JSON that a schema gave, or why it gave none. Without a schema there is neither.
fn decoding<M: SerializeMap>(map: &mut M, [name, error]: [&str; 2], decoding: &Decoding) -> Result<(), M::Error> {
    match decoding {
        Decoding::Plain | Decoding::PerhapsNumber => Ok(()),
        Decoding::Failed(failure) => map.serialize_entry(error, &*failure.why),
        Decoding::Json(decoded) => {
            // In valid JSON these can only be between tokens.
            let line = String::from_utf8_lossy(&decoded.json).replace(['\n', '\r', '\t'], " ");
            map.serialize_entry(name, &RawValue::from_string(line).ok())
        }
    }
}

impl Serialize for HeaderJson<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        bytes(&mut map, "name", Some(&self.0.name))?;
        bytes(&mut map, "value", self.0.value.as_deref())?;
        map.end()
    }
}

impl Serialize for RecordLine<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (record, mut map) = (self.record, serializer.serialize_map(None)?);
        map.serialize_entry("topic", self.topic)?;
        map.serialize_entry("partition", &record.partition)?;
        map.serialize_entry("offset", &record.offset)?;
        map.serialize_entry("timestamp", &(record.timestamp >= 0).then_some(record.timestamp))?;
        bytes(&mut map, "key", record.key.as_deref())?;
        bytes(&mut map, "value", record.value.as_deref())?;
        map.serialize_entry("headers", &record.headers.iter().map(HeaderJson).collect::<Vec<_>>())?;
        decoding(&mut map, ["decoded_key", "key_decode_error"], record.decoding(RecordPart::Key))?;
        decoding(&mut map, ["decoded", "decode_error"], record.decoding(RecordPart::Value))?;
        if let Some(About { pipeline, format, decoded, reason, state }) = &self.about {
            let park = decoded.park.as_ref().ok();
            let about = json!({
                "pipeline": pipeline,
                "reason": reason,
                "state": state,
                "failed_at": time(Some(decoded.failed_at())),
                "error": park.map(|_| decoded.error(*format, record)),
                "step": park.map(|park| &park.step),
                "tenant": park.map(|park| &park.tenant),
                "event": park.map(|park| &park.event),
                "destination": park.map(|park| &park.destination),
            });
            map.serialize_entry("park", &about)?;
        }
        map.end()
    }
}

/// A time for JSON: null where there is none.
pub(super) fn time(at: Option<Millis>) -> Option<String> {
    at.map(text::time).filter(|time| time != text::UNKNOWN)
}
