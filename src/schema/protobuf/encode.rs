//! Writes edited JSON as a Protobuf message. It starts from the old message, and replaces only the fields that differ.

use prost_reflect::Kind;

use super::decode::next_packed;
use super::encode_well_known::patch_well_known;
use super::patched::{NewWireValue, PatchedMessage};
use super::types::{MessageField, MessageType, Presence, ProtoKind, ProtobufSchema};
use super::well_known::is_wrapper;
use super::wire::{WireValue, first_fields};
use crate::record::json_tree::{JsonKind, JsonNode};
use crate::runtime::prelude::*;
use crate::schema::input::BodyInput;
use crate::schema::json_in::{self, EncodingJob, OldValue, expect_kind, expected};
use crate::schema::json_out::{Fit, misfit, utf8};
use crate::schema::output::{parts_of_items, varint, zigzag};

const ANY_VALUE: &str = "google.protobuf.Value";
/// What each of its fields holds, in their order.
const KINDS_OF_ANY_VALUE: [JsonKind; 6] =
    [JsonKind::Null, JsonKind::Number, JsonKind::String, JsonKind::Boolean, JsonKind::Object, JsonKind::Array];

/// An item of a repeated field, or an entry of a map, as the record had it.
struct OldListItem<'a> {
    /// Which occurrence of the field it is in.
    part: usize,
    /// With its tag, unless it is packed.
    raw: &'a [u8],
    /// A message's own bytes.
    inside: &'a [u8],
}

struct ProtobufEncoder<'a> {
    schema: &'a ProtobufSchema,
    job: &'a EncodingJob<'a>,
}

impl ProtobufSchema {
    pub(in crate::schema) fn encode(
        &self,
        message: usize,
        old: OldValue,
        new: &JsonNode,
        job: &EncodingJob,
    ) -> Fit<Vec<u8>> {
        ProtobufEncoder { schema: self, job }.message(&self.messages[message], Some(old), new)
    }
}

