//! Skipping a poison pill, on Apache Kafka.

mod command;
mod faults;
mod refusals;

use serde_json::Value;

use crate::support::*;

/// Its key and value are no text, and its headers are null, repeated and binary.
fn pill() -> Rec {
    let mut pill = Rec::new(b"\x00\x1b[31mpoison\xff").key(b"order-\xff").partition(1).header([0xfe], [0xff]);
    pill.headers.push((b"null".into(), None));
    pill.header("trace", "a").header("trace", "")
}

/// A group without members, on a topic of two partitions. On the second it is stuck on offset 1.
pub struct Stuck {
    pub topic: String,
    pub group: String,
    pub dlt: String,
    pub ledger: String,
}

impl Stuck {
    pub fn new() -> Self {
        Self::on(pill())
    }

    fn on(pill: Rec) -> Self {
        let stuck = Self::empty();
        let fine = |partition| Rec::new("fine").partition(partition);
        kafka().produce(&stuck.topic, [fine(0), fine(0), fine(1), pill, fine(1)]);
        kafka().commit(&stuck.group, &stuck.topic, &[(0, 1), (1, 1)]);
        stuck
    }

    fn empty() -> Self {
        let topic = unique("orders");
        let dlt = format!("{topic}-dlt");
        kafka().create_topic_with(&topic, 2, &[("max.message.bytes", "8000000")]);
        kafka().create_topic_with(&dlt, 1, &[("max.message.bytes", "1000000")]);
        Self { topic, group: unique("shop"), dlt, ledger: kafka().create_ledger() }
    }

    /// `more` is the rest of the profile.
    fn operator(&self, more: &str) -> Parkwatch {
        Parkwatch::with_profile(&format!(
            "{}[replay]\nlease = '6s'\nstill_for = '2s'\n{more}",
            kafka().profile(&self.ledger)
        ))
    }

    fn spring_table(&self) -> String {
        format!("[pipelines.shop]\npreset = 'spring'\ntopic = '{}'\ngroup = '{}'\n", self.topic, self.group)
    }

    fn start_to(&self, parkwatch: &Parkwatch, to: &str, more: &[&str]) -> Running {
        parkwatch.spawn(&[&["skip", &format!("{}:1", self.topic), "--group", &self.group, "--to", to], more].concat())
    }

    pub fn start(&self, parkwatch: &Parkwatch, more: &[&str]) -> Running {
        self.start_to(parkwatch, &self.dlt, more)
    }

    fn skip(&self, more: &[&str]) -> Outcome {
        self.start(&self.operator(""), more).wait()
    }

    /// The commit on the stuck partition, and the number of parks. The other partition's commit never changes.
    #[track_caller]
    pub fn state(&self) -> (i64, i64) {
        let commits = kafka().committed(&self.group, &self.topic);
        assert_eq!(commits[0], Some(1));
        (commits[1].unwrap(), kafka().ends(&self.dlt)[0])
    }

    fn skips(&self) -> Vec<Value> {
        self.operator("").json(&["replay", "list"])["skips"].as_array().unwrap().clone()
    }
}

/// The key, the value and the headers, without those that parkwatch adds.
fn contents(mut record: Rec) -> Rec {
    record.headers.retain(|(name, _)| !name.starts_with(b"parkwatch-"));
    Rec { partition: 1, offset: 0, timestamp: None, ..record }
}

fn says(running: &Running, words: &str) {
    wait_until(words, || {
        assert!(!running.stderr().contains("parkwatch: "), "{}", running.stderr());
        running.stderr().contains(words)
    });
}
