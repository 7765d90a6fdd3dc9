"""What the sending sides of groups and topics share."""

from array import array
from collections.abc import Sequence
from ctypes import byref, c_char_p, c_size_t, c_void_p, cast
from itertools import accumulate, islice
from typing import ClassVar, TypeVar

from . import _native
from ._arguments import Data, Seconds, as_bytes, wrong_type
from ._room import Room
from ._values import Order, Ticket
from ._waiting import wait_for_room

S = TypeVar("S", bound="Sender")

_MAX_PER_CALL = 4096
# The library takes about this much at once. What is packed beyond that would be packed again for the next call.
_BYTES_PER_CALL = 256 << 10


class Spans:
    """An array of vcast_bytes for the next few of some messages."""

    def __init__(self, messages: Sequence[Data], start: int = 0) -> None:
        if isinstance(messages, str | bytes | bytearray | memoryview):
            raise wrong_type("messages", messages, "pass a list of messages, or send one by itself")
        end = start + _MAX_PER_CALL
        chosen: list[bytes] = []
        size = 0
        for message in messages[start:end] if isinstance(messages, list) else islice(messages, start, end):
            data = message if type(message) is bytes else as_bytes(message)
            chosen.append(data)
            size += len(data)
            if size >= _BYTES_PER_CALL:
                break
        self._block = b"".join(chosen)
        # On Linux, pointers and sizes are both unsigned longs.
        lengths = array("L", map(len, chosen))
        self._spans = lengths * 2
        self._spans[0::2] = array("L", accumulate(lengths, initial=cast(c_char_p(self._block), c_void_p).value or 0))[
            :-1
        ]
        self._spans[1::2] = lengths
        self.address, self.count = self._spans.buffer_info()[0], len(chosen)


class Sender:
    _calls: ClassVar[_native.SenderCalls]

    def __init_subclass__(cls, kind: str = "") -> None:
        if kind:
            cls._calls = _native.SenderCalls(kind)

    def __init__(self, name: str, handle: _native.Handle, room: Room) -> None:
        self._handle, self._room = handle, room
        self.name, self.id = name, _native.id_of(name)
        size = c_size_t()
        self._calls.max_message(handle, byref(size))
        self.max_message = size.value

    def _send(self, data: Data, timeout: Seconds | None, *order: Order) -> Ticket:
        message, ticket = as_bytes(data), _native.Ticket()

        def attempt(nanoseconds: int) -> None:
            with self._handle.lock:
                self._calls.send(self._handle, *order, message, len(message), nanoseconds, byref(ticket))

        wait_for_room(attempt, timeout)
        return Ticket(ticket.life, ticket.sequence)

    def _send_many(self, messages: Sequence[Data], timeout: Seconds | None, *order: Order) -> int:
        spans, sent = Spans(messages), c_size_t()

        def attempt(nanoseconds: int) -> None:
            with self._handle.lock:
                self._calls.send_batch(self._handle, *order, spans.address, spans.count, nanoseconds, byref(sent), None)

        wait_for_room(attempt, timeout)
        return sent.value

    def leave(self) -> None:
        """Starts to leave, after the messages sent so far. Left is the last event under this name."""
        with self._handle.lock:
            self._calls.leave(self._handle)

    def counters(self) -> dict[str, int]:
        """Its counters at this node."""
        with self._handle.lock:
            return _native.counters(self._calls.counters, self._handle)

    def __enter__(self: S) -> S:
        return self

    def __exit__(self, *_: object) -> None:
        self.leave()

    def __repr__(self) -> str:
        return f"<vcast.{type(self).__name__} {self.name!r}>"
