//! An event as parkwatch knows it, from a topic or from ClickHouse.

use crate::record::{Identity, Millis};
use crate::replay::{Cursor, Scope};

/// An event as ClickHouse keeps it.
#[derive(Clone, Debug, Default)]
pub struct StoredEvent {
    pub tenant: String,
    pub subscription: String,
    pub code: String,
    pub transaction: String,
    pub time: Millis,
    pub customer: String,
    /// A JSON object.
    pub properties: Option<Box<serde_json::value::RawValue>>,
    /// A decimal.
    pub amount: Option<String>,
}

impl StoredEvent {
    /// Where a run continues after this row.
    pub fn cursor(&self) -> Cursor {
        Cursor::Key(self.subscription.clone(), self.code.clone(), self.transaction.clone(), self.time)
    }

    /// The fields that the table is ordered by, if this is a place in it.
    pub fn at(cursor: &Cursor) -> Option<Self> {
        let Cursor::Key(subscription, code, transaction, time) = cursor.clone() else { return None };
        Some(Self { subscription, code, transaction, time, ..Self::default() })
    }

    pub fn identity(&self) -> Identity {
        self.identity_at(self.time)
    }

    /// Each time and identity that the processor may have given a stored input, likeliest first. ClickHouse cuts a
    /// time to milliseconds in decimal and the processor in floating point, so they can be a millisecond apart.
    pub fn possible_identities(&self) -> [(Millis, Identity); 3] {
        [0, 1, -1].map(|shift| self.time + shift).map(|time| (time, self.identity_at(time)))
    }

    fn identity_at(&self, time: Millis) -> Identity {
        identity_of([&self.tenant, &self.subscription, &self.transaction, &self.code], time.to_string().as_bytes())
    }
}

/// An input or output of the processor.
#[derive(Clone, Debug, PartialEq)]
pub struct LagoEvent {
    pub identity: Identity,
    pub tenant: String,
    pub subscription: String,
    pub code: String,
    pub transaction: String,
    pub time: Option<Millis>,
    /// An input that asks for the expanded output alone.
    pub partial: bool,
    /// An input that says whether it is partial, as only a reprocessed one does.
    pub reprocessed: bool,
    /// An input on which the processor evaluates no expression, since its properties already hold any result.
    pub evaluated: bool,
    /// An output whose value is `<nil>`.
    pub valueless: bool,
    /// An expanded output's groups, as JSON.
    pub grouped_by: Option<String>,
}

impl LagoEvent {
    pub fn is_in(&self, scope: &Scope) -> bool {
        let among = |list: &[String], name| list.is_empty() || list.contains(name);
        self.tenant == scope.organization
            && among(&scope.subscriptions, &self.subscription)
            && among(&scope.codes, &self.code)
            && scope.since.is_none_or(|since| self.time.is_some_and(|time| time >= since))
            && scope.until.is_none_or(|until| self.time.is_some_and(|time| time < until))
    }
}

/// Of an event's organization, subscription, transaction and code, and its time.
pub fn identity_of([a, b, c, d]: [&str; 4], time: &[u8]) -> Identity {
    Identity::of(&[a.as_bytes(), b.as_bytes(), c.as_bytes(), d.as_bytes(), time])
}
