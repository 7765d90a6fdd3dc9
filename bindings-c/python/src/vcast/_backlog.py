"""Takes events from the library, and keeps those that were read ahead for the application.

A task or thread that waits for an answer or a view must not depend on another to receive, so it reads events itself.
"""

import asyncio
import copy
import os
import select
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from ctypes import byref, c_char_p, c_int, c_void_p
from functools import partial
from typing import Any, Generic, TypeVar

from . import _decode, _native
from ._calls import Answer, Request
from ._errors import Closed, Error, Refused, TimedOut, from_code
from ._fork import renew_after_fork
from ._native import EventKind
from ._room import Room
from ._state import StateRequest
from ._tasks import PAUSE, SharedReader, Signal, wake
from ._values import Batch, Blocked, Excluded, Gap, GroupWarning, Left, Message, Reason, StatePiece, View, Writable

Notice = View | StateRequest | StatePiece | Writable | Blocked | Excluded | Left | GroupWarning | Gap | Request | Answer

T = TypeVar("T")

# Reading ahead stops at this many bytes. An event is taken to need so much besides its data, and a message so much.
_LIMIT = 64 << 20
_EVENT_OVERHEAD = 512
_MESSAGE_OVERHEAD = 48
# From this length of the backlog on, a client's views and warnings are dropped.
_MAX_CLIENT_NOTICES = 1024
_MAX_PER_TURN = 256


class Expected(Generic[T]):
    """Something that an event will bring."""

    def __init__(self) -> None:
        self.result: T | Error | None = None
        self.wakers: set[Callable[[], object]] = set()

    def give(self, result: T | Error) -> None:
        """Only the first result counts."""
        if self.result is None:
            self.result = result
        for waker in self.wakers.copy():
            waker()


class Bell:
    """Wakes a thread in `poll`. Its descriptor stays open for as long as anybody can ring it."""

    def __init__(self) -> None:
        self.fd = os.eventfd(0)
        weakref.finalize(self, os.close, self.fd)

    def ring(self) -> None:
        os.eventfd_write(self.fd, 1)


