//! Confluent's two ways to name a record's schema: before the body, or in a header.

use super::input::BodyInput;
use super::json_out::{Fit, MOST_DEPTH, misfit};
use crate::record::{Record, RecordPart, SchemaId};

/// A key or a value that names a schema, or seems to: any bytes can start with a zero.
#[derive(Clone, Copy)]
pub struct SchemaFrame<'a> {
    pub id: SchemaId,
    /// What follows the id in a header. `None` where the id comes before the body.
    in_header: Option<&'a [u8]>,
    /// After the prefix, if there is one.
    pub body: &'a [u8],
}

impl<'a> SchemaFrame<'a> {
    pub fn of(record: &'a Record, part: RecordPart) -> Option<Self> {
        let bytes = record.bytes(part)?;
        Some(match SchemaId::in_header(record, part) {
            Some((id, rest)) => Self { id, in_header: Some(rest), body: bytes },
            None => SchemaId::in_prefix(bytes).map(|(id, body)| Self { id, in_header: None, body })?,
        })
    }

    pub fn is_in_header(self) -> bool {
        self.in_header.is_some()
    }

    /// For Protobuf: the path through the file's messages, which is empty for the first, and the message's bytes.
    pub fn indexes_and_message(self) -> Fit<(Vec<usize>, &'a [u8])> {
        let mut input = BodyInput(self.in_header.unwrap_or(self.body));
        let count = if self.in_header == Some(&[]) { 0 } else { input.zigzag()? };
        if !(0..=MOST_DEPTH as i64).contains(&count) {
            return misfit("it does not start with the indexes of a message");
        }
        let indexes = (0..count).map(|_| Ok(input.zigzag()?.try_into().unwrap_or(usize::MAX))).collect::<Fit<_>>()?;
        Ok((indexes, if self.is_in_header() { self.body } else { input.0 }))
    }
}

/// Names a framing that is not Confluent's, if a key or a value has one.
pub fn other_framing(record: &Record, part: RecordPart) -> Option<&'static str> {
    let header: &[u8] = if part == RecordPart::Key { b"apicurio.key." } else { b"apicurio.value." };
    match record.bytes(part)? {
        [b'{' | b'[', ..] => None,
        [3, 0 | 5, rest @ ..] if rest.len() >= 16 && rest[6] >> 4 == 4 => Some("AWS Glue's framing"),
        [0, 0, 0, 0, 0, rest @ ..] if rest.len() > 4 && rest[..4] != [0; 4] => Some("Apicurio's framing"),
        _ => record.headers.iter().any(|it| it.name.starts_with(header)).then_some("Apicurio's framing"),
    }
}
