//! Explores the interleavings and reorderings of the shipping index and doorbell logic.
//!
//! `RUSTFLAGS="--cfg loom" cargo test -p vcast-ringbuf --test loom --target-dir target/loom`
#![cfg(loom)]

use std::task::Waker;
use std::time::Duration;

use loom::cell::UnsafeCell;
use loom::sync::atomic::Ordering::Relaxed;
use loom::sync::atomic::{AtomicBool, AtomicU64};
use loom::sync::{Arc, Condvar, Mutex};
use loom::thread;
use vcast_ringbuf::lane::{LaneReader, LaneWriter, Pushed, Ringer, Sleeper};
use vcast_ringbuf::{Doorbell, Fence, Reader, Writer, mailbox, oneshot, ring};

/// Loom cannot see mapped memory. This is accessed whenever the ring's bytes would be, so that loom
/// reports any two accesses that the indices fail to order.
#[derive(Clone, Default)]
struct Shadow(Arc<UnsafeCell<()>>);

impl Shadow {
    /// Fills the whole ring, if there is room.
    fn write_lap(&self, writer: &mut Writer) -> bool {
        let lap = writer.capacity();
        let room = writer.claim(lap).is_some();
        if room {
            self.0.with_mut(|_| ());
            writer.commit(writer.committed() + lap as u64);
        }
        room
    }

    fn read_byte(&self, reader: &Reader) -> bool {
        let from = reader.released();
        reader.read(from, from + 1).inspect(|_| self.0.with(|_| ())).is_some()
    }
}

/// Explores the interleavings with at most three preemptions, where all of them would take minutes.
fn bounded_model(story: impl Fn() + Send + Sync + 'static) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound.get_or_insert(3);
    model.check(story);
}

fn sleep_until(bell: &Doorbell, mut done: impl FnMut() -> bool) {
    while !done() {
        bell.arm();
        if done() {
            return bell.disarm();
        }
        bell.wait(None).unwrap();
        bell.disarm();
    }
}

#[test]
fn bytes_are_read_after_their_commit_and_reused_after_a_release_or_drop() {
    loom::model(|| {
        let (mut writer, [mut releasing, dropping]) = ring(1, 0).unwrap();
        let shadow = Shadow::default();
        let (first, second) = (shadow.clone(), shadow.clone());
        let releasing = thread::spawn(move || {
            if first.read_byte(&releasing) {
                releasing.release(u64::MAX);
            }
            releasing
        });
        let dropping = thread::spawn(move || second.read_byte(&dropping));
        assert!(shadow.write_lap(&mut writer));
        let reused = shadow.write_lap(&mut writer);
        dropping.join().unwrap();
        assert!(!reused || releasing.join().unwrap().released() > 0);
    });
}

#[test]
fn a_writer_that_is_gone_has_published_everything() {
    loom::model(|| {
        let (mut writer, [reader, _]) = ring(1, 0).unwrap();
        thread::spawn(move || writer.commit(3));
        if reader.writer_gone() {
            assert_eq!(reader.committed(), 3);
        }
    });
}

#[test]
fn a_sleeping_reader_misses_no_commit() {
    loom::model(|| {
        let (mut writer, [reader, _]) = ring(1, 0).unwrap();
        let bell = Arc::new(Doorbell::new().unwrap());
        let ringer = bell.clone();
        thread::spawn(move || {
            for to in 1..=2 {
                writer.commit(to);
                ringer.ring();
            }
        });
        sleep_until(&bell, || reader.committed() == 2);
    });
}

#[test]
fn racing_ringers_neither_lose_a_wake_up_nor_leave_the_descriptor_readable() {
    bounded_model(|| {
        let shared = Arc::new((Doorbell::new().unwrap(), [false; 2].map(AtomicBool::new)));
        let ringers = [0, 1].map(|me| {
            let shared = shared.clone();
            thread::spawn(move || {
                shared.1[me].store(true, Relaxed);
                shared.0.ring();
            })
        });
        let (bell, work) = &*shared;
        sleep_until(bell, || work.iter().all(|done| done.load(Relaxed)));
        ringers.into_iter().for_each(|ringer| ringer.join().unwrap());
        bell.disarm();
        assert!(bell.wait(Some(Duration::ZERO)).is_err(), "still readable");
    });
}

