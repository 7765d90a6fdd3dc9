//! CRC-32C on x86-64 processors that have a 256-bit carry-less multiply.
//!
//! That multiply and the `crc32` instruction run on different units, so each gets half of the bytes. A block is cut
//! into parts that are summed side by side, each as if it began a message:
//!
//! ```text
//! | head: under 192 B | 3 lanes of 32 B × steps, by `crc32` | 96 B × steps, by multiplies |
//! ```
//!
//! A CRC is linear. So the CRC of the block is the sum of those of its parts, each multiplied by x to the power of the
//! bits that follow the part.

use std::arch::x86_64::*;

/// The polynomial of CRC-32C. As in a CRC itself, the highest bit is the coefficient of x^0.
const POLYNOMIAL: u32 = 0x82f6_3b78;
/// The bytes of a lane, or of a vector, that one step takes.
const WIDTH: usize = 32;
/// The bytes that one step takes in all: from three lanes, and three vectors.
const STEP: usize = 6 * WIDTH;
/// A block of this many steps holds any datagram.
const MAX_STEPS: usize = 48;

/// The product of two polynomials, modulo that of the CRC.
const fn multiply(mut left: u32, mut right: u32) -> u32 {
    let mut product = 0;
    while left != 0 {
        if left >> 31 == 1 {
            product ^= right;
        }
        left <<= 1;
        right = (right >> 1) ^ ((right & 1) * POLYNOMIAL);
    }
    product
}

/// The factor that moves a word `bytes` further from the end of a message. The multiply itself moves it by 33 bits.
const fn factor(bytes: usize) -> u32 {
    let (mut exponent, mut square, mut power) = (8 * bytes - 33, 1 << 30, 1 << 31);
    while exponent != 0 {
        if exponent & 1 == 1 {
            power = multiply(power, square);
        }
        square = multiply(square, square);
        exponent >>= 1;
    }
    power
}

/// By the steps of a block, the factors of its head and its lanes.
static FACTORS: [[u32; 4]; MAX_STEPS + 1] = {
    let (mut factors, mut steps) = ([[0; 4]; MAX_STEPS + 1], 1);
    while steps <= MAX_STEPS {
        let lane = steps * WIDTH;
        factors[steps] = [factor(6 * lane), factor(5 * lane), factor(4 * lane), factor(3 * lane)];
        steps += 1;
    }
    factors
};

/// Whether this processor can run [`extend`].
#[inline]
pub(crate) fn is_available() -> bool {
    // The first two imply the others, except in a virtual machine that masks features singly.
    is_x86_feature_detected!("vpclmulqdq")
        && is_x86_feature_detected!("avx2")
        && is_x86_feature_detected!("pclmulqdq")
        && is_x86_feature_detected!("sse4.2")
}

/// The state of a CRC after `bytes`, if it was `state` before them.
#[target_feature(enable = "avx2,vpclmulqdq")]
pub(crate) fn extend(mut state: u32, mut bytes: &[u8]) -> u32 {
    // Joining the parts of a shorter block would cost more than it saves.
    while bytes.len() >= 2 * STEP {
        let len = if bytes.len() < (MAX_STEPS + 1) * STEP { bytes.len() } else { MAX_STEPS * STEP };
        let (block, rest) = bytes.split_at(len);
        state = extend_by_block(state, block);
        bytes = rest;
    }
    extend_serially(state, bytes)
}

#[inline]
#[target_feature(enable = "avx2,vpclmulqdq")]
fn extend_serially(state: u32, bytes: &[u8]) -> u32 {
    let (words, mut rest) = bytes.as_chunks();
    let mut state =
        words.iter().fold(state.into(), |state, word| _mm_crc32_u64(state, u64::from_le_bytes(*word))) as u32;
    if let Some((half, after)) = rest.split_first_chunk() {
        (state, rest) = (_mm_crc32_u32(state, u32::from_le_bytes(*half)), after);
    }
    for &byte in rest {
        state = _mm_crc32_u8(state, byte);
    }
    state
}

/// `block` has from 1 to [`MAX_STEPS`] steps.
#[inline]
#[target_feature(enable = "avx2,vpclmulqdq")]
fn extend_by_block(state: u32, block: &[u8]) -> u32 {
    let steps = block.len() / STEP;
    let (head, parts) = block.split_at(block.len() % STEP);
    let (first, rest) = parts.as_chunks::<WIDTH>().0.split_at(steps);
    let (second, rest) = rest.split_at(steps);
    let (third, vectors) = rest.split_at(steps);

    let mut states = [extend_serially(state, head).into(), 0, 0, 0];
    let mut sums = [_mm256_setzero_si256(); 3];
    for (((first, second), third), vectors) in first.iter().zip(second).zip(third).zip(vectors.as_chunks::<3>().0) {
        for (sum, vector) in sums.iter_mut().zip(vectors) {
            *sum = _mm256_xor_si256(advance::<{ 3 * WIDTH }>(*sum), load(vector));
        }
        for word in 0..WIDTH / 8 {
            for (state, lane) in states[1..].iter_mut().zip([first, second, third]) {
                *state = _mm_crc32_u64(*state, u64::from_le_bytes(lane.as_chunks().0[word]));
            }
        }
    }

    let earlier = _mm256_xor_si256(advance::<{ 2 * WIDTH }>(sums[0]), advance::<WIDTH>(sums[1]));
    let last = _mm256_xor_si256(earlier, sums[2]);
    let last = _mm_xor_si128(_mm256_castsi256_si128(advance::<16>(last)), _mm256_extracti128_si256::<1>(last));
    let mut moved = _mm_setzero_si128();
    for (state, factor) in states.into_iter().zip(FACTORS[steps]) {
        let product = _mm_clmulepi64_si128::<0>(_mm_cvtsi64_si128(state as i64), _mm_cvtsi32_si128(factor as i32));
        moved = _mm_xor_si128(moved, product);
    }
    let (low, high) = (_mm_cvtsi128_si64(last), _mm_extract_epi64::<1>(last) ^ _mm_cvtsi128_si64(moved));
    _mm_crc32_u64(_mm_crc32_u64(0, low as u64), high as u64) as u32
}

/// What counts for as much as each half of `sum` does, when it stands `BYTES` later in a message.
#[inline]
#[target_feature(enable = "avx2,vpclmulqdq")]
fn advance<const BYTES: usize>(sum: __m256i) -> __m256i {
    let (low, high) = const { (factor(BYTES + 8) as i64, factor(BYTES) as i64) };
    let factors = _mm256_set_epi64x(high, low, high, low);
    _mm256_xor_si256(_mm256_clmulepi64_epi128::<0x00>(sum, factors), _mm256_clmulepi64_epi128::<0x11>(sum, factors))
}

#[inline]
#[target_feature(enable = "avx2,vpclmulqdq")]
fn load(bytes: &[u8; WIDTH]) -> __m256i {
    // SAFETY: the reference is to as many bytes as a vector has, and this load needs no alignment.
    unsafe { _mm256_loadu_si256(bytes.as_ptr().cast()) }
}
