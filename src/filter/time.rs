//! Times as people type them. One without an offset is UTC, as every time on screen is.

use std::ops::Range;

use jiff::civil::Time;

use crate::record::Millis;
use crate::record::text::parse_time;

const DAY: Millis = 86_400_000;

/// The moment that `text` names: `now`, a duration ago, a date, a date and time, a time of today, or epoch time.
pub fn instant(text: &str, now: Millis) -> Option<Millis> {
    match text {
        "now" => Some(now),
        _ => period(text, now).map(|period| period.start).or_else(|| {
            let ago = text.strip_prefix("now").unwrap_or(text);
            Some(now.saturating_sub(duration(ago.strip_prefix('-').unwrap_or(ago))?))
        }),
    }
}

/// Where a period that lasts until now begins. `None` is the start of a topic.
pub fn period_start(text: &str, now: Millis) -> Result<Option<Millis>, String> {
    match (text, instant(text, now)) {
        ("start", _) => Ok(None),
        (_, Some(time)) if time > now => Err("that is in the future; a time without a zone is UTC".into()),
        (_, Some(time)) => Ok(Some(time.max(0))),
        (_, None) => Err("give `start`, an age such as 2h, or a time such as 2026-03-05T08:40:00Z".into()),
    }
}

pub(super) fn duration(text: &str) -> Option<Millis> {
    humantime::parse_duration(text).ok()?.as_millis().try_into().ok()
}

/// The whole day, hour, minute, second or millisecond that `text` names.
pub(super) fn period(text: &str, now: Millis) -> Option<Range<Millis>> {
    let today = now - now.rem_euclid(DAY);
    let (start, length) = match (text, text.parse::<Millis>()) {
        ("today", _) => (today, DAY),
        ("yesterday", _) => (today - DAY, DAY),
        (_, Ok(seconds)) if text.len() == 10 => (seconds * 1000, 1000),
        (_, Ok(millis)) if text.len() == 13 => (millis, 1),
        (_, Ok(_)) => return None,
        _ if text.get(2..3) == Some(":") => {
            let time: Time = text.trim_end_matches('Z').parse().ok()?;
            (today + time.duration_since(Time::midnight()).as_millis() as Millis, precision(text))
        }
        _ => (parse_time(text).filter(|_| text.get(4..5) == Some("-"))?, text.get(11..).map_or(DAY, precision)),
    };
    Some(start..start + length)
}

/// The length of the smallest unit that a time of day names.
fn precision(clock: &str) -> Millis {
    let clock = clock.split(['Z', '+', '-']).next().unwrap_or(clock);
    match clock.matches(':').count() {
        _ if clock.contains('.') => 1,
        0 => 3_600_000,
        1 => 60_000,
        _ => 1000,
    }
}
