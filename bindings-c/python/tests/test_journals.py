"""Journaled groups, replicas and sessions."""

import asyncio
import os
import pickle
import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import pytest
from conftest import PATIENCE, Member
from test_asyncio import run

import vcast


@pytest.fixture
def name() -> str:
    return f"python-{os.urandom(8).hex()}"


class Notes(vcast.Machine):
    def __init__(self) -> None:
        self.notes: list[bytes] = []
        self.kept: vcast.Context | None = None
        self.given_up = threading.Event()

    def on_command(self, context: vcast.Context, session: int, command: bytes) -> None:
        self.kept = context
        if command == b"abandoned":
            self.given_up.wait(PATIENCE)
        self.notes.append(command)
        context.reply(b"%d" % len(self.notes))
        if command == b"fail":
            raise LookupError("as asked")
        if command == b"remind":
            context.schedule(0, context.now)
            assert context.cancel(0)
            context.schedule(session, context.now + 0.001)
            context.publish(command)
        if command == b"dismiss":
            context.close(session)

    def on_subscribed(self, context: vcast.Context, session: int) -> None:
        context.reply(b"so far")

    def on_timer(self, context: vcast.Context, timer: int) -> None:
        context.push(timer, b"reminder")

    def query(self, question: bytes) -> bytes:
        return self.notes[int(question)]

    def save(self, to: BinaryIO) -> None:
        pickle.dump(self.notes, to)

    def load(self, source: BinaryIO) -> None:
        self.notes = pickle.load(source)


@pytest.fixture
def replica(name: str, tmp_path: Path) -> Iterator[vcast.Replica]:
    with ThreadPoolExecutor() as pool, vcast.Node(name="a", ring_size="64 KiB") as node:
        replica = node.replicate(name, Notes(), founders=1, journal=vcast.Journal(tmp_path))
        running = pool.submit(replica.run)
        yield replica
    running.result()


def test_a_journal_numbers_its_messages_and_keeps_a_snapshot(name: str, tmp_path: Path) -> None:
    with vcast.Node(name="a") as node, vcast.Node() as outsider:
        member = Member(node, node.join(name, founders=1, journal=vcast.Journal(tmp_path)))
        view = member.next(vcast.View)
        assert (view.index, view.leader, view.voters) == (1, view.me, ("a",))
        member.group.send_many([b"one", b"two"])
        assert [member.next(vcast.Message).index for _ in range(2)] == [2, 3]
        with member.group.save_snapshot(2) as snapshot:
            snapshot.write(b"state")
        listener = Member(outsider, outsider.listen(name, start=3))
        listener.next(vcast.View)
        assert listener.next(vcast.Message).data == b"two"
        with pytest.raises(vcast.JournalError), vcast.Node() as intruder:
            intruder.join(name, founders=1, journal=vcast.Journal(tmp_path))
    events = list(vcast.read_journal(tmp_path, state=True))
    assert events[0].state_index == 2
    assert [event.data for event in events if not isinstance(event, vcast.View)] == [b"state", b"", b"two"]


@pytest.mark.parametrize("inline", [False, True])
def test_a_session_calls_queries_and_is_pushed_to(replica: vcast.Replica, inline: bool) -> None:
    with vcast.Node(ring_size="64 KiB", inline=inline) as node, node.session(replica.name) as session:
        assert session.subscribe(timeout=PATIENCE) == (b"so far", 0)
        assert session.call(b"remind") == b"1"
        assert sorted(session.next_push(PATIENCE) for _ in range(2)) == [(b"remind", 1), (b"reminder", 0)]
        assert session.query(b"0") == b"remind"
        assert session.call_many([bytes(100)] * 5000) == [b"%d" % count for count in range(2, 5002)]
        assert run(session.call_async(b"")) == b"5002"
        assert run(session.call_many_async([bytes(100)] * 2000))[-1] == b"7002"
    with pytest.raises(vcast.Closed):
        session.call(b"")
    with pytest.raises(vcast.WrongState):
        replica.machine.kept.reply(b"late")