/// Here one light fence is enough to make the next one free, so the mode changes both ways among these rounds.
#[test]
fn one_side_of_an_asymmetric_fence_sees_the_other_while_its_mode_changes() {
    for starts_uneven in [false, true] {
        bounded_model(move || {
            let fence = Fence::asymmetric();
            if starts_uneven {
                fence.light();
            }
            let flags = Arc::new([[false; 2]; 2].map(|round| round.map(AtomicBool::new)));
            let (light_fence, light_flags) = (fence.clone(), flags.clone());
            let light = thread::spawn(move || {
                light_flags.each_ref().map(|[light, heavy]| {
                    light.store(true, Relaxed);
                    light_fence.light();
                    heavy.load(Relaxed)
                })
            });
            let heavy_saw = flags.each_ref().map(|[light, heavy]| {
                heavy.store(true, Relaxed);
                assert!(fence.heavy());
                light.load(Relaxed)
            });
            let light_saw = light.join().unwrap();
            assert!((light_saw[0] || heavy_saw[0]) && (light_saw[1] || heavy_saw[1]));
        });
    }
}

#[test]
fn a_third_thread_that_changes_the_mode_breaks_no_pair_of_fences() {
    for starts_uneven in [false, true] {
        bounded_model(move || {
            let shared = Arc::new((Fence::asymmetric(), AtomicBool::new(false), AtomicBool::new(false)));
            if starts_uneven {
                shared.0.light();
            }
            let (changer, ringer) = (shared.clone(), shared.clone());
            thread::spawn(move || if starts_uneven { _ = changer.0.heavy() } else { changer.0.light() });
            let light = thread::spawn(move || {
                ringer.1.store(true, Relaxed);
                ringer.0.light();
                ringer.2.load(Relaxed)
            });
            shared.2.store(true, Relaxed);
            shared.0.heavy();
            let heavy_saw = shared.1.load(Relaxed);
            assert!(light.join().unwrap() || heavy_saw);
        });
    }
}

#[test]
fn a_ringer_that_stands_in_leaves_the_sleeper_armed_for_the_next() {
    bounded_model(|| {
        let shared = Arc::new((Doorbell::asymmetric().unwrap(), AtomicBool::new(false)));
        let ringer = shared.clone();
        thread::spawn(move || {
            ringer.0.ring_unless(|| true);
            ringer.1.store(true, Relaxed);
            ringer.0.ring();
        });
        sleep_until(&shared.0, || shared.1.load(Relaxed));
    });
}

#[test]
fn what_an_entry_of_a_lane_refers_to_is_read_after_its_push_and_reused_after_its_free() {
    loom::model(|| {
        let (lane, shadow) = (Arc::new(([AtomicU64::new(0)], AtomicU64::new(0))), Shadow::default());
        let writing = {
            let (lane, shadow) = (lane.clone(), shadow.clone());
            thread::spawn(move || {
                let ((slots, freed), mut writer) = (&*lane, LaneWriter::default());
                for _ in 0..3 {
                    writer.refresh(freed).unwrap();
                    if writer.has_room(slots) {
                        shadow.0.with_mut(|_| ());
                        writer.push(slots, writer.pushed());
                    }
                }
            })
        };
        let ((slots, freed), mut reader, mut expected) = (&*lane, LaneReader::default(), 0);
        for _ in 0..3 {
            if let Some(entry) = reader.peek(slots).unwrap() {
                assert_eq!(entry, expected);
                shadow.0.with(|_| ());
                reader.free(freed);
                expected += 1;
            }
        }
        writing.join().unwrap();
    });
}

#[test]
fn a_copy_from_an_entry_is_intact_unless_that_is_found_revoked() {
    loom::model(|| {
        let lane = Arc::new(([AtomicU64::new(0)], AtomicU64::new(0), AtomicU64::new(0)));
        let shared = lane.clone();
        thread::spawn(move || {
            let ((slots, revoked, bytes), mut writer) = (&*shared, LaneWriter::default());
            bytes.store(1, Relaxed);
            writer.push(slots, 0);
            writer.revoke(revoked);
            bytes.store(2, Relaxed);
        });
        let ((slots, revoked, bytes), reader) = (&*lane, LaneReader::default());
        if reader.peek(slots).unwrap().is_some() {
            let copy = bytes.load(Relaxed);
            assert!(reader.is_revoked(revoked) || copy == 1);
        }
    });
}

