//! How a command ends badly, and the exit code that says so.

use std::fmt::Display;

use crate::http::HttpError;
use crate::kafka::KafkaError;
use crate::vendors;

#[derive(Debug)]
pub struct Failure {
    /// 0 ends the command quietly: whoever read stdout has gone, as `head` does.
    pub code: u8,
    pub message: String,
}

pub type Outcome<T = ()> = Result<T, Failure>;

impl Failure {
    /// A gate failed, or a replay did not complete.
    pub fn incomplete(why: impl Display) -> Self {
        Self { code: 1, message: format!("{why:#}") }
    }

    /// The command line or the configuration is wrong.
    pub fn usage(why: impl Display) -> Self {
        Self { code: 2, message: format!("{why:#}") }
    }

    /// A source could not be reached.
    pub fn source(why: impl Display) -> Self {
        Self { code: 3, message: format!("{why:#}") }
    }
}

/// An error counts as a source's if Kafka or another server is among its causes.
impl From<anyhow::Error> for Failure {
    fn from(error: anyhow::Error) -> Self {
        let is_from_server = error.chain().any(|cause| cause.is::<KafkaError>() || vendors::is_source_error(cause));
        match error.chain().find_map(|cause| cause.downcast_ref::<HttpError>()) {
            Some(HttpError::Setup(_)) => Self::usage(error),
            Some(_) => Self::source(error),
            None if is_from_server => Self::source(error),
            None => Self::incomplete(error),
        }
    }
}

impl From<std::io::Error> for Failure {
    fn from(error: std::io::Error) -> Self {
        let code = if error.kind() == std::io::ErrorKind::BrokenPipe { 0 } else { 1 };
        Self { code, message: format!("{error:#}") }
    }
}
