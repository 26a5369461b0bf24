//! A list of numbers that lie close together, in as few bytes as that allows.

/// Keeps each number as its distance from the least. Numbers that are all the same take no room.
#[derive(Clone, Debug, Default)]
pub struct PackedNumbers {
    least: i64,
    /// The bytes of each distance.
    width: usize,
    len: usize,
    /// With eight more at the end, so that each distance can be read as a whole word.
    bytes: Vec<u8>,
}

fn width_of(distance: u64) -> usize {
    8 - distance.leading_zeros() as usize / 8
}

impl PackedNumbers {
    pub fn of(numbers: impl Iterator<Item = i64> + Clone) -> Self {
        let (least, most, len) =
            numbers.clone().fold((i64::MAX, i64::MIN, 0), |(least, most, len), n| (least.min(n), most.max(n), len + 1));
        let width = width_of(most.abs_diff(least));
        let mut bytes = Vec::new();
        if width > 0 {
            bytes.resize(len * width + 8, 0);
            for (at, number) in numbers.enumerate() {
                bytes[at * width..][..8].copy_from_slice(&number.abs_diff(least).to_le_bytes());
            }
        }
        Self { least, width, len, bytes }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// `at` must be below the length.
    pub fn get(&self, at: usize) -> i64 {
        debug_assert!(at < self.len);
        let Some(word) = self.bytes[at * self.width..].first_chunk() else { return self.least };
        self.least.wrapping_add_unsigned(u64::from_le_bytes(*word) & u64::MAX >> (64 - 8 * self.width))
    }

    pub fn set(&mut self, at: usize, number: i64) {
        let distance = number.abs_diff(self.least);
        if number < self.least || width_of(distance) > self.width {
            *self = Self::of((0..self.len).map(|other| if other == at { number } else { self.get(other) }));
        } else {
            let bytes = self.bytes[at * self.width..][..self.width].iter_mut();
            bytes.zip(distance.to_le_bytes()).for_each(|(byte, new)| *byte = new);
        }
    }
}

#[test]
fn packed_numbers_read_as_a_plain_list_does() {
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..2000 {
        let (near, shift) = (rng.i64(..), rng.u32(..64));
        let number = |rng: &mut fastrand::Rng| match rng.u8(..40) {
            0 => i64::MIN,
            1 => i64::MAX,
            _ => near.wrapping_add(rng.i64(..) >> shift),
        };
        let mut plain = Vec::from_iter((0..rng.usize(1..6)).map(|_| number(&mut rng)));
        let mut packed = PackedNumbers::of(plain.iter().copied());
        for _ in 0..3 {
            assert_eq!(Vec::from_iter((0..packed.len()).map(|at| packed.get(at))), plain);
            let at = rng.usize(..plain.len());
            plain[at] = number(&mut rng);
            packed.set(at, plain[at]);
        }
    }
}
