//! A Protobuf message whose fields are replaced one by one. Every other field keeps its bytes and its place.

use super::wire::{WireValue, next_field};
use crate::schema::input::BodyInput;
use crate::schema::json_out::Fit;
use crate::schema::output::varint;

/// A value without its tag.
pub enum NewWireValue {
    Varint(Vec<u8>),
    Fixed64([u8; 8]),
    Fixed32([u8; 4]),
    Bytes(Vec<u8>),
    Group(Vec<u8>),
}

impl NewWireValue {
    pub fn number(number: i64) -> Self {
        Self::Varint(varint(number.cast_unsigned()))
    }

    /// As it is packed with others.
    pub fn bare(&self) -> &[u8] {
        match self {
            Self::Varint(bytes) | Self::Bytes(bytes) | Self::Group(bytes) => bytes,
            Self::Fixed64(bytes) => bytes,
            Self::Fixed32(bytes) => bytes,
        }
    }

    pub fn tagged(&self, number: u32) -> Vec<u8> {
        let tag = |wire_type: u64| varint(u64::from(number) << 3 | wire_type);
        match self {
            Self::Varint(bytes) => [&tag(0)[..], bytes].concat(),
            Self::Fixed64(bytes) => [&tag(1)[..], bytes].concat(),
            Self::Bytes(bytes) => [&tag(2)[..], &varint(bytes.len() as u64), bytes].concat(),
            Self::Group(bytes) => [&tag(3)[..], bytes, &tag(4)].concat(),
            Self::Fixed32(bytes) => [&tag(5)[..], bytes].concat(),
        }
    }

    fn is_default(&self) -> bool {
        if let Self::Bytes(bytes) = self { bytes.is_empty() } else { self.bare().iter().all(|byte| *byte == 0) }
    }
}

/// One occurrence of a field in the old message.
#[derive(Clone, Copy)]
pub struct FieldOccurrence<'a> {
    pub number: u32,
    /// With its tag.
    pub raw: &'a [u8],
    pub value: WireValue<'a>,
}

pub struct PatchedMessage<'a> {
    pub old: Vec<FieldOccurrence<'a>>,
    /// Each field's number and its bytes, tag and all.
    new: Vec<(u32, Vec<u8>)>,
}

impl<'a> PatchedMessage<'a> {
    pub fn of(body: &'a [u8]) -> Fit<Self> {
        let (mut input, mut old) = (BodyInput(body), Vec::new());
        while !input.0.is_empty() {
            let start = input;
            let (number, value) = next_field(&mut input)?;
            old.push(FieldOccurrence { number, raw: input.taken_since(start), value });
        }
        Ok(Self { new: old.iter().map(|it| (it.number, it.raw.to_vec())).collect(), old })
    }

    pub fn occurrences(&self, number: u32) -> Vec<FieldOccurrence<'a>> {
        self.old.iter().filter(|it| it.number == number).copied().collect()
    }

    /// Each part takes the place of one occurrence, and those that are left over go. A field that the message lacks has
    /// one part, which goes before the first field of a higher number.
    pub fn replace(&mut self, number: u32, parts: impl IntoIterator<Item = Vec<u8>>) {
        let mut parts = parts.into_iter();
        self.new.iter_mut().filter(|it| it.0 == number).for_each(|it| it.1 = parts.next().unwrap_or_default());
        if let Some(part) = parts.next() {
            self.new.insert(self.new.iter().take_while(|it| it.0 < number).count(), (number, part));
        }
    }

    /// For a field whose default is not written.
    pub fn set_unless_default(&mut self, number: u32, value: &NewWireValue) {
        self.replace(number, (!value.is_default()).then(|| value.tagged(number)));
    }

    pub fn finish(self) -> Vec<u8> {
        self.new.into_iter().flat_map(|(_, bytes)| bytes).collect()
    }
}
