//! Message contents that are cheap to write and check, and differ by sender, number and offset.
//!
//! A payload is the little-endian words `seed`, `seed + STEP`, `seed + 2 * STEP`, …, cut to length.

/// Odd, so multiplying by it loses nothing.
pub const STEP: u64 = 0x9e37_79b9_7f4a_7c15;

#[inline]
pub fn seed(sender: usize, number: u64) -> u64 {
    // The sender is in the lowest byte too, for payloads of only that.
    (number ^ ((sender as u64) << 56)).wrapping_mul(STEP).wrapping_add(sender as u64 * 101)
}

/// The number of the message of `sender` that starts with these bytes. This is the inverse of [`seed`].
pub fn number(sender: usize, first_word: [u8; 8]) -> u64 {
    const STEP_INVERSE: u64 = 0xf1de_83e1_9937_733d;
    u64::from_le_bytes(first_word).wrapping_sub(sender as u64 * 101).wrapping_mul(STEP_INVERSE)
        ^ ((sender as u64) << 56)
}

/// Adds the message with this seed to a hash of the order of delivery.
#[inline(always)]
pub fn hash_order(hash: u64, seed: u64) -> u64 {
    (hash.rotate_left(23) ^ seed).wrapping_mul(STEP)
}

/// How long messages are: `most`, halved as often as the top four bits of the seed say, under `mask`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Sizes {
    pub most: usize,
    mask: u64,
}

impl Sizes {
    pub const fn new(most: usize, mixed: bool) -> Self {
        Self { most, mask: if mixed { 15 } else { 0 } }
    }

    #[inline]
    pub fn of(self, seed: u64) -> usize {
        self.most >> (seed >> 60 & self.mask)
    }

    pub fn mean(self) -> f64 {
        (0..16).map(|top| self.of(top << 60) as f64).sum::<f64>() / 16.0
    }
}

#[inline]
pub fn write(bytes: &mut [u8], mut seed: u64) {
    let (blocks, tail) = bytes.as_chunks_mut::<BLOCK>();
    for block in blocks {
        write_words(block, seed);
        seed = word(seed, BLOCK / 8);
    }
    if !tail.is_empty() {
        write_words(tail, seed);
    }
}

/// Whether `bytes` are what `write` makes of `seed`.
#[inline]
pub fn matches(bytes: &[u8], mut seed: u64) -> bool {
    let (blocks, tail) = bytes.as_chunks::<BLOCK>();
    for block in blocks {
        if !words_match(block, seed) {
            return false;
        }
        seed = word(seed, BLOCK / 8);
    }
    tail.is_empty() || words_match(tail, seed)
}

/// Blocks of a fixed size compile to straight code, as an application's own structures would.
const BLOCK: usize = 64;

#[inline(always)]
fn word(seed: u64, index: usize) -> u64 {
    seed.wrapping_add(STEP.wrapping_mul(index as u64))
}

#[inline(always)]
fn write_words(bytes: &mut [u8], seed: u64) {
    let (words, tail) = bytes.as_chunks_mut();
    tail.iter_mut().zip(word(seed, words.len()).to_le_bytes()).for_each(|(byte, value)| *byte = value);
    words.iter_mut().enumerate().for_each(|(index, bytes)| *bytes = word(seed, index).to_le_bytes());
}

#[inline(always)]
fn words_match(bytes: &[u8], seed: u64) -> bool {
    let (words, tail) = bytes.as_chunks();
    let differences = words.iter().enumerate().map(|(index, bytes)| u64::from_le_bytes(*bytes) ^ word(seed, index));
    differences.fold(0, |all, difference| all | difference) == 0
        && tail.iter().zip(word(seed, words.len()).to_le_bytes()).all(|(&byte, expected)| byte == expected)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn mixed_sizes_have_their_stated_mean() {
        let sizes = Sizes::new(64 << 10, true);
        let mean = (0..10_000).map(|number| sizes.of(seed(2, number))).sum::<usize>() as f64 / 1e4;
        assert!((mean / sizes.mean() - 1.0).abs() < 0.01, "{mean}");
        assert_eq!(Sizes::new(100, false).mean(), 100.0);
    }

    #[test]
    fn a_message_tells_its_number() {
        assert_eq!(number(2, seed(2, 12_345).to_le_bytes()), 12_345);
    }

    #[test]
    fn any_wrong_byte_sender_or_number_shows() {
        for len in 1..140 {
            let mut bytes = vec![0; len];
            write(&mut bytes, seed(1, 9));
            assert!(matches(&bytes, seed(1, 9)));
            assert!(!matches(&bytes, seed(2, 9)) && !matches(&bytes, seed(1, 10)));
            for index in 0..len {
                bytes[index] ^= 1;
                assert!(!matches(&bytes, seed(1, 9)));
                bytes[index] ^= 1;
            }
        }
    }
}