class Backlog:
    def __init__(self, handle: _native.Handle, room: Room) -> None:
        self._handle, self._room = handle, room
        self._views: dict[bytes, View] = {}
        # A signal handler can raise after any call, and other threads can run there too, so each move of an event takes
        # it from one place and puts it in the next with no call in between.
        self._uncopied = c_void_p()
        self.events: deque[Batch | Notice | Refused] = deque()
        # The events that are being handed over one at a time.
        self.unread: deque[Message | Notice] = deque()
        # How often the library has been asked for an event, and whether it had none the last time.
        self._reads, self._is_drained = 0, False
        # The writer of an uncopied state request, which C gives only once.
        self._writer = _native.Handle("state_writer")
        # The sizes of the events that were read ahead, and their sum. Those that have been taken since go out lazily.
        self._sizes: deque[int] = deque()
        self._size = 0
        # A loop keeps only one reader for a descriptor, and a receiving task uses the original.
        self._copied_fd = -1
        # The error that follows the last event, once a waiter has met it.
        self._end: Error | None = None
        self.added = Signal()
        self._reader = SharedReader()
        # The descriptor, once the application has it. It would then miss the events that were read ahead.
        self.watched_fd: int | None = None
        # These two are about each group's latest life, which lasts from a join or the like to its Left or its refusal.
        self._first_views: weakref.WeakValueDictionary[str, Expected[View]] = weakref.WeakValueDictionary()
        self._clients: set[str] = set()
        # How many of a group's lives have a last event that is still to be read. Its next event is the oldest's.
        self._lives: dict[str, int] = {}
        # Two calls share a key if a group is joined again before its old answers have been read.
        self._calls: dict[tuple[str, int], deque[Expected[Answer]]] = {}
        # This keeps an event from being dispatched between the call that causes it and the listing of its waiter.
        self._waiters_lock = threading.RLock()
        # Not re-entrant: a signal handler that received would free the event that is being copied.
        self.lock = threading.Lock()
        renew_after_fork(self)

    def _after_fork(self) -> None:
        """The events that were fetched are the parent's."""
        self.lock, self._waiters_lock, self._reader = threading.Lock(), threading.RLock(), SharedReader()
        self._uncopied.value = self.watched_fd = None
        self.events.clear()

    def fill(self, nanoseconds: int) -> None:
        """Reads until `events` holds one, or raises TimedOut. Needs the lock."""
        deadline = time.monotonic_ns() + nanoseconds
        self._read(nanoseconds)
        while not self.events:
            self._read(max(deadline - time.monotonic_ns(), 0))

    def _read(self, nanoseconds: int) -> None:
        """Reads one event into `events`, unless a waiter takes it. Needs the lock, or the event could be freed."""
        if not self._uncopied:
            self._reads, self._is_drained = self._reads + 1, False
            try:
                _native.events_recv(self._handle, nanoseconds, byref(self._uncopied))
            except TimedOut:
                self._is_drained = True
                raise
            except Refused as refusal:
                self._explain(refusal)
                self.events.append(refusal.with_traceback(None))
                self._room.progress.announce()
                return
            except Error as error:
                self._stop(error)
                raise
        event = self._copy(_native.Event.from_address(self._uncopied.value or 0))
        kept = (event,) if type(event) is Batch or self._dispatch(event) else ()
        writer = _native.Handle("state_writer") if isinstance(event, StateRequest) else self._writer
        self._uncopied.value, self._writer = None, writer
        self.events += kept

    def _explain(self, refusal: Refused) -> None:
        group, reason = c_char_p(), c_int()
        _native.events_refusal(self._handle, byref(group), byref(reason))
        refusal.group, refusal.reason = (group.value or b"").decode(), Reason(reason.value)
        self._end_join(refusal.group, copy.copy(refusal))
        self._end_life(refusal.group)

    def _reads_latest_life(self, group: str) -> bool:
        return self._lives.get(group, 0) <= 1

    def _end_join(self, group: str, result: View | Refused) -> None:
        with self._waiters_lock:
            if self._reads_latest_life(group) and (expected := self._first_views.get(group)):
                expected.give(result)

    def _end_life(self, group: str) -> None:
        with self._waiters_lock:
            if self._reads_latest_life(group):
                self._lives.pop(group, None)
                self._clients.discard(group)
            else:
                self._lives[group] -= 1

    def _stop(self, error: Error) -> None:
        # A copy has no traceback, which would keep this object alive.
        self._end = end = from_code(error.code, str(error))
        self._room.progress.announce()
        with self._waiters_lock:
            calls = [call for waiting in self._calls.values() for call in waiting]
            self._calls.clear()
        waiters: list[Expected[Any]] = [*calls, *self._first_views.values()]
        for expected in waiters:
            expected.give(end)

    def _copy(self, event: _native.Event) -> Batch | Notice:
        if event.kind in (EventKind.MESSAGES, EventKind.REQUEST):
            view, raw = self._views.get(event.group), event.view[0]
            if view is None or view.number != raw.number or view.lineage != raw.lineage:
                view = self._views[event.group] = _decode.view(event)
            return _decode.batch(event, view) if event.kind == EventKind.MESSAGES else _decode.request(event, view)
        if event.kind == EventKind.ANSWER:
            return _decode.answer(event)
        self._room.progress.announce()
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

    def _dispatch(self, event: Batch | Notice) -> bool:
        """Tells the waiters of an event, and returns whether it is for the application."""
        if isinstance(event, Answer):
            key = event.group, event.call
            with self._waiters_lock:
                if not (waiting := self._calls.get(key)):
                    return True
                waiting[0].give(event)
                waiting.popleft()
                if not waiting:
                    del self._calls[key]
            return False
        if isinstance(event, View):
            self._end_join(event.group, event)
        if isinstance(event, Left):
            self._end_life(event.group)
        if isinstance(event, View | GroupWarning | Blocked | Writable) and len(self.events) >= _MAX_CLIENT_NOTICES:
            # A program that only asks need never receive, and must not fill the backlog by that.
            with self._waiters_lock:
                return not (event.group in self._clients and self._reads_latest_life(event.group))
        return True

    def begin_life(self, group: str, join: Callable[[], None], *, is_client: bool) -> Expected[View]:
        """Runs `join`, which enters a group, and returns the first view to come."""
        expected: Expected[View] = Expected()
        with self._waiters_lock:
            join()
            self._lives[group] = self._lives.get(group, 0) + 1
            if earlier := self._first_views.get(group):
                earlier.give(from_code(Closed.code, "the group was joined again before its first view was read"))
            self._first_views[group] = expected
            if is_client:
                self._clients.add(group)
            else:
                self._clients.discard(group)
        return expected

    def expect_answer(self, group: str, call: Callable[[], int]) -> Expected[Answer]:
        """Makes a call, whose answer will then be no event."""
        expected: Expected[Answer] = Expected()
        with self._waiters_lock:
            self._calls.setdefault((group, call()), deque()).append(expected)
        return expected

    def _read_ahead(self) -> int | None:
        """Reads what is there, up to the first event for the application.

        Returns the descriptor to wait on. It returns None if it cannot read, as when another thread is receiving or the
        backlog is full, since the descriptor then stays readable.
        """
        if self._end:
            return None
        if self.watched_fd is not None and self._is_drained and not _is_readable(self.watched_fd):
            return None
        acquired: list[bool] = []
        try:
            # One call both takes the lock and records that, so no signal handler can raise in between.
            acquired.extend(map(self.lock.acquire, [False]))
            if acquired[0]:
                return self._read_ahead_locked()
            # This may be a signal handler that has interrupted the receiver.
            if self._is_receiver_overdue():
                self._room.stall.fail_waits()
            return None
        finally:
            if acquired == [True]:
                self.lock.release()

    def _read_ahead_locked(self) -> int | None:
        while len(self._sizes) > len(self.events):
            self._size -= self._sizes.popleft()
        if self._size >= _LIMIT or self.watched_fd is not None:
            if self._is_receiver_overdue() and self._has_unread():
                self._room.stall.fail_waits()
            return None
        if self._copied_fd < 0:
            self._copied_fd = os.dup(self.descriptor())
            weakref.finalize(self, os.close, self._copied_fd).atexit = False
        before = len(self.events)
        # A time-out ends the turn, and the waiters have been told of any other error.
        with suppress(Error):
            for _ in range(_MAX_PER_TURN):
                self._read(0)
                if len(self.events) > before:
                    self._sizes.append(_size_of(self.events[-1]))
                    self._size += self._sizes[-1]
                    self.added.announce()
                    break
        return self._copied_fd

    def _is_receiver_overdue(self) -> bool:
        return self._room.stall.is_overdue((self._reads, len(self.events), len(self.unread)))

    def _has_unread(self) -> bool:
        """Needs the lock. The descriptor cannot tell, since it stays readable after the last event has been read."""
        with suppress(Error):
            if not self.unread and not self.events:
                self.fill(0)
        return bool(self.unread or self.events)

    def _outcome(self, expected: Expected[T]) -> T | None:
        result = self._end if expected.result is None else expected.result
        if isinstance(result, Error):
            raise copy.copy(result)
        return result

    def wait(self, expected: Expected[T], deadline: float) -> T:
        bell = Bell()
        expected.wakers.add(bell.ring)
        try:
            with self._room.stall.watch() as check_stall:
                while (result := self._outcome(expected)) is None:
                    check_stall()
                    watched = select.poll()
                    watched.register(bell.fd, select.POLLIN)
                    if (fd := self._read_ahead()) is not None:
                        watched.register(fd, select.POLLIN)
                    left = deadline - time.monotonic()
                    if left <= 0 and expected.result is None:
                        raise from_code(TimedOut.code, "timed out")
                    watched.poll(min(max(left, 0), PAUSE) * 1000)
            return result
        finally:
            expected.wakers.discard(bell.ring)

    async def wait_async(self, expected: Expected[T]) -> T:
        given: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        waker = partial(wake, given)
        expected.wakers.add(waker)
        try:
            with self._room.stall.watch(waker) as check_stall, self.reading_ahead():
                while (result := self._outcome(expected)) is None:
                    check_stall()
                    await given
                return result
        finally:
            expected.wakers.discard(waker)

    def reading_ahead(self) -> AbstractContextManager[None]:
        """Has the running loop read events for as long as any of its tasks is inside."""
        return self._reader.use(self._read_ahead)

    def descriptor(self) -> int:
        """Needs the lock."""
        fd = c_int()
        _native.events_fd(self._handle, byref(fd))
        return fd.value


def _is_readable(fd: int) -> bool:
    watched = select.poll()
    watched.register(fd, select.POLLIN)
    return bool(watched.poll(0))


def _size_of(event: Batch | Notice | Refused) -> int:
    if isinstance(event, Batch):
        return _EVENT_OVERHEAD + sum(map(len, event.payloads)) + _MESSAGE_OVERHEAD * len(event.payloads)
    return _EVENT_OVERHEAD + (len(event.data) if isinstance(event, Request | StatePiece) else 0)
