//! A bearer token, and how long it lasts.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine as _};
use serde_json::Value;

use crate::runtime::Secret;
use crate::runtime::prelude::*;

/// An expiry above this is in milliseconds. As seconds it would be in the year 5138.
const LAST_SECOND: f64 = 1e11;
const RENEW_UNDATED_AFTER: Duration = Duration::from_secs(60);
const RENEW_SOONEST: Duration = Duration::from_secs(1);
const RENEW_LATEST: Duration = Duration::from_secs(3600);

#[derive(Clone, Debug, PartialEq)]
pub struct BearerToken {
    pub value: Secret,
    /// From the time when it was fetched. `None` if nothing says.
    pub lifetime: Option<Duration>,
}

/// What a token's source says about its end, apart from what the token itself says.
#[derive(Clone, Copy, Debug, Default)]
pub struct StatedExpiry {
    pub in_seconds: Option<f64>,
    pub at: Option<Millis>,
}

impl StatedExpiry {
    /// From the JSON that came with a token. A value that is no time counts as missing.
    pub fn of(json: &Value) -> Self {
        let at = ["expires_at", "expires_on", "expiry"].into_iter().find_map(|key| moment(&json[key]));
        Self { in_seconds: number(&json["expires_in"]), at }
    }

    /// For JSON that may have been cached, whose `expires_in` therefore cannot excuse a date that has passed.
    pub fn of_stored(json: &Value, now: Millis) -> Self {
        let Self { in_seconds, at } = Self::of(json);
        let at_the_latest = in_seconds.map(|seconds| now.saturating_add((seconds * 1000.0) as Millis));
        Self { in_seconds: None, at: at.into_iter().chain(at_the_latest).min() }
    }
}

impl BearerToken {
    /// The earliest expiry counts, whether it is stated or is the JWT's own. No error quotes the token.
    pub fn new(value: &str, stated: StatedExpiry, now: Millis) -> Result<Self, String> {
        let value = value.trim();
        if value.is_empty() {
            return Err("the token is empty".into());
        }
        if !value.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err("it is no token, since it has spaces, several lines, or characters outside ASCII".into());
        }
        let relative = stated.in_seconds.map(|seconds| (seconds * 1000.0) as Millis);
        let dated = [stated.at, jwt_expiry(value)].into_iter().flatten().map(|at| at.saturating_sub(now));
        // "In an hour" is true on any clock, so a date that has passed then only shows that this host's is wrong.
        let left = dated.filter(|left| *left > 0 || relative.is_none()).chain(relative).min();
        match left {
            Some(left @ ..=0) => Err(format!("the token expired {} ago, by this host's clock", text::age(-left))),
            _ => Ok(Self { value: Secret::new(value), lifetime: left.map(|left| Duration::from_millis(left as u64)) }),
        }
    }

    /// Half of its life, which leaves the other half for trying again.
    pub fn renew_after(&self) -> Duration {
        self.lifetime.map_or(RENEW_UNDATED_AFTER, |lifetime| (lifetime / 2).clamp(RENEW_SOONEST, RENEW_LATEST))
    }
}

/// Some servers write their numbers as text, and some write 0 for "unknown".
fn number(value: &Value) -> Option<f64> {
    value.as_f64().or_else(|| value.as_str()?.parse().ok()).filter(|number| number.is_finite() && *number > 0.0)
}

/// Seconds or milliseconds since 1970, or RFC 3339. Go writes a time that is not set as the year 1.
fn moment(value: &Value) -> Option<Millis> {
    match number(value) {
        Some(number) => Some(if number > LAST_SECOND { number } else { number * 1000.0 } as Millis),
        None => Some(value.as_str()?.parse::<jiff::Timestamp>().ok()?.as_millisecond()).filter(|at| *at > 0),
    }
}

/// The signature is for the server to check.
fn jwt_expiry(token: &str) -> Option<Millis> {
    let claims = BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?.trim_end_matches('=')).ok()?;
    moment(&serde_json::from_slice::<Value>(&claims).ok()?["exp"])
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const NOW: i64 = 1_800_000_000;

    fn jwt(expiry: i64) -> String {
        format!("e30.{}.c2ln", BASE64_URL_SAFE_NO_PAD.encode(json!({ "exp": expiry }).to_string()))
    }

    fn token(value: &str, json: Value) -> Result<BearerToken, String> {
        BearerToken::new(value, StatedExpiry::of(&json), NOW * 1000)
    }

    fn seconds(value: &str, json: Value) -> Option<u64> {
        token(value, json).unwrap().lifetime.map(|lifetime| lifetime.as_secs())
    }

    #[test]
    fn the_earliest_expiry_counts_in_whichever_form_it_comes() {
        assert_eq!(seconds(&jwt(NOW + 60), json!({})), Some(60));
        assert_eq!(seconds(&jwt(NOW + 60), json!({ "expires_in": 600 })), Some(60));
        assert_eq!(seconds(&jwt(NOW + 600), json!({ "expires_in": "60" })), Some(60));
        assert_eq!(seconds("opaque", json!({ "expires_on": NOW + 60 })), Some(60));
        assert_eq!(seconds("opaque", json!({ "expires_at": (NOW + 60) * 1000 })), Some(60));
        assert_eq!(seconds("opaque", json!({ "expiry": "2027-01-15T08:01:00Z" })), Some(60));
    }

    #[test]
    fn an_expiry_that_is_missing_or_absurd_still_gives_a_time_to_renew() {
        let renewal = |json| token("opaque", json).unwrap().renew_after();
        for json in [json!({}), json!([]), json!({ "expires_in": -5 }), json!({ "expiry": "0001-01-01T00:00:00Z" })] {
            assert_eq!(renewal(json), RENEW_UNDATED_AFTER);
        }
        assert_eq!(renewal(json!({ "expires_in": 1e300, "expires_at": 1e300 })), RENEW_LATEST);
        assert_eq!(renewal(json!({ "expires_in": 0.01 })), RENEW_SOONEST);
        assert_eq!(renewal(json!({ "expires_in": 600 })), Duration::from_secs(300));
    }

    #[test]
    fn a_date_that_has_passed_is_refused_unless_a_lifetime_shows_that_the_clock_is_wrong() {
        assert!(token(&jwt(NOW - 120), json!({})).unwrap_err().contains("expired 2m"));
        assert_eq!(seconds(&jwt(NOW - 120), json!({ "expires_in": 60 })), Some(60));
        let cached = StatedExpiry::of_stored(&json!({ "expires_in": 60 }), NOW * 1000);
        assert!(BearerToken::new(&jwt(NOW - 120), cached, NOW * 1000).is_err());
    }

    #[test]
    fn no_error_or_debug_print_has_the_token() {
        for value in ["hunter2", "Bearer hunter2", "hunter2\nhunter2", "hunter2\0", "hunter2\u{1}"] {
            let result = token(value, json!({}));
            assert_eq!(result.is_ok(), value == "hunter2");
            assert!(!format!("{result:?}").contains("hunter2"));
        }
    }
}
