//! What the tests share. None of it uses the product's code, so it can judge the product.

mod acl;
mod bastion;
mod binary;
mod broker;
mod clickhouse;
mod countdown;
mod kafka;
pub mod lago;
mod member;
mod panics;
pub mod posthog;
mod proxy;
mod record;
mod standin;
mod terminal;
mod three_brokers;
mod transactions;
mod wire;

use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

pub use bastion::{Bastion, OTHER_HOST, PRIVATE_HOST};
pub use binary::{Outcome, Parkwatch, Running};
pub use broker::{PrivateBroker, rig, rig_script};
pub use clickhouse::ClickHouse;
pub use countdown::Countdown;
pub use kafka::{Kafka, kafka};
pub use member::Member;
pub use proxy::Proxy;
pub use record::Rec;
pub use standin::StandIn;
pub use terminal::{Terminal, keys};
pub use three_brokers::ThreeBrokers;
pub use transactions::Transactions;

/// Generous, since it only ever ends a test that has failed.
pub const PATIENCE: Duration = Duration::from_secs(90);

/// A name that no other test on this broker has, now or in an earlier run.
pub fn unique(stem: &str) -> String {
    static COUNT: AtomicU32 = AtomicU32::new(0);
    format!("{stem}-{:06x}{:x}", fastrand::u32(..1 << 24), COUNT.fetch_add(1, Ordering::Relaxed))
}

pub fn now_ms() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}

/// A time in milliseconds, as UTC in a `strftime` format.
pub fn utc(ms: i64, format: &str) -> String {
    jiff::Timestamp::from_millisecond(ms).unwrap().strftime(format).to_string()
}

/// The first value that `probe` gives, or `None` once patience runs out.
pub fn poll<T>(mut probe: impl FnMut() -> Option<T>) -> Option<T> {
    let deadline = Instant::now() + PATIENCE;
    loop {
        match probe() {
            None if Instant::now() < deadline => std::thread::sleep(Duration::from_millis(50)),
            found => return found,
        }
    }
}

#[track_caller]
pub fn wait_for<T>(what: &str, probe: impl FnMut() -> Option<T>) -> T {
    let Some(found) = poll(probe) else { panic!("gave up waiting for {what}") };
    found
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    wait_for(what, || holds().then_some(()));
}

/// Sends a signal to a process that the test started.
pub fn signal(pid: u32, signal: i32) {
    // SAFETY: `kill` takes no pointer.
    unsafe { libc::kill(pid as i32, signal) };
}
