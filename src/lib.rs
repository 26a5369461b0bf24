//! parkwatch: a terminal dashboard for the engineer on call for a Kafka consumer.

pub mod cli;
pub mod config;
pub mod demo;
pub mod engine;
pub mod filter;
pub mod formats;
pub mod io;
pub mod ledger;
pub mod replay;
pub mod tui;
pub mod watch;
