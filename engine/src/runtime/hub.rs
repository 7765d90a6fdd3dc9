//! What a node's engine and its handles share.

use std::collections::VecDeque;
use std::io;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::sync::{Arc, Mutex, OnceLock};
use std::task::Wake;
use std::time::{Duration, Instant};

use crossbeam_utils::CachePadded;
use vcast_ringbuf::{Doorbell, Fence};

use super::engine::Engine;
use super::watch::Watch;
use crate::Error;
use crate::protocol::app::{Domain, Item};
use crate::protocol::counters::Counter;
use crate::protocol::time::Time;

pub type Command = Box<dyn FnOnce(&mut Engine) + Send>;

/// Wakes any number of threads and tasks that wait for one kind of change. It costs no lock while none does.
pub struct Signal {
    threads: vcast_sync::Signal,
    #[cfg(feature = "tokio")]
    tasks: tokio::sync::Notify,
    watch: Arc<Watch>,
}

impl Signal {
    fn new(watch: &Arc<Watch>) -> Self {
        Self {
            threads: vcast_sync::Signal::default(),
            #[cfg(feature = "tokio")]
            tasks: tokio::sync::Notify::new(),
            watch: watch.clone(),
        }
    }

    pub fn notify(&self) {
        if self.threads.notify() {
            #[cfg(feature = "tokio")]
            self.tasks.notify_waiters();
        }
        self.watch.fire();
    }

    /// Returns what `check` finds, or else sleeps until a change or the `timeout`.
    pub fn check_or_wait<T>(&self, timeout: Duration, check: impl FnOnce() -> Option<T>) -> Option<T> {
        self.threads.check_or_wait(timeout, check)
    }

    /// Looks again after each change, until `check` finds something.
    #[cfg(feature = "tokio")]
    pub async fn until<T>(&self, mut check: impl FnMut() -> Option<T>) -> T {
        let _waiter = self.threads.enter();
        loop {
            let changed = self.tasks.notified();
            std::sync::atomic::fence(std::sync::atomic::Ordering::SeqCst);
            match check() {
                Some(found) => return found,
                None => changed.await,
            }
        }
    }
}

/// A node's counters that belong to no group.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct NodeCounters {
    /// Duty cycles of the engine.
    pub cycles: u64,
    /// Times that it slept in the kernel.
    pub sleeps: u64,
    /// Datagrams dropped as too short, or not vcast's.
    pub malformed: u64,
    /// Datagrams dropped as belonging to a group that this node is not in.
    pub foreign: u64,
    /// Bursts that the kernel refused to send.
    pub send_errors: u64,
}

#[derive(Default)]
pub struct NodeTally {
    pub cycles: Counter,
    pub sleeps: Counter,
    pub malformed: Counter,
    pub foreign: Counter,
    pub send_errors: Counter,
}

/// How far the receiver of events has come, for senders that must not wait for themselves.
#[derive(Default)]
pub struct Progress {
    /// The thread that last looked for events, or 0.
    pub thread: AtomicUsize,
    /// How often it has looked.
    pub looks: AtomicU64,
    /// How many items it had taken when it last found nothing left to hand over.
    pub drained: AtomicU64,
}

pub struct Hub {
    pub domain: Arc<Domain>,
    /// When the node's clock showed 0.
    origin: Instant,
    pub engine_bell: Doorbell,
    pub events_bell: Doorbell,
    pub room: Signal,
    pub stable: Signal,
    /// Fired by both signals.
    #[cfg_attr(not(feature = "internals"), allow(dead_code, reason = "only the C ABI watches"))]
    pub watch: Arc<Watch>,
    commands: SyncSender<Command>,
    pub has_commands: CachePadded<AtomicBool>,
    /// How many items the engine has queued.
    pub queued: CachePadded<AtomicU64>,
    /// The time of the engine's latest cycle, to about a millisecond. It is cheaper to read than any clock.
    pub pulse: CachePadded<AtomicU64>,
    pub receiver: CachePadded<Progress>,
    pub tally: CachePadded<NodeTally>,
    /// Once the engine has stopped: why, unless it was asked to.
    end: OnceLock<Option<String>>,
    /// What did not fit in the queue by then.
    pub rest: Mutex<VecDeque<Item>>,
}

/// A hub's waker rings the engine's bell.
impl Wake for Hub {
    fn wake(self: Arc<Self>) {
        self.engine_bell.ring();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.engine_bell.ring();
    }
}

impl Hub {
    pub fn new() -> io::Result<(Self, Receiver<Command>)> {
        let (commands, receiver) = sync_channel(256);
        let watch = Arc::default();
        // With one fence for both, each sleep of the engine keeps a lightly loaded node from ever interrupting threads.
        let fence = Fence::asymmetric();
        let hub = Self {
            domain: Arc::new(Domain::new(fence.clone())),
            origin: Instant::now(),
            engine_bell: Doorbell::with_fence(fence)?,
            events_bell: Doorbell::new()?,
            room: Signal::new(&watch),
            stable: Signal::new(&watch),
            watch,
            commands,
            has_commands: CachePadded::default(),
            queued: CachePadded::default(),
            pulse: CachePadded::default(),
            receiver: CachePadded::default(),
            tally: CachePadded::default(),
            end: OnceLock::new(),
            rest: Mutex::default(),
        };
        Ok((hub, receiver))
    }

    /// The node's clock.
    #[inline]
    pub fn clock(&self) -> Time {
        Time(0) + self.origin.elapsed()
    }

    /// Has the engine run `command` in its next cycle, unless it has stopped.
    pub fn post(&self, command: impl FnOnce(&mut Engine) + Send + 'static) {
        self.commands.send(Box::new(command)).ok();
        self.announce_command();
    }

    /// The same, but gives up if the engine has stopped taking commands.
    pub fn try_post(&self, command: impl FnOnce(&mut Engine) + Send + 'static) {
        self.commands.try_send(Box::new(command)).ok();
        self.announce_command();
    }

    fn announce_command(&self) {
        self.has_commands.store(true, Release);
        self.engine_bell.ring();
    }

    pub fn stop(&self, failure: Option<String>) {
        self.end.get_or_init(|| failure);
        self.events_bell.ring();
        self.room.notify();
        self.stable.notify();
    }

    /// The error to give once the engine has stopped.
    pub fn stopped(&self) -> Option<Error> {
        self.end.get().map(|failure| failure.clone().map_or(Error::Closed, Error::Failed))
    }

    pub fn has_pending_events(&self) -> bool {
        self.queued.load(Acquire) != self.receiver.drained.load(Acquire)
    }

    pub fn counters(&self) -> NodeCounters {
        let NodeTally { cycles, sleeps, malformed, foreign, send_errors } = &*self.tally;
        NodeCounters {
            cycles: cycles.get(),
            sleeps: sleeps.get(),
            malformed: malformed.get(),
            foreign: foreign.get(),
            send_errors: send_errors.get(),
        }
    }

    /// A number that no other running thread has.
    #[inline]
    pub fn this_thread() -> usize {
        thread_local!(static PLACE: u8 = const { 0 });
        PLACE.with(|place| std::ptr::from_ref(place).addr())
    }
}
