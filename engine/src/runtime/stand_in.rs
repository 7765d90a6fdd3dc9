//! Lets the application's threads run cycles while the engine's thread sleeps, which saves a wake-up each way.
//!
//! The engine is under a lock, which its own thread holds except while it sleeps. A *stand-in* is a thread that has
//! just committed a message, or a *receiver*: one that waits for events, for a reply, or for a replica's work. It only
//! ever tries the lock. Nothing is left undone, because:
//!
//! - The engine's doorbell stays armed throughout its sleep, whatever stand-ins do.
//! - A stand-in that cannot finish, or that a datagram has woken and that cannot get the lock, rings that doorbell.
//! - A stand-in that leaves a deadline behind moves the engine's timer forward to it.
//! - A cycle disarms the transport, so a stand-in that sleeps or leaves arms it again.
//!
//! A receiver that is [prompt](Attendance::is_prompt) is spared the last three: the engine's thread then wakes within
//! [`STANDBY`] anyway. While messages flow to such a receiver, that thread *stands by*, and datagrams do not wake it.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex, MutexGuard, TryLockError};
use std::task::{Wake, Waker};
use std::time::Duration;

use crossbeam_utils::CachePadded;
use vcast_ringbuf::Doorbell;

use super::attendance::{Attendance, Presence, STANDBY};
use super::engine::{self, Engine};
use super::hub::Hub;
use super::watchlist::Watchlist;
use super::yielding::YieldTimer;
use crate::protocol::cycle::Work;
use crate::protocol::time::Time;

/// A message that follows another this closely is part of a burst, which the engine's thread sends in fewer datagrams.
const BURST_GAP: Duration = Duration::from_micros(60);
/// A cycle that takes in more datagrams than this shows a load that is worth two threads.
const HEAVY_CYCLE: usize = 16;
/// For this long after such a cycle or a burst, the engine's thread spins even though the receiver could.
const LOAD_MEMORY: Duration = Duration::from_millis(10);
/// A standby ends when no message has moved for this long, since each of its periods costs a wake-up.
const STANDBY_LINGER: Duration = Duration::from_millis(2);
/// After this many periods the engine's thread takes a turn anyway, for the work that only it may do.
const STANDBY_PERIODS: usize = 20;
/// After the engine's thread has been awake for this long, a datagram does not wake the receiver.
const BUSY_AFTER: Duration = Duration::from_micros(300);
/// The most cycles that a stand-in runs before it goes on with its own work.
const CYCLES_TO_SETTLE: usize = 3;
/// How often a sender tries the lock, which a spinning receiver holds for about a microsecond at a time.
const LOCK_ATTEMPTS: usize = 64;
/// How long the receiver stays awake while another thread has the engine.
const LOCKED_OUT_SPIN: Duration = Duration::from_micros(30);
const LONGEST_SLEEP: Duration = Duration::from_secs(3600);

/// An engine that has a thread of its own, and that others may run while that thread sleeps.
pub struct SharedEngine {
    hub: Arc<Hub>,
    /// It is empty until the engine's thread has started, and after it has stopped.
    state: CachePadded<Mutex<Option<State>>>,
    engine_list: Watchlist,
    /// For the thread that receives events, and for one that waits for a session, a call or a replica's work.
    receiver_seat: Seat,
    caller_seat: Seat,
    /// It is locked by the thread in the caller's seat, and its waker rings the doorbell.
    caller_bell: Mutex<Arc<CallerBell>>,
    attendance: CachePadded<Attendance>,
    /// The thread that has waited for events since the last message, and whose next is therefore no part of a burst.
    waiter: AtomicUsize,
    /// A hint that the engine's thread has been awake for [`BUSY_AFTER`].
    is_busy: AtomicBool,
}

/// What one waiting thread sleeps on.
struct Seat {
    list: Watchlist,
    /// The deadline on that list.
    timer: AtomicU64,
    yields: YieldTimer,
}

impl Seat {
    fn new(bell: &Doorbell) -> io::Result<Self> {
        let list = Watchlist::new(bell.as_fd())?;
        Ok(Self { list, timer: AtomicU64::new(Time::NEVER.0), yields: YieldTimer::new(Time(0)) })
    }
}

struct CallerBell(Doorbell);

impl Wake for CallerBell {
    fn wake(self: Arc<Self>) {
        self.0.ring();
    }
}

