//! Writes edited JSON as an Avro datum. It walks the old datum alongside, and copies each value that is unchanged.

use num_bigint::BigInt;
use uuid::Uuid;

use super::decode::{NANOS_IN_A_DAY, bytes};
use super::types::{AvroSchema, AvroType};
use crate::record::json_tree::{JsonKind, JsonNode};
use crate::runtime::prelude::*;
use crate::schema::input::BodyInput;
use crate::schema::json_in::{self, EncodingJob, OldValue, TimeText, expect_kind, expected};
use crate::schema::json_out::{FieldName, Fit, MOST_DECIMAL_BYTES, Misfit, misfit, utf8};
use crate::schema::output::{parts_of_items, zigzag};

/// An item of an array, or an entry of a map, as the record had it.
struct OldItem<'a> {
    block: usize,
    /// With its length. Empty in an array.
    key: &'a [u8],
    value: OldValue<'a>,
}

struct AvroEncoder<'a> {
    schema: &'a AvroSchema,
    job: &'a EncodingJob<'a>,
    /// Within an item whose source is a guess: the unions in which the old items differ, by their places in the table.
    unsure: &'a HashSet<usize>,
}

impl AvroSchema {
    pub(in crate::schema) fn encode(&self, old: OldValue, new: &JsonNode, job: &EncodingJob) -> Fit<Vec<u8>> {
        AvroEncoder { schema: self, job, unsure: &HashSet::new() }.value(self.root, Some(old), new)
    }
}

