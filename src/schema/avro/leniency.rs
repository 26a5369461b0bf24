//! Registries hold many schemas that the library would refuse, for faults that do not matter to reading.

use apache_avro::AvroResult;
use apache_avro::validator::{self, EnumSymbolNameValidator, RecordFieldNameValidator};
use apache_avro::validator::{SchemaNameValidator, SchemaNamespaceValidator};
use serde_json::Value;

use crate::runtime::prelude::*;

pub fn without_extras(text: &str) -> Result<String> {
    fn strip(json: &mut Value) {
        match json {
            Value::Array(items) => items.iter_mut().for_each(strip),
            Value::Object(members) => {
                members.retain(|key, _| !["default", "doc", "aliases"].contains(&key.as_str()));
                members.values_mut().for_each(strip);
            }
            _ => {}
        }
    }
    let mut json = serde_json::from_str(text).context("it is not the JSON of an Avro schema")?;
    strip(&mut json);
    Ok(json.to_string())
}

/// Such as the namespace `my-server.shop`. The library keeps the first validators that it is given.
pub fn allow_any_name() {
    _ = validator::set_schema_name_validator(Box::new(AnyName));
    _ = validator::set_schema_namespace_validator(Box::new(AnyName));
    _ = validator::set_enum_symbol_name_validator(Box::new(AnyName));
    _ = validator::set_record_field_name_validator(Box::new(AnyName));
}

struct AnyName;

impl SchemaNameValidator for AnyName {
    /// Gives where the name starts, after its namespace.
    fn validate(&self, full_name: &str) -> AvroResult<usize> {
        Ok(full_name.rfind('.').map_or(0, |dot| dot + 1))
    }
}

impl SchemaNamespaceValidator for AnyName {
    fn validate(&self, _: &str) -> AvroResult<()> {
        Ok(())
    }
}

impl EnumSymbolNameValidator for AnyName {
    fn validate(&self, _: &str) -> AvroResult<()> {
        Ok(())
    }
}

impl RecordFieldNameValidator for AnyName {
    fn validate(&self, _: &str) -> AvroResult<()> {
        Ok(())
    }
}