struct State {
    engine: Engine,
    /// The deadline on the engine's list.
    timer: Time,
    /// While the engine's thread stands by, this is the end of the first period.
    standby_until: Option<Time>,
    /// Whether the latest cycle needs another.
    is_unsettled: bool,
    /// Until when the load counts as one for the engine's thread.
    loaded_until: Time,
    /// When a stand-in last finished sending.
    sent_at: Time,
    /// What went wrong in a stand-in's cycle. It stops the engine.
    failure: Option<io::Error>,
}

type Guard<'a> = MutexGuard<'a, Option<State>>;

/// Drops the engine on its own thread even after a panic, which tells the application that it has ended.
struct DropEngine<'a>(&'a SharedEngine);

impl Drop for DropEngine<'_> {
    fn drop(&mut self) {
        self.0.lock().take();
    }
}

/// The engine's own thread.
impl SharedEngine {
    pub fn new(hub: Arc<Hub>) -> io::Result<Self> {
        let caller_bell = Doorbell::new()?;
        Ok(Self {
            state: CachePadded::default(),
            engine_list: Watchlist::new(hub.engine_bell.as_fd())?,
            receiver_seat: Seat::new(&hub.events_bell)?,
            caller_seat: Seat::new(&caller_bell)?,
            caller_bell: Mutex::new(Arc::new(CallerBell(caller_bell))),
            attendance: CachePadded::new(Attendance::new()),
            waiter: AtomicUsize::new(0),
            is_busy: AtomicBool::new(false),
            hub,
        })
    }

