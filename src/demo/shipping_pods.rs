//! The shipping service's pods, half way through a bad deploy: the new version times out on the carrier far more often.

use super::clock::MINUTE_MS;
use super::metrics_page::MetricsPage;
use crate::runtime::prelude::*;

const PODS: u64 = 6;
/// Each pod's calls to the carrier in a second, and in how many of a thousand the old version and the new time out.
const CALLS: u64 = 80;
const TIMEOUTS: [u64; 2] = [10, 35];
const CALL_SECONDS: f64 = 0.042;

struct ShippingPod {
    page: MetricsPage,
    is_new: bool,
    started_ms: i64,
    /// By the version of their schema.
    orders: [u64; 2],
    calls: u64,
    timeouts: u64,
    seconds: f64,
}

pub struct ShippingPods(Vec<ShippingPod>);

impl ShippingPods {
    pub fn create(now_ms: i64) -> Result<Self> {
        let server = MetricsPage::open()?;
        let pod = |number: u64| {
            let (page, is_new) = (server.beside(format!("/shipping-{number}")), number > PODS / 2);
            let started_ms = now_ms - if is_new { (9 - number as i64) * MINUTE_MS / 2 } else { 2000 * MINUTE_MS };
            ShippingPod { page, is_new, started_ms, orders: [12, 7], calls: 0, timeouts: 0, seconds: 0.0 }
        };
        let mut pods = Self((1..=PODS).map(pod).collect());
        pods.work_for_a_second();
        Ok(pods)
    }

    pub fn urls(&self) -> Vec<&str> {
        self.0.iter().map(|pod| pod.page.url.as_str()).collect()
    }

    pub fn consume(&mut self, order: u64, version: usize) {
        self.0[(order % PODS) as usize].orders[version] += 1;
    }

    pub fn work_for_a_second(&mut self) {
        for pod in &mut self.0 {
            let calls = fastrand::u64(CALLS - 10..=CALLS + 10);
            pod.calls += calls;
            pod.timeouts = pod.calls * TIMEOUTS[usize::from(pod.is_new)] / 1000;
            pod.seconds += calls as f64 * CALL_SECONDS * (0.95 + fastrand::f64() / 10.0);
            let ShippingPod { orders: [old, new], calls, timeouts, seconds, .. } = *pod;
            pod.page.show(Some(format!(
                "process_start_time_seconds {}\n\
                 orders_consumed_total{{schema=\"42\"}} {old}\n\
                 orders_consumed_total{{schema=\"43\"}} {new}\n\
                 carrier_calls_total{{outcome=\"ok\"}} {}\n\
                 carrier_calls_total{{outcome=\"timeout\"}} {timeouts}\n\
                 carrier_call_seconds_sum {seconds}\n\
                 carrier_call_seconds_count {calls}\n",
                pod.started_ms / 1000,
                calls - timeouts,
            )));
        }
    }
}
