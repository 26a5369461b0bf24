//! The byte budget that all readers share, counted as the bytes of fetch responses.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// Who reads. When the budget is short, earlier ones starve later ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Priority {
    /// Exempt.
    Ledger,
    Outcomes,
    Parks,
    Events,
}

impl Priority {
    /// How many seconds of the budget this reader may overdraw. While it does, those that may overdraw less wait.
    fn overdraft(self) -> f64 {
        match self {
            Self::Ledger => f64::INFINITY,
            Self::Outcomes => 0.5,
            Self::Parks => 0.25,
            Self::Events => 0.0,
        }
    }
}

/// The seconds of budget that a quiet spell can save up.
const SAVINGS: f64 = 0.5;

#[derive(Debug)]
pub struct Budget {
    /// 0 is no limit.
    rate: AtomicU64,
    account: Mutex<Allowance>,
}

#[derive(Debug)]
struct Allowance {
    /// In seconds of budget.
    balance: f64,
    at: Instant,
}

impl Budget {
    pub fn new(rate: Option<u64>) -> Self {
        let account = Mutex::new(Allowance { balance: 0.0, at: Instant::now() });
        Self { rate: AtomicU64::new(rate.unwrap_or(0)), account }
    }

    /// Bytes a second.
    pub fn rate(&self) -> Option<u64> {
        Some(self.rate.load(Ordering::Relaxed)).filter(|rate| *rate > 0)
    }

    /// What was overdrawn at the old rate is forgiven. Readers that are open keep the size of their fetches.
    pub fn set_rate(&self, rate: Option<u64>) {
        self.rate.store(rate.unwrap_or(0), Ordering::Relaxed);
        self.account.lock().balance = 0.0;
    }

    pub fn charge(&self, priority: Priority, bytes: usize) {
        if priority != Priority::Ledger {
            self.settle(bytes, Instant::now());
        }
    }

    /// How long this reader must wait before it takes more.
    pub fn delay(&self, priority: Priority) -> Duration {
        self.delay_at(priority, Instant::now())
    }

    fn delay_at(&self, priority: Priority, now: Instant) -> Duration {
        Duration::from_secs_f64((-self.settle(0, now) - priority.overdraft()).max(0.0))
    }

    fn settle(&self, bytes: usize, now: Instant) -> f64 {
        let Some(rate) = self.rate() else { return SAVINGS };
        let mut account = self.account.lock();
        let earned = now.saturating_duration_since(account.at).as_secs_f64();
        account.balance = (account.balance + earned).min(SAVINGS) - bytes as f64 / rate as f64;
        account.at = account.at.max(now);
        account.balance
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hungry_reader_gets_the_whole_budget_and_starves_those_below_it() {
        let (budget, start) = (Budget::new(Some(100_000)), Instant::now());
        let mut fetched = [0, 0];
        for now in (0..20_000).map(|ms| start + Duration::from_millis(ms)) {
            for (total, priority) in fetched.iter_mut().zip([Priority::Events, Priority::Parks]) {
                if budget.delay_at(priority, now).is_zero() {
                    budget.settle(5000, now);
                    *total += 5000;
                }
            }
        }
        assert!(fetched[0] <= 5000 && (1_950_000..2_050_000).contains(&fetched[1]), "{fetched:?}");
        assert!(budget.delay(Priority::Ledger).is_zero());
    }
}