    fn lock(&self) -> Guard<'_> {
        vcast_sync::lock(&self.state)
    }

    /// Runs `engine` on this thread, which has opened it, until it has closed or failed.
    pub fn run(&self, engine: Engine) {
        let _drop_engine = DropEngine(self);
        let mut guard = self.lock();
        let failure = self.watch(engine.fds()).err();
        *guard = Some(State {
            engine,
            timer: Time::NEVER,
            standby_until: None,
            is_unsettled: false,
            loaded_until: Time(0),
            sent_at: Time(0),
            failure,
        });
        while let Some(state) = guard.as_mut() {
            match self.work(state) {
                Ok(false) => {}
                outcome => {
                    let outcome = outcome.and_then(|_| state.engine.finish());
                    if let Some(state) = guard.take() {
                        state.engine.stop(outcome);
                    }
                    return;
                }
            }
            let standby = state.standby_until.map(|until| until - self.hub.clock());
            self.hub.tally.sleeps.add(1);
            drop(guard);
            let slept = match standby {
                Some(first) => self.stand_by(first),
                None => self.engine_list.sleep(),
            };
            self.hub.engine_bell.disarm();
            guard = self.lock();
            if let (Some(state), Err(error)) = (guard.as_mut(), slept) {
                state.failure = Some(error);
            }
        }
    }

    /// Sleeps for `first`, and then a [`STANDBY`] at a time while stand-ins run cycles. It leaves the lock to them.
    fn stand_by(&self, first: Duration) -> io::Result<()> {
        let (hub, mut period) = (&*self.hub, first);
        for _ in 0..STANDBY_PERIODS {
            let cycles = hub.tally.cycles.get();
            hub.engine_bell.wait(Some(period))?;
            let is_relieved = hub.tally.cycles.get() != cycles && self.attendance.is_attending(hub.clock());
            if !(is_relieved && hub.engine_bell.is_armed()) {
                break;
            }
            period = STANDBY;
        }
        Ok(())
    }

    /// The seats come first, so that a datagram wakes a waiting thread rather than the engine's thread.
    fn watch(&self, fds: Vec<BorrowedFd<'_>>) -> io::Result<()> {
        for fd in fds {
            self.caller_seat.list.share(fd)?;
            self.receiver_seat.list.share(fd)?;
            self.engine_list.share(fd)?;
        }
        Ok(())
    }

    /// Runs cycles until the thread may sleep, with its doorbell armed and its timer set. Returns true instead if the
    /// engine has closed.
    fn work(&self, state: &mut State) -> io::Result<bool> {
        if self.state.is_poisoned() {
            return Err(io::Error::other("a cycle panicked on a thread of the application"));
        }
        if let Some(failure) = state.failure.take() {
            return Err(failure);
        }
        let (bell, woke_at) = (&self.hub.engine_bell, self.hub.clock());
        let (busy_at, yields) = (woke_at + BUSY_AFTER, YieldTimer::new(woke_at));
        while !state.engine.is_closed() {
            if state.engine.needs_own_thread() {
                state.engine.turn(engine::LONGEST_SLEEP, &mut || false)?;
                continue;
            }
            if state.engine.now() >= busy_at && !self.is_busy.load(Relaxed) {
                self.is_busy.store(true, Relaxed);
            }
            if self.own_cycle(state)? {
                yields.yield_if_due(state.engine.now(), || self.hub.clock());
                continue;
            }
            if state.engine.stays_awake() && !self.leaves_spinning_to_receiver(state) {
                std::thread::yield_now();
                continue;
            }
            bell.arm();
            if !self.own_cycle(state)? && !state.engine.rest().is_zero() {
                self.prepare_sleep(state)?;
                return Ok(false);
            }
            bell.disarm();
        }
        Ok(true)
    }

    /// Runs the commands and one cycle. Returns whether the engine's thread has more to do.
    fn own_cycle(&self, state: &mut State) -> io::Result<bool> {
        let commanded = state.engine.attend();
        let work = state.engine.exchange()?;
        self.note_work(state, work);
        Ok(commanded || state.is_unsettled || state.engine.needs_own_thread())
    }

    /// Returns false if the load is one for the engine's thread.
    fn note_work(&self, state: &mut State, work: Work) -> bool {
        state.is_unsettled = work.needs_another_cycle();
        if work.datagrams > HEAVY_CYCLE {
            self.note_load(state, STANDBY);
        }
        work.datagrams <= HEAVY_CYCLE
    }

    fn note_load(&self, state: &mut State, charge: Duration) {
        self.attendance.charge(charge);
        if !self.attendance.is_prompt() {
            state.loaded_until = state.engine.now() + LOAD_MEMORY;
        }
    }

    /// Two spinning threads would only keep each other from the engine, and perhaps from a core.
    fn leaves_spinning_to_receiver(&self, state: &State) -> bool {
        let now = state.engine.now();
        now >= state.loaded_until
            && match self.attendance.presence() {
                Presence::Spinning => true,
                // It may have gone to sleep only because this thread had the engine.
                Presence::Listening => !state.engine.polls_busily(),
                Presence::Away(_) => self.attendance.is_attending(now),
            }
    }

    /// Chooses between standing by and watching the sockets, and sets the time to wake.
    fn prepare_sleep(&self, state: &mut State) -> io::Result<()> {
        self.watch(state.engine.take_new_fds())?;
        // Even during a standby, since the receiver may be asleep on the sockets.
        state.engine.arm();
        self.is_busy.store(false, Relaxed);
        let (now, deadline) = (state.engine.now(), state.engine.deadline());
        let has_traffic = state.engine.polls_busily() || now - state.engine.last_message() < STANDBY_LINGER;
        if !(has_traffic && self.attendance.is_attending(now)) {
            state.standby_until = None;
            return self.set_timer(state, deadline.min(now + engine::LONGEST_SLEEP));
        }
        // A receiver that sleeps does not know the deadlines that this thread's cycles have set.
        let is_asleep = self.attendance.presence() == Presence::Listening;
        state.standby_until = Some(if is_asleep { deadline.min(now + STANDBY) } else { now + STANDBY });
        Ok(())
    }

    fn set_timer(&self, state: &mut State, deadline: Time) -> io::Result<()> {
        if deadline != state.timer {
            self.engine_list.wake_after(deadline - self.hub.clock())?;
            state.timer = deadline;
        }
        Ok(())
    }
}

/// The application's threads.
impl SharedEngine {
    /// Runs `work` if the engine's thread sleeps and nobody else stands in.
    fn stand_in<T>(&self, attempts: usize, work: impl FnOnce(&mut State) -> io::Result<T>) -> Option<T> {
        for _ in 0..attempts {
            let mut guard = match self.state.try_lock() {
                Ok(guard) => guard,
                Err(TryLockError::Poisoned(_)) => return None,
                Err(TryLockError::WouldBlock) => {
                    std::hint::spin_loop();
                    continue;
                }
            };
            let state = guard.as_mut().filter(|state| state.failure.is_none() && !state.engine.needs_own_thread())?;
            let outcome = match work(state) {
                Ok(outcome) => Some(outcome),
                Err(error) => {
                    state.failure = Some(error);
                    None
                }
            };
            let needs_own_thread = outcome.is_none() || state.engine.needs_own_thread();
            drop(guard);
            if needs_own_thread {
                self.hub.engine_bell.ring();
            }
            return outcome;
        }
        None
    }

