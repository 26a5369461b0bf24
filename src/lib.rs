//! parkwatch: a terminal dashboard for the engineer on call for a Kafka consumer.

#[cfg(test)]
extern crate self as parkwatch;

pub mod alerts;
pub mod app;
pub mod cli;
pub mod consumers;
pub mod demo;
pub mod edit;
pub mod filter;
pub mod gates;
pub mod http;
pub mod kafka;
pub mod parks;
pub mod pipeline;
pub mod record;
pub mod replay;
pub mod rollout;
pub mod runtime;
pub mod schema;
pub mod tail;
pub mod timeline;
pub mod tui;
pub mod vendors;
