"""The receiving side of a node."""

import asyncio
import threading
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import suppress
from ctypes import byref, c_char_p, c_int, c_void_p
from typing import TypeVar

from . import _decode, _native
from ._calls import Answer, Request
from ._errors import Closed, Error, Refused, TimedOut
from ._fork import renew_after_fork
from ._native import EventKind
from ._state import StateRequest
from ._values import Batch, Blocked, Excluded, Gap, GroupWarning, Left, Message, Reason, StatePiece, View, Writable
from ._waiting import Room, settle, wait

Notice = View | StateRequest | StatePiece | Writable | Blocked | Excluded | Left | GroupWarning | Gap | Request | Answer
Event = Message | Notice

T = TypeVar("T")


class Events:
    """The events of all of a node's groups, in one queue. Iterate over it with `for` or `async for`.

    Iteration ends after the last event of a closed node. An application that stops reading holds
    up the senders, and in the end is excluded.
    """

    def __init__(self, handle: _native.Handle, room: Room) -> None:
        self._handle, self._room = handle, room
        self._views: dict[bytes, View] = {}
        # An event passes through these three places. A signal handler can raise after any call, and other threads can
        # run there too, so each move takes the event from one place and puts it in the next with no call in between.
        self._uncopied = c_void_p()
        self._fetched: Batch | Notice | None = None
        # The events that are being handed over one at a time.
        self._unread: deque[Event] = deque()
        # The writer of an uncopied state request, which C gives only once.
        self._writer = _native.Handle("state_writer")
        self._watcher = asyncio.Lock()
        # Not re-entrant: a signal handler that received would free the event that is being copied.
        self._lock = threading.Lock()
        renew_after_fork(self)

    def _after_fork(self) -> None:
        """The events that were fetched are the parent's."""
        self._watcher, self._lock = asyncio.Lock(), threading.Lock()
        self._uncopied.value, self._fetched = None, None
        self._unread.clear()

    def recv(self, timeout: float | None = None) -> Event:
        """The next event. Raises TimedOut, Refused, or Closed after the last event of a closed node."""
        while True:
            if (event := self._take_event(wait(self._peek_event, timeout))) is not None:
                return event

    def recv_batch(self, timeout: float | None = None) -> Batch | Notice:
        """Like `recv`, but takes many messages at once. This is the fastest way to receive."""
        while True:
            if (batch := self._take_batch(wait(self._peek_batch, timeout))) is not None:
                return batch

    async def recv_async(self) -> Event:
        """Like `recv`, for asyncio. Cancelling it loses nothing."""
        while True:
            if (event := self._take_event(await self._when_ready(self._peek_event))) is not None:
                return event

    async def recv_batch_async(self) -> Batch | Notice:
        """Like `recv_batch`, for asyncio. Cancelling it loses nothing."""
        while True:
            if (batch := self._take_batch(await self._when_ready(self._peek_batch))) is not None:
                return batch

    def batches(self) -> Iterator[Batch | Notice]:
        """Iterates with `recv_batch`."""
        with suppress(Closed):
            while True:
                yield self.recv_batch()

    def __iter__(self) -> Iterator[Event]:
        with suppress(Closed):
            while True:
                yield from self._drain()
                yield self.recv()

    async def __aiter__(self) -> AsyncIterator[Event]:
        with suppress(Closed):
            while True:
                for event in self._drain():
                    yield event
                yield await self.recv_async()

    def _drain(self) -> Iterator[Event]:
        unread = self._unread
        # With `while unread`, another thread could run between the test and the body.
        while True:
            if not unread:
                return
            event = unread[0]
            del unread[0]
            yield event

    def fileno(self) -> int:
        """A descriptor for select or poll, never to be read or closed.

        It promises a wake-up only after a receive with a timeout of 0 has raised TimedOut.
        """
        fd = c_int()
        with self._lock:
            _native.events_fd(self._handle, byref(fd))
        return fd.value

    async def _when_ready(self, attempt: Callable[[int], T]) -> T:
        if self._unread or self._fetched is not None:
            with suppress(TimedOut):
                return attempt(0)
        # A loop keeps only one reader for a descriptor.
        async with self._watcher:
            loop, fd = asyncio.get_running_loop(), self.fileno()
            # Other tasks get a turn between batches, however busy the group is.
            await asyncio.sleep(0)
            while True:
                with suppress(TimedOut):
                    return attempt(0)
                readable: asyncio.Future[None] = loop.create_future()
                loop.add_reader(fd, settle, readable)
                try:
                    await readable
                finally:
                    loop.remove_reader(fd)

    def _take_event(self, event: Event) -> Event | None:
        """Takes the event that was peeked at, unless another thread has."""
        if self._unread and self._unread[0] is event:
            del self._unread[0]
            return event
        return None

    def _take_batch(self, batch: Batch | Notice) -> Batch | Notice | None:
        """Takes the batch that was peeked at, unless another thread has."""
        if self._fetched is batch:
            self._fetched = None
            return batch
        return None

    def _peek_event(self, nanoseconds: int) -> Event:
        """Returns the next event, and leaves it first in `_unread`."""
        with self._lock:
            while not self._unread:
                batch = self._fetch(nanoseconds)
                events: list[Event] = list(batch) if isinstance(batch, Batch) else [batch]
                if self._fetched is batch:
                    self._fetched = None
                    self._unread += events
            return self._unread[0]

    def _peek_batch(self, nanoseconds: int) -> Batch | Notice:
        """Returns the next batch, and leaves it in `_fetched`."""
        with self._lock:
            while rest := list(self._unread):
                first = rest[0]
                if isinstance(first, Message):
                    batch: Batch | Notice = Batch([m.data for m in rest if isinstance(m, Message)], first._origin)
                else:
                    batch = first
                if self._unread and self._unread[0] is first:
                    self._fetched = batch
                    self._unread.clear()
            return self._fetch(nanoseconds)

    def _fetch(self, nanoseconds: int) -> Batch | Notice:
        """Fills `_fetched`. Needs the lock, which keeps the next call from freeing the event while it is copied."""
        if self._fetched is not None:
            return self._fetched
        if not self._uncopied:
            try:
                _native.events_recv(self._handle, nanoseconds, byref(self._uncopied))
            except TimedOut:
                raise
            except Error as error:
                if isinstance(error, Refused):
                    self._explain(error)
                self._room.announce()
                raise
        event = self._copy(_native.Event.from_address(self._uncopied.value or 0))
        writer = _native.Handle("state_writer") if isinstance(event, StateRequest) else self._writer
        self._uncopied.value, self._fetched, self._writer = None, event, writer
        return event

    def _explain(self, error: Refused) -> None:
        group, reason = c_char_p(), c_int()
        _native.events_refusal(self._handle, byref(group), byref(reason))
        error.group, error.reason = (group.value or b"").decode(), Reason(reason.value)

    def _copy(self, event: _native.Event) -> Batch | Notice:
        if event.kind in (EventKind.MESSAGES, EventKind.REQUEST):
            view, raw = self._views.get(event.group), event.view[0]
            # A group that was left and joined again can have events of both lives in the queue.
            if view is None or view.number != raw.number or view.lineage != raw.lineage:
                view = self._views[event.group] = _decode.view(event)
            return _decode.batch(event, view) if event.kind == EventKind.MESSAGES else _decode.request(event, view)
        self._room.announce()
        if event.kind == EventKind.ANSWER:
            return _decode.answer(event)
        if event.kind == EventKind.VIEW:
            view = self._views[event.group] = _decode.view(event)
            return view
        if event.kind == EventKind.STATE_REQUEST:
            if not self._writer:
                _native.events_take_writer(self._handle, self._writer.output)
            return StateRequest(event.group.decode(), _decode.members(event.members[:1])[0], self._writer, self._room)
        if event.kind == EventKind.LEFT:
            self._views.pop(event.group, None)
        return _decode.report(event)
