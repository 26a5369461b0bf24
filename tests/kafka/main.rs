//! Tests of the real binary against Apache Kafka. `tests/run` starts the broker and runs them.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod support;

mod cluster;
mod consumers;
mod dashboard;
mod dead_letters;
mod demo;
mod discovery;
mod events;
mod fleet;
mod java_files;
mod logins;
mod loops;
mod manual;
mod parks;
mod replays;
mod rig;
mod rollouts;
mod schemas;
mod setup;
mod skips;
mod timeline;
mod tokens;
mod trace;
