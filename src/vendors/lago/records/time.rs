//! An event's time in milliseconds, read as Lago's processor reads it, so that an input, its park and its outputs agree.

use std::sync::LazyLock;

use jiff::civil::Date;
use regex::Regex;

use crate::record::skim::Raw;
use crate::record::{Millis, text};

/// What Go's `time.Parse` takes for RFC 3339, which is more than the standard does.
static GO_TIME: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(r"(?-u)^(\d{4})-(\d\d)-(\d\d)T(\d\d?):(\d\d):(\d\d)(?:[.,](\d{1,3})\d*)?(?:Z|([+-])(\d\d):(\d\d))$").ok()
});

pub(super) fn millis(timestamp: Raw) -> Option<Millis> {
    let Some(text) = timestamp.text() else { return timestamp.number().map(of_output) };
    match text.parse::<f64>() {
        Ok(seconds) => seconds.is_finite().then(|| of_text(seconds)),
        // What Go refuses is never enriched, but its parks still need one identity between them.
        Err(_) => as_go_parses(&text).or_else(|| text::parse_time(&text)),
    }
}

/// Seconds as a string that the processor cuts to exactly this time.
pub(super) fn seconds_text(time: Millis) -> String {
    let (sign, size) = (if time < 0 { "-" } else { "" }, time.unsigned_abs());
    let text = format!("{sign}{}.{:03}", size / 1000, size % 1000);
    if text.parse().is_ok_and(|seconds| of_text(seconds) == time) { text } else { text + "5" }
}

/// The processor cuts a string with this same floating-point arithmetic.
fn of_text(seconds: f64) -> Millis {
    of_output((seconds * 1000.0).trunc() / 1000.0)
}

/// A number passes through the processor as it is.
fn of_output(seconds: f64) -> Millis {
    let nearest = (seconds * 1000.0).round();
    (if nearest / 1000.0 > seconds { nearest - 1.0 } else { nearest }) as Millis
}

fn as_go_parses(text: &str) -> Option<Millis> {
    // `ingested_at` has no zone, and every park has one.
    text.as_bytes().iter().rev().take(6).find(|byte| b"Z+-".contains(byte))?;
    let parts = GO_TIME.as_ref()?.captures(text)?;
    let [year, month, day, hour, minute, second, zone_hours, zone_minutes] =
        [1, 2, 3, 4, 5, 6, 9, 10].map(|at| parts.get(at).and_then(|part| part.as_str().parse().ok()).unwrap_or(0_i64));
    if hour > 23 || minute > 59 || second > 59 || zone_hours > 24 || zone_minutes > 60 {
        return None;
    }
    let date = Date::new(year as i16, month as i8, day as i8).ok()?;
    let east = if parts.get(8).is_some_and(|sign| sign.as_str() == "-") { -1 } else { 1 };
    let midnight = date.duration_since(Date::constant(1970, 1, 1)).as_secs();
    let seconds = midnight + (hour - east * zone_hours) * 3600 + (minute - east * zone_minutes) * 60 + second;
    let fraction: Millis = format!("{:0<3}", parts.get(7).map_or("", |digits| digits.as_str())).parse().ok()?;
    Some(seconds * 1000 + fraction)
}
