//! What the operators share: a ledger, one dead-letter partition, and a group with one poison pill.

use std::time::Duration;

use parkwatch::replay::{Entry, Ledger};

/// The pill's offset, and the end of its partition.
pub const PILL: i64 = 7;
pub const END: i64 = 12;

#[derive(Clone, Copy, PartialEq)]
pub enum ConsumerKind {
    /// Joins its group, so the broker refuses any other commit while it runs.
    Member,
    /// Assigns itself its partitions, and commits its position again and again.
    Memberless,
}

pub enum Request {
    Entry(Box<Entry>),
    Park(String),
    Commit(i64),
}

pub struct Cluster {
    pub rng: fastrand::Rng,
    pub now: Duration,
    /// The chance that a call fails.
    pub faults: f64,
    pub has_fence: bool,
    pub has_proofs: bool,
    pub ledger: Ledger,
    /// Each record's skip, and the time until which the leader hides it.
    pub parks: Vec<(String, Duration)>,
    on_their_way: Vec<(Duration, Request)>,
    pub kind: ConsumerKind,
    /// The consumer's position, while it runs.
    pub running: Option<i64>,
    /// From then on the consumer can read the pill.
    pub mended_at: Duration,
    pub commit: i64,
    pub moves: u32,
    pub has_read_pill: bool,
    pub broken_promises: Vec<&'static str>,
}

impl Cluster {
    pub fn new(seed: u64) -> Self {
        let mut rng = fastrand::Rng::with_seed(seed);
        let kind = if rng.u8(..3) == 0 { ConsumerKind::Memberless } else { ConsumerKind::Member };
        let is_mended = kind == ConsumerKind::Member && rng.u8(..6) == 0;
        Self {
            now: Duration::ZERO,
            faults: [0.0, 0.05, 0.25][rng.usize(..3)],
            has_fence: true,
            has_proofs: true,
            ledger: Ledger::default(),
            parks: Vec::new(),
            on_their_way: Vec::new(),
            kind,
            running: Some(PILL),
            mended_at: if is_mended { Duration::from_millis(rng.u64(..30_000)) } else { Duration::MAX },
            commit: PILL,
            moves: 0,
            has_read_pill: false,
            broken_promises: Vec::new(),
            rng,
        }
    }

    pub fn fails(&mut self) -> bool {
        self.rng.f64() < self.faults
    }

    pub fn up_to(&mut self, time: Duration) -> Duration {
        time.mul_f64(self.rng.f64())
    }

    pub fn members(&self) -> usize {
        usize::from(self.running.is_some() && self.kind == ConsumerKind::Member)
    }

    pub fn start_consumer(&mut self) {
        self.running.get_or_insert(self.commit);
    }

    /// The high watermark.
    pub fn visible_end(&self) -> i64 {
        self.parks.iter().take_while(|(_, hidden_until)| *hidden_until <= self.now).count() as i64
    }

    /// For a request whose answer is lost. It may never land.
    pub fn land_late(&mut self, within: Duration, request: Request) {
        let at = self.now + self.up_to(within);
        if self.rng.bool() {
            self.on_their_way.push((at, request));
        }
    }

    /// False if the broker refuses it.
    pub fn land(&mut self, request: Request, is_acknowledged: bool) -> bool {
        match request {
            Request::Entry(entry) => self.ledger.apply(self.ledger.next_offset(), *entry),
            Request::Park(skip) => {
                let hidden = if is_acknowledged || self.rng.bool() { 0 } else { self.rng.u64(..90) };
                self.parks.push((skip, self.now + Duration::from_secs(hidden)));
            }
            Request::Commit(_) if self.members() > 0 => return false,
            Request::Commit(offset) => {
                let broken = [
                    (self.parks.is_empty(), "the commit passed a record that was not parked"),
                    (offset != PILL + 1, "the commit did not move by one record"),
                    (offset < self.commit, "the commit was taken back"),
                ];
                self.broken_promises
                    .extend(broken.into_iter().filter_map(|(is_broken, what)| is_broken.then_some(what)));
                (self.commit, self.moves) = (offset, self.moves + 1);
            }
        }
        true
    }

    pub fn advance_to(&mut self, time: Duration) {
        let has_second_passed = time.as_secs() > self.now.as_secs();
        self.now = time;
        self.on_their_way.sort_by_key(|(at, _)| *at);
        for (_, request) in Vec::from_iter(self.on_their_way.extract_if(.., |(at, _)| *at <= time)) {
            self.land(request, false);
        }
        if let Some(position) = self.running.filter(|_| has_second_passed) {
            let is_stuck = position == PILL && time < self.mended_at;
            self.has_read_pill |= position == PILL && !is_stuck;
            self.commit = if is_stuck { PILL } else { END };
            self.running = Some(self.commit);
        }
    }
}
