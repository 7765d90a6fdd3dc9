//! Starts and stops a node's engine, and lets the handles reach it in either mode.

use std::io;
use std::os::fd::AsFd;
use std::sync::mpsc::sync_channel;
use std::sync::{Arc, Mutex, OnceLock};
use std::task::{Wake, Waker};
use std::thread::{JoinHandle, Thread, ThreadId};
use std::time::{Duration, Instant};

use vcast_ringbuf::ParentOnly;
use vcast_sync::lock;
use vcast_transport::{current_thread, spawn_thread};

use super::engine::{Engine, Parts};
use super::hub::{Hub, Signal};
use super::name::Name;
use super::network::{self, NodeInfo};
use super::poller::Poller;
use super::resolver;
use super::stand_in::SharedEngine;
use super::upkeep::{self, Task};
use crate::protocol::app::{Item, Loss, SendError, Shared};
use crate::protocol::settings::{TICKS_TO_LEAVE, TICKS_TO_SUSPECT};
use crate::user_key::UserKey;
use crate::{Config, Error, Keyring, TransportKind};

const QUEUE_LEN: usize = 4096;
/// How long an application's thread stays awake for the engine's.
const SPIN: Duration = Duration::from_micros(30);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Thread,
    Inline,
}

enum Driver {
    Thread {
        thread: Mutex<Option<JoinHandle<()>>>,
        /// The engine, if the application's threads may run it too.
        shared: Option<Arc<SharedEngine>>,
    },
    /// Only the owner ever takes the lock.
    Inline { owner: ThreadId, engine: Box<Mutex<Option<Engine>>> },
}

/// The part of a node that every handle holds. The last one to go closes it.
pub struct Core {
    pub hub: Arc<Hub>,
    pub info: NodeInfo,
    pub poller: OnceLock<Poller>,
    pub ring_size: usize,
    pub busy_poll: bool,
    /// How long a leave waits without progress.
    leave_timeout: Duration,
    driver: ParentOnly<Driver>,
    _upkeep: ParentOnly<Vec<Task>>,
}

/// Makes the engine, on the thread that will drive it.
fn open(parts: Parts) -> Result<(Engine, NodeInfo), Error> {
    let (transport, info) = network::open(
        &parts.config,
        &parts.name.text,
        &parts.interface,
        parts.keys.as_ref(),
        parts.hub.engine_bell.as_fd(),
    )?;
    if let Some(id) = parts.config.pin
        && !(id < libc::CPU_SETSIZE as usize && core_affinity::set_for_current(core_affinity::CoreId { id }))
    {
        let allowed = core_affinity::get_core_ids().unwrap_or_default().iter().map(|core| core.id).collect();
        return Err(Error::CoreUnavailable { core: id, allowed });
    }
    Ok((Engine::new(parts, transport, info.clone()), info))
}

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

/// Does what [`Core::dispatch`] does, without keeping the node open.
struct Dispatcher {
    hub: Arc<Hub>,
    shared: ParentOnly<Arc<SharedEngine>>,
}

impl Wake for Dispatcher {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.hub.engine_bell.ring_unless(|| !self.shared.is_inherited() && self.shared.send());
    }
}

