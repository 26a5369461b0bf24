//! What a pipeline calls the tenant, the event and the destination of a park. Filters and JSON keep those three names.

use serde::Deserialize;

use crate::filter::Field;

/// A `format` table's `words`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ParkWords {
    pub tenant: Option<String>,
    pub event: Option<String>,
    pub destination: Option<String>,
}

impl ParkWords {
    /// The pipeline's word for a field, if it has one of its own.
    pub fn of(self, field: Field) -> Option<String> {
        match field {
            Field::Tenant => self.tenant,
            Field::Event => self.event,
            Field::Destination => self.destination,
            _ => None,
        }
    }
}
