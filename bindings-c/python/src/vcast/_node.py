"""A node: one engine, one event queue, and any number of groups."""

import asyncio
import os
import weakref
from collections.abc import Callable, Sequence
from ctypes import POINTER, byref
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network
from itertools import compress
from numbers import Real
from typing import TypeVar

from . import _closing, _native
from ._arguments import FilePath, Seconds, founder_count, instance, integer, nanoseconds, wrong_type
from ._backlog import Backlog
from ._errors import InvalidArgument
from ._events import Events
from ._group import Group
from ._journal import Journal, describe
from ._machine import Machine
from ._membership import Membership, copy_membership
from ._native import Handle, JoinFlag, c_string
from ._replica import Replica
from ._room import Room
from ._service import Client, Listener, Service
from ._session import Session
from ._topic import Topic

Setting = FilePath | bool | float | timedelta | Sequence[str] | None

P = TypeVar("P", bound=Group | Client | Listener)

_LONGEST_POLL_NS = 100_000_000
# The names of the settings that are durations end in one of these.
_DURATIONS = ("_timeout", "_time", "_age", "_interval", "_delay")


@dataclass(frozen=True, slots=True)
class NodeInfo:
    """What a node chose and was granted."""

    name: str
    interface: str
    address: str
    transport: str
    socket_buffer: int
    max_datagram: int
    multicast: bool


