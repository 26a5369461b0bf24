//! Why a record could not be edited.

use crate::runtime::prelude::*;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{reason}")]
pub struct EditFailure {
    /// Short, safe for a terminal, and the same for records that fail alike. It has none of the body's text.
    pub reason: String,
    /// jq's own message, safe for a terminal. It may quote the body, so it is for showing and not for the ledger.
    pub detail: Option<String>,
    pub cause: EditFailureCause,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum EditFailureCause {
    /// This edit fails on this record, on any host and at any time.
    Record,
    /// This process cannot tell: it has no source for the record's schema, or has given the program up. Waiting does
    /// not help, but another process may fare better.
    Setup,
    /// The registry is down, or the program's process could not be started or was killed. Try again later.
    Passing,
}

impl EditFailure {
    pub(super) fn new(cause: EditFailureCause, reason: impl std::fmt::Display) -> Self {
        Self { reason: text::clean(&text::shorten(&reason.to_string(), 300)).into_owned(), detail: None, cause }
    }

    pub(super) fn of_record(reason: impl std::fmt::Display) -> Self {
        Self::new(EditFailureCause::Record, reason)
    }

    pub fn is_passing(&self) -> bool {
        self.cause == EditFailureCause::Passing
    }
}
