//! Reads the parts that Avro and Protobuf bodies are made of. Nothing is allocated for a declared length.

use super::json_out::{Fit, misfit};

/// The bytes that are left.
#[derive(Clone, Copy)]
pub struct BodyInput<'a>(pub &'a [u8]);

impl<'a> BodyInput<'a> {
    #[inline]
    pub fn take(&mut self, length: u64) -> Fit<&'a [u8]> {
        match usize::try_from(length).ok().and_then(|length| self.0.split_off(..length)) {
            Some(taken) => Ok(taken),
            None => misfit(format_args!("a value of {length} bytes is declared where {} are left", self.0.len())),
        }
    }

    /// What has been read since it was `start`.
    pub fn taken_since(self, start: Self) -> &'a [u8] {
        &start.0[..start.0.len() - self.0.len()]
    }

    #[inline]
    pub fn array<const N: usize>(&mut self) -> Fit<[u8; N]> {
        let Some((taken, rest)) = self.0.split_first_chunk() else { return misfit("it ends too soon") };
        self.0 = rest;
        Ok(*taken)
    }

    #[inline]
    pub fn varint(&mut self) -> Fit<u64> {
        let mut number = 0;
        for shift in (0..64).step_by(7) {
            let [byte] = self.array()?;
            number |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 && (shift < 63 || byte < 2) {
                return Ok(number);
            }
        }
        misfit("a number has more than 64 bits")
    }

    #[inline]
    pub fn zigzag(&mut self) -> Fit<i64> {
        self.varint().map(unzigzag)
    }
}

pub fn unzigzag(number: u64) -> i64 {
    (number >> 1).cast_signed() ^ -(number & 1).cast_signed()
}