class Node:
    """A process's presence on the network. With the default settings, no packet leaves the machine.

    Settings come from the file `config` or the text `toml`, then from variables such as VCAST_NAME,
    and then from keywords that are not None, such as `name="pricer-1"` or `ring_size="8 MiB"`.
    A duration can be a number of seconds.
    With `inline`, the engine has no thread, and runs only while the thread that made the node receives, waits or polls.
    """

    def __init__(
        self, *, config: FilePath | None = None, toml: str | None = None, inline: bool = False, **settings: Setting
    ) -> None:
        self._handle, events = Handle("node"), Handle("events")
        _native.node_open(_configure(config, toml, settings), bool(inline), self._handle.output, events.output)
        self._inline, self._room = inline, Room(self._handle)
        self._backlog = Backlog(events, self._room)
        self._room.events = weakref.ref(self._backlog)
        self.events = Events(self._backlog)
        self.info = _info(self._handle)
        _closing.close_later(self._handle, self._room)

    def join(
        self,
        name: str,
        *,
        founders: int,
        state: bool = False,
        send_only: bool = False,
        available: bool = False,
        independent: bool = False,
        journal: Journal | None = None,
    ) -> Group:
        """Starts to join or found a group, and returns at once. Messages sent before its first view wait for that.

        `founders` processes must meet before they found a group that does not exist yet: give its
        full size, or 1 to say "create it". With `state`, the node gets the group's state on joining
        and gives it to later joiners. With `send_only`, it is handed no messages. With `available`,
        it goes on without a quorum, and one side's history is discarded when the two meet. With
        `independent`, causal order does not hold between it and the node's other groups.

        With a `journal`, the group has one numbered history, its founders are its first voters, and its state is
        its newest snapshot.
        """
        if journal is not None:
            if available:
                raise InvalidArgument("a journaled group needs a majority; do not make it available")
            how = describe(instance("journal", journal, Journal), founders, state=state, send_only=send_only)
            return self._enter(Group, "group", _native.node_join_journal, name, how)
        flags, founders = _flags(state, send_only, available, independent), founder_count(founders)
        return self._enter(Group, "group", _native.node_join, name, founders, flags)

    def serve(
        self, name: str, *, founders: int, state: bool = False, available: bool = False, independent: bool = False
    ) -> Service:
        """Like `join`, for a group whose members all answer requests."""
        flags, founders = _flags(state, False, available, independent), founder_count(founders)
        return self._enter(Service, "service", _native.node_serve, name, founders, flags)

    def replicate(self, name: str, machine: Machine, *, founders: int, journal: Journal) -> Replica:
        """Starts a replica of a machine that is in its first state, and returns at once. Call its `run` next."""
        if not isinstance(machine, Machine):
            raise wrong_type("machine", machine, "pass a Machine")
        replica, how = Handle("replica"), describe(instance("journal", journal, Journal), founders)
        _native.node_replicate(self._handle, c_string(name), how, replica.output)
        return Replica(name, replica, self._room, machine)

    def session(self, name: str) -> Session:
        """Opens a session with the replicas of a group, and returns at once. Commands wait for a leader."""
        session = Handle("session")
        _native.node_session(self._handle, c_string(name), session.output)
        drive = partial(_native.node_poll, self._handle, _LONGEST_POLL_NS // 100) if self._inline else None
        return Session(name, session, self._room, drive)

    def connect(self, name: str) -> Client:
        """Starts to look for a member of a service, and returns at once. Calls wait for one."""
        return self._enter(Client, "service", _native.node_connect, name)

    def listen(self, name: str, *, state: bool = False, start: int | None = None) -> Listener:
        """Follows a group from outside: a view, with `state` the state as of then, and every later message and view.

        After an Excluded, which says that it has missed some, it starts again in the same way.
        In a journaled group, it can instead `start` at the entry with that index.
        """
        if start is not None:
            if state:
                raise InvalidArgument("state and start are both given; give one")
            return self._enter(Listener, "service", _native.node_listen_from, name, integer("start", start, 64))
        return self._enter(Listener, "service", _native.node_listen, name, bool(state))

    def _enter(
        self,
        wrap: Callable[[str, Handle, Room], P],
        kind: str,
        start: Callable[..., None],
        name: str,
        *arguments: int | Handle,
    ) -> P:
        handle = Handle(kind)
        join = partial(start, self._handle, c_string(name), *arguments, handle.output)
        first_view = self._backlog.begin_life(name, join, is_client=wrap is Client)
        part = wrap(name, handle, self._room)
        part._first_view = first_view
        return part

    def publish(self, name: str) -> Topic:
        """Opens a topic only to publish to it. The node is handed none of its messages."""
        topic = Handle("topic")
        _native.node_publish(self._handle, c_string(name), topic.output)
        return Topic(name, topic, self._room)

    def subscribe(self, name: str, *, history: bool = False) -> Topic:
        """Subscribes to a topic: from now on or, with `history`, from the oldest message that is still retained.

        The handle can publish too, and the node is handed its own messages.
        """
        topic = Handle("topic")
        _native.node_subscribe(self._handle, c_string(name), bool(history), topic.output)
        return Topic(name, topic, self._room)

    def members(self, group: str, *, timeout: Seconds = 3) -> Membership:
        """Asks a group for its members and their condition, without joining it. Raises TimedOut if none answers."""
        membership = Handle("membership")
        _native.node_members(self._handle, c_string(group), nanoseconds("the timeout", timeout), membership.output)
        return copy_membership(membership)

    def evict(self, group: str, name: str, *, timeout: Seconds = 10) -> None:
        """Has a group go on without the member called `name`, which is handed Excluded and Left, and stays out.

        It raises InvalidArgument if there is no such member, and WrongState if the group would be left without a
        quorum or below its floor. After TimedOut the eviction may still happen.
        """
        _native.node_evict(self._handle, c_string(group), c_string(name), nanoseconds("the timeout", timeout))

    def poll(self, timeout: Seconds = 0) -> None:
        """Runs one duty cycle of an inline node, pausing for at most `timeout` if it is idle."""
        # A deadline that has passed gives a negative time-out.
        timeout = max(timeout, 0) if isinstance(timeout, float | int) else timeout
        _native.node_poll(self._handle, min(nanoseconds("the timeout", timeout), _LONGEST_POLL_NS))

    def counters(self) -> dict[str, int]:
        """The counters that belong to no group."""
        return _native.counters(_native.node_counters, self._handle)

    def close(self) -> None:
        """Leaves every group, after the messages sent so far, and stops. The events up to then can still be read.

        It waits for a group's first view if messages wait for that, and then for the group to confirm the leave, each
        for up to four times `failure_timeout` without progress. It raises InDoubt if a message or request may not have
        reached its group, unless an event has said so before. The node is closed either way.
        """
        _closing.close(self._handle)

    def __enter__(self) -> "Node":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> "Node":
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._inline:
            self.close()
        else:
            await asyncio.to_thread(self.close)

    def __repr__(self) -> str:
        return f"<vcast.Node {self.info.name!r} at {self.info.address}>"


def create_key_file(path: FilePath) -> None:
    """Writes a new random cluster key to a new file that only its owner can read. Never overwrites."""
    _native.key_file_create(c_string(os.fsencode(path)))


def _flags(*wanted: bool) -> int:
    """`wanted` is in the order of JoinFlag."""
    return sum(compress(list(JoinFlag), wanted))


def _configure(path: FilePath | None, toml: str | None, settings: dict[str, Setting]) -> Handle:
    config = Handle("config")
    if path is None:
        _native.config_from_toml(c_string(toml or "", "toml"), config.output)
    elif toml is None:
        _native.config_load(c_string(os.fsencode(path)), config.output)
    else:
        raise InvalidArgument("config and toml are both given; give one")
    for key, value in settings.items():
        if value is not None:
            _native.config_set(config, c_string(key), c_string(_plain_text(key, value)))
    return config


def _plain_text(key: str, value: object) -> str:
    match value:
        case bool():
            return str(value).lower()
        case str() | os.PathLike():
            return os.fspath(value)
        case Real() | timedelta() if key.endswith(_DURATIONS) or isinstance(value, timedelta):
            return f"{nanoseconds(key, value)}ns"
        case Sequence() if all(isinstance(item, str) for item in value):
            return ",".join(value)
        case Real() | IPv4Address() | IPv6Address() | IPv4Network() | IPv6Network():
            return str(value)
    raise wrong_type(key, value, "pass a str, a number, a bool, a path or a list of str")


def _info(node: Handle) -> NodeInfo:
    pointer = POINTER(_native.Info)()
    _native.node_info(node, byref(pointer))
    raw = pointer[0]
    name, interface, address, transport = (t.decode() for t in (raw.name, raw.interface, raw.address, raw.transport))
    return NodeInfo(name, interface, address, transport, raw.socket_buffer, raw.max_datagram, raw.multicast)
