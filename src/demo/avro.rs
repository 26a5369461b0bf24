//! Avro as a producer with Confluent's serializer writes it, and the registry that holds the two versions of its schema.

use apache_avro::Schema;
use apache_avro::reader::datum::GenericDatumReader;
use apache_avro::types::Value;
use apache_avro::writer::datum::GenericDatumWriter;
use serde_json::json;
use tiny_http::{Response, Server};

use crate::runtime::prelude::*;

const SCHEMA_IDS: [u8; 2] = [42, 43];

pub struct DemoAvro {
    pub registry_url: String,
    schemas: [Schema; 2],
}

impl DemoAvro {
    /// Serves the schema on loopback, as that of the topic's values. Its second version has one more field, `added`.
    pub fn register(topic: &str, schema: &str, added: serde_json::Value) -> Result<Self> {
        let server = Server::http("127.0.0.1:0").map_err(|error| anyhow!(error))?;
        let registry_url = format!("http://{}", server.server_addr());
        let mut later: serde_json::Value = serde_json::from_str(schema)?;
        later["fields"].as_array_mut().context("a schema without fields")?.push(added);
        let [first, second] = SCHEMA_IDS.map(|id| format!("/schemas/ids/{id}"));
        let replies = json!({
            "/subjects": [format!("{topic}-value")],
            first: {"schema": schema},
            second: {"schema": later.to_string()},
        });
        std::thread::Builder::new().name("demo registry".into()).spawn(move || {
            for request in server.incoming_requests() {
                let (status, body) =
                    replies.get(request.url()).map_or((404, String::new()), |it| (200, it.to_string()));
                request.respond(Response::from_string(body).with_status_code(status)).ok();
            }
        })?;
        Ok(Self { registry_url, schemas: [Schema::parse_str(schema)?, Schema::parse(later)?] })
    }

    pub fn encode(&self, value: serde_json::Value, version: usize) -> Result<Vec<u8>> {
        let (schema, mut bytes) = (&self.schemas[version], vec![0, 0, 0, 0, SCHEMA_IDS[version]]);
        let value = Value::try_from(value)?.resolve(schema)?;
        GenericDatumWriter::builder(schema).build()?.write_value(&mut bytes, value)?;
        Ok(bytes)
    }

    /// Gives the value and the version of its schema.
    pub fn decode(&self, bytes: &[u8]) -> Option<(serde_json::Value, usize)> {
        let (id, mut body) = bytes.strip_prefix(&[0; 4])?.split_first()?;
        let version = SCHEMA_IDS.iter().position(|known| known == id)?;
        let reader = GenericDatumReader::builder(&self.schemas[version]).build().ok()?;
        Some((reader.read_value(&mut body).ok()?.try_into().ok()?, version))
    }
}
