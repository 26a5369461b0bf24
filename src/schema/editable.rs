//! A value that is edited as JSON, and encoded again under its own schema and behind its own prefix.

use super::json_in::{EncodingJob, OldValue};
use super::json_out::{Fit, JsonForm, misfit};
use super::local::LocalSchema;
use super::parsed::{EncodedBody, ParsedSchema};
use crate::record::json_tree::{JsonNode, ValueHistory};
use crate::runtime::prelude::*;

/// Why a value that has a schema cannot be had as JSON. Each text starts with the schema's name.
#[derive(Debug)]
pub enum SchemaGap {
    Misfit {
        schema: String,
        why: Arc<str>,
    },
    /// Neither a registry nor a file has it.
    Lacking(String),
    /// The registry is down or slow.
    Unavailable(String),
}

pub(super) enum BodySchema {
    Registered(Arc<ParsedSchema>),
    File(Arc<LocalSchema>),
    /// The body is JSON, and there is no JSON Schema to check it against.
    Unchecked,
}

pub struct EditableValue<'a> {
    /// With the prefix, if there is one.
    pub(super) bytes: &'a [u8],
    pub(super) body: EncodedBody<'a>,
    pub(super) schema: BodySchema,
    pub(super) json: Vec<u8>,
}

impl EditableValue<'_> {
    pub fn json(&self) -> &[u8] {
        &self.json
    }

    /// The whole value, in which all that `edited` has in common with `json` keeps its bytes.
    ///
    /// An error names the field. A key that the schema does not name may be data, so it is `*` unless `program` has it.
    pub fn encode(&self, edited: &[u8], history: &ValueHistory, program: &str) -> Result<Vec<u8>, String> {
        if edited == self.json {
            return Ok(self.bytes.to_vec());
        }
        let (old_length, body) = self.encode_body(edited, history, program).map_err(|why| why.to_string())?;
        Ok([&self.bytes[..self.bytes.len() - old_length], &body].concat())
    }

    /// How many bytes at the value's end are replaced, and by what. They are read again, so they keep to the limits too.
    fn encode_body(&self, edited: &[u8], history: &ValueHistory, program: &str) -> Fit<(usize, Vec<u8>)> {
        let bytes = self.body.bytes();
        let (schema, message) = match &self.schema {
            BodySchema::Registered(schema) => (&**schema, None),
            BodySchema::File(file) => (&file.schema, file.message),
            BodySchema::Unchecked => return Ok((bytes.len(), edited.to_vec())),
        };
        let tree = |json| JsonNode::parse(json).or_else(|why| misfit(format_args!("it {why}")));
        let (json, new, job) =
            (&tree(&self.json)?, &tree(edited)?, &EncodingJob::new(program, &self.json, edited, history));
        match schema {
            ParsedSchema::Json(schema) => schema.check(edited, job).map(|()| (bytes.len(), edited.to_vec())),
            ParsedSchema::Avro(schema) => {
                let body = schema.encode(OldValue { bytes, json }, new, job)?;
                schema.decode(&body, JsonForm::Fields(&[])).map(|_| (bytes.len(), body))
            }
            ParsedSchema::Protobuf(schema) => {
                let ((first, other), bytes) = self.body.messages(schema, message)?;
                let read = |message, bytes| schema.decode(message, bytes, JsonForm::Fields(&[]));
                let message = other.filter(|_| read(first, bytes).is_err()).unwrap_or(first);
                let body = schema.encode(message, OldValue { bytes, json }, new, job)?;
                read(message, &body)?;
                Ok((bytes.len(), body))
            }
        }
    }
}
