"""Measures how many 64 B messages a second Python receives from another process, on loopback.

The receiver takes every payload as bytes and checks it against what was sent.
"""

import argparse
import asyncio
import itertools
import multiprocessing
import os
import time
from collections.abc import Callable

import vcast

PAYLOADS = [number.to_bytes(8, "little") * 8 for number in range(4096)]


def send(name: str, count: int) -> None:
    with vcast.Node() as node:
        group, sent = node.join(name, founders=2, send_only=True), 0
        while sent < count:
            start = sent % len(PAYLOADS)
            sent += group.send_many(PAYLOADS[start : start + count - sent], timeout=30)
        group.leave()
        while not isinstance(node.events.recv(30), vcast.Left):
            pass


def by_batch(events: vcast.Events) -> int:
    good, expected = 0, itertools.cycle(PAYLOADS)
    for event in events.batches():
        if isinstance(event, vcast.Batch):
            for payload, wanted in zip(event.payloads, expected, strict=False):
                good += payload == wanted
        elif is_end(event):
            break
    return good


def by_message(events: vcast.Events) -> int:
    good, expected = 0, itertools.cycle(PAYLOADS)
    for event in events:
        if isinstance(event, vcast.Message):
            good += event.data == next(expected)
        elif is_end(event):
            break
    return good


async def by_task(events: vcast.Events) -> int:
    good, expected = 0, itertools.cycle(PAYLOADS)
    async for event in events:
        if isinstance(event, vcast.Message):
            good += event.data == next(expected)
        elif is_end(event):
            break
    return good


def is_end(event: vcast.Notice) -> bool:
    return not isinstance(event, vcast.GroupWarning)


def measure(receive: Callable[[vcast.Events], int], count: int) -> float:
    name = f"throughput-{os.urandom(8).hex()}"
    sender = multiprocessing.get_context("spawn").Process(target=send, args=(name, count), daemon=True)
    sender.start()
    with vcast.Node() as node:
        node.join(name, founders=2)
        while not isinstance(node.events.recv(30), vcast.View):
            pass
        began = time.perf_counter()
        good = receive(node.events)
        elapsed = time.perf_counter() - began
    sender.join()
    if good != count:
        raise SystemExit(f"only {good} of {count} messages arrived intact and in order")
    return count / elapsed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--messages", type=int, default=5_000_000, help="how many to send in each run")
    count = parser.parse_args().messages
    ways: dict[str, Callable[[vcast.Events], int]] = {
        "events.batches()": by_batch,
        "for event in events": by_message,
        "async for event in events": lambda events: asyncio.run(by_task(events)),
    }
    for label, receive in ways.items():
        print(f"{measure(receive, count):>12,.0f} messages/s  {label}", flush=True)


if __name__ == "__main__":
    main()
