//! A node: one engine, one event queue, and any number of groups.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::task::Waker;
use std::time::{Duration, Instant};

use crate::config::check_name;
use crate::protocol::app::{CallQueue, CallTable, ClientBoundary, ClientPort, Domain};
use crate::protocol::settings::{TICKS_TO_LEAVE, group_hash};
use crate::protocol::topic::topic_hash;
use crate::protocol::{Errand, Participant, Purpose};
use crate::runtime::{Core, Mode, NodeCounters, NodeInfo};
use crate::{
    Client, Config, ConfigError, Error, Events, Group, HowToJoin, Join, Journaled, Listen, Listener, Machine,
    Membership, Pipeline, Replica, Service, Session, Start, Topic, TransportKind,
};

/// How often a join looks whether the node has finished leaving that group.
const LEAVE_POLL: Duration = Duration::from_millis(1);

/// Makes a [`Node`]. For the settings that have no method here, start from a [`Config`].
#[derive(Clone, Debug)]
#[must_use]
pub struct Builder {
    config: Config,
    /// What is wrong with the environment's settings. The start of the node reports it.
    error: Option<ConfigError>,
}

impl Default for Builder {
    fn default() -> Self {
        match Config::from_env() {
            Ok(config) => config.into(),
            Err(error) => Self { config: Config::default(), error: Some(error) },
        }
    }
}

impl From<Config> for Builder {
    fn from(config: Config) -> Self {
        Self { config, error: None }
    }
}

impl Builder {
    /// This process's name in views.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.config.name = Some(name.into());
        self
    }

    /// The interface, by name, address or subnet. By default no packet leaves the machine.
    pub fn interface(mut self, interface: impl Into<String>) -> Self {
        self.config.interface = Some(interface.into());
        self
    }

    /// The file of the cluster key, with which every datagram is sealed.
    pub fn key_file(mut self, path: impl Into<PathBuf>) -> Self {
        self.config.key_file = Some(path.into());
        self
    }

    /// Sends in the clear, and lets in anyone who can reach the interface.
    pub fn insecure(mut self) -> Self {
        self.config.insecure = true;
        self
    }

    /// A few members as `HOST[:PORT]`, for networks without multicast.
    pub fn peers(mut self, peers: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.config.peers = peers.into_iter().map(Into::into).collect();
        self
    }

    /// The transport. One that is named outright is used or refused, never swapped.
    pub fn transport(mut self, kind: TransportKind) -> Self {
        self.config.transport = kind;
        self
    }

    /// Pins the engine's thread to `core`. Inline, that is the calling thread. Unlike an unpinned engine, a pinned one
    /// never runs on the threads that send or receive.
    pub fn pin(mut self, core: usize) -> Self {
        self.config.pin = Some(core);
        self
    }

    /// Never sleeps: the lowest latency, for a whole core.
    pub fn busy_poll(mut self) -> Self {
        self.config.busy_poll = true;
        self
    }

    /// Starts the node with a thread of its own for the engine.
    pub fn spawn(self) -> Result<(Node, Events), Error> {
        self.start(Mode::Thread)
    }

    /// Starts the node with the engine on the calling thread, which saves a core and two hand-offs.
    ///
    /// The engine then runs only inside this thread's calls that receive or wait, and in
    /// [`Node::poll`]. A message leaves at the next of those, and a thread that makes none for
    /// `failure_timeout` is taken for dead. Other threads may use the handles too, but their
    /// [`Node::join`] and [`Group::force`] wait for this one's next cycle, and only this one can
    /// leave gracefully when it drops the last handle.
    pub fn inline(self) -> Result<(Node, Events), Error> {
        self.start(Mode::Inline)
    }

    fn start(self, mode: Mode) -> Result<(Node, Events), Error> {
        if let Some(error) = self.error {
            return Err(error.into());
        }
        let (core, queue) = Core::start(self.config, mode)?;
        let core = Arc::new(core);
        Ok((Node { core: core.clone() }, Events::new(core, queue)))
    }
}

