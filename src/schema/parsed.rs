//! A schema of any of the three kinds, and how each reads a body.

use super::avro::AvroSchema;
use super::framing::SchemaFrame;
use super::json_out::{Fit, JsonForm, misfit};
use super::json_schema::JsonSchema;
use super::protobuf::ProtobufSchema;
use crate::record::{ExactValues, SchemaJson, skim};

#[derive(Debug)]
pub enum ParsedSchema {
    Avro(AvroSchema),
    Protobuf(ProtobufSchema),
    /// Its bodies are JSON already. Only one that was edited is checked against it.
    Json(JsonSchema),
}

/// The place of a Protobuf message, with another's if it is in doubt which is meant.
type MessagePlaces = (usize, Option<usize>);

/// How much of a body is wanted.
#[derive(Clone, Copy)]
pub struct BodyRequest<'a> {
    pub form: JsonForm<'a>,
    /// Whether to find out which of its values may be sent.
    pub marks_exact: bool,
}

/// A body, with the frame that it came in, or bare.
#[derive(Clone, Copy)]
pub enum EncodedBody<'a> {
    Framed(SchemaFrame<'a>),
    Bare(&'a [u8]),
}

impl<'a> EncodedBody<'a> {
    /// Which message it holds, and that message's bytes.
    pub fn messages(self, schema: &ProtobufSchema, given: Option<usize>) -> Fit<(MessagePlaces, &'a [u8])> {
        match self {
            Self::Framed(frame) => {
                let (indexes, bytes) = frame.indexes_and_message()?;
                Ok((schema.messages_of_frame(&indexes, given)?, bytes))
            }
            Self::Bare(bytes) => Ok((given.map_or_else(|| schema.messages_at(&[]), |it| Ok((it, None)))?, bytes)),
        }
    }

    pub fn bytes(self) -> &'a [u8] {
        match self {
            Self::Framed(frame) => frame.body,
            Self::Bare(bytes) => bytes,
        }
    }
}

impl ParsedSchema {
    /// `message` is the Protobuf message that a local file was given with. A frame's indexes must not lead to
    /// another. `source` says where the schema is from.
    pub(super) fn decode(
        &self,
        body: EncodedBody,
        message: Option<usize>,
        request: BodyRequest,
        source: &dyn std::fmt::Display,
    ) -> Fit<SchemaJson> {
        let read = |decode: &dyn Fn(JsonForm) -> Fit<Vec<u8>>, name: &dyn Fn() -> String| {
            let marked = request.marks_exact.then(|| decode(JsonForm::Kinds)).transpose()?;
            let is_whole = matches!(request.form, JsonForm::Whole);
            Ok(SchemaJson {
                json: decode(request.form)?,
                schema: if is_whole { format!("{}, {source}", name()) } else { String::new() },
                exact: marked.map_or(ExactValues::NotKnown, ExactValues::Marked),
                is_named_by_header: matches!(body, EncodedBody::Framed(frame) if frame.is_in_header()),
            })
        };
        match self {
            Self::Json(_) => as_json(body.bytes(), source).map_or_else(|| misfit("it is not JSON"), Ok),
            Self::Avro(schema) => {
                let name = || schema.name.as_ref().map_or("Avro".into(), |name| format!("Avro {name}"));
                read(&|form| schema.decode(body.bytes(), form), &name)
            }
            Self::Protobuf(schema) => {
                let (named, bytes) = body.messages(schema, message)?;
                let read_as = |message| {
                    let name = || format!("Protobuf {}", schema.message_name(message));
                    read(&|form| schema.decode(message, bytes, form), &name)
                };
                match (read_as(named.0), named.1.map(|other| (other, read_as(other)))) {
                    (Ok(_), Some((other, Ok(_)))) => misfit(format_args!(
                        "writers differ on whether its indexes mean {} or {}",
                        schema.message_name(named.0),
                        schema.message_name(other)
                    )),
                    (Err(_), Some((_, other))) => other,
                    (decoded, _) => decoded,
                }
            }
        }
    }
}

/// A body that is JSON as it stands.
pub(super) fn as_json(body: &[u8], source: &dyn std::fmt::Display) -> Option<SchemaJson> {
    skim::value(body).filter(|_| str::from_utf8(body).is_ok())?;
    let (json, schema) = (body.trim_ascii().to_vec(), format!("JSON, {source}"));
    // A writer can wrap a record in JSON of its own, and copy that record's header.
    Some(SchemaJson { json, schema, exact: ExactValues::All, is_named_by_header: false })
}
