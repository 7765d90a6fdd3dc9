//! The application's threads run cycles while the engine's thread sleeps.

use std::thread;
use std::time::{Duration, Instant};

use vcast::Order;

use crate::support::{Member, PATIENCE, found};

const TRANSPORTS: [&str; 2] = ["auto", "socket"];

/// `asker` and `answerer` take turns, each on its own thread, and `between` runs after each of their sends.
fn converse(asker: &mut Member, answerer: &mut Member, rounds: u32, between: impl Fn(u32) + Sync) {
    let await_message = |member: &mut Member, number: u32| while member.message() != number.to_le_bytes() {};
    thread::scope(|scope| {
        scope.spawn(|| {
            for round in 0..rounds {
                await_message(answerer, 2 * round);
                answerer.group.send(Order::Total, &(2 * round + 1).to_le_bytes()).unwrap();
                between(2 * round + 1);
            }
        });
        for round in 0..rounds {
            asker.group.send(Order::Total, &(2 * round).to_le_bytes()).unwrap();
            between(2 * round);
            await_message(asker, 2 * round + 1);
        }
    });
}

#[test]
fn a_lone_message_has_left_when_its_send_returns() {
    for transport in TRANSPORTS {
        let [mut a, mut b] = found(&[("transport", transport)]);
        let (start, mut in_a_row) = (Instant::now(), 0);
        // The engine's thread may be awake for a heartbeat, and may now and then win the race if it is woken.
        while in_a_row < 10 {
            assert!(start.elapsed() < PATIENCE, "the sends wait for the engine's thread");
            thread::sleep(Duration::from_millis(2));
            let (before, sleeps) = (a.group.counters().log_bytes, a.node.counters().sleeps);
            a.group.send(Order::Fifo, b"lone").unwrap();
            let has_left = a.group.counters().log_bytes > before && a.node.counters().sleeps == sleeps;
            in_a_row = if has_left { in_a_row + 1 } else { 0 };
            assert_eq!((a.message(), b.message()), (b"lone".to_vec(), b"lone".to_vec()));
        }
    }
}

#[test]
fn the_engine_goes_on_when_a_receiver_that_it_relied_on_stays_away() {
    for busy_poll in ["false", "true"] {
        let [mut holder, mut other] = found(&[("busy_poll", busy_poll)]);
        converse(&mut other, &mut holder, 600, |_| {});
        // Both a sets-order and an acknowledgement are needed of the token holder, whose application does nothing.
        other.group.send(Order::Safe, b"unattended").unwrap();
        while other.message() != b"unattended" {}
    }
}

#[test]
fn no_message_is_stranded_as_the_engine_changes_hands() {
    for transport in TRANSPORTS {
        let [_holder, mut a, mut b] = found(&[("transport", transport)]);
        // These absences end before, at and after each spin and the standby.
        let absences = [0, 0, 0, 20, 50, 70, 150, 400, 600, 2500].map(Duration::from_micros);
        converse(&mut a, &mut b, 600, |number| {
            let (start, absence) = (Instant::now(), absences[fastrand::usize(..absences.len())]);
            while number > 800 && start.elapsed() < absence {
                thread::yield_now();
            }
        });
    }
}
