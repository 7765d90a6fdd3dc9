//! CRC-32C, tuned for inputs of the size of a datagram.
//!
//! `crc-fast` computes the factors that join the parts of an input anew in each call, which at 1,500 bytes takes about
//! as long as the rest. Where the processor has a 256-bit carry-less multiply, this crate looks them up instead.
//!
//! This crate is internal to vcast, and may change in any release.

#[cfg(target_arch = "x86_64")]
mod x86;

/// The CRC-32C of `bytes`.
#[inline]
pub fn crc32c(bytes: &[u8]) -> u32 {
    #[cfg(target_arch = "x86_64")]
    if x86::is_available() {
        // SAFETY: the processor has the features that the function is compiled for.
        return !unsafe { x86::extend(!0, bytes) };
    }
    crc_fast::crc32_iscsi(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_length_of_a_datagram_and_some_longer_ones_agree_with_the_library() {
        let bytes: Vec<u8> = (0..70_000u32).map(|index| (index.wrapping_mul(2_654_435_761) >> 24) as u8).collect();
        for len in (0..10_000).chain([18_431, 18_432, 18_433, 18_900, 65_507]) {
            let input = &bytes[len % 61..][..len];
            assert_eq!(crc32c(input), crc_fast::crc32_iscsi(input), "{len} bytes");
        }
        assert_eq!(crc32c(b"123456789"), 0xe306_9283);
    }
}
