"""The donor's side of a state transfer."""

from ctypes import byref, c_size_t
from functools import partial
from typing import TypeVar

from . import _native
from ._arguments import Data, as_bytes
from ._errors import WrongState
from ._room import Room
from ._values import Member
from ._waiting import wait_for_room

_PIECE = 64 << 10


W = TypeVar("W", bound="StateWriter")


class StateWriter:
    """Takes the group's state. As a context manager, it finishes at the end, or abandons after an exception."""

    def __init__(self, handle: _native.Handle, room: Room) -> None:
        self._handle, self._room = handle, room

    def _write_some(self, state: bytes, start: int, nanoseconds: int) -> int:
        piece, written = state[start : start + _PIECE], c_size_t()
        with self._handle.lock:
            _native.state_writer_write(self._open(), piece, len(piece), nanoseconds, byref(written))
        return written.value

    def _open(self) -> _native.Handle:
        if not self._handle:
            raise WrongState("the state was already finished or abandoned")
        return self._handle

    def write(self, data: Data) -> None:
        """Writes all of `data`. Raises Cancelled if the joiner or this member has departed."""
        state, done = as_bytes(data), 0
        while done < len(state):
            done += wait_for_room(partial(self._write_some, state, done), None)

    async def write_async(self, data: Data) -> None:
        """Like `write`, for asyncio."""
        state, done = as_bytes(data), 0
        while done < len(state):
            done += await self._room.retry(partial(self._write_some, state, done, 0))

    def finish(self) -> None:
        """Marks the end of the state, and makes a snapshot durable."""
        with self._handle.lock:
            _native.state_writer_finish(self._open())
            self._handle.free()

    def abandon(self) -> None:
        """Gives up, unless finished: a joiner is excluded and tries again. Losing the writer does the same."""
        with self._handle.lock:
            self._handle.free()

    def __enter__(self: W) -> W:
        return self

    def __exit__(self, exception: type[BaseException] | None, *_: object) -> None:
        if exception is None and self._handle:
            self.finish()
        self.abandon()


class StateRequest(StateWriter):
    """A joiner needs the state as it is now, before any later event is applied.

    As a context manager, it finishes at the end, or abandons after an exception. Writing waits
    for the joiner, so hand a large snapshot to another thread or task.
    """

    def __init__(self, group: str, joiner: Member, handle: _native.Handle, room: Room) -> None:
        super().__init__(handle, room)
        self.group, self.group_id, self.joiner = group, _native.id_of(group), joiner

    def __repr__(self) -> str:
        return f"<vcast.StateRequest of {self.group!r} for {self.joiner.name!r}>"