impl ProtobufEncoder<'_> {
    fn message(&self, kind: &MessageType, old: Option<OldValue>, new: &JsonNode) -> Fit<Vec<u8>> {
        // Fields that are given one by one owe nothing to a message that was shown as one value.
        let old = old.filter(|old| old.json.kind() == JsonKind::Object || new.kind() != JsonKind::Object);
        if kind.name == "confluent.type.Decimal" && !old.is_some_and(|old| old.json.is_same(new)) {
            self.job.check_exact(old.map(|old| old.json), new)?;
        }
        let (mut message, old) = (PatchedMessage::of(old.map_or(&[], |old| old.bytes))?, old.map(|old| old.json));
        match (kind.name.as_str(), &kind.fields[..]) {
            _ if old.is_some_and(|old| old.is_same(new)) || patch_well_known(&kind.name, &mut message, new)? => {}
            ("google.protobuf.Any", _) => self.any(&mut message, old, new)?,
            (ANY_VALUE, fields) => {
                for (field, holds) in fields.iter().zip(KINDS_OF_ANY_VALUE) {
                    match holds {
                        _ if holds != new.kind() => message.replace(field.number, []),
                        JsonKind::Null => message.replace(field.number, [NewWireValue::number(0).tagged(field.number)]),
                        _ => self.field(&mut message, kind, field, old.filter(|old| old.kind() == holds), new)?,
                    }
                }
            }
            (name, [field]) if is_wrapper(name) => self.field(&mut message, kind, field, old, new)?,
            _ => self.members(&mut message, kind, old, new, None)?,
        }
        Ok(message.finish())
    }

    /// `extra` is a key that is no field and may be there all the same.
    fn members(
        &self,
        message: &mut PatchedMessage,
        kind: &MessageType,
        old: Option<&JsonNode>,
        new: &JsonNode,
        extra: Option<&[u8]>,
    ) -> Fit {
        let (before, after) = (old.map(JsonNode::members).unwrap_or_default(), new.members());
        let names: HashSet<_> = kind.fields.iter().map(|field| field.name.name.as_bytes()).chain(extra).collect();
        self.job.check_keys(new, |key| names.contains(key) || before.contains_key(key))?;
        let value_of = |field: &MessageField| {
            let value = after.get(field.name.name.as_bytes()).copied();
            value.filter(|value| value.kind() != JsonKind::Null || self.takes_null(field))
        };
        for field in &kind.fields {
            let outcome = match (before.get(field.name.name.as_bytes()).copied(), value_of(field)) {
                (_, None) if field.presence == Presence::Required => misfit("a required field is missing"),
                (None, None) => Ok(()),
                (Some(old), Some(new)) if old.is_same(new) => Ok(()),
                (_, Some(_)) if rivals(kind, field).any(|rival| value_of(rival).is_some()) => {
                    misfit("another field of its oneof is set too")
                }
                (old, new) => {
                    // A value of the oneof that this one hid must not come to light.
                    let unset = rivals(kind, field).chain([field]).filter(|it| value_of(it).is_none());
                    unset.for_each(|it| message.replace(it.number, []));
                    new.map_or(Ok(()), |new| self.field(message, kind, field, old, new))
                }
            };
            outcome.map_err(|misfit| misfit.within(&field.name.name))?;
        }
        for (key, old) in &before {
            let Some(number) = key.strip_prefix(b"#").and_then(|digits| utf8(digits).ok()?.parse().ok()) else {
                continue;
            };
            match after.get(&**key) {
                None => message.replace(number, []),
                Some(new) if new.is_same(old) => {}
                Some(_) => {
                    let refused = misfit("a field that the schema lacks can be deleted, but not changed");
                    return refused.map_err(|misfit| misfit.within(&format!("#{number}")));
                }
            }
        }
        Ok(())
    }

    /// To any other field, null means that it is not set.
    fn takes_null(&self, field: &MessageField) -> bool {
        let is_any_value = matches!(field.kind, ProtoKind::Message(at) if self.schema.messages[at].name == ANY_VALUE);
        is_any_value && field.presence != Presence::Repeated
    }

    fn any(&self, message: &mut PatchedMessage, old: Option<&JsonNode>, new: &JsonNode) -> Fit {
        expect_kind(new, JsonKind::Object)?;
        let (before, after) = (old.map(JsonNode::members).unwrap_or_default(), new.members());
        let required = |key: &str| match after.get(key.as_bytes()) {
            Some(value) => Ok(*value),
            None => misfit("a required field is missing").map_err(|misfit| misfit.within(key)),
        };
        let url = json_in::string(required("@type")?)?;
        let old =
            old.filter(|_| before.get(&b"@type"[..]).and_then(|it| it.contents()).as_deref() == Some(url.as_bytes()));
        let old_bytes =
            message.occurrences(2).last().filter(|_| old.is_some()).map_or(Ok(&[][..]), |it| it.value.bytes())?;
        let value = match self.schema.message_of_url(&url) {
            Some(kind) if !kind.is_well_known => {
                let mut inner = PatchedMessage::of(old_bytes)?;
                self.members(&mut inner, kind, old, new, Some(b"@type")).map(|()| inner.finish())?
            }
            kind => {
                self.job.check_keys(new, |key| matches!(key, b"@type" | b"value"))?;
                let old = old.and(before.get(&b"value"[..])).map(|json| OldValue { bytes: old_bytes, json });
                let value = required("value")?;
                kind.map_or_else(|| json_in::binary(value), |kind| self.message(kind, old, value))?
            }
        };
        if old.is_none() {
            message.set_unless_default(1, &NewWireValue::Bytes(url.into()));
        }
        message.set_unless_default(2, &NewWireValue::Bytes(value));
        Ok(())
    }

    fn field(
        &self,
        message: &mut PatchedMessage,
        owner: &MessageType,
        field: &MessageField,
        old: Option<&JsonNode>,
        new: &JsonNode,
    ) -> Fit {
        if matches!(field.presence, Presence::Repeated | Presence::Map) {
            return self.list(message, field, old.map_or(&[], |old| &old.children), new);
        }
        // A message may come in several parts, of which those before another field of its oneof do not count.
        let since_rival = message.old.rsplit(|it| rivals(owner, field).any(|rival| rival.number == it.number)).next();
        let parts = since_rival.into_iter().flatten().filter(|it| it.number == field.number);
        let bytes = parts.filter_map(|it| it.value.bytes().ok()).collect_vec().concat();
        let value = self.value(field, old.map(|json| OldValue { bytes: &bytes, json }), new)?;
        if field.presence == Presence::Implicit && !matches!(field.kind, ProtoKind::Message(_)) {
            message.set_unless_default(field.number, &value);
        } else {
            message.replace(field.number, [value.tagged(field.number)]);
        }
        Ok(())
    }

    /// A repeated field or a map. Each item stays in the occurrence that it was in, packed or not as that was.
    fn list(&self, message: &mut PatchedMessage, field: &MessageField, old: &[JsonNode], new: &JsonNode) -> Fit {
        let is_map = field.presence == Presence::Map;
        expect_kind(new, if is_map { JsonKind::Object } else { JsonKind::Array })?;
        let (old_items, is_packed) = old_list(message, field)?;
        let sources = self.job.sources(old, new);
        let were = sources.iter().map(|it| old_items.get(it.place?).zip(old.get(it.place?))).collect_vec();
        let mut parts = vec![Vec::new(); is_packed.len()];
        let places = parts_of_items(were.iter().map(|was| was.map(|(it, _)| it.part)));
        for (((item, was), part), source) in new.children.iter().zip(&were).zip(places).zip(sources) {
            if let Some((was, _)) =
                was.filter(|(was, json)| is_packed[was.part] == is_packed[part] && json.is_same(item))
            {
                parts[part].extend(was.raw);
                continue;
            }
            // An object shows the fields that the schema lacks. Any other message could bring along another item's.
            let was = was.filter(|_| source.is_certain || item.kind() == JsonKind::Object);
            let old = was.map(|(was, json)| OldValue { bytes: was.inside, json });
            let value = match field.kind {
                ProtoKind::Message(entry) if is_map => {
                    let entry = self.map_entry(&self.schema.messages[entry], old, item);
                    NewWireValue::Bytes(entry.map_err(|misfit| misfit.within(self.job.shown(&item.key())))?)
                }
                _ => self.value(field, old, item)?,
            };
            parts[part].extend(if is_packed[part] { value.bare().to_vec() } else { value.tagged(field.number) });
        }
        let written = parts.into_iter().zip(is_packed).map(|(bytes, is_packed)| {
            if is_packed && !bytes.is_empty() { NewWireValue::Bytes(bytes).tagged(field.number) } else { bytes }
        });
        message.replace(field.number, written);
        Ok(())
    }

    fn map_entry(&self, kind: &MessageType, old: Option<OldValue>, new: &JsonNode) -> Fit<Vec<u8>> {
        let [key_field, value_field] = &kind.fields[..] else {
            return misfit("a map's entry is not a key and a value");
        };
        let mut entry = PatchedMessage::of(old.map_or(&[], |old| old.bytes))?;
        if old.is_none() {
            let (key, is_text) = (new.key(), matches!(key_field.kind, ProtoKind::Scalar(Kind::String)));
            let key = JsonNode::parse(if is_text { new.raw_key() } else { &key })
                .or_else(|_| expected("a key of the map's type"))?;
            entry.replace(key_field.number, [self.value(key_field, None, &key)?.tagged(key_field.number)]);
        }
        let [_, old_value] = first_fields(old.map_or(&[], |old| old.bytes))?;
        let old = old.map(|old| OldValue { bytes: old_value.bytes().unwrap_or_default(), ..old });
        entry.replace(value_field.number, [self.value(value_field, old, new)?.tagged(value_field.number)]);
        Ok(entry.finish())
    }

    /// One value of a field's type.
    fn value(&self, field: &MessageField, old: Option<OldValue>, new: &JsonNode) -> Fit<NewWireValue> {
        match &field.kind {
            ProtoKind::Scalar(kind @ (Kind::Float | Kind::Double)) => scalar(kind, new),
            ProtoKind::Scalar(kind) => {
                let value = scalar(kind, new)?;
                self.job.check_exact(old.map(|old| old.json), new).map(|()| value)
            }
            ProtoKind::Message(at) => {
                let bytes = self.message(&self.schema.messages[*at], old, new)?;
                Ok(if field.is_group { NewWireValue::Group(bytes) } else { NewWireValue::Bytes(bytes) })
            }
            ProtoKind::Enum(_) if new.kind() == JsonKind::Number => scalar(&Kind::Int32, new),
            ProtoKind::Enum(names) => {
                let name = json_in::string(new).ok();
                match names.iter().find(|(_, known)| Some(*known) == name.as_ref()) {
                    Some((number, _)) => Ok(NewWireValue::number((*number).into())),
                    None => json_in::expected_one_of(names.values()),
                }
            }
        }
    }
}

