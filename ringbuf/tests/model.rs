//! Any sequence of calls, in range or not, behaves like a vector that never wraps.
#![cfg(not(loom))]

use proptest::collection::vec;
use proptest::prelude::*;
use vcast_ringbuf::ring;

/// Positions are drawn near multiples of a quarter ring, so that bounds are often met exactly.
fn offset() -> impl Strategy<Value = (i64, i64)> {
    (-1..=5i64, -1..=1i64)
}

proptest! {
    #[test]
    fn a_ring_matches_its_model(
        start in (1u64 << 20)..(1 << 62),
        calls in vec((0..4u8, 0..2usize, offset(), offset()), 0..120),
    ) {
        let (mut writer, mut readers) = ring(1, start).unwrap();
        let capacity = writer.capacity() as u64;
        let near = |base: u64, (quarters, bytes): (i64, i64)| {
            base.saturating_add_signed(quarters * capacity as i64 / 4 + bytes)
        };
        let index = |from: u64, to: u64| (from - start) as usize..(to - start) as usize;
        let (mut committed, mut released) = (start, [start; 2]);
        let mut stream = vec![0u8; capacity as usize];

        for (&(call, who, first, second), fill) in calls.iter().zip(1u8..) {
            let limit = released[0].min(released[1]) + capacity;
            // New space holds the bytes of the lap before.
            while stream.len() < (limit - start) as usize {
                stream.push(stream[stream.len() - capacity as usize]);
            }
            match call {
                0 => {
                    let (from, len) = (near(committed, first), near(0, second));
                    let space = writer.claim_at(from, len as usize);
                    prop_assert_eq!(space.is_some(), committed <= from && from + len <= limit);
                    if let Some(space) = space {
                        space.fill(fill);
                        stream[index(from, from + len)].fill(fill);
                    }
                }
                1 => {
                    writer.commit(near(committed, first));
                    committed = near(committed, first).clamp(committed, limit);
                }
                2 => {
                    let (from, to) = (near(released[who], first), near(released[who], second));
                    let held = released[who] <= from && from <= to && to <= committed;
                    prop_assert_eq!(readers[who].read(from, to), held.then(|| &stream[index(from, to)]));
                }
                _ => {
                    readers[who].release(near(released[who], first));
                    released[who] = near(released[who], first).clamp(released[who], committed);
                }
            }
            prop_assert_eq!((writer.committed(), readers[who].released()), (committed, released[who]));
        }
    }
}
