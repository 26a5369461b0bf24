//! Writes the parts that Avro and Protobuf bodies are made of.

pub fn varint(mut number: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    while number > 0x7f {
        bytes.push(number as u8 | 0x80);
        number >>= 7;
    }
    bytes.push(number as u8);
    bytes
}

pub fn zigzag(number: i64) -> Vec<u8> {
    varint((number << 1 ^ number >> 63).cast_unsigned())
}

/// Lists and maps are written in parts: Avro's blocks, or a Protobuf field's occurrences. This gives the part for each new
/// item, from the part that it was in, if any. An item stays in its part unless that would put it out of order.
pub fn parts_of_items(were_in: impl IntoIterator<Item = Option<usize>>) -> impl Iterator<Item = usize> {
    were_in.into_iter().scan(0, |part, was_in| {
        *part = was_in.unwrap_or(0).max(*part);
        Some(*part)
    })
}
