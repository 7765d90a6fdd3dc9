import array
import gc
import threading
from collections.abc import Sequence
from datetime import timedelta

import pytest

import vcast


def test_a_message_tells_where_it_came_from(join):
    member = join()
    view = member.next(vcast.View)
    assert view.members == view.joined == (view.me,) and str(view).endswith(": a")
    ticket = member.group.send(b"x\0y", vcast.Order.SAFE)
    message = member.next(vcast.Message)
    assert (message.data, message.sender, message.order) == (b"x\0y", view.me, vcast.Order.SAFE)
    assert (message.view, message.group, message.sent_in) == (view, member.group.name, 1)
    member.group.wait_stable(ticket, 60)
    assert member.group.is_stable(ticket) and not member.group.is_stable(vcast.Ticket(ticket.life, 2))
    assert member.group.counters()["views"] == 1 and member.node.counters()["cycles"] > 0


def test_any_buffer_can_be_sent_and_nothing_else(alone):
    buffers = [b"", bytearray(b"ab"), memoryview(b"a-b-c")[::2], memoryview(array.array("H", [257, 514]))]
    assert alone.group.send_many(buffers) == 4 and alone.group.send_many([]) == 0
    assert [alone.next(vcast.Message).data for _ in buffers] == [b"", b"ab", b"abc", b"\1\1\2\2"]
    for wrong in ("text", 5, None):
        with pytest.raises(TypeError):
            alone.group.send(wrong)
    with pytest.raises(vcast.TooLarge):
        alone.group.send(bytes(alone.group.max_message + 1))


def test_a_long_list_is_read_only_as_far_as_one_call_can_send(alone):
    read = []

    class Messages(Sequence):
        def __len__(self):
            return 1000

        def __getitem__(self, index):
            read.append(index)
            return bytes(10_000)

    assert 0 < alone.group.send_many(Messages()) <= len(read) < 30


def test_single_and_batch_receives_mix_in_order(alone):
    sent = [bytes([size]) * size for size in range(200)]
    assert alone.group.send_many(sent[:-1]) == len(sent) - 1
    alone.group.wait_stable(alone.group.send(sent[-1]), 60)
    received = [next(iter(alone.events)).data, alone.events.recv().data]
    while len(received) < len(sent):
        received += alone.events.recv_batch(60).payloads
    assert received == sent
    with pytest.raises(TimeoutError):
        alone.events.recv(0.01)


def test_messages_outlive_their_ring_and_their_node():
    node = vcast.Node(ring_size="64 KiB")
    group, kept = node.join(f"kept-{node.info.address}", founders=1), []
    for number in range(100):
        group.send(bytes([number]) * 8000)
        kept.append(next(event for event in node.events if isinstance(event, vcast.Message)))
    del node, group
    gc.collect()
    assert [message.data for message in kept] == [bytes([number]) * 8000 for number in range(100)]


@pytest.mark.parametrize("has_read", [True, False])
def test_a_lone_thread_gets_full_rather_than_waiting_for_itself(join, has_read):
    member = join()
    if has_read:
        member.next(vcast.View)
    with pytest.raises(vcast.Full):
        for _ in range(100):
            member.group.send(bytes(8000))


def test_threads_share_a_group_and_its_events(alone):
    received = []

    def send(thread):
        for number in range(500):
            while True:
                try:
                    alone.group.send(f"{thread} {number}".encode().ljust(500))
                    break
                except vcast.Full:
                    continue

    def receive():
        received.extend([event.data for event in alone.events if isinstance(event, vcast.Message)])

    receivers = [threading.Thread(target=receive) for _ in range(2)]
    senders = [threading.Thread(target=send, args=(thread,)) for thread in range(3)]
    for thread in receivers + senders:
        thread.start()
    for thread in senders:
        thread.join()
    alone.node.close()
    for thread in receivers:
        thread.join()
    assert len(received) == len(set(received)) == 1500


def test_settings_come_from_a_file_and_keywords(tmp_path):
    vcast.create_key_file(tmp_path / "key")
    (tmp_path / "vcast.toml").write_text("name = 'file'\ntransport = 'socket'\nkey_file = 'key'")
    settings = {"name": "keyword", "multicast": False, "failure_timeout": timedelta(seconds=2), "ttl": 0, "pin": None}
    with vcast.Node(config=tmp_path / "vcast.toml", peers=[], **settings) as node:
        assert (node.info.name, node.info.transport, node.info.multicast) == ("keyword", "socket", False)
        for founders in (0, -1, 2**32 + 1):
            with pytest.raises(vcast.InvalidArgument):
                node.join("g", founders=founders)
    with pytest.raises(vcast.ConfigError, match="ring_size"):
        vcast.Node(ringsize=1)
    with pytest.raises(ValueError, match="NUL"):
        vcast.Node(name="a\0b")
