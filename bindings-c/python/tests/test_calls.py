import os

import pytest
from conftest import PATIENCE, Member

import vcast


@pytest.fixture
def name():
    return f"python-{os.urandom(8).hex()}"


def tolerant(name):
    """A node whose view a busy machine does not change."""
    return vcast.Node(name=name, failure_timeout=2)


def test_a_client_collects_every_members_reply(name):
    with tolerant("a") as a, tolerant("b") as b, tolerant("c") as c:
        members = [Member(node, node.serve(name, founders=2)) for node in (a, b)]
        client = Member(c, c.connect(name))
        call = client.group.call(b"who", vcast.Collect.ALL, timeout=PATIENCE)
        for member in members:
            member.next(vcast.View)
            request = member.next(vcast.Request)
            assert (request.data, request.caller.name, request.mine, request.responsible) == (b"who", "c", True, None)
            member.group.reply(request, request.view.me.name.encode())
            assert request.order == vcast.Order.SAFE
            with pytest.raises(vcast.WrongState):
                member.group.reply(request, b"again")
        assert client.next(vcast.View).me is None
        answer = client.next(vcast.Answer)
        assert (answer.call, answer.outcome, answer.failed) == (call, vcast.Outcome.ANSWERED, ())
        assert sorted((reply.sender.name, reply.data) for reply in answer.replies) == [("a", b"a"), ("b", b"b")]
        with pytest.raises(vcast.InvalidArgument):
            client.group.call(b"", vcast.Collect.FIRST, timeout=-1)


def test_a_service_waits_on_its_tickets(name):
    with vcast.Node(name="a") as node:
        service = node.serve(name, founders=1)
        ticket = service.send(b"plain")
        service.wait_stable(ticket, PATIENCE)
        assert ticket.sequence == 1 and service.is_stable(ticket)


def test_a_listener_gets_the_state_and_then_the_messages(name):
    with tolerant("a") as a, tolerant("b") as b:
        host = Member(a, a.serve(name, founders=1, state=True))
        listener = Member(b, b.listen(name, state=True))
        host.next(vcast.View)
        with host.next(vcast.StateRequest) as request:
            request.write(b"so far")
        host.group.send(b"news")
        assert listener.next(vcast.View).state_follows
        assert listener.next(vcast.StatePiece).data == b"so far"
        assert listener.next(vcast.StatePiece).last
        assert listener.next(vcast.Message).data == b"news"
