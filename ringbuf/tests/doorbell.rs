//! The doorbell, on a real eventfd.
#![cfg(not(loom))]

use std::os::fd::{AsFd, AsRawFd};
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::thread;
use std::time::{Duration, Instant};

use vcast_ringbuf::Doorbell;

const KINDS: [fn() -> std::io::Result<Doorbell>; 2] = [Doorbell::new, Doorbell::asymmetric];

fn readable(bell: &Doorbell) -> bool {
    let mut fd = libc::pollfd { fd: bell.as_fd().as_raw_fd(), events: libc::POLLIN, revents: 0 };
    // SAFETY: `fd` is one `pollfd`.
    unsafe { libc::poll(&mut fd, 1, 0) == 1 }
}

#[test]
fn only_a_ring_while_armed_reaches_the_descriptor() {
    for bell in KINDS.map(|kind| kind().unwrap()) {
        bell.ring();
        bell.arm();
        assert!(!readable(&bell));
        bell.ring();
        assert!(readable(&bell));
        bell.wait(Some(Duration::MAX)).unwrap();
        bell.disarm();
        bell.ring();
        assert!(!readable(&bell));
    }
}

#[test]
fn arming_again_does_not_forget_a_ring() {
    let bell = Doorbell::new().unwrap();
    bell.arm();
    bell.ring();
    bell.arm();
    bell.disarm();
    assert!(!readable(&bell));
}

#[test]
fn a_wait_without_a_ring_lasts_until_its_time_out() {
    let (bell, timeout) = (Doorbell::new().unwrap(), Duration::from_micros(1500));
    let start = Instant::now();
    bell.arm();
    bell.wait(Some(timeout)).unwrap();
    assert!(start.elapsed() >= timeout);
}

#[test]
fn two_threads_take_turns_without_losing_a_wake_up() {
    const PATIENCE: Duration = Duration::from_secs(60);
    for kind in KINDS {
        let (bells, turn) = ([kind().unwrap(), kind().unwrap()], AtomicU32::new(0));
        let play = |me: usize| {
            for mine in (me as u32..4000).step_by(2) {
                let start = Instant::now();
                while turn.load(Acquire) != mine {
                    bells[me].arm();
                    if turn.load(Acquire) != mine {
                        bells[me].wait(Some(PATIENCE)).unwrap();
                    }
                    bells[me].disarm();
                    assert!(start.elapsed() < PATIENCE, "slept through turn {mine}");
                }
                turn.store(mine + 1, Release);
                bells[1 - me].ring();
            }
        };
        thread::scope(|scope| {
            scope.spawn(|| play(0));
            play(1);
        });
        for bell in &bells {
            bell.disarm();
            assert!(!readable(bell));
        }
    }
}
