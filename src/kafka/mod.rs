//! Kafka, through librdkafka's simple consumer and admin calls, which need no group and can commit nothing.
//!
//! Every call blocks, and every call is bounded in time.

#![deny(unsafe_code)]

mod by_time;
mod cluster;
mod clusters;
mod config;
mod connections;
mod descriptions;
mod diagnosis;
mod error;
mod failover;
mod groups;
mod log_ends;
mod options;
mod pool;
mod reader;
mod request;
mod settings;
mod socket;
mod subscription;
#[allow(unsafe_code)]
mod sys;
mod topic_settings;
mod writer;

pub use cluster::{Cluster, Offsets, Span, TopicEnds, TopicSpans};
pub use clusters::{Clusters, Topic, check_topic_name};
pub use config::{ClusterConfig, DEFAULT_CLUSTER};
pub use descriptions::{Group, GroupState, Member};
pub use error::{Fault, KafkaError};
pub use options::{FetchMode, Isolation, ReaderOptions, fetch_size};
pub use reader::{Read, Reader};
pub use settings::check_properties;
pub use subscription::{Layout, Renewal, Subscription, TopicEvent, fetch, scan};
pub use topic_settings::TopicSettings;
pub use writer::{Producer, Writer};
