//! Tests everything that a profile names, side by side, and writes nothing.

mod kafka;
mod report;
mod web;

use crate::app::App;
use crate::runtime::Task;
pub use report::{Checkup, Condition};

impl App {
    /// The app must be watching the ledger and the metrics.
    pub fn doctor(&self) -> Task<Checkup> {
        let app = self.clone();
        self.context.task(move |job| {
            job.stage("Testing");
            let tests: [&(dyn Fn(&App) -> _ + Sync); 4] =
                [&|app| kafka::test(app, job), &web::metrics, &web::clickhouse, &web::workflows];
            Ok(Checkup::new(kafka::side_by_side(&tests, |test| test(&app))))
        })
    }
}