    /// Runs one cycle. Returns false if the load is one for the engine's thread.
    fn cycle(&self, state: &mut State) -> io::Result<bool> {
        let work = state.engine.cycle_as_stand_in()?;
        Ok(self.note_work(state, work))
    }

    /// Makes sure that the engine's thread wakes when it is next needed. Returns false if that is now.
    fn hand_back(&self, state: &mut State, is_receiver: bool) -> io::Result<bool> {
        let now = state.engine.now();
        let receiver_is_due = if is_receiver { self.attendance.is_prompt() } else { self.attendance.is_attending(now) };
        if receiver_is_due && state.engine.deadline() > now {
            if state.standby_until.is_none() {
                state.engine.arm();
                self.set_timer(state, state.timer.min(now + STANDBY))?;
            }
            return Ok(true);
        }
        if state.standby_until.is_some() {
            return Ok(false);
        }
        for _ in 0..CYCLES_TO_SETTLE {
            if state.is_unsettled && !self.cycle(state)? {
                return Ok(false);
            }
        }
        let deadline = state.engine.deadline();
        if state.is_unsettled || deadline <= state.engine.now() {
            return Ok(false);
        }
        state.engine.arm();
        self.set_timer(state, state.timer.min(deadline))?;
        Ok(true)
    }

    /// Sends what this thread has just committed. Returns false if the engine's thread must be woken for it.
    pub fn send(&self) -> bool {
        let sent = self.stand_in(LOCK_ATTEMPTS, |state| {
            let (now, has_waited) = (self.hub.clock(), self.waiter.swap(0, Relaxed) == Hub::this_thread());
            if has_waited {
                self.attendance.arrive(now);
            } else if now - state.sent_at < BURST_GAP {
                self.note_load(state, BURST_GAP);
                return Ok(false);
            }
            state.is_unsettled |= state.engine.send_as_stand_in()?.needs_another_cycle();
            let is_done = self.hand_back(state, has_waited)?;
            state.sent_at = self.hub.clock();
            if has_waited {
                self.attendance.set(Presence::Away(state.sent_at));
            }
            Ok(is_done)
        });
        sent == Some(true)
    }

    /// Ends a standby, because a thread is about to wait for the engine without standing in.
    pub fn recall(&self) {
        if self.attendance.is_prompt() {
            self.attendance.charge(STANDBY);
            self.hub.engine_bell.ring();
        }
    }

    /// Runs a cycle for a receiver that will not wait, if the engine's thread relies on it. Returns whether it did.
    #[inline]
    pub fn glance(&self) -> bool {
        let cycle = |state: &mut State| {
            if state.standby_until.is_some() && !self.cycle(state)? {
                self.hub.engine_bell.ring();
            }
            Ok(state.standby_until.is_some())
        };
        self.attendance.is_prompt() && self.stand_in(1, cycle) == Some(true)
    }

    /// Begins the receiver's wait for events, which lasts at most `timeout`.
    pub fn begin_wait(&self, timeout: Duration) -> Wait<'_> {
        self.wait_in(&self.receiver_seat, &self.hub.events_bell, timeout)
    }

    fn wait_in<'a>(&'a self, seat: &'a Seat, bell: &'a Doorbell, timeout: Duration) -> Wait<'a> {
        let called_at = self.hub.clock();
        // A long yield counts as an absence, since the engine's thread cannot rely on a receiver that has no core.
        let now = seat.yields.yield_if_due(called_at, || self.hub.clock());
        self.attendance.arrive(now);
        self.waiter.store(Hub::this_thread(), Relaxed);
        Wait {
            shared: self,
            seat,
            bell,
            end: called_at + timeout,
            deadline: Time::NEVER,
            has_stood_in: false,
            owes_cycle: false,
            last_turn: None,
            locked_out_at: now,
        }
    }

    /// Does what [`Core::block_on`](super::Core::block_on) does, as a receiver does. Returns `None` if another thread
    /// has the caller's seat, or the kernel refuses the sleep: the caller must then wait in the ordinary way.
    pub fn block_on<T>(
        &self,
        timeout: Duration,
        busy_poll: bool,
        poll: &mut impl FnMut(Option<&Waker>) -> Option<T>,
    ) -> Option<Option<T>> {
        let caller_bell = self.caller_bell.try_lock().ok()?;
        let bell = &caller_bell.0;
        let mut wait = self.wait_in(&self.caller_seat, bell, timeout);
        loop {
            wait.turn();
            let mut found = poll(None);
            let has_ended = self.hub.clock() >= wait.end;
            if found.is_none() && !has_ended && !wait.spins(busy_poll) {
                bell.arm();
                found = poll(Some(&caller_bell.clone().into()));
                let slept = if found.is_none() { wait.sleep() } else { Ok(()) };
                bell.disarm();
                slept.ok()?;
            }
            if found.is_some() || has_ended {
                return Some(found);
            }
        }
    }
}

