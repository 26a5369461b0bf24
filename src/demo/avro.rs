//! Avro as a producer with Confluent's serializer writes it, and the registry that holds its one schema.

use apache_avro::Schema;
use apache_avro::reader::datum::GenericDatumReader;
use apache_avro::types::Value;
use apache_avro::writer::datum::GenericDatumWriter;
use serde_json::json;
use tiny_http::{Response, Server};

use crate::runtime::prelude::*;

const SCHEMA_ID: u8 = 42;
const PREFIX: [u8; 5] = [0, 0, 0, 0, SCHEMA_ID];

pub struct DemoAvro {
    pub registry_url: String,
    schema: Schema,
}

impl DemoAvro {
    /// Serves the schema on loopback, as that of the topic's values.
    pub fn register(topic: &str, schema: &str) -> Result<Self> {
        let server = Server::http("127.0.0.1:0").map_err(|error| anyhow!(error))?;
        let registry_url = format!("http://{}", server.server_addr());
        let replies =
            json!({"/subjects": [format!("{topic}-value")], format!("/schemas/ids/{SCHEMA_ID}"): {"schema": schema}});
        std::thread::Builder::new().name("demo registry".into()).spawn(move || {
            for request in server.incoming_requests() {
                let (status, body) =
                    replies.get(request.url()).map_or((404, String::new()), |it| (200, it.to_string()));
                request.respond(Response::from_string(body).with_status_code(status)).ok();
            }
        })?;
        Ok(Self { registry_url, schema: Schema::parse_str(schema)? })
    }

    pub fn encode(&self, value: serde_json::Value) -> Result<Vec<u8>> {
        let value = Value::try_from(value)?.resolve(&self.schema)?;
        let mut bytes = PREFIX.to_vec();
        GenericDatumWriter::builder(&self.schema).build()?.write_value(&mut bytes, value)?;
        Ok(bytes)
    }

    pub fn decode(&self, bytes: &[u8]) -> Option<serde_json::Value> {
        let reader = GenericDatumReader::builder(&self.schema).build().ok()?;
        reader.read_value(&mut bytes.strip_prefix(&PREFIX)?).ok()?.try_into().ok()
    }
}
