//! Reads one Protobuf message as JSON.

use prost_reflect::Kind;

use super::types::{MessageField, MessageType, Presence, ProtoKind, ProtobufSchema};
use super::well_known::{self, WellKnown};
use super::wire::{WireValue, first_fields, next_field};
use crate::schema::input::{BodyInput, unzigzag};
use crate::schema::json_out::{Fit, JsonForm, JsonOut, misfit, utf8};

/// One value that a message holds.
#[derive(Clone, Copy)]
struct FoundField<'a> {
    /// Its field's place in the message's type. For a field that the type lacks, the count of fields plus its number.
    place: usize,
    /// How many values came before it.
    order: usize,
    value: WireValue<'a>,
}

impl ProtobufSchema {
    /// `message` is a place that `messages_at` or `message_named` gave.
    pub fn decode(&self, message: usize, body: &[u8], form: JsonForm) -> Fit<Vec<u8>> {
        let mut out = JsonOut::new(body, form);
        self.message(&self.messages[message], body, &mut out).map(|()| out.finish())
    }

    fn message(&self, kind: &MessageType, body: &[u8], out: &mut JsonOut) -> Fit {
        match kind.is_well_known.then(|| well_known::write(&kind.name, body, out)).transpose()? {
            Some(WellKnown::Written) => Ok(()),
            Some(WellKnown::Wrapper) => out.nested(|out| self.wrapped(kind, body, out)),
            Some(WellKnown::Any) => out.object(|out| self.any(body, out)),
            Some(WellKnown::Ordinary) | None => out.object(|out| self.members(kind, body, out)),
        }
    }

    fn members(&self, kind: &MessageType, body: &[u8], out: &mut JsonOut) -> Fit {
        let found = split(kind, body, out)?;
        let mut rest = &found[..];
        for (place, field) in kind.fields.iter().enumerate() {
            let values;
            (values, rest) = rest.split_at(rest.iter().take_while(|it| it.place == place).count());
            match field.presence {
                Presence::Optional | Presence::OneOf(_) if values.is_empty() => {}
                _ => out.field(&field.name, |out| self.field(field, values, out))?,
            }
        }
        rest.chunk_by(|a, b| a.place == b.place).try_for_each(|values| {
            out.next_key(&format!("#{}", values[0].place - kind.fields.len()));
            out.array(|out| values.iter().try_for_each(|found| unknown(found.value, out)))
        })
    }

    /// A message that stands for the one value that it holds.
    fn wrapped(&self, kind: &MessageType, body: &[u8], out: &mut JsonOut) -> Fit {
        let mut found = split(kind, body, out)?;
        found.retain(|it| it.place < kind.fields.len());
        let place = found.first().map_or(0, |it| it.place);
        match kind.fields.get(place) {
            // The first field of `Value` is its null.
            Some(field) if place > 0 || kind.fields.len() == 1 => self.field(field, &found, out),
            _ => {
                out.null();
                Ok(())
            }
        }
    }

    fn any(&self, body: &[u8], out: &mut JsonOut) -> Fit {
        let [url, value] = first_fields(body)?;
        let (url, value) = (utf8(url.bytes()?)?, value.bytes()?);
        out.next_key("@type");
        out.scalar(url);
        let kind = self.message_of_url(url);
        if let Some(kind) = kind.filter(|kind| !kind.is_well_known) {
            return self.members(kind, value, out);
        }
        out.next_key("value");
        let Some(kind) = kind else {
            out.binary(value);
            return Ok(());
        };
        self.message(kind, value, out)
    }

    fn field(&self, field: &MessageField, values: &[FoundField], out: &mut JsonOut) -> Fit {
        match (field.presence, &field.kind, values) {
            (Presence::Required, _, []) => misfit("a required field is missing"),
            (Presence::Map, ProtoKind::Message(entry), _) => out.object(|out| {
                values.iter().try_for_each(|found| self.map_entry(&self.messages[*entry], found.value.bytes()?, out))
            }),
            (Presence::Repeated, kind, _) => {
                out.array(|out| values.iter().try_for_each(|found| self.items(kind, found.value, out)))
            }
            // A message that comes in several parts is their merger, which is what their bytes say when joined.
            (_, kind @ ProtoKind::Message(_), [_, _, ..]) => {
                let parts = values.iter().map(|found| found.value.bytes()).collect::<Fit<Vec<_>>>()?;
                self.value(kind, WireValue::Bytes(&parts.concat()), out)
            }
            (_, kind, _) => self.value(kind, values.last().map_or(WireValue::Absent, |found| found.value), out),
        }
    }

    /// One item of a repeated field, or several numbers that are packed together.
    fn items(&self, kind: &ProtoKind, value: WireValue, out: &mut JsonOut) -> Fit {
        let (true, WireValue::Bytes(packed)) = (kind.is_number(), value) else {
            out.next_item();
            return self.value(kind, value, out);
        };
        let mut input = BodyInput(packed);
        while !input.0.is_empty() {
            let item = next_packed(kind, &mut input)?;
            out.next_item();
            self.value(kind, item, out)?;
        }
        Ok(())
    }

