"""The sending side of a group."""

from array import array
from collections.abc import Sequence
from contextlib import suppress
from ctypes import byref, c_char_p, c_size_t, c_void_p, cast
from itertools import accumulate, islice

from . import _native
from ._errors import TimedOut
from ._values import Order, Ticket
from ._waiting import Room, wait, wait_for_room

Data = bytes | bytearray | memoryview

_MOST_PER_CALL = 4096


def as_bytes(data: Data) -> bytes:
    """Only exact bytes can neither change during a call nor misstate their length."""
    return data if type(data) is bytes else memoryview(data).tobytes()


class Group:
    """Sends to one group. Calls from several threads take turns. As a context manager, it leaves at the end."""

    def __init__(self, name: str, handle: _native.Handle, room: Room) -> None:
        self._handle, self._room = handle, room
        self.name = name
        size = c_size_t()
        _native.group_max_message(handle, byref(size))
        self.max_message = size.value

    def send(self, data: Data, order: Order = Order.TOTAL, *, timeout: float | None = None) -> Ticket:
        """Multicasts a message, or raises Full if there is no room within `timeout`.

        Unread messages take up that room, so it also raises Full while events are pending and no
        other thread is receiving: read events, and send again.
        """
        message, ticket = as_bytes(data), _native.Ticket()

        def attempt(nanoseconds: int) -> None:
            with self._handle.lock:
                _native.group_send(self._handle, order, message, len(message), nanoseconds, byref(ticket))

        wait_for_room(attempt, timeout)
        return Ticket(ticket.life, ticket.sequence)

    def send_many(self, messages: Sequence[Data], order: Order = Order.TOTAL, *, timeout: float | None = None) -> int:
        """Sends the first few of `messages`, and returns how many. It waits and raises only for the first."""
        chosen = list(map(as_bytes, islice(messages, _MOST_PER_CALL)))
        block, sent = b"".join(chosen), c_size_t()
        # An array of vcast_bytes. On Linux, pointers and sizes are both unsigned longs.
        lengths = array("L", map(len, chosen))
        spans = lengths * 2
        spans[0::2] = array("L", accumulate(lengths, initial=cast(c_char_p(block), c_void_p).value or 0))[:-1]
        spans[1::2] = lengths

        def attempt(nanoseconds: int) -> None:
            with self._handle.lock:
                first, _ = spans.buffer_info()
                _native.group_send_batch(self._handle, order, first, len(chosen), nanoseconds, byref(sent), None)

        wait_for_room(attempt, timeout)
        return sent.value

    async def send_async(self, data: Data, order: Order = Order.TOTAL) -> Ticket:
        """Multicasts a message once there is room. Another task or thread must be receiving events meanwhile."""
        return await self._room.retry(lambda: self.send(data, order, timeout=0))

    def wait_stable(self, ticket: Ticket, timeout: float | None = None) -> None:
        """Waits until every member holds the message. Raises TimedOut, or InDoubt if that can never be known."""

        def attempt(nanoseconds: int) -> None:
            with self._handle.lock:
                _native.group_wait_stable(self._handle, byref(_native.Ticket(*ticket)), nanoseconds)

        wait(attempt, timeout)

    def is_stable(self, ticket: Ticket) -> bool:
        """Whether every member holds the message. Raises InDoubt if that can never be known."""
        with suppress(TimedOut):
            self.wait_stable(ticket, 0)
            return True
        return False

    def leave(self) -> None:
        """Starts to leave, after the messages sent so far. Left is the group's last event."""
        with self._handle.lock:
            _native.group_leave(self._handle)

    def force(self) -> None:
        """Makes this side of a lost quorum go on in a new lineage. Use it only if the others are gone for good."""
        with self._handle.lock:
            _native.group_force(self._handle)

    def counters(self) -> dict[str, int]:
        """The group's counters at this node."""
        with self._handle.lock:
            return _native.counters(_native.group_counters, self._handle)

    def __enter__(self) -> "Group":
        return self

    def __exit__(self, *_: object) -> None:
        self.leave()

    def __repr__(self) -> str:
        return f"<vcast.Group {self.name!r}>"
