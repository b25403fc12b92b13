//! Finds the delimiters and line ends that are outside quotes, 64 bytes at a time.
//!
//! In most blocks every quote opens or closes a cell, so a running parity of the quotes says which
//! bytes are inside. A block where that fails (`5" nail`) is read again a byte at a time, and that
//! plain reading is the definition that the others must match.

use super::dialect::{Dialect, Quoting};

/// How the bytes of a block are compared.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Method {
    Bytes,
    Words,
    /// With vector instructions if the processor has them, else as `Words`.
    Vectors,
}

/// One bit for each byte of a block.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Marks {
    /// The bytes that end a cell.
    pub cells: u64,
    /// Those of them that end a record.
    pub records: u64,
}

/// Reads on from the start of a record.
#[derive(Clone, Debug)]
pub(super) struct Scanner {
    dialect: Dialect,
    method: Method,
    inside: bool,
    /// The next byte starts a cell.
    at_start: bool,
    /// The last byte closed a quote.
    closed: bool,
    /// The last byte was a backslash inside quotes.
    escaped: bool,
    /// A quoted cell may have an escaped quote in it.
    pub has_escapes: bool,
    /// A quote may be somewhere other than at either end of a cell, or escaped inside one.
    pub has_strays: bool,
}

impl Scanner {
    pub(super) fn new(dialect: Dialect, method: Method) -> Self {
        let needs_bytes = dialect.spaced || dialect.quoting == Quoting::Backslash;
        Self {
            dialect,
            method: if needs_bytes { Method::Bytes } else { method },
            inside: false,
            at_start: true,
            closed: false,
            escaped: false,
            has_escapes: false,
            has_strays: false,
        }
    }

    /// Whether the text so far ends inside quotes.
    pub(super) fn is_inside(&self) -> bool {
        self.inside
    }

    /// Gives `visit` the offset and marks of each block of `text[from..]`, until it returns false.
    #[inline]
    pub(super) fn scan(
        &mut self,
        text: &[u8],
        from: usize,
        visit: impl FnMut(usize, Marks) -> bool,
    ) {
        #[cfg(target_arch = "x86_64")]
        if self.method == Method::Vectors && avx2::is_available() {
            // SAFETY: the processor has every feature that the function is compiled for.
            #[allow(unsafe_code)]
            return unsafe { avx2::scan(self, text, from, visit) };
        }
        self.scan_with(text, from, visit, find_in_words);
    }

    #[inline(always)]
    fn scan_with(
        &mut self,
        text: &[u8],
        from: usize,
        mut visit: impl FnMut(usize, Marks) -> bool,
        find: impl Fn(&[u8; 64], u8) -> u64,
    ) {
        let Dialect {
            delimiter,
            line_end,
            quoting,
            ..
        } = self.dialect;
        let honoured = if quoting == Quoting::Never {
            0
        } else {
            u64::MAX
        };
        let mut at = from;
        while at < text.len() {
            let rest = &text[at..];
            let block = rest
                .first_chunk::<64>()
                .filter(|_| self.method != Method::Bytes);
            let marks = block.and_then(|block| {
                let records = find(block, line_end);
                let found = Marks {
                    cells: find(block, delimiter) | records,
                    records,
                };
                self.by_parity(rest, found, find(block, b'"') & honoured)
            });
            let marks = marks.unwrap_or_else(|| self.by_bytes(&rest[..rest.len().min(64)]));
            if !visit(at, marks) {
                return;
            }
            at += 64;
        }
    }

