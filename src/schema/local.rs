//! Schemas in the user's own files, and the topics that each is for.

use std::path::PathBuf;

use wildmatch::WildMatch;

use super::avro::AvroSchema;
use super::framing::SchemaFrame;
use super::parsed::ParsedSchema;
use super::protobuf::ProtobufSchema;
use crate::kafka::Topic;
use crate::record::RecordPart;
use crate::runtime::prelude::*;
use crate::runtime::{FilePath, read_text};

/// One of a profile's `[[schemas]]`.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SchemaFileTable {
    topics: Vec<String>,
    pub cluster: Option<String>,
    #[serde(default)]
    part: RecordPart,
    file: FilePath,
    message: Option<String>,
    /// Folders for Protobuf, and the files of other named types for Avro.
    #[serde(default)]
    imports: Vec<FilePath>,
    /// Whether bodies start with Confluent's prefix. Without it, each body shows which.
    framed: Option<bool>,
}

impl SchemaFileTable {
    /// Reads `[TOPIC=]FILE[#MESSAGE]`.
    pub fn from_flag(text: &str, part: RecordPart) -> Self {
        let (topic, rest) = text.split_once('=').filter(|(topic, _)| !topic.contains('/')).unwrap_or(("*", text));
        let (file, message) = rest.rsplit_once('#').map_or((rest, None), |(file, name)| (file, Some(name.to_owned())));
        let (topics, file) = (vec![topic.to_owned()], FilePath(file.into()));
        Self { topics, cluster: None, part, file, message, imports: Vec::new(), framed: None }
    }

    pub fn load(&self) -> Result<LocalSchema> {
        ensure!(!self.topics.is_empty(), "`topics` is empty; name a topic, or write \"*\" for all");
        let (schema, message) =
            self.parse().with_context(|| format!("cannot use the schema {}", self.file.display()))?;
        Ok(LocalSchema {
            name: self.file.file_name().unwrap_or_default().to_string_lossy().into_owned(),
            topics: self.topics.iter().map(|pattern| WildMatch::new(pattern)).collect(),
            cluster: self.cluster.clone(),
            part: self.part,
            framed: self.framed,
            schema,
            message,
        })
    }

    fn parse(&self) -> Result<(ParsedSchema, Option<usize>)> {
        let imports: Vec<PathBuf> = self.imports.iter().map(|path| path.0.clone()).collect();
        let schema = match self.file.extension().map(|ending| ending.to_string_lossy().to_lowercase()).as_deref() {
            Some("avsc" | "json") => {
                ensure!(self.message.is_none(), "only a Protobuf schema takes a message's name");
                let others: Vec<String> = imports.iter().map(|path| read_text(path)).try_collect()?;
                let schema = AvroSchema::parse(&read_text(&self.file)?, others.iter().map(String::as_str))?;
                return Ok((ParsedSchema::Avro(schema), None));
            }
            Some("proto") => {
                read_text(&self.file).and_then(|_| ProtobufSchema::from_proto_file(&self.file, &imports))?
            }
            _ => ProtobufSchema::from_descriptor_set(&std::fs::read(&*self.file)?)?,
        };
        // A framed record names its own message, and nothing else does.
        let is_left_to_records = self.message.is_none() && self.framed == Some(true);
        let message = (!is_left_to_records).then(|| schema.message_named(self.message.as_deref())).transpose();
        let message = message.map_err(|why| {
            anyhow!("{why}. Give `message`, or FILE#MESSAGE; or `framed = true` if each record names its own")
        })?;
        Ok((ParsedSchema::Protobuf(schema), message))
    }
}

#[derive(derive_more::Debug)]
#[debug("{name}")]
pub struct LocalSchema {
    /// The file's.
    pub name: String,
    pub schema: ParsedSchema,
    pub(super) message: Option<usize>,
    pub(super) framed: Option<bool>,
    topics: Vec<WildMatch>,
    cluster: Option<String>,
    part: RecordPart,
}

impl LocalSchema {
    pub(super) fn may_be_bare(&self, frame: Option<SchemaFrame>) -> bool {
        self.framed != Some(true) && !frame.is_some_and(SchemaFrame::is_in_header)
    }

    pub(super) fn is_for(&self, topic: &Topic, part: RecordPart) -> bool {
        self.part == part
            && self.cluster.as_ref().is_none_or(|cluster| *cluster == topic.cluster)
            && self.topics.iter().any(|pattern| pattern.matches(&topic.name))
    }
}