def test_threads_and_tasks_share_a_session(replica: vcast.Replica) -> None:
    with vcast.Node(ring_size="64 KiB") as node, node.session(replica.name) as session, ThreadPoolExecutor(3) as pool:

        async def tasks() -> list[bytes]:
            return await asyncio.gather(*(session.call_async(bytes(1000)) for _ in range(200)))

        with pytest.raises(vcast.TimedOut):
            session.call(b"abandoned", timeout=0)
        replica.machine.given_up.set()
        threads = pool.map(session.call, [b""] * 100)
        assert sorted(map(int, [*run(tasks()), *threads])) == list(range(2, 302))
        assert not session._replies and not session._abandoned


def test_a_command_after_a_dismissal_is_not_done(replica: vcast.Replica) -> None:
    with vcast.Node(ring_size="64 KiB") as node:
        session = node.session(replica.name)
        with pytest.raises(vcast.NoReply) as raised:
            session.call_many([b"dismiss", b"too late"])
        assert (raised.value.fate, raised.value.reason) == (vcast.Fate.NOT_DONE, vcast.Reason.SESSION_DISMISSED)
        with pytest.raises(vcast.SessionEnded):
            session.next_push(PATIENCE)


def test_a_machine_is_restored_and_replayed_and_its_exception_halts_it(name: str, tmp_path: Path) -> None:
    journal, big = vcast.Journal(tmp_path), os.urandom(200_000)
    with ThreadPoolExecutor() as pool, vcast.Node() as client:
        session = client.session(name)
        with vcast.Node(name="a") as node:
            replica = node.replicate(name, Notes(), founders=1, journal=journal)
            running = pool.submit(replica.run)
            session.call(big)
            replica.request_snapshot()
            while not replica.status().snapshot_index:
                time.sleep(0.01)
            replica.stop()
            running.result()
        del replica, running
        replayed = Notes()
        assert vcast.replay(tmp_path, replayed).diverged_at == 0 and replayed.notes == [big]

        with vcast.Node(name="a") as node:
            running = pool.submit(node.replicate(name, Notes(), founders=1, journal=journal).run)
            assert session.query(b"0") == big
            failing = pool.submit(session.call, b"fail")
            with pytest.raises(vcast.Halted, match="at entry") as raised:
                running.result()
        assert isinstance(raised.value.__cause__, LookupError)
        with pytest.raises(vcast.SessionEnded):
            session.close()
        assert failing.exception().fate == vcast.Fate.UNKNOWN


def test_ctrl_c_ends_a_run_between_inputs(name: str) -> None:
    class Interrupted(Notes):
        def on_command(self, context: vcast.Context, session: int, command: bytes) -> None:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            super().on_command(context, session, command)

    signal.signal(signal.SIGINT, signal.default_int_handler)
    with ThreadPoolExecutor() as pool, vcast.Node() as node:
        replica = node.replicate(name, Interrupted(), founders=1, journal=vcast.Journal(None))
        reply = pool.submit(node.session(name).call, b"note")
        with pytest.raises(KeyboardInterrupt):
            replica.run()
        assert replica.machine.notes == [b"note"]
        pool.submit(replica.run)
        assert reply.result() == b"1"


def test_a_failed_query_is_logged_and_fails_alone(replica: vcast.Replica, caplog: pytest.LogCaptureFixture) -> None:
    with vcast.Node(ring_size="64 KiB") as node, node.session(replica.name) as session:
        with pytest.raises(vcast.NoReply) as raised:
            session.query(b"7")
        assert raised.value.reason == vcast.Reason.QUERY_FAILED and raised.value.code != vcast.SessionEnded.code
        assert "IndexError" in caplog.text
        assert session.call(b"") == b"1"


