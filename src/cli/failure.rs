//! How a command ends badly, and the exit code that says so.

use std::fmt::Display;
use std::process::ExitCode;

use crate::http::HttpError;
use crate::kafka::KafkaError;
use crate::runtime::limits;
use crate::vendors::lago::clickhouse::ClickHouseError;

#[derive(Debug)]
pub enum Failure {
    /// A gate failed, or a replay did not complete.
    Incomplete(String),
    /// The command line or the configuration is wrong.
    Usage(String),
    /// A source could not be reached.
    Source(String),
    /// Whoever read stdout has gone, as `head` does.
    Closed,
}

pub type Outcome<T = ()> = Result<T, Failure>;

impl Failure {
    pub fn incomplete(why: impl Display) -> Self {
        Self::Incomplete(format!("{why:#}"))
    }

    pub fn usage(why: impl Display) -> Self {
        Self::Usage(format!("{why:#}"))
    }

    pub fn source(why: impl Display) -> Self {
        Self::Source(format!("{why:#}"))
    }

    pub(super) fn report(self) -> ExitCode {
        let (code, message) = match self {
            Self::Closed => return ExitCode::SUCCESS,
            Self::Incomplete(message) => (1, message),
            Self::Usage(message) => (2, message),
            Self::Source(message) => (3, message),
        };
        super::output::note(format!("parkwatch: {message}"));
        // A shortage shows as all sorts of other failures.
        if let Some(shortage) = limits::shortage().filter(|shortage| !message.contains(&shortage.to_string())) {
            super::output::note(format!("parkwatch: {shortage}"));
        }
        ExitCode::from(code)
    }
}

/// An error from the app is a source's if one is among its causes.
impl From<anyhow::Error> for Failure {
    fn from(error: anyhow::Error) -> Self {
        match error.chain().find_map(|cause| cause.downcast_ref::<HttpError>()) {
            Some(HttpError::Setup(_)) => Self::usage(error),
            Some(_) => Self::source(error),
            None if error.chain().any(|cause| cause.is::<KafkaError>() || cause.is::<ClickHouseError>()) => {
                Self::source(error)
            }
            None => Self::incomplete(error),
        }
    }
}

impl From<std::io::Error> for Failure {
    fn from(error: std::io::Error) -> Self {
        if error.kind() == std::io::ErrorKind::BrokenPipe { Self::Closed } else { Self::incomplete(error) }
    }
}
