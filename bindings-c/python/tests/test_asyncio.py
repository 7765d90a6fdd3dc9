import asyncio
import os

import pytest

import vcast


def run(coroutine):
    return asyncio.run(asyncio.wait_for(coroutine, 60))


@pytest.mark.parametrize("inline", [False, True])
def test_tasks_send_more_than_a_ring_holds(join, inline):
    member, sent = join(inline=inline), [bytes([number]) * 4000 for number in range(200)]

    async def send():
        for message in sent:
            await member.group.send_async(message)

    async def main():
        async with member.node:
            sender, received = asyncio.create_task(send()), []
            async for event in member.events:
                if isinstance(event, vcast.Message):
                    received.append(event.data)
                if len(received) == len(sent):
                    await sender
                    return received

    assert run(main()) == sent


def test_a_cancelled_receive_loses_nothing_and_waiters_take_turns(alone):
    async def main():
        with pytest.raises(asyncio.TimeoutError):
            await asyncio.wait_for(alone.events.recv_async(), 0.05)
        both = asyncio.gather(alone.events.recv_async(), alone.events.recv_async())
        await asyncio.sleep(0.05)
        alone.group.send_many([b"1", b"2"])
        return [message.data for message in await both]

    assert run(main()) == [b"1", b"2"]


def test_a_task_gives_the_state(join):
    donor, state = join("a", state=True), os.urandom(1 << 20)
    donor.next(vcast.View)
    joiner = join("b", founders=2, state=True)

    async def give(request):
        with request:
            await request.write_async(state)

    async def serve():
        return [asyncio.create_task(give(e)) async for e in donor.events if isinstance(e, vcast.StateRequest)]

    async def main():
        server, received = asyncio.create_task(serve()), b""
        async for event in joiner.events:
            if isinstance(event, vcast.StatePiece):
                received += event.data
                if event.last:
                    server.cancel()
                    return received

    assert run(main()) == state
