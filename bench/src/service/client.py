"""The client of `service --python`. It speaks lines.rs, except that its assignment is its argument."""

import json
import sys
import time
from array import array
from collections import Counter

import vcast

STEP = 0x9E3779B97F4A7C15
MASK = (1 << 64) - 1
TIMEOUT = 30


def words(first: int, count: int, offset: int) -> bytes:
    """The words `offset + k * STEP` for `count` values of k from `first` on."""
    run = array("Q", [(offset + k * STEP) & MASK for k in range(first, first + count)])
    if sys.byteorder == "big":
        run.byteswap()
    return run.tobytes()


def call(session: vcast.Session, first: int, count: int, size: int) -> int:
    """Sends the commands from number `first` on, and returns how many of their replies are wrong.

    In load/payload.rs the messages of sender 0 overlap: each starts one word further into the same run of words. Each
    reply starts one word earlier.
    """
    length, starts = count + size // 8 + 1, range(0, 8 * count, 8)
    commands, expected = words(first, length, 0), words(1 - first - count, length, -1)
    replies = session.call_many([commands[at : at + size] for at in starts], timeout=TIMEOUT)
    return sum(reply != expected[at : at + size] for reply, at in zip(replies, reversed(starts), strict=True))


def answer(value: object) -> str:
    print(json.dumps(value), flush=True)
    return sys.stdin.readline()


def main() -> None:
    assignment = json.loads(sys.argv[1])
    options, index = assignment["options"], assignment["index"]
    size, batch = options["size"], options["open"]
    settings = dict(setting.split("=", 1) for setting in options["set"])
    node = vcast.Node(interface=assignment["addresses"][index], insecure=True, **settings)
    session = node.session("bench")
    sent, wrong = 1, call(session, 0, 1, size)

    start = json.loads(answer(None))
    warm = time.monotonic() - time.time() + start["secs"] + start["nanos"] / 1e9 + options["warm_up"]
    end = warm + options["seconds"]
    latencies: Counter[int] = Counter()
    measured = 0
    while (began := time.monotonic()) < end:
        wrong += call(session, sent, batch, size)
        sent += batch
        ended = time.monotonic()
        if began >= warm:
            latencies[int((ended - began) * 1e9)] += batch
        if warm <= ended < end:
            measured += batch

    longest = max(latencies, default=0)
    client = {"sent": sent, "answered": sent, "wrong": wrong, "measured": measured, "longest_gap_ns": longest}
    answer({"clients": [client], "latencies": list(latencies.items())})


main()