    /// Takes the quoted bytes out of `found`, unless a quote opens in the middle of a cell.
    #[inline(always)]
    fn by_parity(&mut self, text: &[u8], found: Marks, quotes: u64) -> Option<Marks> {
        let mut inside = quotes;
        for shift in [1, 2, 4, 8, 16, 32] {
            inside ^= inside << shift;
        }
        inside ^= u64::from(self.inside).wrapping_neg();
        let (cells, opens, closes) = (found.cells & !inside, quotes & inside, quotes & !inside);
        let starts = cells << 1 | u64::from(self.at_start);
        let after_close = closes << 1 | u64::from(self.closed);
        if opens & !(starts | after_close) != 0 {
            return None;
        }
        self.has_escapes |= opens & after_close != 0;
        let mut trailing = after_close & !(cells | opens);
        while trailing != 0 {
            self.has_strays |= !text[trailing.trailing_zeros() as usize..].starts_with(b"\r\n");
            trailing &= trailing - 1;
        }
        (self.inside, self.at_start, self.closed) =
            (inside >> 63 != 0, cells >> 63 != 0, closes >> 63 != 0);
        Some(Marks {
            cells,
            records: found.records & !inside,
        })
    }

    #[inline(never)]
    fn by_bytes(&mut self, block: &[u8]) -> Marks {
        let Dialect {
            delimiter,
            line_end,
            quoting,
            spaced,
        } = self.dialect;
        let mut marks = Marks::default();
        self.has_strays |= self.closed || block.contains(&b'"');
        for (at, &byte) in block.iter().enumerate() {
            if std::mem::take(&mut self.escaped) {
                continue;
            }
            if self.inside {
                self.escaped = byte == b'\\' && quoting == Quoting::Backslash;
                (self.inside, self.closed) = (byte != b'"', byte == b'"');
                continue;
            }
            let ends_cell = byte == delimiter || byte == line_end;
            marks.cells |= u64::from(ends_cell) << at;
            marks.records |= u64::from(byte == line_end) << at;
            self.inside =
                byte == b'"' && (self.at_start || self.closed) && quoting != Quoting::Never;
            self.at_start = ends_cell || self.at_start && spaced && byte == b' ';
            self.closed = false;
        }
        marks
    }
}

/// Where `byte` is in `block`, eight bytes at a time.
#[inline(always)]
fn find_in_words(block: &[u8; 64], byte: u8) -> u64 {
    const LOW: u64 = 0x7F7F_7F7F_7F7F_7F7F;
    let words = block.as_chunks::<8>().0.iter().enumerate();
    words.fold(0, |found, (index, word)| {
        let other = u64::from_le_bytes(*word) ^ u64::from_le_bytes([byte; 8]);
        let equal = !(((other & LOW) + LOW) | other | LOW);
        found | ((equal >> 7).wrapping_mul(0x0102_0408_1020_4080) >> 56) << (index * 8)
    })
}

#[cfg(target_arch = "x86_64")]
mod avx2 {
    use std::arch::x86_64::{
        _mm256_cmpeq_epi8, _mm256_movemask_epi8, _mm256_set1_epi8, _mm256_setr_epi64x,
    };

    use super::{Marks, Scanner};

    pub(super) fn is_available() -> bool {
        is_x86_feature_detected!("avx2")
            && is_x86_feature_detected!("bmi1")
            && is_x86_feature_detected!("bmi2")
            && is_x86_feature_detected!("lzcnt")
            && is_x86_feature_detected!("popcnt")
    }

    #[target_feature(enable = "avx2,bmi1,bmi2,lzcnt,popcnt")]
    pub(super) fn scan(
        scanner: &mut Scanner,
        text: &[u8],
        from: usize,
        visit: impl FnMut(usize, Marks) -> bool,
    ) {
        scanner.scan_with(text, from, visit, |block, byte| {
            let word = |index: usize| i64::from_le_bytes(block.as_chunks::<8>().0[index]);
            let half = |at: usize| {
                let bytes = _mm256_setr_epi64x(word(at), word(at + 1), word(at + 2), word(at + 3));
                _mm256_movemask_epi8(_mm256_cmpeq_epi8(bytes, _mm256_set1_epi8(byte as i8))) as u32
            };
            u64::from(half(0)) | u64::from(half(4)) << 32
        });
    }
}
