"""Measures how many 64 B commands a second a Python client has answered, and checks that each was applied once.

It takes the name of a group whose replicas are those of examples/c/counter.c.
"""

import asyncio
import sys
import time
from collections.abc import Callable

import vcast

COMMAND = bytes(64)


def measure(label: str, count: int, session: vcast.Session, call: Callable[[int], list[bytes]]) -> None:
    before, began = int(session.query(b"")), time.perf_counter()
    replies = call(count)
    elapsed = time.perf_counter() - began
    if list(map(int, replies)) != list(range(before + 1, before + count + 1)):
        raise SystemExit("a reply was wrong")
    print(f"{count / elapsed:>12,.0f} commands/s  {label}", flush=True)


def main(group: str) -> None:
    with vcast.Node() as node, node.session(group) as session:

        async def gather(count: int) -> list[bytes]:
            return await asyncio.gather(*(session.call_async(COMMAND) for _ in range(count)))

        measure("call_many", 1_000_000, session, lambda count: session.call_many([COMMAND] * count))
        measure("call_async, all at once", 20_000, session, lambda count: asyncio.run(gather(count)))
        measure("call, one at a time", 3_000, session, lambda count: [session.call(COMMAND) for _ in range(count)])


if __name__ == "__main__":
    main(sys.argv[1])
