//! Decides whether a column chunk's values repeat enough for a dictionary, and builds it.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;

use super::rows::Texts;
use super::word::Word;

/// Indexes are 16 bits, and one of their values marks a free slot.
const MAX_ENTRIES: usize = u16::MAX as usize;
const FREE: u16 = u16::MAX;
/// The most bytes of text in a dictionary, which readers hold whole.
const MAX_BYTES: usize = 1 << 20;
/// Chunks with fewer values are not worth sampling: trying is as quick.
const MIN_SAMPLED: usize = 256;
/// The longest text that fits in a key beside its length.
const MAX_INLINE: usize = 23;

/// The dictionary of the chunk that was last given to it.
#[derive(Debug, Default)]
pub(super) struct Dictionary {
    /// For each value, its entry.
    pub indexes: Vec<u16>,
    /// For each entry, where its value first appears: an index of words, or an offset in text.
    pub firsts: Vec<usize>,
    /// For each entry of text, its length.
    pub lengths: Vec<u32>,
    /// An open-addressed table of entries.
    slots: Vec<u16>,
    hasher: RandomState,
}

/// A value, or for long text a digest of it, as the table holds it.
trait Key: Copy + Eq {
    fn hash(self, seed: u64) -> usize;
}

impl<W: Word> Key for W {
    fn hash(self, seed: u64) -> usize {
        let wide: i128 = self.into();
        let high = if size_of::<W>() > 8 { wide >> 64 } else { 0 };
        fold(wide as u64 ^ seed, high as u64 ^ 0x9e37_79b9_7f4a_7c15) as usize
    }
}

#[derive(Clone, Copy, Eq)]
struct TextKey([u64; 3]);

impl PartialEq for TextKey {
    fn eq(&self, other: &Self) -> bool {
        let ([a, b, c], [x, y, z]) = (self.0, other.0);
        (a ^ x) | (b ^ y) | (c ^ z) == 0
    }
}

impl Key for TextKey {
    fn hash(self, seed: u64) -> usize {
        let [a, b, c] = self.0;
        fold(
            fold(a ^ seed, b ^ 0x9e37_79b9_7f4a_7c15) ^ c,
            0xd6e8_feb8_6659_fd93,
        ) as usize
    }
}

fn fold(a: u64, b: u64) -> u64 {
    let product = u128::from(a) * u128::from(b);
    product as u64 ^ (product >> 64) as u64
}

/// For each length of text, the bits of a key that hold it.
const MASKS: [[u64; 3]; MAX_INLINE + 1] = {
    let mut masks = [[0; 3]; MAX_INLINE + 1];
    let mut length = 1;
    while length <= MAX_INLINE {
        masks[length] = masks[length - 1];
        masks[length][(length - 1) / 8] |= 0xff << ((length - 1) % 8 * 8);
        length += 1;
    }
    masks
};

impl TextKey {
    /// The key of the first `length` of `bytes`.
    #[inline]
    fn new(bytes: &[u8], length: usize, hasher: &RandomState) -> Self {
        match bytes.first_chunk() {
            Some(block) if length <= MAX_INLINE => Self::inline(block, length),
            _ => Self::of_awkward(&bytes[..length], hasher),
        }
    }

    #[inline]
    fn inline(block: &[u8; MAX_INLINE + 1], length: usize) -> Self {
        let (words, mask) = (block.as_chunks::<8>().0, MASKS[length]);
        let word = |index: usize| u64::from_le_bytes(words[index]) & mask[index];
        Self([word(0), word(1), word(2) | (length as u64) << 56])
    }

    #[inline(never)]
    fn of_awkward(text: &[u8], hasher: &RandomState) -> Self {
        if text.len() > MAX_INLINE {
            return Self([hasher.hash_one(text), text.len() as u64, u64::MAX]);
        }
        let mut block = [0; MAX_INLINE + 1];
        block[..text.len()].copy_from_slice(text);
        Self::inline(&block, text.len())
    }
}

impl Dictionary {
    /// Builds the dictionary of `words`, unless it would not pay.
    pub fn of_words<W: Word>(&mut self, words: &[W]) -> bool {
        let limit = (words.len() / 2).min(MAX_ENTRIES);
        if !self.repeats(words.len(), sample(words.len()).map(|at| words[at])) {
            return false;
        }
        let differing = words
            .iter()
            .fold(W::default(), |bits, w| bits | *w ^ words[0]);
        match usize::try_from(differing.into()) {
            Ok(differing) if differing < (8 * words.len()).min(1 << 18) => {
                self.index_directly(words, differing, limit)
            }
            _ => {
                let keys = words.iter().copied().enumerate();
                self.index(words.len(), keys, limit, |_, _| true)
            }
        }
    }

