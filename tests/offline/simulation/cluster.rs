//! A cluster in memory, with a network that delays and loses, and consumers.

use std::collections::BTreeMap;
use std::time::Duration;

use fastrand::Rng;

use super::consumers::{Consumers, PARTITIONS, Sent};
use parkwatch::replay::{Ends, Entry, Event};

pub enum SimRequest {
    Entry(Box<Entry>),
    Record(Sent),
}

pub struct SimCluster {
    pub now: Duration,
    pub rng: Rng,
    /// The chance that a request or its answer is lost.
    pub loss: f64,
    /// With this off, the ledger takes any entry as the present holder's, and a replaced holder never learns of it.
    pub fencing: bool,
    /// With this off, the brokers give no proof of their logs' ends, and a holder goes by its timer alone.
    pub proofs: bool,
    /// Whether a frozen holder's kernel runs on, and so kills it in time.
    pub kills_frozen: bool,
    /// While a partition's replicas are stuck: its high watermark, and until when that stands still.
    pub stuck: [Option<(usize, Duration)>; PARTITIONS],
    /// Whether the target loses every record.
    pub deaf: bool,
    pub ledger: Vec<Entry>,
    pub raw: [Vec<Sent>; PARTITIONS],
    pub consumers: Consumers,
    /// Requests on their way, by when they land.
    wire: BTreeMap<(Duration, u64), SimRequest>,
    /// Where each record landed.
    pub landed: BTreeMap<u64, (i32, i64)>,
    requests: u64,
    pub running_hooks: u32,
    /// Events that were sent late by a process that ended before it could see them.
    pub left_to_search: Vec<u32>,
}

impl SimCluster {
    pub fn new(seed: u64, consumers: Consumers, fencing: bool) -> Self {
        Self {
            now: Duration::ZERO,
            rng: Rng::with_seed(seed),
            loss: 0.0,
            fencing,
            deaf: false,
            proofs: true,
            kills_frozen: seed.is_multiple_of(2),
            stuck: [None; PARTITIONS],
            ledger: Vec::new(),
            raw: Default::default(),
            consumers,
            wire: BTreeMap::new(),
            landed: BTreeMap::new(),
            requests: 0,
            running_hooks: 0,
            left_to_search: Vec::new(),
        }
    }

    pub fn is_unlucky(&mut self) -> bool {
        self.rng.f64() < self.loss
    }

    pub fn up_to(&mut self, most: Duration) -> Duration {
        most.mul_f64(self.rng.f64())
    }

    pub fn post(&mut self, delay: Duration, request: SimRequest) -> u64 {
        self.requests += 1;
        self.wire.insert((self.now + delay, self.requests), request);
        self.requests
    }

    /// Moves the clock on, lands what is due, and lets the consumers work.
    pub fn advance(&mut self, to: Duration) {
        self.now = self.now.max(to);
        while let Some(due) = self.wire.first_entry().filter(|due| due.key().0 <= self.now) {
            match due.remove_entry() {
                (_, SimRequest::Entry(entry)) => self.append(*entry),
                ((_, id), SimRequest::Record(sent)) => {
                    let partition = sent.event as usize % PARTITIONS;
                    self.landed.insert(id, (partition as i32, self.raw[partition].len() as i64));
                    self.raw[partition].push(sent);
                }
            }
        }
        self.stuck.iter_mut().for_each(|stuck| _ = stuck.take_if(|(_, until)| *until <= self.now));
        let watermarks: [usize; PARTITIONS] = std::array::from_fn(|partition| self.watermark(partition));
        let visible = std::array::from_fn(|partition| &self.raw[partition][..watermarks[partition]]);
        self.consumers.work(visible, &mut self.rng);
    }

    pub fn watermark(&self, partition: usize) -> usize {
        self.stuck[partition].map_or(self.raw[partition].len(), |(watermark, _)| watermark)
    }

    /// Stops a partition's watermark for any time from a moment to ten minutes. Its leader goes on appending.
    pub fn stop_watermark(&mut self) {
        let (partition, time) = (self.rng.usize(..PARTITIONS), Duration::from_secs_f64(600.0 * self.rng.f64().powi(3)));
        self.stuck[partition] = Some((self.watermark(partition), self.now + time));
    }

    fn append(&mut self, mut entry: Entry) {
        if !self.fencing && entry.claim.is_some() {
            let is_claim = |earlier: &Entry| earlier.id == entry.id && matches!(earlier.event, Event::Claimed { .. });
            entry.claim = self.ledger.iter().rposition(is_claim).map(|offset| offset as i64);
            entry.seq = Some(self.ledger.len() as u64);
        }
        self.ledger.push(entry);
    }

    pub fn ends(&self) -> Ends {
        let raw = (0..PARTITIONS).map(|partition| self.watermark(partition) as i64).collect();
        let outputs = self.consumers.topics().into_iter();
        let mut ends: BTreeMap<_, _> = outputs.map(|(topic, log)| (topic.to_owned(), vec![log.len() as i64])).collect();
        ends.insert("raw".into(), raw);
        Ends(ends)
    }
}
