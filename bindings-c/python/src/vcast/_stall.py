"""Ends the waits that are behind events which nobody receives."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ._errors import WrongState, from_code

# A receiver that has taken nothing for this many seconds is no longer counted on.
_PATIENCE = 10.0


class Stall:
    def __init__(self, waker: Callable[[], object]) -> None:
        """`waker` is called at every stall."""
        self._progress: object = None
        self._since = 0.0
        self._count = 0
        self._wakers = {waker}

    def note_blocked(self, progress: object) -> None:
        """Notes that only the application can read the next event. `progress` changes whenever it receives."""
        now = time.monotonic()
        if progress != self._progress:
            self._progress, self._since = progress, now
        elif now - self._since >= _PATIENCE:
            self._progress = None
            self._count += 1
            for waker in self._wakers.copy():
                waker()

    @contextmanager
    def watch(self, *wakers: Callable[[], object]) -> Iterator[Callable[[], None]]:
        """Has `wakers` called at a stall too. Gives a function that raises if there has been one."""
        before = self._count

        def check() -> None:
            if self._count != before:
                raise from_code(
                    WrongState.code,
                    f"this wait is behind events that nothing has received for {_PATIENCE:g} s; "
                    "receive the node's events, in another task or thread if need be",
                )

        self._wakers.update(wakers)
        try:
            yield check
        finally:
            self._wakers.difference_update(wakers)
