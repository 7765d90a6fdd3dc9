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
