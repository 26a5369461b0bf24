//! The events consumer: a pod for each partition, restarted one by one on the code that reads the header.

use rdkafka::Message;
use rdkafka::message::OwnedMessage;

use super::park::{DemoFault, MISMATCH};
use super::traffic::{DEAD_LETTERS, EVENTS, GROUP, PARTITIONS};
use crate::demo::broker::{self, Broker, DemoGroup, DemoRecord};
use crate::demo::clock::{MINUTE_MS, Tick};
use crate::demo::metrics_page::MetricsPage;
use crate::runtime::prelude::*;

/// Seconds after the start at which each pod gets the new code. Two have it already.
const UPGRADED_AT: [u64; PARTITIONS as usize] = [0, 0, 45];
const EVENTS_PER_TIMEOUT: u32 = 4000;

pub struct DemoConsumer {
    group: DemoGroup,
    pods: Vec<(DemoPod, MetricsPage)>,
}

impl DemoConsumer {
    pub fn create(broker: &Broker, now_ms: i64) -> Result<Self> {
        let group = broker.group(GROUP, EVENTS, &[0; PARTITIONS as usize])?;
        group.commit();
        let mut pods = Vec::new();
        for (number, upgraded_at) in (1..).zip(UPGRADED_AT) {
            let age_ms = if upgraded_at == 0 { (4 - number) * MINUTE_MS } else { 3000 * MINUTE_MS };
            let (pod, endpoint) = (DemoPod::start(upgraded_at == 0, now_ms - age_ms), MetricsPage::open()?);
            endpoint.show(Some(pod.page()));
            pods.push((pod, endpoint));
        }
        Ok(Self { group, pods })
    }

    pub fn urls(&self) -> Vec<&str> {
        self.pods.iter().map(|(_, endpoint)| endpoint.url.as_str()).collect()
    }

    pub fn tick(&mut self, broker: &Broker, tick: Tick) {
        let batch = self.group.take(1000);
        for (partition, (pod, endpoint)) in self.pods.iter_mut().enumerate() {
            if !pod.reads_header && tick.second() >= UPGRADED_AT[partition] {
                *pod = DemoPod::start(true, tick.now_ms);
            }
            pod.consume(broker, batch.iter().filter(|message| message.partition() == partition as i32), tick.now_ms);
            endpoint.show(Some(pod.page()));
        }
        self.group.commit();
    }
}

struct DemoPod {
    reads_header: bool,
    /// By name and labels. As in prom-client, a labelled counter is absent until it first counts.
    series: BTreeMap<String, f64>,
}

impl DemoPod {
    fn start(reads_header: bool, started_ms: i64) -> Self {
        let mut pod = Self { reads_header, series: BTreeMap::new() };
        pod.add("process_start_time_seconds", (started_ms / 1000) as f64);
        if reads_header {
            pod.add("cdp_events_team_id_header_mismatch", 0.0);
        }
        pod
    }

    fn add(&mut self, series: &str, amount: f64) {
        *self.series.entry(series.into()).or_default() += amount;
    }

    fn consume<'a>(&mut self, broker: &Broker, batch: impl Iterator<Item = &'a OwnedMessage>, now_ms: i64) {
        let mut duration_ms = 4.0 + fastrand::f64();
        for message in batch {
            let header = broker::header(message, "team_id").and_then(|text| text.parse::<u32>().ok());
            let header = header.filter(|_| self.reads_header);
            if self.reads_header {
                let source = if header.is_some() { "header" } else { "body" };
                self.add(&format!(r#"cdp_events_team_id_source{{source="{source}"}}"#), 1.0);
            }
            duration_ms += if header.is_some() { 0.6 } else { 2.4 };
            if let Some(fault) = fault(message, header) {
                self.count(&fault);
                broker.send(DEAD_LETTERS, &fault.park(copy(message, now_ms), message.offset()));
            }
        }
        let labels = format!(r#"{{topic="{EVENTS}",groupId="{GROUP}"}}"#);
        self.add(&format!("consumed_batch_duration_ms_sum{labels}"), duration_ms);
        self.add(&format!("consumed_batch_duration_ms_count{labels}"), 1.0);
    }

    fn count(&mut self, fault: &DemoFault) {
        if let DemoFault::Parse(reason) = fault {
            self.add(&format!(r#"cdp_function_parse_error{{error="{reason}"}}"#), 1.0);
            if reason == MISMATCH {
                self.add("cdp_events_team_id_header_mismatch", 1.0);
            }
        }
        self.add(&format!(r#"cdp_dead_letter_messages_total{{output="{DEAD_LETTERS}",step="{}"}}"#, fault.step()), 1.0);
    }

    fn page(&self) -> String {
        self.series.iter().map(|(series, value)| format!("{series} {value}\n")).join("")
    }
}

fn fault(message: &OwnedMessage, header: Option<u32>) -> Option<DemoFault> {
    #[derive(serde::Deserialize)]
    struct DemoBody {
        team_id: u32,
    }
    match serde_json::from_slice::<DemoBody>(message.payload().unwrap_or_default()) {
        Err(_) => Some(DemoFault::Parse("not_an_event".into())),
        Ok(body) if header.is_some_and(|team| team != body.team_id) => Some(DemoFault::Parse(MISMATCH.into())),
        Ok(body) => (fastrand::u32(..EVENTS_PER_TIMEOUT) == 0).then_some(DemoFault::Process(body.team_id)),
    }
}

fn copy(message: &OwnedMessage, now_ms: i64) -> DemoRecord {
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    let header = |name| Some((name, broker::header(message, name)?.to_owned()));
    DemoRecord {
        key: message.key().map(text),
        value: message.payload().unwrap_or_default().to_vec(),
        headers: ["team_id", "productTrack"].into_iter().filter_map(header).collect(),
        partition: message.partition(),
        at_ms: now_ms,
    }
}
