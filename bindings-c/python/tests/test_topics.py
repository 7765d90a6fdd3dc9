import os

import pytest
from conftest import PATIENCE

import vcast

SMALL = {"ring_size": "64 KiB", "retention": "48 KiB", "topic_rate": "4 MB/s"}


@pytest.fixture
def name():
    return f"python-{os.urandom(8).hex()}"


def test_a_late_subscriber_replays_history_from_a_peer(name):
    with vcast.Node() as early, vcast.Node() as late:
        early.subscribe(name)
        with vcast.Node(name="writer") as writer, writer.publish(name) as topic:
            assert topic.send(b"one").sequence == 1
            assert topic.send_many([b"two", b"three"]) == 2
            assert [early.events.recv(PATIENCE).data for _ in range(3)] == [b"one", b"two", b"three"]
        own = late.subscribe(name, history=True)
        messages = [late.events.recv(PATIENCE) for _ in range(3)]
        assert [message.data for message in messages] == [b"one", b"two", b"three"]
        assert (messages[0].sender.name, messages[0].view.group, messages[0].view.number) == ("writer", name, 0)
        own.send(b"mine")
        assert late.events.recv(PATIENCE).data == b"mine"
        assert own.counters()["messages_missed"] == 0


def test_a_gap_names_exactly_what_was_missed(name):
    with vcast.Node(**SMALL) as reader, vcast.Node(name="writer", **SMALL) as writer:
        reader.subscribe(name)
        topic = writer.publish(name)
        number = 1
        while number <= 600:
            try:
                topic.send(b"%1000d" % number)
                number += 1
            except vcast.Full:
                writer.events.recv(PATIENCE)
        seen, gaps = [], []
        while len(seen) < 600:
            match reader.events.recv(PATIENCE):
                case vcast.Gap() as gap:
                    gaps.append(gap)
                    seen.extend(gap.missed)
                case vcast.Message() as message:
                    seen.append(int(message.data))
        assert seen == list(range(1, 601))
        assert (gaps[0].group, gaps[0].publisher.name) == (name, "writer")
        assert "writer" in str(gaps[0])
