//! Once a group is warm, its messages allocate nothing. This counts for the whole process, so it
//! is the only test here.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use vcast::{Event, Founders, Node, Order};

static ALLOCATIONS: AtomicU64 = AtomicU64::new(0);

struct Counting;

// SAFETY: every request goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.fetch_add(1, Relaxed);
        // SAFETY: the caller's promises are passed on.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: as in `alloc`.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[test]
fn messages_allocate_nothing() {
    let name = format!("allocation-{}", std::process::id());
    let mut members = [Node::builder().spawn(), Node::builder().spawn()].map(|started| {
        let (node, events) = started.unwrap();
        (node.join(&name, Founders(2)).unwrap(), events)
    });
    let mut exchange = || {
        let before = ALLOCATIONS.load(Relaxed);
        for order in [Order::Fifo, Order::Causal, Order::Total, Order::Safe] {
            for (group, _) in &mut members {
                (0..10).for_each(|_| _ = group.send(order, &[0; 3000]).unwrap());
            }
            for (_, events) in &mut members {
                let next =
                    || events.recv_timeout(Duration::from_secs(60)).unwrap().map(|e| matches!(e, Event::Message(_)));
                assert_eq!(std::iter::from_fn(next).filter(|&message| message).take(20).count(), 20);
            }
        }
        ALLOCATIONS.load(Relaxed) - before
    };
    // Queues grow at first, and beacons allocate a few times a second whatever the load.
    assert!((0..200).any(|_| exchange() == 0));
}
