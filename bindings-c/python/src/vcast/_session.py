"""A client's session with the replicas of a machine."""

import asyncio
import logging
import math
import select
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from ctypes import byref, c_int, c_size_t, c_uint64, c_void_p, sizeof, string_at
from functools import partial
from struct import Struct
from typing import NamedTuple, TypeVar

from . import _native
from ._arguments import Data, Seconds, as_bytes
from ._backlog import Bell
from ._errors import Closed, Error, Fate, Full, NoReply, SessionEnded, TimedOut, from_code
from ._fork import renew_after_fork
from ._native import OutputKind
from ._room import Room
from ._sender import Spans
from ._tasks import SharedReader, wake
from ._values import Reason
from ._waiting import deadline_after

T = TypeVar("T")

# A vcast_output: its bytes' address and length, its number and sequence, and its kind, fate and reason.
_OUTPUT = Struct("4Q3I4x")
_MAX_UNREAD = 64 << 20
_PUSH_OVERHEAD = 128
# A thread that waits looks again after at most this many seconds.
_SLICE = 0.1


class Push(NamedTuple):
    """Something that a machine has sent unasked, or the snapshot of its feed."""

    data: bytes
    sequence: int  # its number in the feed, or 0 for this session alone; for a snapshot, the last that it covers


class Session:
    """Each command is applied exactly once, in the order of sending, through any failover or restart.

    The session retries by itself, so a call ends only with its reply, or with NoReply, which says whether the command
    was done. A command whose wait is cancelled, times out or raises WrongState may yet be applied. Any threads and
    tasks may share it.
    """

    def __init__(self, name: str, handle: _native.Handle, room: Room, drive: Callable[[], None] | None) -> None:
        self.name, self._handle, self._room, self._drive = name, handle, room, drive
        fd = c_int()
        _native.session_fd(handle, byref(fd))
        self._fd = fd.value
        # The outputs that C has given and that have not been sorted, so that Ctrl-C loses none.
        self._outputs, self._count = c_void_p(), c_size_t()
        # A command's key is its number, and a query's is the negative of that.
        self._replies: dict[int, bytes | Push | NoReply] = {}
        # The keys whose replies nobody waits for any more.
        self._abandoned: set[int] = set()
        self._pushes: deque[Push] = deque()
        self._unread = 0
        self._has_overflowed = False
        self._end: Error | None = None
        # These are woken by the reply with their key, and those under 0 by any output.
        self._wakers: dict[int, set[Callable[[], object]]] = {}
        self._after_fork()
        renew_after_fork(self)

    def _after_fork(self) -> None:
        self._lock, self._reader = threading.RLock(), SharedReader()

    def call(self, command: Data, *, timeout: Seconds | None = None) -> bytes:
        """Sends a command, and waits for its reply."""
        return _plain(self._ask(partial(self._send, _native.session_send, 1, as_bytes(command)), timeout))

    def query(self, question: Data, *, timeout: Seconds | None = None) -> bytes:
        """Asks a question that changes nothing. The answer reflects every command whose reply had been given by now."""
        return _plain(self._ask(partial(self._send, _native.session_query, -1, as_bytes(question)), timeout))

    def subscribe(self, *, timeout: Seconds | None = None) -> Push:
        """Subscribes to the machine's feed, and returns its snapshot. Every later publication comes as a push."""
        return _snapshot(self._ask(self._subscribe, timeout))

    async def call_async(self, command: Data) -> bytes:
        return _plain(await self._ask_async(partial(self._send, _native.session_send, 1, as_bytes(command))))

    async def query_async(self, question: Data) -> bytes:
        return _plain(await self._ask_async(partial(self._send, _native.session_query, -1, as_bytes(question))))

    async def subscribe_async(self) -> Push:
        return _snapshot(await self._ask_async(self._subscribe))

    def call_many(self, commands: Sequence[Data], *, timeout: Seconds | None = None) -> list[bytes]:
        """Sends commands without waiting in between, and returns their replies. This is the fastest way to call.

        It raises the NoReply of the first command that has none. Those before it were done.
        """
        deadline = deadline_after(timeout)
        keys: list[int] = []
        with self._abandoning(keys):
            while len(keys) < len(commands):
                spans = Spans(commands, len(keys))
                self._wait(0, partial(self._send_batch, spans, keys), deadline)
            if keys:
                self._wait(keys[-1], lambda: self._replies.get(keys[-1]), deadline)
            return _all_plain(self._take(keys))

    async def call_many_async(self, commands: Sequence[Data]) -> list[bytes]:
        keys: list[int] = []
        with self._abandoning(keys):
            while len(keys) < len(commands):
                await self._wait_async(0, partial(self._send_batch, Spans(commands, len(keys)), keys))
            if keys:
                await self._wait_async(keys[-1], lambda: self._replies.get(keys[-1]))
            return _all_plain(self._take(keys))

    def next_push(self, timeout: Seconds | None = None) -> Push:
        """The next push or publication. After the last it raises Closed or SessionEnded.

        A session that leaves 64 MiB of them unread is closed.
        """
        return self._wait(0, self._take_push, deadline_after(timeout))

    async def next_push_async(self) -> Push:
        return await self._wait_async(0, self._take_push)

    def close(self) -> None:
        """Closes the session, once the requests so far have been answered.

        It gives up after four times `failure_timeout` without progress. It raises SessionEnded if it did, or if the
        session had ended otherwise.
        """
        with self._lock:
            _native.session_leave(self._handle)
        with suppress(Closed):
            self._wait(0, lambda: None, math.inf)

    def __enter__(self) -> "Session":
        return self

    def __exit__(self, _kind: object, raised: BaseException | None, _traceback: object) -> None:
        try:
            self.close()
        except SessionEnded as error:
            if raised is None:
                raise
            # The block's own exception is what its caller handles, and often has the same cause.
            logging.getLogger("vcast").warning("%s: %s", self.name, error)

    def __repr__(self) -> str:
        return f"<vcast.Session {self.name!r}>"

    def _send(self, function: Callable[..., None], sign: int, data: bytes) -> int | None:
        number = c_uint64()
        with suppress(Full):
            function(self._handle, data, len(data), byref(number))
            return sign * number.value
        return None

    def _subscribe(self) -> int | None:
        return self._send(lambda handle, _data, _length, number: _native.session_subscribe(handle, number), 1, b"")

    def _send_batch(self, spans: Spans, keys: list[int]) -> bool | None:
        sent, last = c_size_t(), c_uint64()
        with suppress(Full):
            _native.session_send_batch(self._handle, spans.address, spans.count, byref(sent), byref(last))
            keys += range(last.value - sent.value + 1, last.value + 1)
            return True
        return None

    def _ask(self, send: Callable[[], int | None], timeout: Seconds | None) -> bytes | Push | NoReply:
        deadline = deadline_after(timeout)
        keys = [key := self._wait(0, send, deadline)]
        with self._abandoning(keys):
            self._wait(key, partial(self._replies.get, key), deadline)
            return self._take(keys)[0]

    async def _ask_async(self, send: Callable[[], int | None]) -> bytes | Push | NoReply:
        keys = [key := await self._wait_async(0, send)]
        with self._abandoning(keys):
            await self._wait_async(key, partial(self._replies.get, key))
            return self._take(keys)[0]

    def _take(self, keys: list[int]) -> list[bytes | Push | NoReply]:
        with self._lock:
            replies = list(map(self._replies.pop, keys))
            keys.clear()
            return replies

    @contextmanager
    def _abandoning(self, keys: list[int]) -> Iterator[None]:
        """Drops the replies of the keys that are left at the end, now or when they come."""
        try:
            yield
        finally:
            with self._lock:
                self._abandoned.update(key for key in keys if self._replies.pop(key, None) is None)

    def _take_push(self) -> Push | None:
        if self._pushes:
            self._unread -= len(self._pushes[0].data) + _PUSH_OVERHEAD
            return self._pushes.popleft()
        if self._has_overflowed:
            raise from_code(SessionEnded.code, "the session was closed, because 64 MiB of pushes were left unread")
        return None

    def _look(self, find: Callable[[], T | None]) -> T | None:
        with self._lock:
            if (found := find()) is None and self._end:
                raise from_code(self._end.code, str(self._end))
            return found

    @contextmanager
    def _woken(self, key: int, waker: Callable[[], object]) -> Iterator[None]:
        with self._lock:
            self._wakers.setdefault(key, set()).add(waker)
        try:
            yield
        finally:
            with self._lock:
                self._wakers[key].discard(waker)
                if not self._wakers[key]:
                    del self._wakers[key]

    def _wait(self, key: int, find: Callable[[], T | None], deadline: float) -> T:
        """Reads outputs until `find` finds something. It looks again when the reply with `key` comes."""
        while (found := self._look(find)) is None:
            if self._read():
                continue
            if (left := deadline - time.monotonic()) <= 0:
                raise from_code(TimedOut.code, "timed out")
            if self._drive:
                self._drive()
                continue
            # Another thread may read the reply, and so clear the descriptor.
            bell, watched = Bell(), select.poll()
            watched.register(bell.fd, select.POLLIN)
            watched.register(self._fd, select.POLLIN)
            with self._woken(key, bell.ring):
                if (found := self._look(find)) is not None:
                    break
                watched.poll(min(left, _SLICE) * 1000)
        return found

    async def _wait_async(self, key: int, find: Callable[[], T | None]) -> T:
        while (found := self._look(find)) is None:
            woken: asyncio.Future[None] = asyncio.get_running_loop().create_future()
            waker = partial(wake, woken)
            with self._woken(key, waker), self._reader.use(self._read_for_loop), self._engine(waker) as check_stall:
                if (found := self._look(find)) is not None:
                    break
                await woken
                if (found := self._look(find)) is not None:
                    break
                check_stall()
        return found

    def _engine(self, waker: Callable[[], object]) -> AbstractContextManager[Callable[[], None]]:
        """An inline node's engine runs while its events are read. Gives a function that raises if that has stalled."""
        return self._reading_events(waker) if self._drive else nullcontext(lambda: None)

    @contextmanager
    def _reading_events(self, waker: Callable[[], object]) -> Iterator[Callable[[], None]]:
        with self._room.stall.watch(waker) as check_stall, self._room.backlog().reading_ahead():
            yield check_stall

    def _read_for_loop(self) -> int:
        # The descriptor tells of more only after a read has found nothing.
        while self._read():
            pass
        return self._fd

    def _read(self) -> bool:
        """Sorts one batch of outputs, and returns whether there was any news."""
        with self._lock:
            if self._end:
                return False
            try:
                if not self._count.value:
                    _native.session_recv(self._handle, 0, byref(self._outputs), byref(self._count))
            except TimedOut:
                return False
            except Error as error:
                self._end = from_code(error.code, str(error))
                self._wake(list(self._wakers))
                return True
            self._sort()
            return True

    def _sort(self) -> None:
        outputs = list(_OUTPUT.iter_unpack(string_at(self._outputs, self._count.value * sizeof(_native.Output))))
        base = outputs[0][0]
        block = string_at(base, outputs[-1][0] + outputs[-1][1] - base)
        replies: dict[int, bytes | Push | NoReply] = {}
        pushes, size, plain_reply = [], 0, int(OutputKind.REPLY)
        for address, length, number, sequence, kind, fate, reason in outputs:
            data = block[(start := address - base) : start + length]
            if kind == plain_reply:
                replies[number] = data
            elif kind in (OutputKind.PUSH, OutputKind.PUBLISHED):
                pushes.append(Push(data, sequence))
                size += length + _PUSH_OVERHEAD
            elif kind == OutputKind.SUBSCRIBED:
                replies[number] = Push(data, sequence)
            else:
                key = number if kind == OutputKind.NO_REPLY else -number
                replies[key] = NoReply(data.decode(), Fate(fate), Reason(reason)) if reason else data
        if self._unread >= _MAX_UNREAD and pushes:
            self._has_overflowed = True
            _native.session_leave(self._handle)
        unwanted = self._abandoned & replies.keys()
        self._replies.update(replies)
        for key in unwanted:
            del self._replies[key]
        self._wake([0, *(self._wakers.keys() & replies.keys())])
        # The steps above can be repeated. These cannot, so they have no call between them at which Ctrl-C could come.
        self._count.value = 0
        self._abandoned -= unwanted
        if not self._has_overflowed:
            self._pushes += pushes
            self._unread += size

    def _wake(self, keys: Iterable[int]) -> None:
        for key in keys:
            for waker in list(self._wakers.get(key, ())):
                waker()


def _plain(reply: bytes | Push | NoReply) -> bytes:
    if isinstance(reply, NoReply):
        raise reply
    return reply.data if isinstance(reply, Push) else reply


def _all_plain(replies: list[bytes | Push | NoReply]) -> list[bytes]:
    return [reply if type(reply) is bytes else _plain(reply) for reply in replies]


def _snapshot(reply: bytes | Push | NoReply) -> Push:
    return reply if isinstance(reply, Push) else Push(_plain(reply), 0)
