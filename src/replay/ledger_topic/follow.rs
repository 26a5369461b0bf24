//! Reads the ledger's topic into its fold, and stops for good once entries may have been lost.

use super::{LedgerHealth, SharedLedger};
use crate::kafka::{Fault, KafkaError, Offsets, Renewal, Subscription, TopicEvent};
use crate::pipeline::Context;
use crate::replay::{Entry, LedgerConfig};
use crate::runtime::prelude::*;
use crate::runtime::{Runtime, SourceId};

/// How often the topic is checked for being there, whole and the same.
const CHECK_EVERY: Duration = Duration::from_secs(2);
/// How long entries that the topic is known to have may fail to arrive before the ledger is called down.
const STUCK_AFTER: Duration = Duration::from_secs(5);

pub fn follow_ledger(context: &Arc<Context>, config: Option<LedgerConfig>) -> Result<SharedLedger> {
    let Some(config) = config else { return Ok(SharedLedger::default()) };
    let (cluster, source) = (context.cluster(&config.cluster)?, SourceId::kafka(&config.cluster, &config.topic));
    context.sources.expect(&source);
    let ledger = SharedLedger::on(cluster.clone(), config.topic.clone());
    let topic = Subscription::following(cluster, &config.topic, Priority::Ledger);
    let (shared, skip) = (ledger.clone(), config.skip);
    let mut follower = LedgerFollower { shared, source, topic, skip, position: 0, end: None, stuck_since: None };
    context.spawn("ledger", move |context| follower.run(context));
    Ok(ledger)
}

struct LedgerFollower {
    shared: SharedLedger,
    source: SourceId,
    topic: Subscription,
    skip: Vec<i64>,
    position: i64,
    /// The topic's end when it was first found: below it the fold is not whole yet.
    end: Option<i64>,
    /// Since when the topic has been known to reach past `position`.
    stuck_since: Option<Instant>,
}

const LOST_ENTRIES: &str = "lost entries while it was being read";

/// How entries were lost, if they were, for a topic that starts at `start` and has been folded up to `position`.
fn loss(renewal: Option<Renewal>, start: i64, position: i64) -> Option<String> {
    match renewal.filter(|_| position > 0) {
        Some(Renewal::MadeAgain) => Some("was deleted and made again".into()),
        _ if start > 0 => Some(format!("is truncated: it starts at offset {start}")),
        Some(Renewal::CutBack) => Some(LOST_ENTRIES.into()),
        Some(Renewal::WasMissing) | None => None,
    }
}

impl LedgerFollower {
    fn run(&mut self, runtime: &Runtime) {
        while !runtime.is_stopping() {
            let health = self.check_and_read(runtime).unwrap_or_else(|health| health);
            let state = match &health {
                LedgerHealth::Broken(why) => Err(why.clone()),
                LedgerHealth::Down(error) => Err(error.to_string()),
                _ => Ok(()),
            };
            runtime.sources.report(&self.source, state);
            self.shared.publish(health.clone(), self.position);
            match health {
                LedgerHealth::Broken(_) => return,
                LedgerHealth::Missing | LedgerHealth::Down(_) => drop(runtime.sleep(Duration::from_millis(500))),
                _ => {}
            }
        }
    }

    fn broken(&self, what: &str) -> LedgerHealth {
        LedgerHealth::Broken(format!("the ledger `{}` {what}", self.topic.topic()))
    }

    fn lost(&self, how: &str) -> LedgerHealth {
        self.broken(&format!(
            "{how}, so what was replayed is no longer known; check with the other operators, then name a new `topic` \
             under [ledger] in every profile and run `parkwatch init --create-topics`"
        ))
    }

    fn health(&self) -> LedgerHealth {
        match self.stuck_since {
            Some(since) if since.elapsed() > STUCK_AFTER => LedgerHealth::Down(self.topic.silence()),
            _ if Some(self.position) >= self.end => LedgerHealth::Readable,
            _ => LedgerHealth::Loading,
        }
    }

    fn check_and_read(&mut self, runtime: &Runtime) -> Result<LedgerHealth, LedgerHealth> {
        // A deposed leader can name too low an end, so only a fetch is believed that the log was cut back.
        let found = self.topic.cluster().spans_and_id(self.topic.topic());
        let layout = match self.topic.check_against(found, &Offsets::new()) {
            Err(error) if error.fault == Fault::Missing && self.position == 0 => {
                self.end = None;
                return Ok(LedgerHealth::Missing);
            }
            Err(error) if self.topic.is_idle() => return Err(LedgerHealth::Down(error)),
            // The check also fails on a long silence, which only reading on can end.
            Err(error) => return self.read().and(Err(LedgerHealth::Down(error))),
            Ok(layout) => layout,
        };
        let span = layout.spans.first().copied().ok_or(LedgerHealth::Missing)?;
        if let Some(how) = loss(layout.renewal, span.start, self.position) {
            return Err(self.lost(&how));
        }
        if span.end < self.position {
            self.topic.reconnect();
        }
        if self.topic.is_idle() {
            self.topic.start(0, self.position);
            self.end = Some(span.end);
        }
        let started = Instant::now();
        self.stuck_since = (span.end > self.position).then(|| self.stuck_since.unwrap_or(started));
        while started.elapsed() < CHECK_EVERY && !runtime.is_stopping() {
            if self.health() == LedgerHealth::Readable {
                runtime.sources.report(&self.source, Ok::<_, KafkaError>(()));
            }
            self.shared.publish(self.health(), self.position);
            self.read()?;
        }
        Ok(self.health())
    }

    fn read(&mut self) -> Result<(), LedgerHealth> {
        let (mut unreadable, mut has_gap) = (None, false);
        let polled = self.topic.poll(Duration::from_millis(500), |event| match event {
            TopicEvent::Record(record) if unreadable.is_none() && !self.skip.contains(&record.offset) => {
                match Entry::decode(record.offset, record.body()) {
                    Ok(entry) => self.shared.apply(record.offset, entry),
                    Err(why) => unreadable = Some(why),
                }
            }
            TopicEvent::Lost { .. } | TopicEvent::CutBack { .. } => has_gap = true,
            _ => {}
        });
        if let Some(why) = unreadable {
            return Err(self.broken(&format!("cannot be read: {why}")));
        }
        if has_gap {
            return Err(self.lost(LOST_ENTRIES));
        }
        if let Some(&position) = self.topic.positions().get(&0).filter(|position| **position != self.position) {
            (self.position, self.stuck_since) = (position, None);
        }
        polled.map(drop).map_err(LedgerHealth::Down)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ledger_is_whole_only_if_it_still_has_all_that_was_read() {
        let (made_again, cut_back) = (Some(Renewal::MadeAgain), Some(Renewal::CutBack));
        assert!([loss(None, 1, 0), loss(made_again, 0, 5), loss(cut_back, 0, 5)].iter().all(Option::is_some));
        let whole = [loss(None, 0, 5), loss(Some(Renewal::WasMissing), 0, 5), loss(made_again, 0, 0)];
        assert_eq!(whole, [None, None, None]);
    }
}
