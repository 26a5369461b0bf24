//! The replay worker, which reads the staging topic while it is scaled up.

use std::path::{Path, PathBuf};

use anyhow::Result;
use rdkafka::message::OwnedMessage;

use super::traffic::STAGING;
use crate::demo::broker::{self, Broker, DemoGroup};
use crate::demo::clock::Tick;
use crate::demo::metrics_page::MetricsPage;

pub struct DemoWorker {
    group: DemoGroup,
    pub endpoint: MetricsPage,
    replicas: PathBuf,
    process: Option<WorkerProcess>,
    /// It met a record that crashes it, and would meet it again at every start.
    stuck: bool,
}

struct WorkerProcess {
    started_s: i64,
    rebuilt: usize,
}

impl DemoWorker {
    pub fn create(broker: &Broker, replicas: &Path) -> Result<Self> {
        let group = broker.group("cdp-dlq-replay", STAGING, &[0])?;
        Ok(Self { group, endpoint: MetricsPage::open()?, replicas: replicas.into(), process: None, stuck: false })
    }

    pub fn tick(&mut self, tick: Tick) {
        if self.stuck || !std::fs::read(&self.replicas).is_ok_and(|replicas| replicas == b"1") {
            self.process = None;
            return self.endpoint.show(None);
        }
        let WorkerProcess { started_s, rebuilt } =
            self.process.get_or_insert(WorkerProcess { started_s: tick.now_ms / 1000, rebuilt: 0 });
        let batch = self.group.take(100);
        self.stuck = batch.iter().any(crashes);
        if !self.stuck && !batch.is_empty() {
            *rebuilt += batch.len();
            self.group.commit();
        }
        let mut page = format!("process_start_time_seconds {started_s}\ncdp_dlq_replay_invocations_total {rebuilt}\n");
        if *rebuilt > 0 {
            page += &format!("cdp_dlq_replay_records_total{{outcome=\"rebuilt\"}} {rebuilt}\n");
        }
        self.endpoint.show(Some(page));
    }
}

fn crashes(message: &OwnedMessage) -> bool {
    broker::header(message, "dlq_step").is_none() || broker::json(message)["team_id"].is_null()
}
