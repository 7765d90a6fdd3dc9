"""However a program ends or is interrupted, what it sent goes out and what it was sent is kept, or it is told."""

import os
import signal
import subprocess
import sys
from pathlib import Path
from types import FrameType

import pytest
from conftest import PATIENCE, Member

import vcast

PRELUDE = """
import atexit, multiprocessing, sys, threading, time, vcast

kept = []

def join(failure_timeout="5s"):
    node = vcast.Node(ring_size="64 KiB", failure_timeout=failure_timeout)
    return node, node.join(sys.argv[1], founders=2)

def send_and_keep_the_group():
    kept.append(join()[1])
    kept[0].send(b"once")

def send_from_a_thread():
    kept.append(join()[1])
    threading.Thread(target=lambda: (time.sleep(0.3), kept[0].send(b"once"))).start()

def in_child(method, target):
    child = multiprocessing.get_context(method).Process(target=target)
    child.start()
    child.join()
    sys.exit(child.exitcode)

if __name__ == "__main__":
    """


def run(directory: Path, group: str, body: str) -> subprocess.CompletedProcess[str]:
    script = directory / "once.py"
    script.write_text(PRELUDE + body)
    return subprocess.run([sys.executable, script, group], capture_output=True, text=True, timeout=PATIENCE)


@pytest.mark.parametrize(
    "body",
    [
        "node, group = join(); group.send(b'once'); node.close()",
        "join()[1].send(b'once')",
        "send_and_keep_the_group()",
        "atexit.register(lambda: kept[0].send(b'once')); kept.append(join()[1])",
        "in_child('fork', send_and_keep_the_group)",
        "in_child('forkserver', send_and_keep_the_group)",
        "in_child('spawn', send_and_keep_the_group)",
        "in_child('fork', send_from_a_thread)",
    ],
)
def test_a_script_that_sends_and_ends_at_once_is_heard(alone: Member, tmp_path: Path, body: str) -> None:
    ended = run(tmp_path, alone.group.name, body)
    assert (ended.returncode, ended.stderr) == (0, "")
    alone.next(vcast.View)
    assert alone.next(vcast.Message).data == b"once"


@pytest.mark.parametrize(("ending", "status"), [("node.close()", 1), ("del node, group", 0), ("pass", 0)])
def test_a_script_that_is_not_heard_says_so_once(tmp_path: Path, ending: str, status: int) -> None:
    ended = run(tmp_path, f"nobody-{os.getpid()}", f"node, group = join('50ms'); group.send(b'once'); {ending}")
    assert (ended.returncode, ended.stderr.count("may not all have been delivered")) == (status, 1)


@pytest.mark.parametrize("way", ["recv", "recv_batch", "iterate", "mixed"])
def test_interrupts_at_any_moment_drop_no_event(alone: Member, way: str) -> None:
    package, events = os.path.dirname(vcast.__file__), alone.events
    handed: list[vcast.Batch | vcast.Event] = []
    interrupts = 0

    def interrupt(_signal: int, frame: FrameType | None) -> None:
        if frame and frame.f_code.co_filename.startswith(package) and receiving:
            raise KeyboardInterrupt

    def receive_some() -> None:
        if way == "iterate":
            for event in events:
                handed.append(event)
                return
        singly = way == "recv" or (way == "mixed" and len(handed) % 2 == 0)
        handed.append(events.recv(PATIENCE) if singly else events.recv_batch(PATIENCE))

    def payloads() -> list[bytes]:
        batches = [event if isinstance(event, vcast.Batch) else [event] for event in handed]
        return [message.data for batch in batches for message in batch if isinstance(message, vcast.Message)]

    receiving, before = False, signal.signal(signal.SIGALRM, interrupt)
    signal.setitimer(signal.ITIMER_REAL, 0.0003, 0.0003)
    try:
        while interrupts < 300:
            sent = [b"%d" % number for number in range(20)]
            alone.group.send_many(sent)
            alone.group.wait_stable(alone.group.send(b"end"), PATIENCE)
            handed.clear()
            while b"end" not in payloads():
                try:
                    receiving = True
                    receive_some()
                except KeyboardInterrupt:
                    interrupts += 1
                receiving = False
            assert payloads() == [*sent, b"end"]
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)
