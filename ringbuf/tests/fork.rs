//! Rings in the child of a `fork`.
#![cfg(not(loom))]

use vcast_ringbuf::Memory;

const CAPACITY: usize = 1 << 16;

#[test]
fn a_child_that_drops_a_ring_keeps_what_it_has_mapped_in_its_place() {
    let mut memory = Memory::new(CAPACITY).unwrap();
    let (mut writer, readers) = memory.ring(0).unwrap();
    let address = writer.claim(1).unwrap().as_mut_ptr();
    // SAFETY: the child only maps and frees memory, and never returns. The ring's addresses are unmapped
    // there, so its own mapping replaces nothing, and it touches that only if it got it.
    let status = unsafe {
        let child = libc::fork();
        if child == 0 {
            let flags = libc::MAP_SHARED | libc::MAP_ANONYMOUS | libc::MAP_FIXED;
            if libc::mmap(address.cast(), CAPACITY, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0) != address.cast()
            {
                libc::_exit(2);
            }
            address.write_volatile(1);
            drop((writer, readers));
            libc::_exit(i32::from(address.read_volatile() != 1));
        }
        let mut status = -1;
        libc::waitpid(child, &raw mut status, 0);
        status
    };
    assert_eq!(status, 0);
}
