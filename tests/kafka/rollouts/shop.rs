//! Pods of an ordinary service, whose pages have nothing of PostHog's.

use std::sync::Arc;

use crate::fleet::pods::{Fault, Pod, Ticker};
use crate::support::now_ms;

pub const NEW: &str = r#"orders_total{format="v2"}"#;
pub const OLD: &str = r#"orders_total{format!="v2"}"#;
pub const ERRORS: &str = r#"calls_total{status=~"5.."} / calls_total"#;

/// What one pod counts in each tenth of a second.
#[derive(Clone, Copy)]
pub struct Work {
    pub started_ago_ms: i64,
    pub version: &'static str,
    pub new: u64,
    pub old: u64,
    /// Of 200 calls.
    pub errors: u64,
}

pub const STEADY: Work = Work { started_ago_ms: 86_400_000, version: "1", new: 0, old: 10, errors: 2 };
pub const UPGRADED: Work = Work { started_ago_ms: 60_000, version: "2", new: 10, old: 0, errors: 2 };

pub struct ShopPods {
    pub pods: Arc<Vec<Pod>>,
    _traffic: Ticker,
}

impl ShopPods {
    pub fn start(work: &[Work]) -> Self {
        let (pods, launch) = (Arc::new(Vec::from_iter(work.iter().map(|_| Pod::start()))), now_ms());
        let (shown, work, mut ticks) = (pods.clone(), work.to_vec(), 0);
        let mut tick = move || {
            ticks += 1;
            for (pod, work) in shown.iter().zip(&work) {
                pod.process().fault = Fault::Page(page(work, launch, ticks));
            }
        };
        tick();
        Self { pods, _traffic: Ticker::start(tick) }
    }

    pub fn flags(&self) -> Vec<String> {
        self.pods.iter().map(|pod| format!("--metrics={}", pod.url())).collect()
    }
}

fn page(work: &Work, launch: i64, ticks: u64) -> String {
    let orders = [("v2", work.new), ("v1", work.old)].into_iter().filter(|(_, count)| *count > 0);
    let orders =
        orders.map(|(format, count)| format!("orders_total{{format=\"{format}\",shop=\"a,b\"}} {}\n", count * ticks));
    format!(
        "process_start_time_seconds {}\n\
         # TYPE build_info gauge\nbuild_info{{version=\"{}\"}} 1\n\
         # TYPE orders_total counter\n{}\
         calls_total{{status=\"200\"}} {}\ncalls_total{{status=\"503\"}} {}\n\
         # TYPE call_seconds summary\ncall_seconds_sum {}\ncall_seconds_count {}\n",
        (launch - work.started_ago_ms) / 1000,
        work.version,
        String::from_iter(orders),
        (200 - work.errors) * ticks,
        work.errors * ticks,
        4 * ticks,
        200 * ticks,
    )
}
