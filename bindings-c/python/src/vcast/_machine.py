"""What a user writes in order to run replicas: a deterministic state machine."""

import io
import logging
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from ctypes import byref, c_bool, c_char, c_size_t, c_uint64, string_at
from typing import Any, BinaryIO

from . import _native
from ._arguments import Data, as_bytes, integer, seconds
from ._errors import Halted, WrongState, from_code
from ._native import InputKind

_PIECE = 64 << 10
_LATEST_TIME = 1e13


class Context:
    """What a machine may know and do while it applies an input. It works only during that call, and on its thread."""

    def __init__(self) -> None:
        self._thread: int | None = None
        self._address = 0
        self._input = _native.Input()

    def _raw(self) -> int:
        if self._thread != threading.get_ident():
            raise from_code(WrongState.code, "a machine's context or stream is used outside its call")
        return self._address

    def _field(self, name: str) -> int:
        self._raw()
        value: int = getattr(self._input, name)
        return value

    @property
    def index(self) -> int:
        """The index of the current entry."""
        return self._field("index")

    @property
    def now(self) -> float:
        """The time of the current entry, in seconds of the Unix epoch. It is the same at every replica."""
        return self._field("time_us") / 1e6

    @property
    def version(self) -> int:
        """The latest version of the application that every voter runs, or 0."""
        return self._field("version")

    def reply(self, data: Data) -> None:
        """Answers the current command or subscription, once."""
        reply = as_bytes(data)
        _native.context_reply(self._raw(), reply, len(reply))

    def push(self, session: int, data: Data) -> None:
        """Sends to a session's client, in order with its replies. Nothing happens if the session has ended."""
        push = as_bytes(data)
        _native.context_push(self._raw(), integer("session", session, 64), push, len(push))

    def publish(self, data: Data) -> int:
        """Adds to the service's feed, and returns the number there."""
        publication, sequence = as_bytes(data), c_uint64()
        _native.context_publish(self._raw(), publication, len(publication), byref(sequence))
        return sequence.value

    def schedule(self, timer: int, at: float) -> None:
        """Sets a timer for a time such as `now + 5`, in place of any that has its id."""
        microseconds = round(min(seconds("at", at), _LATEST_TIME) * 1e6)
        _native.context_schedule(self._raw(), integer("timer", timer, 64), microseconds)

    def cancel(self, timer: int) -> bool:
        """Cancels a timer, and returns whether it was set."""
        was_set = c_bool()
        _native.context_cancel(self._raw(), integer("timer", timer, 64), byref(was_set))
        return was_set.value

    def close(self, session: int) -> None:
        """Ends a session after the current input."""
        _native.context_close(self._raw(), integer("session", session, 64))


class Machine(ABC):
    """What it does must follow from its inputs alone: no clock, no random numbers, and not the order of a set.

    An exception stops its replica, and will stop every other at the same entry, so answer a bad command with a reply
    that says so. One from `query` fails only that query, and goes to the logger "vcast".
    """

    @abstractmethod
    def on_command(self, context: Context, session: int, command: bytes) -> None:
        """Applies a client's command. Answer it with `context.reply`, or else its reply is empty."""

    def on_subscribed(self, context: Context, session: int) -> None:  # noqa: B027
        """Takes a subscriber to the feed. The reply is the snapshot that it starts from."""

    def on_opened(self, context: Context, session: int) -> None:  # noqa: B027
        """Learns that a client has opened a session."""

    def on_closed(self, context: Context, session: int) -> None:  # noqa: B027
        """Learns that a session has ended. It never reopens."""

    def on_timer(self, context: Context, timer: int) -> None:  # noqa: B027
        """Learns that a timer is due."""

    def on_version(self, context: Context, version: int) -> None:  # noqa: B027
        """Learns that every voter now runs this version of the application, or a later one."""

    def query(self, question: bytes) -> Data:
        """Answers a question, and changes nothing. Only the leader is asked."""
        return b""

    @abstractmethod
    def save(self, to: BinaryIO) -> None:
        """Writes the whole state. Sessions and timers are saved by the library."""

    @abstractmethod
    def load(self, source: BinaryIO) -> None:
        """Replaces the state with what `save` wrote. If reading fails, it must leave the state as it was."""


class _Snapshot(io.RawIOBase):
    """The stream of a save or a load."""

    def __init__(self, context: Context) -> None:
        self._context = context

    def readable(self) -> bool:
        return True

    def writable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        length, room = c_size_t(), (c_char * len(buffer)).from_buffer(buffer)
        _native.context_read(self._context._raw(), room, len(room), byref(length))
        return length.value

    def write(self, data: Any) -> int:
        piece = bytes(memoryview(data)[:_PIECE])
        _native.context_write(self._context._raw(), piece, len(piece))
        return len(piece)


class MachineCall:
    """Lends a machine to the C ABI, and carries what it raises around that."""

    def __init__(self, machine: Machine, before_input: Callable[[], None] | None = None) -> None:
        self._machine, self._context, self._before_input = machine, Context(), before_input
        self._failure: Exception | None = None
        # This is what is no fault of the machine, such as SystemExit, and comes out of `run` as it is.
        self._interruption: BaseException | None = None

    def run(self, call: Callable[[Any], None]) -> None:
        """`call` is given the vcast_machine."""
        try:
            call(_native.Machine(self._call))
        except Halted as halted:
            raise halted from self._failure
        finally:
            self._context._thread = None
            if self._interruption is not None:
                raise self._interruption from None

    def _call(self, _user: None, address: int, input_address: int) -> int:
        try:
            if self._before_input:
                self._before_input()
            return self._apply(address, _native.Input.from_address(input_address))
        except BaseException as interruption:
            self._interruption = interruption
            return 1

    def _apply(self, address: int, raw: _native.Input) -> int:
        context = self._context
        try:
            context._address, context._input, context._thread = address, raw, threading.get_ident()
            self._dispatch(context, raw)
        except Exception as error:
            if raw.kind == InputKind.QUERY:
                logging.getLogger("vcast").warning("the machine failed a query", exc_info=True)
            else:
                self._failure = error
            return 1
        finally:
            context._thread = None
        self._failure = None
        return 0

    def _dispatch(self, context: Context, raw: _native.Input) -> None:
        machine = self._machine
        match raw.kind:
            case InputKind.COMMAND:
                machine.on_command(context, raw.session, string_at(raw.bytes.data, raw.bytes.len))
            case InputKind.QUERY:
                context.reply(machine.query(string_at(raw.bytes.data, raw.bytes.len)))
            case InputKind.SUBSCRIBED:
                machine.on_subscribed(context, raw.session)
            case InputKind.OPENED:
                machine.on_opened(context, raw.session)
            case InputKind.CLOSED:
                machine.on_closed(context, raw.session)
            case InputKind.TIMER:
                machine.on_timer(context, raw.timer)
            case InputKind.VERSION:
                machine.on_version(context, raw.version)
            case InputKind.SAVE:
                with io.BufferedWriter(_Snapshot(context), _PIECE) as to:
                    machine.save(to)
            case InputKind.LOAD:
                with io.BufferedReader(_Snapshot(context), _PIECE) as source:
                    machine.load(source)
