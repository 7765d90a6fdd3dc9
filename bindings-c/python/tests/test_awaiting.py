"""Waits for answers, stability, room and first views, which need nobody else to receive."""

import asyncio
import os
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from types import FrameType, SimpleNamespace

import pytest
from conftest import PATIENCE, Member
from test_asyncio import run

import vcast
from vcast import Collect

Join = Callable[..., Member]


@pytest.fixture
def echoes() -> Iterator[str]:
    """The name of a service that echoes every request but an empty one."""
    name = f"python-{os.urandom(8).hex()}"
    with vcast.Node(name="server", failure_timeout=2) as node:
        service = node.serve(name, founders=1)

        async def serve() -> None:
            async for event in node.events:
                if isinstance(event, vcast.Request) and event.data:
                    await service.reply_async(event, event.data)

        threading.Thread(target=asyncio.run, args=(serve(),), daemon=True).start()
        yield name


@pytest.mark.parametrize("inline", [False, True])
def test_more_tasks_than_calls_may_be_open_get_their_own_answers(echoes: str, inline: bool) -> None:
    sent = [b"%d" % number for number in range(4200)]

    async def main() -> list[vcast.Answer]:
        async with vcast.Node(inline=inline, failure_timeout=2) as node:
            client = node.connect(echoes)
            return await asyncio.gather(*(client.ask_async(data, Collect.ALL, timeout=PATIENCE) for data in sent))

    assert [answer.replies[0].data for answer in run(main())] == sent


@pytest.mark.parametrize("receives", [False, True])
def test_threads_ask_with_and_without_a_receiver(echoes: str, receives: bool) -> None:
    sent = [b"%d" % number for number in range(100)]
    with ThreadPoolExecutor(5) as pool, vcast.Node(failure_timeout=2) as node:
        client = node.connect(echoes)
        events = pool.submit(list, node.events) if receives else None
        answers = pool.map(lambda data: client.ask(data, Collect.FIRST, timeout=PATIENCE), sent)
        assert [answer.replies[0].data for answer in answers] == sent
        with pytest.raises(vcast.Unanswered, match="TIMED_OUT") as raised:
            client.ask(b"", Collect.FIRST, timeout=0.01)
        assert raised.value.answer.replies == ()
    kinds = [type(event) for event in (events.result() if events else node.events)]
    assert vcast.View in kinds and vcast.Answer not in kinds


def test_a_task_asks_the_service_that_another_task_of_its_node_runs(alone: Member) -> None:
    service = alone.node.serve(f"{alone.group.name}-service", founders=1)

    async def serve() -> None:
        async for event in alone.events:
            if isinstance(event, vcast.Request):
                await service.reply_async(event, event.data.upper())

    async def main() -> None:
        server = asyncio.create_task(serve())
        for _ in range(50):
            assert (await service.ask_async(b"a", Collect.ALL, timeout=PATIENCE)).replies[0].data == b"A"
        server.cancel()

    run(main())


def test_a_task_waits_for_the_first_view_and_for_stability(join: Join) -> None:
    first = join("a", founders=2)
    ticket = first.group.send(b"early")
    with pytest.raises(vcast.TimedOut):
        first.group.wait_joined(0.01)

    async def main() -> vcast.View:
        waits = asyncio.gather(first.group.wait_joined_async(), first.group.wait_stable_async(ticket))
        await asyncio.sleep(0.02)
        assert not waits.done()
        join("b", founders=2)
        return (await waits)[0]

    view = run(main())
    assert len(view.members) == 2 and first.group.is_stable(ticket)
    assert first.group.wait_joined(0) == view == first.next(vcast.View)
    assert first.next(vcast.Message).data == b"early"


def test_a_wait_for_the_first_view_ends_with_a_refusal_or_a_close(alone: Member, join: Join) -> None:
    refused = join("b", founders=2, available=True)
    with pytest.raises(vcast.Refused) as raised:
        refused.group.wait_joined(PATIENCE)
    assert raised.value.reason == vcast.Reason.DIFFERS
    with pytest.raises(vcast.Refused):
        refused.next(vcast.View)

    lonely = alone.node.join(f"{alone.group.name}-lonely", founders=2)
    threading.Timer(0.02, alone.node.close).start()
    with pytest.raises(vcast.Closed):
        lonely.wait_joined(PATIENCE)


def test_a_view_from_before_a_leave_is_not_the_first_of_a_rejoin(join: Join) -> None:
    first = join("a")
    first.group.wait_stable(first.group.send(b""), PATIENCE)
    first.group.leave()
    again = first.node.join(first.group.name, founders=2)
    with pytest.raises(vcast.TimedOut):
        again.wait_joined(0.01)
    join("b", founders=2)
    assert len(again.wait_joined(PATIENCE).members) == 2


