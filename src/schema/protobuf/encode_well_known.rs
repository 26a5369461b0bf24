//! The way back for the messages that `well_known` writes as one string or number.

use jiff::civil::Date;

use super::patched::{NewWireValue, PatchedMessage};
use crate::record::json_tree::{JsonKind, JsonNode};
use crate::schema::json_in::{self, TimeText, expected};
use crate::schema::json_out::{Fit, misfit};

const NANOS_IN_A_SECOND: i128 = 1_000_000_000;
/// 10,000 years, which is the most that a duration may be.
const MOST_SECONDS: i128 = 315_576_000_000;
/// The start of the year 1.
const FIRST_SECOND: i128 = -62_135_596_800;

/// Says whether the message is one of those.
pub fn patch_well_known(name: &str, message: &mut PatchedMessage, new: &JsonNode) -> Fit<bool> {
    let numbers = match name {
        // One that is out of range is shown field by field.
        "google.protobuf.Timestamp" if new.kind() != JsonKind::Object => {
            let nanos = TimeText::Instant.nanoseconds(new)?;
            if nanos < FIRST_SECOND * NANOS_IN_A_SECOND {
                return misfit("a time is out of its type's range");
            }
            vec![nanos.div_euclid(NANOS_IN_A_SECOND), nanos.rem_euclid(NANOS_IN_A_SECOND)]
        }
        "google.protobuf.Duration" => {
            let Some(nanos) = duration(new) else { return expected("a string like \"1.5s\"") };
            vec![nanos / NANOS_IN_A_SECOND, nanos % NANOS_IN_A_SECOND]
        }
        "google.type.Date" => date(new).map_or_else(|| expected("a string like \"2026-03-05\""), Ok)?,
        "confluent.type.Decimal" => {
            let number = json_in::decimal(new)?;
            let (digits, scale) = number.as_bigint_and_exponent();
            message.set_unless_default(1, &NewWireValue::Bytes(digits.to_signed_bytes_be()));
            // A reader rounds to the precision, if there is one.
            if message.old.is_empty() || !message.occurrences(2).is_empty() {
                message.set_unless_default(2, &NewWireValue::number(number.digits() as i64));
            }
            message.set_unless_default(3, &NewWireValue::number(scale));
            return Ok(true);
        }
        _ => return Ok(false),
    };
    (1..)
        .zip(numbers)
        .for_each(|(field, number)| message.set_unless_default(field, &NewWireValue::number(number as i64)));
    Ok(true)
}

fn duration(new: &JsonNode) -> Option<i128> {
    let seconds = json_in::exact_number(new.contents()?.strip_suffix(b"s")?)?;
    let nanos = i128::try_from(json_in::unscaled(&seconds, 9)?).ok()?;
    ((nanos / NANOS_IN_A_SECOND).abs() <= MOST_SECONDS).then_some(nanos)
}

/// Any of its three parts may be 0, for a date that lacks it.
fn date(new: &JsonNode) -> Option<Vec<i128>> {
    let text = json_in::string(new).ok()?;
    let parts: Vec<i16> = text.split('-').map(|part| part.parse().ok()).collect::<Option<_>>()?;
    let [year, month, day] = parts[..] else { return None };
    Date::new(year, month.max(1).try_into().ok()?, day.max(1).try_into().ok()?).ok()?;
    Some(parts.into_iter().map(i128::from).collect())
}
