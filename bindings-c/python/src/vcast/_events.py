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
        # The event that C gave, until it has been copied: a Ctrl-C can land just as the call returns.
        self._uncopied = c_void_p()
        # The rest of a batch that is being handed over one message at a time.
        self._unread: deque[Message] = deque()
        self._watcher = asyncio.Lock()
        # Not re-entrant: a signal handler that received would free the event that is being copied.
        self._lock = threading.Lock()
        renew_after_fork(self)

    def _after_fork(self) -> None:
        """The events that were fetched are the parent's."""
        self._watcher, self._lock = asyncio.Lock(), threading.Lock()
        self._uncopied.value = None
        self._unread.clear()

    def recv(self, timeout: float | None = None) -> Event:
        """The next event. Raises TimedOut, Refused, or Closed after the last event of a closed node."""
        return wait(self._next_event, timeout)

    def recv_batch(self, timeout: float | None = None) -> Batch | Notice:
        """Like `recv`, but takes many messages at once. This is the fastest way to receive."""
        return wait(self._next_batch, timeout)

    async def recv_async(self) -> Event:
        """Like `recv`, for asyncio. Cancelling it loses nothing."""
        return await self._when_ready(self._next_event)

    async def recv_batch_async(self) -> Batch | Notice:
        """Like `recv_batch`, for asyncio. Cancelling it loses nothing."""
        return await self._when_ready(self._next_batch)

    def batches(self) -> Iterator[Batch | Notice]:
        """Iterates with `recv_batch`."""
        with suppress(Closed):
            while True:
                yield self.recv_batch()

    def __iter__(self) -> Iterator[Event]:
        unread = self._unread
        with suppress(Closed):
            while True:
                try:
                    event: Event = unread.popleft()
                except IndexError:
                    event = self.recv()
                yield event

    async def __aiter__(self) -> AsyncIterator[Event]:
        unread = self._unread
        with suppress(Closed):
            while True:
                try:
                    event: Event = unread.popleft()
                except IndexError:
                    event = await self.recv_async()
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
        if self._unread:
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

    def _next_event(self, nanoseconds: int) -> Event:
        with self._lock:
            with suppress(IndexError):
                return self._unread.popleft()
            event = self._fetch(nanoseconds)
            if not isinstance(event, Batch):
                return event
            first, *rest = event
            self._unread.extend(rest)
            return first

    def _next_batch(self, nanoseconds: int) -> Batch | Notice:
        with self._lock:
            if not self._unread:
                return self._fetch(nanoseconds)
            rest = list(self._unread)
            self._unread.clear()
            return Batch([message.data for message in rest], rest[0]._origin)

    def _fetch(self, nanoseconds: int) -> Batch | Notice:
        """Needs the lock, which keeps the next call from freeing the event while it is copied."""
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
        self._uncopied.value = None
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
            # The writer can be taken only once.
            self._uncopied.value = None
            writer = _native.Handle("state_writer")
            _native.events_take_writer(self._handle, writer.output)
            return StateRequest(event.group.decode(), _decode.members(event.members[:1])[0], writer, self._room)
        if event.kind == EventKind.LEFT:
            self._views.pop(event.group, None)
        return _decode.report(event)
