//! parkwatch: a terminal dashboard for the engineer on call for a Kafka consumer.

pub mod demo;
pub mod formats;
pub mod watch;
