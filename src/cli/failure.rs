//! How a command ends badly, and the exit code that says so.

use std::fmt::Display;

use crate::http::HttpError;
use crate::kafka::KafkaError;
use crate::vendors;

#[derive(Debug, PartialEq)]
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

    /// `None` if the command should end quietly, with 0.
    pub fn code_and_message(self) -> Option<(u8, String)> {
        match self {
            Self::Closed => None,
            Self::Incomplete(message) => Some((1, message)),
            Self::Usage(message) => Some((2, message)),
            Self::Source(message) => Some((3, message)),
        }
    }
}

/// An error counts as a source's if Kafka or another server is among its causes.
impl From<anyhow::Error> for Failure {
    fn from(error: anyhow::Error) -> Self {
        match error.chain().find_map(|cause| cause.downcast_ref::<HttpError>()) {
            Some(HttpError::Setup(_)) => Self::usage(error),
            Some(_) => Self::source(error),
            None if error.chain().any(|cause| cause.is::<KafkaError>() || vendors::is_source_error(cause)) => {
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
