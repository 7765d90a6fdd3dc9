"""Ends the waits that are behind events which nobody receives."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ._errors import WrongState, from_code

# A receiver that has taken nothing for this many seconds is no longer counted on.
_PATIENCE = 10.0
# Waits look much more often than this. After a longer gap none was going on, or their loop or process was held up.
_LONGEST_GAP = 1.0


class Stall:
    def __init__(self, waker: Callable[[], object]) -> None:
        """`waker` is called at every stall."""
        self._progress: object = None
        self._since = self._looked = 0.0
        self._count = 0
        self._wakers = {waker}

    def is_overdue(self, progress: object) -> bool:
        """For a wait that only the application can help on. `progress` changes whenever that receives."""
        now = time.monotonic()
        if progress != self._progress or now - self._looked > _LONGEST_GAP:
            self._progress, self._since = progress, now
        self._looked = now
        return now - self._since >= _PATIENCE

    def fail_waits(self) -> None:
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
                    f"this wait is behind events that nothing has received for {_PATIENCE:g} s, and none is read ahead "
                    "past 64 MiB or after events.fileno(); receive the node's events, in another task or thread if "
                    "need be. A request that was waiting for its answer may still be carried out",
                )

        self._wakers.update(wakers)
        try:
            yield check
        finally:
            self._wakers.difference_update(wakers)
