//! Kafka, through librdkafka's simple consumer and admin calls, which need no group and can commit nothing.
//!
//! Every call blocks, and every call is bounded in time.

mod admin;
mod by_time;
mod client;
mod cluster;
mod clusters;
mod config;
mod connections;
mod describe;
mod diagnosis;
mod error;
mod failover;
mod groups;
mod log_ends;
mod options;
mod reader;
mod request;
mod scan;
mod settings;
mod socket;
mod subscription;
mod writer;

pub use cluster::{Cluster, Offsets, Span, TopicEnds, TopicSettings, TopicSpans};
pub use clusters::{Clusters, Topic, check_topic_name};
pub use config::{ClusterConfig, DEFAULT_CLUSTER};
pub use error::{Fault, KafkaError};
pub use groups::{Group, GroupState, Member};
pub use options::{FetchMode, Isolation, ReaderOptions, fetch_size};
pub use reader::{Read, Reader};
pub use settings::check_properties;
pub use subscription::{Layout, Renewal, Subscription, TopicEvent, fetch, scan};
pub use writer::{Producer, Writer};
