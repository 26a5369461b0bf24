//! Makes parks of a dead-letter topic's records, each for the pipeline that it belongs to.

use super::shared::SharedIndex;
use crate::filter::FilterNeeds;
use crate::parks::Decoded;
use crate::pipeline::{Context, PathUse, Pipeline, PipelineId};
use crate::runtime::prelude::*;
use crate::schema::{SchemaWait, TopicDecoder};

pub(super) struct ParkDecoder {
    /// All the pipelines of the topic, also those that know its cluster by another name and have their own reader.
    pub sharing: Vec<Arc<Pipeline>>,
    /// It hardly waits, since one thread reads all the cluster's topics. A late schema has the topic read again.
    pub schemas: TopicDecoder,
    cluster: String,
    needs: FilterNeeds,
}

impl ParkDecoder {
    pub fn new(context: &Context, pipeline: &Pipeline, sharing: Vec<Arc<Pipeline>>) -> Self {
        let (schemas, cluster) = (context.decoder(&pipeline.dlq(), SchemaWait::Briefly), pipeline.dlq_cluster.clone());
        let mut decoder = Self { sharing: Vec::new(), schemas, cluster, needs: FilterNeeds::default() };
        decoder.set_sharing(sharing);
        decoder
    }

    pub fn set_sharing(&mut self, sharing: Vec<Arc<Pipeline>>) {
        let has_paths = sharing.iter().any(|pipeline| pipeline.format.path_use() != PathUse::Nothing);
        (self.sharing, self.needs) = (sharing, FilterNeeds::default().with_whole_value(has_paths));
    }

    /// The park and its pipeline, unless that knows the cluster by another name.
    pub fn decode(&mut self, parks: &SharedIndex, record: &Record) -> Option<(PipelineId, Decoded)> {
        let record = &*self.schemas.decode_for(record, &self.needs);
        let owner = owner_of_park(&self.sharing, record).filter(|owner| owner.dlq_cluster == self.cluster)?;
        Some((owner.id, parks.decode(&*owner.format, record)))
    }
}

/// Each record of a shared topic is counted once: by the first of the pipelines that it fits best.
pub fn owner_of_park<'a>(sharing: &'a [Arc<Pipeline>], record: &Record) -> Option<&'a Arc<Pipeline>> {
    sharing.iter().exactly_one().ok().or_else(|| sharing.iter().rev().max_by_key(|it| it.fit(record)))
}