impl AvroEncoder<'_> {
    fn value(&self, at: usize, old: Option<OldValue>, new: &JsonNode) -> Fit<Vec<u8>> {
        let kind = &self.schema.types[at];
        let is_nested =
            matches!(kind, AvroType::Union(_) | AvroType::Record(_) | AvroType::Array(_) | AvroType::Map(_));
        if let Some(old) = old.filter(|old| (self.unsure.is_empty() || !is_nested) && old.json.is_same(new)) {
            return Ok(old.bytes.to_vec());
        }
        match kind {
            AvroType::Union(branches) => self.union(branches, self.unsure.contains(&at), old, new),
            AvroType::Record(fields) => self.record(fields, old, new),
            AvroType::Array(items) => self.blocks(JsonKind::Array, *items, old, new),
            AvroType::Map(values) => self.blocks(JsonKind::Object, *values, old, new),
            AvroType::Float | AvroType::Double => self.simple_value(kind, new),
            _ => {
                let bytes = self.simple_value(kind, new)?;
                self.job.check_exact(old.map(|old| old.json), new).map(|()| bytes)
            }
        }
    }

    /// A value stays in its branch if it fits. Otherwise it takes the first that fits, and of those one that reads the
    /// JSON as it stands before one that rounds it or takes it for base64. With `is_unsure`, it must fit only one.
    fn union(&self, branches: &[usize], is_unsure: bool, old: Option<OldValue>, new: &JsonNode) -> Fit<Vec<u8>> {
        let mut input = BodyInput(old.map_or(&[], |old| old.bytes));
        let old_branch = old.map(|_| input.zigzag()).transpose()?;
        let rank = |(branch, at): &(i64, &usize)| match self.schema.types[**at] {
            AvroType::Null => 4,
            _ if old_branch == Some(*branch) => 0,
            AvroType::Float | AvroType::Bytes(_) => 3,
            AvroType::Double => 2,
            _ => 1,
        };
        let mut furthest: Option<Box<Misfit>> = None;
        let mut fitting = None;
        for (branch, at) in (0..).zip(branches).sorted_by_key(rank) {
            self.job.count_attempt()?;
            let old = old.filter(|_| old_branch == Some(branch)).map(|old| OldValue { bytes: input.0, ..old });
            match self.value(*at, old, new) {
                Ok(_) if fitting.is_some() => return self.job.refuse_guess(),
                Ok(value) if is_unsure => fitting = Some([zigzag(branch), value].concat()),
                Ok(value) => return Ok([zigzag(branch), value].concat()),
                Err(why) if self.job.has_refused_guess() => return Err(why),
                Err(why) if furthest.as_ref().is_none_or(|other| why.is_deeper_than(other)) => furthest = Some(why),
                Err(_) => {}
            }
        }
        fitting.map_or_else(|| furthest.map_or_else(|| misfit("a union has no branches"), Err), Ok)
    }

    fn record(&self, fields: &[(FieldName, usize)], old: Option<OldValue>, new: &JsonNode) -> Fit<Vec<u8>> {
        let names: HashSet<_> = fields.iter().map(|(field, _)| field.name.as_bytes()).collect();
        self.job.check_keys(new, |key| names.contains(key))?;
        let (mut input, mut out, members) = (BodyInput(old.map_or(&[], |old| old.bytes)), Vec::new(), new.members());
        let null = JsonNode { raw: b"null", children: Vec::new(), label: &[] };
        for (place, (field, at)) in fields.iter().enumerate() {
            let old = match old.and_then(|old| old.json.children.get(place)) {
                Some(json) => Some(OldValue { bytes: self.schema.take_value(*at, &mut input)?, json }),
                None => None,
            };
            let value = match members.get(field.name.as_bytes()) {
                Some(new) => self.value(*at, old, new),
                None => self.value(*at, old, &null).or_else(|_| misfit("a required field is missing")),
            };
            out.extend(value.map_err(|misfit| misfit.within(&field.name))?);
        }
        Ok(out)
    }

    /// An array or a map, in the blocks that it had.
    fn blocks(&self, kind: JsonKind, at: usize, old: Option<OldValue>, new: &JsonNode) -> Fit<Vec<u8>> {
        expect_kind(new, kind)?;
        let (is_map, old_json) = (kind == JsonKind::Object, old.map_or(&[][..], |old| &old.json.children));
        let (old_items, has_size) = old.map(|old| self.old_items(is_map, at, old)).transpose()?.unwrap_or_default();
        let sources = self.job.sources(old_json, new);
        let were = sources.iter().map(|source| old_items.get(source.place?)).collect_vec();
        let mut used = HashSet::new();
        if sources.iter().any(|source| !source.is_certain) {
            old_items.iter().try_for_each(|item| self.note_branches(at, item.value, &mut used))?;
        }
        let unsure = used.into_iter().map(|(union, _)| union).duplicates().chain(self.unsure.iter().copied()).collect();
        let guessing = AvroEncoder { unsure: &unsure, ..*self };
        let mut blocks = vec![(0, Vec::new()); has_size.len().max(1)];
        let places = parts_of_items(were.iter().map(|was| was.map(|it| it.block)));
        for (((item, was), block), source) in new.children.iter().zip(&were).zip(places).zip(sources) {
            let (count, bytes) = &mut blocks[block];
            match was {
                Some(was) => bytes.extend(was.key),
                None if is_map => bytes.extend(sized(None, utf8(&item.key())?.as_bytes())?),
                None => {}
            }
            let within = |misfit: Box<Misfit>| if is_map { misfit.within(self.job.shown(&item.key())) } else { misfit };
            let encoder = if source.is_certain { self } else { &guessing };
            bytes.extend(encoder.value(at, was.map(|was| was.value), item).map_err(within)?);
            *count += 1;
        }
        let written =
            blocks.into_iter().enumerate().filter(|(_, (count, _))| *count > 0).flat_map(|(block, (count, bytes))| {
                let head = match has_size.get(block) {
                    Some(true) => [zigzag(-count), zigzag(bytes.len() as i64)].concat(),
                    _ => zigzag(count),
                };
                [head, bytes].concat()
            });
        Ok(written.chain([0]).collect())
    }

    /// Adds each union within a value, with the branch that it takes there.
    fn note_branches(&self, at: usize, old: OldValue, used: &mut HashSet<(usize, i64)>) -> Fit {
        let mut input = BodyInput(old.bytes);
        match &self.schema.types[at] {
            AvroType::Union(branches) => {
                let branch = input.zigzag()?;
                used.insert((at, branch));
                self.note_branches(branches[branch as usize], OldValue { bytes: input.0, ..old }, used)
            }
            AvroType::Record(fields) => fields.iter().zip(&old.json.children).try_for_each(|((_, at), json)| {
                self.note_branches(*at, OldValue { bytes: self.schema.take_value(*at, &mut input)?, json }, used)
            }),
            kind @ (AvroType::Array(inner) | AvroType::Map(inner)) => {
                let (items, _) = self.old_items(matches!(kind, AvroType::Map(_)), *inner, old)?;
                items.iter().try_for_each(|item| self.note_branches(*inner, item.value, used))
            }
            _ => Ok(()),
        }
    }

    /// Also says of each block whether it gives its size.
    fn old_items<'a>(&self, is_map: bool, at: usize, old: OldValue<'a>) -> Fit<(Vec<OldItem<'a>>, Vec<bool>)> {
        let (mut input, mut items, mut has_size) = (BodyInput(old.bytes), Vec::new(), Vec::new());
        loop {
            let count = input.zigzag()?;
            match count {
                0 => return Ok((items, has_size)),
                ..0 => _ = input.zigzag()?,
                _ => {}
            }
            for json in old.json.children[items.len()..].iter().take(count.unsigned_abs() as usize) {
                let start = input;
                is_map.then(|| bytes(None, &mut input)).transpose()?;
                let key = input.taken_since(start);
                let value = OldValue { bytes: self.schema.take_value(at, &mut input)?, json };
                items.push(OldItem { block: has_size.len(), key, value });
            }
            has_size.push(count < 0);
        }
    }

    fn simple_value(&self, kind: &AvroType, new: &JsonNode) -> Fit<Vec<u8>> {
        let is_number = new.kind() == JsonKind::Number;
        Ok(match *kind {
            AvroType::Boolean => vec![json_in::boolean(new)?.into()],
            AvroType::Int => zigzag(json_in::integer::<i32>(new)?.into()),
            AvroType::Long => zigzag(json_in::integer(new)?),
            AvroType::Float => json_in::float::<f32>(new)?.to_le_bytes().into(),
            AvroType::Double => json_in::float::<f64>(new)?.to_le_bytes().into(),
            AvroType::String => sized(None, json_in::string(new)?.as_bytes())?,
            AvroType::Bytes(size) => sized(size, &json_in::binary(new)?)?,
            AvroType::Enum(ref symbols) => {
                let name = json_in::string(new).ok();
                match symbols.iter().position(|symbol| Some(symbol) == name.as_ref()) {
                    Some(index) => zigzag(index as i64),
                    None => return json_in::expected_one_of(symbols),
                }
            }
            AvroType::Decimal { size, scale, precision } => decimal(new, size, scale, precision)?,
            AvroType::BigDecimal => {
                let (digits, scale) = json_in::decimal(new)?.into_bigint_and_exponent();
                sized(None, &[sized(None, &digits.to_signed_bytes_be())?, zigzag(scale)].concat())?
            }
            AvroType::Uuid(size) => match Uuid::try_parse_ascii(&new.contents().unwrap_or_default()) {
                Ok(uuid) => sized(size, uuid.as_bytes())?,
                Err(_) => return expected("a UUID"),
            },
            // A time is also taken as the number that is stored, which is how one that is out of range is shown.
            AvroType::Date | AvroType::TimeOfDay(1_000_000) if is_number => self.simple_value(&AvroType::Int, new)?,
            AvroType::TimeOfDay(_) | AvroType::Timestamp(_) | AvroType::LocalTimestamp(_) if is_number => {
                self.simple_value(&AvroType::Long, new)?
            }
            AvroType::Date => time(TimeText::Date, NANOS_IN_A_DAY, new)?,
            AvroType::TimeOfDay(unit) => time(TimeText::TimeOfDay, unit, new)?,
            AvroType::Timestamp(unit) => time(TimeText::Instant, unit, new)?,
            AvroType::LocalTimestamp(unit) => time(TimeText::Local, unit, new)?,
            AvroType::Duration => {
                let (names, members) = (["months", "days", "milliseconds"], new.members());
                self.job.check_keys(new, |key| names.iter().any(|name| name.as_bytes() == key))?;
                let part = |name: &str| {
                    let number = members
                        .get(name.as_bytes())
                        .map_or_else(|| misfit("a required field is missing"), |it| json_in::integer(it));
                    number.map(u32::to_le_bytes).map_err(|misfit| misfit.within(name))
                };
                names.into_iter().map(part).collect::<Fit<Vec<_>>>()?.concat()
            }
            _ => expect_kind(new, JsonKind::Null).map(|()| Vec::new())?,
        })
    }
}

