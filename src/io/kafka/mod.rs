//! Kafka, through librdkafka's simple consumer and admin calls, which need no group and can commit nothing.
//!
//! Every call blocks, and every call is bounded in time.

mod admin;
mod client;
mod cluster;
mod diagnosis;
mod error;
mod follow;
mod reader;
mod scan;
mod settings;
mod writer;

pub use cluster::{Cluster, Offsets, Span, TopicSettings};
pub use error::{Fault, KafkaError};
pub use follow::{Follower, Layout};
pub use reader::{Read, Reader, fetch_size};
pub use scan::{fetch, scan};
pub use settings::check_properties;
pub use writer::{Producer, Writer};
