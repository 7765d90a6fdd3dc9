"""Closes the nodes that a program does not close itself, so that what it sent still goes out."""

import atexit
import os
import sys
import threading
import weakref
from contextlib import suppress

from . import _native
from ._errors import Error, Forked

# The nodes that this process opened and has not closed.
_open_nodes: set[_native.Handle] = set()
# The processes whose exits have been hooked. A forked child inherits these, but not always the hooks.
_atexit_pid = os.getpid()
_finalizer_pid = 0


def close(node: _native.Handle) -> None:
    """Raises InDoubt if a message may not have reached its group."""
    _open_nodes.discard(node)
    # A forked child that unwinds or exits has nothing of its own to close.
    with suppress(Forked):
        _native.node_close(node)


def close_later(node: _native.Handle, shared: object) -> None:
    """Closes `node` at exit, or when `shared` is collected. Every object that uses the node must hold `shared`."""
    global _atexit_pid, _finalizer_pid
    _open_nodes.add(node)
    weakref.finalize(shared, _close_unattended, node).atexit = False
    if _atexit_pid != os.getpid():
        _atexit_pid = os.getpid()
        atexit.register(_close_all)
    if _finalizer_pid != os.getpid():
        _finalizer_pid = os.getpid()
        # A child of multiprocessing ends with os._exit, and before that runs only that package's own finalizers.
        if (package := sys.modules.get("multiprocessing")) and package.parent_process():
            from multiprocessing.util import Finalize

            Finalize(None, _close_all_after_threads, exitpriority=-100)


def _close_unattended(node: _native.Handle) -> None:
    """There is no caller to raise to, so a failure is shown as an uncaught exception would be."""
    try:
        close(node)
    except Error as error:
        sys.excepthook(type(error), error, None)


def _close_all() -> None:
    for node in list(_open_nodes):
        _close_unattended(node)


def _close_all_after_threads() -> None:
    # The child waits for its threads only after its finalizers, with this same call, and they may still be sending.
    threading._shutdown()  # type: ignore[attr-defined]
    _close_all()


# Exit handlers run in reverse, so every one that a program registers after this import can still send.
atexit.register(_close_all)