impl Core {
    pub fn start(config: Config, mode: Mode) -> Result<(Self, rtrb::Consumer<Item>), Error> {
        config.validate()?;
        let interface = network::choose_interface(&config)?;
        let keys = network::load_keys(&config, &interface)?;
        let name = Name::new(&config)?;
        let (hub, commands) = Hub::new()?;
        let (hub, busy_poll, ring_size) = (Arc::new(hub), config.busy_poll, config.ring_size);
        let (seeds, mut upkeep) = resolver::start(&hub, &config, &interface)?;
        if let (Some(path), Some(keys)) = (config.key_file.clone(), &keys) {
            upkeep.push(upkeep::reload_keys(hub.clone(), keys.clone(), move |_| Keyring::load(&path))?);
        } else if let (Some(user_key), Some(keys)) = (UserKey::for_node(&config, &interface), &keys) {
            upkeep.push(upkeep::reload_keys(hub.clone(), keys.clone(), move |in_use| user_key.refresh(in_use))?);
        }
        if !interface.loopback {
            upkeep.push(upkeep::follow_interface(hub.clone(), config.interface.clone(), interface.clone())?);
        }
        let leave_timeout = config.failure_timeout / TICKS_TO_SUSPECT * TICKS_TO_LEAVE;
        let (queue, events) = rtrb::RingBuffer::new(QUEUE_LEN);
        let parts = Parts { hub: hub.clone(), commands, queue, config, name, interface, keys, seeds };

        let (driver, info) = if mode == Mode::Inline {
            let (engine, info) = open(parts)?;
            (Driver::Inline { owner: std::thread::current().id(), engine: Box::new(Mutex::new(Some(engine))) }, info)
        } else {
            // A pinned engine is meant to keep its work on its core, and AF_XDP needs its thread's privileges.
            let is_shared = parts.config.pin.is_none() && parts.config.transport != TransportKind::Xdp;
            let shared = is_shared.then(|| SharedEngine::new(hub.clone())).transpose()?.map(Arc::new);
            let ((tell, told), lender) = (sync_channel(1), shared.clone());
            let thread = spawn_thread("vcast-engine", move || match open(parts) {
                Ok((mut engine, info)) => {
                    tell.send(Ok(info)).ok();
                    if let Some(lender) = lender {
                        return lender.run(engine);
                    }
                    let outcome = engine.run();
                    engine.stop(outcome);
                }
                Err(error) => drop(tell.send(Err(error))),
            })?;
            (Driver::Thread { thread: Mutex::new(Some(thread)), shared }, told.recv().unwrap_or(Err(Error::Closed))?)
        };
        let (driver, upkeep) = (ParentOnly::new(driver), ParentOnly::new(upkeep));
        Ok((
            Self { hub, info, poller: OnceLock::new(), ring_size, busy_poll, leave_timeout, driver, _upkeep: upkeep },
            events,
        ))
    }

    #[inline]
    pub fn is_inline(&self) -> bool {
        matches!(*self.driver, Driver::Inline { .. })
    }

    fn own_engine(&self) -> Option<&Mutex<Option<Engine>>> {
        match &*self.driver {
            Driver::Inline { owner, engine } if Some(*owner) == current_thread() && !self.driver.is_inherited() => {
                Some(engine)
            }
            _ => None,
        }
    }

    /// The engine, if it has a thread for which the application's threads may stand in.
    pub fn shared_engine(&self) -> Option<&SharedEngine> {
        match &*self.driver {
            Driver::Thread { shared, .. } if !self.driver.is_inherited() => shared.as_deref(),
            _ => None,
        }
    }

    /// Follows a commit. If the engine sleeps, this thread sends the message itself, or else wakes the engine.
    #[inline]
    pub fn dispatch(&self) {
        self.hub.engine_bell.ring_unless(|| self.send_here());
    }

    /// A waker that [dispatches](Self::dispatch).
    pub fn dispatcher(&self) -> Waker {
        match &*self.driver {
            Driver::Thread { shared: Some(shared), .. } => {
                Arc::new(Dispatcher { hub: self.hub.clone(), shared: ParentOnly::new(shared.clone()) }).into()
            }
            _ => self.hub.clone().into(),
        }
    }

    #[cold]
    fn send_here(&self) -> bool {
        self.shared_engine().is_some_and(SharedEngine::send)
    }

    /// Has the engine look again. An inline one on this thread does that before it sleeps anyway,
    /// and a ring from within its last look would keep it from ever sleeping.
    pub fn ring_unless_driving(&self) {
        if self.own_engine().is_none() {
            self.hub.engine_bell.ring();
        }
    }

    /// Follows cycles that were not run for the sake of events: the application may go on to sleep
    /// on the descriptor, and they have disarmed the engine's doorbell and moved its deadline.
    pub fn rearm(&self) {
        if let Some(poller) = self.poller.get() {
            poller.arm_engine(self);
        }
    }

    /// Runs `work` if the engine is inline on this thread and has not stopped. An error stops it.
    pub fn drive<T>(&self, work: impl FnOnce(&mut Engine) -> io::Result<T>) -> Option<T> {
        let mut slot = lock(self.own_engine()?);
        match work(slot.as_mut()?) {
            Ok(value) if !slot.as_ref()?.is_closed() => Some(value),
            outcome => {
                slot.take()?.stop(outcome.map(drop));
                None
            }
        }
    }