    fn map_entry(&self, entry: &MessageType, body: &[u8], out: &mut JsonOut) -> Fit {
        let ([key, value], [MessageField { kind: ProtoKind::Scalar(key_kind), .. }, value_field]) =
            (first_fields(body)?, &entry.fields[..])
        else {
            return misfit("a map's entry is not a key and a value");
        };
        if matches!(key_kind, Kind::String) {
            out.next_key(utf8(key.bytes()?)?);
        } else {
            let mut digits = JsonOut::new(&[], JsonForm::Whole);
            scalar(key_kind, key, &mut digits)?;
            out.next_key(utf8(&digits.finish())?);
        }
        self.value(&value_field.kind, value, out)
    }

    fn value(&self, kind: &ProtoKind, value: WireValue, out: &mut JsonOut) -> Fit {
        out.count()?;
        match kind {
            ProtoKind::Scalar(kind) => scalar(kind, value, out),
            ProtoKind::Message(place) => self.message(&self.messages[*place], value.bytes()?, out),
            ProtoKind::Enum(names) => value.varint().map(|number| match names.get(&(number as i32)) {
                Some(name) => out.scalar(name),
                None => out.scalar(number as i32),
            }),
        }
    }
}

#[inline]
pub(super) fn next_packed(kind: &ProtoKind, input: &mut BodyInput) -> Fit<WireValue<'static>> {
    Ok(match kind {
        ProtoKind::Scalar(Kind::Double | Kind::Fixed64 | Kind::Sfixed64) => {
            WireValue::Fixed64(u64::from_le_bytes(input.array()?))
        }
        ProtoKind::Scalar(Kind::Float | Kind::Fixed32 | Kind::Sfixed32) => {
            WireValue::Fixed32(u32::from_le_bytes(input.array()?))
        }
        _ => WireValue::Varint(input.varint()?),
    })
}

/// A message's values in the order of its fields, without those of a `oneof` that a later one replaces.
fn split<'a>(kind: &MessageType, body: &'a [u8], out: &mut JsonOut) -> Fit<Vec<FoundField<'a>>> {
    let (mut input, mut found) = (BodyInput(body), Vec::with_capacity(body.len().min(32)));
    // Each `oneof` that was met: its number, the place of its latest field, and since which value that has been so.
    let mut choices: Vec<(u32, usize, usize)> = Vec::new();
    let oneof_at = |place: usize| match kind.fields.get(place)?.presence {
        Presence::OneOf(oneof) => Some(oneof),
        _ => None,
    };
    while !input.0.is_empty() {
        out.count()?;
        let (number, value) = next_field(&mut input)?;
        let known = kind.by_number.binary_search_by_key(&number, |(number, _)| *number);
        let (place, order) =
            (known.map_or(kind.fields.len() + number as usize, |at| kind.by_number[at].1), found.len());
        if let Some(oneof) = oneof_at(place) {
            match choices.iter_mut().find(|choice| choice.0 == oneof) {
                Some(choice) if choice.1 != place => *choice = (oneof, place, order),
                Some(_) => {}
                None => choices.push((oneof, place, order)),
            }
        }
        found.push(FoundField { place, order, value });
    }
    if !choices.is_empty() {
        found.retain(|it| {
            !choices.iter().any(|&(oneof, _, since)| it.order < since && oneof_at(it.place) == Some(oneof))
        });
    }
    found.sort_by_key(|it| it.place);
    Ok(found)
}

fn scalar(kind: &Kind, value: WireValue, out: &mut JsonOut) -> Fit {
    match kind {
        Kind::String => out.string(value.bytes()?)?,
        Kind::Bool => out.scalar(value.varint()? != 0),
        Kind::Int32 => out.scalar(value.varint()? as i32),
        Kind::Int64 => out.scalar(value.varint()?.cast_signed()),
        Kind::Uint32 => out.scalar(value.varint()? as u32),
        Kind::Uint64 => out.scalar(value.varint()?),
        Kind::Sint32 => out.scalar(unzigzag(value.varint()? & 0xffff_ffff)),
        Kind::Sint64 => out.scalar(unzigzag(value.varint()?)),
        Kind::Fixed32 => out.scalar(value.fixed32()?),
        Kind::Fixed64 => out.scalar(value.fixed64()?),
        Kind::Sfixed32 => out.scalar(value.fixed32()?.cast_signed()),
        Kind::Sfixed64 => out.scalar(value.fixed64()?.cast_signed()),
        Kind::Float => out.float(f32::from_bits(value.fixed32()?)),
        Kind::Double => out.float(f64::from_bits(value.fixed64()?)),
        Kind::Bytes | Kind::Message(_) | Kind::Enum(_) => out.binary(value.bytes()?),
    }
    Ok(())
}

/// A value of a field that the schema lacks.
fn unknown(value: WireValue, out: &mut JsonOut) -> Fit {
    out.next_item();
    match value {
        WireValue::Varint(number) | WireValue::Fixed64(number) => out.scalar(number),
        WireValue::Fixed32(number) => out.scalar(number),
        _ => out.binary(value.bytes()?),
    }
    Ok(())
}
