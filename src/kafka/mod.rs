//! Kafka, through librdkafka's simple consumer and admin calls, which join no group. Only a `Committer` commits.
//!
//! Every call blocks, and every call is bounded in time.

#![deny(unsafe_code)]

mod by_time;
mod cluster;
mod clusters;
mod committer;
mod connections;
mod descriptions;
mod error;
mod failover;
mod groups;
mod log_ends;
mod pool;
mod property_names;
mod reader;
mod request;
mod settings;
mod socket;
mod subscription;
#[allow(unsafe_code)]
mod sys;
mod token;
mod writer;

pub use cluster::{ByTopic, Cluster, Offsets, Span, SpansAnswer, TopicEnds, TopicSettings, TopicSpans};
pub use clusters::{Clusters, Topic, check_topic_name};
pub use committer::Committer;
pub use descriptions::{Group, GroupState, Member};
pub use error::{Fault, KafkaError};
pub use groups::{ByGroup, GroupList};
pub use pool::{FetchMode, Isolation, ReaderOptions};
pub use property_names::{list_property_names, refuse_slip};
pub use reader::{Read, Reader};
pub use settings::{ClusterConfig, DEFAULT_CLUSTER, check_properties, is_registry_key};
pub use subscription::{Layout, Renewal, Subscription, TopicEvent};
pub use token::{EndpointTrust, TOKEN_COMMAND, TOKEN_ENDPOINT, list_extensions, names_token_source, oidc_login};
pub use writer::Producer;
