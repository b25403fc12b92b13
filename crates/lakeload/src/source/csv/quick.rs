//! The commonest spellings of numbers, read eight bytes at a time. Whatever these refuse goes to
//! the scalar parsers, which give the same values for what these take.

use crate::schema::scalar::POWERS_OF_TEN;

const ZEROS: u64 = u64::from_le_bytes([b'0'; 8]);
const SCALES: [u64; 9] = [
    1,
    10,
    100,
    1_000,
    10_000,
    100_000,
    1_000_000,
    10_000_000,
    100_000_000,
];

/// A cell's first bytes, and whatever follows it.
pub(super) type Window = [u8; 32];

/// The eight bytes at `at`, with each digit as its value.
#[inline(always)]
fn load(window: &Window, at: usize) -> u64 {
    let word = window[at & 15..].first_chunk().copied().unwrap_or_default();
    u64::from_le_bytes(word) ^ ZEROS
}

/// The top bit of the first byte that is no digit is set, and none below it.
#[inline(always)]
fn non_digits(word: u64) -> u64 {
    (word | word.wrapping_add(0x7676_7676_7676_7676)) & 0x8080_8080_8080_8080
}

/// The first `count` bytes (1 to 8), with zeros put before them.
#[inline(always)]
fn aligned(word: u64, count: usize) -> u64 {
    word << (64 - 8 * count)
}

#[inline(always)]
fn value(word: u64) -> u64 {
    let pairs = word.wrapping_mul(2561) >> 8 & 0x00FF_00FF_00FF_00FF;
    let fours = pairs.wrapping_mul(6_553_601) >> 16 & 0x0000_FFFF_0000_FFFF;
    fours.wrapping_mul(42_949_672_960_001) >> 32
}

/// A whole number of at most 15 digits.
#[inline(always)]
pub(super) fn bigint(window: &Window, length: usize) -> Option<i64> {
    let sign = usize::from(window[0] == b'-');
    let count = length.wrapping_sub(sign);
    let head = load(window, sign);
    if count.wrapping_sub(1) >= 15 || (head & 0xFF == 0) & (length > 1) {
        return None;
    }
    let magnitude = if count <= 8 {
        let word = aligned(head, count);
        (non_digits(word) == 0).then(|| value(word))?
    } else {
        let (high, low) = (aligned(head, count - 8), load(window, length - 8));
        (non_digits(high) | non_digits(low) == 0).then(|| value(high) * SCALES[8] + value(low))?
    };
    Some(if sign == 1 {
        -(magnitude as i64)
    } else {
        magnitude as i64
    })
}

/// The kinds of number that have been met. Two of a kind have as many digits before the mark, after
/// it, and after it without trailing zeros, so the second says nothing new about its column.
pub(super) struct Kinds([u32; 128]);

impl Kinds {
    pub(super) fn new() -> Self {
        Self([0; 128])
    }

    /// A number of at most 7 digits before `mark` and 8 after it, unless it is the first of its kind.
    #[inline(always)]
    pub(super) fn double(&mut self, window: &Window, length: usize, mark: u8) -> Option<f64> {
        let sign = usize::from(window[0] == b'-');
        let head = load(window, sign);
        let whole = (non_digits(head).trailing_zeros() as usize / 8).min(length.wrapping_sub(sign));
        let below_one = head & 0xFF == 0;
        if whole.wrapping_sub(1) >= 7 || below_one & (whole > 1) {
            return None;
        }
        let mut digits = value(aligned(head, whole));
        let (mut places, mut zeros) = (0, 0);
        if sign + whole < length {
            places = length - sign - whole - 1;
            if window[sign + whole] != mark || places.wrapping_sub(1) >= 8 {
                return None;
            }
            let fraction = aligned(load(window, sign + whole + 1), places);
            if non_digits(fraction) != 0 {
                return None;
            }
            digits = digits * SCALES[places] + value(fraction);
            zeros = fraction.leading_zeros() / 8;
        }
        let (known, kind) = (
            &mut self.0[whole * 16 + places],
            1 << (zeros + 16 * u32::from(below_one)),
        );
        if *known & kind == 0 || (digits == 0) & (sign == 1) {
            *known |= if sign == 1 && digits == 0 { 0 } else { kind };
            return None;
        }
        let magnitude = digits as i64 as f64 / POWERS_OF_TEN[places];
        Some(f64::from_bits(magnitude.to_bits() | (sign as u64) << 63))
    }
}
