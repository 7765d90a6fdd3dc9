"""The receiving side of a node."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import suppress
from typing import TypeVar

from ._arguments import Seconds
from ._backlog import Backlog, Notice
from ._errors import Closed, Refused, TimedOut
from ._fork import renew_after_fork
from ._tasks import settle
from ._values import Batch, Message
from ._waiting import wait

Event = Message | Notice

T = TypeVar("T")


class Events:
    """The events of all of a node's groups, in one queue. Iterate over it with `for` or `async for`.

    Iteration ends after the last event of a closed node. An application that stops reading holds
    up the senders, and in the end is excluded.
    """

    def __init__(self, backlog: Backlog) -> None:
        # An event passes through these three places. A signal handler can raise after any call, and other threads can
        # run there too, so each move takes the event from one place and puts it in the next with no call in between.
        self._backlog = backlog
        self._fetched: Batch | Notice | None = None
        self._unread = backlog.unread
        self._watcher = asyncio.Lock()
        renew_after_fork(self)

    def _after_fork(self) -> None:
        """The events that were fetched are the parent's."""
        self._watcher, self._fetched = asyncio.Lock(), None
        self._unread.clear()

    def recv(self, timeout: Seconds | None = None) -> Event:
        """The next event. Raises TimedOut, Refused, or Closed after the last event of a closed node."""
        while True:
            if (event := self._take_event(wait(self._peek_event, timeout))) is not None:
                return event

    def recv_batch(self, timeout: Seconds | None = None) -> Batch | Notice:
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

        It promises a wake-up only after a receive with a timeout of 0 has raised TimedOut. From now on, waits
        for answers and views leave the receiving to you.
        """
        self._backlog.watched_fd = fd = self._descriptor()
        return fd

    def _descriptor(self) -> int:
        with self._backlog.lock:
            return self._backlog.descriptor()

    async def _when_ready(self, attempt: Callable[[int], T]) -> T:
        if self._unread or self._fetched is not None:
            with suppress(TimedOut):
                return attempt(0)
        # A loop keeps only one reader for a descriptor.
        async with self._watcher:
            loop, fd = asyncio.get_running_loop(), self._descriptor()
            # Other tasks get a turn between batches, however busy the group is.
            await asyncio.sleep(0)
            while True:
                # A task that reads ahead can clear the descriptor before the loop has seen it.
                with self._backlog.added.next() as readable:
                    with suppress(TimedOut):
                        return attempt(0)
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
        with self._backlog.lock:
            while not self._unread:
                batch = self._fetch(nanoseconds)
                events: list[Event] = list(batch) if isinstance(batch, Batch) else [batch]
                if self._fetched is batch:
                    self._fetched = None
                    self._unread += events
            return self._unread[0]

    def _peek_batch(self, nanoseconds: int) -> Batch | Notice:
        """Returns the next batch, and leaves it in `_fetched`."""
        with self._backlog.lock:
            while rest := list(self._unread):
                first = rest[0]
                if isinstance(first, Message):
                    payloads = [m.data for m in rest if isinstance(m, Message)]
                    batch: Batch | Notice = Batch(payloads, first._origin, first.index)
                else:
                    batch = first
                if self._unread and self._unread[0] is first:
                    self._fetched = batch
                    self._unread.clear()
            return self._fetch(nanoseconds)

    def _fetch(self, nanoseconds: int) -> Batch | Notice:
        """Fills `_fetched`. Needs the lock."""
        if self._fetched is not None:
            return self._fetched
        events = self._backlog.events
        if not events:
            self._backlog.fill(nanoseconds)
        event = events[0]
        if isinstance(event, Refused):
            del events[0]
            raise event
        self._fetched = event
        del events[0]
        return event