/// The other fields of a field's oneof.
fn rivals<'a>(owner: &'a MessageType, field: &'a MessageField) -> impl Iterator<Item = &'a MessageField> {
    let fields = if matches!(field.presence, Presence::OneOf(_)) { &owner.fields[..] } else { &[] };
    fields.iter().filter(|other| other.presence == field.presence && other.number != field.number)
}

/// Also says of each occurrence whether it is packed. A field that has none gets one, as its schema would have it.
fn old_list<'a>(message: &PatchedMessage<'a>, field: &MessageField) -> Fit<(Vec<OldListItem<'a>>, Vec<bool>)> {
    let (mut items, mut is_packed) = (Vec::new(), Vec::new());
    for (part, found) in message.occurrences(field.number).into_iter().enumerate() {
        let inside = found.value.bytes().unwrap_or_default();
        is_packed.push(field.kind.is_number() && matches!(found.value, WireValue::Bytes(_)));
        let mut input = BodyInput(if is_packed[part] { inside } else { &[] });
        while !input.0.is_empty() {
            let start = input;
            next_packed(&field.kind, &mut input)?;
            items.push(OldListItem { part, raw: input.taken_since(start), inside: &[] });
        }
        items.extend((!is_packed[part]).then_some(OldListItem { part, raw: found.raw, inside }));
    }
    Ok((items, if is_packed.is_empty() { vec![field.is_packed] } else { is_packed }))
}

