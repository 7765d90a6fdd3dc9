"""Waits that Ctrl-C and asyncio can interrupt."""

import asyncio
import math
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from ._errors import Error, Full, InvalidArgument, TimedOut

T = TypeVar("T")

_LONGEST_TIMEOUT = 1e9


def to_nanoseconds(timeout: float) -> int:
    """A time-out in seconds, for a call to C that keeps the time itself."""
    if not timeout >= 0:
        raise InvalidArgument(f"the timeout is {timeout}; give 0 or more seconds")
    return int(min(timeout, _LONGEST_TIMEOUT) * 1e9)


def _in_slices(attempt: Callable[[int], T], timeout: float | None, most: float, not_yet: type[Error]) -> T:
    """Python runs signal handlers only between calls to C, so no call may wait long."""
    if timeout is not None and not timeout >= 0:
        raise InvalidArgument(f"the timeout is {timeout}; give 0 or more seconds, or None for no limit")
    deadline = time.monotonic() + (math.inf if timeout is None else timeout)
    while True:
        began = time.monotonic()
        left = max(deadline - began, 0)
        try:
            return attempt(int(min(left, most) * 1e9))
        except not_yet:
            # The library gives up early when waiting cannot help.
            if left <= most or time.monotonic() - began < most:
                raise


def wait(attempt: Callable[[int], T], timeout: float | None) -> T:
    """Repeats `attempt`, which takes a time-out in nanoseconds, while it raises TimedOut."""
    return _in_slices(attempt, timeout, 0.1, TimedOut)


def wait_for_room(attempt: Callable[[int], T], timeout: float | None) -> T:
    """The same for Full. A slice outlasts the 250 ms that the library takes to see that nobody is receiving."""
    return _in_slices(attempt, timeout, 0.4, Full)


def settle(future: "asyncio.Future[None]") -> None:
    if not future.done():
        future.set_result(None)


class Room:
    """The tasks that wait to send. Whoever receives an event that may have made room wakes them."""

    def __init__(self) -> None:
        self._waiting: set[asyncio.Future[None]] = set()

    def announce(self) -> None:
        for future in self._waiting.copy():
            # Its loop may have been closed.
            with suppress(RuntimeError):
                future.get_loop().call_soon_threadsafe(settle, future)

    async def retry(self, attempt: Callable[[], T]) -> T:
        """Repeats `attempt` while it raises Full."""
        while True:
            # Listed before the attempt, so that a Writable read by another thread is not missed.
            future: asyncio.Future[None] = asyncio.get_running_loop().create_future()
            self._waiting.add(future)
            try:
                with suppress(Full):
                    return attempt()
                await future
            finally:
                self._waiting.discard(future)
