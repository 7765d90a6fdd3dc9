"""Group ids, settings from the environment, and a group as it is seen from outside."""

from collections.abc import Callable

import pytest
from conftest import PATIENCE, Member

import vcast


def test_every_event_has_the_id_of_its_handle(join: Callable[..., Member]) -> None:
    a = join(state=True)
    view = a.next(vcast.View)
    b = join("b", founders=2, state=True)
    events = [view, a.next(vcast.View), request := a.next(vcast.StateRequest), b.next(vcast.View)]
    request.finish()
    a.group.send(b"hello")
    events += [b.next(vcast.StatePiece), b.next(vcast.Message), a.events.recv_batch(PATIENCE)]
    b.group.leave()
    events.append(b.next(vcast.Left))
    assert {event.group_id for event in events} == {a.group.id} == {b.group.id}

    service = a.node.serve(f"{a.group.name}-service", founders=1)
    service.call(b"", vcast.Collect.FIRST, timeout=PATIENCE)
    while not isinstance(event := a.events.recv(PATIENCE), vcast.Answer):
        if isinstance(event, vcast.Request):
            assert event.group_id == service.id
            service.reply(event, b"")
    assert event.group_id == service.id != a.group.id


def test_a_member_is_listed_and_evicted(join: Callable[..., Member]) -> None:
    a, b = join("a", founders=2), join("b", founders=2)
    view, group = a.next(vcast.View), a.group.name
    b.next(vcast.View)
    listed = a.node.members(group, timeout=PATIENCE)
    assert (listed.lineage, listed.number, listed.has_quorum) == (view.lineage, 1, True)
    assert tuple(info.member for info in listed.members) == view.members
    first = listed.members[0]
    assert (first.address, first.version, first.holds_token) == (a.node.info.address, vcast.__version__, True)
    assert (first.leader, first.voter, first.lag) == (False, None, None)

    with pytest.raises(vcast.InvalidArgument, match="the members are a, b"):
        a.node.evict(group, "c", timeout=PATIENCE)
    a.node.evict(group, "b", timeout=PATIENCE)
    assert b.next(vcast.Excluded).reason == b.next(vcast.Left).reason == vcast.Reason.EVICTED
    with pytest.raises(vcast.WrongState, match="floor"):
        b.node.evict(group, "a", timeout=PATIENCE)
    with pytest.raises(vcast.TimedOut, match="no member answers"):
        b.node.members(f"{group}-none", timeout=0.01)


def test_the_environment_overrides_toml_and_keywords_override_it(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("VCAST_NAME", "variable")
    with vcast.Node(toml="name = 'toml'") as first, vcast.Node(name="keyword") as second:
        assert (first.info.name, second.info.name) == ("variable", "keyword")
