//! Explores the interleavings and reorderings of the shipping code at the thread boundary.
//!
//! `RUSTFLAGS="--cfg loom" cargo test -p vcast-sync --test loom --target-dir target/loom`
//!
//! Loom cannot run `membarrier`. The models use the symmetric fence, whose promise is the same.
#![cfg(loom)]

use std::sync::Arc;
use std::time::Duration;

use loom::sync::atomic::AtomicU64;
use loom::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use loom::thread::{self, JoinHandle};
use vcast_ringbuf::Fence;
use vcast_sync::{Activations, ClaimGate, Epoch, FenceQueue, Liveness, Room, Signal, VectorTime};

fn model(run: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(3);
    builder.check(run);
}

fn spawn<S: 'static, T: 'static>(shared: &Arc<S>, run: impl FnOnce(&S) -> T + 'static) -> JoinHandle<T> {
    let shared = shared.clone();
    thread::spawn(move || run(&shared))
}

#[test]
fn a_vector_time_never_mixes_two_views() {
    const OLD: Epoch = Epoch { life: 0, view: 1 };
    const NEW: Epoch = Epoch { life: 1, view: 2 };
    model(|| {
        let time = Arc::new(VectorTime::<2>::default());
        time.restart(OLD, 1);
        time.advance(0, 10);
        spawn(&time, |time| {
            let mut entries = Vec::new();
            let epoch = time.read(&mut entries, |entry| entry);
            assert!(matches!((epoch, &entries[..]), (OLD, [10]) | (NEW, [0 | 20, 0])), "{epoch:?} {entries:?}");
        });
        time.restart(NEW, 2);
        time.advance(0, 20);
    });
}

/// A group that is active, and whose activation has been noticed.
struct Group {
    all: Activations,
    liveness: Liveness,
    work: AtomicU64,
}

impl Group {
    fn active() -> Arc<Self> {
        let all = Activations::new(Fence::SYMMETRIC);
        let liveness = Liveness::new(&all);
        liveness.mark_active(&all);
        Arc::new(Self { all, liveness, work: AtomicU64::new(0) })
    }

    fn act(&self) {
        self.work.store(1, Release);
        self.liveness.mark_active(&self.all);
    }

    fn cool(&self) -> bool {
        self.liveness.cool(&self.all)
    }

    /// Looks and cools as the engine does. Returns the work that it had found if the group came to rest.
    fn attend(&self, steps: usize) -> Option<u64> {
        (0..steps).find_map(|_| {
            let found = self.work.load(Acquire);
            (!self.cool()).then_some(found)
        })
    }

    fn was_activated_again(&self) -> bool {
        self.all.count() > 1 && self.liveness.activated_at() > 1
    }
}

#[test]
fn work_is_found_before_a_group_rests_or_activates_it_again() {
    model(|| {
        let group = Group::active();
        let application = spawn(&group, Group::act);
        let found = group.attend(3);
        application.join().unwrap();
        assert!(found != Some(0) || group.was_activated_again());
    });
}

#[test]
fn a_group_relies_only_on_fences_that_follow_the_start_of_its_cooling() {
    for other_steps_before in 0..=2 {
        model(move || {
            let group = Group::active();
            let other = Liveness::new(&group.all);
            other.mark_active(&group.all);
            let application = spawn(&group, Group::act);
            for _ in 0..other_steps_before {
                other.cool(&group.all);
            }
            group.cool();
            other.cool(&group.all);
            let found = group.attend(2);
            application.join().unwrap();
            assert!(found != Some(0) || group.liveness.activated_at() > 2);
        });
    }
}

#[test]
fn a_sender_that_stops_watching_a_group_has_seen_its_work_or_sees_it_activated() {
    model(|| {
        let group = Group::active();
        let application = spawn(&group, Group::act);
        let watcher = spawn(&group, |group| {
            let seen = group.all.settled_count();
            (group.liveness.is_resting() && group.work.load(Acquire) == 0).then_some(seen)
        });
        group.attend(3);
        application.join().unwrap();
        if let Some(seen) = watcher.join().unwrap() {
            assert!(group.all.count() > seen && group.liveness.activated_at() > seen);
        }
    });
}

