"""Carries the library's log to the logging module."""

import functools
import logging
import socket
import threading

from . import _native

_LEVELS = {"error": logging.ERROR, "warning": logging.WARNING, "info": logging.INFO, "debug": logging.DEBUG}


def _emit(lines: socket.socket) -> None:
    while line := lines.recv(1 << 16):
        level, _, text = line.decode(errors="replace").rstrip().partition(": ")
        logging.getLogger("vcast").log(_LEVELS[level], "%s", text)


@functools.cache
def forward_log() -> None:
    """Sends the library's log to the logger "vcast" from now on. Without this, the library is silent."""
    # A callback would make the engine's thread wait for the GIL, and the group would take it for dead.
    reader, writer = socket.socketpair(type=socket.SOCK_SEQPACKET)
    writer.setblocking(False)
    threading.Thread(target=_emit, args=(reader,), name="vcast-log", daemon=True).start()
    _native.set_log_fd(writer.detach(), len(_LEVELS))