/// A process's presence on the network.
///
/// It runs until [`try_close`](Self::try_close), or until it, its [`Events`], its [`Group`]s and their
/// [`StateWriter`](crate::StateWriter)s have all been dropped. Either way it delivers what was sent and leaves its
/// groups gracefully. If that fails, `try_close` returns an error, while a drop can only log one.
///
/// The child of a `fork` has none of the node's sockets or rings. It may drop the handles, and must not use them.
#[derive(Clone)]
pub struct Node {
    core: Arc<Core>,
}

impl Node {
    /// A builder with the default settings, and those of the [environment](Config::from_env).
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// Gives an eventfd, and has it written once: when room is next made or a message becomes stable, or as soon as
    /// the node has stopped. It is for the C ABI, and is not part of the API.
    #[cfg(feature = "internals")]
    #[doc(hidden)]
    pub fn watch(&self) -> Result<std::os::fd::BorrowedFd<'_>, Error> {
        let hub = &self.core.hub;
        let fd = hub.watch.request()?;
        if hub.stopped().is_some() {
            hub.watch.fire();
        }
        Ok(fd)
    }

    /// Starts to join or found `group`, and returns at once. The first event of the group is its
    /// view, and messages sent before that wait for it.
    ///
    /// If this node is still leaving `group`, it first waits for that, for up to four times `failure_timeout`. So do
    /// the other calls that take part in a group or a topic. The events up to that [`Left`](crate::Event::Left) come
    /// before those of the new join.
    pub fn join(&self, group: &str, how: impl Into<HowToJoin>) -> Result<Group, Error> {
        self.await_leave(group_hash(group))?;
        let (name, how) = match how.into() {
            HowToJoin::Plain(how) => how.check(group)?,
            HowToJoin::Journaled(how) => {
                let ((options, store), name) = (how.open(group, false)?, group.to_owned());
                let (outbox, store) = self.core.call(move |engine| engine.join_journal(name, options, store))??;
                return Ok(Group::new(self.core.clone(), group, outbox, options.send_only).with_store(store));
            }
        };
        let outbox = self.core.call(move |engine| engine.join(name, how, |_, outbox| outbox))??;
        Ok(Group::new(self.core.clone(), group, outbox, how.send_only))
    }

    /// Waits while the node is leaving the group or topic with `hash`. The wait has a limit, because a leave can depend
    /// on events that only the caller would read.
    fn await_leave(&self, hash: u32) -> Result<(), Error> {
        let start = Instant::now();
        while let Some(tick) = self.core.call(move |engine| Some(engine.roster.leaver(hash)?.settings().tick()))?
            && start.elapsed() < tick * TICKS_TO_LEAVE
        {
            // This pauses, and runs an inline engine meanwhile.
            self.core.block_on(LEAVE_POLL, |_| None::<()>);
        }
        Ok(())
    }

    /// Opens `topic` only to publish to it. This node is handed none of its messages.
    pub fn publish(&self, topic: &str) -> Result<Topic, Error> {
        self.open_topic(topic, None)
    }

    /// Subscribes to `topic`. The handle can publish too, and this node is handed its own messages.
    pub fn subscribe(&self, topic: &str, start: Start) -> Result<Topic, Error> {
        self.open_topic(topic, Some(start))
    }

    fn open_topic(&self, topic: &str, start: Option<Start>) -> Result<Topic, Error> {
        check_name("topic", topic)?;
        self.await_leave(topic_hash(topic))?;
        let name = topic.to_owned();
        let outbox = self.core.call(move |engine| engine.open_topic(name, start))??;
        Ok(Topic(Group::new(self.core.clone(), topic, outbox, start.is_none())))
    }

    /// Like [`join`](Self::join), for a group whose members all answer requests.
    pub fn serve(&self, group: &str, how: impl Into<Join>) -> Result<Service, Error> {
        let (name, how) = Join { service: true, ..how.into() }.check(group)?;
        self.await_leave(group_hash(group))?;
        let call_queue = self.core.call(move |engine| engine.join(name, how, Participant::serve))??;
        Ok(Service::new(self.core.clone(), group, call_queue))
    }

    /// Starts to look for a member of the service `group`, and returns at once. Calls wait for one.
    /// The client is handed the group's views, as far as it hears of them.
    pub fn connect(&self, group: &str) -> Result<Client, Error> {
        let call_queue = self.attach(group, Purpose::Client)?;
        Ok(Client::new(self.core.clone(), group, call_queue))
    }

    /// Starts to follow `group` from outside, and returns at once. The listener is handed a view, the state as of
    /// then if it asks for that, and then every later message and view, each once it is stable.
    ///
    /// If it falls behind or loses the member that feeds it, it is handed
    /// [`Event::Excluded`](crate::Event::Excluded), and then starts again in the same way. The listener of a journaled
    /// group misses nothing that is retained, and its state is the newest snapshot.
    pub fn listen(&self, group: &str, what: Listen) -> Result<Listener, Error> {
        let purpose = match what {
            Listen::From(index) => Purpose::ListenerFrom(index.max(1)),
            _ => Purpose::Listener { with_state: what == Listen::WithState },
        };
        let call_queue = self.attach(group, purpose)?;
        Ok(Listener::new(self.core.clone(), group, call_queue))
    }

    /// Starts a replica of `machine`, which is in its first state, and returns at once. The machine is brought up to date
    /// from the newest snapshot and the journal as the replica [runs](Replica::run).
    ///
    /// ```
    /// use std::io::{self, Read, Write};
    /// use vcast::{Context, Founders, Input, Machine, Node};
    ///
    /// struct Counter(u64);
    ///
    /// impl Machine for Counter {
    ///     fn apply(&mut self, cx: &mut Context, input: Input) {
    ///         if let Input::Command { .. } = input {
    ///             self.0 += 1;
    ///             cx.reply(self.0.to_string().as_bytes());
    ///         }
    ///     }
    ///
    ///     fn save(&self, to: &mut dyn Write) -> io::Result<()> {
    ///         write!(to, "{}", self.0)
    ///     }
    ///
    ///     fn load(from: &mut dyn Read) -> io::Result<Self> {
    ///         io::read_to_string(from)?.parse().map(Self).map_err(io::Error::other)
    ///     }
    /// }
    ///
    /// # let name = &format!("counter-{}", std::process::id());
    /// let (node, _events) = Node::builder().spawn()?;
    /// let mut replica = node.replicate(name, Founders(1).journal_in_memory(), Counter(0))?;
    /// std::thread::spawn(move || replica.run());
    ///
    /// let (client, _events) = Node::builder().spawn()?;
    /// assert_eq!(client.session(name)?.call(b"next").wait()?, b"1");
    /// # Ok::<(), vcast::Error>(())
    /// ```
    pub fn replicate<M: Machine>(&self, group: &str, how: Journaled, machine: M) -> Result<Replica<M>, Error> {
        self.await_leave(group_hash(group))?;
        let (name, session_timeout) = (group.to_owned(), how.session_timeout);
        let (options, store) = how.for_replica().open(group, true)?;
        let driver = self.core.call(move |engine| engine.replicate(name, options, store, session_timeout))??;
        Ok(Replica::new(self.core.clone(), group, driver, machine))
    }

    /// Opens a session with the replicas of `group`, and returns at once. Calls wait for a leader.
    ///
    /// A node may have any number of sessions, also with a group that it is in. They need nobody to read its [`Events`].
    pub fn session(&self, group: &str) -> Result<Session, Error> {
        let calls = self.open_session(group, CallTable::new)?;
        Ok(Session::new(self.core.clone(), group, calls))
    }

    /// Like [`session`](Self::session), for one thread or task that keeps many commands open.
    pub fn pipeline(&self, group: &str) -> Result<Pipeline, Error> {
        let port = self.open_session(group, ClientPort::new)?;
        Ok(Pipeline::new(self.core.clone(), group, port))
    }

    /// `make` makes the two ends of the session's boundary with the engine.
    fn open_session<T>(
        &self,
        group: &str,
        make: impl FnOnce(&Arc<Domain>, usize, Waker) -> io::Result<(T, ClientBoundary)>,
    ) -> Result<T, Error> {
        check_name("group", group)?;
        let (handle, boundary) = make(&self.core.hub.domain, self.core.ring_size, self.core.dispatcher())?;
        let name = group.to_owned();
        self.core.call(move |engine| engine.open_session(name, boundary))??;
        Ok(handle)
    }

    fn attach(&self, group: &str, purpose: Purpose) -> Result<Arc<CallQueue>, Error> {
        check_name("group", group)?;
        self.await_leave(group_hash(group))?;
        let name = group.to_owned();
        self.core.call(move |engine| engine.attach(name, purpose))?
    }

    /// Asks `group` for its members and their condition, without joining it. This node may be a member too.
    ///
    /// It takes a few round trips, or 600 ms if a member does not answer. It fails with [`Error::Inquiry`] if none has
    /// answered within `timeout`.
    pub fn members(&self, group: &str, timeout: Duration) -> Result<Membership, Error> {
        self.inquire(group, Errand { evict: None, timeout })
    }

    /// Has `group` go on without the member that is called `name`, and waits for that view.
    ///
    /// The member is handed [`Event::Excluded`](crate::Event::Excluded), and then [`Event::Left`](crate::Event::Left)
    /// with [`Reason::Evicted`](crate::Reason::Evicted). In a journaled group it is handed only `Left`. It does not
    /// join again by itself. An eviction counts as a failure, so it fails with [`Error::Inquiry`] where it would take
    /// the group below its floor.
    pub fn evict(&self, group: &str, name: &str, timeout: Duration) -> Result<(), Error> {
        check_name("member", name)?;
        self.inquire(group, Errand { evict: Some(name.to_owned()), timeout })?;
        Ok(())
    }

    fn inquire(&self, group: &str, errand: Errand) -> Result<Membership, Error> {
        check_name("group", group)?;
        let name = group.to_owned();
        let outcome = self.core.call(move |engine| engine.inquire(name, errand))??;
        let check = || Some(outcome.get()?.clone().map_err(|cause| Error::Inquiry { group: group.into(), cause }));
        // The engine keeps the time, since it knows what to report when that runs out.
        self.core.wait_for(&self.core.hub.stable, Duration::MAX, Duration::from_secs(1), check)
    }

    /// Runs one duty cycle of an inline engine, pausing for at most `timeout` if it finds nothing to do.
    pub fn poll(&self, timeout: Duration) -> Result<(), Error> {
        let turned = self.core.drive(|engine| engine.turn(timeout, &mut || false));
        self.core.rearm();
        turned.ok_or_else(|| self.core.hub.stopped().unwrap_or(Error::NotInline))
    }

    /// Leaves every group, after the messages sent so far, and stops the engine. The events up to
    /// then can still be read.
    ///
    /// It waits for a group's first view if messages wait for that, for a [`Claim`](crate::Claim) that is open, and
    /// then for the group to confirm the leave. Each wait gives up after four times `failure_timeout` without progress.
    /// The last member with a group's state also waits for a joiner to receive it, for `slow_timeout` without progress.
    ///
    /// It fails with [`Error::Undelivered`] if a message or request may not have reached its group, or such a state
    /// its joiner, unless an event that was read before the call has said so. The node is closed either way, and a
    /// second call succeeds.
    ///
    /// An inline node is closed by its own thread. On another, this waits only until messages are stable and calls
    /// and transfers have ended, and fails with [`Error::TimedOut`] if the node's thread does not get them there.
    pub fn try_close(&self) -> Result<(), Error> {
        self.core.close()
    }

    /// Like [`try_close`](Self::try_close), but a failure is only logged, as at a drop.
    pub fn close(&self) {
        self.core.close_and_log();
    }

    /// What the node chose and was granted at its start. [`Warning::AddressChanged`](crate::Warning::AddressChanged)
    /// tells of a later address.
    pub fn info(&self) -> &NodeInfo {
        &self.core.info
    }

    /// The counters that belong to no group.
    pub fn counters(&self) -> NodeCounters {
        self.core.hub.counters()
    }
}

impl std::fmt::Debug for Node {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Node").field(self.info()).finish()
    }
}
