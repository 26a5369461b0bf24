//! Threads, wiring and shutdown. Each worker publishes one part of the snapshot; requests are tasks.

mod context;
mod ledger;
mod sources;
mod task;

use std::sync::Arc;

use anyhow::Result;

use crate::config::Config;
use crate::formats::Millis;

pub use context::{Context, now};
pub use ledger::{LedgerHealth, Pen, SharedLedger, operator};
pub use sources::{Source, SourceKind, SourceState, Sources};
pub use task::Task;

/// Which workers to start. A headless command reads only what it reports.
#[derive(Clone, Debug, Default)]
pub struct Watch {
    pub ledger: bool,
}

impl Watch {
    /// What the dashboard shows.
    pub fn everything() -> Self {
        Self { ledger: true }
    }
}

/// Totals and visible rows at one moment. Taking one never waits for the network.
#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    pub now: Millis,
    pub sources: Vec<Source>,
}

/// A cheap handle.
#[derive(Clone)]
pub struct Engine {
    context: Arc<Context>,
    pub ledger: SharedLedger,
}

impl Engine {
    /// Returns at once: every connection is made by a worker.
    pub fn start(config: Config, watch: &Watch) -> Result<Self> {
        let context = Arc::new(Context::new(config)?);
        let ledger = if watch.ledger { SharedLedger::start(&context)? } else { SharedLedger::default() };
        Ok(Self { ledger, context })
    }

    pub fn config(&self) -> &Config {
        &self.context.config
    }

    pub fn snapshot(&self) -> Snapshot {
        Snapshot { now: now(), sources: self.context.sources.list() }
    }

    /// Returns at once, unless this process holds a run: that is first left paused.
    pub fn stop(&self) {
        self.context.stop();
    }
}
