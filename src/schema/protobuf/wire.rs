//! Splits a Protobuf message into its fields, which needs no schema.

use crate::schema::input::BodyInput;
use crate::schema::json_out::{Fit, MOST_DEPTH, misfit};

const END_OF_GROUP: u64 = 4;

#[derive(Clone, Copy)]
pub enum WireValue<'a> {
    Varint(u64),
    Fixed64(u64),
    Fixed32(u32),
    /// Also the inside of a group.
    Bytes(&'a [u8]),
    /// Stands for the default of any type.
    Absent,
}

/// The next field's number and value.
#[inline]
pub fn next_field<'a>(input: &mut BodyInput<'a>) -> Fit<(u32, WireValue<'a>)> {
    let tag = input.varint()?;
    field(tag, input, 0)
}

#[inline]
fn field<'a>(tag: u64, input: &mut BodyInput<'a>, depth: usize) -> Fit<(u32, WireValue<'a>)> {
    let number @ 1..0x2000_0000 = tag >> 3 else { return misfit("a field's number is out of range") };
    let value = match tag & 7 {
        0 => WireValue::Varint(input.varint()?),
        1 => WireValue::Fixed64(u64::from_le_bytes(input.array()?)),
        2 => WireValue::Bytes(input.varint().and_then(|length| input.take(length))?),
        3 => WireValue::Bytes(group(number, input, depth + 1)?),
        5 => WireValue::Fixed32(u32::from_le_bytes(input.array()?)),
        other => return misfit(format_args!("field {number} has the wire type {other}")),
    };
    Ok((number as u32, value))
}

fn group<'a>(number: u64, input: &mut BodyInput<'a>, depth: usize) -> Fit<&'a [u8]> {
    if depth > MOST_DEPTH {
        return misfit(format_args!("it is nested deeper than the limit of {MOST_DEPTH}"));
    }
    let start = input.0;
    loop {
        let inside = &start[..start.len() - input.0.len()];
        match input.varint()? {
            tag if tag == number << 3 | END_OF_GROUP => return Ok(inside),
            tag => _ = field(tag, input, depth)?,
        }
    }
}

/// The last value of each of the fields from 1 to `N`.
pub fn first_fields<const N: usize>(body: &[u8]) -> Fit<[WireValue<'_>; N]> {
    let (mut input, mut values) = (BodyInput(body), [WireValue::Absent; N]);
    while !input.0.is_empty() {
        let (number, value) = next_field(&mut input)?;
        values.get_mut(number as usize - 1).into_iter().for_each(|slot| *slot = value);
    }
    Ok(values)
}

fn wrong_type<T>() -> Fit<T> {
    misfit("a field has another type than the schema says")
}

impl<'a> WireValue<'a> {
    #[inline]
    pub fn varint(self) -> Fit<u64> {
        match self {
            Self::Varint(number) => Ok(number),
            Self::Absent => Ok(0),
            _ => wrong_type(),
        }
    }

    #[inline]
    pub fn fixed64(self) -> Fit<u64> {
        match self {
            Self::Fixed64(number) => Ok(number),
            Self::Absent => Ok(0),
            _ => wrong_type(),
        }
    }

    #[inline]
    pub fn fixed32(self) -> Fit<u32> {
        match self {
            Self::Fixed32(number) => Ok(number),
            Self::Absent => Ok(0),
            _ => wrong_type(),
        }
    }

    #[inline]
    pub fn bytes(self) -> Fit<&'a [u8]> {
        match self {
            Self::Bytes(bytes) => Ok(bytes),
            Self::Absent => Ok(&[]),
            _ => wrong_type(),
        }
    }
}
