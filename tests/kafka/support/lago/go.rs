//! How Go reads an event's JSON and its time.

use serde_json::{Map, Value, json};

/// An event's members, by their names in lower case. `None` if it does not decode.
pub fn decode(bytes: &[u8]) -> Option<Value> {
    let members: Map<String, Value> = serde_json::from_str(&whole_characters(&String::from_utf8_lossy(bytes))).ok()?;
    Some(members.into_iter().map(|(name, value)| (name.to_lowercase(), as_floats(value))).collect())
}

/// Puts U+FFFD for each escaped half of a surrogate pair that stands alone.
fn whole_characters(json: &str) -> String {
    let unit = |text: &str| u16::from_str_radix(text.strip_prefix(r"\u")?.get(..4)?, 16).ok();
    let (mut whole, mut rest) = (String::new(), json);
    while let Some(at) = rest.find('\\') {
        let (before, escape) = rest.split_at(at);
        let (text, length) = match (unit(escape), escape.get(6..).and_then(unit)) {
            (Some(0xd800..=0xdbff), Some(0xdc00..=0xdfff)) => (&escape[..12], 12),
            (Some(0xd800..=0xdfff), _) => (r"\ufffd", 6),
            _ => escape.get(..2).map_or((r"\", 1), |text| (text, 2)),
        };
        whole.extend([before, text]);
        rest = &escape[length..];
    }
    whole + rest
}

/// Every number becomes a float64, which is printed without a fraction if it has none.
fn as_floats(value: Value) -> Value {
    match value {
        Value::Number(number) => match number.as_f64().unwrap() {
            whole if whole.fract() == 0.0 && whole.abs() < 9e18 => json!(whole as i64),
            other => json!(other),
        },
        Value::Array(items) => items.into_iter().map(as_floats).collect(),
        Value::Object(members) => members.into_iter().map(|(name, value)| (name, as_floats(value))).collect(),
        other => other,
    }
}

/// The `timestamp` of an event's outputs. A string is cut to milliseconds, and a number is left as it is.
pub fn seconds(timestamp: &Value) -> Option<f64> {
    let Some(text) = timestamp.as_str() else { return timestamp.as_f64() };
    match text.parse::<f64>() {
        Ok(seconds) => Some((seconds * 1000.0).trunc() / 1000.0),
        Err(_) => rfc_3339(text).map(|millis| millis as f64 / 1000.0),
    }
}

/// Go also takes an hour of one digit, a comma, and a fraction of any length.
fn rfc_3339(text: &str) -> Option<i64> {
    let (date, rest) = text.split_once('T')?;
    let (clock, zone) = rest.split_at(rest.find(['Z', '+', '-'])?);
    let (clock, fraction) = clock.split_once(['.', ',']).unwrap_or((clock, ""));
    let in_sixties = |text: &str| text.split(':').try_fold(0, |sum, part| Some(sum * 60 + part.parse::<i64>().ok()?));
    let minutes_east = match zone.split_at(1) {
        ("Z", "") => 0,
        ("+", offset) => in_sixties(offset)?,
        ("-", offset) => -in_sixties(offset)?,
        _ => return None,
    };
    let midnight = date.parse::<jiff::civil::Date>().ok()?.duration_since(jiff::civil::date(1970, 1, 1)).as_secs();
    let millis: i64 = format!("{fraction:0<3.3}").parse().ok()?;
    Some((midnight + in_sixties(clock)? - minutes_east * 60) * 1000 + millis)
}
