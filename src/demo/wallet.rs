//! A service that books payments, and has no dead-letter topic of its own. A payment that it cannot read stops its partition.
//!
//! It assigns itself its partitions, so its group has no members. It reads its commits only when it starts.

use std::path::{Path, PathBuf};

use rdkafka::Message;
use serde_json::{Value, json};

use super::broker::{self, Broker, DemoGroup, DemoRecord};
use super::clock::Tick;
use super::front::Described;
use crate::runtime::prelude::*;

const PAYMENTS: &str = "payments";
const GROUP: &str = "wallet-service";
const SKIPPED: &str = "payments-skipped";
const PARTITIONS: i32 = 2;
const FIRST_PAYMENT: u64 = 91_000;
const PAST_PAYMENTS: u64 = 600;

/// What a skip has to know.
pub const DESCRIBED: Described = Described { group: GROUP, topic: SKIPPED };

fn payment(id: u64, amount: Value, at_ms: i64) -> DemoRecord {
    let value =
        json!({"paymentId": id, "account": format!("a-{}", 100 + id * 13 % 400), "amount": amount, "currency": "EUR"});
    DemoRecord { value: value.to_string().into(), partition: id as i32 % PARTITIONS, at_ms, ..DemoRecord::default() }
}

fn cents(id: u64) -> Value {
    (500 + id * 37 % 9000).into()
}

pub struct DemoWallet {
    replicas: PathBuf,
    /// `None` while it is scaled down.
    group: Option<DemoGroup>,
    stuck: BTreeSet<i32>,
    next_payment: u64,
}

impl DemoWallet {
    pub fn create(broker: &Broker, now_ms: i64, replicas: &Path) -> Result<Self> {
        broker.create_topic(PAYMENTS, PARTITIONS)?;
        broker.create_topic(SKIPPED, 1)?;
        let pill = FIRST_PAYMENT + PAST_PAYMENTS;
        for id in FIRST_PAYMENT..pill {
            broker.send(PAYMENTS, &payment(id, cents(id), now_ms - (pill - id) as i64 * 1000));
        }
        broker.send(PAYMENTS, &payment(pill, "1250".into(), now_ms));
        let group =
            broker.group(GROUP, PAYMENTS, &[PAST_PAYMENTS as i64 / i64::from(PARTITIONS); PARTITIONS as usize])?;
        group.commit();
        Ok(Self { replicas: replicas.into(), group: Some(group), stuck: BTreeSet::new(), next_payment: pill + 1 })
    }

    pub fn tick(&mut self, broker: &Broker, tick: Tick) {
        if tick.new_second().is_some() {
            broker.send(PAYMENTS, &payment(self.next_payment, cents(self.next_payment), tick.now_ms));
            self.next_payment += 1;
        }
        if !std::fs::read(&self.replicas).is_ok_and(|replicas| replicas == b"1") {
            return (self.group, self.stuck) = Default::default();
        }
        self.group = self.group.take().or_else(|| broker.group_at_commits(GROUP, PAYMENTS, PARTITIONS).ok());
        let Some(group) = &mut self.group else { return };
        let done = group.take_where(500, |message| {
            self.stuck.extend((!broker::json(message)["amount"].is_number()).then(|| message.partition()));
            !self.stuck.contains(&message.partition())
        });
        if !done.is_empty() {
            group.commit();
        }
    }
}