/// Just so many bytes, or else any number after their length.
fn sized(size: Option<usize>, bytes: &[u8]) -> Fit<Vec<u8>> {
    match size {
        None => Ok([&zigzag(bytes.len() as i64), bytes].concat()),
        Some(size) if size == bytes.len() => Ok(bytes.to_vec()),
        Some(size) => expected(plural(size as u64, "byte")),
    }
}

fn decimal(new: &JsonNode, size: Option<usize>, scale: i64, precision: usize) -> Fit<Vec<u8>> {
    let digits = json_in::unscaled(&json_in::decimal(new)?, scale);
    let Some(digits) = digits.filter(|digits| digits.magnitude().to_string().len() <= precision) else {
        return expected(format_args!("a decimal of at most {precision} digits, with at most {scale} after the point"));
    };
    let (bytes, sign) = (digits.to_signed_bytes_be(), if digits < BigInt::ZERO { 0xff } else { 0 });
    let padding = size.unwrap_or(0).min(MOST_DECIMAL_BYTES).saturating_sub(bytes.len());
    sized(size, &[vec![sign; padding], bytes].concat())
}

fn time(text: TimeText, nanos_in_unit: i64, new: &JsonNode) -> Fit<Vec<u8>> {
    let (nanos, unit) = (text.nanoseconds(new)?, i128::from(nanos_in_unit));
    match i64::try_from(nanos / unit) {
        Ok(units) if nanos % unit == 0 => Ok(zigzag(units)),
        Ok(_) => misfit("a time is more precise than its type"),
        Err(_) => misfit("a time is out of its type's range"),
    }
}
