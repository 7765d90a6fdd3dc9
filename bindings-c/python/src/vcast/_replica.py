"""Runs a machine: as a replica, or offline."""

import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from ctypes import byref, c_uint64
from types import FrameType
from typing import NamedTuple

from . import _native
from ._arguments import FilePath, integer, wrong_type
from ._errors import Closed
from ._machine import Machine, MachineCall
from ._native import c_string
from ._room import Room

# Signals are handled between steps, so this is how long Ctrl-C can take.
_STEP_NS = 100_000_000


class ReplicaStatus(NamedTuple):
    """How far a replica has come."""

    applied: int  # the index of the last entry that has been applied
    snapshot_index: int  # the last entry in its newest snapshot, or 0
    diverged_at: int  # an entry by which some replicas were found to differ, or 0
    leader: bool
    caught_up: bool  # it has applied all that came before it joined; in a rolling restart, wait for that


class Replayed(NamedTuple):
    """What a replay has come to."""

    applied: int  # the index of the last entry that was applied
    diverged_at: int  # an entry by which the machine had not done what a majority of the replicas did, or 0


@contextmanager
def _signals_deferred() -> Iterator[Callable[[], None]]:
    """Gives a function that runs the handlers of the signals which have come.

    ctypes would swallow an exception that a handler raised on the way into a machine, which would then miss an input.
    """
    caught: list[int] = []
    handlers: dict[int, Callable[[int, FrameType | None], object]] = {}

    def defer(number: int, _frame: FrameType | None) -> None:
        caught.append(number)

    def install() -> None:
        for number in map(int, signal.valid_signals()):
            if callable(handler := signal.getsignal(number)) and handler is not defer:
                handlers[number] = handler
                signal.signal(number, defer)

    def restore_and_handle() -> None:
        for number, handler in handlers.items():
            if signal.getsignal(number) is defer:
                signal.signal(number, handler)
        while caught:
            number = caught.pop(0)
            if callable(current := signal.getsignal(number)):
                current(number, None)

    def handle_caught() -> None:
        # A handler may install others, which must be deferred too.
        if caught:
            try:
                restore_and_handle()
            finally:
                install()

    try:
        if threading.current_thread() is threading.main_thread():
            install()
        yield handle_caught
    finally:
        restore_and_handle()


class Replica:
    """One replica of a machine. One thread runs it, and any may call the rest. It keeps its vote when it leaves."""

    def __init__(self, name: str, handle: _native.Handle, room: Room, machine: Machine) -> None:
        self.name, self.machine, self._handle, self._room = name, machine, handle, room

    def run(self) -> None:
        """Runs the machine until the replica is stopped, or its node is closed.

        Raises Halted if the machine raises or diverges, and Refused if the replica cannot be in its group.
        """
        call = MachineCall(self.machine)
        with _signals_deferred() as handle_signals:
            while True:
                try:
                    call.run(lambda machine: _native.replica_step(self._handle, machine, None, _STEP_NS))
                except Closed:
                    return
                handle_signals()

    def stop(self) -> None:
        """Has the replica hand over if it leads, and leave its group. `run` then returns."""
        _native.replica_stop(self._handle)

    def status(self) -> ReplicaStatus:
        raw = _native.ReplicaStatus()
        _native.replica_get_status(self._handle, byref(raw))
        return ReplicaStatus(raw.index, raw.snapshot_index, raw.diverged_at, raw.leader, raw.caught_up)

    def request_snapshot(self) -> None:
        """Has the replica save a snapshot at its next turn."""
        _native.replica_request_snapshot(self._handle)

    def add_voter(self, name: str) -> None:
        """See `Group.add_voter`."""
        _native.replica_add_voter(self._handle, c_string(name))

    def remove_voter(self, name: str) -> None:
        """See `Group.remove_voter`."""
        _native.replica_remove_voter(self._handle, c_string(name))

    def force(self) -> None:
        """See `Group.force`. The sessions of the old founding end."""
        _native.replica_force(self._handle)

    def __repr__(self) -> str:
        return f"<vcast.Replica {self.name!r}>"


def replay(directory: FilePath, machine: Machine, *, until: int = 2**64 - 1) -> Replayed:
    """Applies the committed entries in a replica's directory to a machine, offline, up to the index `until`."""
    if not isinstance(machine, Machine):
        raise wrong_type("machine", machine, "pass a Machine")
    path, last = c_string(os.fsencode(directory)), integer("until", until, 64)
    index, diverged_at = c_uint64(), c_uint64()
    with _signals_deferred() as handle_signals:
        call = MachineCall(machine, before_input=handle_signals)
        call.run(lambda raw: _native.replay(path, last, raw, None, byref(index), byref(diverged_at)))
    return Replayed(index.value, diverged_at.value)
