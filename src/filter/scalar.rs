//! The values of a header or a JSON path that have an order: numbers and times. Both compare exactly.

use std::borrow::Cow;
use std::cmp::Ordering;

use bigdecimal::BigDecimal;
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::Offset;

/// Longer text is not taken for a number, since comparing it exactly would be slow.
const LONGEST_NUMBER: usize = 4096;

#[derive(Debug)]
pub(super) enum Scalar<'a> {
    /// The nearest float settles most comparisons, and the digits the rest.
    Number(f64, Cow<'a, str>),
    /// In UTC. A `Timestamp` would end a day short of 9999-12-31, which often stands for "never".
    Time(DateTime),
}

impl<'a> Scalar<'a> {
    pub fn read(text: &'a str) -> Option<Self> {
        match text.parse::<f64>() {
            Ok(near) if near.is_finite() && text.len() <= LONGEST_NUMBER => Some(Self::Number(near, text.into())),
            _ if text.get(4..5) != Some("-") => None,
            _ => match text.parse::<Timestamp>() {
                Ok(instant) => Some(Self::Time(Offset::UTC.to_datetime(instant))),
                Err(_) => text.trim_end_matches('Z').parse().ok().map(Self::Time),
            },
        }
    }

    pub fn into_owned(self) -> Scalar<'static> {
        match self {
            Self::Number(near, digits) => Scalar::Number(near, digits.into_owned().into()),
            Self::Time(time) => Scalar::Time(time),
        }
    }

    pub fn compare(&self, other: &Scalar) -> Option<Ordering> {
        match (self, other) {
            (Self::Time(a), Scalar::Time(b)) => Some(a.cmp(b)),
            (Self::Number(a, _), Scalar::Number(b, _)) if a != b => a.partial_cmp(b),
            (Self::Number(_, a), Scalar::Number(_, b)) => Some(a.parse::<BigDecimal>().ok()?.cmp(&b.parse().ok()?)),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Ordering::{Equal, Greater, Less};
    use super::*;

    #[test]
    fn numbers_and_times_compare_exactly() {
        for (a, b, order) in [
            ("1669859068457630240.00", "1669859068457630241", Some(Less)),
            ("1669859068457630241.00", "1669859068457630241", Some(Equal)),
            ("1.10", "+1.1", Some(Equal)),
            ("007", "7.", Some(Equal)),
            ("-0", ".0", Some(Equal)),
            ("12e3", "12000", Some(Equal)),
            ("1e-999999999", "0", Some(Greater)),
            ("1e-999999999", "1e-400", Some(Less)),
            ("2026-03-05T08:40:00.0003Z", "2026-03-05T09:40+01:00", Some(Greater)),
            ("9999-12-31T23:59:59Z", "9999-12-31", Some(Greater)),
            ("2026-03-05", "2026", None),
        ] {
            assert_eq!(Scalar::read(a).unwrap().compare(&Scalar::read(b).unwrap()), order, "{a} and {b}");
        }
    }
}