#[test]
fn the_engine_never_passes_a_fence_whose_cause_has_not_spread() {
    const SPREAD: bool = true;
    model(|| {
        let log = Arc::new((FenceQueue::default(), AtomicU64::new(8)));
        log.0.raise(0, vec![SPREAD], |_, _| false);
        let sender = spawn(&log, |(fences, committed)| {
            fences.raise(8, vec![!SPREAD], |_, _| false);
            committed.store(16, Release);
        });
        let (fences, committed) = &*log;
        fences.lower(|&spread| spread);
        let committed = committed.load(Acquire);
        assert_eq!(committed.min(fences.first()), 8);
        sender.join().unwrap();
        assert_eq!(fences.first(), 8);
    });
}

#[test]
fn a_claim_is_refused_or_committed_or_seen_by_the_close() {
    model(|| {
        let log = Arc::new((ClaimGate::new(Fence::SYMMETRIC), AtomicU64::new(0)));
        let sender = spawn(&log, |(gate, committed)| {
            gate.raise(1);
            if gate.version() == 0 || !gate.is_closed() {
                committed.store(8, Relaxed);
            }
            gate.lower();
        });
        let (gate, committed) = &*log;
        gate.close();
        let last = (!gate.is_raised()).then(|| committed.load(Relaxed));
        sender.join().unwrap();
        assert!(last.is_none_or(|last| last == committed.load(Relaxed)));
    });
}

#[test]
fn a_claim_that_is_dropped_late_does_not_hide_a_later_one() {
    model(|| {
        let gate = Arc::new(ClaimGate::new(Fence::SYMMETRIC));
        gate.raise(1);
        gate.abandon(1);
        assert!(!gate.is_raised());
        gate.raise(2);
        let dropper = spawn(&gate, |gate| gate.abandon(1));
        assert!(gate.is_raised());
        dropper.join().unwrap();
        assert!(gate.is_raised());
    });
}

/// Loom reports a lost wake-up as a deadlock.
#[test]
fn a_sender_that_waits_for_room_is_woken() {
    model(|| {
        let log = Arc::new((Room::default(), Signal::default(), AtomicU64::new(0)));
        let sender = spawn(&log, |(room, signal, limit)| {
            let claim = || {
                let has_room = limit.load(Acquire) >= 8;
                if !has_room {
                    room.want(8);
                }
                has_room.then_some(())
            };
            while signal.check_or_wait(Duration::MAX, claim).is_none() {}
            room.want(u64::MAX);
        });
        let (room, signal, limit) = &*log;
        limit.store(8, Release);
        while room.wanted() != u64::MAX {
            if room.offer(|end| end <= 8).wake {
                signal.notify();
            }
            thread::yield_now();
        }
        sender.join().unwrap();
    });
}

#[test]
fn a_change_is_seen_or_wakes_its_waiter() {
    model(|| {
        let shared = Arc::new((Signal::default(), AtomicU64::new(0)));
        spawn(&shared, |(signal, stable)| {
            stable.store(1, Release);
            signal.notify();
        });
        let (signal, stable) = &*shared;
        while signal.check_or_wait(Duration::MAX, || (stable.load(Acquire) == 1).then_some(())).is_none() {}
    });
}

#[test]
fn a_refusal_gets_one_event_and_only_once_there_is_room() {
    model(|| {
        let room = Arc::new(Room::default());
        let sender = spawn(&room, |room| {
            room.want(8);
            room.expect_event();
        });
        assert!(!room.offer(|_| false).event);
        let early = room.offer(|_| true).event;
        sender.join().unwrap();
        assert_ne!(early, room.offer(|_| true).event);
        assert_eq!(room.wanted(), 0);
    });
}
