"""The pieces of which waits in asyncio are made."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

# A waiter that cannot read events looks again after this many seconds.
PAUSE = 0.01


def settle(future: "asyncio.Future[None]") -> None:
    if not future.done():
        future.set_result(None)


def wake(future: "asyncio.Future[None]") -> None:
    """Like `settle`, from any thread."""
    # Its loop may have been closed.
    with suppress(RuntimeError):
        if asyncio._get_running_loop() is future.get_loop():
            settle(future)
        else:
            future.get_loop().call_soon_threadsafe(settle, future)


class Signal:
    """Wakes any number of tasks, from any thread."""

    def __init__(self) -> None:
        self._waiting: set[asyncio.Future[None]] = set()

    def announce(self) -> None:
        for future in self._waiting.copy():
            wake(future)

    @contextmanager
    def next(self) -> Iterator["asyncio.Future[None]"]:
        """Gives a future that the next announcement settles. Look at the condition after this, and then await it."""
        future: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._waiting.add(future)
        try:
            yield future
        finally:
            self._waiting.discard(future)


class _Reader:
    """Calls `read` whenever the descriptor that it returned is readable, or after a pause if it returned None."""

    def __init__(self, read: Callable[[], int | None]) -> None:
        self._loop, self._read = asyncio.get_running_loop(), read
        self._fd: int | None = None
        self._timer: asyncio.Handle | None = None
        self.users = 0

    def run(self) -> None:
        fd = self._read()
        if fd is None:
            self.stop()
            self._timer = self._loop.call_later(PAUSE, self.run)
        elif self._fd is None:
            self._fd = fd
            self._loop.add_reader(fd, self.run)

    def stop(self) -> None:
        if self._timer:
            self._timer.cancel()
        if self._fd is not None:
            self._loop.remove_reader(self._fd)
        self._fd = self._timer = None


class SharedReader:
    """Lets tasks share the one reader that a loop keeps for a descriptor."""

    def __init__(self) -> None:
        self._readers: dict[asyncio.AbstractEventLoop, _Reader] = {}

    @contextmanager
    def use(self, read: Callable[[], int | None]) -> Iterator[None]:
        loop = asyncio.get_running_loop()
        reader = self._readers.get(loop) or self._readers.setdefault(loop, _Reader(read))
        reader.users += 1
        try:
            if reader.users == 1:
                reader.run()
            yield
        finally:
            reader.users -= 1
            if not reader.users:
                reader.stop()
                del self._readers[loop]