    /// Keeps an inline engine running while its thread has other work, such as events to hand over or a snapshot to save.
    #[inline]
    pub fn cycle_if_due(&self) {
        /// The engine gets a cycle this often.
        const INLINE_TURN: Duration = Duration::from_micros(500);
        if self.is_inline() {
            self.drive(|engine| if engine.since_last_cycle() > INLINE_TURN { engine.cycle() } else { Ok(false) });
        }
    }

    /// Has the engine run `command`, and does not wait for it.
    pub fn post(&self, command: impl FnOnce(&mut Engine) + Send + 'static) {
        if self.driver.is_inherited() {
            return;
        }
        if self.own_engine().is_none() {
            return self.hub.post(command);
        }
        self.drive(|engine| {
            command(engine);
            Ok(())
        });
        self.hub.engine_bell.ring();
    }

    /// Has the engine run `command`, and returns its result.
    pub fn call<T: Send + 'static>(&self, command: impl FnOnce(&mut Engine) -> T + Send + 'static) -> Result<T, Error> {
        let (tell, told) = sync_channel(1);
        self.post(move |engine| drop(tell.send(command(engine))));
        told.recv().map_err(|_| self.hub.stopped().unwrap_or(Error::Closed))
    }

    /// Starts to leave the group of `shared`.
    pub fn leave(&self, shared: &Arc<Shared>) {
        let shared = shared.clone();
        shared.close();
        self.post(move |engine| {
            if let Some(role) = engine.roster.role(&shared) {
                role.leave();
            }
        });
    }

    pub fn force(&self, shared: &Arc<Shared>) -> Result<(), Error> {
        let shared = shared.clone();
        let forced = self.call(move |engine| Some(engine.roster.role(&shared)?.force(None)))?;
        if forced == Some(true) { Ok(()) } else { Err(Error::NotBlocked) }
    }

    /// Asks that the member with `name` be given a vote in the journaled group of `shared`, or lose it.
    pub fn change_voter(&self, shared: &Arc<Shared>, name: &str, add: bool) -> Result<(), Error> {
        let (shared, name) = (shared.clone(), name.to_owned());
        self.call(move |engine| engine.roster.role(&shared).map(|role| role.change_voter(name, add)))?
            .ok_or(Error::Closed)
    }

    /// The error for `len` bytes that were not sent, where `max` may be.
    pub fn refusal(&self, error: SendError, len: usize, max: usize) -> Error {
        match error {
            SendError::Full => Error::Full,
            SendError::TooLarge => Error::TooLarge { len, max },
            SendError::Closed => self.hub.stopped().unwrap_or(Error::Closed),
            SendError::ForeignToken => Error::ForeignToken,
            SendError::AlreadyReplied => Error::AlreadyReplied,
        }
    }

    /// Whether a thread that has waited for the engine's since `start` should look again without sleeping.
    pub fn spins(&self, start: Instant) -> bool {
        let spins = self.busy_poll || start.elapsed() < SPIN;
        if spins {
            std::thread::yield_now();
        }
        spins
    }

    /// Waits until `check` finds something, looking again after each `signal` and at least every `slice`.
    pub fn wait_for<T>(
        &self,
        signal: &Signal,
        timeout: Duration,
        slice: Duration,
        mut check: impl FnMut() -> Option<Result<T, Error>>,
    ) -> Result<T, Error> {
        let (start, mut drove) = (Instant::now(), false);
        loop {
            let (stopped, left) = (self.hub.stopped(), timeout.saturating_sub(start.elapsed()));
            let mut found = check().or(stopped.map(Err));
            if found.is_none() {
                if let Some(shared) = self.shared_engine() {
                    shared.recall();
                }
                let driven = self.drive(|engine| {
                    engine.turn(left.min(slice), &mut || {
                        found = check();
                        found.is_some()
                    })
                });
                drove |= driven.is_some();
                if driven.is_none() && !self.spins(start) {
                    found = signal.check_or_wait(left.min(slice), || check().or(self.hub.stopped().map(Err)));
                }
            }
            if let Some(found) = found.or_else(|| left.is_zero().then(|| check().unwrap_or(Err(Error::TimedOut)))) {
                if drove {
                    self.rearm();
                }
                return found;
            }
        }
    }

    /// Waits for at most `timeout` until `poll` finds something. Before the thread sleeps, `poll` is given a waker,
    /// which must be woken when it may find something.
    pub fn block_on<T>(&self, timeout: Duration, mut poll: impl FnMut(Option<&Waker>) -> Option<T>) -> Option<T> {
        let mut found = poll(None);
        if found.is_some() || self.driver.is_inherited() {
            return found;
        }
        if timeout.is_zero() && !self.is_inline() {
            return self.shared_engine().is_some_and(SharedEngine::glance).then(|| poll(None)).flatten();
        }
        if let Some(shared) = self.shared_engine() {
            if let Some(outcome) = shared.block_on(timeout, self.busy_poll, &mut poll) {
                return outcome;
            }
            shared.recall();
        }
        let (start, mut drove) = (Instant::now(), false);
        loop {
            let left = timeout.saturating_sub(start.elapsed());
            let driven = self.drive(|engine| {
                engine.turn(left, &mut || {
                    found = poll(None);
                    found.is_some()
                })
            });
            drove |= driven.is_some();
            if driven.is_none() && !left.is_zero() && !self.spins(start) {
                found = poll(Some(&Arc::new(Unpark(std::thread::current())).into()));
                if found.is_none() {
                    std::thread::park_timeout(left);
                }
            }
            found = found.or_else(|| poll(None));
            if found.is_some() || left.is_zero() {
                if drove {
                    self.rearm();
                }
                return found;
            }
        }
    }

    /// Leaves every group and stops the engine. An inline engine can do that only on its own thread.
    pub fn close(&self) -> Result<(), Error> {
        if self.driver.is_inherited() {
            // A forked child has no engine.
            return Ok(());
        }
        let first = self.hub.domain.losses.begin_close();
        match &*self.driver {
            Driver::Thread { thread, .. } => {
                self.hub.post(Engine::close);
                // The lock is held throughout, so that a second close waits too.
                let mut thread = lock(thread);
                if let Some(thread) = thread.take() {
                    thread.join().ok();
                }
            }
            Driver::Inline { .. } if self.own_engine().is_none() => self.close_from_afar()?,
            Driver::Inline { .. } => {
                self.drive(|engine| {
                    engine.close();
                    engine.run()
                });
            }
        }
        match (self.hub.domain.losses.take(), self.hub.stopped()) {
            (Some(Loss { group, cause }), _) => Err(Error::Undelivered { group, cause }),
            (None, Some(failure @ Error::Failed(_))) if first => Err(failure),
            _ => Ok(()),
        }
    }

    /// Closes the node for a caller that cannot be given an error.
    pub fn close_and_log(&self) {
        match self.close() {
            Ok(()) => {}
            Err(Error::TimedOut) => {
                tracing::error!(
                    "{}: messages were lost, because an inline node was dropped by another thread than its own",
                    self.info.name
                );
            }
            Err(error) => tracing::error!("{}: {error}", self.info.name),
        }
    }

    /// Asks the thread of an inline engine to close it, and waits until no message, request or state depends on that
    /// thread any more.
    fn close_from_afar(&self) -> Result<(), Error> {
        let groups = self.hub.domain.live_groups();
        for group in &groups {
            group.close();
        }
        self.hub.try_post(Engine::close);
        let check = || {
            let is_sending = groups.iter().any(|group| group.has_pending_sends());
            (!is_sending && self.hub.domain.transfers().is_empty()).then_some(Ok(()))
        };
        match self.wait_for(&self.hub.stable, self.leave_timeout, self.leave_timeout, check) {
            // The engine has stopped, and has recorded what was lost.
            Err(Error::Closed | Error::Failed(_)) => Ok(()),
            outcome => outcome,
        }
    }
}

impl Drop for Core {
    fn drop(&mut self) {
        if self.is_inline() && self.own_engine().is_none() {
            // No handle is left through which the engine's thread could run it.
            self.leave_timeout = Duration::ZERO;
        } else if std::thread::panicking() {
            self.post(Engine::fail);
        }
        self.close_and_log();
    }
}
