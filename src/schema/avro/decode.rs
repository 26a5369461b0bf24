//! Reads one Avro datum as JSON.

use uuid::Uuid;

use super::types::{AvroSchema, AvroType};
use crate::schema::input::BodyInput;
use crate::schema::json_out::{Fit, JsonForm, JsonOut, civil, misfit, utc, utf8};

pub(super) const NANOS_IN_A_DAY: i64 = 86_400_000_000_000;

impl AvroSchema {
    pub fn decode(&self, body: &[u8], form: JsonForm) -> Fit<Vec<u8>> {
        let (mut input, mut out) = (BodyInput(body), JsonOut::new(body, form));
        self.value(self.root, &mut input, &mut out)?;
        match input.0.len() {
            0 => Ok(out.finish()),
            left => misfit(format_args!("{left} of its bytes are left over")),
        }
    }

    /// Takes the bytes of one value.
    pub(super) fn take_value<'a>(&self, at: usize, input: &mut BodyInput<'a>) -> Fit<&'a [u8]> {
        let start = *input;
        self.value(at, input, &mut JsonOut::muted(start.0)).map(|()| input.taken_since(start))
    }

    fn value(&self, at: usize, input: &mut BodyInput, out: &mut JsonOut) -> Fit {
        out.count()?;
        match &self.types[at] {
            AvroType::Union(branches) => self.value(*choose(branches, "a union has no branch", input)?, input, out),
            AvroType::Record(fields) => out.object(|out| {
                fields.iter().try_for_each(|(name, at)| out.field(name, |out| self.value(*at, input, out)))
            }),
            AvroType::Array(items) => out.array(|out| {
                each_item(input, out, |input, out| {
                    out.next_item();
                    self.value(*items, input, out)
                })
            }),
            AvroType::Map(values) => out.object(|out| {
                each_item(input, out, |input, out| {
                    out.next_key(utf8(bytes(None, input)?)?);
                    self.value(*values, input, out)
                })
            }),
            simple => simple_value(simple, input, out),
        }
    }
}

fn simple_value(kind: &AvroType, input: &mut BodyInput, out: &mut JsonOut) -> Fit {
    match *kind {
        AvroType::Boolean => match input.array()? {
            [byte @ (0 | 1)] => out.scalar(byte == 1),
            _ => return misfit("a boolean is neither 0 nor 1"),
        },
        AvroType::Int => out.scalar(int(input)?),
        AvroType::Long => out.scalar(input.zigzag()?),
        AvroType::Float => out.float(f32::from_le_bytes(input.array()?)),
        AvroType::Double => out.float(f64::from_le_bytes(input.array()?)),
        AvroType::String => out.string(bytes(None, input)?)?,
        AvroType::Bytes(size) => out.binary(bytes(size, input)?),
        AvroType::Enum(ref symbols) => out.scalar(choose(symbols, "an enum has no symbol", input)?),
        AvroType::Decimal { size, scale, .. } => out.decimal(bytes(size, input)?, scale)?,
        AvroType::BigDecimal => {
            let mut parts = BodyInput(bytes(None, input)?);
            out.decimal(bytes(None, &mut parts)?, parts.zigzag()?)?;
        }
        AvroType::Uuid(size) => match Uuid::from_slice(bytes(size, input)?) {
            Ok(uuid) => out.readable((), || Some(uuid)),
            Err(_) => return misfit("a UUID does not have 16 bytes"),
        },
        AvroType::Date => {
            let days = int(input)?;
            out.readable(days, || civil(days.into(), NANOS_IN_A_DAY).map(|time| time.date()));
        }
        AvroType::TimeOfDay(unit) => {
            let units = input.zigzag()?;
            let is_in_a_day = (0..NANOS_IN_A_DAY / unit).contains(&units);
            out.readable(units, || civil(units.into(), unit).filter(|_| is_in_a_day).map(|time| time.time()));
        }
        AvroType::Timestamp(unit) => {
            let units = input.zigzag()?;
            out.readable(units, || utc(units.into(), unit));
        }
        AvroType::LocalTimestamp(unit) => {
            let units = input.zigzag()?;
            out.readable(units, || civil(units.into(), unit));
        }
        AvroType::Duration => out.object(|out| {
            ["months", "days", "milliseconds"].into_iter().try_for_each(|name| {
                out.next_key(name);
                input.array().map(|bytes| out.scalar(u32::from_le_bytes(bytes)))
            })
        })?,
        _ => out.null(),
    }
    Ok(())
}

fn int(input: &mut BodyInput) -> Fit<i32> {
    i32::try_from(input.zigzag()?).or_else(|_| misfit("an int has more than 32 bits"))
}

/// So many bytes, or else as many as the body declares.
pub(super) fn bytes<'a>(size: Option<usize>, input: &mut BodyInput<'a>) -> Fit<&'a [u8]> {
    let length = match size {
        Some(size) => size as u64,
        None => u64::try_from(input.zigzag()?).or_else(|_| misfit("a length is negative"))?,
    };
    input.take(length)
}

fn choose<'a, T>(choices: &'a [T], fault: &str, input: &mut BodyInput) -> Fit<&'a T> {
    let index = input.zigzag()?;
    let chosen = usize::try_from(index).ok().and_then(|index| choices.get(index));
    chosen.map_or_else(|| misfit(format_args!("{fault} {index}")), Ok)
}

/// Items come in blocks, each with a count. A negative count is followed by the block's size.
fn each_item(input: &mut BodyInput, out: &mut JsonOut, item: impl Fn(&mut BodyInput, &mut JsonOut) -> Fit) -> Fit {
    loop {
        let count = input.zigzag()?;
        match count {
            0 => return Ok(()),
            ..0 => _ = input.zigzag()?,
            _ => {}
        }
        out.expect(count.unsigned_abs())?;
        (0..count.unsigned_abs()).try_for_each(|_| item(input, out))?;
    }
}