def test_a_client_that_connects_again_still_drops_its_views(echoes: str, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(vcast._backlog, "_MAX_CLIENT_NOTICES", 0)
    with vcast.Node(failure_timeout=2) as node:
        node.connect(echoes).leave()
        node.connect(echoes).ask(b"a", Collect.FIRST, timeout=PATIENCE)
    kinds = [type(event) for event in node.events]
    assert kinds[kinds.index(vcast.Left) :] == [vcast.Left, vcast.Left]


def test_one_task_sends_many_rings_and_then_receives_them(alone: Member) -> None:
    sent = [bytes([number]) * 4000 for number in range(100)]

    async def main() -> None:
        for message in sent:
            await alone.group.send_async(message)

    run(main())
    assert [alone.next(vcast.Message).data for _ in sent] == sent


def fill_backlog(member: Member, monkeypatch: pytest.MonkeyPatch) -> int:
    """Sends until a wait for room fails, and returns how many messages that took."""
    monkeypatch.setattr(vcast._backlog, "_LIMIT", 100_000)
    monkeypatch.setattr(vcast._stall, "_PATIENCE", 0.2)
    sent = 0

    async def main() -> None:
        nonlocal sent
        while sent < 200:
            await member.group.send_async(bytes(4000))
            sent += 1

    with pytest.raises(vcast.WrongState, match="nothing has received"):
        run(main())
    return sent


def test_waits_behind_a_full_backlog_fail_and_lose_nothing(alone: Member, monkeypatch: pytest.MonkeyPatch) -> None:
    sent, client = fill_backlog(alone, monkeypatch), alone.node.serve(f"python-{os.urandom(8).hex()}", founders=1)
    with pytest.raises(vcast.WrongState, match="nothing has received"):
        client.wait_joined()
    with pytest.raises(vcast.WrongState, match="nothing has received"):
        client.ask(b"lost", Collect.ALL, timeout=PATIENCE)
    with pytest.raises(vcast.WrongState, match="nothing has received"):
        run(client.ask_async(b"lost", Collect.ALL, timeout=PATIENCE))

    while sent:
        sent -= isinstance(alone.events.recv(PATIENCE), vcast.Message)
    assert client.wait_joined().group == client.name


def test_an_inline_session_behind_a_full_backlog_fails(join: Join, monkeypatch: pytest.MonkeyPatch) -> None:
    member = join(inline=True)
    fill_backlog(member, monkeypatch)
    with pytest.raises(vcast.WrongState, match="nothing has received"):
        run(member.node.session(f"python-{os.urandom(8).hex()}").query_async(b"unheard"))


def test_a_wait_fails_if_the_owner_of_the_descriptor_does_not_receive(
    alone: Member, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setattr(vcast._stall, "_PATIENCE", 0.2)
    alone.events.fileno()
    with pytest.raises(vcast.WrongState, match="nothing has received"):
        alone.node.serve(f"python-{os.urandom(8).hex()}", founders=1).ask(b"unread", Collect.ALL, timeout=PATIENCE)


def test_a_wait_with_nothing_to_receive_does_not_fail(join: Join, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(vcast._stall, "_PATIENCE", 0.1)
    lonely = join(founders=2)
    lonely.events.fileno()
    # This warning comes once and is the last event. The descriptor stays readable after it.
    while "waiting for founders" not in str(lonely.events.recv(PATIENCE)):
        pass
    with pytest.raises(vcast.TimedOut):
        lonely.group.wait_joined(0.5)


def test_neither_a_slow_receiver_nor_a_pause_of_all_is_a_stall(monkeypatch: pytest.MonkeyPatch) -> None:
    stall, now = vcast._stall.Stall(lambda: None), 0
    monkeypatch.setattr(vcast._stall, "time", SimpleNamespace(monotonic=lambda: now))
    for now in [*range(100), *range(200, 210)]:
        assert not stall.is_overdue(min(now // 10, 9))
    now = 210
    assert stall.is_overdue(9)


def test_interrupts_during_a_wait_leave_the_events_readable(join: Join) -> None:
    lonely, interrupts = join(founders=2), 0

    def interrupt(_signal: int, frame: FrameType | None) -> None:
        if frame and frame.f_code.co_filename == vcast._backlog.__file__:
            raise KeyboardInterrupt

    before = signal.signal(signal.SIGALRM, interrupt)
    signal.setitimer(signal.ITIMER_REAL, 0.0003, 0.0003)
    try:
        while interrupts < 1000:
            try:
                lonely.group.wait_joined(0)
            except KeyboardInterrupt:
                interrupts += 1
            except vcast.TimedOut:
                pass
            assert not lonely.events._backlog.lock.locked()
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)


def test_an_awaited_call_that_never_left_says_so() -> None:
    with vcast.Node() as node, pytest.raises(vcast.Unanswered) as raised:
        run(node.connect("a-service-that-nobody-runs").ask_async(b"", Collect.FIRST, timeout=0.01))
    assert raised.value.answer.outcome == vcast.Outcome.NOT_SENT