/// The receiver, while it waits for events. Dropping this hands the engine back.
pub struct Wait<'a> {
    shared: &'a SharedEngine,
    seat: &'a Seat,
    bell: &'a Doorbell,
    end: Time,
    /// The engine's next deadline, if its own thread would sleep past that.
    deadline: Time,
    /// Whether it has run a cycle.
    has_stood_in: bool,
    /// Whether it may have been woken in place of the engine's thread, and has run no cycle since.
    owes_cycle: bool,
    /// What its latest turn found, unless another thread had the engine.
    last_turn: Option<Turn>,
    /// When it last woke or had the engine.
    locked_out_at: Time,
}

/// What the receiver should do if its turn has brought no event.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Turn {
    /// Take another at once.
    Again,
    /// Yield, and take another.
    Spin,
    Sleep,
}

impl Wait<'_> {
    /// Runs a cycle, unless another thread has the engine.
    pub fn turn(&mut self) {
        let shared = self.shared;
        self.last_turn = shared.stand_in(1, |state| {
            if !shared.cycle(state)? {
                shared.hub.engine_bell.ring();
            }
            (self.has_stood_in, self.owes_cycle, self.locked_out_at) = (true, false, state.engine.now());
            if state.is_unsettled {
                return Ok(Turn::Again);
            }
            if state.engine.stays_awake() {
                return Ok(if state.engine.watch_for_answer() { Turn::Again } else { Turn::Spin });
            }
            let deadline = state.engine.deadline();
            self.deadline =
                if state.standby_until.is_some() || deadline < state.timer { deadline } else { Time::NEVER };
            if deadline <= state.engine.now() {
                return Ok(Turn::Again);
            }
            state.engine.arm();
            Ok(Turn::Sleep)
        });
    }

    /// Whether the receiver should look again without sleeping, after a [`turn`](Self::turn) that brought no event.
    pub fn spins(&mut self, busy_poll: bool) -> bool {
        let spins = match self.last_turn {
            Some(Turn::Again) => return true,
            Some(Turn::Spin) => true,
            Some(Turn::Sleep) => false,
            None => busy_poll || self.shared.hub.clock() < self.locked_out_at + LOCKED_OUT_SPIN,
        };
        if spins {
            std::thread::yield_now();
        }
        spins
    }

    /// Sleeps until its doorbell, which is armed, rings, or until there is a cycle to run.
    pub fn sleep(&mut self) -> io::Result<()> {
        let (shared, hub) = (self.shared, &*self.shared.hub);
        // A datagram that this thread could not take would end a sleep on the sockets at once.
        let listens = self.last_turn.is_some() || !(self.owes_cycle || shared.is_busy.load(Relaxed));
        shared.attendance.set(if listens { Presence::Listening } else { Presence::Away(Time(0)) });
        if self.last_turn.is_none() {
            // The engine's thread must not rely on this one for a cycle or a deadline.
            if self.has_stood_in || self.owes_cycle || shared.attendance.is_prompt() {
                hub.engine_bell.ring();
            }
            (self.has_stood_in, self.deadline) = (false, Time::NEVER);
        }
        self.owes_cycle = listens;
        let slept = if listens {
            self.sleep_on_sockets()
        } else {
            self.bell.wait(Some((self.end - hub.clock()).min(LONGEST_SLEEP)))
        };
        shared.attendance.set(Presence::Spinning);
        self.locked_out_at = hub.clock();
        slept
    }

    fn sleep_on_sockets(&self) -> io::Result<()> {
        let (shared, deadline) = (self.shared, self.deadline.min(self.end));
        if self.seat.timer.swap(deadline.0, Relaxed) != deadline.0 {
            self.seat.list.wake_after(deadline - shared.hub.clock())?;
        }
        self.seat.list.sleep()
    }
}

impl Drop for Wait<'_> {
    fn drop(&mut self) {
        let shared = self.shared;
        let hand_back = || shared.stand_in(1, |state| shared.hand_back(state, true)) == Some(true);
        if self.owes_cycle || (self.has_stood_in && !hand_back()) {
            shared.hub.engine_bell.ring();
        }
        shared.attendance.set(Presence::Away(shared.hub.clock()));
    }
}