def test_an_exit_in_a_query_ends_the_run(name: str) -> None:
    class Exiting(Notes):
        def query(self, question: bytes) -> bytes:
            raise SystemExit

    with ThreadPoolExecutor() as pool, vcast.Node() as node:
        replica = node.replicate(name, Exiting(), founders=1, journal=vcast.Journal(None))
        answer = pool.submit(node.session(name).query, b"")
        with pytest.raises(SystemExit):
            replica.run()
        assert answer.exception(PATIENCE).reason == vcast.Reason.QUERY_FAILED
        pool.submit(replica.run)


def test_a_replay_runs_old_and_new_signal_handlers_between_inputs(name: str, tmp_path: Path) -> None:
    class Signalling(Notes):
        def on_command(self, context: vcast.Context, session: int, command: bytes) -> None:
            signal.raise_signal(signal.SIGINT)
            super().on_command(context, session, command)

    with ThreadPoolExecutor() as pool, vcast.Node(name="a") as node:
        pool.submit(node.replicate(name, Notes(), founders=1, journal=vcast.Journal(tmp_path)).run)
        with node.session(name) as session:
            session.call_many([b"one", b"two", b"three"])
    # The first Ctrl-C only arms the second.
    signal.signal(signal.SIGINT, lambda *_: signal.signal(signal.SIGINT, signal.default_int_handler))
    machine = Signalling()
    with pytest.raises(KeyboardInterrupt):
        vcast.replay(tmp_path, machine)
    assert machine.notes == [b"one", b"two"]
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_a_close_that_finds_no_leader_does_not_replace_the_exception_of_its_block(
    name: str, caplog: pytest.LogCaptureFixture
) -> None:
    with vcast.Node(failure_timeout="100ms") as node:
        with pytest.raises(vcast.TimedOut), node.session(name) as session:
            session.call(b"anybody?", timeout=0.01)
        assert "no leader answered" in caplog.text
        with pytest.raises(vcast.SessionEnded), node.session(name) as session, suppress(vcast.TimedOut):
            session.call(b"anybody?", timeout=0.01)


def skip_to(node: vcast.Node, is_wanted: Callable[[vcast.Event], bool]) -> None:
    while not is_wanted(node.events.recv(PATIENCE)):
        pass


def has_voters(*names: str) -> Callable[[vcast.Event], bool]:
    return lambda event: isinstance(event, vcast.View) and event.voters == names


def test_voters_are_added_and_removed_and_a_lost_majority_is_forced(name: str, tmp_path: Path) -> None:
    with vcast.Node(name="a") as node, vcast.Node(name="b") as other:
        group = node.join(name, founders=1, journal=vcast.Journal(tmp_path / "a"))
        other.join(name, founders=1, journal=vcast.Journal(tmp_path / "b", standby=True))
        skip_to(node, lambda event: isinstance(event, vcast.View) and len(event.members) == 2)
        with pytest.raises(vcast.WrongState):
            group.force()
        for change, voters in [(group.add_voter, "ab"), (group.remove_voter, "a"), (group.add_voter, "ab")]:
            change("b")
            skip_to(node, has_voters(*voters))
        other.close()
        skip_to(node, lambda event: isinstance(event, vcast.Blocked))
        group.force()
        skip_to(node, lambda event: has_voters("a")(event) and event.history_may_be_lost)
        group.wait_stable(group.send(b"alone"), timeout=PATIENCE)


def test_released_entries_are_deleted(name: str, tmp_path: Path) -> None:
    with vcast.Node(name="a") as node:
        member = Member(node, node.join(name, founders=1, journal=vcast.Journal(tmp_path)))
        member.next(vcast.View)
        # That is more than one segment holds.
        for _ in range(40):
            member.group.send(bytes(1_000_000), timeout=PATIENCE)
            last = member.next(vcast.Message).index
        assert next(vcast.read_journal(tmp_path)).index == 1
        member.group.release(last)
        deadline = time.monotonic() + PATIENCE
        with pytest.raises(vcast.JournalError, match="no longer retained"):
            while time.monotonic() < deadline:
                vcast.read_journal(tmp_path, start=2)
                time.sleep(0.01)
