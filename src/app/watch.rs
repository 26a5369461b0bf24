//! The choice of features that a command or the dashboard starts.

/// Which workers to start. A headless command reads only what it reports.
#[derive(Clone, Debug, Default)]
pub struct Watch {
    pub ledger: bool,
    pub parks: bool,
    /// The runs, the readiness, and runs that were started elsewhere.
    pub replays: bool,
    pub metrics: bool,
    pub lag: bool,
    /// Counts arrivals on the dead-letter topics, for those who need no index of them.
    pub new_parks: bool,
    pub alerts: bool,
    /// Only the dashboard sets this: a report that is run every minute would repeat every alert.
    pub alert_hook: bool,
    /// The live end of the busy topic.
    pub events: bool,
    /// The workflows' definitions.
    pub flows: bool,
}

impl Watch {
    /// What the dashboard shows.
    pub fn everything() -> Self {
        Self {
            ledger: true,
            parks: true,
            replays: true,
            metrics: true,
            lag: true,
            alerts: true,
            events: true,
            flows: true,
            new_parks: false,
            alert_hook: false,
        }
    }
}
