"""Blocking waits that Ctrl-C can interrupt."""

import math
import time
from collections.abc import Callable
from typing import TypeVar

from ._arguments import Seconds, seconds
from ._errors import Error, Full, TimedOut

T = TypeVar("T")


def deadline_after(timeout: Seconds | None) -> float:
    return math.inf if timeout is None else time.monotonic() + seconds("the timeout", timeout)


def _in_slices(attempt: Callable[[int], T], timeout: Seconds | None, most: float, not_yet: type[Error]) -> T:
    """Python runs signal handlers only between calls to C, so no call may wait long."""
    deadline = deadline_after(timeout)
    while True:
        began = time.monotonic()
        left = max(deadline - began, 0)
        try:
            return attempt(int(min(left, most) * 1e9))
        except not_yet:
            # The library gives up early when waiting cannot help.
            if left <= most or time.monotonic() - began < most:
                raise


def wait(attempt: Callable[[int], T], timeout: Seconds | None) -> T:
    """Repeats `attempt`, which takes a time-out in nanoseconds, while it raises TimedOut."""
    return _in_slices(attempt, timeout, 0.1, TimedOut)


def wait_for_room(attempt: Callable[[int], T], timeout: Seconds | None) -> T:
    """The same for Full. A slice outlasts the 250 ms that the library takes to see that nobody is receiving."""
    return _in_slices(attempt, timeout, 0.4, Full)
