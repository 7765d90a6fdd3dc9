//! The ring, through its public API.
#![cfg(not(loom))]

use std::io::ErrorKind;
use std::thread;

use vcast_ringbuf::{Memory, ring};

/// At least a page on every architecture.
const CAPACITY: usize = 1 << 16;
const LAP: u64 = CAPACITY as u64;

#[test]
fn memory_serves_one_ring_at_a_time() {
    let mut memory = Memory::new(CAPACITY).unwrap();
    let (mut writer, [reader, _]) = memory.ring(0).unwrap();
    writer.claim(3).unwrap().copy_from_slice(b"old");
    writer.commit(3);
    drop(writer);
    assert!(memory.ring(0).is_none());
    assert_eq!(reader.read(0, 3), Some(&b"old"[..]));
    drop(reader);

    let (mut writer, [reader, _]) = memory.ring(LAP).unwrap();
    drop(memory);
    assert_eq!((reader.committed(), &*writer.claim(3).unwrap()), (LAP, &[0; 3][..]));
}

#[test]
fn bad_capacities_are_refused_and_small_ones_rounded_up() {
    for capacity in [0, 3, 5000, 1 << (usize::BITS - 1)] {
        assert_eq!(ring(capacity, 0).unwrap_err().kind(), ErrorKind::InvalidInput);
    }
    assert!(ring(1, 0).unwrap().0.capacity() >= 4096);
}

#[test]
fn a_range_across_the_seam_is_contiguous() {
    let (mut writer, [reader, _]) = ring(CAPACITY, LAP - 2).unwrap();
    writer.claim(5).unwrap().copy_from_slice(b"hello");
    writer.commit(LAP + 3);
    assert_eq!(reader.read(LAP - 2, LAP + 3).unwrap(), b"hello");
    assert_eq!(reader.read(LAP, LAP + 3).unwrap(), b"llo");
}

#[test]
fn the_slowest_live_reader_sets_the_limit() {
    let (mut writer, [mut fast, mut slow]) = ring(CAPACITY, 0).unwrap();
    writer.commit(u64::MAX);
    fast.release(100);
    slow.release(10);
    assert_eq!((writer.limit(), fast.sibling_released()), (LAP + 10, 10));
    drop(slow);
    assert_eq!((writer.limit(), fast.sibling_released()), (LAP + 100, u64::MAX));
    drop(fast);
    assert_eq!(writer.limit(), 2 * LAP);
    assert!(writer.claim(CAPACITY + 1).is_none());
}

#[test]
fn positions_do_not_wrap() {
    let (mut writer, [reader, _]) = ring(CAPACITY, u64::MAX - 4).unwrap();
    assert!(writer.claim(5).is_none());
    writer.claim(4).unwrap().fill(7);
    writer.commit(u64::MAX);
    assert_eq!(reader.read(u64::MAX - 4, u64::MAX).unwrap(), [7; 4]);
}

#[test]
fn both_readers_see_the_whole_stream_from_other_threads() {
    const END: u64 = 40 * LAP;
    let byte_at = |position: u64| (position % 251) as u8;
    let (mut writer, readers) = ring(CAPACITY, 0).unwrap();
    let readers = readers.map(|mut reader| {
        thread::spawn(move || {
            while !(reader.writer_gone() && reader.released() == reader.committed()) {
                let (from, to) = (reader.released(), reader.committed());
                let bytes = reader.read(from, to).unwrap();
                assert!(bytes.iter().copied().eq((from..to).map(byte_at)));
                reader.release(to);
                thread::yield_now();
            }
            reader.released()
        })
    });
    while writer.committed() < END {
        let from = writer.committed();
        let to = END.min(from + 777);
        let Some(space) = writer.claim((to - from) as usize) else {
            thread::yield_now();
            continue;
        };
        space.iter_mut().zip(from..).for_each(|(byte, at)| *byte = byte_at(at));
        writer.commit(to);
    }
    drop(writer);
    assert_eq!(readers.map(|reader| reader.join().unwrap()), [END; 2]);
}

#[test]
fn a_trim_frees_only_what_is_neither_held_nor_claimed() {
    const MIB: usize = 1 << 20;
    let (mut writer, [mut reader, _]) = ring(MIB, 0).unwrap();
    writer.claim(MIB).unwrap().fill(1);
    writer.commit(MIB as u64);
    reader.release(MIB as u64 - 5000);
    writer.claim_at(MIB as u64 + 9000, 10).unwrap().fill(2);
    reader.trim();
    assert_eq!(reader.read(MIB as u64 - 5000, MIB as u64).unwrap(), [1; 5000]);
    let free = writer.claim(MIB - 5000).unwrap();
    assert_eq!((&free[9000..9010], free[MIB / 2]), (&[2; 10][..], 0));
}

#[test]
fn prefaulting_stays_just_ahead_of_the_writer_for_one_lap() {
    const CAPACITY: usize = 1 << 20;
    // SAFETY: `sysconf` has no preconditions.
    let page = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
    let is_resident = |byte: *const u8| {
        let mut answer = 0;
        // SAFETY: the kernel writes one byte for one page.
        assert_eq!(unsafe { libc::mincore(byte.map_addr(|at| at / page * page) as _, 1, &raw mut answer) }, 0);
        answer & 1 == 1
    };
    let (mut writer, [mut reader, _]) = ring(CAPACITY, 0).unwrap();
    assert!(!reader.prefault(), "an unused ring costs no memory");
    writer.claim(1).unwrap().fill(1);
    let mut lap = |reader: &mut vcast_ringbuf::Reader| {
        let mut pages = 0;
        for _ in 0..CAPACITY / 256 {
            let room = writer.claim(256).unwrap();
            assert!(is_resident(room.as_ptr()));
            room.fill(1);
            writer.commit(writer.committed() + 256);
            reader.release(writer.committed());
            pages += usize::from(reader.prefault());
        }
        pages
    };
    assert_eq!([lap(&mut reader), lap(&mut reader)], [CAPACITY / page - 1, 0]);
    reader.trim();
    assert_eq!(lap(&mut reader), CAPACITY / page - 1);
}