    /// Builds the dictionary of `texts`, unless it would not pay.
    pub fn of_texts(&mut self, texts: &Texts) -> bool {
        let (count, bytes, hasher) = (texts.lengths.len(), &texts.bytes, self.hasher.clone());
        let key = |(start, length): (usize, usize)| TextKey::new(&bytes[start..], length, &hasher);
        let (mut passed, mut start) = (0, 0);
        let sampled = sample(count).map(|at| {
            let skipped = texts.lengths[passed..at].iter();
            start += skipped.map(|length| *length as usize).sum::<usize>();
            passed = at;
            key((start, texts.lengths[at] as usize))
        });
        if !self.repeats(count, sampled) {
            return false;
        }
        let limit = (count / 2).min(MAX_ENTRIES);
        let limit = limit.min(MAX_BYTES / (bytes.len() / count + 4));
        let keys = texts.spans().map(|span| (span.0, key(span)));
        // Long texts with one digest are compared in full.
        let is_same = |(start, key): (usize, TextKey), first: usize| {
            let length = key.0[1] as usize;
            key.0[2] != u64::MAX || bytes[start..][..length] == bytes[first..][..length]
        };
        if !self.index(count, keys, limit, is_same) {
            return false;
        }
        self.lengths.clear();
        self.lengths.resize(self.firsts.len(), 0);
        let mut next = 0;
        for (index, length) in self.indexes.iter().zip(&texts.lengths) {
            if usize::from(*index) == next {
                self.lengths[next] = *length;
                next += 1;
                if next == self.lengths.len() {
                    break;
                }
            }
        }
        true
    }

    /// Whether a sample suggests that at most a third of `count` values are distinct. Among `s`
    /// draws from `d` equally likely values, about `s² / 2d` are repeats.
    fn repeats<K: Key>(&mut self, count: usize, keys: impl ExactSizeIterator<Item = K>) -> bool {
        if count < MIN_SAMPLED {
            return count > 1;
        }
        let draws = keys.len();
        self.index(draws, keys.enumerate(), MAX_ENTRIES, |_, _| true);
        let distinct = (count / 3).min(MAX_ENTRIES);
        (draws - self.firsts.len()) * 2 * distinct >= draws * draws
    }

    /// For words that differ only in the low bits of `differing`: those bits are the slot.
    fn index_directly<W: Word>(&mut self, words: &[W], differing: usize, limit: usize) -> bool {
        self.start(words.len(), (differing + 1).next_power_of_two());
        let (slots, firsts) = (&mut self.slots[..], &mut self.firsts);
        let mask = slots.len() - 1;
        for (at, (word, index)) in words.iter().zip(&mut self.indexes).enumerate() {
            let slot = &mut slots[word.low() as usize & mask];
            if *slot == FREE {
                if firsts.len() == limit {
                    return false;
                }
                *slot = firsts.len() as u16;
                firsts.push(at);
            }
            *index = *slot;
        }
        true
    }

    /// Numbers the distinct ones of `count` keys, each given with its place. Fails past `limit`.
    fn index<K: Key>(
        &mut self,
        count: usize,
        keys: impl Iterator<Item = (usize, K)>,
        limit: usize,
        is_same: impl Fn((usize, K), usize) -> bool,
    ) -> bool {
        self.start(count, (2 * count).next_power_of_two().min(1 << 12));
        let seed = self.hasher.hash_one(0_u8);
        let (slots, firsts) = (&mut self.slots, &mut self.firsts);
        let mut entries: Vec<K> = Vec::new();
        for ((place, key), index) in keys.zip(&mut self.indexes) {
            let mut slot = key.hash(seed);
            *index = loop {
                slot &= slots.len() - 1;
                let entry = usize::from(slots[slot]);
                match entries.get(entry) {
                    Some(known) if *known == key && is_same((place, key), firsts[entry]) => {
                        break entry as u16;
                    }
                    Some(_) => slot += 1,
                    None if entries.len() == limit => return false,
                    None => {
                        firsts.push(place);
                        break add(key, slot, seed, &mut entries, slots);
                    }
                }
            };
        }
        true
    }

    fn start(&mut self, count: usize, slots: usize) {
        self.indexes.resize(count, 0);
        self.firsts.clear();
        self.slots.clear();
        self.slots.resize(slots, FREE);
    }
}

/// Adds an entry in a free slot. The table is kept sparse, so that look-ups seldom take a second step.
#[cold]
fn add<K: Key>(key: K, slot: usize, seed: u64, entries: &mut Vec<K>, slots: &mut Vec<u16>) -> u16 {
    let entry = entries.len() as u16;
    slots[slot] = entry;
    entries.push(key);
    if entries.len() * 8 > slots.len() && slots.len() < 1 << 18 {
        let size = slots.len() * 4;
        slots.clear();
        slots.resize(size, FREE);
        for (entry, key) in entries.iter().enumerate() {
            let mut slot = key.hash(seed);
            while slots[slot & (size - 1)] != FREE {
                slot += 1;
            }
            slots[slot & (size - 1)] = entry as u16;
        }
    }
    entry
}

/// About `4√count` rising indexes, spread evenly but not periodically. Values that repeat only in
/// short runs are missed on purpose: the codec does better on those than a dictionary.
fn sample(count: usize) -> impl ExactSizeIterator<Item = usize> {
    let stride = (count.isqrt() / 4).max(1);
    let draws = (count / stride).min(MAX_ENTRIES);
    (0..draws).map(move |draw| {
        let random = (draw as u32).wrapping_mul(0x9e37_79b9).wrapping_pow(2);
        draw * stride + ((u64::from(random) * stride as u64) >> 32) as usize
    })
}
