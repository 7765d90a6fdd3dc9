"""Lets tasks wait for room to send, or for stability."""

import asyncio
import os
import weakref
from collections.abc import Callable
from contextlib import ExitStack, suppress
from ctypes import byref, c_int
from typing import TYPE_CHECKING, TypeVar

from . import _native
from ._errors import Error, Full, WrongState
from ._stall import Stall
from ._tasks import PAUSE, SharedReader, Signal

if TYPE_CHECKING:
    from ._backlog import Backlog

T = TypeVar("T")


class Room:
    """What all of a node's objects share. The node is closed when this is collected."""

    def __init__(self, node: _native.Handle) -> None:
        self._node, self._fd, self._reader = node, c_int(), SharedReader()
        self.progress = Signal()
        self.stall = Stall(self.progress.announce)
        # The reference is weak, since a program may drop a node's events to only send.
        self.events: weakref.ref[Backlog] | None = None

    def backlog(self) -> "Backlog":
        if not (backlog := self.events and self.events()):
            raise WrongState("the node and its events are gone; keep a reference to the node")
        return backlog

    def _clear(self) -> int:
        with suppress(BlockingIOError):
            os.eventfd_read(self._fd.value)
            self.progress.announce()
        return self._fd.value

    def _read_ahead(self, until: ExitStack) -> None:
        with suppress(WrongState):
            until.enter_context(self.backlog().reading_ahead())

    async def retry(self, attempt: Callable[[], T], busy: type[Error] = Full) -> T:
        """Repeats `attempt` while it raises `busy`."""
        with suppress(busy):
            return attempt()
        _native.node_watch(self._node, byref(self._fd))
        with self._reader.use(self._clear), self.stall.watch() as check_stall, ExitStack() as waiting:
            # The waiting task may be the very one that should be receiving.
            waiting.callback(asyncio.get_running_loop().call_later(PAUSE, self._read_ahead, waiting).cancel)
            while True:
                with self.progress.next() as progress:
                    _native.node_watch(self._node, byref(self._fd))
                    with suppress(busy):
                        return attempt()
                    check_stall()
                    await progress
