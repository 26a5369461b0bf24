//! The only place that creates topics: the ledger, and each pipeline's staging topic.

use crate::app::App;
use crate::kafka::Fault;
use crate::pipeline::{Context, FoundPipeline, Pipeline, Survey};
use crate::runtime::prelude::*;

const KEPT_FOR_EVER: [(&str, &str); 3] =
    [("cleanup.policy", "delete"), ("retention.ms", "-1"), ("retention.bytes", "-1")];

/// A staging topic, which lives beside the dead letters that it takes.
pub struct StagingTopic {
    pub topic: String,
    pub dlq_topic: String,
    pub cluster: String,
}

impl StagingTopic {
    pub fn of(pipeline: &Pipeline) -> Option<Self> {
        let topic = pipeline.staging_topic()?.to_owned();
        Some(Self { topic, dlq_topic: pipeline.dlq_topic.clone(), cluster: pipeline.dlq_cluster.clone() })
    }

    /// Those of the pipelines whose dead letters are on the cluster that was looked at.
    pub fn found(survey: &Survey) -> Vec<Self> {
        let staging = |found: &FoundPipeline| {
            let dlq = found.names.iter().find(|name| name.key == "dlq_topic" && name.warning.is_none())?;
            let topic = found.get("staging_topic")?.to_owned();
            Some(Self { topic, dlq_topic: dlq.value.clone()?, cluster: survey.cluster.name.clone() })
        };
        survey.found.iter().filter_map(staging).collect()
    }
}

pub struct CreatedTopic {
    pub topic: String,
    pub cluster: String,
    /// False if it was there already, and was left as it is.
    pub new: bool,
}

impl App {
    /// One result for each topic, so that a refusal hides nothing that was made.
    pub fn create_topics(&self, staging: Vec<StagingTopic>) -> Task<Vec<Result<CreatedTopic>>> {
        let (context, ledger) = (self.context.clone(), self.config().ledger.clone());
        self.context.task(move |job| {
            job.stage("Creating topics");
            let ledger = ledger.context("there is no cluster for the ledger")?;
            // A cluster that does not answer would fail each topic in turn, slowly.
            context.cluster(&ledger.cluster)?.metadata(Some(&ledger.topic))?;
            let mut made = vec![create(&context, &ledger.cluster, &ledger.topic, &KEPT_FOR_EVER)];
            for StagingTopic { topic, dlq_topic, cluster } in staging {
                // Whatever fitted on the dead-letter topic must fit here.
                let source = context.cluster(&cluster)?.topic_settings(&dlq_topic).ok();
                let largest = source.and_then(|settings| settings.max_message_bytes).map(|bytes| bytes.to_string());
                let mut settings = vec![("cleanup.policy", "delete")];
                settings.extend(largest.as_deref().map(|bytes| ("max.message.bytes", bytes)));
                made.push(create(&context, &cluster, &topic, &settings));
            }
            Ok(made)
        })
    }
}

fn create(context: &Context, cluster: &str, topic: &str, settings: &[(&str, &str)]) -> Result<CreatedTopic> {
    let permit = context.permit.as_ref().context("read-only: no topic is created")?;
    let cluster = context.cluster(cluster)?;
    let new = match cluster.partitions(topic) {
        Ok(_) => false,
        Err(error) if error.fault == Fault::Unreachable => return Err(error.into()),
        Err(_) => cluster.create_topic(permit, topic, settings).with_context(|| format!("cannot create `{topic}`"))?,
    };
    // The command that follows should find it, and brokers learn of a topic a moment after the controller.
    for _ in 0..30 {
        if cluster.ends(topic).is_ok() || !context.sleep(Duration::from_millis(100)) {
            break;
        }
    }
    Ok(CreatedTopic { topic: topic.to_owned(), cluster: cluster.config.describe(), new })
}
