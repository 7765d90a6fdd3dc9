"""Journaled groups: how to join one, and how to read its files."""

import os
from collections.abc import Iterator
from contextlib import suppress
from ctypes import POINTER, byref
from dataclasses import KW_ONLY, dataclass

from . import _decode, _native
from ._arguments import FilePath, Seconds, founder_count, integer, nanoseconds
from ._errors import Closed
from ._native import EventKind, Handle, JournalOption, c_string
from ._values import Message, StatePiece, View


@dataclass(frozen=True, slots=True)
class Journal:
    """How a node takes part in a journaled group. This member's copy lies in `directory`, or with None in memory."""

    directory: FilePath | None
    _: KW_ONLY
    start: int = 0  # the index of the first entry, in place of the oldest that is retained
    standby: bool = False  # founds nothing, and takes a vote only through add_voter
    version: int = 0  # of this member's application
    retain_bytes: int = 0
    retain_for: Seconds = 0
    session_timeout: Seconds = 0  # how long a replica lets a client be silent; 0 stands for the default
    snapshot_bytes: int = 0  # by how much a replica's journal grows before a snapshot is due


def describe(journal: Journal, founders: int, *, state: bool = False, send_only: bool = False) -> Handle:
    handle = Handle("journal")
    directory = None if journal.directory is None else c_string(os.fsencode(journal.directory))
    _native.journal_new(directory, founder_count(founders), handle.output)
    for option, value in {
        JournalOption.FROM: integer("start", journal.start, 64),
        JournalOption.STATE: bool(state),
        JournalOption.SEND_ONLY: bool(send_only),
        JournalOption.STANDBY: bool(journal.standby),
        JournalOption.VERSION: integer("version", journal.version, 32),
        JournalOption.RETAIN_BYTES: integer("retain_bytes", journal.retain_bytes, 64),
        JournalOption.RETAIN_NS: nanoseconds("retain_for", journal.retain_for),
        JournalOption.SESSION_TIMEOUT_NS: nanoseconds("session_timeout", journal.session_timeout),
        JournalOption.SNAPSHOT_BYTES: integer("snapshot_bytes", journal.snapshot_bytes, 64),
    }.items():
        _native.journal_set(handle, option, value)
    return handle


def read_journal(directory: FilePath, *, start: int = 0, state: bool = False) -> Iterator[View | StatePiece | Message]:
    """Reads a member's directory or a backup, with no node and no network. It raises JournalError at any damage.

    It starts at the entry `start`, or at the oldest, or with `state` at the newest snapshot.
    """
    reader = Handle("reader")
    _native.reader_open(c_string(os.fsencode(directory)), integer("start", start, 64), bool(state), reader.output)
    return _read(reader)


def _read(reader: Handle) -> Iterator[View | StatePiece | Message]:
    pointer = POINTER(_native.Event)()
    with suppress(Closed):
        while True:
            _native.reader_next(reader, byref(pointer))
            event = pointer[0]
            if event.kind == EventKind.VIEW:
                view = _decode.view(event)
                yield view
            elif event.kind == EventKind.MESSAGES:
                yield from _decode.batch(event, view)
            elif isinstance(piece := _decode.report(event), StatePiece):
                yield piece
