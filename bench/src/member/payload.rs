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
pub fn write(bytes: &mut [u8], seed: u64) {
    let (words, tail) = bytes.as_chunks_mut();
    let mut value = seed;
    for word in words {
        *word = value.to_le_bytes();
        value = value.wrapping_add(STEP);
    }
    for (byte, expected) in tail.iter_mut().zip(value.to_le_bytes()) {
        *byte = expected;
    }
}

/// Reads every byte, without a branch that would keep the loop from being vectorised.
#[inline]
pub fn matches(bytes: &[u8], seed: u64) -> bool {
    let (words, tail) = bytes.as_chunks();
    let (mut value, mut difference) = (seed, 0);
    for word in words {
        difference |= u64::from_le_bytes(*word) ^ value;
        value = value.wrapping_add(STEP);
    }
    difference == 0 && tail.iter().zip(value.to_le_bytes()).all(|(&byte, expected)| byte == expected)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_wrong_byte_sender_or_number_shows() {
        for len in 1..70 {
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
