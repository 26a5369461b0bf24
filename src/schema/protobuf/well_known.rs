//! The Protobuf messages that have a JSON form of their own, such as timestamps and decimals.

use super::wire::first_fields;
use crate::schema::json_out::{Fit, JsonOut, utc};

pub enum WellKnown {
    Written,
    /// It stands for the value of its one field.
    Wrapper,
    Any,
    /// It is written field by field. So is a time that is out of range.
    Ordinary,
}

/// Writes a message if that needs no other type, and else says how it is written.
pub fn write(name: &str, body: &[u8], out: &mut JsonOut) -> Fit<WellKnown> {
    match name {
        "google.protobuf.Timestamp" => {
            let Some(time) = utc(nanoseconds(body)?, 1) else { return Ok(WellKnown::Ordinary) };
            out.readable((), || Some(time));
        }
        "google.protobuf.Duration" => {
            let nanos = nanoseconds(body)?;
            out.readable((), || Some(duration(nanos)));
        }
        "google.type.Date" => {
            let [year, month, day] = first_fields(body)?;
            let [year, month, day] = [year.varint()?, month.varint()?, day.varint()?].map(|number| number as i32);
            out.readable((), || Some(format!("{year:04}-{month:02}-{day:02}")));
        }
        "confluent.type.Decimal" => {
            let [unscaled, _precision, scale] = first_fields(body)?;
            out.decimal(unscaled.bytes()?, (scale.varint()? as i32).into())?;
        }
        "google.protobuf.Any" => return Ok(WellKnown::Any),
        _ => return Ok(if is_wrapper(name) { WellKnown::Wrapper } else { WellKnown::Ordinary }),
    }
    Ok(WellKnown::Written)
}

pub fn is_wrapper(name: &str) -> bool {
    match name {
        "google.protobuf.Struct" | "google.protobuf.FieldMask" | "google.type.Decimal" => true,
        "google.protobuf.EnumValue" => false,
        // `StringValue` and the other wrappers, with `Value` and `ListValue`.
        _ => name.starts_with("google.protobuf.") && name.ends_with("Value"),
    }
}

fn nanoseconds(body: &[u8]) -> Fit<i128> {
    let [seconds, nanos] = first_fields(body)?;
    Ok(i128::from(seconds.varint()?.cast_signed()) * 1_000_000_000 + i128::from(nanos.varint()? as i32))
}

/// Seconds, as in `-1.5s`.
fn duration(nanos: i128) -> String {
    let (sign, size) = (if nanos < 0 { "-" } else { "" }, nanos.unsigned_abs());
    let digits = format!("{}.{:09}", size / 1_000_000_000, size % 1_000_000_000);
    format!("{sign}{}s", digits.trim_end_matches('0').trim_end_matches('.'))
}