fn scalar(kind: &Kind, new: &JsonNode) -> Fit<NewWireValue> {
    use json_in::integer;
    Ok(match kind {
        Kind::String => NewWireValue::Bytes(json_in::string(new)?.into()),
        Kind::Bool => NewWireValue::number(json_in::boolean(new)?.into()),
        Kind::Int32 => NewWireValue::number(integer::<i32>(new)?.into()),
        Kind::Int64 => NewWireValue::number(integer(new)?),
        Kind::Uint32 => NewWireValue::number(integer::<u32>(new)?.into()),
        Kind::Uint64 => NewWireValue::Varint(varint(integer(new)?)),
        Kind::Sint32 => NewWireValue::Varint(zigzag(integer::<i32>(new)?.into())),
        Kind::Sint64 => NewWireValue::Varint(zigzag(integer(new)?)),
        Kind::Fixed32 => NewWireValue::Fixed32(integer::<u32>(new)?.to_le_bytes()),
        Kind::Fixed64 => NewWireValue::Fixed64(integer::<u64>(new)?.to_le_bytes()),
        Kind::Sfixed32 => NewWireValue::Fixed32(integer::<i32>(new)?.to_le_bytes()),
        Kind::Sfixed64 => NewWireValue::Fixed64(integer::<i64>(new)?.to_le_bytes()),
        Kind::Float => NewWireValue::Fixed32(json_in::float::<f32>(new)?.to_le_bytes()),
        Kind::Double => NewWireValue::Fixed64(json_in::float::<f64>(new)?.to_le_bytes()),
        Kind::Bytes | Kind::Message(_) | Kind::Enum(_) => NewWireValue::Bytes(json_in::binary(new)?),
    })
}
