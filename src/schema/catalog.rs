//! Every source of schemas: each cluster's registry, and the local files.

use super::decoder::{SchemaWait, TopicDecoder};
use super::local::LocalSchema;
use super::registry::{RegistrySettings, SchemaRegistry};
use crate::kafka::Topic;
use crate::record::RecordPart;
use crate::runtime::Runtime;
use crate::runtime::prelude::*;

#[derive(Clone, Debug, Default)]
pub struct SchemaSettings {
    /// By cluster.
    pub registries: BTreeMap<String, RegistrySettings>,
    /// The first that is for a topic counts.
    pub files: Vec<Arc<LocalSchema>>,
}

/// A cheap handle.
#[derive(Clone, Default)]
pub struct SchemaCatalog {
    /// By cluster.
    pub registries: Arc<BTreeMap<String, Arc<SchemaRegistry>>>,
    files: Arc<[Arc<LocalSchema>]>,
}

impl SchemaCatalog {
    /// Asks nothing yet.
    pub fn new(runtime: &Arc<Runtime>, settings: &SchemaSettings) -> Self {
        let open = |(cluster, settings): (&String, _)| (cluster.clone(), SchemaRegistry::new(runtime, settings));
        Self { registries: Arc::new(settings.registries.iter().map(open).collect()), files: settings.files[..].into() }
    }

    pub fn decoder(&self, topic: &Topic, wait: SchemaWait) -> TopicDecoder {
        let file = |part| self.files.iter().find(|file| file.is_for(topic, part)).cloned();
        let registry = self.registries.get(&topic.cluster).cloned();
        TopicDecoder::new(registry, [file(RecordPart::Key), file(RecordPart::Value)], wait)
    }
}
