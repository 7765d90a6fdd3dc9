"""Signals, forks, exits and logs."""

import logging
import os
import queue
import signal
import subprocess
import sys
import threading
from importlib.metadata import version
from logging.handlers import QueueHandler

import pytest
from conftest import Member

import vcast


def interrupt_soon(then=lambda: None):
    """The timer's thread can run only if the waiting call has released the GIL."""

    def interrupt():
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        then()

    signal.signal(signal.SIGINT, signal.default_int_handler)
    timer = threading.Timer(0.15, interrupt)
    timer.start()
    return timer


def next_ticket(member: Member) -> vcast.Ticket:
    life, sequence = member.group.send(b"first")
    member.next(vcast.Message)
    return vcast.Ticket(life, sequence + 1)


def test_ctrl_c_ends_a_receive_and_loses_nothing(alone):
    with pytest.raises(KeyboardInterrupt):
        interrupt_soon(then=lambda: alone.group.send(b"just after"))
        alone.events.recv()
    assert alone.next(vcast.Message).data == b"just after"


def test_ctrl_c_ends_a_wait_for_stability(alone):
    unsent = next_ticket(alone)
    with pytest.raises(KeyboardInterrupt):
        interrupt_soon()
        alone.group.wait_stable(unsent)


def test_a_signal_handler_can_use_a_group_that_is_in_a_call(alone):
    unsent = next_ticket(alone)
    signal.signal(signal.SIGINT, lambda *_: alone.group.send(b"from the handler"))
    threading.Timer(0.15, signal.pthread_kill, (threading.main_thread().ident, signal.SIGINT)).start()
    alone.group.wait_stable(unsent, 60)
    assert alone.next(vcast.Message).data == b"from the handler"


def test_a_forked_child_cannot_touch_the_node(alone):
    if (child := os.fork()) == 0:
        try:
            alone.group.send(b"child")
        except vcast.Forked:
            alone.node.close()
            os._exit(0)
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0
    alone.group.send(b"parent")
    assert alone.next(vcast.Message).data == b"parent"


def test_a_forked_child_gets_forked_where_another_thread_held_a_lock(alone):
    held, done = threading.Event(), threading.Event()

    def hold() -> None:
        with alone.group._handle.lock, alone.events._backlog.lock:
            held.set()
            done.wait()

    threading.Thread(target=hold).start()
    held.wait()
    if (child := os.fork()) == 0:
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(30)
            for call in (lambda: alone.group.send(b"child"), alone.events.recv):
                with pytest.raises(vcast.Forked):
                    call()
            os._exit(0)
        finally:
            os._exit(1)
    done.set()
    assert os.waitpid(child, 0)[1] == 0


def test_exit_leaves_gracefully_while_a_daemon_thread_receives(alone):
    script = f"""
import threading, vcast
vcast.forward_log()
node = vcast.Node(ring_size="64 KiB", failure_timeout=2)
group = node.join({alone.group.name!r}, founders=2)
next(event for event in node.events if isinstance(event, vcast.View))
threading.Thread(target=lambda: list(node.events), daemon=True).start()
group.send(b"last words")
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=60)
    alone.next(vcast.View)
    assert alone.next(vcast.Message).data == b"last words"


def test_the_log_reaches_logging():
    records, logger = queue.Queue(), logging.getLogger("vcast")
    logger.setLevel(logging.INFO)
    logger.addHandler(QueueHandler(records))
    vcast.forward_log()
    with vcast.Node(name="logged", transport="socket"):
        assert "logged" in records.get(timeout=60).getMessage()


def test_the_package_has_the_version_of_the_library():
    assert version("vcast") == vcast.__version__
