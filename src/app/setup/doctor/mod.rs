//! Tests everything that a profile names, side by side, and writes nothing.

mod kafka;
mod web;

use serde::Serialize;

use crate::app::App;
use crate::runtime::Task;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Condition {
    Ok,
    /// Not tested, since something that it needs has failed.
    Skipped,
    /// A figure will be unknown, or a guard blind.
    Warning,
    /// Replays would be refused.
    NotReady,
    /// A source cannot be read.
    Failed,
}

#[derive(Clone, Debug, Serialize)]
pub struct Diagnosis {
    pub subject: String,
    #[serde(rename = "state")]
    pub verdict: Condition,
    /// What was seen and, unless all is well, the remedy.
    pub detail: String,
}

impl Diagnosis {
    fn new(subject: impl Into<String>, verdict: Condition, detail: impl std::fmt::Display) -> Self {
        Self { subject: subject.into(), verdict, detail: format!("{detail:#}") }
    }

    fn of(subject: impl Into<String>, result: Result<String, impl std::fmt::Display>, otherwise: Condition) -> Self {
        match result {
            Ok(seen) => Self::new(subject, Condition::Ok, seen),
            Err(fault) => Self::new(subject, otherwise, fault),
        }
    }
}

type Test<'a> = Box<dyn FnOnce() -> Vec<Diagnosis> + Send + 'a>;

fn side_by_side(tests: Vec<Test>) -> Vec<Diagnosis> {
    std::thread::scope(|scope| {
        let running: Vec<_> = tests.into_iter().map(|test| scope.spawn(test)).collect();
        // A test that died must not pass for one that found nothing wrong.
        running
            .into_iter()
            .flat_map(|test| test.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect()
    })
}

impl App {
    /// The app must be watching the ledger and the metrics.
    pub fn doctor(&self) -> Task<Vec<Diagnosis>> {
        let app = self.clone();
        let context = self.context.clone();
        self.context.task(move |job| {
            let context = &context;
            job.stage("Testing");
            Ok(side_by_side(vec![
                Box::new(|| kafka::test(&app, job)),
                Box::new(|| web::metrics(&app)),
                Box::new(|| web::clickhouse(context)),
                Box::new(|| web::workflows(context)),
            ]))
        })
    }
}