/// What the writers of one reader's lanes share with it.
#[derive(Default)]
struct Lanes {
    slots: [[AtomicU64; 2]; 2],
    sleeps: AtomicU64,
    /// These two stand in for the eventfd.
    is_rung: Mutex<bool>,
    ringing: Condvar,
}

/// Each writer pushes as many entries as `counts` says. A lost wake-up is a deadlock, which loom reports.
fn no_entry_is_slept_through(counts: &'static [usize]) {
    bounded_model(move || {
        let lanes = Arc::new(Lanes::default());
        for (index, &count) in counts.iter().enumerate() {
            let lanes = lanes.clone();
            thread::spawn(move || {
                let (mut writer, mut ringer) = (LaneWriter::default(), Ringer::default());
                for _ in 0..count {
                    writer.push(&lanes.slots[index], 0);
                    if ringer.must_ring(Pushed::fence(), &lanes.sleeps) {
                        *lanes.is_rung.lock().unwrap() = true;
                        lanes.ringing.notify_all();
                    }
                }
            });
        }
        let (mut readers, mut sleeper, freed) = (<[LaneReader; 2]>::default(), Sleeper::default(), AtomicU64::new(0));
        let mut unread: usize = counts.iter().sum();
        while unread > 0 {
            *lanes.is_rung.lock().unwrap() = false;
            sleeper.arm(&lanes.sleeps);
            match (0..counts.len()).find(|&index| readers[index].peek(&lanes.slots[index]).unwrap().is_some()) {
                Some(index) => {
                    readers[index].free(&freed);
                    unread -= 1;
                }
                None => {
                    let mut is_rung = lanes.is_rung.lock().unwrap();
                    while !*is_rung {
                        is_rung = lanes.ringing.wait(is_rung).unwrap();
                    }
                }
            }
            sleeper.disarm(&lanes.sleeps);
        }
    });
}

#[test]
fn a_reader_of_lanes_sleeps_through_no_entry_of_one_writer() {
    no_entry_is_slept_through(&[2]);
}

#[test]
fn a_reader_of_lanes_sleeps_through_no_entry_of_two_writers() {
    no_entry_is_slept_through(&[1, 1]);
}

/// Three posts go through two cells, so one is used again, while the reader closes the mailbox.
#[test]
fn a_mailbox_hands_over_exactly_the_posts_that_it_accepted() {
    bounded_model(|| {
        let (mailbox, mut reader) = mailbox::<u8>(2);
        let mailbox = Arc::new(mailbox);
        let senders = [&[1, 2][..], &[3]].map(|values| {
            let mailbox = mailbox.clone();
            let post = move |&value: &u8| Some((mailbox.post(|cell| *cell = value).ok()?, value));
            thread::spawn(move || values.iter().filter_map(post).collect::<Vec<_>>())
        });
        let mut taken = Vec::new();
        reader.take(|number, value| taken.push((number, *value)));
        reader.close();
        while reader.take(|number, value| taken.push((number, *value))) {}
        let mut accepted = senders.map(|sender| sender.join().unwrap()).concat();
        accepted.sort_unstable();
        assert_eq!(taken, accepted);
    });
}

#[test]
fn a_slot_gives_its_value_once_and_a_waiter_that_missed_it_is_woken() {
    bounded_model(|| {
        let (filler, mut slot) = oneshot();
        let filling = thread::spawn(move || filler.fill(7).is_some());
        let waker = Some(Waker::noop());
        let early = slot.poll(waker).or_else(|| slot.poll(None)).or_else(|| slot.poll(waker));
        let renewed = early.and_then(|_| slot.renew());
        let wakes = filling.join().unwrap();
        assert!(early.is_some() || wakes);
        assert_eq!(early.xor(slot.poll(waker)), Some(7));
        // Only a poll after the renewal waits for the next value.
        let is_awaited = renewed.is_some();
        let filler = renewed.or_else(|| slot.renew()).unwrap();
        assert_eq!(filler.fill(8).is_some(), is_awaited);
        assert_eq!(slot.poll(None), Some(8));
    });
}
