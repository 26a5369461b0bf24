//! What reads the target: a processor with outputs, a replay worker, or groups that park what they fail on.

use fastrand::Rng;

pub const EVENTS: u32 = 24;
pub const PARTITIONS: usize = 3;

#[derive(Clone, Debug)]
pub struct Sent {
    pub run: String,
    pub event: u32,
    /// What its bytes call the event, which an edit may have changed.
    pub name: u32,
    /// Whether its sender was frozen between checking its clock and the send.
    pub late: bool,
    /// Whether a full pass of it would bill nothing.
    pub harmless: bool,
}

/// What kind of pipeline is replayed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SimKind {
    /// Parks of a processor whose outputs name their events.
    Outputs,
    Backfill,
    /// A backfill that asks for the expanded output alone, from a processor that may ignore that.
    Partial {
        honoured: bool,
    },
    /// A worker reads a staging topic while it is started, and forgets its offsets when it is long idle.
    Staged,
    /// Two groups read the target, share the dead letters, and retry on a topic of their own first.
    Groups {
        keep_headers: bool,
    },
}

/// What the operator chooses for a replay of parks.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SimChoice {
    Nothing,
    /// Each plan has an edit of its own, which gives every event another identity.
    Edit,
    /// A target that nobody reads.
    Copies,
    /// A target that only the first group reads.
    Private,
}

impl SimKind {
    pub fn is_backfill(self) -> bool {
        matches!(self, Self::Backfill | Self::Partial { .. })
    }
}

/// What a group does with an event, every time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Nature {
    Processed,
    ParksAgain,
    Dropped,
}

/// A record that a consumer wrote: an output, a retry or a park.
#[derive(Clone, Debug)]
pub struct SimOutput {
    pub sent: Sent,
    pub group: u8,
    /// Where the record was on the target.
    pub origin: (i32, i64),
    /// How often it has been on the retry topic.
    pub retries: u32,
}

#[derive(Default)]
pub struct SimGroup {
    pub natures: Vec<Nature>,
    pub commits: [usize; PARTITIONS],
    /// Its retry topic, and the commit of that topic's group.
    pub retry: Vec<SimOutput>,
    pub retry_commit: usize,
    /// The events that it has processed, with any repeats.
    pub processed: Vec<u32>,
}

pub struct Consumers {
    pub kind: SimKind,
    pub choice: SimChoice,
    pub groups: Vec<SimGroup>,
    pub enriched: Vec<SimOutput>,
    pub expanded: Vec<SimOutput>,
    pub parks: Vec<SimOutput>,
    pub worker_runs: bool,
}

impl Consumers {
    pub fn new(kind: SimKind, choice: SimChoice, events: u32, rng: &mut Rng) -> Self {
        let flaws: &[Nature] = match kind {
            SimKind::Staged => &[],
            SimKind::Groups { .. } => &[Nature::ParksAgain, Nature::ParksAgain],
            _ => &[Nature::ParksAgain, Nature::Dropped],
        };
        let group = |_| {
            let natures = (0..events).map(|_| flaws.get(rng.usize(..25)).copied().unwrap_or(Nature::Processed));
            SimGroup { natures: natures.collect(), ..SimGroup::default() }
        };
        let groups = (0..if matches!((kind, choice), (SimKind::Groups { .. }, SimChoice::Nothing)) { 2 } else { 1 })
            .map(group)
            .collect();
        Self { kind, choice, groups, enriched: Vec::new(), expanded: Vec::new(), parks: Vec::new(), worker_runs: false }
    }

    /// Lets one group read a little of one partition, and perhaps of its retry topic.
    pub fn work(&mut self, target: [&[Sent]; PARTITIONS], rng: &mut Rng) {
        let (group, partition) = (rng.usize(..self.groups.len()), rng.usize(..PARTITIONS));
        if (self.kind == SimKind::Staged && !self.worker_runs) || self.choice == SimChoice::Copies {
            return;
        }
        let from = self.groups[group].commits[partition];
        let end = (from + rng.usize(..4)).min(target[partition].len()).max(from);
        for (offset, sent) in (from as i64..).zip(&target[partition][from..end]) {
            self.process(SimOutput {
                sent: sent.clone(),
                group: group as u8,
                origin: (partition as i32, offset),
                retries: 0,
            });
        }
        let own = &mut self.groups[group];
        own.commits[partition] = end;
        if let Some(retry) = own.retry.get(own.retry_commit).filter(|_| rng.u8(..8) == 0).cloned() {
            own.retry_commit += 1;
            self.process(retry);
        }
    }

    fn process(&mut self, record: SimOutput) {
        let (event, group) = (record.sent.event, &mut self.groups[record.group as usize]);
        // Every fifth event needs a retry to get through, and one that fails for good is retried twice.
        let retries = if group.natures[event as usize] == Nature::ParksAgain { 2 } else { u32::from(event % 5 == 0) };
        match (self.kind, group.natures[event as usize]) {
            (SimKind::Groups { .. }, _) if record.retries < retries => {
                group.retry.push(SimOutput { retries: record.retries + 1, ..record })
            }
            (_, Nature::ParksAgain) => self.parks.push(record),
            (_, Nature::Dropped) => {}
            (SimKind::Partial { honoured }, _) => {
                self.enriched.extend((!honoured).then(|| record.clone()));
                self.expanded.push(record);
                group.processed.push(event);
            }
            (kind, _) => {
                group.processed.push(event);
                self.enriched.extend(matches!(kind, SimKind::Outputs | SimKind::Backfill).then_some(record));
            }
        }
    }

    /// Each topic that the consumers write, by its name.
    pub fn topics(&self) -> Vec<(&'static str, &[SimOutput])> {
        let retries = ["retry-0", "retry-1"].into_iter().zip(self.groups.iter().map(|group| &group.retry[..]));
        [("enriched", &self.enriched[..]), ("expanded", &self.expanded), ("dlq", &self.parks)]
            .into_iter()
            .chain(retries)
            .collect()
    }
}
