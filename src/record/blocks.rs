//! Finds the quotes, backslashes and control characters of a text, 64 bytes at a time.

use wide::u8x16;

pub const BLOCK: usize = 64;

/// The places of the bits that are set, from the lowest.
#[inline(always)]
pub fn set_bits(mut bits: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let at = (bits != 0).then(|| bits.trailing_zeros() as usize)?;
        bits &= bits - 1;
        Some(at)
    })
}

/// A bit for each byte that passes `test`.
#[inline(always)]
pub fn mask<const N: usize>(bytes: &[u8; N], test: impl Fn(u8x16) -> u8x16) -> u64 {
    let chunks = bytes.as_chunks::<16>().0.iter().rev();
    chunks.fold(0, |mask, &lanes| mask << 16 | u64::from(test(lanes.into()).to_bitmask()))
}

#[inline(always)]
pub fn is(lanes: u8x16, byte: u8) -> u8x16 {
    lanes.simd_eq(u8x16::splat(byte))
}

#[inline(always)]
pub fn is_control(lanes: u8x16) -> u8x16 {
    lanes.simd_eq(lanes.min(u8x16::splat(0x1f)))
}

#[inline(always)]
pub fn is_no_digit(lanes: u8x16) -> u8x16 {
    let values = lanes - u8x16::splat(b'0');
    values.simd_eq(values.max(u8x16::splat(10)))
}

/// How many bytes come before the first that passes `ends`, which NUL must. Most runs are short.
#[inline(always)]
pub fn run_length(bytes: &[u8], ends: impl Fn(u8x16) -> u8x16 + Copy) -> usize {
    let mut length = 0;
    loop {
        let found = match bytes[length..].first_chunk::<32>() {
            Some(next) => mask(next, ends),
            None => mask(&padded::<32>(&bytes[length..]), ends),
        };
        if found != 0 {
            return length + found.trailing_zeros() as usize;
        }
        length += 32;
    }
}

/// Also DEL, and the first byte of each longer character that `text::is_unsafe` can refuse.
#[inline(always)]
pub fn may_be_unsafe(lanes: u8x16) -> u8x16 {
    is_control(lanes) | is(lanes, 0x7f) | is(lanes, 0xc2) | is(lanes, 0xd8) | is(lanes, 0xe2)
}

/// The first block of `rest`, padded with NUL. No JSON string may hold that, so one that is left open ends there.
#[inline(always)]
pub fn first_block(rest: &[u8]) -> [u8; BLOCK] {
    rest.first_chunk().copied().unwrap_or_else(|| padded(rest))
}

#[cold]
pub fn padded<const N: usize>(rest: &[u8]) -> [u8; N] {
    let mut padded = [0; N];
    padded[..rest.len()].copy_from_slice(rest);
    padded
}

/// Where the bytes that matter inside a JSON string stand in one block, one bit each.
pub struct Block {
    pub quotes: u64,
    pub backslashes: u64,
    pub controls: u64,
    /// The backslashes that start an escape, and the bytes after them.
    pub escapes: u64,
    pub escaped: u64,
}

impl Block {
    /// `first_is_escaped` carries an escape over from block to block.
    #[inline(always)]
    pub fn of(bytes: &[u8; BLOCK], first_is_escaped: &mut bool) -> Self {
        const EVEN: u64 = 0x5555_5555_5555_5555;
        let (backslashes, first) = (mask(bytes, |lanes| is(lanes, b'\\')), u64::from(*first_is_escaped));
        // Every other backslash of a run starts an escape. Adding a run's first bit to the run clears it.
        let runs = backslashes & !first;
        let from_even_places = runs & !runs.wrapping_add(runs & !(runs << 1) & EVEN);
        let escapes = runs & !(from_even_places ^ EVEN);
        *first_is_escaped = escapes >> 63 == 1;
        let least = bytes.as_chunks().0.iter().fold(u8x16::splat(u8::MAX), |least, &lanes| least.min(lanes.into()));
        let controls = if is_control(least).any() { mask(bytes, is_control) } else { 0 };
        Self {
            quotes: mask(bytes, |lanes| is(lanes, b'"')),
            backslashes,
            controls,
            escapes,
            escaped: escapes << 1 | first,
        }
    }

    /// The escaped bytes that are neither a quote nor a backslash.
    pub fn escaped_letters(&self) -> u64 {
        self.escaped & !self.quotes & !self.backslashes
    }
}
