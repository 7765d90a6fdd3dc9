//! When an asymmetric fence interrupts the process's threads.
#![cfg(not(loom))]

use vcast_ringbuf::Fence;

#[test]
fn only_a_long_series_of_light_fences_is_paid_for_with_an_interruption() {
    let fence = Fence::asymmetric();
    for _ in 0..100 {
        (0..300).for_each(|_| fence.light());
        assert!(!fence.would_interrupt());
        assert!(fence.heavy());
    }
    (0..10_000).for_each(|_| fence.light());
    assert!(fence.heavy());
    assert!(!fence.would_interrupt());
}
